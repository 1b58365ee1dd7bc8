"""What the two Vulkan backends share: a call copies in, submits and copies out."""

import contextlib
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from tosaspv.ir import Array, DeviceError
from tosaspv.runtime.vulkan.api import Handle, attempting, is_forked, require_unforked, vk
from tosaspv.runtime.vulkan.commands import Runner
from tosaspv.runtime.vulkan.context import Context, Scope
from tosaspv.runtime.vulkan.memory import Memory


class Executor:
    """Recorded work, and the mapped arrays that it reads and writes.

    Everything is freed by `close`, when the executor is collected, or at exit: Arm's layers crash
    if they are unloaded with objects still alive.
    """

    def __init__(self, context: Context) -> None:
        self._scope = Scope(context)
        self._task = f"run on {context.device.name}"
        self._runners: list[Runner] = []
        self._steps: list[tuple[Runner, Handle]] = []
        self._inputs: list[tuple[Memory, Array]] = []
        self._outputs: list[tuple[Memory, Array]] = []
        self._in_use = threading.Lock()
        self._release = weakref.finalize(self, _release, self._scope, self._runners, self._in_use)

    @property
    def memory_bytes(self) -> int:
        """All the Vulkan memory that this holds, staging included."""
        return self._scope.allocated_bytes

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """Fresh output arrays for inputs of the right types and shapes."""
        with self._running_on(arrays):
            for runner, commands in self._steps:
                runner.run(commands)
            for memory, _ in self._outputs:
                memory.invalidate()
            return [view.copy() for _, view in self._outputs]

    def close(self) -> None:
        self._release()
        # The views point at freed memory, and the rest would keep the device open.
        for name in vars(self).keys() - {"_release", "_in_use", "_task"}:
            delattr(self, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _add_runner(self, family: int) -> Runner:
        self._runners.append(Runner(self._scope, self._scope.context.queues[family]))
        return self._runners[-1]

    @contextlib.contextmanager
    def _preparing(self) -> Iterator[None]:
        """Free at once whatever was made before a failure."""
        try:
            with attempting(f"prepare {self._scope.context.device.name}"):
                yield
        except BaseException:
            self.close()
            raise

    @contextlib.contextmanager
    def _running_on(self, arrays: Sequence[Array]) -> Iterator[None]:
        """Copy the inputs in, and keep everything from being freed meanwhile."""
        require_unforked()
        with self._in_use, attempting(self._task):
            if not self._release.alive:
                raise DeviceError("the executor is closed")
            for runner in self._runners:
                runner.wait()
            for (memory, view), array in zip(self._inputs, arrays, strict=True):
                np.copyto(view, array)
                memory.flush()
            yield


def _release(scope: Scope, runners: list[Runner], in_use: threading.Lock) -> None:
    def wait_and_close() -> None:
        with in_use:
            for runner in runners:
                with contextlib.suppress(vk.VkError):
                    runner.wait()
            scope.close()

    if is_forked():  # The objects are the parent's.
        return
    # After Ctrl-C the device may still be at work, and the caller should not have to wait for it.
    if any(runner.is_busy for runner in runners) and threading.main_thread().is_alive():
        threading.Thread(target=wait_and_close).start()
    else:
        wait_and_close()
