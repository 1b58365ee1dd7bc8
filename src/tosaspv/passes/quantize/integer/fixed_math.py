"""Sums, products and rounding of fixed-point tensors. `peak` is what the result should hold."""

import math
from dataclasses import replace

import numpy as np

from tosaspv import ops
from tosaspv.decompose.quantized.encoding import beside
from tosaspv.ir import Array
from tosaspv.ops.conditions import without_repeats
from tosaspv.passes.quantize.integer.fixed import (
    BOUND,
    ENOUGH_STEPS,
    HEADROOM,
    LIMIT,
    Fixed,
    Real,
    aligned,
    centred,
    clipped,
    constant,
    peak_of,
    plain,
    reach_of,
    rescaled,
    scale_for,
    shifted,
)

_ENOUGH_FOR_A_TERM = 2**13
"""The steps that the peak of a bias, or of a term whose rounding averages out, should have."""
_FRACTION_BITS = 12
"""A number this near to a whole one counts as whole, whatever rounding came before."""


def add(a: Real, b: Real, peak: float) -> Fixed:
    if not isinstance(a, Fixed):
        a, b = b, a
    if isinstance(a, Fixed) and not isinstance(b, Fixed) and _takes_bias(a, b, peak):
        x, y = centred(a), constant(b, a.scale)
    else:
        x, y = _aligned_terms(a, b, peak)
    return Fixed.of(ops.add(x.value, y.value), x.scale, x.low + y.low, x.high + y.high, peak)


def subtract(a: Real, b: Real, peak: float) -> Fixed:
    if not isinstance(b, Fixed):
        return add(a, -b, peak)
    x, y = _aligned_terms(a, b, peak)
    return Fixed.of(ops.sub(x.value, y.value), x.scale, x.low - y.high, x.high - y.low, peak)


def below_greatest(x: Real, axis: int, peak: float) -> Fixed:
    """Each element less the greatest along an axis, which is known not to be positive."""
    x = plain(x)
    x = shifted(x, 2) if x.high - x.low > BOUND else x
    value = ops.sub(x.value, ops.reduce_max(x.value, axis))
    return Fixed.of(value, x.scale, x.low - x.high, 0, peak)


def _aligned_terms(a: Real, b: Real, peak: float) -> list[Fixed]:
    # Terms that cancel are greater than their sum. A mask is too, and may saturate.
    return aligned([a, b], peak + min(peak_of(a), peak_of(b)))


def _takes_bias(x: Fixed, bias: Array, peak: float) -> bool:
    """Whether a constant can be added at the scales that the channels of `x` have."""
    is_for_channels = x.scale.ndim == 1 and bias.size == bias.shape[-1] == x.scale.size
    if not is_for_channels or x.scale.max() * _ENOUGH_FOR_A_TERM > peak:
        return False
    return bool(np.abs(bias / x.scale).max() < min(LIMIT, BOUND - x.magnitude) - 1)


def negate(x: Fixed) -> Fixed:
    x = centred(x)
    return Fixed.of(ops.negate(x.value), x.scale, -x.high, -x.low, x.peak)


def absolute(x: Fixed) -> Fixed:
    if x.low.min() >= 0:
        return x
    x = centred(x)
    return Fixed.of(ops.abs(x.value), x.scale, 0, np.maximum(-x.low, x.high), x.peak)


def scaled(x: Fixed, factor: float | Array) -> Fixed:
    """Times a number, or one for each channel, all of one sign. It changes only the scale."""
    x = negate(x) if np.min(factor) < 0 else x
    size = np.abs(factor, dtype=np.float64)
    return replace(x, scale=np.asarray(x.scale * size), peak=x.peak * float(size.max()))


def multiply(a: Real, b: Real, peak: float) -> Fixed:
    if not isinstance(a, Fixed):
        a, b = b, a
    if isinstance(a, Fixed) and not isinstance(b, Fixed):
        factor = _as_scale(b, a)
        if factor is not None:
            return scaled(a, factor)
    x = plain(a)
    y = x if b is a else plain(b)
    unit = float(x.scale * y.scale)
    safe = _excess_bits(x.magnitude * y.magnitude)
    fine = min(safe, _excess_bits(int((peak or 1) * HEADROOM / unit)))
    if y is x:
        most = math.isqrt(LIMIT << fine)
        x = clipped(x, -most, most)
        return _product(x, x, fine, peak)
    if safe == fine or peak / (unit * 2**safe) >= ENOUGH_STEPS:
        return _product(x, y, safe, peak)
    larger, smaller = (x, y) if x.value.type.size >= y.value.type.size else (y, x)
    return _saturating_product(larger, smaller, fine, peak)


