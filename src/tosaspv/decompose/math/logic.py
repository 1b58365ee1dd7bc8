"""Comparisons, choices and operations on bits, for every element type."""

import math
from collections.abc import Callable

from tosaspv import ops
from tosaspv.decompose.layout.shapes import aligned
from tosaspv.decompose.math.casts import cast, widened
from tosaspv.decompose.operands import Operand, demand, filled
from tosaspv.ir import DType, Value


def paired(a: Operand, b: Operand) -> list[Value]:
    """Two operands of one rank and one type."""
    x, y = aligned(a, b)
    demand(x.dtype is y.dtype, "type", "the operands must have one type", a=x.type, b=y.type)
    return [x, y]


def computable(x: Value) -> Value:
    """As it is if TOSA can add and compare its type, and otherwise widened."""
    return x if x.dtype in (DType.FP16, DType.BF16) else widened(x)


def _compared(compare: Callable[[Value, Value], Value], a: Operand, b: Operand) -> Value:
    return compare(*map(computable, paired(a, b)))


def equal(a: Operand, b: Operand) -> Value:
    return _compared(ops.equal, a, b)


def not_equal(a: Operand, b: Operand) -> Value:
    return ops.logical_not(equal(a, b))


def greater(a: Operand, b: Operand) -> Value:
    return _compared(ops.greater, a, b)


def greater_equal(a: Operand, b: Operand) -> Value:
    return _compared(ops.greater_equal, a, b)


def less(a: Operand, b: Operand) -> Value:
    return greater(b, a)


def less_equal(a: Operand, b: Operand) -> Value:
    return greater_equal(b, a)


def is_nan(x: Value) -> Value:
    return not_equal(x, x)


def is_finite(x: Value) -> Value:
    return less(ops.abs(computable(x)), math.inf)


def is_infinite(x: Value, positive: bool = True, negative: bool = True) -> Value:
    x = computable(x)
    if positive and negative:
        return equal(ops.abs(x), math.inf)
    if positive or negative:
        return equal(x, math.inf if positive else -math.inf)
    return filled(False, DType.BOOL, x.shape)


def where(condition: Value, a: Operand, b: Operand) -> Value:
    """One of `a` and `b` at least must be a tensor."""
    x, y = paired(a, b)
    if x.dtype.is_float and x.dtype.bits == 8:
        return cast(where(condition, widened(x), widened(y)), x.dtype)
    return ops.select(*aligned(condition, x, y))


def invert(x: Value) -> Value:
    return ops.logical_not(x) if x.dtype is DType.BOOL else ops.bitwise_not(x)


def bitwise_and(a: Operand, b: Operand) -> Value:
    x, y = paired(a, b)
    return ops.logical_and(x, y) if x.dtype is DType.BOOL else ops.bitwise_and(x, y)


def bitwise_or(a: Operand, b: Operand) -> Value:
    x, y = paired(a, b)
    return ops.logical_or(x, y) if x.dtype is DType.BOOL else ops.bitwise_or(x, y)


def bitwise_xor(a: Operand, b: Operand) -> Value:
    x, y = paired(a, b)
    return ops.logical_xor(x, y) if x.dtype is DType.BOOL else ops.bitwise_xor(x, y)


def shift_left(a: Operand, b: Operand) -> Value:
    """An amount outside the type's width shifts every bit out."""
    x, amount = paired(a, b)
    is_within, within = _shift_amount(amount)
    return where(is_within, ops.logical_left_shift(x, within), 0)


def shift_right(a: Operand, b: Operand, unsigned: bool = False) -> Value:
    """An amount outside the type's width shifts every bit out."""
    x, amount = paired(a, b)
    is_within, within = _shift_amount(amount)
    if unsigned:
        return where(is_within, ops.logical_right_shift(x, within), 0)
    return ops.arithmetic_right_shift(x, where(is_within, within, x.dtype.bits - 1))


def _shift_amount(amount: Value) -> tuple[Value, Value]:
    """Whether TOSA allows an amount, and one that it does allow."""
    within = bitwise_and(amount, amount.dtype.bits - 1)
    return equal(within, amount), within
