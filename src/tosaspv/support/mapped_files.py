"""A file's bytes, mapped so that weights are never copied."""

import mmap
import os
from pathlib import Path

import numpy as np

from tosaspv.support.aliases import Array
from tosaspv.support.atomic import note_input
from tosaspv.support.errors import FileError

_LEAST_MAPPED_BYTES = 2**20
"""A smaller file is copied, so that its graph holds no descriptor and outlives any overwriting."""


def contents_of(path: Path) -> memoryview:
    note_input(path)
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size < _LEAST_MAPPED_BYTES:
                return memoryview(file.read())
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except IsADirectoryError:
        raise FileError(f"{path}: this is a folder; name the model file in it") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FileError(f"{path}: cannot be read: {reason}") from None


def release_pages(data: Array | memoryview) -> None:
    """If `data` views a mapped file, stop holding the file in memory. It is read again when used.

    One pass over a model's weights then needs the memory of one tensor, not of all.
    """
    owner: object = data
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    # A writable map may hold changes that exist nowhere else.
    if isinstance(owner, mmap.mmap) and memoryview(owner).readonly and hasattr(owner, "madvise"):
        owner.madvise(mmap.MADV_DONTNEED)
