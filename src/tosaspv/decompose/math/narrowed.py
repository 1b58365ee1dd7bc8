"""Operations on i32 that stand for i64, where TOSA's own would wrap or saturate without a word.

A result that does not fit overflows an ADD or a shifting MUL instead, which `numpy` reports.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from tosaspv import ops
from tosaspv.decompose.math.casts import cast, widened
from tosaspv.decompose.math.logic import paired, where
from tosaspv.decompose.operands import Operand
from tosaspv.ir import DType, Value

_LEAST = DType.INT32.range[0]
_is_narrowed = ContextVar("is_narrowed", default=False)


@contextlib.contextmanager
def standing_for_i64(is_so: bool = True) -> Iterator[None]:
    """Says what the i32 are in the powers, reductions and other products built in this block."""
    token = _is_narrowed.set(is_so)
    try:
        yield
    finally:
        _is_narrowed.reset(token)


def times(x: Value, y: Value) -> Value:
    """MUL, but one that does not wrap where i32 stands for i64."""
    return multiply(x, y) if _is_narrowed.get() and x.dtype is DType.INT32 else ops.mul(x, y)


def multiply(a: Operand, b: Operand) -> Value:
    """MUL wraps unless it shifts. So it is given an even factor, and halves the product."""
    x, y = sorted(paired(a, b), key=lambda operand: operand.known is not None)
    if y.known is not None and -(2**30) <= y.known.min() <= y.known.max() < 2**30:
        return ops.mul(x, ops.add(y, y), shift=1)
    half = ops.mul(x, ops.bitwise_and(y, ~1), shift=1)
    return ops.add(half, ops.add(half, ops.mul(x, ops.bitwise_and(y, 1))))


def shift_left(a: Operand, b: Operand) -> Value:
    """In two steps, as 2 ** 31 is no i32."""
    x, amount = paired(a, b)
    half = ops.arithmetic_right_shift(amount, 1)
    for step in (half, ops.sub(amount, half)):
        x = multiply(x, ops.logical_left_shift(1, step))
    return x


def logical_shift_right(a: Operand, b: Operand) -> Value:
    """A negative number would bring its high bits down."""
    x, amount = paired(a, b)
    probe = where(ops.equal(amount, 0), amount, _LEAST)
    return ops.logical_right_shift(ops.sub(ops.add(x, probe), probe), amount)


def leading_zeros(x: Value) -> Value:
    return where(ops.greater(0, x), 0, ops.add(ops.clz(x), 32))


def from_float(x: Value) -> Value:
    """CAST, which rounds to even. Where it saturated, one more step overflows."""
    x = widened(x)
    above, below = ops.greater_equal(x, -_LEAST), ops.greater(_LEAST, x)
    beyond = ops.sub(cast(above, DType.INT32), cast(below, DType.INT32))
    return ops.add(ops.cast(x, DType.INT32), beyond)
