"""Numbers and hexadecimal blobs to arrays. A wrong literal raises `ValueError`."""

import math
import re
from collections.abc import Iterator

import numpy as np

from tosaspv.importers.elements import packed_size, unpack
from tosaspv.ir import Array, DType, Ints, TensorType

_COMMENT = re.compile(rb"//[^\r\n]*")
_HEX = re.compile(rb"0x[0-9A-Fa-f]+")
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b"[],"))
_CHUNK = re.compile(rb"(?s)(.{1,1000000}[^,]*),?")


def from_text(text: bytes, type: TensorType) -> Array:
    """Nested lists of numbers, or one number that fills the tensor."""
    text = _COMMENT.sub(b"", text)
    structure = text.translate(None, _ALL_BUT_STRUCTURE)
    if type.size == 0 and not text.strip(b"[], \t\r\n"):
        return np.zeros(type.shape, type.dtype.numpy)
    count = structure.count(b",") + 1
    if structure and (count != type.size or structure != _structure_of(type.shape)):
        raise ValueError(f"its {count} values are not nested as the shape {list(type.shape)}")
    numbers = np.concatenate([_numbers(chunk, type.dtype) for chunk in _chunks(text)])
    if numbers.size != count:
        raise ValueError("a value is missing")
    return numbers.reshape(type.shape) if structure else np.broadcast_to(numbers[0], type.shape)


def from_bytes(data: memoryview, type: TensorType) -> Array:
    """All the elements, or one that fills the tensor.

    MLIR has stored booleans both as bits and as bytes, and producers differ on whether int4 and
    int48 are packed. The length tells which was meant.
    """
    dtype, shape = type
    if len(data) == type.nbytes and dtype in (DType.INT4, DType.INT48):
        return _wrapped(np.frombuffer(data, dtype.numpy), dtype).reshape(shape)
    if len(data) == packed_size(type):
        return unpack(data, type)
    if dtype is DType.BOOL and len(data) == math.ceil(type.size / 8):
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=type.size, bitorder="little")
        return bits.view(np.bool_).reshape(shape)
    if len(data) == packed_size(TensorType(dtype, ())):
        return np.broadcast_to(unpack(data, TensorType(dtype, ())), shape)
    raise ValueError(f"it has {len(data)} bytes, not {packed_size(type)}")


def _structure_of(shape: Ints) -> bytes:
    structure = b""
    for size in reversed(shape):
        structure = b"[" + (structure + b",") * (size - 1) + structure + b"]"
    return structure


def _chunks(text: bytes) -> Iterator[bytes]:
    """Whole numbers, a megabyte at a time, as each is an object until its chunk is converted."""
    for chunk in _CHUNK.finditer(text or b" "):
        yield chunk[1].translate(bytes.maketrans(b"[]", b"  "))


def _numbers(text: bytes, dtype: DType) -> Array:
    if dtype is DType.BOOL:
        text = text.replace(b"true", b"1").replace(b"false", b"0")
    words = _HEX.sub(lambda found: _decimal(found[0], dtype), text).split(b",")
    try:
        numbers = np.array(words, object).astype(np.float64 if dtype.is_float else np.int64)
    except (ValueError, OverflowError):
        kind = "a number" if dtype.is_float else "a 64-bit integer"
        raise ValueError(f"a value is not {kind}") from None
    if dtype.is_float:
        with np.errstate(all="ignore"):
            return numbers.astype(dtype.numpy)
    # A signless integer may be written in its signed or its unsigned range.
    for extreme in (int(numbers.min()), int(numbers.max())):
        if not dtype.range[0] <= extreme < 2**dtype.bits:
            raise ValueError(f"{extreme} does not fit {dtype}")
    return _wrapped(numbers, dtype)


def _decimal(hexadecimal: bytes, dtype: DType) -> bytes:
    """For a float type, a hexadecimal literal gives the bits."""
    bits = int(hexadecimal, 16)
    if bits >> dtype.bits:
        raise ValueError(f"{hexadecimal[:20].decode()} does not fit {dtype}")
    data = memoryview(bits.to_bytes(8, "little"))
    element = unpack(data, TensorType(dtype, ()))
    return repr(float(element) if dtype.is_float else int(element)).encode()


def _wrapped(integers: Array, dtype: DType) -> Array:
    """The low bits that `dtype` holds, with their sign extended."""
    spare_bits = 8 * integers.itemsize - dtype.bits
    extended: Array = (integers << spare_bits) >> spare_bits
    return extended.astype(dtype.numpy)
