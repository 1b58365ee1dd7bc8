"""The steps around a sum of products: its weights' type, its zero points and its bias.

An input's zero point is not subtracted term by term. Padding reads as the zero point, and its
product with the sum of the weights is taken from the bias.
"""

import numpy as np

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.step_builder import Builder, constant, filled
from tosaspv.codegen.strategies.rows import reduce
from tosaspv.ir import DType, TensorType, Value
from tosaspv.ops.declaration import operator


@operator(None)
def column_sums(filters: Value) -> TensorType:
    """Of constant integer weights [batches, columns, taps, channels]. They wrap."""
    return TensorType(DType.INT32, filters.shape[:2])


column_sums.reference(lambda filters: filters.sum(axis=(2, 3), dtype=np.int32))


def sum_type(result: DType) -> DType:
    """A float sum is handed on in f32, which is at least as exact as any `acc_type`."""
    return DType.FP32 if result.is_float else result


def centred(pack: Builder, weights: Value, zero_point: float) -> Value:
    """As whole words, less their zero point."""
    if weights.dtype.is_float:
        return pack.cast(weights, DType.FP32)
    words = pack.cast(weights, DType.INT32)
    if not zero_point:
        return words
    return pack(ops.sub, words, filled(zero_point, DType.INT32, words.rank))


def without_zero_point(
    build: Builder, sums: Value, filters: Value, input_zp: int, weight_zp: int
) -> Value:
    """`filters` is [batches, columns, taps, channels]. What is taken off wraps, as the sums do."""
    if not input_zp:
        return sums
    batches, columns, taps, channels = filters.shape
    shape = (batches, *[1] * (sums.rank - 2), columns)
    if filters.known is not None:
        stored = build.packing(column_sums, filters).known
        assert stored is not None
        known = stored.astype(np.int64) - weight_zp * taps * channels
        known = known.reshape(shape).repeat(sums.shape[0] // batches if batches > 1 else 1, axis=0)
        return build(steps.add_term, sums, constant(known * -input_zp, DType.INT32))
    matrix = build.reshape(centred(build, filters, weight_zp), (batches, columns, taps * channels))
    totals = build.reshape(reduce(build, ops.reduce_sum, matrix, 2), shape)
    term = build(steps.multiply, totals, filled(-input_zp, DType.INT32, sums.rank), shift=0)
    return build(steps.add_term, sums, term)


def with_bias(build: Builder, sums: Value, bias: Value) -> Value:
    bias = build.along_last_axis(build.packing.cast(bias, sums.dtype), sums.rank)
    last = sums.producer
    if last and last.op is steps.add_term and bias.known is not None:
        raw, term = last.inputs
        if term.known is not None:
            sums, bias = raw, constant(bias.known + term.known, sums.dtype)
    return build(steps.add_term, sums, bias)
