"""Convolutions and MATMUL, each as a sum of products."""

import math
from collections.abc import Sequence

import numpy as np

from tosaspv import ops
from tosaspv.ir import DType, Ints, TensorType, Value
from tosaspv.lowering import steps
from tosaspv.lowering.expansion.builder import Builder, expansion, number
from tosaspv.lowering.expansion.reductions import reduce
from tosaspv.lowering.expansion.sums import (
    centred,
    finished,
    sum_of_products,
    sum_type,
    zero_point_excess,
)
from tosaspv.ops.windows import Axis, sliding_axes, transposed_axes

_TINY_MATRIX = 4


@expansion(ops.conv2d, ops.conv3d)
def _dense(
    build: Builder,
    input: Value,
    weight: Value,
    bias: Value,
    input_zp: Value,
    weight_zp: Value,
    pad: Ints,
    stride: Ints,
    dilation: Ints,
    output: TensorType,
) -> Value:
    axes = sliding_axes(input.shape[1:-1], weight.shape[1:-1], pad, stride, dilation)
    return _convolution(build, input, weight, bias, input_zp, weight_zp, axes, output)


@expansion(ops.transpose_conv2d)
def _transposed(
    build: Builder,
    input: Value,
    weight: Value,
    bias: Value,
    input_zp: Value,
    weight_zp: Value,
    out_pad: Ints,
    stride: Ints,
    output: TensorType,
) -> Value:
    kernel = weight.shape[1:3]
    # Taps added to even out the phases weigh 0, which would turn an infinite input into NaN.
    may_add_taps = input.dtype.is_integer or not any(np.mod(kernel, stride))
    if may_add_taps and max(stride) > 1 and all(np.greater_equal(kernel, stride)):
        sums = _by_phases(build, input, weight, input_zp, weight_zp, stride, sum_type(output))
        return finished(build, _framed(build, sums, out_pad[::2], output), bias, None, output)
    axes = transposed_axes(input.shape[1:3], kernel, out_pad, stride)
    return _convolution(build, input, weight, bias, input_zp, weight_zp, axes, output)


@expansion(ops.matmul)
def _matmul(
    build: Builder, a: Value, b: Value, a_zp: Value, b_zp: Value, output: TensorType
) -> Value:
    batches, depth, columns = b.shape
    # Packing a `b` that changes with each run costs more than one row, or a tiny matrix, gains.
    is_little_used = a.shape[1] == 1 or max(*a.shape[1:], columns) <= _TINY_MATRIX
    if batches > 1 and b.known is None and is_little_used and output.dtype is not DType.INT48:
        return _as_reduction(build, a, b, number(a_zp), number(b_zp), output)
    filters = build.packing.reshape(
        build.packing.transpose(b, (0, 2, 1)), (batches, columns, 1, depth)
    )
    axes = [Axis(a.shape[1], 1, 1, 1, 0)]
    sums = sum_of_products(build, a, filters, number(a_zp), number(b_zp), axes, output)
    excess = zero_point_excess(build, filters, number(a_zp), number(b_zp), (batches, 1, columns))
    return finished(build, sums, None, excess, output)


@expansion(ops.depthwise_conv2d)
def _depthwise(
    build: Builder,
    input: Value,
    weight: Value,
    bias: Value,
    input_zp: Value,
    weight_zp: Value,
    pad: Ints,
    stride: Ints,
    dilation: Ints,
    output: TensorType,
) -> Value:
    pack, kernel, channels = build.packing, weight.shape[:2], output.shape[3]
    axes = tuple(sliding_axes(input.shape[1:3], kernel, pad, stride, dilation))
    taps = centred(pack, pack.reshape(weight, (*kernel, channels)), number(weight_zp))
    result = TensorType(sum_type(output), output.shape)
    sums = build(steps.depthwise_sum, input, taps, axes=axes, fill=number(input_zp), result=result)
    filters = pack.reshape(pack.transpose(taps, (2, 0, 1)), (1, channels, *kernel))
    excess = zero_point_excess(build, filters, number(input_zp), 0, (1, 1, 1, channels))
    return finished(build, sums, bias, excess, output)


def _as_reduction(
    build: Builder, a: Value, b: Value, a_zp: int, b_zp: int, output: TensorType
) -> Value:
    """A MATMUL that reads `b` where it lies, as when one token attends to a cache."""
    batches, depth, columns = b.shape
    left = centred(build, build.reshape(a, (*a.shape, 1)), a_zp)
    right = centred(build, build.reshape(b, (batches, 1, depth, columns)), b_zp)
    sums = reduce(build, ops.reduce_sum, build(steps.multiply, left, right, shift=0), 2)
    return build.cast(build.reshape(sums, output.shape), output.dtype)


def _by_phases(
    build: Builder,
    input: Value,
    weight: Value,
    input_zp: Value,
    weight_zp: Value,
    stride: Ints,
    dtype: DType,
) -> Value:
    """A transposed convolution that wastes nothing on its gaps.

    The results at one phase of the stride use only that phase's taps. So it is a plain convolution
    with a set of channels for each phase, which are then interleaved.
    """
    pack, (down, across) = build.packing, stride
    channels, height, width, depth = weight.shape
    tall, wide = -(-height // down), -(-width // across)
    weight = pack.pad_to(weight, (channels, tall * down, wide * across, depth), number(weight_zp))
    weight = pack.reshape(weight, (channels, tall, down, wide, across, depth))
    weight = pack.transpose(weight, (2, 4, 0, 1, 3, 5))
    weight = pack.reshape(weight, (down * across * channels, tall, wide, depth))
    axes = [Axis(input.shape[1], tall, 1, -1, 0), Axis(input.shape[2], wide, 1, -1, 0)]
    batch, rows, columns = input.shape[0], input.shape[1] + tall - 1, input.shape[2] + wide - 1
    result = TensorType(dtype, (batch, rows, columns, weight.shape[0]))
    sums = _convolution(build, input, weight, None, input_zp, weight_zp, axes, result)
    sums = build.reshape(sums, (batch, rows, columns, down, across, channels))
    sums = build.transpose(sums, (0, 1, 3, 2, 4, 5))
    return build.reshape(sums, (batch, rows * down, columns * across, channels))


def _framed(build: Builder, image: Value, margins: Ints, output: TensorType) -> Value:
    """`image` moved down and right by `margins`, and cut or padded to the output's size."""
    before = (0, *margins, 0)
    after = np.subtract(output.shape, before) - image.shape
    padded = build.pad(image, np.maximum(before, 0), np.maximum(after, 0))
    return build.slice(padded, tuple(max(-margin, 0) for margin in before), output.shape)


def _convolution(
    build: Builder,
    input: Value,
    weight: Value,
    bias: Value | None,
    input_zp: Value,
    weight_zp: Value,
    axes: Sequence[Axis],
    output: TensorType,
) -> Value:
    columns, *kernel, channels = weight.shape
    filters = build.packing.reshape(weight, (1, columns, math.prod(kernel), channels))
    zero_points = number(input_zp), number(weight_zp)
    sums = sum_of_products(build, input, filters, *zero_points, axes, output)
    excess = zero_point_excess(build, filters, *zero_points, (*[1] * (output.rank - 1), columns))
    return finished(build, sums, bias, excess, output)
