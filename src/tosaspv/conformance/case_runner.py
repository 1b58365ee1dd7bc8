"""One case through the whole path: read, emit, `spirv-val`, read back, run and judge."""

import contextlib
import enum
import tempfile
import time
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tosaspv import ops
from tosaspv.api.arrays import numbered_files
from tosaspv.api.loading import load
from tosaspv.api.saving import save
from tosaspv.api.validator import validate
from tosaspv.conformance.arm_tools import completed
from tosaspv.conformance.cases import Case, read_case
from tosaspv.conformance.expected_refusals import rules_for
from tosaspv.conformance.modules import CaseModule
from tosaspv.conformance.standalone_cases import device_in_log, export, outputs_left
from tosaspv.conformance.workers import Lost, run_isolated
from tosaspv.ir import Array, DeviceError, FileError, Graph, GraphError, TosaError
from tosaspv.ops.checker import check
from tosaspv.ops.target import Target
from tosaspv.runtime.backends import run_module
from tosaspv.runtime.session import Session
from tosaspv.serializer.reading import read_module
from tosaspv.support.atomic import write_files
from tosaspv.support.errors import raise_if_any
from tosaspv.toolchain.tools import tool_path

_ALL_OF_TOSA = Target()


class Status(enum.Enum):
    PASSED = enum.auto()
    FAILED = enum.auto()
    SKIPPED = enum.auto()


class Outcome(NamedTuple):
    folder: Path
    operator: str
    is_valid: bool
    status: Status
    reason: str = ""
    seconds: float = 0


class Settings(NamedTuple):
    backend: str | None
    """None judges the outputs that Arm's scenario runner has left in each case's folder."""
    device: str | None = None
    target: Target = _ALL_OF_TOSA
    """Cases that need more than this are skipped."""
    gpu: str | None = None
    root: Path = Path()
    modules: Path | None = None
    """Where to keep each valid case with its module, at the place that it has below `root`."""
    failures: Path | None = None
    """Where to keep the outputs that were wrong, in the same way."""

    def place_of(self, case: Case, folder: Path) -> Path:
        return folder / case.folder.relative_to(self.root)


class _Failure(Exception):
    pass


class _Skip(Exception):
    pass


def read_cases(folders: Sequence[Path]) -> tuple[list[Case], list[Outcome]]:
    """The cases, and a failure for each folder that does not describe one."""
    cases, failures = [], []
    for folder in folders:
        try:
            cases.append(read_case(folder))
        except TosaError as error:
            failures.append(Outcome(folder, "?", True, Status.FAILED, str(error)))
    return cases, failures


def describe_backend(cases: Sequence[Case], settings: Settings, timeout: float) -> str:
    """What the cases will run on. Raises if none could run, which is better said once."""
    if settings.backend is None:
        devices = sorted({device for case in cases if (device := device_in_log(case.folder))})
        return f"Arm's scenario runner on {' and '.join(devices) or 'an unknown device'}"
    tool_path("spirv-val")
    ((_, answer),) = run_isolated(_open_backend, [settings], 1, timeout)
    if isinstance(answer, Lost):
        raise DeviceError(f"the {settings.backend} backend does not start: {answer.reason}")
    if isinstance(answer, TosaError):
        raise answer
    return answer


def _open_backend(settings: Settings) -> str | TosaError:
    truth = ops.input("truth", (1,), "bool")  # Every profile has this graph.
    graph = Graph([truth], ops.logical_not(truth))
    try:
        with _session(graph, settings._replace(target=_ALL_OF_TOSA)) as session:
            device = session.device
            kernels = f" with the kernels for {settings.gpu}" if settings.gpu else ""
            place = f" on {device}, driver {device.driver}" if device else ""
            return session.backend + kernels + place
    except TosaError as error:
        return error


def run_cases(
    cases: Sequence[Case], settings: Settings, workers: int, timeout: float
) -> Generator[Outcome, None, None]:
    """The outcomes as they arrive, from worker processes."""
    jobs = ((case, settings) for case in cases)
    for (case, _), result in run_isolated(_run_job, jobs, workers, timeout):
        if isinstance(result, Lost):
            result = Outcome(case.folder, case.operator, case.is_valid, Status.FAILED, *result)
        yield result


