"""A constant's elements as bits."""

import zlib

import numpy as np

from tosaspv.ir import Array


def as_bits(data: Array) -> Array:
    """A view as unsigned integers, in which NaN equals itself and -0.0 is not 0.0."""
    return data.view(f"u{data.itemsize}")


def raw_bytes(data: Array) -> memoryview:
    """The elements in row-major order, copied only if they do not lie that way."""
    return np.ascontiguousarray(data).reshape(-1).view(np.uint8).data


def checksum(data: Array) -> int:
    return zlib.crc32(raw_bytes(data))
