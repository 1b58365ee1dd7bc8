"""Poolings of images [N, *spatial, C], with any number of spatial axes and any dilation."""

import functools
import math

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import moves, shapes
from tosaspv.decompose.layout.padding import pad
from tosaspv.decompose.math import arithmetic, division, logic
from tosaspv.decompose.math.casts import in_f32
from tosaspv.decompose.math.estimates import estimated
from tosaspv.decompose.nn.windows import as_planar, combined_by_slices, taps_along, without_crops
from tosaspv.decompose.operands import demand, demand_table, filled, has_row, lowest
from tosaspv.ir import Array, DType, Ints, Value
from tosaspv.ops.declaration import Operator
from tosaspv.ops.windows import Window


def _fitted(x: Value, window: Window, ceil_mode: bool) -> Window:
    sizes = x.shape[1:-1]
    return window.fitted(sizes, window.output_sizes(sizes, ceil_mode))


def _has_operator(op: Operator, x: Value, window: Window) -> bool:
    sees_input = all(
        max(pads) < taps for pads, taps in zip(window.pads, window.kernel, strict=True)
    )
    is_plain = x.rank <= 4 and window.extents == window.kernel
    return has_row(op, input=x.dtype) and is_plain and sees_input


def _pooled(op: Operator, x: Value, window: Window, *zero_points: int) -> Value:
    x, window = without_crops(x, window, 0)
    window = window.planar()
    pooled: Value = op(
        as_planar(x), *zero_points, kernel=window.kernel, stride=window.stride, pad=window.flat_pads
    )
    return shapes.squeeze(pooled, 1) if x.rank == 3 else pooled


def _sums(x: Value, window: Window) -> Value:
    return combined_by_slices(x, window, 0, ops.add, ops.reduce_sum)


def max_pool(x: Value, window: Window, ceil_mode: bool = False) -> Value:
    window = _fitted(x, window, ceil_mode)
    if _has_operator(ops.max_pool2d, x, window):
        return _pooled(ops.max_pool2d, x, window)
    return combined_by_slices(x, window, lowest(x.dtype), arithmetic.maximum, ops.reduce_max)


def max_pool_places(
    x: Value, window: Window, ceil_mode: bool = False, column_major: bool = False
) -> Value:
    """Where each window's first greatest element lies among the pixels of its image, as i32."""
    greatest, window = max_pool(x, window, ceil_mode), _fitted(x, window, ceil_mode)
    sizes = x.shape[1:-1]
    demand_table(math.prod(sizes))
    numbers = np.arange(math.prod(sizes)).reshape(sizes, order="F" if column_major else "C")
    elements, places = [x], [ops.const(numbers[None, ..., None], DType.INT32)]
    for axis in range(len(sizes)):
        elements = [tap for each in elements for tap in taps_along(each, window, axis, 0)]
        places = [tap for each in places for tap in taps_along(each, window, axis, -1)]
    found = filled(-1, DType.INT32, greatest.shape)
    for element, place in zip(reversed(elements), reversed(places), strict=True):
        wins = ops.logical_or(logic.equal(element, greatest), logic.is_nan(element))
        found = logic.where(ops.logical_and(wins, ops.greater_equal(place, 0)), place, found)
    return found


def average_pool(
    x: Value,
    window: Window,
    ceil_mode: bool = False,
    count_padding: bool = False,
    zero_point: int = 0,
) -> Value:
    """What `ceil_mode` lets a window overhang never counts. Integers round as in AVG_POOL2D."""
    counts = window.output_sizes(x.shape[1:-1], ceil_mode)
    if count_padding:
        x = pad(x, [(0, 0), *window.pads, (0, 0)], fill=zero_point)
        window = Window.of(window.kernel, window.stride, window.dilation)
    window = window.fitted(x.shape[1:-1], counts)
    if not _has_operator(ops.avg_pool2d, x, window):
        return _average_of_taps(x, window)
    means = _pooled(ops.avg_pool2d, x, window, zero_point, zero_point)
    if x.dtype is not DType.FP32:
        return means

    def refine(x: Value) -> Value:
        return division.nearest_quotient(*_sums_and_counts(x, window))

    return estimated(means, refine, x, is_worth_returning=False)


@in_f32
def _average_of_taps(x: Value, window: Window) -> Value:
    return arithmetic.divide(*_sums_and_counts(x, window))


def _sums_and_counts(x: Value, window: Window) -> tuple[Value, Value]:
    counts = np.maximum(window_counts(window, x.shape[1:-1]), 1)[None, ..., None]
    return _sums(x, window), moves.compact(ops.const(counts, x.dtype))


def window_counts(
    window: Window, sizes: Ints, ceil_mode: bool = False, count_padding: bool = False
) -> Array:
    """How many elements each window averages, in an image of `sizes`."""
    steps = window.output_sizes(sizes, ceil_mode)
    demand_table(math.prod(steps))
    return np.asarray(
        functools.reduce(np.multiply.outer, window.counts(sizes, steps, count_padding))
    )


@in_f32
def window_sums(x: Value, window: Window, ceil_mode: bool = False) -> Value:
    return _sums(x, _fitted(x, window, ceil_mode))


@in_f32
def lp_pool(x: Value, window: Window, p: float, ceil_mode: bool = False) -> Value:
    """The `p`-norm of each window."""
    demand(p > 0, "value", "p must be positive", p=p)
    sums = window_sums(arithmetic.power(ops.abs(x), p), window, ceil_mode)
    return arithmetic.power(sums, 1 / p)
