"""Operators on dequantized tensors, as work on their integers. Each declines with None."""

import math
from dataclasses import replace
from typing import Any

from tosaspv.decompose.quantized import on_integers
from tosaspv.decompose.quantized.forms import Scaled
from tosaspv.importers.onnx.calls import applied
from tosaspv.importers.onnx.integer_forms import integers_of
from tosaspv.importers.onnx.operators.reductions import reduced_axes
from tosaspv.importers.onnx.operators.windows import transposed_window_over, window_over
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.importers.onnx.translators import keeps_integers
from tosaspv.ir import Ints

keeps_integers("MatMul")(on_integers.matmul)
keeps_integers("Sub")(on_integers.subtract)


@keeps_integers("Conv")
def _conv(
    x: Scaled, weight: Scaled, bias: OnnxTensor | None = None, *, group: int, **window: Any
) -> Scaled | None:
    if bias and bias.data is None:
        return None
    placed = window_over(x.integers.shape[2:], weight.integers.shape[2:], **window)
    return on_integers.convolve(
        x, weight, bias.data if bias else None, placed, group, transposed=False
    )


@keeps_integers("ConvTranspose")
def _conv_transpose(
    x: Scaled, weight: Scaled, bias: OnnxTensor | None = None, *, group: int, **window: Any
) -> Scaled | None:
    if bias and bias.data is None:
        return None
    placed = transposed_window_over(x.integers.shape[2:], weight.integers.shape[2:], **window)
    return on_integers.convolve(
        x, weight, bias.data if bias else None, placed, group, transposed=True
    )


@keeps_integers("Add")
def _add(a: OnnxTensor, b: OnnxTensor) -> Scaled | None:
    if a.scaled and b.scaled and (total := on_integers.add(a.scaled, b.scaled)):
        return total
    x, bias = (b.scaled, a.data) if a.data is not None else (a.scaled, b.data)
    return None if x is None or bias is None else on_integers.add_bias(x, bias)


@keeps_integers("Mul")
def _mul(a: OnnxTensor, b: OnnxTensor) -> Scaled | None:
    if by_number := _times(a, b, 1) or _times(b, a, 1):
        return by_number
    return a.scaled and b.scaled and on_integers.multiply(a.scaled, b.scaled)


@keeps_integers("Div")
def _div(a: OnnxTensor, b: OnnxTensor) -> Scaled | None:
    return _times(a, b, -1)


def _times(x: OnnxTensor, number: OnnxTensor, power: int) -> Scaled | None:
    if x.scaled is None or number.data is None or number.size != 1 or number.rank > x.rank:
        return None
    return on_integers.times(x.scaled, number.data.item() ** power) if number.data.item() else None


@keeps_integers("Relu")
def _relu(x: Scaled) -> Scaled | None:
    return on_integers.clip(x, 0)


@keeps_integers("Clip")
def _clip(x: Scaled, min: OnnxTensor | None = None, max: OnnxTensor | None = None) -> Scaled | None:
    low, high = (min or OnnxTensor.of(-math.inf)).data, (max or OnnxTensor.of(math.inf)).data
    return None if low is None or high is None else on_integers.clip(x, low.item(), high.item())


@keeps_integers("Transpose")
def _transpose(x: Scaled, *, perm: Ints | None = None) -> Scaled:
    return on_integers.transpose(x, perm or range(x.integers.rank)[::-1])


@keeps_integers("Concat")
def _concat(*xs: Scaled, axis: int) -> Scaled | None:
    return on_integers.concatenate(xs, axis)


@keeps_integers("Pad")
def _pad(
    x: Scaled,
    pads: OnnxTensor,
    value: OnnxTensor | None = None,
    axes: OnnxTensor | None = None,
    *,
    mode: str,
) -> Scaled | None:
    is_zero = value is None or (value.data is not None and not value.data.any())
    if not (x.is_plain(most_bits=16) and is_zero):
        return None
    fill = OnnxTensor.of(x.zero_point, x.integers.dtype.numpy)
    return replace(x, integers=applied("Pad", integers_of(x), pads, fill, axes, mode=mode).stored)


@keeps_integers("Resize")
def _resize(x: Scaled, *operands: OnnxTensor, **attributes: Any) -> Scaled | None:
    coordinates = attributes.get("coordinate_transformation_mode", "tf_crop_and_resize")
    if not x.is_uniform or attributes["mode"] != "nearest" or coordinates == "tf_crop_and_resize":
        return None
    return replace(x, integers=applied("Resize", integers_of(x), *operands, **attributes).stored)


@keeps_integers("ReduceMean")
def _reduce_mean(
    x: Scaled, axes: Ints = (), *, keepdims: bool, noop_with_empty_axes: bool = False
) -> Scaled | None:
    return on_integers.mean(x, reduced_axes(x.integers.rank, axes, noop_with_empty_axes), keepdims)


@keeps_integers("GlobalAveragePool")
def _global_average_pool(x: Scaled) -> Scaled | None:
    return on_integers.mean(x, range(2, x.integers.rank), keep=True)


@keeps_integers("AveragePool")
def _average_pool(
    x: Scaled, *, count_include_pad: bool, ceil_mode: bool = False, **window: Any
) -> Scaled | None:
    placed = window_over(x.integers.shape[2:], **window)
    return on_integers.average_pool(x, placed, ceil_mode, count_include_pad)
