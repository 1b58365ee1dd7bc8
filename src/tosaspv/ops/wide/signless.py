"""MLIR's signless integers: bits that each operation reads as signed or unsigned. bool is i1."""

import numpy as np

from tosaspv.ir import Array, DType

INTEGERS = (DType.BOOL, DType.INT4, DType.INT8, DType.INT16, DType.INT32, DType.INT48)
FLOATS = tuple(dtype for dtype in DType if dtype.is_float)


def signed(data: Array) -> Array:
    """The values as int64. A true i1 is -1."""
    integers = np.asarray(data, np.int64)
    return -integers if data.dtype == np.bool_ else integers


def unsigned(data: Array, bits: int) -> Array:
    return np.asarray(data, np.int64) & ((1 << bits) - 1)


def wrapped(data: Array, dtype: DType) -> Array:
    """The low bits that `dtype` holds, read as signed."""
    spare = 64 - dtype.bits
    at_the_top = np.asarray(data, np.int64) << spare
    return at_the_top >> spare
