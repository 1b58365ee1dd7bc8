"""Gathering and scattering."""

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import indexing, scattering, shapes
from tosaspv.decompose.math import arithmetic, casts, logic, reductions
from tosaspv.decompose.operands import along, filled, positions
from tosaspv.decompose.quantized.bit_fields import LARGEST_WHOLE_TABLE
from tosaspv.importers.tflite import options
from tosaspv.importers.tflite.calls import Call, along_axis, translates
from tosaspv.importers.tflite.tensors import is_quantized
from tosaspv.ir import DType, Value

_SEGMENT_REDUCTIONS = {
    "UNSORTED_SEGMENT_SUM": "add",
    "UNSORTED_SEGMENT_PROD": "mul",
    "UNSORTED_SEGMENT_MAX": "max",
    "UNSORTED_SEGMENT_MIN": "min",
}


@translates("GATHER", moves=True)
def _gather(call: Call) -> Value:
    axis, batch_dims = call.options(options.Gather)
    indices = _indices(call, 1)
    batch_dims += indices.rank if batch_dims < 0 else 0
    return indexing.take(call.value(), indices, axis, batch_dims, from_end=False)


@translates("GATHER_ND", moves=True)
def _gather_nd(call: Call) -> Value:
    return indexing.gather_nd(call.value(), _indices(call, 1), from_end=False)


@translates("EMBEDDING_LOOKUP")
def _embedding_lookup(call: Call) -> Value:
    indices, table, record = _indices(call, 0), call.value(1), call.record(1)

    def rows(of: Value) -> Value:
        return indexing.take(of, indices, 0, from_end=False)

    if table.dtype is call.dtype:
        return rows(table)
    is_symmetric = not (record.type.is_unsigned or np.any(record.zero_points))
    may_be_shared = is_symmetric and is_quantized(record) and table.type.size <= LARGEST_WHOLE_TABLE
    if record.blocks or record.quantized_axis or may_be_shared:
        return rows(call.real(1))
    # LiteRT ignores the zero points, and uint8 here means int8.
    scales = ops.const(along_axis(record, table.shape)[0])
    taken = casts.flip_top_bit(rows(table)) if record.type.is_unsigned else rows(table)
    return arithmetic.multiply(
        casts.cast(taken, call.dtype), rows(scales) if scales.rank else scales
    )


@translates("SCATTER_ND")
def _scatter_nd(call: Call) -> Value:
    updates = call.number(1)
    zeros = filled(0, updates.dtype, call.result_shape(2, "shape"))
    if updates.dtype is DType.BOOL:
        zeros, updates = casts.widened(zeros), casts.widened(updates)
    summed = scattering.scatter_nd(zeros, _indices(call, 0), updates, "add")
    return casts.cast(call.from_number(summed), call.dtype)


@translates("SEGMENT_SUM")
def _segment_sum(call: Call) -> Value:
    """Of segments that are known when compiling."""
    count = int(call.known(1, "segments").max()) + 1
    return _by_segment(call, count, "add", 0)


@translates(*_SEGMENT_REDUCTIONS)
def _unsorted_segments(call: Call) -> Value:
    limits = np.finfo(call.dtype.numpy) if call.dtype.is_float else np.iinfo(call.dtype.numpy)
    reduction = _SEGMENT_REDUCTIONS[call.name]
    start = {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[reduction]
    return _by_segment(call, call.integer(2, "number of segments"), reduction, float(start))


@translates("MATRIX_DIAG", "MATRIX_SET_DIAG")
def _with_diagonal(call: Call) -> Value:
    if call.name == "MATRIX_DIAG":
        diagonal, others = call.value(), call.from_number(ops.const(0, call.dtype))
        rows = columns = diagonal.shape[-1]
    else:
        diagonal, others = call.value(1), call.value()
        rows, columns = others.shape[-2:]
    is_diagonal = ops.equal(positions(rows, 0, 2), positions(columns, 1, 2))
    return logic.where(
        is_diagonal, shapes.unsqueeze(diagonal, -2 if rows > columns else -1), others
    )


@translates("SPARSE_TO_DENSE")
def _sparse_to_dense(call: Call) -> Value:
    shape = call.result_shape(1, "shape")
    indices = shapes.reshape(_indices(call, 0), (-1, len(shape)))
    updates = shapes.broadcast_to(call.value(2), indices.shape[:1])
    default = shapes.broadcast_to(shapes.reshape(call.value(3), ()), shape)
    return scattering.scatter_nd(default, indices, updates)


@translates("DYNAMIC_UPDATE_SLICE")
def _dynamic_update_slice(call: Call) -> Value:
    x = call.value()
    update, starts = call.value(1, x.rank), shapes.reshape(_indices(call, 2), (x.rank,))
    inside = ops.const(True)
    for axis, start in enumerate(shapes.unstack(starts, 0)):
        whole, size = x.shape[axis], update.shape[axis]
        if size != whole:
            start = arithmetic.clip(start, 0, whole - size)
            places = arithmetic.subtract(positions(whole, 0, 1), start)
            nearest = arithmetic.clip(places, 0, size - 1)
            update = indexing.take(update, nearest, axis, from_end=False)
            is_inside = shapes.reshape(logic.equal(places, nearest), along(axis, x.rank))
            inside = logic.bitwise_and(inside, is_inside)
    return logic.where(inside, update, x)


@translates("ONE_HOT")
def _one_hot(call: Call) -> Value:
    axis, depth = call.options(options.OneHot).axis, call.integer(1, "depth")
    on, off = (shapes.reshape(call.value(position), ()) for position in (2, 3))
    return indexing.one_hot(_indices(call, 0), depth, axis, on, off, from_end=False)


@translates("REVERSE_SEQUENCE")
def _reverse_sequence(call: Call) -> Value:
    axes = call.options(options.ReverseSequence)
    return indexing.reverse_sequences(call.value(), _indices(call, 1), *axes)


@translates("BUCKETIZE")
def _bucketize(call: Call) -> Value:
    x, boundaries = call.value(), call.options(options.Bucketize).boundaries
    if not boundaries:
        return filled(0, DType.INT32, x.shape)
    steps = np.clip(np.ceil(boundaries), *x.dtype.range) if x.dtype.is_integer else boundaries
    passed = logic.invert(logic.less(shapes.unsqueeze(x, -1), ops.const(steps, x.dtype)))
    return reductions.total(casts.widened(passed), -1)


def _by_segment(call: Call, count: int, reduction: str, start: float) -> Value:
    """What has a negative segment goes to a spare row."""
    data, segments = call.value(), _indices(call, 1)
    rows = filled(start, data.dtype, (count + 1, *data.shape[segments.rank :]))
    places = shapes.unsqueeze(arithmetic.add(arithmetic.maximum(segments, -1), 1), -1)
    return shapes.slice_axis(scattering.scatter_nd(rows, places, data, reduction), 0, 1, None)


def _indices(call: Call, position: int) -> Value:
    return casts.cast(call.number(position), DType.INT32)
