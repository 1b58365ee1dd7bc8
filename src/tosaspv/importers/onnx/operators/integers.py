"""Operators on dequantized tensors, as work on their integers. Each declines with None.

A result is exact, or far finer than its operands. It is rounded when it is quantized again.
"""

import math
from typing import Any

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, reductions
from tosaspv.decompose.nn import convolution
from tosaspv.decompose.nn.windows import Window
from tosaspv.decompose.operands import demand_table, filled
from tosaspv.decompose.quantized import zero_points
from tosaspv.decompose.quantized.scaling import centred, rescale
from tosaspv.importers.onnx.calls import applied
from tosaspv.importers.onnx.integer_forms import integers_of, scaled_of
from tosaspv.importers.onnx.operators.argument_checks import resized
from tosaspv.importers.onnx.operators.reductions import reduced_axes
from tosaspv.importers.onnx.operators.windows import (
    image_of,
    transposed_filters,
    transposed_window_over,
    window_over,
)
from tosaspv.importers.onnx.tensors import OnnxTensor, Scaled
from tosaspv.importers.onnx.translators import keeps_integers
from tosaspv.ir import Array, DType, Ints, Value

_ROOM = 2**30
"""What one term may reach, so that a sum of two fits i32."""


def _is_plain(x: Scaled, most_bits: int = 8) -> bool:
    """Whether it is narrow integers with one scale and zero point, and nothing else."""
    return x.is_uniform and not x.is_limited and x.integers.dtype.bits <= most_bits


def _varies_only_off(x: Scaled, axes: range | list[int]) -> bool:
    """Whether i8 can be summed over `axes`."""
    is_even = all(x.scale.shape[axis] == x.zero_point.shape[axis] == 1 for axis in axes)
    return is_even and not x.is_limited and x.integers.dtype is DType.INT8


def _sums(integers: Value, scale: Array, zero_point: Array | float = 0) -> Scaled:
    return scaled_of(integers, scale, np.asarray(zero_point))


@keeps_integers("MatMul")
def _matmul(a: Scaled, b: Scaled) -> Scaled | None:
    if min(a.integers.rank, b.integers.rank) < 2:
        return None
    if not (_varies_only_off(a, [-1]) and _varies_only_off(b, [-2])):
        return None
    of_rows, of_columns = (ops.const(each.zero_point, DType.INT8) for each in (a, b))
    return _sums(zero_points.matmul(a.integers, b.integers, of_rows, of_columns), a.scale * b.scale)


@keeps_integers("Conv")
def _conv(
    x: Scaled, weight: Scaled, bias: OnnxTensor | None = None, *, group: int, **window: Any
) -> Scaled | None:
    if not _varies_only_off(weight, range(1, weight.integers.rank)):
        return None
    placed = window_over(x.integers.shape[2:], weight.integers.shape[2:], **window)
    return _convolved(x, weight, image_of(weight.integers), bias, placed, group, transposed=False)


@keeps_integers("ConvTranspose")
def _conv_transpose(
    x: Scaled, weight: Scaled, bias: OnnxTensor | None = None, *, group: int, **window: Any
) -> Scaled | None:
    filters = transposed_filters(weight.integers, group)
    if not _varies_only_off(weight, [0, *range(2, filters.rank)]):
        return None
    if not weight.is_uniform:
        scale, zero_point = (
            np.tile(each.reshape(-1), group if each.size > 1 else 1) for each in weight[1:3]
        )
        weight = weight._replace(scale=scale, zero_point=zero_point)
    placed = transposed_window_over(x.integers.shape[2:], weight.integers.shape[2:], **window)
    return _convolved(x, weight, filters, bias, placed, group, transposed=True)


def _convolved(
    x: Scaled,
    weight: Scaled,
    filters: Value,
    bias: OnnxTensor | None,
    window: Window,
    groups: int,
    transposed: bool,
) -> Scaled | None:
    if not _is_plain(x):
        return None
    scale = x.scale.item() * weight.scale.reshape(-1)
    steps = _in_steps(bias or OnnxTensor.of([0.0]), scale)
    if steps is None:
        return None
    whole, zero_point = steps
    sums = zero_points.convolve(
        image_of(x.integers),
        filters,
        whole,
        window,
        groups,
        ops.const(x.zero_point.reshape(()), DType.INT8),
        ops.const(weight.zero_point.reshape(-1), DType.INT8),
        transposed=transposed,
    )
    channels = resized((1,) * sums.rank, 1, -1)
    return _sums(shapes.channels_first(sums), scale.reshape(channels), zero_point.reshape(channels))


