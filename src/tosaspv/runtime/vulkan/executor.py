"""What the two Vulkan backends share: a call copies in, submits and copies out."""

import contextlib
import weakref
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from tosaspv.ir import Array, DeviceError
from tosaspv.runtime.vulkan.api import Handle, attempting, require_unforked
from tosaspv.runtime.vulkan.commands import Runner, release
from tosaspv.runtime.vulkan.context import Context, Scope
from tosaspv.runtime.vulkan.memory import Memory


class Executor:
    """Recorded work, and the mapped arrays that it reads and writes. One thread at a time.

    Everything is freed by `close`, or when the executor is collected.
    """

    def __init__(self, context: Context) -> None:
        self._scope = Scope(context)
        self._task = f"run on {context.device.name}"
        self._runners: list[Runner] = []
        self._steps: list[tuple[Runner, Handle]] = []
        self._inputs: list[tuple[Memory, Array]] = []
        self._outputs: list[tuple[Memory, Array]] = []
        self._release = weakref.finalize(self, release, self._scope, self._runners)
        self._release.atexit = False

    @property
    def memory_bytes(self) -> int:
        """All the Vulkan memory that this holds, staging included."""
        return self._scope.allocated_bytes

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        """Fresh output arrays for inputs of the right types and shapes."""
        with attempting(self._task):
            self._copy_in(arrays)
            for runner, commands in self._steps:
                runner.run(commands)
            for memory, _ in self._outputs:
                memory.invalidate()
        return [view.copy() for _, view in self._outputs]

    def close(self) -> None:
        self._release()
        # The views point at freed memory, and the rest would keep the device open.
        vars(self).update({name: None for name in vars(self) if name != "_release"})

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

    def _copy_in(self, arrays: Sequence[Array]) -> None:
        require_unforked()
        if not self._release.alive:
            raise DeviceError("the executor is closed")
        for runner in self._runners:
            runner.wait()
        for (memory, view), array in zip(self._inputs, arrays, strict=True):
            np.copyto(view, array)
            memory.flush()
