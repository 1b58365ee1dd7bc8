"""Between the elements that a caller gives and gets, and those that a graph holds."""

import math
from typing import Any, NamedTuple

import numpy as np

from tosaspv.ir import Array, DType, InputError, InterfaceTensor, Ints, Quantization

_REAL_TYPES = [np.dtype(name) for name in ("float32", "float64", "float16")]


def dequantized(array: Array, quantization: Quantization) -> Array:
    return quantization.decoded(array).astype(np.float32)


class Conversion(NamedTuple):
    """How elements of `dtype` stand for the caller's. With `quantization`, those are floats."""

    dtype: DType
    caller_dtype: np.dtype[Any]
    quantization: Quantization | None
    accepted: list[np.dtype[Any]]
    """The types that `to_graph` takes. The first is the one that `to_caller` gives."""
    caller_shape: Ints | None
    is_decisive: bool

    @staticmethod
    def of(dtype: DType, record: InterfaceTensor, real_values: bool) -> "Conversion":
        stored = record.accepted(dtype)
        quantization = record.quantization if real_values and dtype.is_integer else None
        accepted = _REAL_TYPES if quantization else stored
        return Conversion(
            dtype, stored[0], quantization, accepted, record.caller_shape, record.is_decisive
        )

    @property
    def is_unsigned(self) -> bool:
        return self.caller_dtype.kind == "u"

    def to_graph(self, array: Array, subject: str) -> Array:
        """`subject` names the array, if the graph cannot hold one of its elements."""
        inside = self.dtype.numpy
        if self.quantization:
            array = self._quantized(array, self.quantization, subject)
        elif self.dtype.is_float and array.itemsize > inside.itemsize:
            return self._narrowed(array, subject)
        elif self.dtype.is_integer and 8 * array.itemsize > self.dtype.bits:
            self._require_in_range(array, subject)
        return array.astype(inside, copy=False)  # An unsigned integer keeps its bits.

    def shape_to_caller(self, shape: Ints) -> Ints:
        """The graph may hold a tensor with some axes merged. A resized one is not that tensor."""
        if self.caller_shape and math.prod(self.caller_shape) == math.prod(shape):
            return self.caller_shape
        return shape

    def to_caller(self, array: Array) -> Array:
        if self.caller_shape:
            array = array.reshape(self.shape_to_caller(array.shape))
        if self.is_unsigned:
            array = array.view(f"u{array.itemsize}")
        if self.quantization:
            return dequantized(array, self.quantization)
        return array.astype(self.caller_dtype, copy=False)

    def _quantized(self, array: Array, quantization: Quantization, subject: str) -> Array:
        if np.isnan(array).any():
            raise InputError(f"{subject} holds NaN, for which no integer stands")
        least, greatest = self.dtype.range
        if self.is_unsigned:
            least, greatest = 0, 2 ** min(self.dtype.bits, 8 * self.caller_dtype.itemsize) - 1
        return quantization.nearest(array, least, greatest)

    def _narrowed(self, array: Array, subject: str) -> Array:
        with np.errstate(over="ignore"):
            narrowed = array.astype(self.dtype.numpy)
        sizes = np.abs(np.where(np.isfinite(array), array, 0))
        is_lost = (sizes > 0) & ~np.isfinite(narrowed)
        if array.itemsize == 8:
            # Between these sizes a double has every whole number, and a float has not.
            is_lost |= (sizes > 2**24) & (sizes <= 2**53) & (narrowed != array)
            is_lost |= (sizes > 0) & (sizes.max() < np.finfo(np.float32).tiny)
        if is_lost.any():
            first = array[is_lost][0]
            raise InputError(f"{subject} holds {first:.16g}, which does not fit {self.dtype}")
        if self.is_decisive and array.itemsize == 8 and self.dtype is DType.FP32:
            from tosaspv.decompose.math import close_calls

            return close_calls.narrowed(array)
        return narrowed

    def _require_in_range(self, array: Array, subject: str) -> None:
        least, greatest = self.dtype.range
        for extreme in (int(array.min()), int(array.max())):
            if not least <= extreme <= greatest:
                raise InputError(
                    f"{subject} holds {extreme}, which does not fit {self.dtype} "
                    f"({least} to {greatest})"
                )
