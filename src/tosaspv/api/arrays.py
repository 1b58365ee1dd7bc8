"""Arrays in `.npy` and `.npz` files. Headers are read before data, and nothing is unpickled."""

import contextlib
import functools
import io
import itertools
import math
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from tosaspv.ir import Array, DType, FormatError, Ints
from tosaspv.support.atomic import Content
from tosaspv.support.file_contents import opened
from tosaspv.support.limits import MAX_RANK, MAX_TENSOR_BYTES
from tosaspv.support.npy import MOST_HEADER_BYTES, STAND_INS, read_header, stored_type


class StoredArray(NamedTuple):
    """An array whose header has been read. Its data stays in the file until `read`."""

    source: str
    dtype: np.dtype[Any]
    shape: Ints
    is_fortran: bool
    offset: int
    reopen: Callable[[], IO[bytes]]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def read(self, wanted: DType) -> Array:
        """The array in native byte order. Raw bytes become `wanted` if that is bf16 or fp8."""
        with _decoding(self.source), self.reopen() as stream:
            stream.seek(self.offset)
            data = stream.read(self.nbytes)
        if len(data) < self.nbytes:
            raise FormatError(
                f"{self.source}: cut short: it has {len(data)} of its {self.nbytes} bytes of data"
            )
        array = np.frombuffer(data, self.dtype).astype(self.dtype.newbyteorder("="), copy=False)
        if array.dtype.str[1:] in STAND_INS.get(wanted.numpy, ()):
            array = array.view(wanted.numpy)
        return array.reshape(self.shape, order="F" if self.is_fortran else "C")


def arrays_in(path: Path, least_size: int = 1) -> dict[str, StoredArray]:
    """The arrays of an `.npz` by name, or the one of an `.npy` under the empty name."""
    with opened(path) as file:
        data = file.read()
    if not data.startswith(b"PK"):
        return {"": _stored(str(path), functools.partial(io.BytesIO, data), least_size)}
    with _decoding(str(path)):
        archive = zipfile.ZipFile(io.BytesIO(data))
    return {
        name.removesuffix(".npy"): _stored(
            f"{path}: {name}", functools.partial(archive.open, name), least_size
        )
        for name in archive.namelist()
    }


def numbered_files(folder: Path, stem: str, arrays: Sequence[Array]) -> dict[Path, Content | None]:
    """`folder/stem_0.npy` and so on, for `write_files`."""
    return {
        folder / f"{stem}_{number}.npy": functools.partial(_write, array)
        for number, array in enumerate(arrays)
    }


def numbered_files_in(folder: Path, stem: str) -> list[Path]:
    """Those that `numbered_files` could have left, which are numbered without a gap."""
    paths = (folder / f"{stem}_{number}.npy" for number in itertools.count())
    return [*itertools.takewhile(Path.exists, paths)]


def _write(array: Array, file: IO[bytes]) -> None:
    stored = np.asarray(array, order="C").view(stored_type(array.dtype))
    npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(stored))
    # `np.save` would write through C's buffers, and can miss that the disk is full.
    file.write(stored.reshape(-1).view(np.uint8).data)


def _stored(source: str, reopen: Callable[[], IO[bytes]], least_size: int) -> StoredArray:
    with _decoding(source), reopen() as stream:
        head = stream.read(MOST_HEADER_BYTES)
        if not head.startswith(npy.MAGIC_PREFIX):
            raise FormatError(f"{source}: not an array as `np.save` or `np.savez` writes one")
        dtype, shape, is_fortran, offset = read_header(head)
    if dtype.kind not in "biufV" or dtype.hasobject or dtype.names or dtype.shape:
        what = "pickled objects, which are never loaded" if dtype.hasobject else f"{dtype}"
        raise FormatError(f"{source}: holds {what}; an input must be an array of real numbers")
    stored = StoredArray(source, dtype, shape, is_fortran, offset, reopen)
    if len(shape) > MAX_RANK or min(shape, default=1) < least_size or not dtype.itemsize:
        raise FormatError(f"{source}: no TOSA tensor is {dtype} of shape {list(shape)}")
    if stored.nbytes > MAX_TENSOR_BYTES:
        raise FormatError(
            f"{source}: shape {list(shape)} takes more than the limit of {MAX_TENSOR_BYTES} bytes"
        )
    return stored


@contextlib.contextmanager
def _decoding(source: str) -> Iterator[None]:
    try:
        yield
    except (FormatError, MemoryError):
        raise
    except Exception as error:  # numpy's parser, zipfile and the decompressors share no base.
        raise FormatError(f"{source}: damaged: {str(error)[:200]}") from None
