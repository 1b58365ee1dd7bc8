"""LiteRT's fixed-point functions on tensors of i32, for arguments too wide to look up."""

import math

from tosaspv import ops
from tosaspv.decompose.litert.fixed_arrays import (
    NEWTON_STEPS,
    RECIPROCAL_SLOPE,
    RECIPROCAL_START,
    fixed,
)
from tosaspv.decompose.quantized.encoding import beside
from tosaspv.decompose.quantized.scaling import shifted_away
from tosaspv.ir import DType, Value

_GREATEST = DType.INT32.range[1]
_ROOT_STEPS = 5
_ROOT_OF_HALF = fixed(math.sqrt(0.5))


def product(a: Value, b: Value | int) -> Value:
    return ops.mul(a, b, 31)


def scaled(x: Value, multiplier: Value, left_shift: Value) -> Value:
    """A RESCALE with DOUBLE_ROUND, whose multiplier and shift depend on the data."""
    left = ops.maximum(left_shift, 0)
    shifted = ops.logical_left_shift(x, left)
    return shifted_away(product(shifted, multiplier), ops.sub(left, left_shift))


def normalized(x: Value) -> tuple[Value, Value]:
    """A positive `x` shifted up against the sign bit, and the zeros that led it."""
    zeros = ops.clz(x)
    return ops.logical_left_shift(x, ops.sub(zeros, 1)), zeros


def half_reciprocal(divisor: Value) -> Value:
    """`1 / (2 * divisor)`, for a divisor from 1/2 to 1. Neither has whole bits."""
    start = product(divisor, fixed(RECIPROCAL_SLOPE, 2))
    estimate = ops.add(start, fixed(RECIPROCAL_START, 2))
    for _ in range(NEWTON_STEPS):
        error = ops.sub(fixed(1, 2), product(divisor, estimate))
        estimate = ops.add(estimate, ops.logical_left_shift(product(estimate, error), 2))
    return _doubled(estimate)


def inverse_root(x: Value) -> tuple[Value, Value]:
    """The multiplier and left shift with which `scaled` divides by `sqrt(x)`, or by 1 for 0."""
    square = ops.maximum(x, 2)
    pairs = ops.arithmetic_right_shift(ops.sub(ops.clz(square), 3), 1)
    places = ops.sub(ops.add(pairs, pairs), 1)
    left = ops.maximum(places, 0)
    square = ops.logical_right_shift(ops.logical_left_shift(square, left), ops.sub(left, places))
    half_square = ops.arithmetic_right_shift(square, 1, round=True)  # With three whole bits.
    estimate = beside(x, fixed(1, 3))
    for _ in range(_ROOT_STEPS):
        cube = ops.logical_left_shift(product(product(estimate, estimate), estimate), 6)
        better = ops.sub(product(estimate, fixed(1.5, 3)), product(half_square, cube))
        estimate = ops.logical_left_shift(better, 3)
    shift = ops.sub(pairs, 11)
    multiplier = ops.logical_left_shift(product(estimate, _ROOT_OF_HALF), ops.maximum(shift, 0))
    return ops.select(ops.greater(x, 1), multiplier, _GREATEST), ops.minimum(shift, 0)


def logarithm(x: Value, whole: int) -> Value:
    """Of a number of at least 1 with `whole` whole bits. The result has five."""
    top, zeros = normalized(x)
    other_zeros = ops.sub(ops.clz(product(x, _ROOT_OF_HALF)), 1)
    overflows = ops.greater_equal(other_zeros, zeros)
    other_top = ops.select(overflows, _GREATEST, ops.logical_left_shift(x, other_zeros))
    mantissa = ops.minimum(_doubled(product(top, _ROOT_OF_HALF)), other_top)
    exponent = ops.maximum(
        ops.sub(fixed(whole + 0.25, 6), ops.mul(zeros, fixed(1, 6))),
        ops.sub(fixed(whole - 0.25, 6), ops.mul(other_zeros, fixed(1, 6))),
    )
    total = ops.add(product(exponent, fixed(math.log(2))), _logarithm_of_mantissa(mantissa))
    return ops.logical_left_shift(total, 1)


def _logarithm_of_mantissa(x: Value) -> Value:
    """A rational approximation about the fourth root of 1/2. The result has six whole bits."""
    root = 2**0.25
    centre = fixed(1 / root)
    mean = ops.add(ops.arithmetic_right_shift(x, 1), (centre + 1) // 2)
    offset = ops.logical_left_shift(ops.sub(x, centre), 1)
    square = product(offset, offset)
    cubic = product(product(offset, square), fixed(11 / 240 * root))
    above = ops.add(product(offset, x), cubic)
    inner = ops.add(ops.add(offset, fixed(2 / root - root)), product(square, fixed(root / 20)))
    below_less_one = ops.add(product(mean, inner), product(offset, fixed(root / 4)))
    half_below = ops.add(ops.arithmetic_right_shift(below_less_one, 1), fixed(0.5))
    return product(shifted_away(above, 6), half_reciprocal(half_below))


def _doubled(x: Value) -> Value:
    """Of a positive number, saturated."""
    return ops.add(x, ops.minimum(x, ops.sub(_GREATEST, x)))
