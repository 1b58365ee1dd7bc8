"""A constant's elements as bits."""

import mmap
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
    result = zlib.crc32(raw_bytes(data))
    release_pages(data)
    return result


def release_pages(data: Array) -> None:
    """If `data` views a mapped file, stop holding the file in memory. It is read again when used.

    One pass over a model's weights then needs the memory of one tensor, not of all.
    """
    owner: object = data
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    # A writable map may hold changes that exist nowhere else.
    if isinstance(owner, mmap.mmap) and memoryview(owner).readonly and hasattr(owner, "madvise"):
        owner.madvise(mmap.MADV_DONTNEED)
