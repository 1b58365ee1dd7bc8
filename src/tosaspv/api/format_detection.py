"""Telling a file's format from its content."""

import enum
import os
import re
from pathlib import Path

from tosaspv.ir import FormatError, UnsupportedError
from tosaspv.support.file_contents import opened

_HEAD_BYTES = 4096
_BINARY_SUFFIXES = (".tosa", ".tflite", ".mlirbc", ".spv", ".vgf", ".pte")
_ONNX_START = re.compile(rb"\x08[\x01-\x7f][\x12\x1a\x22\x28\x32\x3a\x42]")
"""Protobuf has no signature. A model begins with its IR version, and then one of seven fields."""
_SPIRV_TEXT_START = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|;[^\n]*+)*+OpCapability\s")
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")

_PYTORCH = (
    "this is a PyTorch file, and those are never loaded. Build the module and give it to "
    "tosaspv.from_torch; see docs/pytorch.md"
)
_KERAS = "this is a Keras or TensorFlow model. Convert it to TFLite first; see docs/models.md"
_FOREIGN_SUFFIXES = {
    **dict.fromkeys([".pt", ".pth", ".pt2", ".ckpt", ".safetensors"], _PYTORCH),
    **dict.fromkeys([".h5", ".keras", ".pb"], _KERAS),
}


class Format(enum.Enum):
    """Each binary format, with the offset and the spellings of its signature."""

    TOSA = 4, (b"TOSA",)
    TFLITE = 4, (b"TFL3",)
    MLIR_BYTECODE = 0, (b"ML\xefR",)
    SPIRV = 0, (b"\x03\x02\x23\x07", b"\x07\x23\x02\x03")
    VGF = 0, (b"VGF1", b"\xc3\xd2\xe1\xf0")
    EXECUTORCH = 4, (b"ET12",)
    ONNX = 1, ()
    SPIRV_TEXT = 2, ()
    MLIR = 0, ()


def format_at(path: Path) -> Format | None:
    """Without reading the whole file. None if it is not a plain file, as a pipe is read once."""
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on an overlong name)
        return None
    with opened(path) as file:
        return format_of(path, memoryview(file.read(_HEAD_BYTES)))


def format_of(path: Path, data: memoryview) -> Format:
    if not data:
        raise FormatError(f"{path}: the file is empty")
    head, suffix = bytes(data[:_HEAD_BYTES]), path.suffix.lower()
    for format in Format:
        offset, signatures = format.value
        if head.startswith(signatures, offset) and not head.startswith(b"//"):
            return format
    if _ONNX_START.match(head):
        return Format.ONNX
    if route := _FOREIGN_SUFFIXES.get(suffix) or _foreign_route(head):
        raise UnsupportedError(f"{path}: {route}")
    if head.startswith(b"version https://git-lfs"):
        raise FormatError(f"{path}: this is a Git LFS pointer; fetch the model with `git lfs pull`")
    if suffix == ".onnx" and b"func.func" not in head:
        return Format.ONNX
    if suffix == ".spvasm" or _SPIRV_TEXT_START.match(head):
        return Format.SPIRV_TEXT
    if not _may_be_mlir(head, suffix):
        known = "TOSA flatbuffer, MLIR, TFLite, ONNX, SPIR-V, VGF or ExecuTorch"
        raise FormatError(f"{path}: not a {known} file, or damaged in its first bytes")
    return Format.MLIR


def _may_be_mlir(head: bytes, suffix: str) -> bool:
    """MLIR text has no signature, so the name helps to choose the more useful error."""
    if suffix == ".mlir" or head.startswith(_UTF16_MARKS):
        return True
    has_keyword = b"module" in head or b"func.func" in head
    return b"\0" not in head and (has_keyword or suffix not in _BINARY_SUFFIXES)


def _foreign_route(head: bytes) -> str | None:
    if head.startswith(b"PK") and (b"data.pkl" in head or b"archive_format" in head):
        return _PYTORCH
    return None
