"""Functions of one element."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tosaspv import ops
from tosaspv.decompose.litert import fixed_arrays, fixed_values
from tosaspv.decompose.quantized import lookups
from tosaspv.decompose.quantized.encoding import every_element, round_away
from tosaspv.decompose.quantized.scaling import centred, rescale
from tosaspv.ir import Array, DType, RoundingMode, Value
from tosaspv.ops.quantized_types import Encoding, Quantized

Function: TypeAlias = Callable[[Array], Array]
"""It computes in the type of its argument."""

_SEGMENTS = 512
_SIGMOID_KNOTS_A_UNIT = 24


def correctly_rounded(function: Function) -> Function:
    """Stands in for a function of the C library, from whose last bit numpy's f32 one can differ."""
    return lambda x: np.asarray(function(x.astype(np.float64))).astype(x.dtype)


def tabulated(x: Quantized, function: Function, result: Encoding) -> Value:
    """A table for i8, and interpolation between `knots` for i16."""
    if x.value.dtype is DType.INT8:
        reciprocal = 1 / np.float32(result.scale)
        return _at_every_element(x, lambda real: round_away(function(real) * reciprocal), result)
    entries = knots(function, x.encoding, result, np.float32)
    if lookups.can_interpolate(entries):
        return ops.cast(lookups.interpolated(x.value, entries), DType.INT16)
    # LiteRT's slope wraps here, where TABLE's would break a rule.
    slopes = np.diff(entries).astype(np.int16)[:, None].astype(np.int64)
    every = entries[:-1, None] + ((slopes * np.arange(128) + 64) >> 7)
    return lookups.looked_up(x.value, every.astype(np.int16).ravel(), DType.INT16)


def knots(function: Function, x: Encoding, result: Encoding, real: type[np.floating[Any]]) -> Array:
    """513 entries of i16, each moved by half the error that its segment has in the middle."""

    def ends(encoding: Encoding) -> Array:
        elements = np.array(encoding.dtype.range) - encoding.zero_point
        return np.asarray(real(encoding.scale) * elements.astype(real))

    def sampled(places: Array) -> Array:
        return np.asarray(function(places) * (real(2**16) / np.diff(ends(result))))

    with np.errstate(all="ignore"):
        first, last = ends(x)
        step = (last - first) / real(_SEGMENTS)
        places = first + np.arange(_SEGMENTS + 1, dtype=real) * step
        samples = sampled(places)
        starts = round_away(samples[:-1]).astype(real)
        middles = round_away(sampled(places[:-1] + step / real(2))).astype(real)
        errors = round_away((samples[1:] + starts) / real(2)).astype(real) - middles
        entries = starts - round_away(np.where(np.isfinite(errors), errors, 0) / 2)
        entries = np.append(entries, round_away(sampled(np.array([last]))))
    return np.asarray(np.clip(np.nan_to_num(entries, nan=np.inf), *DType.INT16.range), np.int64)


def sqrt(x: Quantized, result: Encoding) -> Value:
    """It truncates."""
    scale = np.float32(result.scale)
    return _at_every_element(x, lambda real: np.trunc(np.sqrt(real) / scale), result)


def rsqrt_of_i8(x: Quantized, result: Encoding) -> Value:
    bits = 20
    scale = 1 / float(np.sqrt(np.float32(x.scale)) * np.float32(result.scale))

    def of(element: Value) -> Value:
        wide = centred(element, x.zero_point)
        multiplier, shift = fixed_values.inverse_root(wide)
        fine = fixed_values.scaled(ops.const([1]), multiplier, ops.add(shift, bits))
        return ops.select(ops.greater(wide, 0), rescaled(fine, scale / 2**bits, result), 127)

    return lookups.as_table(of, x.value)


