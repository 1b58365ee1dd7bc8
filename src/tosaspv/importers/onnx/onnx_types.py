"""ONNX's element types, and how a graph holds each."""

from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from onnx import TensorProto

from tosaspv.ir import DType, UnsupportedError

Element: TypeAlias = np.dtype[Any]
"""An ONNX element type, as the numpy type that has the same values."""

BOOL, INT32, INT64 = np.dtype(np.bool_), np.dtype(np.int32), np.dtype(np.int64)
UINT8, FLOAT, DOUBLE = np.dtype(np.uint8), np.dtype(np.float32), np.dtype(np.float64)


class Storage(NamedTuple):
    """The graph holds `element - offset`, as `dtype`.

    The offset keeps unsigned integers in order, and is what TOSA's quantized operators need.
    """

    dtype: DType
    offset: int = 0


_TYPES: dict[str, tuple[Any, Storage | None]] = {
    "BOOL": (np.bool_, Storage(DType.BOOL)),
    "INT4": (ml_dtypes.int4, Storage(DType.INT8)),
    "UINT4": (ml_dtypes.uint4, Storage(DType.INT8)),
    "INT8": (np.int8, Storage(DType.INT8)),
    "UINT8": (np.uint8, Storage(DType.INT8, 2**7)),
    "INT16": (np.int16, Storage(DType.INT16)),
    "UINT16": (np.uint16, Storage(DType.INT16, 2**15)),
    "INT32": (np.int32, Storage(DType.INT32)),
    "UINT32": (np.uint32, None),
    "INT64": (np.int64, Storage(DType.INT32)),
    "UINT64": (np.uint64, None),
    "FLOAT8E4M3FN": (ml_dtypes.float8_e4m3fn, Storage(DType.FP8E4M3)),
    "FLOAT8E5M2": (ml_dtypes.float8_e5m2, Storage(DType.FP8E5M2)),
    "FLOAT16": (np.float16, Storage(DType.FP16)),
    "BFLOAT16": (ml_dtypes.bfloat16, Storage(DType.BF16)),
    "FLOAT": (np.float32, Storage(DType.FP32)),
    "DOUBLE": (np.float64, Storage(DType.FP32)),
}
_BY_CODE = {getattr(TensorProto, name): np.dtype(type) for name, (type, _) in _TYPES.items()}
_NAMES = {np.dtype(type): name for name, (type, _) in _TYPES.items()}
_STORAGE = {np.dtype(type): storage for type, storage in _TYPES.values()}
_PACKED = (np.dtype(ml_dtypes.int4), np.dtype(ml_dtypes.uint4))


def element_of(code: int) -> Element:
    if code not in _BY_CODE:
        known = code in TensorProto.DataType.values()
        name = TensorProto.DataType.Name(code).lower() if known else f"number {code}"
        raise UnsupportedError(f"TOSA has nothing to hold the element type {name}")
    return _BY_CODE[code]


def code_of(element: Element) -> int:
    return int(getattr(TensorProto, _NAMES[element]))


def name_of(element: Element) -> str:
    """As ONNX's schemas spell it."""
    return _NAMES[element].lower()


def storage_of(element: Element) -> Storage:
    storage = _STORAGE[element]
    if storage is None:
        raise UnsupportedError(f"TOSA cannot compute with {name_of(element)}")
    return storage


def is_packed(element: Element) -> bool:
    """Whether a file holds two to a byte."""
    return element in _PACKED


def is_integer(element: Element) -> bool:
    return element.kind in "iu" or is_packed(element)


def is_float(element: Element) -> bool:
    return element != BOOL and not is_integer(element)


def is_narrow_float(element: Element) -> bool:
    return is_float(element) and element.itemsize < FLOAT.itemsize


def range_of(element: Element) -> tuple[int, int]:
    limits = ml_dtypes.iinfo(element)
    return int(limits.min), int(limits.max)
