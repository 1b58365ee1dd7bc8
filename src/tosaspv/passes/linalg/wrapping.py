"""Wrapping and unsigned arithmetic as TOSA, whose ADD must not overflow and is only for i32."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, TypeAlias

from tosaspv import ops
from tosaspv.decompose.layout.moves import broadcast, compact, reshaped
from tosaspv.ir import DType, NanMode, Node, Op, Value
from tosaspv.ops import wide
from tosaspv.ops.wide.body_math import ARITHMETIC
from tosaspv.ops.wide.bounds import MOST_INT32, magnitude
from tosaspv.passes.linalg.element_casts import SIGN_BIT, resized
from tosaspv.passes.matching import converted
from tosaspv.passes.rules import Context, Replacement, rule

_Binary: TypeAlias = Callable[[Value, Value], Value]

ON_ONE_BIT: Mapping[Op, Op] = {
    **dict.fromkeys((wide.addi, wide.subi, wide.xori), wide.addi),
    **dict.fromkeys((wide.ori, wide.maxui, wide.minsi), wide.ori),
    **dict.fromkeys((wide.andi, wide.muli, wide.minui, wide.maxsi), wide.andi),
}
"""On i1, where true is -1 if signed, there are only three operations."""

_LOGICAL: Mapping[Op, _Binary] = {
    wide.addi: ops.logical_xor,
    wide.ori: ops.logical_or,
    wide.andi: ops.logical_and,
}
_BITWISE: Mapping[Op, _Binary] = {
    wide.xori: ops.bitwise_xor,
    wide.ori: ops.bitwise_or,
    wide.andi: ops.bitwise_and,
}
_ON_FLOATS: Mapping[Op, _Binary] = {
    wide.addf: ops.add,
    wide.subf: ops.sub,
    wide.mulf: ops.mul,
    wide.maximumf: ops.maximum,
    wide.minimumf: ops.minimum,
    wide.maxnumf: partial(ops.maximum, nan_mode=NanMode.IGNORE),
    wide.minnumf: partial(ops.minimum, nan_mode=NanMode.IGNORE),
}


class Bounded(NamedTuple):
    """An i32 tensor, and a bound on its absolute values."""

    value: Value
    most: int

    @staticmethod
    def of(value: Value) -> "Bounded":
        """Any integer tensor, with its sign extended."""
        return Bounded(resized(value, DType.INT32), magnitude(value))

    def plus(self, other: "Bounded") -> "Bounded":
        """The low 32 bits of the sum."""
        most = self.most + other.most
        if most <= MOST_INT32:
            return Bounded(ops.add(self.value, other.value), most)
        # Numbers of unlike sign cannot overflow, and flipping a sign bit twice adds 2 ** 32.
        unlike = ops.bitwise_xor(self.value, other.value)
        flip = ops.bitwise_and(ops.bitwise_not(unlike), SIGN_BIT)
        total = ops.add(ops.bitwise_xor(self.value, flip), other.value)
        return Bounded(ops.bitwise_xor(total, flip), -SIGN_BIT)

    def times(self, factor: int) -> "Bounded":
        """The low 32 bits of the product."""
        product = self.value if factor == 1 else ops.mul(self.value, factor)
        return Bounded(product, min(self.most * abs(factor), -SIGN_BIT))


@rule(*ARITHMETIC)
def arithmetic_as_tosa(node: Node, context: Context) -> Replacement:
    """Lower arithmetic to TOSA: in i32 for narrow integers, and without overflow if it may wrap.

    The low bits of a sum or product depend only on the low bits of its operands.
    """
    if not node.output.type.is_static:
        context.explain("its size is known only at run time; give it with a shape cast")
        return None
    shape = node.output.shape
    operands = [compact(x if x.rank else reshaped(x, [1] * len(shape))) for x in node.inputs]
    result = combined(node.op, *operands)
    return broadcast(result, result.shape, shape)


def combined(op: Op, lhs: Value, rhs: Value) -> Value:
    """The TOSA for one of `ARITHMETIC`, on operands that broadcast."""
    dtype = lhs.dtype
    if dtype is DType.BOOL:
        return _LOGICAL[ON_ONE_BIT[op]](lhs, rhs)
    if op in _BITWISE:
        return _BITWISE[op](lhs, rhs)
    if dtype.is_integer:
        return resized(_in_int32(op, lhs, rhs), dtype)
    working = DType.FP32 if dtype.bits == 8 else dtype
    return converted(_ON_FLOATS[op](converted(lhs, working), converted(rhs, working)), dtype)


def _in_int32(op: Op, lhs: Value, rhs: Value) -> Value:
    left, right = Bounded.of(lhs), Bounded.of(rhs)
    if op is wide.muli:
        return ops.mul(left.value, right.value)
    if op in (wide.addi, wide.subi):
        return left.plus(right.times(1 if op is wide.addi else -1)).value
    choose = ops.maximum if op in (wide.maxsi, wide.maxui) else ops.minimum
    if op in (wide.maxsi, wide.minsi):
        return choose(left.value, right.value)
    # Extending the sign keeps the unsigned order, and flipping the sign bit makes that signed.
    flipped = [ops.bitwise_xor(each.value, SIGN_BIT) for each in (left, right)]
    return ops.bitwise_xor(choose(flipped[0], flipped[1]), SIGN_BIT)


RULES = (arithmetic_as_tosa,)
