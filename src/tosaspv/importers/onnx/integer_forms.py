"""The integer forms of dequantized tensors.

A quantized ONNX model is written with floats between each DequantizeLinear and QuantizeLinear. Each
such tensor keeps a `form` beside its value. When it is quantized again the form is used, and no
output depends on the floats.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tosaspv.decompose.math import arithmetic, casts
from tosaspv.importers.onnx.onnx_types import Element
from tosaspv.importers.onnx.tensors import OnnxTensor, Scaled, Tabulated
from tosaspv.ir import Array, DType, Value
from tosaspv.ops.values import const


def scaled_of(integers: Value, scale: Array, zero_point: Array) -> Scaled:
    """`scale` and `zero_point` broadcast to the integers."""

    def compact(numbers: Array) -> Array:
        distinct = numbers.flat[0] if (numbers == numbers.flat[0]).all() else numbers
        return np.array(distinct, np.float64, ndmin=integers.rank)

    return Scaled(integers, compact(scale), compact(zero_point))


def dequantized(scaled: Scaled, element: Element) -> OnnxTensor:
    reals = casts.cast(scaled.integers, DType.FP32)
    if scaled.zero_point.any():
        reals = arithmetic.subtract(reals, const(scaled.zero_point, DType.FP32))
    reals = arithmetic.multiply(reals, const(scaled.scale, DType.FP32))
    if scaled.is_limited:
        low, high = (None if math.isinf(bound) else bound for bound in (scaled.low, scaled.high))
        reals = arithmetic.clip(reals, low, high)
    tensor = OnnxTensor.holding(reals, element)
    tensor.form = scaled
    return tensor


def with_integers_moved(
    tensor: OnnxTensor, move: Callable[[OnnxTensor], list[OnnxTensor]]
) -> list[OnnxTensor] | None:
    """What `move` makes of `tensor`, by moving its integers instead."""
    scaled = tensor.scaled
    if scaled is None or not scaled.is_uniform:
        return None

    def dequantized_again(integers: OnnxTensor) -> OnnxTensor:
        if integers.element != scaled.integers.dtype.numpy:
            return integers  # These are MaxPool's indices.
        if not integers.size:
            return OnnxTensor.of(np.empty(integers.shape, tensor.element))
        moved = scaled_of(integers.stored, scaled.scale, scaled.zero_point)
        return dequantized(moved._replace(low=scaled.low, high=scaled.high), tensor.element)

    return list(map(dequantized_again, move(integers_of(scaled))))


def integers_of(scaled: Scaled) -> OnnxTensor:
    integers = scaled.integers
    if integers.known is None:
        return OnnxTensor.stored_as(integers, integers.dtype.numpy)
    return OnnxTensor.of(integers.known)


def tabulated(tensor: OnnxTensor) -> Tabulated | None:
    """The tensor as a function of one i8 tensor, if it is one."""
    form = tensor.form
    if not isinstance(form, Scaled):
        return form
    if not (form.is_uniform and form.integers.dtype is DType.INT8):
        return None
    steps = np.arange(-128, 128, dtype=np.float32) - np.float32(form.zero_point.item())
    reals = np.clip(steps * np.float32(form.scale.item()), form.low, form.high)
    return Tabulated(form.integers, reals.astype(tensor.element))


def tabulated_operands(operands: Sequence[object]) -> tuple[Value, list[OnnxTensor | None]] | None:
    """The one i8 tensor that all the operands vary with, and each operand for its 256 values."""
    sources: set[Value] = set()
    tables: list[OnnxTensor | None] = []
    for operand in operands:
        if not isinstance(operand, OnnxTensor):
            tables.append(None)
        elif operand.data is not None and operand.size == 1:
            tables.append(OnnxTensor.of(operand.data.reshape(())))
        elif table := tabulated(operand):
            sources.add(table.integers)
            tables.append(OnnxTensor.of(table.reals))
        else:
            return None
    return (sources.pop(), tables) if len(sources) == 1 else None