def _in_steps(bias: OnnxTensor, scale: Array) -> tuple[Value, Array] | None:
    """A constant as whole steps of `scale`, and the zero point that makes up for their rounding."""
    if bias.data is None:
        return None
    steps = np.where(bias.data == 0, 0, bias.data.astype(np.float64) / scale)
    if not (np.abs(steps) < _ROOM).all():
        return None
    whole = np.rint(steps)
    is_whole = np.isclose(whole, steps, rtol=2.0**-22, atol=0)
    return ops.const(whole, DType.INT32), np.where(is_whole, 0, whole - steps)


def _on_one_scale(*xs: Scaled) -> tuple[list[Value], Array] | None:
    """Each as i32 steps of one fine scale."""
    if not all(_is_plain(x, most_bits=16) for x in xs):
        return None
    scale = max(x.scale.item() * 2.0 ** (x.integers.dtype.bits + 2) / _ROOM for x in xs)
    steps = [
        rescale(x.integers, x.scale.item() / scale, DType.INT32, int(x.zero_point.item()))
        for x in xs
    ]
    return steps, np.asarray(scale)


@keeps_integers("Add")
def _add(a: OnnxTensor, b: OnnxTensor) -> Scaled | None:
    if a.scaled and b.scaled and (aligned := _on_one_scale(a.scaled, b.scaled)):
        return _sums(arithmetic.add(*aligned[0]), aligned[1])
    x, bias = (b.scaled, a) if a.data is not None else (a.scaled, b)
    if (
        x is None
        or x.is_limited
        or x.integers.dtype is not DType.INT32
        or x.integers.known is not None
    ):
        return None
    steps = _in_steps(bias, x.scale)
    return steps and _sums(arithmetic.add(x.integers, steps[0]), x.scale, x.zero_point + steps[1])


@keeps_integers("Sub")
def _sub(a: Scaled, b: Scaled) -> Scaled | None:
    aligned = _on_one_scale(a, b)
    return aligned and _sums(arithmetic.subtract(*aligned[0]), aligned[1])


@keeps_integers("Mul")
def _mul(a: OnnxTensor, b: OnnxTensor) -> Scaled | None:
    if by_number := _times(a, b, 1) or _times(b, a, 1):
        return by_number
    if not (a.scaled and b.scaled and _is_plain(a.scaled) and _is_plain(b.scaled)):
        return None
    product = arithmetic.multiply(_centred(a.scaled), _centred(b.scaled))
    return _sums(product, a.scaled.scale * b.scaled.scale)


@keeps_integers("Div")
def _div(a: OnnxTensor, b: OnnxTensor) -> Scaled | None:
    return _times(a, b, -1)


def _times(x: OnnxTensor, number: OnnxTensor, power: int) -> Scaled | None:
    """A positive factor changes only the scale."""
    if x.scaled is None or number.data is None or number.size != 1 or number.rank > x.rank:
        return None
    if not 0 < number.data.item() < math.inf:
        return None
    factor, (integers, scale, zero_point, low, high) = number.data.item() ** power, x.scaled
    return Scaled(integers, scale * factor, zero_point, low * factor, high * factor)


def _centred(x: Scaled) -> Value:
    return centred(x.integers, int(x.zero_point.item()))


@keeps_integers("Relu")
def _relu(x: Scaled) -> Scaled:
    return x._replace(low=max(x.low, 0), high=max(x.high, 0))


@keeps_integers("Clip")
def _clip(x: Scaled, min: OnnxTensor | None = None, max: OnnxTensor | None = None) -> Scaled | None:
    low, high = (min or OnnxTensor.of(-math.inf)).data, (max or OnnxTensor.of(math.inf)).data
    if low is None or high is None or not low.item() <= high.item():
        return None
    ends = np.clip([x.low, x.high], low.item(), high.item()).tolist()
    return x._replace(low=ends[0], high=ends[1])


