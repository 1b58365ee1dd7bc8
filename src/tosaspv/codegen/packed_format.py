"""How a matrix of narrow weights lies on the device. It is the same for every family and shape.

One tensor of words holds it all, as [panels, words, columns of a panel]. A column has its codes,
then its scales and its zero points, and the same word of neighbouring columns lies side by side.
"""

from typing import NamedTuple

import numpy as np

from tosaspv.ir import Array, DType
from tosaspv.ops.conditions import without_repeats

_PANEL_WIDTHS = (32, 16, 8, 4, 1)
_MOST_PADDING = 1 / 16
_CODE_BITS = (2, 4, 8)


class Part(NamedTuple):
    """Numbers that start at word `first` of each column. The low bits of a word come first."""

    first: int
    bits: int
    floats: DType | None
    """Their type. Without one they are unsigned integers."""
    block: int = 1
    """How many neighbouring weights of a column share each."""


class PackedFormat(NamedTuple):
    """A weight is `(code - zero) * scale` in `arithmetic`, or without scales the code itself."""

    codes: Part
    scales: Part | None = None
    zeros: Part | int = 0
    least: int = 0
    """What a stored integer of 0 stands for."""
    arithmetic: DType = DType.FP32


def pack_floats(matrix: Array) -> tuple[Array, PackedFormat]:
    """For narrow floats [columns, depth]."""
    parts = _Parts()
    format = PackedFormat(parts.floats(matrix))
    return parts.in_panels(), format


def pack_codes(codes: Array, zeros: Array, scales: Array) -> tuple[Array, PackedFormat] | None:
    """Each is [columns, depth]. The codes take the fewest bits that hold them, if 8 do."""
    low, high = int(codes.min()), int(codes.max())
    ranges = ((bits, -(2 ** (bits - 1)) if low < 0 else 0) for bits in _CODE_BITS)
    fitting = [(bits, least) for bits, least in ranges if least <= low and high < least + 2**bits]
    if not fitting:
        return None
    (bits, least), parts = fitting[0], _Parts()
    format = PackedFormat(
        codes=parts.integers(codes, bits, least),
        scales=parts.floats(*_by_block(scales)),
        zeros=_zero_points(parts, zeros, bits, least),
        least=least,
        arithmetic=DType.of(scales.dtype),
    )
    return parts.in_panels(), format


class _Parts:
    def __init__(self) -> None:
        self._words: list[Array] = []

    def integers(self, numbers: Array, bits: int, least: int, block: int = 1) -> Part:
        fields = numbers.astype(np.uint8, order="C")
        fields += -least  # It wraps.
        fields, per_byte = _padded(fields, 1, 8 // bits), 8 // bits
        bytes: Array = fields[:, ::per_byte].copy()
        for slot in range(1, per_byte):
            bytes |= fields[:, slot::per_byte] << slot * bits
        return Part(self._add(bytes), bits, None, block)

    def floats(self, numbers: Array, block: int = 1) -> Part:
        if numbers.itemsize == 4:  # Folding widens a small constant.
            with np.errstate(all="ignore"):
                narrow = (numbers.astype(dtype.numpy) for dtype in (DType.FP16, DType.BF16))
                numbers = next((each for each in narrow if (each == numbers).all()), numbers)
        dtype = DType.of(numbers.dtype)
        first = self._add(np.ascontiguousarray(numbers).view(np.uint8))
        return Part(first, dtype.bits, dtype, block)

    def in_panels(self) -> Array:
        columns = len(self._words[0])
        width = next(n for n in _PANEL_WIDTHS if -columns % n <= _MOST_PADDING * columns)
        words = _padded(np.concatenate(self._words, axis=1), 0, width)
        return np.ascontiguousarray(words.reshape(-1, width, words.shape[1]).swapaxes(1, 2))

    def _add(self, bytes: Array) -> int:
        first = sum(words.shape[1] for words in self._words)
        self._words.append(_padded(bytes, 1, 4).view(np.int32))
        return first


def _zero_points(parts: _Parts, zeros: Array, bits: int, least: int) -> Part | int:
    numbers, block = _by_block(zeros)
    numbers = numbers.astype(np.float32)
    if not (numbers == np.clip(np.rint(numbers), least, least + 2**bits - 1)).all():
        return parts.floats(numbers, block)
    if (numbers == numbers[0, 0]).all():
        return int(numbers[0, 0])
    return parts.integers(numbers.astype(np.int16), bits, least, block)


def _by_block(matrix: Array) -> tuple[Array, int]:
    """One number for each block, and the longest blocks within which no column changes."""
    distinct = without_repeats(matrix).view(f"u{matrix.itemsize}")
    changes = np.flatnonzero((distinct[:, 1:] != distinct[:, :-1]).any(axis=0)) + 1
    block = int(np.gcd.reduce(changes)) if changes.size else matrix.shape[1]
    return matrix[:, ::block], block


def _padded(matrix: Array, axis: int, multiple: int) -> Array:
    missing = -matrix.shape[axis] % multiple
    return np.pad(matrix, [(0, missing * (each == axis)) for each in (0, 1)]) if missing else matrix
