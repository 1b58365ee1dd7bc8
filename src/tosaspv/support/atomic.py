"""Writing a set of files so that either all of them change, or none does, and none is lost.

Everything that writes for a user goes through `write_files`, which has one rule. It replaces a
file that the user named, or one that tosaspv itself wrote earlier, and no other. Under
`keeping_inputs` it does not replace one that was read, either.
"""

import contextlib
import filecmp
import os
import signal
import socket
import stat
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeAlias

from tosaspv.support.errors import FileError

Data: TypeAlias = bytes | Callable[[BinaryIO], object]
"""A file's bytes, or a function that writes them to an open file."""


class Unnamed(NamedTuple):
    """The data of a file whose name tosaspv chose, so that a user's own may be in its place."""

    data: Data | None
    is_ours: Callable[[Path], bool]
    """Whether what is there now is an earlier output."""


Content: TypeAlias = Data | Unnamed

_DRAFTS_OF_HOST = f".tosaspv-{zlib.crc32(os.fsencode(socket.gethostname())):08x}-"
_ENDING_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
_inputs: list[dict[tuple[int, int], Path]] = []
"""For each open `keeping_inputs`, the files that were read, by device and inode."""


def unnamed(
    files: Mapping[Path, Content | None], is_ours: Callable[[Path], bool]
) -> dict[Path, Content | None]:
    """The files as `Unnamed` ones. Those that already are keep their own test."""
    return {
        path: content if isinstance(content, Unnamed) else Unnamed(content, is_ours)
        for path, content in files.items()
    }


@contextlib.contextmanager
def keeping_inputs() -> Iterator[None]:
    """Around a command."""
    _inputs.append({})
    try:
        yield
    finally:
        _inputs.pop()


def note_input(path: Path) -> None:
    for read in _inputs:
        with contextlib.suppress(OSError, ValueError):
            read[_identity(path)] = path


def require_unread(path: Path) -> None:
    """`write_files` does this itself. A command may do it first, before its long work."""
    with contextlib.suppress(OSError, ValueError):
        for read in _inputs:
            source = read.get(_identity(path))
            if source and path.is_file() and source.samefile(path):
                problem = f"{path}: this is an input of the command, and writing would destroy it"
                raise FileError(problem, remedy="choose another output")


def write_files(contents: Mapping[Path, Content | None]) -> tuple[Path, ...]:
    """Write every file, or remove it if given None, and list those written.

    On any failure, what was there before stays. Each file is written beside its destination and
    renamed into place, so a reader that has the old one open or mapped keeps it. Folders are made
    and permissions kept. A link is followed only if the user named it, and what is no regular
    file, such as /dev/null or a pipe, is written to directly.
    """
    with _undoing_on_signals(), contextlib.ExitStack() as undo:
        changes: dict[Path, tuple[Path, Path | None]] = {}
        written = []
        for path, content in contents.items():
            with _writing(path):
                data, is_ours = content if isinstance(content, Unnamed) else (content, None)
                is_foreign = is_ours is not None and path.is_file() and not is_ours(path)
                if data is None:
                    if not is_foreign:
                        require_unread(path)
                        changes[path] = path, None
                    continue
                written.append(path)
                if path.exists() and not path.is_file():
                    _fill(path, data)
                    continue
                destination = path if is_ours else Path(os.path.realpath(path))
                draft = _draft(destination, data, undo)
                _require_no_loss(path, draft, is_foreign)
                changes[path] = destination, draft
        _commit(changes, undo)
    for folder in {destination.parent for destination, _ in changes.values()}:
        _remove_orphans(folder)
    return tuple(written)


def replace_file(path: Path, data: Data) -> None:
    """For a cache, whose files are all ours. Other processes see the old file or the new one."""
    with _undoing_on_signals(), contextlib.ExitStack() as undo, _writing(path):
        _draft(path, data, undo).replace(path)
        undo.pop_all()


def _require_no_loss(path: Path, draft: Path, is_foreign: bool) -> None:
    if not path.exists() or filecmp.cmp(path, draft, shallow=False):
        return
    require_unread(path)
    if is_foreign:
        problem = f"{path}: this is in the way, and is not as tosaspv wrote it"
        raise FileError(problem, remedy="move or delete it, or choose another output")


def _commit(changes: Mapping[Path, tuple[Path, Path | None]], undo: contextlib.ExitStack) -> None:
    """Each destination becomes its draft, or without one is removed."""
    backups = []
    for path, (destination, draft) in changes.items():
        with _writing(path):
            backups.append(_back_up(destination, undo))
            if draft:
                draft.replace(destination)
            else:
                destination.unlink(missing_ok=True)
    undo.pop_all()
    for backup in backups:
        undo.callback(_quietly, backup.unlink)


def _draft(destination: Path, data: Data, undo: contextlib.ExitStack) -> Path:
    for folder in reversed([folder for folder in destination.parents if not folder.exists()]):
        folder.mkdir(exist_ok=True)
        undo.callback(_quietly, folder.rmdir)
    draft = _unused_name(destination, "tmp")
    undo.callback(_quietly, draft.unlink)
    _fill(draft, data)
    if destination.exists():
        draft.chmod(stat.S_IMODE(destination.stat().st_mode))
    return draft


def _fill(path: Path, data: Data) -> None:
    with path.open("wb") as file:
        if callable(data):
            data(file)
        else:
            file.write(data)


def _back_up(destination: Path, undo: contextlib.ExitStack) -> Path:
    """A second link keeps the old file in place until it is replaced. Not all disks have links."""
    backup = _unused_name(destination, "old")
    if not destination.is_file():
        undo.callback(_quietly, destination.unlink)
        return backup

    def restore() -> None:
        backup.replace(destination)
        backup.unlink(missing_ok=True)  # Renaming does nothing if both are still one file.

    undo.callback(_quietly, restore)
    try:
        backup.hardlink_to(destination)
    except OSError:
        destination.replace(backup)
    return backup


def _unused_name(neighbour: Path, suffix: str) -> Path:
    return neighbour.with_name(f"{_DRAFTS_OF_HOST}{os.getpid()}-{os.urandom(6).hex()}.{suffix}")


def _remove_orphans(folder: Path) -> None:
    """The drafts of processes that were killed outright. A backup may be a file's only copy."""
    if os.name != "posix":
        return  # Elsewhere, asking after a process ends it.
    for draft in folder.glob(f"{_DRAFTS_OF_HOST}*.tmp"):
        with contextlib.suppress(OSError, ValueError, OverflowError):
            try:
                os.kill(int(draft.name.split("-")[2]), 0)
            except ProcessLookupError:
                draft.unlink()


@contextlib.contextmanager
def _undoing_on_signals() -> Iterator[None]:
    """A signal that would end the process at once first unwinds what is inside."""
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:
            raise SystemExit(128 + number)

    may_handle = threading.current_thread() is threading.main_thread()
    fatal = [n for n in _ENDING_SIGNALS if may_handle and signal.getsignal(n) == signal.SIG_DFL]
    try:
        for number in fatal:
            signal.signal(number, unwind)
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _quietly(action: Callable[[], object]) -> None:
    with contextlib.suppress(OSError):
        action()


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    if "\0" in str(path):
        raise FileError(f"cannot write {str(path)!r}: a path cannot hold a NUL character")
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from None
