"""Reductions and poolings."""

import math

import numpy as np

from tosaspv import ops
from tosaspv.ir import DType, Ints, NanMode, Node, TensorType, Value
from tosaspv.lowering import steps
from tosaspv.lowering.expansion.builder import Builder, constant, expansion, number
from tosaspv.lowering.reducers import REDUCERS, Rows, neutral_element
from tosaspv.ops.declaration import Operator, operator_of
from tosaspv.ops.numerics import reciprocal_scale
from tosaspv.ops.windows import Axis, sliding_axes

_LONGEST_ROW = 4096
_PART = 1024
_SEPARATED_OVERLAP = 5


def reduce(build: Builder, op: Operator, input: Value, axis: int, **attributes: NanMode) -> Value:
    """A long row is reduced in parts, which keeps every loop short and every lane busy."""
    shape = (*input.shape[:axis], 1, *input.shape[axis + 1 :])
    outer, length, inner = Rows.along(input.shape, axis)
    while length > _LONGEST_ROW:
        parts = -(-length // _PART)
        neutral = neutral_element(op, input.dtype, attributes.get("nan_mode"))
        rows = build.reshape(input, (outer, length, inner))
        rows = build.pad_to(rows, (outer, parts * _PART, inner), neutral)
        input = build(op, build.reshape(rows, (outer, parts, _PART, inner)), axis=2, **attributes)
        length, axis = parts, 1
    if length > 1:
        input = build(op, input, axis=axis, **attributes)
    return build.reshape(input, shape)


@expansion(*REDUCERS)
def _reduction(build: Builder, node: Node, input: Value) -> Value:
    wide = build.cast(input, DType.FP32) if input.dtype.is_float else input
    return build.cast(reduce(build, operator_of(node), wide, **node.attributes), input.dtype)


@expansion(ops.argmax)
def _argmax(
    build: Builder, input: Value, axis: int, nan_mode: NanMode, output: TensorType
) -> Value:
    """The first position that holds the greatest element."""
    greatest = reduce(build, ops.reduce_max, input, axis, nan_mode=nan_mode)
    positions = build(steps.position_if_equal, input, greatest, axis=axis)
    first = reduce(build, ops.reduce_min, positions, axis, nan_mode=nan_mode)
    return build.reshape(first, output.shape)


def _whole_images(build: Builder, input: Value, kernel: Ints, pad: Ints) -> Value | None:
    """[N, H * W, C], if the window is the whole image."""
    if kernel != input.shape[1:3] or any(pad):
        return None
    return build.reshape(input, (input.shape[0], math.prod(kernel), input.shape[3]))


@expansion(ops.max_pool2d)
def _max_pool(
    build: Builder,
    input: Value,
    kernel: Ints,
    stride: Ints,
    pad: Ints,
    nan_mode: NanMode,
    output: TensorType,
) -> Value:
    if images := _whole_images(build, input, kernel, pad):
        return build.reshape(
            reduce(build, ops.reduce_max, images, 1, nan_mode=nan_mode), output.shape
        )
    down, across = sliding_axes(input.shape[1:3], kernel, pad, stride, (1, 1))
    if min(kernel) >= _SEPARATED_OVERLAP * max(stride):
        # Windows that overlap this much share the maxima of their rows.
        shape = (*input.shape[:2], *output.shape[2:])
        axes = Axis(down.size, 1, 1, 1, 0), across
        input = build(steps.window_max, input, axes=axes, nan_mode=nan_mode, shape=shape)
        across = Axis(shape[2], 1, 1, 1, 0)
    axes = down, across
    return build(steps.window_max, input, axes=axes, nan_mode=nan_mode, shape=output.shape)


@expansion(ops.avg_pool2d)
def _average_pool(
    build: Builder,
    input: Value,
    input_zp: Value,
    output_zp: Value,
    kernel: Ints,
    stride: Ints,
    pad: Ints,
    output: TensorType,
) -> Value:
    axes = tuple(sliding_axes(input.shape[1:3], kernel, pad, stride, (1, 1)))
    result = TensorType(DType.FP32 if input.dtype.is_float else DType.INT32, output.shape)
    if images := _whole_images(build, input, kernel, pad):
        sums = reduce(build, ops.reduce_sum, build.cast(images, result.dtype), 1)
        sums = build.reshape(sums, output.shape)
    else:
        sums = build(steps.window_sum, input, axes=axes, fill=number(input_zp), result=result)
    counts = np.full((1, 1, 1, 1), math.prod(kernel))
    if any(pad):
        rows, columns = (
            axis.sources(np.arange(size))[1].sum(axis=1)
            for axis, size in zip(axes, output.shape[1:3], strict=True)
        )
        counts = np.outer(rows, columns)[None, :, :, None]
    if input.dtype.is_float:
        means = build(steps.multiply, sums, constant(1 / counts, DType.FP32), shift=0)
        return build.cast(means, output.dtype)
    multiplier, shift = (constant(part, DType.INT32) for part in reciprocal_scale(counts))
    scaling = steps.Scaling(
        input_zp=number(input_zp) * math.prod(kernel), output_zp=number(output_zp)
    )
    return build(steps.rescale, sums, multiplier, shift, scaling=scaling, out_type=output.dtype)
