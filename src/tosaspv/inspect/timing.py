"""Measures a session, and writes the times of its kernels as a trace."""

import itertools
import json
import statistics
import sys
import time
from collections.abc import Iterator, Mapping, Sequence

from tosaspv.ir import Array
from tosaspv.runtime.profiling import KernelTime
from tosaspv.runtime.session import Session

_STEADY_SECONDS = 2.0
_FEWEST_RUNS, _MOST_RUNS = 5, 1000
_PROFILED_RUNS = 5


def run_seconds(session: Session, inputs: Mapping[str, Array]) -> float:
    """The time of one call, with copying in and out."""
    start = time.perf_counter()
    session.run(inputs)
    return time.perf_counter() - start


def steady_runs(session: Session, inputs: Mapping[str, Array], runs: int | None) -> list[float]:
    """The times of `runs` calls, or by default of as many as fill two seconds."""
    fewest, most = runs or _FEWEST_RUNS, runs or _MOST_RUNS
    deadline = time.perf_counter() + _STEADY_SECONDS
    times: list[float] = []
    while len(times) < fewest or (len(times) < most and time.perf_counter() < deadline):
        times.append(run_seconds(session, inputs))
    return times


def kernel_times(session: Session, inputs: Mapping[str, Array]) -> list[KernelTime]:
    """Each kernel in order, with the median of a few timings."""
    profiles = [session.profile(inputs) for _ in range(_PROFILED_RUNS)]
    return [
        timings[0]._replace(seconds=statistics.median(timing.seconds for timing in timings))
        for timings in zip(*profiles, strict=True)
    ]


def grouped(kernels: Sequence[KernelTime]) -> list[list[KernelTime]]:
    """Kernels that do the same work together, and the groups that take longest first."""
    groups: dict[object, list[KernelTime]] = {}
    for kernel in kernels:
        groups.setdefault((kernel.name, kernel.operators, kernel.multiply_adds), []).append(kernel)
    return sorted(groups.values(), key=total_seconds, reverse=True)


def by_layer(kernels: Sequence[KernelTime]) -> dict[str, list[KernelTime]]:
    """The slowest first. A kernel that serves several layers counts for its main one."""
    layers: dict[str, list[KernelTime]] = {}
    for kernel in kernels:
        layers.setdefault(next(iter(kernel.layers), ""), []).append(kernel)
    return dict(sorted(layers.items(), key=lambda item: -total_seconds(item[1])))


def total_seconds(kernels: Sequence[KernelTime]) -> float:
    return sum(kernel.seconds for kernel in kernels)


def peak_resident_bytes() -> int | None:
    """The most memory that this process has held, where the system tells."""
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def to_trace(kernels: Sequence[KernelTime], track: str) -> bytes:
    """The kernels end to end, in the JSON trace event format that Perfetto opens."""
    naming = {"name": "thread_name", "ph": "M", "pid": 1, "tid": 1, "args": {"name": track}}
    return json.dumps({"traceEvents": [naming, *_events(kernels)]}, indent=1).encode()


def _events(kernels: Sequence[KernelTime]) -> Iterator[dict[str, object]]:
    # Whole nanoseconds, as a viewer drops a slice that rounding makes overlap the next.
    lengths = [round(kernel.seconds * 1e9) for kernel in kernels]
    starts = itertools.accumulate(lengths, initial=0)
    for kernel, start, length in zip(kernels, starts, lengths, strict=False):
        yield {
            "name": kernel.name,
            "ph": "X",
            "pid": 1,
            "tid": 1,
            "ts": start / 1e3,
            "dur": length / 1e3,
            "args": {
                "operators": kernel.operators,
                "layers": kernel.layers,
                "multiply_adds": kernel.multiply_adds,
            },
        }
