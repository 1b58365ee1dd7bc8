"""MLIR bytecode with each `!quant` type replaced by its storage type.

`tosa-opt` lacks that dialect. An entry of the table of types may be text, so each is overwritten
where it lies, and nothing else in the file moves.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

_STRINGS, _DIALECTS, _ENTRIES, _ENTRY_SIZES = range(4)
"""The sections that matter here."""
_MAGIC_BYTES = 4
_IS_ALIGNED = 0x80
_WITH_STORAGE = (1, 2, 4, 5, 6)
"""The codes of the quantized types that begin with flags and a storage type."""
_INTEGER_TYPE = 0


class _Cursor:
    def __init__(self, data: bytearray, position: int) -> None:
        self.data, self.position = data, position

    def number(self) -> int:
        """The first byte's trailing zeros count the further bytes. If it is 0, eight follow."""
        first, start = self.data[self.position], self.position
        length = (first & -first).bit_length() or 9
        self.position += length
        return int.from_bytes(self.data[start : self.position], "little") >> min(length, 8)

    def section(self) -> tuple[int, int]:
        """Passes one, and returns its kind and where its content starts."""
        kind = self.data[self.position]
        self.position += 1
        length = self.number()
        if kind & _IS_ALIGNED:
            alignment = self.number()
            self.position += -self.position % alignment
        self.position += length
        return kind & ~_IS_ALIGNED, self.position - length


class _Entry(NamedTuple):
    dialect: bytearray
    start: int
    size: int
    flag: int | None
    """Where its size is, whose lowest bit says that it is not text. None if it is text."""


def without_quantized_types(bytecode: memoryview) -> memoryview | None:
    """None if it has none, or is too damaged to say, which is for `tosa-opt` to report."""
    data = bytearray(bytecode)
    with contextlib.suppress(IndexError, KeyError, ValueError, ZeroDivisionError):
        types = _types(data)
        quantized = [each for each in types if each.dialect == b"quant" and each.flag]
        for entry in quantized:
            _overwrite(data, entry, _storage(data, entry, types))
        return memoryview(data) if quantized else None
    return None


def _types(data: bytearray) -> list[_Entry]:
    cursor = _Cursor(data, _MAGIC_BYTES)
    version = cursor.number()
    cursor.position = data.index(0, cursor.position) + 1  # The producer's name.
    starts = {}
    while cursor.position < len(data):
        kind, starts[kind] = cursor.section()
    strings = _strings(_Cursor(data, starts[_STRINGS]))
    dialects = [strings[at] for at in _dialect_names(_Cursor(data, starts[_DIALECTS]), version)]
    cursor.position, start = starts[_ENTRY_SIZES], starts[_ENTRIES]
    attribute_count, type_count = cursor.number(), cursor.number()
    entries: list[_Entry] = []
    while len(entries) < attribute_count + type_count:
        dialect = dialects[cursor.number()]
        for _ in range(cursor.number()):
            place = cursor.position
            size, is_encoded = divmod(cursor.number(), 2)
            entries.append(_Entry(dialect, start, size, place if is_encoded else None))
            start += size
    return entries[attribute_count:]


def _strings(cursor: _Cursor) -> list[bytearray]:
    """Their sizes come first, in reverse. Only a dialect's name is wanted, so each is cut short."""
    sizes = [cursor.number() for _ in range(cursor.number())]
    strings = []
    for size in reversed(sizes):
        strings.append(cursor.data[cursor.position : cursor.position + min(size - 1, 32)])
        cursor.position += size
    return strings


def _dialect_names(cursor: _Cursor, version: int) -> Iterator[int]:
    for _ in range(cursor.number()):
        name, has_version = divmod(cursor.number(), 2) if version else (cursor.number(), 0)
        if has_version:
            cursor.section()
        yield name


def _storage(data: bytearray, entry: _Entry, types: list[_Entry]) -> bytes:
    cursor = _Cursor(data, entry.start)
    code, flags, storage = cursor.number(), cursor.number(), types[cursor.number()]
    cursor.position = storage.start
    if code not in _WITH_STORAGE or cursor.number() != _INTEGER_TYPE:
        raise ValueError("it has no integer storage")
    return b"%bi%d" % (b"" if flags & 1 else b"u", cursor.number() >> 2)


def _overwrite(data: bytearray, entry: _Entry, text: bytes) -> None:
    if not entry.flag or not len(text) < entry.size <= len(data) - entry.start:
        raise ValueError("it is cut short")
    data[entry.start : entry.start + entry.size] = text.ljust(entry.size - 1) + b"\0"
    first = data[entry.flag]
    data[entry.flag] = first & ~((first & -first) << 1)