def hard_swish(x: Quantized, result: Encoding) -> Value:
    """Of i8, in 16-bit steps."""

    def factor(scale: np.float32) -> tuple[int, int]:
        multiplier, exponent = fixed_arrays.multiplier_and_exponent(float(scale))
        return min((multiplier + 2**15) >> 16, 2**15 - 1), int(np.clip(exponent, -31, 31))

    fine = (every_element(DType.INT8) - x.zero_point) << 7
    fine_scale = np.float32(x.scale) / np.float32(128)
    multiplier, exponent = factor(fine_scale / np.float32(3 / 32768))
    early = max(exponent - 1, 0)
    ramp = fixed_arrays.product(fixed_arrays.shifted(fine, early, 16), multiplier, 16)
    ramp = (fixed_arrays.shifted(ramp, exponent - early, 16) + 2**15) >> 1
    multiplier, exponent = factor(fine_scale / np.float32(result.scale))
    gated = np.trunc(ramp * fixed_arrays.product(fine, multiplier, 16) / 2**15)
    entries = fixed_arrays.shifted(gated, exponent, 16) + result.zero_point
    return lookups.looked_up(x.value, np.clip(entries, *DType.INT8.range), DType.INT8)


def logistic_of_i16(x: Quantized) -> Value:
    """The result has a scale of 2**-15."""
    is_positive, fine = _sigmoid(x, 9, greatest=0x7FFF << 10, exact_powers=(-12,))
    signed = ops.select(is_positive, fine, ops.sub(2**25 - 1, fine))
    return ops.cast(ops.arithmetic_right_shift(signed, 10, round=True), DType.INT16)


def tanh_of_i16(x: Quantized) -> Value:
    """The result has a scale of 2**-15."""
    is_positive, fine = _sigmoid(x, 8, greatest=0xFFFF << 8, exact_powers=(-12, -11))
    signed = ops.select(is_positive, ops.sub(fine, 2**23), ops.sub(2**23 - 1, fine))
    return ops.cast(ops.arithmetic_right_shift(signed, 8, round=True), DType.INT16)


def rescaled(x: Value, scale: ArrayLike, result: Encoding, bound: int | None = None) -> Value:
    """How nearly every kernel ends."""
    double = RoundingMode.DOUBLE_ROUND
    return rescale(x, scale, result.dtype, 0, result.zero_point, rounding=double, bound=bound)


def ratio_in_f32(above: Sequence[float], below: Sequence[float]) -> float:
    """Of the products of scales, as the recurrent kernels work it out."""
    return float(np.prod(above, dtype=np.float32) / np.prod(below, dtype=np.float32))


def _at_every_element(x: Quantized, whole_numbers: Function, result: Encoding) -> Value:
    with np.errstate(all="ignore"):
        elements = every_element(x.value.dtype) - x.zero_point
        real = np.float32(x.scale) * elements.astype(np.float32)
        entries = np.nan_to_num(whole_numbers(real)) + result.zero_point
    return lookups.looked_up(x.value, np.clip(entries, *result.dtype.range), result.dtype)


def _sigmoid(
    x: Quantized, fraction_bits: int, greatest: int, exact_powers: tuple[int, ...]
) -> tuple[Value, Value]:
    """Whether `x` is positive, and the sigmoid of its magnitude, interpolated among 256 knots."""
    scale, power = x.scale, round(np.log2(x.scale))
    if power in exact_powers and abs(np.log2(scale) - power) < 1e-3:
        scale = 2.0**power
    multiplier, shift = scale * 3 * 2**12, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = 2 * multiplier, shift + 1
    place = ops.mul(centred(x.value), min(int(multiplier), 2**16 - 1), shift)

    def sigmoid(knots: Array) -> Array:
        return np.asarray(2**16 / (1 + np.exp(-knots / _SIGMOID_KNOTS_A_UNIT)))

    index = np.arange(255)
    sag = sigmoid(index + 0.5) - (sigmoid(index) + sigmoid(index + 1)) / 2
    levels = np.append(np.rint(sigmoid(index) + sag / 2), 2**16 - 1).astype(np.int64)
    slopes = np.append(np.diff(levels), 0)
    starts = np.append((levels - slopes * np.arange(256))[:-1] << fraction_bits, greatest)
    distance = ops.minimum(ops.abs(place), 255 << fraction_bits)
    segment = ops.logical_right_shift(distance, fraction_bits)
    rise = ops.mul(distance, lookups.gathered(slopes, segment, DType.INT32))
    return ops.greater_equal(place, 0), ops.add(
        lookups.gathered(starts, segment, DType.INT32), rise
    )
