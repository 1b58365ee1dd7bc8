"""A raw sum of products, its packed weights, and the pointwise steps that finish it.

An input's zero point is not subtracted term by term. Padding reads as the zero point, and its
product with the sum of the weights is taken from the bias.
"""

import math
from collections.abc import Sequence

import numpy as np

from tosaspv import ops
from tosaspv.ir import DType, Ints, TensorType, Value
from tosaspv.lowering import steps
from tosaspv.lowering.expansion.builder import Builder, constant
from tosaspv.lowering.expansion.reductions import reduce
from tosaspv.lowering.strategies import Problem, Tiling
from tosaspv.ops.windows import Axis


def sum_of_products(
    build: Builder,
    input: Value,
    filters: Value,
    input_zp: int,
    weight_zp: int,
    axes: Sequence[Axis],
    output: TensorType,
) -> Value:
    """`filters` is [batches, columns, taps, channels]."""
    pack = build.packing
    batches, columns, taps, channels = filters.shape
    problem = Problem(
        batches,
        output.size // (batches * columns),
        columns,
        taps * channels,
        weight_bytes=4 if weight_zp else filters.dtype.numpy.itemsize,
        fits_dot_product=input.dtype is DType.INT8 and not weight_zp,
        is_wide=output.dtype is DType.INT48,
    )
    tiling = build.choose(build.origin, problem)
    fill = int(input_zp)
    if tiling.uses_dot_product:
        input, filters, fill = (
            _in_words(build, input),
            _in_words(pack, filters),
            fill % 256 * 0x1010101,
        )
    elif weight_zp:
        filters = centred(pack, filters, weight_zp)
    panels = _panels(pack, filters, tiling)
    if tiling.widens_weights:
        panels = centred(pack, panels, 0)
    result = TensorType(sum_type(output), (tiling.splits, *output.shape))
    sums = build(
        steps.product, input, panels, axes=tuple(axes), fill=fill, tiling=tiling, result=result
    )
    return build.reshape(reduce(build, ops.reduce_sum, sums, 0), output.shape)


def _in_words(build: Builder, tensor: Value) -> Value:
    *outer, channels = tensor.shape
    return build(steps.as_words, build.pad_to(tensor, (*outer, channels + -channels % 4)))


def _panels(pack: Builder, filters: Value, tiling: Tiling) -> Value:
    """[batches, blocks, steps, columns, lanes, depth]: lanes that run together read neighbours."""
    batches, columns, taps, channels = filters.shape
    width = tiling.columns * tiling.column_lanes
    together = max(1, tiling.stages) * tiling.splits
    blocks = -(-columns // width)
    count = -(-taps * channels // (tiling.depth * together)) * together
    matrix = pack.reshape(filters, (batches, columns, taps * channels))
    matrix = pack.pad_to(matrix, (batches, blocks * width, count * tiling.depth))
    tiled = (batches, blocks, tiling.column_lanes, tiling.columns, count, tiling.depth)
    return pack.transpose(pack.reshape(matrix, tiled), (0, 1, 4, 3, 2, 5))


def centred(pack: Builder, weights: Value, zero_point: int) -> Value:
    """As whole words, less their zero point."""
    if weights.dtype.is_float:
        return pack.cast(weights, DType.FP32)
    wide = pack.cast(weights, DType.INT32)
    return pack(ops.sub, wide, _filled(zero_point, wide.rank)) if zero_point else wide


def _filled(value: int, rank: int) -> Value:
    return constant(np.full((1,) * rank, value), DType.INT32)


def zero_point_excess(
    build: Builder, filters: Value, input_zp: int, weight_zp: int, shape: Ints
) -> Value | None:
    """What the input's zero point adds to each column's sum. It wraps, as the sums do."""
    if not input_zp:
        return None
    batches, columns, *window = filters.shape
    if filters.known is not None:
        known = filters.known.sum(axis=(2, 3), dtype=np.int64) - weight_zp * math.prod(window)
        return constant((known * input_zp).reshape(shape), DType.INT32)
    matrix = build.reshape(
        centred(build, filters, weight_zp), (batches, columns, math.prod(window))
    )
    totals = build.reshape(reduce(build, ops.reduce_sum, matrix, 2), shape)
    return build(steps.multiply, totals, _filled(input_zp, len(shape)), shift=0)


def sum_type(output: TensorType) -> DType:
    """Floats are always summed in f32, which is at least as exact as any `acc_type`."""
    return DType.FP32 if output.dtype.is_float else output.dtype


def finished(
    build: Builder, sums: Value, bias: Value | None, excess: Value | None, output: TensorType
) -> Value:
    if bias is not None:
        bias = build.along_last_axis(build.packing.cast(bias, sums.dtype), sums.rank)
        if excess is not None and excess.known is not None and bias.known is not None:
            bias, excess = constant(bias.known - excess.known, DType.INT32), None
        sums = build(ops.add, sums, bias)
    if excess is not None:
        sums = build(ops.sub, sums, excess)
    return build.cast(sums, output.dtype)
