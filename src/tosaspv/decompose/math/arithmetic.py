"""Elementwise arithmetic on every element type.

i8 and i16 wrap. A sum of i32 that overflows is undefined, as in C, and `numpy` reports it.
"""

import math
from collections.abc import Callable

from tosaspv import ops
from tosaspv.decompose.layout.shapes import broadcast_to
from tosaspv.decompose.math import division, logic
from tosaspv.decompose.math.casts import cast, in_f32, widened
from tosaspv.decompose.math.casts import truncate as truncate_float
from tosaspv.decompose.math.estimates import estimated, preferred
from tosaspv.decompose.math.exact_power import nearest_power
from tosaspv.decompose.math.logic import computable, paired, where
from tosaspv.decompose.operands import (
    Operand,
    common_shape,
    demand,
    evaluated,
    filled,
    has_row,
    single,
)
from tosaspv.ir import DType, Value

_WHOLE_FROM = 2.0**23
"""Every f32 of this size is a whole number."""
_MOST_EXPONENT = 126
_JUST_UNDER_HALF = 0.5 - 2.0**-25
_MOST_MULTIPLIED_POWER = 8
"""Beyond this, the roundings of repeated products add up to more than POW's error."""


def _binary(combine: Callable[[Value, Value], Value], a: Operand, b: Operand) -> Value:
    x, y = paired(a, b)
    return cast(combine(computable(x), computable(y)), x.dtype)


def _widely(combine: Callable[[Value, Value], Value], a: Operand, b: Operand) -> Value:
    x, y = paired(a, b)
    return cast(combine(widened(x), widened(y)), x.dtype)


def add(a: Operand, b: Operand) -> Value:
    return _binary(ops.add, a, b)


def subtract(a: Operand, b: Operand) -> Value:
    return _binary(ops.sub, a, b)


def multiply(a: Operand, b: Operand) -> Value:
    return _binary(ops.mul, a, b)


def weighted(x: Value, weight: Value) -> Value:
    """`x * weight`, but 0 where the weight is, so that no NaN or infinity gets through."""
    product = multiply(x, weight)
    if weight.known is not None and weight.known.all():
        return product
    return where(evaluated(logic.equal(weight, 0)), 0, product)


def maximum(a: Operand, b: Operand) -> Value:
    return _binary(ops.maximum, a, b)


def minimum(a: Operand, b: Operand) -> Value:
    return _binary(ops.minimum, a, b)


def divide(a: Operand, b: Operand, nearest: bool = False) -> Value:
    """Integers are truncated. A float is an `Estimate`, or with `nearest` a `close_quotient`."""

    def quotient(x: Value, y: Value) -> Value:
        if x.dtype.is_integer:
            return ops.intdiv(x, y)
        estimate: Value = ops.mul(x, evaluated(ops.reciprocal(y)))
        if _has_exact_inverse(y):
            return estimate
        if nearest:
            return preferred(division.close_quotient(x, y), estimate)
        return estimated(estimate, division.nearest_quotient, x, y)

    return _widely(quotient, a, b)


def _has_exact_inverse(divisor: Value) -> bool:
    fraction, exponent = math.frexp(single(divisor) or 0)
    return abs(fraction) == 0.5 and abs(exponent) < _MOST_EXPONENT


def floor_divide(a: Operand, b: Operand) -> Value:
    def quotient(x: Value, y: Value) -> Value:
        if x.dtype.is_float:
            return division.floor_of_quotient(x, y)
        was_raised = _differs_in_sign(_remainder(x, y), y)
        return ops.sub(ops.intdiv(x, y), cast(was_raised, DType.INT32))

    return _widely(quotient, a, b)


def truncated_mod(a: Operand, b: Operand) -> Value:
    """The remainder with the sign of `a`."""
    return _widely(_remainder, a, b)


def floor_mod(a: Operand, b: Operand) -> Value:
    """The remainder with the sign of `b`."""

    def remainder(x: Value, y: Value) -> Value:
        rest = _remainder(x, y)
        return ops.add(rest, where(_differs_in_sign(rest, y), y, -0.0 if x.dtype.is_float else 0))

    return _widely(remainder, a, b)


def _remainder(x: Value, y: Value) -> Value:
    if x.dtype.is_float:
        return division.remainder(x, y)
    y = where(ops.equal(y, -1), 1, y)  # The least i32 has a remainder by -1, but no quotient.
    return ops.sub(x, ops.mul(ops.intdiv(x, y), y))


def _differs_in_sign(rest: Value, divisor: Value) -> Value:
    return where(ops.greater(0, divisor), ops.greater(rest, 0), ops.greater(0, rest))


def power(a: Operand, b: Operand) -> Value:
    """C's `pow`, for any base. An integer to a negative power is truncated."""
    x, y = paired(a, b)
    raised = _known_power(widened(x), exponent) if (exponent := single(y)) is not None else None
    if raised is None:
        return _widely(_float_power if x.dtype.is_float else _integer_power, x, y)
    return broadcast_to(cast(raised, x.dtype), common_shape(x.shape, y.shape))


def _known_power(x: Value, exponent: float) -> Value | None:
    if exponent == 0:
        return filled(1, x.dtype, x.shape)
    if abs(exponent) == 0.5:
        # Unlike a root, a power of -inf or of -0.0 is that of its magnitude.
        base = where(ops.equal(x, -math.inf), math.inf, x)
        return absolute(sqrt(base) if exponent > 0 else rsqrt(base))
    least = -_MOST_MULTIPLIED_POWER if x.dtype.is_float else 0
    if exponent % 1 != 0 or not least <= exponent <= _MOST_MULTIPLIED_POWER:
        return None
    raised = base = x if exponent > 0 else ops.reciprocal(x)
    for bit in f"{int(abs(exponent)):b}"[1:]:
        raised = ops.mul(raised, raised)
        raised = ops.mul(raised, base) if bit == "1" else raised
    if exponent > 0:
        return raised
    return estimated(raised, lambda x: _negative_power(x, exponent), x)


