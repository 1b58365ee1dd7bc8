"""Arrays from the little-endian bytes in which files store constants."""

import math
from typing import Any, NamedTuple

import numpy as np

from tosaspv.ir import Array, DType, Ints


class Storage(NamedTuple):
    """How a tensor is stored. Unlike a `TensorType`, it can describe 64-bit floats."""

    numpy: np.dtype[Any]
    bits: int
    shape: Ints = ()

    @staticmethod
    def of(dtype: DType, shape: Ints = ()) -> "Storage":
        return Storage(dtype.numpy, dtype.bits, shape)

    @property
    def is_float(self) -> bool:
        return self.numpy.kind not in "bi"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def packed_bytes(self) -> int:
        """With a boolean in one byte, int4 packed two a byte, and int48 in six."""
        return self.size if self.bits == 1 else (self.size * self.bits + 7) // 8

    @property
    def element(self) -> "Storage":
        return Storage(self.numpy, self.bits)

    def unpack(self, data: bytes | memoryview) -> Array:
        """The tensor in the first `packed_bytes`: a view of them, unless its type is packed."""
        raw = np.frombuffer(data, np.uint8, self.packed_bytes)
        elements: Array
        if self.bits == 1:
            elements = raw != 0
        elif self.bits == 4:
            # Each nibble is moved to the top of a byte, so that shifting back extends its sign.
            elements = np.stack([raw << 4, raw], axis=1).view(np.int8).ravel()[: self.size] >> 4
        elif self.bits == 48:
            elements = np.pad(raw.reshape(-1, 6), ((0, 0), (2, 0))).view(np.int64) >> 16
        else:
            elements = raw.view(self.numpy)
        return elements.reshape(self.shape)