@keeps_integers("Transpose")
def _transpose(x: Scaled, *, perm: Ints | None = None) -> Scaled:
    integers = applied("Transpose", integers_of(x), perm=perm).stored
    scale, zero_point = x.scale.transpose(perm), x.zero_point.transpose(perm)
    return Scaled(integers, scale, zero_point, x.low, x.high)


@keeps_integers("Concat")
def _concat(*xs: Scaled, axis: int) -> Scaled | None:
    if not all(_is_plain(x, most_bits=16) for x in xs):
        return None
    if len({(x.integers.dtype, x.scale.item(), x.zero_point.item()) for x in xs}) == 1:
        return xs[0]._replace(integers=applied("Concat", *map(integers_of, xs), axis=axis).stored)
    aligned = _on_one_scale(*xs)
    return aligned and _sums(shapes.concatenate(aligned[0], axis), aligned[1])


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
    if not (_is_plain(x, most_bits=16) and is_zero):
        return None
    fill = OnnxTensor.of(x.zero_point, x.integers.dtype.numpy)
    return x._replace(integers=applied("Pad", integers_of(x), pads, fill, axes, mode=mode).stored)


@keeps_integers("Resize")
def _resize(x: Scaled, *operands: OnnxTensor, **attributes: Any) -> Scaled | None:
    coordinates = attributes.get("coordinate_transformation_mode", "tf_crop_and_resize")
    if not x.is_uniform or attributes["mode"] != "nearest" or coordinates == "tf_crop_and_resize":
        return None
    return x._replace(integers=applied("Resize", integers_of(x), *operands, **attributes).stored)


@keeps_integers("ReduceMean")
def _reduce_mean(
    x: Scaled, axes: Ints = (), *, keepdims: bool, noop_with_empty_axes: bool = False
) -> Scaled | None:
    axes = reduced_axes(x.integers.rank, axes, noop_with_empty_axes)
    count = math.prod(x.integers.shape[axis] for axis in axes)
    if not _is_plain(x, most_bits=16) or count << x.integers.dtype.bits > _ROOM:
        return None
    return _sums(reductions.total(_centred(x), axes, keepdims), x.scale.reshape(()) / count)


@keeps_integers("GlobalAveragePool")
def _global_average_pool(x: Scaled) -> Scaled | None:
    return _reduce_mean(
        x, tuple(range(2, x.integers.rank)), keepdims=True, noop_with_empty_axes=True
    )


@keeps_integers("AveragePool")
def _average_pool(
    x: Scaled, *, count_include_pad: bool, ceil_mode: bool = False, **window: Any
) -> Scaled | None:
    """Each window's sum is a depthwise convolution with ones."""
    if not _is_plain(x) or x.integers.rank > 4:
        return None
    image, sizes = image_of(x.integers), x.integers.shape[2:]
    placed = window_over(sizes, **window)
    steps = placed.output_sizes(sizes, ceil_mode)
    counts = _counts(placed, sizes, steps, count_include_pad)
    common = math.lcm(*np.unique(counts).tolist())
    if not 0 < common << DType.INT8.bits <= _ROOM:
        return None
    ones = filled(1, DType.INT8, (*placed.kernel, image.shape[-1], 1))
    fitted, zero_point = placed.fitted(sizes, steps), int(x.zero_point.item())
    sums = convolution.convolve_depthwise(image, ones, None, fitted, zero_point)
    if (counts != common).any():
        sums = arithmetic.multiply(sums, ops.const((common // counts)[..., None], DType.INT32))
    return _sums(shapes.channels_first(sums), x.scale / common)


def _counts(window: Window, sizes: Ints, steps: Ints, count_padding: bool) -> Array:
    """How many elements each window averages."""
    demand_table(math.prod(steps) * max(window.kernel))
    counts: Array = np.array(1)
    for axis, (before, after) in enumerate(window.pads):
        corners = np.arange(steps[axis]) * window.stride[axis] - before
        taps = np.add.outer(corners, np.arange(window.kernel[axis]) * window.dilation[axis])
        first, end = (-before, sizes[axis] + after) if count_padding else (0, sizes[axis])
        counts = np.multiply.outer(counts, ((first <= taps) & (taps < end)).sum(axis=1))
    return counts
