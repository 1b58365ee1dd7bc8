"""Convolutions and matrix products."""

from collections.abc import Callable, Sequence

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.litert.dense import dense
from tosaspv.decompose.litert.unary_kernels import rescaled
from tosaspv.decompose.math import casts, products
from tosaspv.decompose.nn import convolution
from tosaspv.decompose.quantized.scaling import rescale, unless_overflowing
from tosaspv.importers.tflite import options
from tosaspv.importers.tflite.calls import Call, translates
from tosaspv.importers.tflite.fused_activation import activated
from tosaspv.importers.tflite.options import Padding
from tosaspv.importers.tflite.schema import ELEMENT_TYPES
from tosaspv.importers.tflite.tensors import channel_encodings
from tosaspv.ir import Array, DType, UnsupportedError, Value
from tosaspv.ops.quantized_types import Quantized
from tosaspv.ops.windows import Window

_Convolve = Callable[[Value, Value, Value | None, int, int], Value]
"""From the input, the weight, the bias, and the first two's zero points, to the sums."""


def padded(window: Window, padding: Padding, sizes: Sequence[int]) -> Window:
    return window.same(sizes) if padding is Padding.SAME else window


@translates("CONV_2D")
def _conv_2d(call: Call) -> Value:
    given = call.options(options.Conv2D)

    def convolve(x: Value, weight: Value, bias: Value | None, *zero_points: int) -> Value:
        window = padded(_planar_window(given, weight), given.padding, x.shape[1:-1])
        groups = max(x.shape[-1] // weight.shape[-1], 1)
        return convolution.convolve(x, weight, bias, window, groups, *zero_points)

    # The sums of i16 cannot be joined, so each of their groups is rescaled by itself.
    channels, depth = call.value(0, rank=4).shape[-1], call.value(1, rank=4).shape[-1]
    parts = channels // depth if call.dtype is DType.INT16 and depth > 1 else 1
    result = _convolved(call, convolve, rank=4, parts=parts, bias_type=given.quantized_bias_type)
    return activated(call, result, given.fused_activation_function)


@translates("DEPTHWISE_CONV_2D")
def _depthwise_conv_2d(call: Call) -> Value:
    given = call.options(options.DepthwiseConv2D)

    def convolve(x: Value, weight: Value, bias: Value | None, *zero_points: int) -> Value:
        window = padded(_planar_window(given, weight), given.padding, x.shape[1:-1])
        filters = shapes.reshape(weight, (*window.kernel, x.shape[-1], -1))
        return convolution.convolve_depthwise(x, filters, bias, window, *zero_points)

    return activated(call, _convolved(call, convolve, rank=4), given.fused_activation_function)


@translates("CONV_3D")
def _conv_3d(call: Call) -> Value:
    given = call.options(options.Conv3D)

    def convolve(x: Value, weight: Value, bias: Value | None, *zero_points: int) -> Value:
        window = padded(_solid_window(given, weight), given.padding, x.shape[1:-1])
        return convolution.convolve(
            x, shapes.move_axis(weight, 4, 0), bias, window, 1, *zero_points
        )

    return activated(call, _convolved(call, convolve, rank=5), given.fused_activation_function)


@translates("TRANSPOSE_CONV")
def _transpose_conv(call: Call) -> Value:
    given = call.options(options.TransposeConv)

    def convolve(x: Value, weight: Value, bias: Value | None, *zero_points: int) -> Value:
        window = Window.of(weight.shape[1:3], (given.stride_h, given.stride_w))
        window = _cropping(call, window, given.padding, x)
        return convolution.convolve_transposed(x, weight, bias, window, 1, *zero_points)

    result = _convolved(
        call, convolve, rank=4, input=2, bias=3, bias_type=given.quantized_bias_type
    )
    return activated(call, result, given.fused_activation_function)


@translates("CONV_3D_TRANSPOSE")
def _conv_3d_transpose(call: Call) -> Value:
    given = call.options(options.Conv3D)

    def convolve(x: Value, weight: Value, bias: Value | None, *zero_points: int) -> Value:
        window = _cropping(call, _solid_window(given, weight), given.padding, x)
        filters = shapes.move_axis(weight, 3, 0)
        return convolution.convolve_transposed(x, filters, bias, window, 1, *zero_points)

    result = _convolved(call, convolve, rank=5, input=2, bias=3)
    return activated(call, result, given.fused_activation_function)


@translates("FULLY_CONNECTED")
def _fully_connected(call: Call) -> Value:
    given = call.options(options.FullyConnected)
    is_real = call.dtype.is_float
    x = call.real() if is_real else call.value()
    weight = call.weights(1, rank=2) if is_real else call.value(1, rank=2)
    rows = shapes.reshape(x, (-1, weight.shape[1]))
    if is_real:
        result = products.linear(rows, weight, call.real(2) if call.has(2) else None)
    else:
        quantized = call.quantized().holding(rows)
        result = dense(quantized, weight, *_weight_encoding(call), _bias(call, 2), call.encoding)
    result = activated(call, result, given.fused_activation_function)
    return (
        shapes.reshape(result, (*x.shape[:-1], weight.shape[0])) if given.keep_num_dims else result
    )


@translates("BATCH_MATMUL")
def _batch_matmul(call: Call) -> Value:
    given = call.options(options.BatchMatMul)
    a, b = map(call.real if call.dtype.is_float else call.value, (0, 1))
    a = shapes.move_axis(a, -1, -2) if given.adj_x else a
    b = shapes.move_axis(b, -1, -2) if given.adj_y else b
    if call.dtype.is_float or call.dtype is DType.INT32:
        return products.matmul(a, b)
    left, (scales, zero_point) = call.quantized(0), _weight_encoding(call)
    if len(scales) > 1 and call.record(1).quantized_axis != b.rank - 1 - given.adj_y:
        raise UnsupportedError("its second operand must have one scale, or one a result's column")
    scale = left.scale * scales / call.encoding.scale
    operands = a, casts.cast(b, a.dtype), left.zero_point, zero_point
    bound = a.shape[-1] * _reach(a, left.zero_point) * _reach(b, zero_point)

    def finish(sums: Value) -> Value:
        return unless_overflowing(rescaled(sums, scale, call.encoding), sums, scale, bound)

    return products.matmul(*operands, finish=finish)


def _reach(x: Value, zero_point: int) -> float:
    """How far an integer of its type can be from the zero point."""
    return float(-x.dtype.range[0] + abs(zero_point))


def _greatest_sums(x: Quantized, weight: Value, bias: Value | None, channels: int) -> Array:
    """For each channel. Those are the last axis of depthwise weights, and else the first."""
    if weight.known is None:
        total = np.array(weight.type.size // channels * _reach(weight, 0))
    else:
        filters = weight.known if weight.shape[0] == channels else weight.known.T
        total = np.abs(filters.astype(np.int16)).reshape(channels, -1).sum(axis=1)
    offset = np.abs(bias.known) if bias and bias.known is not None else 0
    return np.asarray(total * _reach(x.value, x.zero_point) + offset)


def _planar_window(given: options.Conv2D | options.DepthwiseConv2D, weight: Value) -> Window:
    dilation = given.dilation_h_factor, given.dilation_w_factor
    return Window.of(weight.shape[1:3], (given.stride_h, given.stride_w), dilation)


def _solid_window(given: options.Conv3D, weight: Value) -> Window:
    dilation = given.dilation_d_factor, given.dilation_h_factor, given.dilation_w_factor
    return Window.of(weight.shape[:3], (given.stride_d, given.stride_h, given.stride_w), dilation)


def _cropping(call: Call, window: Window, padding: Padding, x: Value) -> Window:
    """The result starts where the padding of the forward convolution would end."""
    sizes = call.result_shape(0, "output shape")[1:-1]
    starts = [before for before, _ in padded(window, padding, sizes).pads]
    axes = zip(starts, x.shape[1:-1], window.stride, window.extents, sizes, strict=True)
    pads = tuple(
        (start, (count - 1) * stride + extent - start - size)
        for start, count, stride, extent, size in axes
    )
    return window._replace(pads=pads)


def _convolved(
    call: Call,
    convolve: _Convolve,
    rank: int,
    input: int = 0,
    bias: int = 2,
    parts: int = 1,
    bias_type: int = 0,
) -> Value:
    """`input` and `bias` are positions. Integers go in `parts` equal shares of their channels.

    LiteRT sums 16-bit integers in the type of the bias, which `bias_type` gives if there is none.
    """
    if call.dtype.is_float:
        real_bias = call.real(bias) if call.has(bias) else None
        return convolve(call.real(input, rank), call.weights(1, rank), real_bias, 0, 0)

    def share(whole: Value, axis: int, part: int) -> Value:
        size = whole.shape[axis] // parts
        return shapes.slice_axis(whole, axis, part * size, (part + 1) * size)

    x, (scales, zero_point) = call.quantized(input, rank), _weight_encoding(call)
    weight, biases, results = call.value(1, rank), _bias(call, bias, input), []
    sum_type = call.record(bias).type if biases else ELEMENT_TYPES.get(bias_type)
    for part in range(parts):
        operands = share(x.value, -1, part), share(weight, 0, part)
        own_bias = biases and share(biases, 0, part)
        sums = convolve(*operands, own_bias, x.zero_point, zero_point)
        own_scales = np.split(scales, parts)[part] if len(scales) > 1 else scales
        scale = x.scale * own_scales / call.encoding.scale
        if sums.dtype is not DType.INT48:
            results.append(rescaled(sums, scale, call.encoding))
            continue
        bound = _greatest_sums(x, operands[1], own_bias, sums.shape[-1])
        if sum_type and sum_type.name == "int32":
            sums = unless_overflowing(rescale(sums, 1, DType.INT32), sums, 1, bound)
        results.append(unless_overflowing(rescaled(sums, scale, call.encoding), sums, scale, bound))
    return shapes.concatenate(results, -1)


def _weight_encoding(call: Call) -> tuple[Array, int]:
    """Weights with a scale for each channel are symmetric."""
    scales, zero_points = channel_encodings(call.record(1))
    return scales.astype(np.float64), int(zero_points[0]) if len(scales) == 1 else 0


def _bias(call: Call, position: int, input: int = 0) -> Value | None:
    """Of the type of the sums."""
    if not call.has(position):
        return None
    if call.value(input).dtype is DType.INT16:
        return ops.const(call.known(position, "bias").ravel(), DType.INT48)
    return shapes.reshape(call.value(position), (-1,))
