"""A model's protobuf, parsed without its weights, which stay where they are in the file's bytes.

A protobuf parser copies all that it reads. So each large tensor is first rewritten as external
data, whose location is the model's own file.
"""

import uuid
from collections.abc import Iterator
from typing import NamedTuple

from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import ModelProto, TensorProto

from tosaspv.ir import FormatError
from tosaspv.support.limits import MAX_NESTING

OWN_FILE = uuid.uuid4().hex
"""The location of data in the model's own file. No file can name it, so no tensors overlap."""

_LEAST_MAPPED_BYTES = 2**12
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}

# The fields that lead to tensors, by their numbers in onnx.proto.
_HOLDS = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": {4: "elements", 9: "elements"},  # Packed float_data is laid out as raw_data is.
}


class _Field(NamedTuple):
    number: int
    start: int
    content: int
    """Where its bytes begin, after its number and length."""
    end: int


def parse_model(data: memoryview, file: str) -> ModelProto:
    model = ModelProto()
    try:
        model.ParseFromString(_without_weights(data, "model", 0, len(data), depth=0))
    except DecodeError as damage:
        raise FormatError(f"{file}: truncated or damaged ONNX model: {damage}") from None
    return model


def text(field: str | bytes) -> str:
    """Protobuf gives a string that is not UTF-8 as bytes."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


def _without_weights(data: memoryview, kind: str, start: int, end: int, depth: int) -> bytes:
    if depth > 2 * MAX_NESTING:
        raise DecodeError("its graphs are nested too deeply")
    parts: list[bytes | memoryview] = []
    copied_to, references = start, []
    for field in _fields(data, start, end):
        held = _HOLDS[kind].get(field.number)
        if held is None or field.end - field.content < _LEAST_MAPPED_BYTES:
            continue
        parts.append(data[copied_to : field.start])
        copied_to = field.end
        if held == "elements":
            references = [_reference_to(field)]
        else:
            content = _without_weights(data, held, field.content, field.end, depth + 1)
            key = field.number << 3 | _LENGTH_DELIMITED
            parts += [_encoded(key), _encoded(len(content)), content]
    # The last of a field counts, and a tensor may state its data_location after its data.
    return b"".join([*parts, data[copied_to:end], *references])


def _reference_to(field: _Field) -> bytes:
    reference = TensorProto(data_location=TensorProto.EXTERNAL)
    entries = {"location": OWN_FILE, "offset": field.content, "length": field.end - field.content}
    for key, value in entries.items():
        reference.external_data.add(key=key, value=str(value))
    return bytes(reference.SerializeToString())


def _fields(data: memoryview, start: int, end: int) -> Iterator[_Field]:
    while start < end:
        key, content = _varint(data, start, end)
        number, wire_type = key >> 3, key & 7
        if number and wire_type == _VARINT:
            _, after = _varint(data, content, end)
        elif number and wire_type == _LENGTH_DELIMITED:
            length, content = _varint(data, content, end)
            after = content + length
        elif number and wire_type in _FIXED_BYTES:
            after = content + _FIXED_BYTES[wire_type]
        else:
            raise DecodeError(f"no field begins at byte {start}")
        if after > end:
            raise DecodeError(f"the field at byte {start} runs {after - end:,} bytes past the end")
        yield _Field(number, start, content, after)
        start = after


def _varint(data: memoryview, start: int, end: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for count, byte in enumerate(data[start : min(start + 10, end)]):
        number |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return number, start + count + 1
    raise DecodeError(f"the number at byte {start} has no end")


def _encoded(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