def _run_job(job: tuple[Case, Settings]) -> Outcome:
    return run_case(*job)


def run_case(case: Case, settings: Settings) -> Outcome:
    """A `DeviceError` is raised, not reported: the process may be unable to use Vulkan again."""
    started = time.monotonic()
    status, reason = Status.PASSED, ""
    try:
        with tempfile.TemporaryDirectory(prefix="tosaspv-") as scratch:
            _require_conformance(case, settings, Path(scratch))
    except _Failure as failure:
        status, reason = Status.FAILED, str(failure)
    except _Skip as skip:
        status, reason = Status.SKIPPED, str(skip)
    seconds = time.monotonic() - started
    return Outcome(case.folder, case.operator, case.is_valid, status, reason, seconds)


def _require_conformance(original: Case, settings: Settings, scratch: Path) -> None:
    if lacking := original.lacking(settings.target):
        raise _Skip(f"it needs {' and '.join(lacking)}")
    with _step("completing the case"):
        case = completed(original, scratch)
    if not case.is_valid:
        _require_refusal(case)
        return
    with _step("reading"):
        source = load(case.folder / case.graph_file)
    if settings.target != _ALL_OF_TOSA and (beyond := check(source, settings.target).faults):
        raise _Skip(beyond[0].message)
    module = _module_of(case, source, settings, scratch)
    if settings.modules:
        with _step("exporting"):
            export(module, settings.place_of(original, settings.modules))
    with _step("running"):
        results = (
            _run(module, settings) if settings.backend else outputs_left(module, original.folder)
        )
    with _step("judging"):
        fault = module.fault_in(results)
    if fault and settings.failures:
        fault += _saved(results, settings.place_of(original, settings.failures))
    if fault:
        raise _Failure(fault)


def _module_of(case: Case, source: Graph, settings: Settings, scratch: Path) -> CaseModule:
    path = case.folder / case.module_file
    if not path.is_file():
        path = scratch / "emitted" / case.module_file
        with _step("emitting"):
            save(source, path, fold=False, target=settings.target, validate=bool(settings.backend))
    elif settings.backend:
        with _step(f"checking {path.name}"):
            raise_if_any(validate(path, settings.target).faults)
    with _step(f"reading {path.name}"):
        return CaseModule.read(path, case, source)


def _saved(results: Sequence[Array], folder: Path) -> str:
    """The end of a failure's reason."""
    files = numbered_files(folder, "actual", results)
    try:
        write_files(files)
    except FileError as error:
        return f"; the outputs are lost: {error}"
    return f"; saved as {', '.join(map(str, files))}"


@contextlib.contextmanager
def _step(name: str) -> Iterator[None]:
    try:
        yield
    except DeviceError:
        raise
    except (TosaError, OSError) as error:
        raise _Failure(f"{name}: {error}") from None


def _require_refusal(case: Case) -> None:
    wanted = rules_for(case.error)
    with _step("reading"):
        try:
            load(case.folder / case.graph_file)
        except GraphError as refusal:
            if not wanted or any(fault.rule in wanted for fault in refusal.faults):
                return
            raise _Failure(f"refused, but not for [{'] or ['.join(wanted)}]: {refusal}") from None
    raise _Failure("the invalid graph was accepted")


def _run(module: CaseModule, settings: Settings) -> list[Array]:
    if module.path.parent == module.case.folder and _takes_modules(settings):
        code = read_module(module.path)
        return run_module(module.graph, code, module.input_arrays(), settings.device)
    with _session(module.graph, settings) as session:
        return list(session.run(module.input_arrays()).values())


def _takes_modules(settings: Settings) -> bool:
    """Whether the cases go to a driver's VK_ARM_data_graph, which can be given their very bytes."""
    if settings.backend != "auto" or settings.gpu:
        return settings.backend == "graph"
    from tosaspv.runtime.vulkan.graph_devices import native_support

    return native_support(settings.device) is not None


def _session(graph: Graph, settings: Settings) -> Session:
    backend, device, target = str(settings.backend), settings.device, settings.target
    return Session(graph, backend, fold=False, device=device, target=target, gpu=settings.gpu)
