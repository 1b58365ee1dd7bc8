"""Softmax, its logarithm, and the L2 norm, along the last axis."""

import numpy as np

from tosaspv import ops
from tosaspv.decompose.litert import fixed_arrays, fixed_values
from tosaspv.decompose.litert.unary_kernels import knots
from tosaspv.decompose.quantized.lookups import gathered, interpolated
from tosaspv.decompose.quantized.scaling import centred, narrowed, rescale, shifted_away
from tosaspv.ir import Array, DType, RoundingMode, Value
from tosaspv.ops.quantized_types import Encoding, Quantized

_EXPONENT_WHOLE_BITS, _SUM_WHOLE_BITS = 5, 12
_I16_STEPS = 65535
_I16_LEAST_EXPONENT = -10


def softmax(x: Quantized, beta: float, dtype: DType) -> Value:
    """From i8, the results fill `dtype`. From i16 they fill its positive half."""
    if x.value.dtype is DType.INT16:
        return _softmax_of_i16(x, beta)
    powers = gathered(_powers(beta * x.scale), _below_greatest(x.value), DType.INT32)
    top, zeros = fixed_values.normalized(_sum_of(powers))
    share = fixed_values.product(powers, fixed_values.half_reciprocal(top))
    amount = ops.sub(_SUM_WHOLE_BITS + 31 - dtype.bits, zeros)
    if x.value.shape[-1] >= 2 ** (dtype.bits + 1):  # Then the amount can pass 31.
        share, amount = ops.arithmetic_right_shift(share, 8), ops.sub(amount, 8)
    counted = ops.arithmetic_right_shift(share, amount, round=True)
    return narrowed(counted, dtype, dtype.range[0], bound=2**dtype.bits)


def log_softmax(x: Quantized) -> Value:
    """Of i8. The result has a scale of 1/16, and a zero point of 127."""
    places = _below_greatest(x.value)
    total = _sum_of(gathered(_powers(x.scale), places, DType.INT32))
    exponents, counts = _exponents(x.scale)
    saturating = fixed_arrays.fixed(-20, _EXPONENT_WHOLE_BITS)
    exponents = np.where(counts, np.maximum(exponents, saturating), saturating)
    logarithm = fixed_values.logarithm(total, _SUM_WHOLE_BITS)
    difference = ops.sub(gathered(exponents, places, DType.INT32), logarithm)
    sixteenths = shifted_away(difference, 31 - _EXPONENT_WHOLE_BITS - 4)
    return narrowed(sixteenths, DType.INT8, 127, bound=2**10)


def l2_normalize(x: Quantized, is_unsigned: bool) -> Value:
    """Of i8. The result has a scale of 1/128. The unsigned kernel scales up before it rounds."""
    wide = centred(x.value, x.zero_point)
    multiplier, shift = fixed_values.inverse_root(
        ops.reduce_sum(ops.mul(wide, wide), wide.rank - 1)
    )
    if is_unsigned:
        wide = ops.logical_left_shift(wide, 7)
    else:
        shift = ops.add(shift, 7)
    return narrowed(fixed_values.scaled(wide, multiplier, shift), DType.INT8)


def _below_greatest(x: Value) -> Value:
    """It is widened first, so that a whole softmax can be one kernel."""
    wide = centred(x)
    return ops.sub(ops.reduce_max(wide, x.rank - 1), wide)


def _exponents(scale: float) -> tuple[Array, Array]:
    """For each distance below a row's greatest element: its exponent, and whether it counts."""
    fraction_bits = 31 - _EXPONENT_WHOLE_BITS
    multiplier, left = fixed_arrays.multiplier_and_exponent(
        min(scale * 2**fraction_bits, 2**31 - 1)
    )
    widened = np.arange(256) * 2.0**left
    counts = widened <= (2**_EXPONENT_WHOLE_BITS - 1) << fraction_bits
    return fixed_arrays.product(-(widened * counts).astype(np.int64), multiplier, 32), counts


def _powers(scale: float) -> Array:
    exponents, counts = _exponents(scale)
    return np.asarray(fixed_arrays.exponential(exponents, _EXPONENT_WHOLE_BITS, 32) * counts)


def _sum_of(powers: Value) -> Value:
    terms = ops.arithmetic_right_shift(powers, _SUM_WHOLE_BITS, round=True)
    axis = terms.rank - 1
    if terms.shape[axis] < 2**_SUM_WHOLE_BITS:
        return ops.reduce_sum(terms, axis)
    # LiteRT's sum can overflow. Summed in two halves, this one saturates.
    low = ops.reduce_sum(ops.bitwise_and(terms, 2**10 - 1), axis)
    high = ops.reduce_sum(ops.logical_right_shift(terms, 10), axis)
    high = ops.minimum(ops.add(high, ops.logical_right_shift(low, 10)), 2**21 - 1)
    return ops.bitwise_or(ops.logical_left_shift(high, 10), ops.bitwise_and(low, 2**10 - 1))


def _softmax_of_i16(x: Quantized, beta: float) -> Value:
    least, greatest = DType.INT16.range
    exponent = Encoding(-_I16_LEAST_EXPONENT / _I16_STEPS, greatest, dtype=DType.INT16)
    fraction = Encoding(1 / _I16_STEPS, least, dtype=DType.INT16)
    unit = Encoding(2 / _I16_STEPS, dtype=DType.INT16)

    axis = x.value.rank - 1
    difference = ops.negate(_below_greatest(x.value))
    scale = x.scale * beta / exponent.scale
    double = RoundingMode.DOUBLE_ROUND
    places = rescale(difference, scale, DType.INT16, 0, greatest, rounding=double, bound=2**16)
    powers = interpolated(places, knots(np.exp, exponent, unit, np.float64))
    top, zeros = fixed_values.normalized(ops.reduce_sum(powers, axis))
    above_one = ops.sub(ops.arithmetic_right_shift(top, 14, round=True), 2**16 - least)
    reciprocals = knots(lambda real: 1 / (1 + real), fraction, unit, np.float64)
    share = ops.mul(powers, interpolated(narrowed(above_one, DType.INT16), reciprocals))
    return narrowed(ops.arithmetic_right_shift(share, ops.sub(31, zeros), round=True), DType.INT16)
