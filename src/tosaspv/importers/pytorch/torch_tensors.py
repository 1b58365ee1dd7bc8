"""A PyTorch tensor while it is translated: elements that are known, or a value in the graph."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from tosaspv.decompose.math import arithmetic, casts, float64, int64
from tosaspv.decompose.quantized.forms import Scaled, Tabulated
from tosaspv.ir import Array, Constant, DType, Ints, TensorType, UnsupportedError, Value
from tosaspv.ops.conditions import without_repeats

_STORAGE = {
    torch.bool: DType.BOOL,
    torch.int8: DType.INT8,
    torch.uint8: DType.INT8,
    torch.int16: DType.INT16,
    torch.uint16: DType.INT16,
    torch.int32: DType.INT32,
    torch.int64: DType.INT32,
    torch.float8_e4m3fn: DType.FP8E4M3,
    torch.float8_e5m2: DType.FP8E5M2,
    torch.float16: DType.FP16,
    torch.bfloat16: DType.BF16,
    torch.float32: DType.FP32,
    torch.float64: DType.FP32,
    torch.complex64: DType.FP32,
}
_OFFSETS = {torch.uint8: 2**7, torch.uint16: 2**15}


def storage_of(dtype: Any) -> DType:
    """How a graph holds an element of a PyTorch type, or each part of a complex one."""
    if dtype not in _STORAGE:
        raise UnsupportedError(f"TOSA has nothing to hold {dtype}")
    return _STORAGE[dtype]


def offset_of(dtype: Any) -> int:
    """An unsigned integer is stored less this, which keeps its order and suits TOSA's products."""
    return _OFFSETS.get(dtype, 0)


def array_of(tensor: Any) -> Array:
    """A view of its elements. PyTorch gives numpy none of the floats that numpy itself lacks."""
    if tensor.dtype.is_floating_point and tensor.element_size() <= 2:
        bits = tensor.view(torch.int16 if tensor.element_size() == 2 else torch.int8)
        return np.asarray(bits.cpu().numpy().view(storage_of(tensor.dtype).numpy))
    return np.asarray(tensor.numpy(force=True))


def tensor_of(array: Array) -> Any:
    """A copy."""
    if array.dtype.kind in "biuc" or array.dtype in (np.float16, np.float32, np.float64):
        return torch.from_numpy(array.copy())
    return torch.from_numpy(array.astype(np.float32)).to(getattr(torch, array.dtype.name))


def element_of(dtype: Any) -> np.dtype[Any]:
    return array_of(torch.empty(0, dtype=dtype)).dtype


class Wanted(NamedTuple):
    """What the program says of a result."""

    dtype: Any
    shape: Ints

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class TorchTensor:
    """`data` is a `torch.Tensor` if the elements are known. Those of an empty tensor are."""

    def __init__(self, dtype: Any, shape: Ints, data: Any, stored: Value | None) -> None:
        self.dtype = dtype
        self.shape = shape
        self.data = data
        self._stored = stored
        self._imaginary: TorchTensor | None = None
        self.name = ""
        self.form: Scaled | Tabulated | None = None
        self.groups: Scaled | None = None
        """The form of a matrix that is quantized in groups, as [rows, groups, a group's size]."""

    @staticmethod
    def of(data: Any) -> "TorchTensor":
        return TorchTensor(data.dtype, tuple(data.shape), data, None)

    @staticmethod
    def stored_as(stored: Value, dtype: Any) -> "TorchTensor":
        assert stored.dtype is storage_of(dtype)
        return TorchTensor(dtype, stored.shape, None, stored)

    @staticmethod
    def holding(value: Value, dtype: Any) -> "TorchTensor":
        """The numbers in `value`, converted to `dtype` as PyTorch converts them."""
        if dtype == torch.int64 and value.dtype.is_float:
            value = int64.from_float(casts.truncate(casts.widened(value)))
        if not offset_of(dtype):
            return TorchTensor.stored_as(casts.cast(value, storage_of(dtype)), dtype)
        bits = casts.cast(casts.cast(value, DType.INT32), storage_of(dtype))
        return TorchTensor.stored_as(casts.flip_top_bit(bits), dtype)

    @staticmethod
    def of_parts(real: Value, imaginary: Value) -> "TorchTensor":
        tensor = TorchTensor.stored_as(real, torch.complex64)
        tensor._imaginary = TorchTensor.stored_as(imaginary, torch.float32)
        return tensor

    @staticmethod
    def dequantized(scaled: Scaled, dtype: Any) -> "TorchTensor":
        tensor = TorchTensor.holding(scaled.reals(), dtype)
        tensor.form = scaled
        return tensor

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def scaled(self) -> Scaled | None:
        return self.form if isinstance(self.form, Scaled) else None

    @property
    def stored(self) -> Value:
        """As `storage_of` and `offset_of` describe it. That serves to move elements."""
        if self._stored is None:
            self._stored = self._as_constant()
        return self._stored

    @property
    def value(self) -> Value:
        """The numbers themselves, so that an unsigned tensor is i32."""
        offset = offset_of(self.dtype)
        if not offset:
            return self.stored
        if self.data is not None:
            return self.converted(torch.int32).stored
        return arithmetic.add(casts.cast(self.stored, DType.INT32), offset)

    @property
    def parts(self) -> tuple["TorchTensor", "TorchTensor"]:
        """The real and the imaginary one, as float32, whether or not it is complex."""
        if self.data is not None:
            data = self.data.to(torch.complex64)
            return TorchTensor.of(data.real), TorchTensor.of(data.imag)
        if self._imaginary is None:
            zeros = TorchTensor.of(torch.zeros(()).expand(self.shape))
            return self.converted(torch.float32), zeros
        return TorchTensor.stored_as(self.stored, torch.float32), self._imaginary

    def converted(self, dtype: Any) -> "TorchTensor":
        if dtype == self.dtype:
            return self
        if self.data is None:
            is_narrowed = (self.dtype, dtype) == (torch.int64, torch.int32)
            return TorchTensor.holding(
                int64.to_int32(self.value) if is_narrowed else self.value, dtype
            )
        distinct = self.data[tuple(slice(None if step else 1) for step in self.data.stride())]
        return TorchTensor.of(distinct.to(dtype).expand(self.shape))

    def _as_constant(self) -> Value:
        if not self.size:
            raise UnsupportedError(f"TOSA has no empty tensors, and here is {self}")
        dtype, data = storage_of(self.dtype), array_of(self.data)
        if self.dtype == torch.int64:
            return int64.constant(data, self.name)
        if self.dtype == torch.float64:
            return float64.constant(data, self.name)
        if offset := offset_of(self.dtype):
            data = np.broadcast_to(without_repeats(data) ^ offset, self.shape).view(dtype.numpy)
        return Constant(TensorType(dtype, self.shape), data, self.name)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"
