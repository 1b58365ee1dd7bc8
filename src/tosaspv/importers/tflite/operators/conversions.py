"""Conversions, and complex numbers."""

from collections.abc import Sequence

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import padding, shapes
from tosaspv.decompose.math import arithmetic, casts, int64
from tosaspv.decompose.quantized import real_values
from tosaspv.decompose.quantized.combining import requantize
from tosaspv.decompose.quantized.encoding import round_away
from tosaspv.importers.tflite import options
from tosaspv.importers.tflite.calls import Call, along_axis, translates
from tosaspv.importers.tflite.tensors import TfliteTensor
from tosaspv.ir import DType, RoundingMode, UnsupportedError, Value
from tosaspv.support.flatbuffer_tables import Damage


@translates("QUANTIZE")
def _quantize(call: Call) -> Value:
    x = call.value()
    if not x.dtype.is_float:
        return requantize(call.quantized(), call.encoding, RoundingMode.DOUBLE_ROUND)
    if call.result.type.packed_bits:
        raise UnsupportedError(f"it cannot give {call.result.type.name}")
    if call.dtype is DType.INT32:  # LiteRT has no kernel to be equal to.
        return real_values.quantize_nearly(x, *along_axis(call.result, x.shape), call.dtype)
    return real_values.quantize(x, *along_axis(call.result, x.shape), call.dtype, round_away)


@translates("DEQUANTIZE")
def _dequantize(call: Call) -> Value:
    return call.real() if call.is_quantized() else casts.cast(call.number(), call.dtype)


@translates("DENSIFY")
def _densify(call: Call) -> Sequence[TfliteTensor]:
    return [call.tensor()]


@translates("FAKE_QUANT")
def _fake_quant(call: Call) -> Value:
    given = call.options(options.FakeQuant)
    if not (2 <= given.num_bits <= 16 and given.min < given.max):
        raise Damage(f"it cannot have {given.num_bits} bits from {given.min} to {given.max}")
    first, last = np.float32(given.narrow_range), np.float32(2**given.num_bits - 1)
    scale = (np.float32(given.max) - np.float32(given.min)) / (last - first)
    zero_point = np.float32(np.clip(round_away(first - np.float32(given.min) / scale), first, last))
    low, high = float((first - zero_point) * scale), float((last - zero_point) * scale)
    above_low = ops.sub(ops.clamp(call.value(), low, high), low)
    return ops.add(ops.mul(arithmetic.round_away(ops.mul(above_low, 1 / scale)), scale), low)


@translates("CAST")
def _cast(call: Call) -> Value | Sequence[TfliteTensor]:
    """Not between uint32 and floats or int64."""
    source, result = call.record().type, call.result.type
    if source == result:
        return [call.tensor()]
    x = call.tensor().value if source.is_complex else call.number()
    has_wider = any(type.is_narrowed or type.stored.kind in "fc" for type in (source, result))
    if has_wider and "uint32" in (source.name, result.name):
        raise UnsupportedError(f"it cannot convert {source.name} to {result.name}")
    if result.is_complex:
        zeros = shapes.broadcast_to(ops.const(0.0), x.shape)
        return [TfliteTensor(call.result, casts.cast(x, call.dtype), zeros)]
    if result.is_unsigned:
        return casts.flip_top_bit(casts.to_unsigned(x, call.dtype))
    if result.name == "int64" and x.dtype.is_float:
        return int64.from_float(casts.truncate(casts.widened(x)))
    if (source.name, result.name) == ("int64", "int32"):
        return int64.to_int32(x)
    return casts.cast(x, call.dtype)


@translates("BITCAST")
def _bitcast(call: Call) -> Value:
    """Between integers of one size."""
    source, result = call.record().type.stored, call.result.type.stored
    if source.itemsize != result.itemsize or not {source.kind, result.kind} <= {"i", "u"}:
        raise UnsupportedError(f"it cannot take the bits of {source} as {result}")
    return call.value() if source.kind == result.kind else casts.flip_top_bit(call.value())


@translates("RFFT2D")
def _rfft2d(call: Call) -> Sequence[TfliteTensor]:
    """Its lengths are powers of 2."""
    x = call.value()
    height, width = call.integers(1, "lengths", 2)
    planes = shapes.reshape(x, (-1, *x.shape[-2:]))
    pads = [(0, 0), (0, height - x.shape[-2]), (0, width - x.shape[-1])]
    parts = ops.rfft2d(padding.pad(planes, pads))
    return [
        TfliteTensor(call.result, *(shapes.reshape(p, (*x.shape[:-2], height, -1)) for p in parts))
    ]


@translates("REAL", "IMAG", "COMPLEX_ABS")
def _part(call: Call) -> Value:
    _, real, imaginary = call.tensor()
    imaginary = imaginary or shapes.broadcast_to(ops.const(0, real.dtype), real.shape)
    if call.name == "COMPLEX_ABS":
        return arithmetic.sqrt(ops.add(ops.mul(real, real), ops.mul(imaginary, imaginary)))
    return real if call.name == "REAL" else imaginary
