"""The `.constants.npz` beside a module: an ordinary numpy archive, laid out to be mapped."""

import functools
import math
import os
import re
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tosaspv.ir import Array, FormatError
from tosaspv.serializer.constant_bits import as_bits, raw_bytes
from tosaspv.support.allowance import Allowance
from tosaspv.support.atomic import Content, Unnamed
from tosaspv.support.file_contents import opened
from tosaspv.support.npy import read_header

_npy: Any = np.lib.format  # Only some releases of numpy give it types.
_MEMBER = re.compile(r"constant_(\d{1,10})\.npy")
_SUFFIX = ".constants.npz"
_ALIGNMENT = 64
"""A .npy header fills a multiple of this, so an aligned member has aligned elements."""
_LOCAL_HEADER = struct.Struct("<26xHH")
"""Of a zip member. It ends with the lengths of the name and the extra fields that follow."""
_EXTRA_FIELD = struct.Struct("<HH")
_PADDING_FIELD = 0xD935
_ZIP64_FIELD_BYTES = 20
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error, tokenize.TokenError),
    *(EOFError, OSError, OverflowError, RuntimeError, SyntaxError, TypeError, ValueError),
)
"""What zipfile and numpy's header parser raise on bad bytes."""


def constants_path(module: Path) -> Path:
    """Where a module's constants are: beside it, or beside the file that it is a link to."""
    beside = module.with_suffix(_SUFFIX)
    return beside if os.path.lexists(beside) else _beside_the_target(module)


def _beside_the_target(module: Path) -> Path:
    is_link = os.path.islink(module)  # noqa: PTH114 (Path.is_symlink raises on an overlong name)
    target = Path(os.path.realpath(module)) if is_link else module
    return target.parent / (target.stem + _SUFFIX)


def constants_files(module: Path, constants: Mapping[int, Array]) -> dict[Path, Content | None]:
    """For `write_files`. Those of an earlier module go, even if this one has none."""
    write = functools.partial(write_constants, constants) if constants else None
    path, beside = _beside_the_target(module), module.with_suffix(_SUFFIX)
    files: dict[Path, Content | None] = {path: Unnamed(write, _is_of_constants)}
    if os.path.realpath(beside) != os.path.realpath(path):  # It would hide the new ones.
        files[beside] = Unnamed(None, _is_of_constants)
    return files


def _is_of_constants(path: Path) -> bool:
    """A damaged archive is taken to be an earlier module's too."""
    try:
        with zipfile.ZipFile(path) as archive:
            return all(map(_MEMBER.fullmatch, archive.namelist()))
    except _DAMAGE:
        return True


def write_constants(constants: Mapping[int, Array], file: BinaryIO) -> None:
    """Equal constants give equal bytes: nothing of the time or the system is recorded."""
    with zipfile.ZipFile(file, "w") as archive:
        for number, data in constants.items():
            member = zipfile.ZipInfo(f"constant_{number}.npy")
            member.create_system = 3
            ahead = _LOCAL_HEADER.size + len(member.filename) + _ZIP64_FIELD_BYTES
            padding = -(file.tell() + ahead + _EXTRA_FIELD.size) % _ALIGNMENT
            member.extra = _EXTRA_FIELD.pack(_PADDING_FIELD, padding) + bytes(padding)
            is_numpy_type = np.issubdtype(data.dtype, np.number) or data.dtype == np.bool_
            header = _npy.header_data_from_array_1_0(data if is_numpy_type else as_bits(data))
            with archive.open(member, "w", force_zip64=True) as stream:
                _npy.write_array_header_1_0(stream, header)
                stream.write(raw_bytes(data))


def read_constants(path: Path) -> dict[int, Array]:
    """The arrays by GraphConstantID, which nothing that later happens to the file can change."""
    with opened(path) as file:
        try:
            archive = zipfile.ZipFile(file)
            members = {
                int(match[1]): member
                for member in archive.infolist()
                if (match := _MEMBER.fullmatch(member.filename))
            }
            expanded_bytes = sum(member.file_size for member in members.values())
            Allowance(os.fstat(file.fileno()).st_size).spend(expanded_bytes, ValueError)
            return {number: _array(_bytes_of(each, archive)) for number, each in members.items()}
        except _DAMAGE as error:
            raise FormatError(f"{path}: this is not a sound constants file: {error}") from None


def _bytes_of(member: zipfile.ZipInfo, archive: zipfile.ZipFile) -> memoryview:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename} is compressed in a way that numpy does not use")
    with archive.open(member) as stream:
        return memoryview(stream.read(member.file_size))


def _array(contents: memoryview) -> Array:
    dtype, shape, is_fortran, offset = read_header(contents)
    if dtype.hasobject:
        raise ValueError("it holds Python objects, which are never loaded")
    elements = np.frombuffer(contents, dtype, math.prod(shape), offset)
    data = elements.reshape(shape, order="F" if is_fortran else "C")
    return np.require(data, dtype.newbyteorder("="), "A")
