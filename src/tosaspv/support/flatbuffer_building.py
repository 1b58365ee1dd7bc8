"""Nested Python values as a flatbuffer, with each table's fields given by number."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import flatbuffers
import numpy as np

Fields: TypeAlias = Mapping[Any, Any]
"""A table. An `int` takes 32 bits, a `bool` 8, and a numpy scalar its own size. An array is a
vector of scalars, a list holds strings or tables, and None leaves the field out."""

MOST_BYTES = 2**31 - 2**20
"""Offsets have 31 bits."""
_ALIGNMENT = 8
"""Of every vector of scalars, so that bytes can be viewed as any type."""


def flatbuffer(root: Fields, identifier: bytes | None = None, size_hint: int = 0) -> memoryview:
    builder = flatbuffers.Builder(1024 + size_hint)
    builder.Finish(_table(builder, root), identifier)
    return memoryview(builder.Bytes)[builder.Head() :]


def _table(builder: Any, fields: Fields) -> int:
    offsets = {
        number: _referenced(builder, value)
        for number, value in fields.items()
        if not isinstance(value, int | np.generic | None)
    }
    builder.StartObject(max(fields, default=-1) + 1)
    for number, value in fields.items():
        if number in offsets:
            builder.PrependUOffsetTRelativeSlot(number, offsets[number], 0)
        elif isinstance(value, bool | np.uint8):
            builder.PrependUint8Slot(number, int(value), None)
        elif isinstance(value, np.uint64):
            builder.PrependUint64Slot(number, int(value), None)
        elif value is not None:
            builder.PrependUint32Slot(number, int(value) % 2**32, None)
    return int(builder.EndObject())


def _referenced(builder: Any, value: Any) -> int:
    if isinstance(value, str | bytes):
        return int(builder.CreateSharedString(value))
    if isinstance(value, Mapping):
        return _table(builder, value)
    if isinstance(value, np.ndarray):
        builder.Prep(_ALIGNMENT, value.nbytes)
        return int(builder.CreateNumpyVector(value))
    items = [_referenced(builder, item) for item in value]
    builder.StartVector(4, len(items), 4)
    for item in reversed(items):
        builder.PrependUOffsetTRelative(item)
    return int(builder.EndVector())
