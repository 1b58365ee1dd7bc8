"""Literals as 32-bit words, and back."""

import struct
from array import array
from collections.abc import Sequence

WORD_MASK = 0xFFFFFFFF
MAX_INSTRUCTION_WORDS = 0xFFFF


def words_to_bytes(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


def storable(text: str) -> str:
    """`text` with a question mark for what a C string of UTF-8 cannot hold."""
    return text.encode(errors="replace").decode().replace("\0", "?")


def string_words(text: str) -> tuple[int, ...]:
    """UTF-8 with a closing zero, padded to whole words."""
    encoded = storable(text).encode()
    count = len(encoded) // 4 + 1
    return struct.unpack(f"<{count}I", encoded.ljust(4 * count, b"\0"))


def split_string(words: "array[int]") -> "tuple[str, array[int]]":
    """The string that `words` begin with, and the words after it."""
    encoded = words_to_bytes(words).partition(b"\0")[0]
    return encoded.decode(errors="replace"), words[len(encoded) // 4 + 1 :]


def integer_words(value: int, bits: int) -> tuple[int, ...]:
    """`value` wrapped to `bits`, low word first."""
    value &= (1 << bits) - 1
    return (value & WORD_MASK, value >> 32) if bits == 64 else (value,)


def float_bits(value: float, bits: int) -> int:
    """The IEEE 754 encoding of `value`."""
    return int.from_bytes(struct.pack({16: "<e", 32: "<f", 64: "<d"}[bits], value), "little")
