"""Flatbuffer tables, read by field number, from bytes that may be damaged."""

import struct
from collections.abc import Iterator

import flatbuffers
from flatbuffers import packer

from tosaspv.support.aliases import Ints
from tosaspv.support.allowance import Allowance

_WORD = 4
_OUTSIDE = "an offset points outside the file"


class Damage(Exception):
    """The bytes are not a flatbuffer of the expected schema."""


class Buffer:
    """A whole file.

    Many offsets may point at the same bytes, so a small file can describe endless content. What is
    read is therefore charged against a multiple of the file's size.
    """

    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._allowance = Allowance(len(data), besides=0)
        self._strings: dict[int, str] = {}
        self.offsets: dict[int, dict[int, int]] = {}
        """Of each field met so far, by vtable. Tables of one kind share a few vtables."""

    def number(self, layout: struct.Struct, position: int) -> int:
        if not 0 <= position <= len(self.data) - layout.size:
            raise Damage(_OUTSIDE)
        number: int = layout.unpack_from(self.data, position)[0]
        return number

    def span(self, start: int, length: int) -> memoryview:
        if start + length > len(self.data):
            raise Damage(f"{length} bytes at offset {start} run past the end of the file")
        self._allowance.spend(length, Damage)
        return self.data[start : start + length]

    def table(self, pointer: int) -> "Table":
        return Table(self, self._follow(pointer))

    def vector(self, pointer: int, item_bytes: int) -> tuple[int, memoryview]:
        """Where the items start, and their bytes."""
        position = self._follow(pointer)
        count = self.number(packer.uoffset, position)
        return position + _WORD, self.span(position + _WORD, count * item_bytes)

    def string(self, pointer: int) -> str:
        position = self._follow(pointer)
        if position not in self._strings:
            self._strings[position] = str(self.vector(pointer, 1)[1], "utf-8", "backslashreplace")
        return self._strings[position]

    def _follow(self, pointer: int) -> int:
        return pointer + self.number(packer.uoffset, pointer)


class Table:
    """A field that is absent reads as zero, or as empty."""

    def __init__(self, buffer: Buffer, position: int) -> None:
        self.buffer = buffer
        self._start = position
        vtable = position - buffer.number(packer.soffset, position)
        self._vtable = vtable
        self._offsets = buffer.offsets.setdefault(vtable, {})

    def field_count(self) -> int:
        """One more than the number of the last field that is present."""
        slots = self.buffer.number(packer.voffset, self._vtable) // 2 - 2
        return next((count for count in range(slots, 0, -1) if self.position(count - 1)), 0)

    def int32(self, field: int, default: int = 0) -> int:
        return self._scalar(field, packer.int32, default)

    def uint64(self, field: int) -> int:
        return self._scalar(field, packer.uint64, 0)

    def byte(self, field: int, default: int = 0) -> int:
        return self._scalar(field, packer.uint8, default)

    def float32(self, field: int) -> float:
        return self._scalar(field, packer.float32, 0)

    def string(self, field: int) -> str:
        pointer = self.position(field)
        return self.buffer.string(pointer) if pointer else ""

    def table(self, field: int) -> "Table | None":
        pointer = self.position(field)
        return self.buffer.table(pointer) if pointer else None

    def bytes(self, field: int, item_bytes: int = 1) -> memoryview:
        return self._vector(field, item_bytes)[1]

    def int32s(self, field: int) -> Ints:
        return tuple(self.bytes(field, _WORD).cast("i"))

    def strings(self, field: int) -> list[str]:
        return [self.buffer.string(pointer) for pointer in self.pointers(field)]

    def tables(self, field: int) -> Iterator["Table"]:
        return map(self.buffer.table, self.pointers(field))

    def position(self, field: int) -> int:
        """Where the field is in the file, or 0 if it is absent."""
        if field not in self._offsets:
            slot = 4 + 2 * field  # A vtable holds two sizes, and then two bytes a field.
            try:
                self._offsets[field] = flatbuffers.Table(self.buffer.data, self._start).Offset(slot)
            except (struct.error, TypeError):
                raise Damage(_OUTSIDE) from None
        offset = self._offsets[field]
        return self._start + offset if offset else 0

    def _scalar(self, field: int, layout: struct.Struct, default: int) -> int:
        position = self.position(field)
        return self.buffer.number(layout, position) if position else default

    def _vector(self, field: int, item_bytes: int) -> tuple[int, memoryview]:
        pointer = self.position(field)
        return self.buffer.vector(pointer, item_bytes) if pointer else (0, memoryview(b""))

    def pointers(self, field: int) -> range:
        """Where each item of a vector of strings or tables is."""
        start, items = self._vector(field, _WORD)
        return range(start, start + len(items), _WORD)
