"""A model's tables and weights as one file, which `tosaspv_load` checks and reads.

It is a build product, and only a runtime of the same version reads it. All is little-endian:

| Bytes | Hold |
|---|---|
| 16 | `MAGIC` |
| 32 | the version of the tables, as text, and then zeros |
| 8 | the size of the tables |
| 8 | their CRC-32 |
| any | the tables: each record's fields in order, with a 32-bit count before a list or a string |
| to a multiple of 16 | zeros |
| the rest | the weights, whose size and CRC-32 are in the tables |
"""

import struct
import zlib
from collections.abc import Iterator
from typing import Any

from tosaspv.program.table_fields import Field, Form, fields_of, tables_version
from tosaspv.program.tables import Model

MAGIC = b"tosaspv program\0"
_HEADER = struct.Struct("<16s32sQQ")
_WEIGHTS_ALIGNMENT = 16
_COUNT = struct.Struct("<I")
_FORMATS = {
    "bool": "<I",
    "uint32_t": "<I",
    "int32_t": "<i",
    "uint64_t": "<Q",
    "int64_t": "<q",
    "double": "<d",
}


def before_the_weights(model: Model) -> bytes:
    encoded = b"".join(_encoded(model))
    header = _HEADER.pack(MAGIC, tables_version().encode(), len(encoded), zlib.crc32(encoded))
    return header + encoded + bytes(-len(encoded) % _WEIGHTS_ALIGNMENT)


def _encoded(record: Any) -> Iterator[bytes]:
    for field, value in zip(fields_of(record.__class__), record, strict=True):
        elements = value if field.form is Form.LIST else [] if value is None else [value]
        if field.form is not Form.ONE:
            yield _COUNT.pack(len(elements))
        for element in elements:
            yield from _encoded(element) if field.record else [_plain(field, element)]


def _plain(field: Field, value: Any) -> bytes:
    if isinstance(value, str):
        text = value.encode(errors="replace")
        return _COUNT.pack(len(text)) + text
    return struct.pack(_FORMATS[field.c_type], value)
