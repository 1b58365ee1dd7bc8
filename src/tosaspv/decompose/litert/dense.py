"""FULLY_CONNECTED, which alone scales its sums in f64, and rounds halves away from zero."""

import functools
from collections.abc import Sequence

import numpy as np

from tosaspv import ops
from tosaspv.decompose.math import products
from tosaspv.decompose.quantized.encoding import beside, every_element, round_away
from tosaspv.decompose.quantized.scaling import narrowed, rescale, rescale_by
from tosaspv.ir import Array, DType, Value
from tosaspv.ops.numerics import multiplier_and_shift
from tosaspv.ops.quantized_types import Encoding, Quantized

_COARSE_BITS, _FINE_BITS = 4, 28
_CHANNELS_AT_ONCE = 256


def dense(
    x: Quantized,
    weight: Value,
    weight_scales: Array,
    weight_zero_point: int,
    bias: Value | None,
    result: Encoding,
) -> Value:
    """`weight` is i8 [O, I], with one scale or O. A `bias` is i32, or a constant of i48."""
    scales = x.scale * weight_scales / result.scale
    if x.value.dtype is DType.INT16:
        return _finely_scaled(_sums_of_bytes(x, weight, weight_zero_point, bias), scales, result)
    sums = products.linear(x.value, weight, bias, x.zero_point, weight_zero_point)
    if result.dtype is DType.INT8 and (factor := _exact_factor(scales, result)):
        return rescale_by(sums, factor, result.dtype, 0, result.zero_point)
    return _finely_scaled([sums], scales, result)


def _exact_factor(scales: Array, result: Encoding) -> tuple[Array, Array] | None:
    """Multipliers with which one RESCALE gives the same for every sum, if there are such."""
    nearest, shift = multiplier_and_shift(scales)
    multipliers = np.zeros_like(nearest)
    for start in range(0, len(scales), _CHANNELS_AT_ONCE):
        part = slice(start, start + _CHANNELS_AT_ONCE)
        least, greatest = _multipliers_that_agree(scales[part, None], shift[part, None], result)
        if np.any(least > greatest):
            return None
        multipliers[part] = np.clip(nearest[part], least, greatest)
    return multipliers, shift


def _multipliers_that_agree(scale: Array, shift: Array, result: Encoding) -> tuple[Array, Array]:
    """Both functions rise, so they are equal if they are on both sides of each step."""
    halves = every_element(result.dtype)[1:] - result.zero_point - 0.5
    with np.errstate(divide="ignore"):
        nearest = np.rint(np.clip(halves / scale, -(2**31), 2**31)).astype(np.int64)
    # By magnitude: `after` is the first sum that rounds past the half, away from zero.
    after = np.abs(nearest) + (np.abs(round_away(nearest * scale)) < np.abs(halves))
    is_reached = after < 2**31
    # RESCALE rounds a half up, so a negative product must pass the half, and not just reach it.
    goal = (np.abs(2 * halves * is_reached).astype(np.int64) << (shift - 1)) + (halves < 0)
    least = np.where(is_reached, -(-goal // after), 0)
    greatest = np.where(is_reached & (after > 1), (goal - 1) // np.maximum(after - 1, 1), 2**31)
    return least.max(axis=1), np.minimum(greatest.min(axis=1), 2**31 - 1)


def _sums_of_bytes(x: Quantized, weight: Value, zero_point: int, bias: Value | None) -> list[Value]:
    """The sums for the low bytes and for the high ones. Nothing could read all 48 bits of one."""
    low = ops.cast(ops.bitwise_xor(x.value, 0x80), DType.INT8)
    high = ops.cast(ops.arithmetic_right_shift(x.value, 8), DType.INT8)
    biases: list[Value | None] = [bias, None]
    if bias is not None and bias.known is not None:
        biases = [ops.const(part, DType.INT32) for part in (bias.known & 255, bias.known >> 8)]
    zero_points = (x.zero_point & 255) - 128, x.zero_point >> 8
    parts = zip((low, high), biases, zero_points, strict=True)
    return [products.linear(byte, weight, bias, own, zero_point) for byte, bias, own in parts]


def _finely_scaled(bytewise_sums: Sequence[Value], scales: Array, result: Encoding) -> Value:
    """The total of `sums[n] * 256**n * scales`, rounded as if it were exact to 2**-26.

    A coarse total gives the whole part nearly. The fraction comes from products that wrap, which
    need no more than 32 bits however large the total is.
    """
    mask = 2**_FINE_BITS - 1
    coarse_terms, fine_terms = [], []
    for byte, sums in enumerate(bytewise_sums):
        scale = scales * 256**byte
        coarse_terms.append(rescale(sums, scale * 2**_COARSE_BITS, DType.INT32))
        whole, rest = np.divmod(scale % 1 * 2**_FINE_BITS, 1)
        fine_terms.append(ops.mul(sums, beside(sums, whole)))
        fine_terms.append(ops.mul(sums, beside(sums, np.floor(rest * 2**31)), 31))
    coarse = functools.reduce(ops.add, coarse_terms)
    # Just under a half for a negative total, so that its halves round down.
    half = ops.add(ops.arithmetic_right_shift(coarse, 31), 2 ** (_FINE_BITS - 1))
    fine = functools.reduce(ops.add, [ops.bitwise_and(term, mask) for term in fine_terms], half)
    fraction = ops.logical_right_shift(ops.bitwise_and(fine, mask), _FINE_BITS - _COARSE_BITS)
    whole_part = ops.add(ops.sub(coarse, fraction), 2**_COARSE_BITS)
    rounded = ops.arithmetic_right_shift(whole_part, _COARSE_BITS)
    return narrowed(rounded, result.dtype, result.zero_point, bound=2 ** (31 - _COARSE_BITS))
