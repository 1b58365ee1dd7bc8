"""A file's bytes, read into memory. Nothing that later happens to the file changes them.

Weights are views of those bytes, and so are never copied again.
"""

import contextlib
import mmap
import os
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path

import numpy as np

from tosaspv.support.aliases import Array
from tosaspv.support.atomic import note_input
from tosaspv.support.errors import FileError

_LEAST_DISCARDABLE_BYTES = 2**20


class _Contents(mmap.mmap):
    """Unlike `bytes`, it can give back a part of its memory."""


def contents_of(path: Path) -> memoryview:
    """Read it once for each reader, as one may `discard` what it has converted."""
    with opened(path) as file:
        return span_of(file, os.fstat(file.fileno()).st_size or -1)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[BufferedReader]:
    note_input(path)
    try:
        with path.open("rb") as file:
            yield file
    except IsADirectoryError:
        raise FileError(f"{path}: this is a folder; name the model file in it") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FileError(f"{path}: cannot be read: {reason}") from None


def span_of(file: BufferedReader, length: int) -> memoryview:
    """At most the next `length` bytes or, with -1, all that a pipe gives."""
    if length < _LEAST_DISCARDABLE_BYTES:
        return memoryview(file.read(length))
    contents = _Contents(-1, length, access=mmap.ACCESS_COPY)
    with contextlib.suppress(AttributeError, OSError):  # Linux fills large pages twice as fast.
        contents.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(contents)[: file.readinto(contents)].toreadonly()


def discard(part: memoryview) -> None:
    """Free some of a file's bytes, which have been converted and will never be read again."""
    contents = part.obj
    if isinstance(contents, _Contents) and hasattr(contents, "madvise"):
        start, whole = (np.frombuffer(each, np.uint8).ctypes.data for each in (part, contents))
        skipped = -start % mmap.PAGESIZE
        if (pages := (len(part) - skipped) // mmap.PAGESIZE) > 0:
            contents.madvise(mmap.MADV_DONTNEED, start - whole + skipped, pages * mmap.PAGESIZE)


def can_change(data: Array) -> bool:
    """A view that is read-only may be of an array that is not, or of a mapped file."""
    owner: object = data
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return data.flags.writeable or not isinstance(owner, bytes | _Contents)
