"""A TFLite tensor as the graph holds it.

Between the inputs and the outputs, an unsigned tensor has its top bit flipped. It is then a signed
one in the same order, whose zero point is lower. 64-bit types have 32 bits, and a complex tensor
is two real ones.
"""

from typing import NamedTuple

import numpy as np

from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import casts, float64, int64
from tosaspv.importers.tflite.model import Record
from tosaspv.ir import Array, Constant, DType, TensorType, UnsupportedError, Value
from tosaspv.ops.quantized_types import Encoding
from tosaspv.support.flatbuffer_tables import Damage


class TfliteTensor(NamedTuple):
    record: Record
    value: Value
    """A constant of int64 keeps that type until an operator computes with it."""
    imaginary: Value | None = None

    @staticmethod
    def constant(record: Record, elements: Array) -> "TfliteTensor":
        def held(part: Array) -> Value:
            if part.dtype == np.float64:
                return float64.constant(part, record.name)
            dtype = DType.INT64 if part.dtype == np.int64 else dtype_of(record)
            if record.type.is_unsigned:
                part = part.view(dtype.numpy) ^ dtype.numpy.type(dtype.range[0])
            data = np.asarray(part, dtype.numpy)
            return Constant(TensorType(dtype, data.shape), data, record.name)

        if record.type.is_complex:
            return TfliteTensor(record, held(elements.real), held(elements.imag))
        return TfliteTensor(record, held(elements))

    @staticmethod
    def from_caller(record: Record, value: Value) -> "TfliteTensor":
        """A caller gives a complex tensor as floats, with a last axis of 2."""
        if record.type.is_complex:
            return TfliteTensor(record, *shapes.unstack(value, -1))
        return TfliteTensor(record, casts.flip_top_bit(value) if record.type.is_unsigned else value)

    def for_caller(self) -> Value:
        if self.imaginary is not None:
            return shapes.stack([self.value, self.imaginary], -1)
        return casts.flip_top_bit(self.narrowed) if self.record.type.is_unsigned else self.narrowed

    @property
    def narrowed(self) -> Value:
        if self.value.dtype is not DType.INT64:
            return self.value
        data = np.asarray(self.value.known)
        return (
            int64.constant(data, self.record.name) if data.size else empty(DType.INT32, data.shape)
        )


def empty(dtype: DType, shape: tuple[int, ...]) -> Value:
    """A tensor without elements. No TOSA operator takes one, but it can be a shape or be joined."""
    return Constant(TensorType(dtype, shape), np.empty(shape, dtype.numpy))


def dtype_of(record: Record) -> DType:
    if record.lack or record.type.dtype is None:
        raise UnsupportedError(f"tensor {record.name!r} has {record.lack}")
    return record.type.dtype


def is_quantized(record: Record) -> bool:
    """Writers leave scales on floats too, and zeros for scales on plain integers."""
    return dtype_of(record).is_integer and bool(record.blocks or np.any(record.scales))


def channel_encodings(record: Record) -> tuple[Array, Array]:
    """The scales and zero points of the elements as the graph holds them: one, or one a channel."""
    if not is_quantized(record) or record.blocks:
        raise UnsupportedError(f"tensor {record.name!r} must be quantized, and not in blocks")
    low, high = dtype_of(record).range
    zero_points = record.zero_points + (low if record.type.is_unsigned else 0)
    is_sound = np.isfinite(record.scales) & (record.scales >= 0)
    if not np.all(is_sound & (zero_points >= low) & (zero_points <= high)):
        raise Damage(f"tensor {record.name!r} has an impossible scale or zero point")
    return record.scales, zero_points


def encoding_of(record: Record) -> Encoding:
    scales, zero_points = channel_encodings(record)
    if len(scales) > 1:
        raise UnsupportedError(f"tensor {record.name!r} must have one scale, not {len(scales)}")
    return Encoding(float(scales[0]), int(zero_points[0]), dtype=dtype_of(record))


def zero_of(record: Record) -> int:
    """The element that stands for 0, as the graph holds it."""
    if is_quantized(record):
        return int(channel_encodings(record)[1][0])
    return dtype_of(record).range[0] if record.type.is_unsigned else 0
