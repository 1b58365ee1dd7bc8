"""Quantized operators. Most are a standard one between DequantizeLinear and QuantizeLinear."""

from typing import Any

from tosaspv.importers.onnx.calls import applied
from tosaspv.importers.onnx.contributed.fused import contributed, embed_layer_norm, plus
from tosaspv.importers.onnx.onnx_types import FLOAT
from tosaspv.importers.onnx.operators.argument_checks import axis_in
from tosaspv.importers.onnx.operators.elementwise import cast
from tosaspv.importers.onnx.operators.quantization import (
    dequantize,
    matmul_integers,
    quantize,
    quantize_dynamically,
)
from tosaspv.importers.onnx.operators.windows import WINDOW
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.ops.conditions import require

contributed("QuantizeLinear")(quantize)
contributed("DequantizeLinear")(dequantize)


def _like(
    x: OnnxTensor, reals: OnnxTensor, scale: OnnxTensor, zero_point: OnnxTensor | None
) -> OnnxTensor:
    """Quantized to the element type of `x`."""
    return quantize(reals, scale, zero_point or OnnxTensor.of(0, x.element))


def _channels_first(x: OnnxTensor) -> OnnxTensor:
    return applied("Transpose", x, perm=[0, x.rank - 1, *range(1, x.rank - 1)])


def _channels_last(x: OnnxTensor) -> OnnxTensor:
    return applied("Transpose", x, perm=[0, *range(2, x.rank), 1])


def _declare_unary(operator: str, *attribute_names: str) -> None:
    @contributed(f"QLinear{operator}", passes=attribute_names)
    def translate(
        x: OnnxTensor,
        scale: OnnxTensor,
        zero_point: OnnxTensor | None,
        y_scale: OnnxTensor,
        y_zero_point: OnnxTensor | None,
        *,
        channels_last: bool = False,
        **attributes: Any,
    ) -> OnnxTensor:
        reals = dequantize(x, scale, zero_point)
        reals = _channels_first(reals) if channels_last else reals
        y = _like(x, applied(operator, reals, **attributes), y_scale, y_zero_point)
        return _channels_last(y) if channels_last else y


def _declare_binary(operator: str) -> None:
    @contributed(f"QLinear{operator}")
    def translate(
        a: OnnxTensor,
        a_scale: OnnxTensor,
        a_zero_point: OnnxTensor | None,
        b: OnnxTensor,
        b_scale: OnnxTensor,
        b_zero_point: OnnxTensor | None,
        y_scale: OnnxTensor,
        y_zero_point: OnnxTensor | None,
    ) -> OnnxTensor:
        operands = dequantize(a, a_scale, a_zero_point), dequantize(b, b_scale, b_zero_point)
        return _like(a, applied(operator, *operands), y_scale, y_zero_point)


_declare_unary("Sigmoid")
_declare_unary("LeakyRelu", "alpha")
_declare_unary("GlobalAveragePool")
_declare_unary("AveragePool", *WINDOW, "ceil_mode", "count_include_pad")
_declare_binary("Add")
_declare_binary("Mul")


@contributed("QLinearConv", passes=(*WINDOW, "group"))
def _conv(
    x: OnnxTensor, *others: OnnxTensor, channels_last: bool = False, **attributes: Any
) -> OnnxTensor:
    if not channels_last:
        return applied("QLinearConv", x, *others, **attributes)
    return _channels_last(applied("QLinearConv", _channels_first(x), *others, **attributes))


@contributed("NhwcMaxPool", passes=(*WINDOW, "ceil_mode"))
def _max_pool(x: OnnxTensor, **attributes: Any) -> OnnxTensor:
    return _channels_last(applied("MaxPool", _channels_first(x), **attributes))


@contributed("QEmbedLayerNormalization")
def _embed_layer_norm(
    words: OnnxTensor, segments: OnnxTensor | None, *others: OnnxTensor, epsilon: float = 1e-12
) -> tuple[OnnxTensor, ...]:
    """The others are five tables of integers, a mask, their five scales and their zero points."""
    require(len(others) == 16, "operand-count", "it takes 18 inputs", inputs=2 + len(others))
    parts = zip(others[:5], others[6:11], others[11:], strict=True)
    tables = [table and dequantize(table, scale, zero) for table, scale, zero in parts]
    by_word, by_position, by_segment, gamma, beta = tables
    return embed_layer_norm(
        words, segments, by_word, by_position, by_segment, gamma, beta, others[5], epsilon=epsilon
    )


