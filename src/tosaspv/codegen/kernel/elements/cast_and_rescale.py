"""CAST and RESCALE."""

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.kernel.elements.element_functions import pointwise
from tosaspv.codegen.kernel.storage import Element
from tosaspv.codegen.shader import Bool, Float, Int, Long, select
from tosaspv.ir import DType


@pointwise(ops.cast)
def _cast(input: Element, in_type: DType, out_type: DType) -> Element:
    if isinstance(input, Bool):
        return input.to_int()
    if isinstance(input, Float):
        return input if out_type.is_float else _saturated(input, out_type)
    if out_type is DType.BOOL:
        return ~input.equals(0)
    if out_type.is_integer:
        return input.signed_field(0, out_type.bits) if out_type.bits < in_type.bits else input
    if out_type is DType.BF16 and in_type is DType.INT32:
        # Round to odd first, or the rounding to f32 could spoil the rounding to bf16.
        sticky = (input | ((input & 0xFF) + 0xFF)) & ~0xFF
        input = select((input + 2**24).unsigned_less(2**25), input, sticky)
    return input.to_float()


def _saturated(value: Float, dtype: DType) -> Int:
    low, high = dtype.range
    # Mesa would take i32 to f32 and back as changing nothing.
    whole = value.round_to_even().opaque()
    result = select(whole < high + 1, select(whole > low, whole.to_int(), low), high)
    return select(~value.is_nan(), result, 0)


@pointwise(steps.rescale)
def _rescale(
    input: Element,
    multiplier: Int,
    shift: Int,
    input_zp: Int,
    output_zp: Int,
    scaling: steps.Scaling,
    in_type: DType,
    out_type: DType,
) -> Int:
    if scaling.input_unsigned:
        input = input.unsigned_field(0, in_type.bits)
    if isinstance(input, Int):  # An i48 has no zero point.
        input -= input_zp
    if scaling.scale32:
        result = _scale32(input, multiplier, shift, scaling)
    else:
        result = (Long.of(input) * multiplier).shift_right_rounding(shift)
    result += output_zp
    if scaling.output_unsigned:
        return result.clamp(0, 2**out_type.bits - 1).signed_field(0, out_type.bits)
    return result if out_type is DType.INT32 else result.clamp(*out_type.range)


def _scale32(value: Int, multiplier: Int, shift: Int, scaling: steps.Scaling) -> Int:
    """`value * multiplier / 2**shift`, rounded, from the product's high word and top two low bits.

    TOSA requires that `value` fit in `shift` bits, so a shift under 32 can be raised to 32 by
    shifting the value left.
    """
    may_be_short, rounds_twice = scaling.has_short_shift, scaling.rounds_twice
    after = (shift - 32).max(0) if may_be_short else shift - 32
    raised = value << (after + 32 - shift) if may_be_short else value
    low, high = raised.multiply_extended(multiplier)
    if may_be_short or rounds_twice:
        quarters = low.unsigned_shift_right(30)
        if may_be_short:
            quarters += select(shift > 32, shift.like(0), 2)
        if rounds_twice:
            sign = (value >> 31) | 1
            quarters += select(shift > 31, sign, 0)
        high += quarters >> 2
    half = (shift.like(1) << after) >> 1
    return (high + half) >> after
