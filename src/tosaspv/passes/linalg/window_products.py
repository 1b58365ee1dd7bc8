"""Sums of products as TOSA, for the types that it has rows for and for those that it has not."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from tosaspv import ops
from tosaspv.decompose.layout.moves import cropped
from tosaspv.ir import DType, Fault, GraphError, Value
from tosaspv.ops import wide
from tosaspv.ops.wide.bounds import MOST_INT32
from tosaspv.ops.wide.indexing_maps import Map
from tosaspv.passes.linalg.element_casts import resized
from tosaspv.passes.linalg.extensions import Narrow, exactly_as, narrowest_float, narrowest_integer
from tosaspv.passes.linalg.loops import Loops, slides_of
from tosaspv.passes.linalg.product_forms import Form, form_of, matmul_form
from tosaspv.passes.linalg.wrapping import Bounded
from tosaspv.passes.matching import converted, made_by, uniform


class Operand(NamedTuple):
    value: Value
    map: Map


class _Byte(NamedTuple):
    """One digit of an integer tensor: `(value - zero_point) << shift`, where `value` is i8."""

    value: Value
    zero_point: int
    shift: int

    @property
    def most(self) -> int:
        return max(127 - self.zero_point, 128 + self.zero_point)


def image_first(first: Operand, second: Operand, loops: Loops) -> tuple[Operand, Operand]:
    """The image is the one that windows slide over."""
    swap = len(slides_of(second.map, loops)) > len(slides_of(first.map, loops))
    return (second, first) if swap else (first, second)


def float_products(image: Operand, filter: Operand, loops: Loops) -> Value:
    """The narrowest row that gives the operands' type, and else one that gives f32."""
    dtype = image.value.dtype
    form = form_of(image.map, filter.map, loops)
    values = [narrowest_float(operand.value) for operand in (image, filter)]
    rows = [*((value.dtype, dtype) for value in values), (dtype, dtype), (dtype, DType.FP32)]
    for narrow, result in (*rows, (DType.FP32, DType.FP32)):
        first, second = (_as_float(value, narrow) for value in values)
        if first and second and form.has_row(narrow, result):
            break
    assert first and second, "f32 holds every float"
    total = form.apply(*form.laid_out(loops, (first, image.map), (second, filter.map)), result)
    return converted(loops.as_result(total, *form.result), dtype)


def _as_float(value: Value, dtype: DType) -> Value | None:
    """The same numbers as another type, if that holds them."""
    if value.dtype is dtype or value.dtype.bits < dtype.bits:
        return converted(value, dtype)
    return exactly_as(value, dtype)


def integer_products(image: Operand, filter: Operand, loops: Loops) -> Bounded:
    """The sums as i32, right in as many low bits as the operands have.

    They are put together from the i8 products of each two bytes of the operands.
    """
    pairs = itertools.product(_bytes(image.value), _bytes(filter.value))
    needed = [pair for pair in pairs if pair[0].shift + pair[1].shift < image.value.dtype.bits]
    safe_taps = MOST_INT32 // max(first.most * second.most for first, second in needed)
    choose = form_of if loops.size(loops.reduced) <= safe_taps else matmul_form
    form = choose(image.map, filter.map, loops)
    parts = []
    for first, second in needed:
        operands = form.laid_out(loops, (first.value, image.map), (second.value, filter.map))
        for left, right, taps in _pieces(*operands, loops.size(loops.reduced), safe_taps):
            part = form.apply(left, right, DType.INT32, (first.zero_point, second.zero_point))
            bounded = Bounded(part, taps * first.most * second.most)
            parts.append(bounded.times(1 << (first.shift + second.shift)))
    total = functools.reduce(Bounded.plus, parts)
    return total._replace(value=loops.as_result(total.value, *form.result))


def _pieces(a: Value, b: Value, taps: int, most: int) -> Iterator[tuple[Value, Value, int]]:
    """Cut a matrix product with more than `most` taps along its inner dimension."""
    if taps <= most:
        yield a, b, taps
        return
    for start in range(0, taps, most):
        size = min(most, taps - start)
        left = cropped(a, (0, 0, start), (*a.shape[:2], size))
        yield left, cropped(b, (0, start, 0), (b.shape[0], size, b.shape[2])), size


def _bytes(value: Value) -> list[_Byte]:
    difference = made_by(value, wide.subi)
    if difference and difference.inputs[0].shape == value.shape:
        zero_point = uniform(difference.inputs[1])
        lowest, *higher = _digits(narrowest_integer(difference.inputs[0]))
        if zero_point is not None and -128 <= lowest.zero_point + zero_point <= 127:
            return [lowest._replace(zero_point=lowest.zero_point + int(zero_point)), *higher]
    return _digits(narrowest_integer(value))


def _digits(number: Narrow) -> list[_Byte]:
    value, is_unsigned = number
    if value.dtype is DType.INT4 and not is_unsigned:
        return [_Byte(value, 0, 0)]
    digits = []
    for shift in range(0, value.dtype.bits, 8):
        byte = converted(ops.arithmetic_right_shift(value, shift) if shift else value, DType.INT8)
        if is_unsigned or shift + 8 < value.dtype.bits:
            # With its top bit flipped, an unsigned byte reads as signed and 128 less.
            digits.append(_Byte(ops.bitwise_xor(byte, -128), -128, shift))
        else:
            digits.append(_Byte(byte, 0, shift))
    return digits


def int48_products(image: Operand, filter: Operand, loops: Loops) -> Value:
    """TOSA has no arithmetic on i48, so only its own rows will do."""
    form = form_of(image.map, filter.map, loops)
    first = _signed(image.value, DType.INT16, form)
    second = _signed(filter.value, DType.INT16 if form.is_matmul else DType.INT8, form)
    operands = form.laid_out(loops, (first, image.map), (second, filter.map))
    return loops.as_result(form.apply(*operands, DType.INT48), *form.result)


def _signed(value: Value, dtype: DType, form: Form) -> Value:
    narrow, is_unsigned = narrowest_integer(value)
    signed_bits = narrow.dtype.bits + 1 if is_unsigned else narrow.dtype.bits
    if signed_bits > dtype.bits:
        found = f"{'unsigned ' if is_unsigned else ''}{narrow.dtype}"
        message = f"an i48 result needs an operand that fits signed {dtype}; found {found}"
        raise GraphError(Fault("type", message, form.op.name))
    return resized(narrow, dtype, is_unsigned=is_unsigned)
