"""How elements lie in 32-bit words. Kernels see values, never bit fields.

A tensor has the bytes of its C-order numpy array. In a shader, a narrow integer is sign-extended to
an `Int`, and a narrow float is a `Float` that its type holds exactly.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tosaspv.codegen.shader import (
    Bool,
    Float,
    Index,
    Int,
    Long,
    Scalar,
    Vector,
    grid,
    ravel,
    select,
    unravel,
)
from tosaspv.codegen.shader.buffers import Words
from tosaspv.ir import DType, Ints

Element: TypeAlias = Any
"""A `Bool`, `Int`, `Long` or `Float`, as the tensor's type decides."""
VECTOR_BYTES = 16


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
    return Float if dtype.is_float else {DType.BOOL: Bool, DType.INT48: Long}.get(dtype, Int)


def elements_per_word(dtype: DType) -> int:
    return max(1, 4 // dtype.numpy.itemsize)


def rounded(value: Element, dtype: DType) -> Element:
    """The nearest value of a narrow float type. Any other type's value is as it was."""
    if not dtype.is_float or dtype is DType.FP32:
        return value
    return _decode(_encode(value, dtype), dtype)


class Frame(NamedTuple):
    """A tensor, seen in `shape`, lies from `start` within a larger one of the shape `whole`."""

    shape: Ints
    whole: Ints
    start: Ints
    repeats: Ints = ()
    """If given, each element lies there this many times over along each axis."""

    @property
    def first(self) -> int:
        """The offset of its first element in the whole."""
        return int(np.ravel_multi_index(self.start, self.whole))

    def distance(self, offset: Index) -> Index:
        """How far from its first element the one at `offset` lies in the whole."""
        position = unravel(offset, self.shape)
        if self.repeats:
            position = tuple(map(Index.__mul__, position, self.repeats))
        return ravel(offset.code, position, self.whole)

    def copies(self) -> list[int]:
        """How far each copy of an element lies from the first."""
        corners = grid(self.repeats or (1,) * len(self.whole))
        return [int(np.ravel_multi_index(corner, self.whole)) for corner in corners]

    def margins(self) -> Iterator[tuple[Ints, Ints]]:
        """The start and the shape of each of the boxes that make up the rest of the whole."""
        for axis, (size, whole, first) in enumerate(zip(*self[:3], strict=True)):
            for start, length in ((0, first), (first + size, whole - first - size)):
                later = self.whole[axis + 1 :]
                if length:
                    corner = (*self.start[:axis], start, *[0] * len(later))
                    yield corner, (*self.shape[:axis], length, *later)


class StoredTensor(NamedTuple):
    """A tensor that starts at word `start` of a buffer, with `per_word` elements in each word."""

    words: Words
    dtype: DType
    per_word: int
    start: int = 0
    frame: Frame | None = None
    frame_start: Index | int = 0
    """`frame.first`, which the code may get from a push constant."""
    stretch: Callable[[Index], Index] | None = None
    """In a stretched kernel, from an offset in the code's shape to one in the tensor's."""

    def load(self, offset: Index) -> Element:
        offset = self._placed(offset)
        if self.dtype is DType.INT48:
            first = offset * 2 + self.start
            return Long.join(self.words.load(first), self.words.load(first + 1))
        place, slot = divmod(offset, self.per_word)
        return element_in(self.words.load(place + self.start), slot, self.dtype)

    def word(self, offset: Index) -> Int:
        """The word that starts with the element at `offset`."""
        return self.words.load(self._placed(offset) // self.per_word + self.start)

    def store(self, offset: Index, values: Sequence[Element]) -> None:
        """Write neighbouring elements, which must fill whole words."""
        length = VECTOR_BYTES * self.per_word // 4
        if self.frame and len(values) > length:  # Only a vector is sure to lie together.
            for first in range(0, len(values), length):
                self.store(offset + first, values[first : first + length])
            return
        offset = self._placed(offset)
        if self.dtype is DType.INT48:
            halves = [half for value in values for half in (value.low, value.high)]
            self.words.store(offset * 2 + self.start, halves)
            return
        place, slot = divmod(offset, self.per_word)
        assert slot.known == 0 and len(values) % self.per_word == 0
        firsts = range(0, len(values), self.per_word)
        words = [packed(values[first : first + self.per_word], self.dtype) for first in firsts]
        for copy in self.frame.copies() if self.frame else [0]:
            self.words.store(place + self.start + copy // self.per_word, words)

    def _placed(self, offset: Index) -> Index:
        if self.stretch:
            return self.stretch(offset)
        return self.frame.distance(offset) + self.frame_start if self.frame else offset


def element_in(word: Int, slot: Index, dtype: DType) -> Element:
    if dtype.bits == 32:
        return word.as_float() if dtype.is_float else word
    if dtype is DType.FP16 and slot.known is not None and word.code.device.float16:
        return _from_half(word, slot.known)
    bits = 8 * dtype.numpy.itemsize
    first_bit = (slot * bits).value if slot.known is None else slot.known * bits
    if dtype.is_integer:
        return word.signed_field(first_bit, bits)
    field = word.unsigned_field(first_bit, bits)
    return _decode(field, dtype) if dtype.is_float else field > 0


def packed(values: Sequence[Element], dtype: DType) -> Int:
    """One word, shared equally among `values`."""
    bits = 32 // len(values)
    word, *others = (_field(value, dtype, bits) for value in values)
    for slot, field in enumerate(others, 1):
        word |= field << (slot * bits)
    return word


def _field(value: Element, dtype: DType, bits: int) -> Int:
    if isinstance(value, Bool):
        return value.to_int()
    if isinstance(value, Float):
        return value.as_int() if dtype is DType.FP32 else _encode(value, dtype)
    field: Int = value if bits == 32 else value & (2**bits - 1)
    return field


def _from_half(word: Int, slot: int) -> Float:
    value = Vector.halves_of(word)[slot].to_float()
    word.code.once((DType.FP16, value.id), lambda: word.unsigned_field(16 * slot, 16))
    return value


def _decode(code: Int, dtype: DType) -> Float:
    value = (code << 16).as_float() if dtype is DType.BF16 else _widened(code, dtype)
    # Encoding this value again then costs nothing, and keeps the bits of a NaN.
    code.code.once((dtype, value.id), lambda: code)
    return value


def _widened(code: Int, dtype: DType) -> Float:
    bias, mantissa_bits, overflow = _FORMATS[dtype]
    size = code & ((1 << (dtype.bits - 1)) - 1)
    sign = (code ^ size) << (32 - dtype.bits)
    aligned = size << (23 - mantissa_bits)
    normal = select(size < overflow, aligned + ((127 - bias) << 23), aligned | 0x7F800000)
    subnormal = size.to_float() * 2.0 ** (1 - bias - mantissa_bits)
    return (select(size < 2**mantissa_bits, subnormal.as_int(), normal) | sign).as_float()


def _encode(value: Float, dtype: DType) -> Int:
    return value.code.once((dtype, value.id), lambda: _narrowed(value, dtype))


def _narrowed(value: Float, dtype: DType) -> Int:
    """Round to nearest even by hand, since Vulkan lets a conversion round either way."""
    bias, mantissa_bits, overflow = _FORMATS.get(dtype, _Format(127, 7, 0x7F80))
    size, dropped = abs(value).as_int(), 23 - mantissa_bits
    # Just under a half, and a half where the last bit kept is odd.
    to_even = ((size >> dropped) & 1) + ((1 << (dropped - 1)) - 1)
    rebiased = size - ((127 - bias) << 23)
    code = ((rebiased + to_even) >> dropped).min(overflow)
    if dtype is not DType.BF16:
        steps = (abs(value) * 2.0 ** (bias - 1 + mantissa_bits)).round_to_even()
        least_normal = (128 - bias) << 23
        code = select(size < least_normal, steps.to_int(), code)
    code = select(~value.is_nan(), code, overflow | 2 ** (mantissa_bits - 1))
    sign = value.as_int().unsigned_shift_right(31)
    return code | (sign << (dtype.bits - 1))
