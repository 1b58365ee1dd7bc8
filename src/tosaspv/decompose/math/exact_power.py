"""`x ** y` with about 27 bits before its last rounding, so that a power which is an f32 is found.

It is `exp(y * log(x))`, with each of the two kept as a leading part and a small rest. TOSA's LOG
and EXP only choose the powers of two by which the arguments are reduced.
"""

import math

from tosaspv import ops
from tosaspv.decompose.math.error_free import (
    high_half,
    leading,
    less_product,
    polynomial,
    sum_and_error,
)
from tosaspv.decompose.math.logic import where
from tosaspv.ir import Value

_LOG_2 = math.log(2)
_LOG_2_HIGH = high_half(_LOG_2)
_LOG_2_LOW = _LOG_2 - _LOG_2_HIGH
_GREATEST_LOGARITHM = 104
"""The exponential of anything larger, of either sign, is infinite or 0."""
_TRUSTED_BITS = 8
"""Of EXP's result, on any device."""
_LOG_SERIES = [2 / n for n in (3, 5, 7, 9, 11)]
_EXP_SERIES = [1 / math.factorial(n) for n in range(3, 9)]


def nearest_power(x: Value, y: Value) -> Value:
    """Of a positive finite `x`. It is NaN where the power is far outside f32."""
    logarithm, logarithm_rest = _logarithm(x)
    product = ops.mul(y, logarithm)
    rest = ops.sub(ops.mul(y, logarithm_rest), less_product(product, y, logarithm))
    return _exponential(product, rest)


def _twos_in(logarithm: Value) -> Value:
    """The exponent of the nearest power of two."""
    twos: Value = ops.floor(ops.add(ops.mul(logarithm, 1 / _LOG_2), 0.5))
    return twos


def _times_power_of_two(x: Value, twos: Value) -> Value:
    """In two steps, as the power may not be an f32."""
    half = ops.floor(ops.mul(twos, 0.5))
    for step in (half, ops.sub(twos, half)):
        x = ops.mul(x, leading(ops.exp(ops.mul(step, _LOG_2)), _TRUSTED_BITS))
    return x


def _logarithm(x: Value) -> tuple[Value, Value]:
    """With `x = m * 2**twos` and `s = (m - 1) / (m + 1)`, `log(m)` is `2 * atanh(s)`."""
    twos = _twos_in(ops.log(x))
    excess = ops.sub(_times_power_of_two(x, ops.negate(twos)), 1)
    divisor = ops.add(excess, 2)
    divisor_rest = ops.sub(excess, ops.sub(divisor, 2))
    inverse = ops.reciprocal(divisor)
    s = ops.mul(excess, inverse)
    s_rest = ops.mul(ops.sub(less_product(excess, s, divisor), ops.mul(s, divisor_rest)), inverse)
    square = ops.mul(s, s)
    series = ops.mul(ops.mul(s, square), polynomial(square, _LOG_SERIES))
    by_slope = ops.mul(s_rest, polynomial(square, (2, 2)))
    logarithm, rest = sum_and_error(ops.mul(twos, _LOG_2_HIGH), ops.add(s, s))
    logarithm, series_rest = sum_and_error(logarithm, series)
    small = ops.add(ops.add(rest, series_rest), by_slope)
    return logarithm, ops.add(small, ops.mul(twos, _LOG_2_LOW))


def _exponential(x: Value, x_rest: Value) -> Value:
    is_near = ops.greater(_GREATEST_LOGARITHM, ops.abs(x))
    twos = _twos_in(where(is_near, x, math.nan))
    reduced, rest = sum_and_error(
        ops.sub(x, ops.mul(twos, _LOG_2_HIGH)), ops.sub(x_rest, ops.mul(twos, _LOG_2_LOW))
    )
    square = ops.mul(reduced, reduced)
    series = ops.mul(ops.mul(reduced, square), polynomial(reduced, _EXP_SERIES))
    linear = ops.add(reduced, 1)
    quadratic, quadratic_rest = sum_and_error(linear, ops.mul(square, 0.5))
    lost = ops.add(ops.sub(reduced, ops.sub(linear, 1)), quadratic_rest)
    small = ops.add(ops.add(lost, ops.mul(rest, quadratic)), series)
    return _times_power_of_two(ops.add(quadratic, small), twos)