@contributed("QLinearSoftmax")
def _softmax(
    x: OnnxTensor,
    scale: OnnxTensor,
    zero_point: OnnxTensor | None,
    y_scale: OnnxTensor,
    y_zero_point: OnnxTensor | None,
    *,
    opset: int,
    axis: int = -1,
) -> OnnxTensor:
    reals = dequantize(x, scale, zero_point)
    if opset < 13:
        reals, axis = applied("Flatten", reals, axis=axis_in(x.rank, axis)), 1
    shares = applied("Softmax", reals, axis=axis).reshaped(x.shape)
    return _like(x, shares, y_scale, y_zero_point)


@contributed("QLinearConcat")
def _concat(
    y_scale: OnnxTensor, y_zero_point: OnnxTensor, *operands: OnnxTensor, axis: int
) -> OnnxTensor:
    statement = "each tensor must come with a scale and a zero point"
    require(operands and all(operands) and len(operands) % 3 == 0, "operand-count", statement)
    parts = [dequantize(*operands[first : first + 3]) for first in range(0, len(operands), 3)]
    return quantize(applied("Concat", *parts, axis=axis), y_scale, y_zero_point)


@contributed("QLinearWhere")
def _where(
    condition: OnnxTensor,
    a: OnnxTensor,
    a_scale: OnnxTensor,
    a_zero_point: OnnxTensor,
    b: OnnxTensor,
    b_scale: OnnxTensor,
    b_zero_point: OnnxTensor,
    y_scale: OnnxTensor,
    y_zero_point: OnnxTensor,
) -> OnnxTensor:
    choices = dequantize(a, a_scale, a_zero_point), dequantize(b, b_scale, b_zero_point)
    return applied("Where", condition, *(quantize(each, y_scale, y_zero_point) for each in choices))


@contributed("QGemm")
def _gemm(
    a: OnnxTensor,
    a_scale: OnnxTensor,
    a_zero_point: OnnxTensor | None,
    b: OnnxTensor,
    b_scale: OnnxTensor,
    b_zero_point: OnnxTensor | None,
    c: OnnxTensor | None,
    y_scale: OnnxTensor | None,
    y_zero_point: OnnxTensor | None,
    *,
    alpha: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> OnnxTensor:
    left = dequantize(a, a_scale, a_zero_point)
    right = dequantize(b, b_scale, b_zero_point, axis=0 if transB else 1)
    bias = c and applied("DequantizeLinear", c, applied("Mul", a_scale, b_scale), axis=-1)
    y = applied("Gemm", left, right, bias, alpha=alpha, beta=alpha, transA=transA, transB=transB)
    return _like(a, y, y_scale, y_zero_point) if y_scale else y


@contributed("MatMulIntegerToFloat")
def matmul_to_float(
    a: OnnxTensor,
    b: OnnxTensor,
    a_scale: OnnxTensor,
    b_scale: OnnxTensor,
    a_zero_point: OnnxTensor | None = None,
    b_zero_point: OnnxTensor | None = None,
    bias: OnnxTensor | None = None,
) -> OnnxTensor:
    sums = cast(matmul_integers(a, b, a_zero_point, b_zero_point), FLOAT)
    scale = applied("Mul", cast(a_scale, FLOAT), cast(b_scale, FLOAT))
    return plus(cast(applied("Mul", sums, scale), a_scale.element), bias)


@contributed("DynamicQuantizeMatMul")
def _dynamic_matmul(
    a: OnnxTensor,
    b: OnnxTensor,
    b_scale: OnnxTensor,
    b_zero_point: OnnxTensor | None = None,
    bias: OnnxTensor | None = None,
) -> OnnxTensor:
    integers, scale, zero_point = quantize_dynamically(cast(a, FLOAT).value)
    return matmul_to_float(integers, b, scale, b_scale, zero_point, b_zero_point, bias)
