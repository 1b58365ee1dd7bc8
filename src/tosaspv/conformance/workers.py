"""Worker processes that a crash or a hang costs one job, not the run."""

import multiprocessing
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, as_completed
from typing import NamedTuple, TypeVar

import pebble

from tosaspv.toolchain.processes import crash_of

Job = TypeVar("Job")
Result = TypeVar("Result")


class Lost(NamedTuple):
    """In place of a result: the job raised an exception, crashed or ran out of time."""

    reason: str
    seconds: float = 0
    """How long it took, if that is known."""


def run_isolated(
    function: Callable[[Job], Result], jobs: Iterable[Job], workers: int, timeout: float
) -> Iterator[tuple[Job, Result | Lost]]:
    """Yield each job with its result, as they finish. A worker that dies or hangs is replaced."""
    if not (waiting := list(jobs)):
        return
    context = multiprocessing.get_context("spawn")  # A Vulkan driver does not survive a fork.
    pool = pebble.ProcessPool(min(workers, len(waiting)), context=context)
    try:
        # Workers inherit this, so that Ctrl-C reaches only the parent, even while they start.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            futures: dict[Future[Result | Lost], Job] = {
                pool.schedule(_attempt, [function, job], timeout=timeout): job for job in waiting
            }
        finally:
            signal.signal(signal.SIGINT, handler)
        for future in as_completed(futures):
            try:
                result = future.result()
            except TimeoutError:
                result = Lost(f"no result after {timeout:.0f} s", timeout)
            except pebble.ProcessExpired as death:
                cause = crash_of(death.exitcode) or f"exit status {death.exitcode}"
                result = Lost(f"the process crashed: {cause}")
            yield futures.pop(future), result
    finally:
        pool.stop()  # type: ignore[no-untyped-call]
        pool.join()


def _attempt(function: Callable[[Job], Result], job: Job) -> Result | Lost:
    started = time.monotonic()
    try:
        return function(job)
    except Exception as error:
        return Lost(f"{type(error).__name__}: {error}", time.monotonic() - started)
