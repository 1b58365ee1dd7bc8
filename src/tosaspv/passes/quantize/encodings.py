"""The finest encodings that hold a range. The quantizer's scales are arrays of rank 0 or 1."""

import numpy as np

from tosaspv.ir import Array, DType
from tosaspv.ops.quantized_types import Encoding


def spanning(low: float, high: float) -> Encoding:
    """Of i8, which holds this range, and holds zero exactly."""
    low, high = min(low, 0), max(high, 0)
    scale = (high - low or 1) / 255
    return Encoding(np.array(scale), round(-low / scale) - 128, dtype=DType.INT8)


def reaching(peak: float) -> Encoding:
    """Of i16, which holds magnitudes up to `peak`."""
    return Encoding(np.array((peak or 1) / DType.INT16.range[1]), dtype=DType.INT16)


def byte_scale(encoding: Encoding) -> Array:
    """The scale of an element's highest byte."""
    return np.asarray(encoding.scale * 2 ** (encoding.dtype.bits - 8))
