"""The LSTM that ONNX Runtime's dynamic quantizer writes."""

from typing import Any, NamedTuple

from tosaspv.decompose.nn.recurrent import Cell, State
from tosaspv.importers.onnx.calls import applied
from tosaspv.importers.onnx.contributed.fused import contributed
from tosaspv.importers.onnx.onnx_types import FLOAT
from tosaspv.importers.onnx.operators.elementwise import cast
from tosaspv.importers.onnx.operators.quantization import dequantize, quantize_dynamically
from tosaspv.importers.onnx.operators.recurrent import LAYER, lstm
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.importers.onnx.translators import Nature
from tosaspv.ir import DType, Value
from tosaspv.ops.conditions import require


class _Rounding(NamedTuple):
    """A cell that sees its input and its last output only as 8-bit numbers."""

    cell: Cell

    def project(self, x: Value) -> Value:
        return self.cell.project(_rounded(x))

    def step(self, projected: Value, state: State) -> State:
        return self.cell.step(projected, [_rounded(state[0]), *state[1:]])


def _rounded(x: Value) -> Value:
    return dequantize(*quantize_dynamically(x)).value


@contributed("DynamicQuantizeLSTM", nature=Nature.UNROLLS, passes=LAYER, ignores=["hidden_size"])
def _lstm(
    x: Value,
    weight: OnnxTensor,
    recurrence: OnnxTensor,
    bias: Value | None,
    lengths: Value | None,
    hidden: Value | None,
    memory: Value | None,
    peepholes: Value | None,
    weight_scale: OnnxTensor,
    weight_zero_point: OnnxTensor,
    recurrence_scale: OnnxTensor,
    recurrence_zero_point: OnnxTensor,
    *,
    input_forget: bool = False,
    direction: str = "forward",
    **layer: Any,
) -> tuple[Value, ...]:
    require(x.dtype is DType.FP32, "type", "its input must be float", input=x.type)
    return lstm(
        x,
        _matrices(weight, weight_scale, weight_zero_point),
        _matrices(recurrence, recurrence_scale, recurrence_zero_point),
        bias,
        lengths,
        hidden,
        memory,
        peepholes,
        input_forget=input_forget,
        direction=direction,
        adapted=_Rounding,
        **layer,
    )


def _matrices(integers: OnnxTensor, scale: OnnxTensor, zero_point: OnnxTensor) -> Value:
    """They are stored transposed, with a scale for each direction, or for each row of each."""
    directions = integers.shape[0]
    scale, zero_point = (
        cast(each, FLOAT).reshaped((directions, each.size // directions, 1))
        for each in (scale, zero_point)
    )
    rows = cast(applied("Transpose", integers, perm=[0, 2, 1]), FLOAT)
    return applied("Mul", applied("Sub", rows, zero_point), scale).value
