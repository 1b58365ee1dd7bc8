"""Constant tensors, decoded when they are used: a resource comes after the code that names it."""

import binascii
import functools
from collections.abc import Callable
from dataclasses import dataclass

from tosaspv.importers.mlir import literals
from tosaspv.importers.mlir.syntax import Type
from tosaspv.ir import UNKNOWN, Array, DType, FormatError, Location, TensorType, UnsupportedError
from tosaspv.ir.limits import MAX_TENSOR_BYTES

_ALIGNMENT_BYTES = 4
"""A resource begins with its alignment."""


@dataclass(eq=False)
class Dense:
    """A `dense<...>` or `dense_resource<...>` attribute."""

    type: Type
    location: Location
    decode: Callable[[TensorType], Array]

    @functools.cached_property
    def array(self) -> Array:
        """The elements. `index` is int64 here, and unsigned elements keep their bits."""
        dtype, shape = self.type.declared(self.location)
        if shape is None or UNKNOWN in shape or not self.type.is_tensor:
            raise FormatError(f"{self.location}: a constant cannot have the type {self.type}")
        type = TensorType(DType.INT64 if self.type.element == "index" else dtype, shape)
        if type.nbytes > MAX_TENSOR_BYTES:
            limit = f"the limit of {MAX_TENSOR_BYTES} bytes"
            raise UnsupportedError(f"{self.location}: a constant {self.type} is over {limit}")
        try:
            return self.decode(type)
        except ValueError as error:
            raise FormatError(f"{self.location}: constant {self.type}: {error}") from None


class Resources:
    """The blobs at the end of a file, each decoded at most once."""

    def __init__(self) -> None:
        self.texts: dict[str, memoryview] = {}
        self._arrays: dict[tuple[str, DType, int], Array] = {}

    def decode(self, key: str, type: TensorType) -> Array:
        if key == "__elided__":
            raise ValueError("its data was left out when it was printed; export it without eliding")
        if key not in self.texts:
            raise ValueError(f"the file has no resource {key!r}; it may be cut short")
        use = (key, type.dtype, type.size)
        if use not in self._arrays:
            data = _unhexed(self.texts[key])[_ALIGNMENT_BYTES:]
            self._arrays[use] = literals.from_bytes(data, TensorType(type.dtype, (type.size,)))
        return self._arrays[use].reshape(type.shape)


def decode_hex(text: memoryview, type: TensorType) -> Array:
    return literals.from_bytes(_unhexed(text), type)


def decode_numbers(text: memoryview, type: TensorType) -> Array:
    return literals.from_text(bytes(text), type)


def _unhexed(text: memoryview) -> memoryview:
    try:
        if bytes(text[:2]) == b"0x":
            return memoryview(binascii.unhexlify(text[2:]))
    except binascii.Error:
        pass
    raise ValueError("its string is not 0x and then pairs of hexadecimal digits")
