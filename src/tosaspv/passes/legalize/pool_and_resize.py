"""Poolings and RESIZE that the target lacks, for their type or for the size of their steps."""

import functools
import math

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout.shapes import picked
from tosaspv.decompose.nn.pooling import window_counts, window_sums
from tosaspv.decompose.nn.windows import combined_by_slices
from tosaspv.ir import Array, DType, NanMode, Node, ResizeMode, Value
from tosaspv.ops.conditions import shape_values
from tosaspv.ops.families.image import nearest
from tosaspv.ops.numerics import reciprocal_scale
from tosaspv.ops.target import Target
from tosaspv.ops.windows import Window
from tosaspv.passes.legalize.legalization import legalization
from tosaspv.passes.matching import converted
from tosaspv.passes.rules import Replacement


@legalization(ops.max_pool2d)
def max_pool_by_doubling(node: Node, target: Target) -> Replacement:
    """Replace a MAX_POOL2D with MAXIMUMs of slices, each of which doubles the window.

    The order of comparisons does not matter, and the padding never wins.
    """
    (source,), nan_mode = node.inputs, node.attributes["nan_mode"]
    if source.dtype.is_float:
        working, loser = DType.FP32, math.nan if nan_mode == NanMode.IGNORE else -math.inf
    else:
        working, loser = DType.INT32, DType.INT32.range[0]
    combine = functools.partial(ops.maximum, nan_mode=nan_mode)
    reduce = functools.partial(ops.reduce_max, nan_mode=nan_mode)
    greatest = combined_by_slices(converted(source, working), _window(node), loser, combine, reduce)
    return converted(greatest, source.dtype)


@legalization(ops.avg_pool2d)
def integer_average_by_doubling(node: Node, target: Target) -> Replacement:
    """Replace an integer AVG_POOL2D with ADDs of slices, and a RESCALE by each window's size.

    It has the multiplier and the shift with which AVG_POOL2D divides.
    """
    source, input_zp, output_zp = node.inputs
    if not source.dtype.is_integer or input_zp.known is None:
        return None
    centred = ops.sub(converted(source, DType.INT32), int(input_zp.known[0]))
    sums = combined_by_slices(centred, _window(node), 0, ops.add, ops.reduce_sum)
    counts = _counts(node).ravel()
    if np.all(counts == counts[0]):
        return _divided(sums, counts[:1], output_zp)
    batch, height, width, channels = sums.shape
    by_pixel = ops.transpose(ops.reshape(sums, [batch, height * width, channels]), [0, 2, 1])
    return ops.reshape(ops.transpose(_divided(by_pixel, counts, output_zp), [0, 2, 1]), sums.shape)


def _divided(sums: Value, counts: Array, zero_point: Value) -> Value:
    multiplier, shift = reciprocal_scale(counts)
    return ops.rescale(sums, multiplier, shift, output_zp=zero_point, out_type=zero_point.dtype)


@legalization(ops.avg_pool2d, changes_rounding=True)
def float_average_by_doubling(node: Node, target: Target) -> Replacement:
    """Replace a float AVG_POOL2D with ADDs of slices, and a MUL by one over each window's size.

    The sum is in f32, and the reciprocal is one more rounding.
    """
    source = node.inputs[0]
    if not source.dtype.is_float:
        return None
    sums = window_sums(converted(source, DType.FP32), _window(node))
    return converted(ops.mul(sums, 1 / _counts(node)[None, :, :, None]), source.dtype)


def _window(pool: Node) -> Window:
    return Window.stated(*(pool.attributes[name] for name in ("kernel", "stride", "pad")))


def _counts(pool: Node) -> Array:
    """How many of the input's pixels each window holds."""
    return window_counts(_window(pool), pool.inputs[0].shape[1:3])


@legalization(ops.resize)
def resize_by_picking(node: Node, target: Target) -> Replacement:
    """Replace a nearest-neighbour RESIZE with a GATHER of rows and one of columns.

    Where each comes from is known when compiling.
    """
    image, scale, offset, _ = node.inputs
    if node.attributes["mode"] != ResizeMode.NEAREST_NEIGHBOR:
        return None
    scales = shape_values(scale)
    for axis, *steps in zip((1, 2), scales[::2], scales[1::2], shape_values(offset), strict=True):
        places = nearest(node.output.shape[axis], *steps)
        image = picked(image, axis, places.clip(0, image.shape[axis] - 1))
    return image


LEGALIZATIONS = (
    max_pool_by_doubling,
    integer_average_by_doubling,
    float_average_by_doubling,
    resize_by_picking,
)
