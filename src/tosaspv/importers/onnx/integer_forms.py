"""ONNX tensors that have an integer form, as `decompose.quantized.forms` describes."""

from collections.abc import Callable, Sequence

import numpy as np

from tosaspv.decompose.quantized.forms import Scaled, table_of
from tosaspv.importers.onnx.onnx_types import Element
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.ir import Value


def dequantized(scaled: Scaled, element: Element) -> OnnxTensor:
    tensor = OnnxTensor.holding(scaled.reals(), element)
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
        return dequantized(scaled.with_integers(integers.stored), tensor.element)

    return list(map(dequantized_again, move(integers_of(scaled))))


def integers_of(scaled: Scaled) -> OnnxTensor:
    integers = scaled.integers
    if integers.known is None:
        return OnnxTensor.stored_as(integers, integers.dtype.numpy)
    return OnnxTensor.of(integers.known)


def tabulated_operands(operands: Sequence[object]) -> tuple[Value, list[OnnxTensor | None]] | None:
    """The one i8 tensor that all the operands vary with, and each operand for its 256 values."""
    sources: set[Value] = set()
    tables: list[OnnxTensor | None] = []
    for operand in operands:
        if not isinstance(operand, OnnxTensor):
            tables.append(None)
        elif operand.data is not None and operand.size == 1:
            tables.append(OnnxTensor.of(operand.data.reshape(())))
        elif table := table_of(operand.form, operand.element):
            sources.add(table.integers)
            tables.append(OnnxTensor.of(table.reals))
        else:
            return None
    return (sources.pop(), tables) if len(sources) == 1 else None
