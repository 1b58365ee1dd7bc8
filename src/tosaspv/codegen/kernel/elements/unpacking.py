"""One weight from its packed words."""

from tosaspv.codegen import steps
from tosaspv.codegen.kernel.elements.element_functions import Source, indexed
from tosaspv.codegen.kernel.storage import element_in, rounded
from tosaspv.codegen.packed_format import PackedFormat, Part
from tosaspv.codegen.shader import Float, Index, Int, Position
from tosaspv.ir import DType

_MANTISSA_BITS, _BIAS, _SIGN = 23, 127, -(2**31)


@indexed(steps.unpack)
def _unpack(words: Source, format: PackedFormat, out_type: DType, at: Position) -> Float:
    """An integer is put under an exponent that gives its lowest bit the weight 1.

    Less its zero point under the same exponent, that is exact. It needs no conversion, which is
    slow on many devices, and half a word's codes share one shift.
    """
    panel, column = divmod(at[1], words.shape[2])

    def field(part: Part) -> tuple[Int, Index]:
        word, slot = divmod(at[-1] // part.block, 32 // part.bits)
        return words.at((panel, word + part.first, column)), slot

    def real(part: Part) -> Float:
        assert part.floats
        word, slot = field(part)
        if slot.known is None:
            word, slot = word.unsigned_shift_right((slot * part.bits).value), slot * 0
        number: Float = element_in(word, slot, part.floats)
        return number

    if format.scales is None:
        return real(format.codes)
    word, slot = field(format.codes)
    # Each place within the mantissa takes a register for each column's zero point.
    has_registers = word.code.device.architecture.has_spare_registers
    is_tight = isinstance(format.zeros, Part) and not has_registers
    shift, place = _shift_and_place(slot * format.codes.bits, 1 if is_tight else 16)
    mask = 2**format.codes.bits - 1 << place
    exponent = _BIAS + _MANTISSA_BITS - place << _MANTISSA_BITS
    raised = (word.unsigned_shift_right(shift) & mask | exponent).as_float()
    offset = 2 ** (_MANTISSA_BITS - place) - format.least
    if isinstance(format.zeros, int):
        level = raised.plus_term(raised.like(-offset - format.zeros))
    elif format.zeros.floats:
        level = _rounded(raised - offset - real(format.zeros), format.arithmetic)
    else:
        word, slot = field(format.zeros)
        zero = word.unsigned_field((slot * format.zeros.bits).value, format.zeros.bits)
        level = raised.plus_term((zero << place | exponent + _SIGN).as_float())
    weight = _rounded(level.times(real(format.scales)), format.arithmetic)
    return weight if out_type is format.arithmetic else _rounded(weight, out_type)


def _shift_and_place(first_bit: Index, span: int) -> tuple[Int | int, int]:
    """How far to shift a word so that a code starts in its lowest `span` bits, and where."""
    place = (first_bit % span).known or 0
    shift = first_bit - place
    return shift.value if shift.known is None else shift.known, place


def _rounded(number: Float, dtype: DType) -> Float:
    if dtype is DType.FP16 and number.code.device.float16:
        return number.to_half().to_float()
    narrow: Float = rounded(number, dtype)
    return narrow
