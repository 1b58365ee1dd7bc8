"""A file's bytes, mapped so that weights are never copied."""

import mmap
import os
from pathlib import Path

from tosaspv.ir.errors import FileError

_LEAST_MAPPED_BYTES = 2**20
"""A smaller file is copied, so that its graph holds no descriptor and outlives any overwriting."""


def contents_of(path: Path) -> memoryview:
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
