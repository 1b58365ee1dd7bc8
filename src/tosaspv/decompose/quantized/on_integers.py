"""Operators on dequantized tensors, as work on their integers. Each declines with None.

A result is exact, or far finer than its operands. It is rounded when it is quantized again.
Images and filters have their channels first, as in the frameworks that quantize in this way.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, reductions
from tosaspv.decompose.nn import convolution, pooling
from tosaspv.decompose.operands import along, filled
from tosaspv.decompose.quantized import zero_points
from tosaspv.decompose.quantized.forms import Scaled
from tosaspv.decompose.quantized.scaling import centred, rescale
from tosaspv.ir import Array, DType, Value
from tosaspv.ops.windows import Window

_ROOM = 2**30
"""What one term may reach, so that a sum of two fits i32."""


def _varies_only_off(x: Scaled, axes: Iterable[int]) -> bool:
    """Whether i8 can be summed over `axes`."""
    is_even = all(x.scale.shape[axis] == x.zero_point.shape[axis] == 1 for axis in axes)
    return is_even and not x.is_limited and x.integers.dtype is DType.INT8


def matmul(a: Scaled, b: Scaled) -> Scaled | None:
    if min(a.integers.rank, b.integers.rank) < 2:
        return None
    if not (_varies_only_off(a, [-1]) and _varies_only_off(b, [-2])):
        return None
    of_rows, of_columns = (ops.const(each.zero_point, DType.INT8) for each in (a, b))
    sums = zero_points.matmul(a.integers, b.integers, of_rows, of_columns)
    return Scaled.of(sums, a.scale * b.scale)


def convolve(
    x: Scaled, weight: Scaled, bias: Array | None, window: Window, groups: int, transposed: bool
) -> Scaled | None:
    """`weight` is [O, C / groups, *kernel] or, if `transposed`, [C, O / groups, *kernel]."""
    summed = [0 if transposed else 1, *range(2, weight.integers.rank)]
    if not (x.is_plain() and _varies_only_off(weight, summed)):
        return None
    scale, zero_point = (
        np.tile(each.reshape(-1), groups if transposed and each.size > 1 else 1)
        for each in (x.scale.item() * weight.scale, weight.zero_point)
    )
    steps = _in_steps(np.zeros(1) if bias is None else bias, scale)
    if steps is None:
        return None
    if transposed:
        filters = convolution.transposed_filters(weight.integers, groups)
    else:
        filters = shapes.channels_last(weight.integers)
    whole, excess = steps
    sums = zero_points.convolve(
        shapes.channels_last(x.integers),
        filters,
        whole,
        window,
        groups,
        ops.const(x.zero_point.reshape(()), DType.INT8),
        ops.const(zero_point, DType.INT8),
        transposed=transposed,
    )
    channels = along(1, sums.rank)
    return Scaled.of(shapes.channels_first(sums), scale.reshape(channels), excess.reshape(channels))


def linear(x: Scaled, weight: Scaled, bias: Array | None) -> Scaled | None:
    """`x @ weight.T + bias`, as the convolution of a pixel for each row."""
    if not (x.is_uniform and x.integers.rank and weight.integers.rank == 2):
        return None
    *rows, depth = x.integers.shape
    pixels = x.with_integers(shapes.reshape(x.integers, (-1, depth, 1, 1)))
    filters = replace(
        weight,
        integers=shapes.unsqueeze(weight.integers, (2, 3)),
        scale=weight.scale[..., None, None],
        zero_point=weight.zero_point[..., None, None],
    )
    sums = convolve(pixels, filters, bias, Window.of((1, 1)), 1, transposed=False)
    if sums is None:
        return None
    integers = shapes.reshape(sums.integers, (*rows, -1))
    return Scaled.of(integers, sums.scale.reshape(-1), sums.zero_point.reshape(-1))


def linear_in_groups(x: Scaled, weight: Scaled, bias: Array) -> Scaled | None:
    """As `linear`, with a constant `weight` [O, groups, depth / groups] that has a scale a group.

    Each group has a product of its own, and these are added on one fine scale for each output.
    """
    known = weight.integers.known
    if known is None or not (x.is_plain() and x.integers.rank):
        return None
    outputs, groups, size = known.shape
    rows = shapes.move_axis(shapes.reshape(x.integers, (-1, groups, size)), 1, 0)
    sums = matmul(x.with_integers(rows), transpose(weight, (1, 2, 0)))
    if sums is None:
        return None
    distances = np.abs(known - weight.zero_point.astype(np.int16)).sum(axis=2).T
    bounds = distances * 2**DType.INT8.bits
    scales = np.where(bounds, sums.scale[:, 0], 0)
    reach = (scales * bounds).sum(axis=0) + np.abs(bias)
    fine = np.where(reach, reach, 1) / (_ROOM // 2)
    side_by_side = shapes.reshape(shapes.move_axis(sums.integers, 0, 1), (-1, groups * outputs))
    terms = rescale(side_by_side, (scales / fine).reshape(-1), DType.INT32, bound=int(bounds.max()))
    total = reductions.total(shapes.reshape(terms, (-1, groups, outputs)), 1)
    return add_bias(Scaled.of(shapes.reshape(total, (*x.integers.shape[:-1], -1)), fine), bias)


def _in_steps(bias: Array, scale: Array) -> tuple[Value, Array] | None:
    """A constant as whole steps of `scale`, and the zero point that makes up for their rounding."""
    steps = np.where(bias == 0, 0, bias.astype(np.float64) / scale)
    if not (np.abs(steps) < _ROOM).all():
        return None
    whole = np.rint(steps)
    is_whole = np.isclose(whole, steps, rtol=2.0**-22, atol=0)
    return ops.const(whole, DType.INT32), np.where(is_whole, 0, whole - steps)


def _on_one_scale(join: Callable[..., Value], *xs: Scaled) -> Scaled | None:
    """`join` is given each as i32 steps of one fine scale."""
    if not all(x.is_plain(most_bits=16) for x in xs):
        return None
    scale = max(x.scale.item() * 2.0 ** (x.integers.dtype.bits + 2) / _ROOM for x in xs)
    steps = [
        rescale(x.integers, x.scale.item() / scale, DType.INT32, int(x.zero_point.item()))
        for x in xs
    ]
    return Scaled.of(join(*steps), scale)


def add(a: Scaled, b: Scaled) -> Scaled | None:
    return _on_one_scale(arithmetic.add, a, b)


def subtract(a: Scaled, b: Scaled) -> Scaled | None:
    return _on_one_scale(arithmetic.subtract, a, b)


def add_bias(x: Scaled, bias: Array) -> Scaled | None:
    """To the sums of a product."""
    if x.is_limited or x.integers.dtype is not DType.INT32 or x.integers.known is not None:
        return None
    steps = _in_steps(bias, x.scale)
    if steps is None:
        return None
    return Scaled.of(arithmetic.add(x.integers, steps[0]), x.scale, x.zero_point + steps[1])


def multiply(a: Scaled, b: Scaled) -> Scaled | None:
    if not (a.is_plain() and b.is_plain()):
        return None
    return Scaled.of(arithmetic.multiply(_centred(a), _centred(b)), a.scale * b.scale)


def times(x: Scaled, factor: float) -> Scaled | None:
    """A positive factor changes only the scale."""
    if not 0 < factor < math.inf:
        return None
    return replace(x, scale=x.scale * factor, low=x.low * factor, high=x.high * factor)


def _centred(x: Scaled) -> Value:
    return centred(x.integers, int(x.zero_point.item()))


def clip(x: Scaled, low: float = -math.inf, high: float = math.inf) -> Scaled | None:
    if not low <= high:
        return None
    least, greatest = np.clip([x.low, x.high], low, high).tolist()
    return replace(x, low=least, high=greatest)


def transpose(x: Scaled, order: Sequence[int]) -> Scaled:
    integers = shapes.transpose(x.integers, order)
    scale, zero_point = x.scale.transpose(order), x.zero_point.transpose(order)
    return replace(x, integers=integers, scale=scale, zero_point=zero_point)


def concatenate(xs: Sequence[Scaled], axis: int) -> Scaled | None:
    if not all(x.is_plain(most_bits=16) for x in xs):
        return None
    if len({(x.integers.dtype, x.scale.item(), x.zero_point.item()) for x in xs}) == 1:
        return replace(xs[0], integers=shapes.concatenate([x.integers for x in xs], axis))
    return _on_one_scale(lambda *steps: shapes.concatenate(steps, axis), *xs)


def mean(x: Scaled, axes: Sequence[int], keep: bool) -> Scaled | None:
    count = math.prod(x.integers.shape[axis] for axis in axes)
    if not x.is_plain(most_bits=16) or count << x.integers.dtype.bits > _ROOM:
        return None
    return Scaled.of(reductions.total(_centred(x), axes, keep), x.scale.item() / count)


def average_pool(x: Scaled, window: Window, ceil_mode: bool, count_padding: bool) -> Scaled | None:
    """Each window's sum is a depthwise convolution with ones."""
    if not x.is_plain() or x.integers.rank > 4:
        return None
    image, sizes = shapes.channels_last(x.integers), x.integers.shape[2:]
    counts = pooling.window_counts(window, sizes, ceil_mode, count_padding)
    common = math.lcm(*np.unique(counts).tolist())
    if not 0 < common << DType.INT8.bits <= _ROOM:
        return None
    ones = filled(1, DType.INT8, (*window.kernel, image.shape[-1], 1))
    fitted, zero_point = window.fitted(sizes, counts.shape), int(x.zero_point.item())
    sums = convolution.convolve_depthwise(image, ones, None, fitted, zero_point)
    if (counts != common).any():
        sums = arithmetic.multiply(sums, ops.const((common // counts)[..., None], DType.INT32))
    return Scaled.of(shapes.channels_first(sums), x.scale / common)
