"""Numbers and hexadecimal blobs to arrays. A wrong literal raises `ValueError`."""

import math
import re
from collections.abc import Iterator

import numpy as np

from tosaspv.importers.stored_bytes import Storage
from tosaspv.ir import Array, Ints

_COMMENT = re.compile(rb"//[^\r\n]*")
_HEX = re.compile(rb"0x[0-9A-Fa-f]+")
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b"[],"))
_BRACKETS_TO_SPACES = bytes.maketrans(b"[]", b"  ")
_CHUNK = re.compile(rb"(?s)(.{1,1000000}[^,]*),?")


def from_text(text: bytes, storage: Storage) -> Array:
    """Nested lists of numbers, or one number that fills the tensor."""
    shape = storage.shape
    text = _COMMENT.sub(b"", text)
    if storage.size == 0 and not text.strip(b"[], \t\r\n"):
        return np.zeros(shape, storage.numpy)
    structure = text.translate(None, _ALL_BUT_STRUCTURE)
    count = structure.count(b",") + 1
    if structure and (count != storage.size or structure != _structure_of(shape)):
        raise ValueError(f"its {count} values are not nested as the shape {list(shape)}")
    numbers = np.concatenate([_numbers(chunk, storage.element) for chunk in _chunks(text)])
    return numbers.reshape(shape) if structure else np.broadcast_to(numbers[0], shape)


def from_bytes(data: memoryview, storage: Storage) -> Array:
    """All the elements, or one that fills the tensor.

    MLIR has stored booleans both as bits and as bytes, and producers differ on whether int4 and
    int48 are packed. The length tells which was meant.
    """
    numpy, bits, shape = storage
    if bits in (4, 48) and len(data) == storage.size * numpy.itemsize:
        return _wrapped(np.frombuffer(data, numpy), storage).reshape(shape)
    if len(data) == storage.packed_bytes:
        return storage.unpack(data)
    if bits == 1 and len(data) == math.ceil(storage.size / 8):
        flags = np.unpackbits(np.frombuffer(data, np.uint8), count=storage.size, bitorder="little")
        return flags.view(np.bool_).reshape(shape)
    if len(data) == storage.element.packed_bytes:
        return np.broadcast_to(storage.element.unpack(data), shape)
    raise ValueError(f"it has {len(data)} bytes, not {storage.packed_bytes}")


def _structure_of(shape: Ints) -> bytes:
    """The brackets and commas of a tensor's nested lists."""
    structure = b""
    for size in reversed(shape):
        structure = b"[" + (structure + b",") * (size - 1) + structure + b"]"
    return structure


def _chunks(text: bytes) -> Iterator[bytes]:
    """Whole numbers, a megabyte at a time, as each is an object until its chunk is converted."""
    for chunk in _CHUNK.finditer(text.strip() or b" "):
        yield chunk[1].translate(_BRACKETS_TO_SPACES)


def _numbers(text: bytes, element: Storage) -> Array:
    if element.bits == 1:
        text = text.replace(b"true", b"1").replace(b"false", b"0")
    words = _HEX.sub(lambda found: _decimal(found[0], element), text).split(b",")
    try:
        numbers = np.array(words, object).astype(np.float64 if element.is_float else np.int64)
    except (ValueError, OverflowError):
        kind = "a number" if element.is_float else "a 64-bit integer"
        raise ValueError(f"a value is not {kind}") from None
    if element.is_float:
        with np.errstate(all="ignore"):
            floats = numbers.astype(element.numpy)
        # In decimal a NaN has lost its sign and its payload.
        written = text.split(b",") if b"0x" in text else []
        for place in np.flatnonzero(np.isnan(numbers[: len(written)])):
            if found := _HEX.fullmatch(written[place].strip()):
                floats.view(f"u{floats.itemsize}")[place] = int(found[0], 16)
        return floats
    # A signless integer may be written in its signed or its unsigned range.
    for extreme in (int(numbers.min()), int(numbers.max())):
        if not -(2 ** (element.bits - 1)) <= extreme < 2**element.bits:
            raise ValueError(f"{extreme} does not fit {element.bits} bits")
    return _wrapped(numbers, element)


def _decimal(hexadecimal: bytes, element: Storage) -> bytes:
    """For a float type, a hexadecimal literal gives the bits."""
    bits = int(hexadecimal, 16)
    if bits >> element.bits:
        raise ValueError(f"{hexadecimal[:20].decode()} does not fit {element.bits} bits")
    if not element.is_float:
        return str(bits).encode()
    return repr(float(element.unpack(bits.to_bytes(8, "little")))).encode()


def _wrapped(integers: Array, element: Storage) -> Array:
    """The low bits that an element holds, with their sign extended."""
    spare_bits = 8 * integers.itemsize - element.bits
    extended: Array = (integers << spare_bits) >> spare_bits
    return extended.astype(element.numpy)
