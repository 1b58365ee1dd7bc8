"""On a CPU, moves each lane's word on its own, at an address that all the lanes share.

A CPU driver turns any other access into a gather or a scatter, which takes as long as 60
multiply-adds of a vector. Eight plain loads take a sixth of that, and LLVM makes them one vector
load where they are neighbours.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from tosaspv.codegen.shader.indices import Index
from tosaspv.codegen.shader.scalars import Bool, Int, select
from tosaspv.spirv import Capability, Op, Scope


class Lanes:
    """The invocations of a workgroup that is one whole subgroup."""

    def __init__(self, own: Index, when: Callable[[Bool], AbstractContextManager[None]]) -> None:
        self.own = own
        self._when = when
        # Made in a loop and used after it, these would no longer be constants to LLVM.
        self._is_lane = [own.value.equals(lane) for lane in range(own.high + 1)]
        self.count = own.high + 1
        self.are_together = True
        """No branch has parted them, so each can tell the others its values."""

    def each(self, index: Index) -> list[Index] | None:
        """Its value in each lane, or None if it is the same in all or cannot be told."""
        varying = index.varying_part()
        if not varying.terms:
            return None
        shared = index - varying
        steps = [varying.given(self.own, lane) for lane in range(self.count)]
        if None not in steps:
            return [shared + (step or 0) for step in steps]
        if not self.are_together:
            return None
        return [
            shared + Index.of(self.told(varying.value, lane), varying.low, varying.high)
            for lane in range(self.count)
        ]

    def told(self, value: Int, lane: int) -> Int:
        """One lane's value, in all of them."""
        code = value.code
        if value.id not in code.varying:
            return value
        code.module.require(Capability.GroupNonUniformBallot)
        operands = code.module.uint(Scope.Subgroup), value.id, code.module.uint(lane)
        result = code.pure(Op.GroupNonUniformBroadcast, code.int_type, *operands)
        code.varying.discard(result)
        return Int(code, result)

    def only_one(self) -> AbstractContextManager[None]:
        return self._when(self._is_lane[0])

    def own_of(self, values: Sequence[Int]) -> Int:
        """From a value for each lane."""
        chosen = values[0]
        for lane, value in enumerate(values[1:], 1):
            chosen = select(self._is_lane[lane], value, chosen)
        return chosen
