"""Pointwise arithmetic, logic and comparison."""

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.kernel.elements.element_functions import pointwise
from tosaspv.codegen.kernel.storage import Element
from tosaspv.codegen.shader import Bool, Float, Int, Long, Position, elementary_functions, select
from tosaspv.ir import DType, NanMode

pointwise(ops.add)(lambda input1, input2: input1 + input2)
pointwise(steps.add_term)(lambda total, term: total.plus_term(term))
pointwise(ops.abs)(lambda input1: abs(input1))
pointwise(ops.clz)(lambda input1: 31 - input1.highest_bit())
pointwise(ops.select)(lambda input1, input2, input3: select(input1, input2, input3))

pointwise(ops.bitwise_and)(lambda input1, input2: input1 & input2)
pointwise(ops.bitwise_or)(lambda input1, input2: input1 | input2)
pointwise(ops.bitwise_xor)(lambda input1, input2: input1 ^ input2)
pointwise(ops.bitwise_not)(lambda input1: ~input1)
pointwise(ops.logical_and)(lambda input1, input2: input1 & input2)
pointwise(ops.logical_or)(lambda input1, input2: input1 | input2)
pointwise(ops.logical_xor)(lambda input1, input2: input1 ^ input2)
pointwise(ops.logical_not)(lambda input1: ~input1)

pointwise(ops.equal)(lambda input1, input2: input1.equals(input2))
pointwise(ops.greater)(lambda input1, input2: input1 > input2)
pointwise(ops.greater_equal)(lambda input1, input2: input1 >= input2)

pointwise(ops.ceil)(lambda input1: input1.ceil().with_sign_of(input1))
pointwise(ops.floor)(lambda input1: input1.floor().with_sign_of(input1))
pointwise(ops.cos)(lambda input1: elementary_functions.cos(input1))
pointwise(ops.erf)(lambda input: elementary_functions.erf(input))
pointwise(ops.exp)(lambda input1: elementary_functions.exp(input1))
pointwise(ops.log)(lambda input1: elementary_functions.log(input1))
pointwise(ops.pow)(lambda input1, input2: elementary_functions.power(input1, input2))
pointwise(ops.reciprocal)(lambda input1: elementary_functions.reciprocal(input1))
pointwise(ops.rsqrt)(lambda input1: elementary_functions.rsqrt(input1))
pointwise(ops.sigmoid)(lambda input: elementary_functions.sigmoid(input))
pointwise(ops.sin)(lambda input1: elementary_functions.sin(input1))
pointwise(ops.tanh)(lambda input: elementary_functions.tanh(input))


@pointwise(ops.maximum)
def maximum(input1: Element, input2: Element, nan_mode: NanMode) -> Element:
    if isinstance(input1, Int):
        return input1.max(input2)
    return _either(input1, input2, input1 >= input2, nan_mode)


@pointwise(ops.minimum)
def minimum(input1: Element, input2: Element, nan_mode: NanMode) -> Element:
    if isinstance(input1, Int):
        return input1.min(input2)
    return _either(input1, input2, input1 < input2, nan_mode)


@pointwise(steps.clamp)
def _clamp(input: Element, low: Element, high: Element, nan_mode: NanMode) -> Element:
    """The bounds are never NaN, and a comparison with NaN is false."""
    if isinstance(input, Int):
        return input.max(low).min(high)
    if nan_mode is NanMode.IGNORE:
        input = select(input >= low, input, low)
    else:
        input = select(input < low, low, input)
    return select(input > high, high, input)


def _either(first: Float, second: Float, first_wins: Bool, nan_mode: NanMode) -> Float:
    """A comparison with NaN is false, so only the case that favours `first` needs a test."""
    decisive = first if nan_mode is NanMode.PROPAGATE else second
    return select(first_wins | decisive.is_nan(), first, second)


@pointwise(ops.sub)
def _subtract(input1: Element, input2: Element) -> Element:
    difference = input1 - input2
    if isinstance(difference, Float):  # A driver would take x - x as 0, even where x is infinite.
        difference.code.protect(difference.id)
    return difference


@pointwise(ops.negate)
def _negate(input1: Element, input1_zp: Int, output_zp: Int, out_type: DType) -> Element:
    if out_type.bits == 32 or out_type.is_float:
        return -input1
    return (input1_zp + output_zp - input1).clamp(*out_type.range)


@pointwise(steps.multiply)
def _multiply(input1: Element, input2: Element, shift: int) -> Element:
    if shift == 0:
        return input1 * input2
    return Long.product(input1, input2).shift_right_rounding(input1.like(shift))


@pointwise(ops.intdiv)
def _divide(input1: Int, input2: Int) -> Int:
    # TOSA leaves the result for 0, and for the least integer over -1, open. A device might trap.
    is_safe = (input2 > 0) | (input2 < -1)
    return select(is_safe, input1.divide(select(is_safe, input2, 1)), -input1)


@pointwise(ops.logical_left_shift)
def _shift_left(input1: Int, input2: Int, out_type: DType) -> Int:
    return (input1 << (input2 & 31)).signed_field(0, out_type.bits)


@pointwise(ops.logical_right_shift)
def _shift_right(input1: Int, input2: Int, out_type: DType) -> Int:
    unsigned = input1.unsigned_field(0, out_type.bits)
    return unsigned.unsigned_shift_right(input2 & 31).signed_field(0, out_type.bits)


@pointwise(ops.arithmetic_right_shift)
def _shift_right_signed(input1: Int, input2: Int, round: bool) -> Int:
    shift = input2 & 31
    if not round:
        return input1 >> shift
    last_bit_dropped = ((input1 << 1) >> shift) & 1
    return (input1 >> shift) + last_bit_dropped


@pointwise(steps.count_if)
def _count_if(mask: Bool, axis: int, at: Position) -> Int:
    return select(mask, (at[axis] + 1).value, 0)


@pointwise(steps.position_if_equal)
def _position_if_equal(input1: Element, input2: Element, axis: int, at: Position) -> Int:
    is_equal = input1.equals(input2)
    if isinstance(input1, Float):
        is_equal |= input1.is_nan() & input2.is_nan()
    return select(is_equal, at[axis].value, DType.INT32.range[1])
