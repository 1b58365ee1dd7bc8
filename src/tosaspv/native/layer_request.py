"""What the layer asks the compiler for, as c/layer/request.c writes it.

A number has 64 bits. Bytes follow their count, and are padded to a multiple of 8.
"""

from typing import NamedTuple

import numpy as np

from tosaspv.ir import Array, TensorType
from tosaspv.ir.interface import Binding
from tosaspv.serializer.vulkan_formats import DTYPES

_NUMBER_BYTES = 8


class Request(NamedTuple):
    code: bytes
    entry_point: str
    specialization: dict[int, bytes]
    """The bytes of each value, by SpecId."""
    resources: dict[tuple[Binding, int], TensorType]
    """By their binding and their element of its array."""
    constants: dict[int, Array]
    """By GraphConstantID."""


def read_request(data: bytes) -> Request:
    fields = _Fields(data)
    code, entry_point = bytes(fields.bytes()), str(fields.bytes(), errors="replace")
    values = {fields.number(): bytes(fields.bytes()) for _ in range(fields.number())}
    resources = {
        (Binding(fields.number(), fields.number()), fields.number()): fields.type()
        for _ in range(fields.number())
    }
    constants = {fields.number(): fields.constant() for _ in range(fields.number())}
    return Request(code, entry_point, values, resources, constants)


class _Fields:
    def __init__(self, data: bytes) -> None:
        self._rest = memoryview(data)

    def number(self) -> int:
        return int.from_bytes(self._take(_NUMBER_BYTES), "little")

    def bytes(self) -> memoryview:
        return self._take(self.number())

    def type(self) -> TensorType:
        return TensorType(DTYPES[self.number()], tuple(self.bytes().cast("q")))

    def constant(self) -> Array:
        """Integers are unsigned, which a module takes for any type of their size."""
        dtype, shape = self.type()
        element = dtype.numpy if dtype.is_float else np.dtype(f"u{dtype.numpy.itemsize}")
        strides = tuple(self.bytes().cast("q"))
        return np.asarray(np.ndarray(shape, element, self.bytes(), strides=strides), order="C")

    def _take(self, size: int) -> memoryview:
        taken, self._rest = self._rest[:size], self._rest[size + -size % _NUMBER_BYTES :]
        return taken
