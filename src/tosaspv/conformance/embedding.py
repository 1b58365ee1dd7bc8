"""Putting constants into a flatbuffer that was generated without them.

Such a file gives each an empty `data`, and lists it among the inputs. A flatbuffer's pointers lead
forward, so the data can follow the file, and nothing else has to move.
"""

import struct
from collections.abc import Collection, Mapping

import numpy as np

from tosaspv.importers.flatbuffer.reader import entry_block
from tosaspv.ir import Array, DType, FormatError
from tosaspv.serializer.tosa_schema import DTYPES, BlockField, TensorField
from tosaspv.support.flatbuffer_tables import Buffer, Damage, Table

_WORD = struct.Struct("<I")
_ALIGNMENT = 8


def with_constants(flatbuffer: bytes, file: str, constants: Mapping[str, Array]) -> bytearray:
    result = bytearray(flatbuffer)
    try:
        _, block = entry_block(Buffer(memoryview(flatbuffer)).table(0))
        for tensor in block.tables(BlockField.TENSORS):
            if (name := tensor.string(TensorField.NAME)) in constants:
                _append_data(result, tensor, constants[name])
        _remove_inputs(result, block, constants)
    except Damage as damage:
        raise FormatError(f"{file}: cannot be given its constants: {damage}") from None
    return result


def _append_data(file: bytearray, tensor: Table, data: Array) -> None:
    if not (pointer := tensor.position(TensorField.DATA)):
        raise Damage(f"tensor {tensor.string(TensorField.NAME)!r} has no field for its data")
    packed = _packed(data.ravel(), DTYPES.get(tensor.int32(TensorField.TYPE)))
    file += bytes(-(len(file) + _WORD.size) % _ALIGNMENT)
    _WORD.pack_into(file, pointer, len(file) - pointer)
    file += _WORD.pack(len(packed)) + packed


def _remove_inputs(file: bytearray, block: Table, names: Collection[str]) -> None:
    pointers = block.pointers(BlockField.INPUTS)
    kept = [
        pointer + _WORD.unpack_from(file, pointer)[0]
        for pointer in pointers
        if block.buffer.string(pointer) not in names
    ]
    for pointer, string in zip(pointers, kept, strict=False):
        _WORD.pack_into(file, pointer, string - pointer)
    if pointers:
        _WORD.pack_into(file, pointers.start - _WORD.size, len(kept))


def _packed(elements: Array, dtype: DType | None) -> bytes:
    if dtype is DType.INT48:
        return elements.astype("<i8").view(np.uint8).reshape(-1, 8)[:, :6].tobytes()
    if dtype is DType.INT4:
        nibbles = np.pad(elements.astype(np.uint8) & 15, (0, elements.size % 2))
        pairs: Array = nibbles[::2] | (nibbles[1::2] << 4)
        return pairs.astype(np.uint8).tobytes()
    return elements.tobytes()
