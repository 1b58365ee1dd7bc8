"""Sums of i16 products, and their RESCALE from i48, for a target that has neither."""

import functools
from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.decompose.quantized.encoding import beside
from tosaspv.ir import Array, DType, Node, Value
from tosaspv.ops.declaration import having
from tosaspv.ops.target import Target
from tosaspv.ops.traits import Trait
from tosaspv.ops.type_rows import INT16
from tosaspv.passes.legalize.int_extensions import shifted_into_result
from tosaspv.passes.legalize.legalization import legalization
from tosaspv.passes.matching import made_by, rebuilt
from tosaspv.passes.rules import Replacement

_DIGIT_BITS = 16
_DIGIT = 2**_DIGIT_BITS - 1
_MOST_TERMS = DType.INT32.range[1] // 255**2
"""So many products of two bytes cannot overflow i32."""


class _Part(NamedTuple):
    """`value * 2 ** place`. A byte is i8 and has a zero point, and a sum of them is i32."""

    value: Value
    place: int
    zero_point: int = 0


@legalization(ops.rescale)
def sum_by_bytes(node: Node, target: Target) -> Replacement:
    """Split an i16 convolution or MATMUL by bytes, and do its RESCALE as a long multiplication.

    The sums are linear in the bytes. Digits of 16 bits times a 16-bit multiplier fit i32.
    """
    product = made_by(node.inputs[0], ops.matmul, *having(Trait.CONVOLVES))
    if product is None or product.output.dtype is not DType.INT48 or not target.lacks(INT16):
        return None
    bias = np.zeros(1, np.int64) if product.op is ops.matmul else product.inputs[2].known
    multipliers, shifts = node.inputs[1].known, node.inputs[2].known
    if bias is None or multipliers is None or shifts is None or _terms(product) > _MOST_TERMS:
        return None
    multipliers, shifts = multipliers.astype(np.int64), shifts.astype(np.int64)
    offsets = bias * multipliers + (1 << (shifts - 1))
    digits = _times_plus(_digits(_sums_of_bytes(product)), multipliers, offsets)
    return shifted_into_result(_shifted_right(digits, shifts), np.zeros(1, np.int64), node)


def _terms(product: Node) -> int:
    if product.op is ops.matmul:
        return product.inputs[0].shape[-1]
    return product.inputs[1].type.size // product.output.shape[-1]


def _bytes(value: Value) -> list[_Part]:
    """The low byte is unsigned, which a zero point of -128 makes of an i8."""
    low = ops.bitwise_xor(ops.cast(value, DType.INT8), -128)
    high = ops.cast(ops.arithmetic_right_shift(value, 8), DType.INT8)
    return [_Part(low, 0, -128), _Part(high, 8)]


def _sums_of_bytes(product: Node) -> list[_Part]:
    first, second = product.inputs[:2]
    if product.op is ops.matmul:
        pairs = [(a, b) for a in _bytes(first) for b in _bytes(second)]
        return [
            _Part(ops.matmul(a.value, b.value, a.zero_point, b.zero_point), a.place + b.place)
            for a, b in pairs
        ]
    sums = []
    for byte in _bytes(first):
        bias, zero_point = ops.const([0], DType.INT32), ops.const([byte.zero_point], DType.INT8)
        value = rebuilt(product, byte.value, second, bias, zero_point, acc_type=DType.INT32)
        sums.append(_Part(value, byte.place))
    return sums


def _digits(parts: list[_Part]) -> list[Value]:
    """The total as three digits, lowest first."""
    pieces: list[list[Value]] = [[], [], []]
    for value, place, _ in parts:
        column, offset = divmod(place, _DIGIT_BITS)
        low = ops.logical_left_shift(value, offset) if offset else value
        pieces[column].append(ops.bitwise_and(low, _DIGIT))
        pieces[column + 1].append(ops.arithmetic_right_shift(value, _DIGIT_BITS - offset))
    return _carried(pieces)


def _carried(columns: list[list[Value]]) -> list[Value]:
    """The sum of each column and the carry into it. Only the last digit has a sign."""
    digits: list[Value] = []
    carry: list[Value] = []
    for column in columns:
        total = functools.reduce(ops.add, [*carry, *column])
        digits.append(total if column is columns[-1] else ops.bitwise_and(total, _DIGIT))
        carry = [ops.arithmetic_right_shift(total, _DIGIT_BITS)]
    return digits


def _times_plus(digits: list[Value], factors: Array, offsets: Array) -> list[Value]:
    """65535 * 32767, with a digit and a carry added, is just the greatest i32."""
    addends = offsets & _DIGIT, (offsets >> _DIGIT_BITS) & _DIGIT, offsets >> (2 * _DIGIT_BITS)
    pairs = zip(digits, addends, strict=True)
    return _carried([[ops.mul(d, beside(d, factors)), beside(d, addend)] for d, addend in pairs])


def _shifted_right(digits: list[Value], shifts: Array) -> Value:
    """The result, which TOSA requires to fit i32."""
    lowest, middle, top = digits
    result = ops.arithmetic_right_shift(top, beside(top, np.maximum(shifts - 32, 0)))
    if shifts.min() >= 32:
        return result
    low = ops.bitwise_or(ops.logical_left_shift(middle, _DIGIT_BITS), lowest)
    low = ops.logical_right_shift(low, beside(low, np.minimum(shifts, 31)))
    low = ops.bitwise_and(low, beside(low, np.where(shifts < 32, -1, 0)))
    result = ops.logical_left_shift(result, beside(top, np.maximum(32 - shifts, 0)))
    return ops.bitwise_or(result, low)


LEGALIZATIONS = (sum_by_bytes,)
