"""Reductions over any axes. With `keep`, those axes stay, with one element each."""

import math
from collections.abc import Callable

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, logic
from tosaspv.decompose.math.casts import cast, widened
from tosaspv.decompose.operands import Axes, axes_within, axis_within
from tosaspv.ir import DType, Value


def _reduced(reduce: Callable[[Value, int], Value], x: Value, axes: Axes, keep: bool) -> Value:
    chosen = axes_within(axes, x.rank)
    # The longest axis goes first, which leaves the least for the others.
    for axis in sorted(chosen, key=x.shape.__getitem__, reverse=True):
        x = reduce(x, axis) if x.shape[axis] > 1 else x
    return x if keep else shapes.squeeze(x, chosen)


def total(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return cast(_reduced(ops.reduce_sum, widened(x), axes, keep), x.dtype)


def product(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    reduce = ops.reduce_product if x.dtype.is_float else product_by_halves
    return cast(_reduced(reduce, widened(x), axes, keep), x.dtype)


def product_by_halves(x: Value, axis: int) -> Value:
    """For what REDUCE_PRODUCT lacks: one half times the other, until one element is left."""
    while (size := x.shape[axis]) > 1:
        half = size // 2
        first, second, *odd = shapes.split(x, [half, half] + [1] * (size % 2), axis)
        x = shapes.concatenate([ops.mul(first, second), *odd], axis)
    return x


def all_true(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return _reduced(ops.reduce_all, cast(x, DType.BOOL), axes, keep)


def any_true(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return _reduced(ops.reduce_any, cast(x, DType.BOOL), axes, keep)


def greatest(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return _reduced(ops.reduce_any if x.dtype is DType.BOOL else ops.reduce_max, x, axes, keep)


def least(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return _reduced(ops.reduce_all if x.dtype is DType.BOOL else ops.reduce_min, x, axes, keep)


def mean(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    """That of integers is truncated."""
    count = math.prod(x.shape[axis] for axis in axes_within(axes, x.rank))
    return cast(arithmetic.divide(total(widened(x), axes, keep), count), x.dtype)


def l1_norm(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return total(arithmetic.absolute(x), axes, keep)


def sum_of_squares(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return cast(total(arithmetic.square(widened(x)), axes, keep), x.dtype)


def l2_norm(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    """That of integers is truncated."""
    root = arithmetic.sqrt(sum_of_squares(cast(x, DType.FP32), axes, keep))
    if x.dtype.is_float:
        return cast(root, x.dtype)
    # The root of a perfect square may have come out just short.
    nearest = ops.cast(root, DType.INT32)
    is_over = ops.greater(ops.mul(nearest, nearest), sum_of_squares(widened(x), axes, keep))
    return cast(ops.sub(nearest, cast(is_over, DType.INT32)), x.dtype)


def log_sum_exp(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    wide = cast(x, DType.FP32)
    peak = greatest(wide, axes, keep=True)
    shift = logic.where(logic.is_finite(peak), peak, 0)
    sums = total(ops.exp(ops.sub(wide, shift)), axes, keep=True)
    result = cast(ops.add(ops.log(sums), shift), x.dtype)
    return result if keep else shapes.squeeze(result, axes_within(axes, x.rank))


def argmax(x: Value, axis: int, keep: bool = False, last: bool = False) -> Value:
    """The place, as i32, of the first greatest element or the `last`. NaN is the greatest."""
    axis = axis_within(axis, x.rank)
    if x.dtype is DType.INT32:
        x = ops.equal(x, ops.reduce_max(x, axis))
    if x.dtype is DType.BOOL:
        x = cast(x, DType.INT8)
    if last:
        place = ops.sub(x.shape[axis] - 1, ops.argmax(shapes.flip(x, axis), axis))
    else:
        place = ops.argmax(x, axis)
    return shapes.unsqueeze(place, axis) if keep else place


def argmin(x: Value, axis: int, keep: bool = False, last: bool = False) -> Value:
    return argmax(in_reverse_order(x), axis, keep, last)


def in_reverse_order(x: Value) -> Value:
    """The greater of two elements becomes the lesser, without overflow. It is its own inverse."""
    return arithmetic.negate(x) if x.dtype.is_float else logic.invert(x)
