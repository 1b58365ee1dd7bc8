"""Multiplying integers by real numbers."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tosaspv import ops
from tosaspv.decompose.guards import required
from tosaspv.decompose.quantized.encoding import beside
from tosaspv.ir import Array, DType, RoundingMode, Value
from tosaspv.ops.numerics import multiplier_and_shift

_SCALE_ROUNDED_UP = 1 + 2**-14
"""At most, to a multiplier of 16 bits."""


def rescale(
    x: Value,
    scale: ArrayLike,
    dtype: DType,
    input_zero_point: int = 0,
    output_zero_point: int = 0,
    *,
    rounding: RoundingMode = RoundingMode.SINGLE_ROUND,
    bound: int | None = None,
) -> Value:
    """`(x - input_zero_point) * scale + output_zero_point`, rounded and saturated to `dtype`.

    `scale` is one number, or one for each channel of the last axis. RESCALE takes nothing that
    it would scale past 2**30, so larger elements are limited first, unless `bound`, the greatest
    magnitude of `x - input_zero_point`, shows that there are none. i48 cannot be limited: it must
    fit i32 once scaled.
    """
    bits = 16 if x.dtype is DType.INT48 else 32
    zero_points = input_zero_point, output_zero_point
    factor = multiplier_and_shift(scale, bits)
    return rescale_by(x, factor, dtype, *zero_points, rounding=rounding, bound=bound)


def rescale_by(
    x: Value,
    factor: tuple[Array, Array],
    dtype: DType,
    input_zero_point: int = 0,
    output_zero_point: int = 0,
    *,
    rounding: RoundingMode = RoundingMode.SINGLE_ROUND,
    bound: int | None = None,
) -> Value:
    """As `rescale`, by multipliers and shifts that the caller has chosen."""
    if output_zero_point and dtype is not DType.INT8:
        wide = rescale_by(x, factor, DType.INT32, input_zero_point, rounding=rounding, bound=bound)
        return narrowed(wide, dtype, output_zero_point)
    multiplier, shift = factor
    is_i48 = x.dtype is DType.INT48
    if bound is None:
        low, high = x.dtype.range
        bound = max(high - input_zero_point, input_zero_point - low - 1)
    reach = np.minimum(1 << (shift - 1), 2**31)
    must_limit = not is_i48 and bound >= reach.min()
    if must_limit or (input_zero_point and x.dtype is not DType.INT8):
        x, input_zero_point = centred(x, input_zero_point), 0
    if must_limit:
        x = limited(x, -reach, reach - 1) if x.rank else limited(x, -reach[0], reach[0] - 1)
    # DOUBLE_ROUND needs an extension, and changes nothing up to a shift of 31.
    is_single = is_i48 or shift.max() <= 31
    return ops.rescale(
        x,
        ops.const(multiplier, DType.INT16 if is_i48 else DType.INT32),
        ops.const(shift, DType.INT8),
        input_zero_point,
        output_zero_point,
        rounding_mode=RoundingMode.SINGLE_ROUND if is_single else rounding,
        out_type=dtype,
    )


def unless_overflowing(result: Value, sums: Value, scale: ArrayLike, bound: ArrayLike) -> Value:
    """`result`, but a run fails if i48 `sums` times `scale` pass 32 bits, as a RESCALE's must not.

    `bound` is the greatest magnitude of the sums. Mostly it shows that no check is needed.
    """
    spare_bits = math.frexp(np.max(np.multiply(bound, scale)) * _SCALE_ROUNDED_UP)[1] - 30
    if sums.dtype is not DType.INT48 or spare_bits < 2:
        return result
    coarse = rescale(sums, np.multiply(scale, 2.0**-spare_bits), DType.INT32)
    fits = ops.greater(2 ** max(31 - spare_bits, 0), ops.abs(coarse))
    return required(
        result, fits, "overflow", "a sum must fit 32 bits, once it is scaled", "RESCALE"
    )


def centred(x: Value, zero_point: int = 0) -> Value:
    """`x - zero_point`, as i32."""
    if x.dtype is DType.INT8 and zero_point:
        return rescale(x, 1, DType.INT32, zero_point)
    wide = x if x.dtype is DType.INT32 else ops.cast(x, DType.INT32)
    return ops.sub(wide, zero_point) if zero_point else wide


def narrowed(x: Value, dtype: DType, zero_point: int = 0, bound: int | None = None) -> Value:
    """`x + zero_point`, saturated to `dtype`. `bound` is as for `rescale`."""
    if zero_point and dtype is not DType.INT8:
        x, zero_point = ops.add(x, zero_point), 0
    if dtype is DType.INT32:
        return x
    # A 16-bit multiplier has no rule on its operand, but the sum with the zero point must fit.
    if zero_point:
        return rescale(x, 1, dtype, 0, zero_point, bound=bound)
    one, shift = ops.const([2**14], DType.INT16), ops.const([14], DType.INT8)
    return ops.rescale(x, one, shift, out_type=dtype)


def limited(x: Value, low: ArrayLike, high: ArrayLike) -> Value:
    """Integers kept from `low` to `high`. For i32 these may be arrays that broadcast."""
    least, greatest = x.dtype.range
    cuts_low, cuts_high = np.max(low) > least, np.min(high) < greatest
    if x.dtype is not DType.INT32:
        ends = np.clip([low, high], least, greatest)
        return ops.clamp(x, *ends.tolist()) if cuts_low or cuts_high else x
    x = ops.maximum(x, beside(x, low)) if cuts_low else x
    return ops.minimum(x, beside(x, high)) if cuts_high else x


def shifted_away(x: Value, amount: int | Value) -> Value:
    """i32 shifted right, with halves rounded away from zero."""
    if amount == 0:
        return x
    nudge = ops.arithmetic_right_shift(x, 31)
    if isinstance(amount, Value):
        nudge = ops.maximum(nudge, ops.negate(amount))  # A shift by 0 has no half to round.
    return ops.arithmetic_right_shift(ops.add(x, nudge), amount, round=True)