def _as_scale(data: Array, x: Fixed) -> Array | None:
    """A constant factor as a change of scale, if it is one."""
    distinct = without_repeats(data)
    fits = np.broadcast_shapes(data.shape, x.value.shape) == x.value.shape
    has_one_sign = np.all(distinct > 0) or np.all(distinct < 0)
    if not (fits and has_one_sign and np.isfinite(distinct).all()):
        return None
    if np.all(distinct == distinct.flat[0]):
        return np.asarray(distinct.flat[0])
    return distinct.reshape(-1) if distinct.size == distinct.shape[-1] else None


def _excess_bits(magnitude: int) -> int:
    return max(0, magnitude.bit_length() - LIMIT.bit_length())


def _product(x: Fixed, y: Fixed, shift: int, peak: float) -> Fixed:
    corners = [int(a) * int(b) for a in (x.low, x.high) for b in (y.low, y.high)]
    low, high = ((end + (1 << shift) // 2) >> shift for end in (min(corners), max(corners)))
    value = ops.mul(x.value, y.value, shift)
    return Fixed.of(
        value, x.scale * y.scale * 2.0**shift, max(low, 0) if y is x else low, high, peak
    )


def _saturating_product(x: Fixed, y: Fixed, shift: int, peak: float) -> Fixed:
    """For operands that are not large together, as a row and the reciprocal of its norm.

    MUL cannot saturate. So where `y` has b bits, `x` is kept within 2**(30 + shift - b): that
    changes only products that pass `LIMIT`, and keeps all within 2**30.
    """
    spare = ops.add(ops.clz(absolute(y).value), beside(y.value, shift - 2))
    most = ops.logical_left_shift(beside(spare, 1), ops.minimum(spare, beside(spare, 30)))
    kept = ops.maximum(ops.minimum(x.value, most), ops.negate(most))
    low = 0 if min(x.low, y.low) >= 0 else -(2**30)
    value = ops.mul(kept, y.value, shift)
    return clipped(Fixed.of(value, x.scale * y.scale * 2.0**shift, low, 2**30, peak), -LIMIT, LIMIT)


def total(x: Fixed, axis: int, peak: float) -> Fixed:
    """The sum along an axis."""
    x, count = plain(x), x.value.shape[axis]
    excess = _excess_bits(x.magnitude * count)
    # Small terms of one sign would all round the same way, and their sum may be divided by.
    enough = ENOUGH_STEPS if x.low >= 0 else _ENOUGH_FOR_A_TERM
    if not excess or x.peak / (x.scale * 2**excess) >= enough:
        return _summed(shifted(x, excess), axis, peak)
    # The high bits and the low bits of the terms each have a sum that fits.
    bits = min(excess, max(0, LIMIT.bit_length() - count.bit_length()))
    x = shifted(x, excess - bits)
    upper = ops.arithmetic_right_shift(x.value, beside(x.value, bits))
    lower = ops.bitwise_and(x.value, beside(x.value, 2**bits - 1))
    parts = (
        Fixed.of(upper, x.scale * 2**bits, x.low >> bits, x.high >> bits, x.peak),
        Fixed.of(lower, x.scale, 0, 2**bits - 1, x.peak),
    )
    sums = [_summed(part, axis, peak) for part in parts]
    expected = peak + sums[1].reach
    scale = min(scale_for(expected, sums[0].reach), expected * HEADROOM / LIMIT)
    upper_sum, lower_sum = (rescaled(part, scale) for part in sums)
    value = ops.add(upper_sum.value, lower_sum.value)
    return Fixed.of(value, scale, upper_sum.low, upper_sum.high + lower_sum.high, peak)


def _summed(x: Fixed, axis: int, peak: float) -> Fixed:
    count = x.value.shape[axis]
    return Fixed.of(ops.reduce_sum(x.value, axis), x.scale, x.low * count, x.high * count, peak)


def floor(x: Fixed) -> Fixed:
    room = math.floor(-math.log2(scale_for(x.peak, reach_of(x))))
    if room < 1:
        return x  # Its steps are too coarse to hold a fraction.
    bits = min(room, _FRACTION_BITS)
    x = rescaled(x, 2.0**-bits)
    value = ops.arithmetic_right_shift(x.value, beside(x.value, bits))
    return Fixed.of(value, 1, x.low >> bits, x.high >> bits, x.peak + 1)


def ceil(x: Fixed) -> Fixed:
    return negate(floor(negate(x)))
