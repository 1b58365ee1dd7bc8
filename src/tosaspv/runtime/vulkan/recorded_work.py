"""What the two Vulkan backends share: a call copies in, submits and copies out."""

import contextlib
import threading
import weakref
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from tosaspv.ir import Array, DeviceError
from tosaspv.runtime.executor import Data, on_host
from tosaspv.runtime.vulkan import slots
from tosaspv.runtime.vulkan.api import Handle, attempting, is_forked, require_unforked, vk
from tosaspv.runtime.vulkan.commands import Runner
from tosaspv.runtime.vulkan.context import Context, Queue, Scope
from tosaspv.runtime.vulkan.slots import Copier, Copy, Kept, Slot


class Link(NamedTuple):
    """An input or output: the slot that the host sees, and the device's. They may be one."""

    near: Slot
    far: Slot


class Submission(NamedTuple):
    runner: Runner
    commands: list[Handle]


class Turn(NamedTuple):
    """The work of one run, and where it finds the state. The last submission is `_runner`'s."""

    work: Sequence[Submission]
    state: Sequence[Slot]


class Recorded(NamedTuple):
    """What runs one variant. Runs take its turns in rotation."""

    scope: Scope
    inputs: Sequence[Link]
    outputs: Sequence[Link]
    turns: Sequence[Turn]


class Executor:
    """The recorded work of a program's variants, and the slots that it reads and writes.

    Everything is freed by `close`, when the executor is collected, or at exit: Arm's layers crash
    if they are unloaded with objects still alive.
    """

    def __init__(self, context: Context) -> None:
        self._scope = Scope(context)
        self._task = f"run on {context.device.name}"
        self._preparation = f"prepare {context.device.name}"
        self._runners: list[Runner] = []
        self._inputs: Sequence[Link] = []
        self._outputs: Sequence[Link] = []
        self._turns: deque[Turn] = deque()
        self._is_midway = False
        self._in_use = threading.Lock()
        self._release = weakref.finalize(self, _release, self._scope, self._runners, self._in_use)
        # What a run copies from or to must outlive it, even if Ctrl-C ends the wait.
        self._borrowed: list[object] = []
        self._scope.callback(self._borrowed.clear)
        with self._preparing():
            self._runner = self._add_runner(context.compute_queue)
            self._before, self._after = Copier(self._runner), Copier(self._runner)

    @property
    def memory_bytes(self) -> int:
        """All the Vulkan memory that this holds, staging included."""
        return self._scope.total_bytes

    def run(self, inputs: Sequence[Data]) -> list[Array]:
        """Fresh output arrays for inputs of the right types and shapes."""
        with self._idle():
            copies = [Copy(far, near) for near, far in self._outputs if near is not far]
            self._submit(inputs, self._turns[0].work, copies)
            for link in self._outputs:
                link.near.memory.invalidate()
            return [link.near.view().copy() for link in self._outputs]

    def run_on_device(self, inputs: Sequence[Data]) -> Sequence[Data]:
        with self._idle():
            outputs = [link.far for link in self._outputs]
            kept = self._room_for(outputs)
            self._submit(inputs, self._turns[0].work, _filling(kept))
            return self._handed_over(outputs, kept)

    def copy_state(self) -> Sequence[Data]:
        with self._idle():
            self._require_whole_state()
            state = self._turns[0].state
            kept = self._room_for(state)
            self._runner.run(self._after.commands_for(_filling(kept)))
            return self._handed_over(state, kept)

    def set_state(self, tensors: Mapping[int, Data]) -> None:
        with self._idle():
            context, state = self._scope.context, self._turns[0].state
            for position, data in tensors.items():
                if source := self._source_for(data, state[position]):
                    slots.copy_now(context, [Copy(source, state[position])])
                else:
                    slots.write(context, state[position], on_host(data))
            if len(tensors) == len(state):
                self._is_midway = False

    def close(self) -> None:
        self._release()
        # The slots point at freed memory, and the rest would keep the device open.
        for name in vars(self).keys() - {"_release", "_in_use", "_task", "_preparation"}:
            delattr(self, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _take_up(self, recorded: Recorded) -> None:
        """Run this variant from now on, starting with the turn that finds the state where it is."""
        state = self._turns[0].state if self._turns else None
        self._inputs, self._outputs = recorded.inputs, recorded.outputs
        self._turns = deque(recorded.turns)
        if self._turns[-1].state == state:
            self._turns.rotate()

    def _add_runner(self, queue: Queue) -> Runner:
        self._runners.append(Runner(self._scope, queue))
        return self._runners[-1]

    @contextlib.contextmanager
    def _preparing(self) -> Iterator[None]:
        """Free at once whatever was made before a failure."""
        try:
            with attempting(self._preparation):
                yield
        except BaseException:
            self.close()
            raise

    @contextlib.contextmanager
    def _idle(self, task: str = "") -> Iterator[None]:
        """Wait for an interrupted run, and keep everything from being freed meanwhile."""
        require_unforked()
        with self._in_use, attempting(task or self._task):
            if not self._release.alive:
                raise DeviceError("the executor is closed")
            for runner in self._runners:
                runner.wait()
            yield
            self._borrowed.clear()

    def _submit(
        self, inputs: Sequence[Data], work: Sequence[Submission], copies_out: list[Copy]
    ) -> None:
        """The copies join the work's own submissions where they can, as each one costs a wait."""
        self._require_whole_state()
        before = self._before.commands_for(self._placed(inputs))
        after = self._after.commands_for(copies_out)
        steps = [Submission(runner, [*commands]) for runner, commands in work]
        if steps[0].runner is not self._runner:
            steps.insert(0, Submission(self._runner, []))
        steps[0].commands[:0] = before
        steps[-1].commands.extend(after)
        self._is_midway = bool(self._turns[0].state)
        for runner, commands in steps:
            runner.run(commands)
        self._turns.rotate()
        self._is_midway = False

    def _placed(self, inputs: Sequence[Data]) -> list[Copy]:
        """Write the host's inputs, and list what is left for the device to copy."""
        self._borrowed += inputs
        copies = []
        for (near, far), data in zip(self._inputs, inputs, strict=True):
            source = self._source_for(data, far)
            if source is None:
                np.copyto(near.view(), on_host(data))
                near.memory.flush()
                source = near
            if source is not far:
                copies.append(Copy(source, far))
        return copies

    def _source_for(self, data: Data, slot: Slot) -> Slot | None:
        """Where `data` lies, if this device can copy it into `slot`."""
        if isinstance(data, Kept) and data.context is self._scope.context and slot.is_copyable:
            return data.slot
        return None

    def _room_for(self, sources: Sequence[Slot]) -> list[tuple[Slot, Kept]]:
        kept = [(slot, Kept(self._scope.context, slot)) for slot in sources if slot.is_copyable]
        self._borrowed += kept
        return kept

    def _handed_over(self, sources: Sequence[Slot], kept: list[tuple[Slot, Kept]]) -> list[Data]:
        copies = (copy for _, copy in kept)
        context = self._scope.context
        return [next(copies) if slot.is_copyable else slots.read(context, slot) for slot in sources]

    def _require_whole_state(self) -> None:
        if self._is_midway:
            raise DeviceError(
                "the last run did not finish, and left the state half changed",
                remedy="call reset_state, or give all of it to set_state",
            )


def _filling(kept: list[tuple[Slot, Kept]]) -> list[Copy]:
    return [Copy(source, copy.slot) for source, copy in kept]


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