def _negative_power(x: Value, exponent: float) -> Value:
    if exponent == -1:
        return division.nearest_reciprocal(x)
    size = nearest_power(ops.abs(x), filled(exponent, x.dtype, (1,) * x.rank))
    return where(ops.greater(0, x), ops.negate(size), size) if exponent % 2 else size


def _float_power(x: Value, y: Value) -> Value:
    """POW sees only a positive finite base and a finite exponent."""
    size = ops.abs(x)
    has_logarithm = ops.logical_and(logic.is_finite(x), ops.greater(size, 0))
    is_ordinary = ops.logical_and(has_logarithm, logic.is_finite(y))
    operands = where(has_logarithm, size, 1), where(logic.is_finite(y), y, 1)
    ordinary = estimated(ops.pow(*operands), nearest_power, *operands)
    is_one = ops.logical_or(ops.equal(size, 1), ops.equal(y, 0))
    limit = where(is_one, 1, ops.exp(ops.mul(y, ops.log(size))))
    raised = where(is_ordinary, ordinary, limit)
    half = ops.mul(y, 0.5)
    is_whole = ops.equal(ops.floor(y), y)
    is_odd = ops.logical_and(is_whole, logic.not_equal(ops.floor(half), half))
    has_sign = ops.greater(0, ops.add(x, ops.reciprocal(x)))
    raised = where(ops.logical_and(has_sign, is_odd), ops.negate(raised), raised)
    has_no_root = ops.logical_and(ops.greater(0, x), ops.logical_not(is_whole))
    return where(ops.logical_and(has_no_root, logic.is_finite(x)), math.nan, raised)


def _integer_power(x: Value, y: Value) -> Value:
    raised, squared = filled(1, x.dtype, (1,) * x.rank), x
    for bit in range(31):
        is_clear = ops.equal(ops.bitwise_and(y, 1 << bit), 0)
        raised = ops.mul(raised, where(is_clear, 1, squared))
        # A square that no later bit needs must not overflow.
        squared = where(ops.greater(y, (2 << bit) - 1), squared, 1)
        squared = ops.mul(squared, squared)
    is_unit = ops.logical_or(ops.equal(x, 1), ops.equal(x, -1))
    return where(ops.logical_or(ops.greater_equal(y, 0), is_unit), raised, 0)


def negate(x: Value) -> Value:
    return cast(ops.negate(computable(x)), x.dtype)


def absolute(x: Value) -> Value:
    return cast(ops.abs(computable(x)), x.dtype)


def sign(x: Value) -> Value:
    """-1, 0 or 1. NaN stays."""
    return where(logic.greater(x, 0), 1, where(logic.less(x, 0), -1, x))


def square(x: Value) -> Value:
    return multiply(x, x)


@in_f32
def sqrt(x: Value) -> Value:
    return estimated(ops.reciprocal(ops.rsqrt(x)), division.nearest_root, x)


@in_f32
def rsqrt(x: Value) -> Value:
    """`1 / sqrt(x)`."""
    return estimated(
        ops.rsqrt(x), lambda x: division.nearest_reciprocal(division.nearest_root(x)), x
    )


@in_f32
def reciprocal(x: Value) -> Value:
    return estimated(ops.reciprocal(x), division.nearest_reciprocal, x)


def _rounded(rounding: Callable[[Value], Value], x: Value) -> Value:
    return cast(rounding(computable(x)), x.dtype) if x.dtype.is_float else x


def floor(x: Value) -> Value:
    return _rounded(ops.floor, x)


def ceil(x: Value) -> Value:
    return _rounded(ops.ceil, x)


def truncate(x: Value) -> Value:
    return _rounded(truncate_float, x)


def round_to_even(x: Value) -> Value:
    @in_f32
    def rounding(x: Value) -> Value:
        has_fraction = ops.greater(_WHOLE_FROM, ops.abs(x))
        whole = ops.cast(where(has_fraction, x, 0), DType.INT32)
        signed = where(ops.equal(whole, 0), ops.mul(x, 0.0), ops.cast(whole, DType.FP32))
        return where(has_fraction, signed, x)

    return _rounded(rounding, x)


def round_away(x: Value) -> Value:
    """To the nearest whole number, and away from zero at a half."""

    @in_f32
    def rounding(x: Value) -> Value:
        down, up = ops.sub(x, _JUST_UNDER_HALF), ops.add(x, _JUST_UNDER_HALF)
        return where(ops.greater(0, x), ops.ceil(down), ops.floor(up))

    return _rounded(rounding, x)


def clip(x: Value, low: Operand | None = None, high: Operand | None = None) -> Value:
    """`minimum(maximum(x, low), high)`, so that `high` wins if they cross."""
    demand(x.dtype is not DType.BOOL, "type", "the input must hold numbers", input=x.type)
    lowest, highest = (-math.inf, math.inf) if x.dtype.is_float else x.dtype.range
    least, most = single(lowest if low is None else low), single(highest if high is None else high)
    has_clamp = has_row(ops.clamp, input=x.dtype)
    if has_clamp and least is not None and most is not None and least <= most:
        return ops.clamp(x, max(least, lowest), min(most, highest))
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)
