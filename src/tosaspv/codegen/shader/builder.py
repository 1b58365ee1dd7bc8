"""A compute shader under construction: its invocations, control flow, variables and memory."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Generic

from tosaspv.codegen.shader.buffers import Buffers, SharedArray
from tosaspv.codegen.shader.emitter import Emitter
from tosaspv.codegen.shader.indices import Index
from tosaspv.codegen.shader.lanes import Lanes
from tosaspv.codegen.shader.long import Long
from tosaspv.codegen.shader.scalars import Bool, Float, Int, Q, Quantity, S
from tosaspv.codegen.shader.stretch import Stretch
from tosaspv.codegen.shader.vectors import Vector
from tosaspv.ir import UnsupportedError
from tosaspv.program.device_profile import DeviceProfile, MatrixShape
from tosaspv.spirv import (
    BuiltIn,
    Capability,
    Decoration,
    ExecutionMode,
    ExecutionModel,
    GroupOperation,
    LoopControl,
    MemoryModel,
    MemorySemantics,
    Op,
    Scope,
    SelectionControl,
    StorageClass,
)
from tosaspv.support.integers import ceil_div


class Variables(Generic[Q]):
    """Values that a loop or a branch changes."""

    def __init__(self, initial: Sequence[Q]) -> None:
        self._like = list(initial)
        self._pointers = [v.code.module.variable(StorageClass.Function, v.type_id) for v in initial]
        initial[0].code.varying.update(self._pointers)
        self.set(initial)

    def get(self) -> list[Q]:
        return [
            like.with_id(like.code.compute(Op.Load, like.type_id, pointer))
            for like, pointer in zip(self._like, self._pointers, strict=True)
        ]

    def set(self, values: Sequence[Q]) -> None:
        for pointer, value in zip(self._pointers, values, strict=True):
            value.code.module.do(Op.Store, pointer, value.id)


def _words_in(value: Quantity) -> int:
    return value.length if isinstance(value, Vector) else 2 if isinstance(value, Long) else 1


class Shader(Emitter):
    """With several `pieces`, it is dispatched that many times, and scalar 0 says which time."""

    def __init__(self, device: DeviceProfile, pieces: int = 1) -> None:
        super().__init__(device)
        self.module.require(Capability.Shader)
        self.buffers = Buffers(self)
        self.pieces = pieces
        self.workgroups = (1, 1, 1)
        self.workgroup_size = 1
        self.shared_bytes = 0
        self.matrix_shape: MatrixShape | None = None
        self.on_launch: Callable[[Index, int], None] = lambda invocation, invocations: None
        """Writes what every invocation does first."""
        self.loop_turns = 0
        """The most that one invocation takes, in all its loops together."""
        self._repeats = 1
        """How often the code that is being written may run."""
        self.stretch: Stretch | None = None
        self._builtins: dict[int, int] = {}

    def integer(self, number: int) -> Int:
        return Int.constant(self, number)

    def real(self, number: float) -> Float:
        return Float.constant(self, number)

    def launch(self, workgroups: int, size: int, *, along: int = 0) -> tuple[Index, Index]:
        """Run `workgroups` of `size` invocations, and give the workgroup's number and the lane's.

        A count beyond what one axis allows is folded into a grid. Its spare workgroups return.
        In a stretched kernel, each `along` of them, or else all, cover the rows. That is axis x,
        of which a dispatch launches only the real part.
        """
        self.module.execution_modes.add(
            Op.ExecutionMode, self.function, ExecutionMode.LocalSize, size, 1, 1
        )
        self.workgroup_size = size
        if self.stretch:
            self.workgroups = (along or workgroups, workgroups // (along or workgroups), 1)
            x, y = (
                Index.of(self._builtin(BuiltIn.WorkgroupId, axis), 0, count - 1)
                for axis, count in enumerate(self.workgroups[:2])
            )
            workgroup = y * self.workgroups[0] + x
        else:
            workgroup = self._in_a_grid(workgroups)
        if self.device.has_lanes_in_order and size == self.device.subgroup_size:
            # LLVM knows these numbers to be 0, 1, 2 and so on.
            self.module.require(Capability.GroupNonUniform)
            lane = Index.of(self._builtin(BuiltIn.SubgroupLocalInvocationId), 0, size - 1)
            self.buffers.lanes = Lanes(lane, self.when)
        else:
            lane = Index.of(self._builtin(BuiltIn.LocalInvocationId, 0), 0, size - 1)
        self.on_launch(workgroup * size + lane, workgroups * size)
        return workgroup, lane

    def _in_a_grid(self, workgroups: int) -> Index:
        limit, at_once = self.device.max_workgroup_count, ceil_div(workgroups, self.pieces)
        depth = ceil_div(at_once, limit**2)
        height = ceil_div(at_once, limit * depth)
        width = ceil_div(at_once, height * depth)
        if depth > limit:
            raise UnsupportedError(f"this device cannot run {workgroups:,} workgroups at once")
        self.workgroups = (width, height, depth)
        number = self._builtin(BuiltIn.WorkgroupId, 0)
        for axis, stride in ((1, width), (2, width * height)):
            if self.workgroups[axis] > 1:
                number += self._builtin(BuiltIn.WorkgroupId, axis) * stride
        launched = math.prod(self.workgroups)
        self.pieces = ceil_div(workgroups, launched)
        if self.pieces > 1:
            number += self.buffers.scalar(0) * launched
        return self.only_below(Index.of(number, 0, self.pieces * launched - 1), workgroups)

    def limited(self, index: Index, count: int) -> Index:
        """One of `count` rows. In a stretched kernel, those past the real ones repeat the last."""
        return self.stretch.limited(index, count) if self.stretch else index

    def _builtin(self, builtin: int, component: int | None = None) -> Int:
        type = self.int_type
        if component is not None:
            type = self.module.type(Op.TypeVector, type, 3)
        if builtin not in self._builtins:
            self._builtins[builtin] = self.module.variable(StorageClass.Input, type)
            self.module.decorate(self._builtins[builtin], Decoration.BuiltIn, builtin)
            if builtin != BuiltIn.WorkgroupId:
                self.varying.add(self._builtins[builtin])
        value = self.pure(Op.Load, type, self._builtins[builtin])
        if component is not None:
            value = self.pure(Op.CompositeExtract, self.int_type, value, component)
        return Int(self, value)

    @contextlib.contextmanager
    def when(self, condition: Bool | bool) -> Iterator[None]:
        if condition is True:
            yield
            return
        lanes = self.buffers.lanes
        were_together = bool(lanes and lanes.are_together)
        with self._branch(condition) as after, self.scope():
            yield
            self.module.do(Op.Branch, after)
        if lanes:
            lanes.are_together = were_together

    def only_below(self, index: Index, count: int) -> Index:
        """End the invocations whose `index` is `count` or more, and narrow its range."""
        if index.high < count:
            return index
        with self._branch(~index.value.unsigned_less(count)):
            self.module.do(Op.Return)
        return Index.of(index.value, index.low, count - 1)

    @contextlib.contextmanager
    def _branch(self, condition: Bool | bool) -> Iterator[int]:
        module = self.module
        test = Bool.constant(self, condition) if isinstance(condition, bool) else condition
        if self.buffers.lanes and test.id in self.varying:
            self.buffers.lanes.are_together = False
        body, after = module.new_id(), module.new_id()
        module.do(Op.SelectionMerge, after, SelectionControl.None_)
        module.do(Op.BranchConditional, test.id, body, after)
        module.do(Op.Label, body)
        yield after
        module.do(Op.Label, after)

    @contextlib.contextmanager
    def loop(
        self, count: int, until: Int | None = None, *, hoists: bool = False, unrolls: bool = False
    ) -> Iterator[Index]:
        """Repeat the block `count` times, or the fewer that `until` says, but at least once.

        With `hoists`, what is the same on each turn is computed once, and takes up a register.
        With `unrolls`, the driver is asked to unroll it.
        """
        if count == 1:
            yield Index(self, 0)
            return
        # A driver may move a loop's test to the start of one more turn.
        self.loop_turns += self._repeats * (count + 1)
        self._repeats *= count + 1
        with (
            self.hoisting() if hoists else contextlib.nullcontext(),
            self._loop(count, until, unrolls) as at,
        ):
            yield at
        self._repeats //= count + 1

    @contextlib.contextmanager
    def _loop(self, count: int, until: Int | None, unrolls: bool) -> Iterator[Index]:
        module = self.module
        counter = Variables([self.integer(0)])
        header, body, latch, after = (module.new_id() for _ in range(4))
        module.do(Op.Branch, header)
        module.do(Op.Label, header)
        module.do(
            Op.LoopMerge, after, latch, LoopControl.Unroll if unrolls else LoopControl.DontUnroll
        )
        module.do(Op.Branch, body)
        module.do(Op.Label, body)
        with self.scope():
            (step,) = counter.get()
            if until is None or until.id not in self.varying:
                self.varying.discard(step.id)
            yield Index.of(step, 0, count - 1)
            module.do(Op.Branch, latch)
            module.do(Op.Label, latch)
            counter.set([step + 1])
            module.do(
                Op.BranchConditional,
                (step + 1 < (count if until is None else until)).id,
                header,
                after,
            )
        module.do(Op.Label, after)

    def shared(self, like: Q, length: int) -> SharedArray[Q]:
        self.shared_bytes += 4 * length * _words_in(like)
        return SharedArray(like, length)

    def use_matrices(self, shape: MatrixShape) -> None:
        """Call this first, since it changes how shared memory is accessed."""
        self.matrix_shape = shape
        self.module.require(Capability.VulkanMemoryModel)
        self.module.memory_model = MemoryModel.Vulkan

    def barrier(self) -> None:
        """Wait for the workgroup, and for its writes to shared memory."""
        workgroup = self.module.uint(Scope.Workgroup)
        semantics = MemorySemantics.AcquireRelease | MemorySemantics.WorkgroupMemory
        self.module.do(Op.ControlBarrier, workgroup, workgroup, self.module.uint(semantics))

    def subgroup_sum(self, value: S) -> S:
        self.module.require(Capability.GroupNonUniform, Capability.GroupNonUniformArithmetic)
        opcode = Op.GroupNonUniformFAdd if isinstance(value, Float) else Op.GroupNonUniformIAdd
        scope = self.module.uint(Scope.Subgroup)
        total = self.compute(opcode, value.type_id, scope, GroupOperation.Reduce, value.id)
        return type(value)(self, total)

    def subgroup(self) -> tuple[Int, Int, Bool]:
        """This subgroup's number, how many the workgroup has, and whether this lane leads it."""
        self.module.require(Capability.GroupNonUniform)
        scope = self.module.uint(Scope.Subgroup)
        leads = Bool(self, self.compute(Op.GroupNonUniformElect, self.bool_type, scope))
        return self._builtin(BuiltIn.SubgroupId), self._builtin(BuiltIn.NumSubgroups), leads

    def finish(self) -> bytes:
        module = self.module
        self.buffers.finish()
        self.end_function()
        interface = list(self._builtins.values())
        module.entry_point(ExecutionModel.GLCompute, self.function, "main", interface)
        for capability, mode, bits in self._float_controls():
            module.require(capability)
            module.execution_modes.add(Op.ExecutionMode, self.function, mode, bits)
        return module.to_bytes()

    def _float_controls(self) -> Iterator[tuple[int, int, int]]:
        """Our functions assume rounding to nearest, which Vulkan promises only when asked."""
        device = self.device
        specials = Capability.SignedZeroInfNanPreserve, ExecutionMode.SignedZeroInfNanPreserve
        nearest = Capability.RoundingModeRTE, ExecutionMode.RoundingModeRTE
        if device.preserves_specials:
            yield *specials, 32
        if device.rounds_to_nearest:
            yield *nearest, 32
        if device.float16 and Capability.Float16 in self.module.capabilities:
            yield *specials, 16
            yield *nearest, 16
            if device.half_subnormals_on_request:
                yield Capability.DenormPreserve, ExecutionMode.DenormPreserve, 16
