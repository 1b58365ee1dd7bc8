"""Matrix products. Narrow integers give their raw sums: i32 from i8, and i48 from i16."""

import math
from collections.abc import Callable

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic
from tosaspv.decompose.math.casts import cast
from tosaspv.decompose.operands import common_shape, demand
from tosaspv.ir import DType, Value


def matmul(
    a: Value,
    b: Value,
    a_zero_point: int = 0,
    b_zero_point: int = 0,
    finish: Callable[[Value], Value] = lambda sums: sums,
    *,
    widens: bool = False,
) -> Value:
    """As `numpy.matmul`. `finish` rescales the sums before they are reshaped, as i48 needs.

    With `widens`, narrow floats give their sums before rounding, which a scale may bring in range.
    """
    found = {"a": a.type, "b": b.type}
    demand(a.rank and b.rank, "rank", "the operands must have rank 1 or more", **found)
    left = shapes.with_rank(a, 2)
    right = shapes.unsqueeze(b, 1) if b.rank == 1 else b
    (rows, depth), (right_depth, columns) = left.shape[-2:], right.shape[-2:]
    demand(depth == right_depth, "channels", "the summed axes must have one size", **found)
    batch = common_shape(left.shape[:-2], right.shape[:-2])
    # The last batch axes along which `b` does not change are just more rows of `a`.
    right = shapes.with_rank(right, len(batch) + 2)
    varying = max((axis + 1 for axis, size in enumerate(right.shape[:-2]) if size > 1), default=0)
    count = math.prod(batch[:varying])
    left = shapes.broadcast_to(left, (*batch, rows, depth))
    right = shapes.broadcast_to(right, (*batch[:varying], *right.shape[varying:]))
    left, right = (
        shapes.reshape(left, (count, -1, depth)),
        shapes.reshape(right, (count, depth, -1)),
    )
    sums = _batched(left, right, a_zero_point, b_zero_point)
    if a.dtype.is_float:
        sums = cast(sums, DType.FP32 if widens else a.dtype)
    sums = finish(sums)
    return shapes.reshape(sums, (*batch, *[rows] * (a.rank > 1), *[columns] * (b.rank > 1)))


def _batched(a: Value, b: Value, a_zero_point: int, b_zero_point: int) -> Value:
    if a.dtype.is_float:
        return ops.matmul(a, b, out_type=DType.FP32 if a.dtype.bits > 8 else DType.FP16)
    if a.dtype is not DType.INT32:
        return ops.matmul(a, b, a_zero_point, b_zero_point)
    left = shapes.unsqueeze(ops.sub(a, a_zero_point), 3)
    right = shapes.unsqueeze(ops.sub(b, b_zero_point), 1)
    return ops.reduce_sum(arithmetic.multiply(left, right), 2)


def linear(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    input_zero_point: int = 0,
    weight_zero_point: int = 0,
) -> Value:
    """`x @ weight.T + bias`. As a CONV2D it reads `weight` [O, I] as stored, and adds the bias."""
    fits = weight.rank == 2 and x.shape[-1:] == weight.shape[1:]
    statement = "the weight must be a matrix with a column for each channel of the input"
    demand(fits, "channels", statement, input=x.type, weight=weight.type)
    outputs, depth = weight.shape
    zero_points = input_zero_point, weight_zero_point
    if x.dtype is DType.INT32:
        sums = matmul(x, shapes.transpose(weight, (1, 0)), *zero_points)
        return sums if bias is None else arithmetic.add(sums, bias)
    own_bias = bias if bias and bias.shape in ((1,), (outputs,)) else None
    pixels, filters = shapes.reshape(x, (-1, 1, 1, depth)), shapes.unsqueeze(weight, (1, 2))
    sums = ops.conv2d(pixels, filters, own_bias or 0, *zero_points)
    sums = shapes.reshape(sums, (*x.shape[:-1], outputs))
    return sums if bias is None or own_bias else arithmetic.add(sums, bias)


def remembered(memory: Value, newest: Value) -> Value:
    """A memory [N, C * T] of T steps a channel, with `newest` [N, C] in place of the oldest."""
    steps = shapes.reshape(memory, (*newest.shape, -1))
    longer = shapes.concatenate([steps, shapes.unsqueeze(newest, 2)], 2)
    return shapes.reshape(shapes.slice_axis(longer, 2, 1, None), memory.shape)


def filter_terms(memory: Value, taps: Value, rank: int) -> Value:
    """A memory times the `taps` [C, T] of its channels, as [N, C / rank, rank * T]."""
    terms = arithmetic.multiply(memory, shapes.reshape(taps, (-1,)))
    return shapes.reshape(terms, (memory.shape[0], -1, rank * taps.shape[1]))
