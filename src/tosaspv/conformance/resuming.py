"""The cases that have passed so far, kept until a run ends, so that an interrupted one resumes."""

import contextlib
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tosaspv.conformance.case_runner import Outcome, Settings, Status
from tosaspv.conformance.cases import Case
from tosaspv.toolchain.cache import cache_root
from tosaspv.version import __version__


class Journal:
    """Only the same cases, options, driver and release find it again.

    It is in the cache, since a corpus is often read-only. If that is too, nothing is kept.
    """

    def __init__(self, cases: Sequence[Case], settings: Settings, backend: str) -> None:
        run = (__version__, Path.cwd(), settings, backend, [case.folder for case in cases])
        self._path = cache_root() / "conformance" / _digest(run)

    def split(self, cases: Iterable[Case]) -> tuple[list[Outcome], list[Case]]:
        """The outcomes of the cases that passed and have not changed since, and the other cases."""
        passed: set[str] = set()
        with contextlib.suppress(OSError):
            passed.update(self._path.read_text(encoding="ascii", errors="replace").split())
        outcomes, others = [], []
        for case in cases:
            if passed and _fingerprint(case.folder) in passed:
                outcomes.append(Outcome(case.folder, case.operator, case.is_valid, Status.PASSED))
            else:
                others.append(case)
        return outcomes, others

    def recording(self, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        for outcome in outcomes:
            if outcome.status is Status.PASSED:
                with contextlib.suppress(OSError):
                    self._path.parent.mkdir(parents=True, exist_ok=True)
                    with self._path.open("a", encoding="ascii") as file:
                        file.write(f"{_fingerprint(outcome.folder)}\n")
            yield outcome

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()


def _fingerprint(folder: Path) -> str:
    files = sorted(path for path in folder.glob("*") if path.is_file())
    return _digest([(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files])


def _digest(facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()
