"""How elements lie in 32-bit words. Kernels see values, never bit fields.

A tensor has the bytes of its C-order numpy array. In a shader, a narrow integer is sign-extended to
an `Int`, and a narrow float is a `Float` that its type holds exactly.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from tosaspv.ir import DType
from tosaspv.lowering.shader import Bool, Float, Index, Int, Scalar, Wide, select
from tosaspv.lowering.shader.memory import Words

Element: TypeAlias = Any
"""A `Bool`, `Int`, `Wide` or `Float`, as the tensor's type decides."""


class _Format(NamedTuple):
    bias: int
    mantissa_bits: int
    overflow: int
    """The code of infinity, or of NaN where there is no infinity."""


_FORMATS = {
    DType.FP16: _Format(15, 10, 0x7C00),
    DType.FP8E5M2: _Format(15, 2, 0x7C),
    DType.FP8E4M3: _Format(7, 3, 0x7F),
}


def kind_of(dtype: DType) -> type[Scalar]:
    return Float if dtype.is_float else {DType.BOOL: Bool, DType.INT48: Wide}.get(dtype, Int)


def elements_per_word(dtype: DType) -> int:
    return max(1, 4 // dtype.numpy.itemsize)


def padded(size: int) -> int:
    """The bytes that a tensor is given, so that its last four elements can be moved as a whole."""
    return size + -size % 32


def rounded(value: Element, dtype: DType) -> Element:
    """The nearest value of a narrow float type. Any other type's value is as it was."""
    if not dtype.is_float or dtype is DType.FP32:
        return value
    return _decode(_encode(value, dtype), dtype)


class Tensor(NamedTuple):
    """A tensor that starts at word `start` of a buffer, with `per_word` elements in each word."""

    words: Words
    dtype: DType
    per_word: int
    start: int = 0

    def load(self, offset: Index) -> Element:
        if self.dtype is DType.INT48:
            first = offset * 2 + self.start
            return Wide.join(self.words.load(first), self.words.load(first + 1))
        place, slot = divmod(offset, self.per_word)
        word = self.words.load(place + self.start)
        if self.dtype.bits == 32:
            return word.as_float() if self.dtype.is_float else word
        bits = 8 * self.dtype.numpy.itemsize
        first_bit = (slot * bits).value if slot.known is None else slot.known * bits
        if self.dtype.is_integer:
            return word.signed_field(first_bit, bits)
        field = word.unsigned_field(first_bit, bits)
        return _decode(field, self.dtype) if self.dtype.is_float else field > 0

    def store(self, offset: Index, values: Sequence[Element]) -> None:
        """Write neighbouring elements, which must fill whole words."""
        if self.dtype is DType.INT48:
            halves = [half for value in values for half in (value.low, value.high)]
            self.words.store(offset * 2 + self.start, halves)
            return
        place, slot = divmod(offset, self.per_word)
        assert slot.known == 0 and len(values) % self.per_word == 0
        fields = [self._field(value) for value in values]
        words = fields[:: self.per_word]
        for later in range(1, self.per_word):
            shift = later * 32 // self.per_word
            pairs = zip(words, fields[later :: self.per_word], strict=True)
            words = [word | field << shift for word, field in pairs]
        self.words.store(place + self.start, words)

    def _field(self, value: Element) -> Int:
        if isinstance(value, Bool):
            return value.to_int()
        if isinstance(value, Float):
            return value.as_int() if self.dtype is DType.FP32 else _encode(value, self.dtype)
        field: Int = value if self.per_word == 1 else value & (1 << 32 // self.per_word) - 1
        return field


def _decode(code: Int, dtype: DType) -> Float:
    value = (code << 16).as_float() if dtype is DType.BF16 else _widened(code, dtype)
    # Encoding this value again then costs nothing, and keeps the bits of a NaN.
    code.code.once((dtype, value.id), lambda: code)
    return value


def _widened(code: Int, dtype: DType) -> Float:
    bias, mantissa_bits, overflow = _FORMATS[dtype]
    size = code & (1 << dtype.bits - 1) - 1
    aligned = size << 23 - mantissa_bits
    normal = select(size < overflow, aligned + (127 - bias << 23), aligned | 0x7F800000)
    subnormal = size.to_float() * 2.0 ** (1 - bias - mantissa_bits)
    bits = select(size < 1 << mantissa_bits, subnormal.as_int(), normal)
    return (bits | (code ^ size) << 32 - dtype.bits).as_float()


def _encode(value: Float, dtype: DType) -> Int:
    return value.code.once((dtype, value.id), lambda: _narrowed(value, dtype))


def _narrowed(value: Float, dtype: DType) -> Int:
    """Round to nearest even by hand, since Vulkan lets a conversion round either way."""
    bias, mantissa_bits, overflow = _FORMATS.get(dtype, _Format(127, 7, 0x7F80))
    size, dropped = abs(value).as_int(), 23 - mantissa_bits
    to_even = (size >> dropped & 1) + ((1 << dropped - 1) - 1)
    code = (size - (127 - bias << 23) + to_even >> dropped).min(overflow)
    if dtype is not DType.BF16:
        steps = (abs(value) * 2.0 ** (bias - 1 + mantissa_bits)).round_to_even()
        code = select(size < 128 - bias << 23, steps.to_int(), code)
    code = select(~value.is_nan(), code, overflow | 1 << mantissa_bits - 1)
    return code | value.as_int().unsigned_shift_right(31) << dtype.bits - 1
