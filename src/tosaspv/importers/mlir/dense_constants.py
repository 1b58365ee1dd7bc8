"""Constant tensors, decoded when they are used: a resource comes after the code that names it."""

import binascii
import functools
from collections.abc import Callable
from dataclasses import dataclass

from tosaspv.importers.mlir import literals
from tosaspv.importers.mlir.syntax import STORAGES, Type
from tosaspv.importers.stored_bytes import Storage
from tosaspv.ir import UNKNOWN, Array, FormatError, Location, UnsupportedError
from tosaspv.support.file_contents import discard
from tosaspv.support.limits import MAX_TENSOR_BYTES

_ALIGNMENT_BYTES = 4
"""A resource begins with its alignment."""


@dataclass(eq=False)
class Dense:
    """A `dense<...>` or `dense_resource<...>` attribute."""

    type: Type
    location: Location
    decode: Callable[[Storage], Array]

    @functools.cached_property
    def array(self) -> Array:
        """The elements. `index` is int64 here, and unsigned elements keep their bits."""
        shape = self.type.shape
        if shape is None or UNKNOWN in shape or not self.type.is_tensor:
            raise FormatError(f"{self.location}: a constant cannot have the type {self.type}")
        element = STORAGES.get(self.type.element)
        if element is None:
            raise self.type.unsupported(self.location)
        storage = element._replace(shape=shape)
        if storage.size * storage.numpy.itemsize > MAX_TENSOR_BYTES:
            limit = f"the limit of {MAX_TENSOR_BYTES} bytes"
            raise UnsupportedError(f"{self.location}: a constant {self.type} is over {limit}")
        try:
            return self.decode(storage)
        except ValueError as error:
            raise FormatError(f"{self.location}: constant {self.type}: {error}") from None


class Resources:
    """The blobs at the end of a file, each decoded at most once."""

    def __init__(self) -> None:
        self.texts: dict[str, memoryview] = {}
        self._blobs: dict[str, memoryview] = {}
        self._arrays: dict[tuple[str, Storage], Array] = {}

    def decode(self, key: str, storage: Storage) -> Array:
        if key == "__elided__":
            raise ValueError("its data was left out when it was printed; export it without eliding")
        if key not in self.texts:
            raise ValueError(f"the file has no resource {key!r}; it may be cut short")
        flat = storage._replace(shape=(storage.size,))
        if key not in self._blobs:
            self._blobs[key] = _unhexed(self.texts[key])[_ALIGNMENT_BYTES:]
        if (key, flat) not in self._arrays:
            self._arrays[key, flat] = literals.from_bytes(self._blobs[key], flat)
        return self._arrays[key, flat].reshape(storage.shape)


def decode_hex(text: memoryview, storage: Storage) -> Array:
    return literals.from_bytes(_unhexed(text), storage)


def decode_numbers(text: memoryview, storage: Storage) -> Array:
    return literals.from_text(bytes(text), storage)


def _unhexed(digits: memoryview) -> memoryview:
    try:
        data = binascii.unhexlify(digits)
    except binascii.Error:
        raise ValueError("its string is not pairs of hexadecimal digits") from None
    discard(digits)  # The text is twice the size of the weights that replace it.
    return memoryview(data)
