"""Gathers and scatters."""

import numpy as np

from tosaspv.decompose.layout import indexing, scattering, shapes
from tosaspv.importers.onnx.calls import applied
from tosaspv.importers.onnx.onnx_types import INT64
from tosaspv.importers.onnx.operators.argument_checks import axis_in, require_one_of, resized
from tosaspv.importers.onnx.operators.constants import require_writable
from tosaspv.importers.onnx.operators.elementwise import cast
from tosaspv.importers.onnx.operators.layout import expand, moves, sliced_along
from tosaspv.importers.onnx.tensors import OnnxTensor, are_evaluated, data_of
from tosaspv.importers.onnx.translators import translates
from tosaspv.ir import Array, Value
from tosaspv.ops.conditions import require, require_within, without_repeats

_REDUCTIONS = {"none": None} | {name: name for name in ("add", "mul", "max", "min", "mean")}


@moves("Gather")
def gather(x: OnnxTensor, indices: OnnxTensor, *, axis: int) -> OnnxTensor:
    axis = axis_in(x.rank, axis)
    shape = resized(x.shape, axis, *indices.shape)
    if 0 in shape:
        return OnnxTensor.of(np.empty(shape, x.element))
    if indices.data is not None:
        size = x.shape[axis]
        require_within(without_repeats(indices.data), -size, size - 1, "index", "an index")
        if indices.size == 1:
            first = indices.data.item() % size
            return sliced_along(x, axis, slice(first, first + 1)).reshaped(shape)
        if are_evaluated(shape, x):
            return OnnxTensor.of(data_of(x)[(*[slice(None)] * axis, indices.data)])
    return OnnxTensor.stored_as(indexing.take(x.stored, indices.value, axis), x.element)


@moves("GatherElements")
def _gather_elements(x: OnnxTensor, indices: Value, *, axis: int) -> OnnxTensor:
    taken = indexing.take_along_axis(x.stored, indices, axis_in(x.rank, axis))
    return OnnxTensor.stored_as(taken, x.element)


@moves("GatherND")
def _gather_nd(x: OnnxTensor, indices: OnnxTensor, *, batch_dims: int = 0) -> OnnxTensor:
    if not indices.size:
        shape = indices.shape[:-1] + x.shape[batch_dims + indices.shape[-1] :]
        require(
            0 in shape, "operand-shape", "an index must have a coordinate", indices=str(indices)
        )
        return OnnxTensor.of(np.empty(shape, x.element))
    return OnnxTensor.stored_as(indexing.gather_nd(x.stored, indices.value, batch_dims), x.element)


@translates("Compress")
def _compress(x: OnnxTensor, condition: Array, *, axis: int | None = None) -> OnnxTensor:
    require_writable(condition.size)
    rows = x.reshaped((x.size,)) if axis is None else x
    return gather(rows, OnnxTensor.of(np.flatnonzero(condition)), axis=axis or 0)


@translates("Scatter", "ScatterElements")
def _scatter_elements(
    x: OnnxTensor, indices: OnnxTensor, updates: OnnxTensor, *, axis: int, reduction: str = "none"
) -> OnnxTensor | Value:
    require_one_of(_REDUCTIONS, reduction=reduction)
    if not updates.size:
        return x
    axis, combine = axis_in(x.rank, axis), _REDUCTIONS[reduction]
    return scattering.scatter_along_axis(x.value, indices.value, updates.value, axis, combine)


@translates("ScatterND")
def _scatter_nd(
    x: OnnxTensor, indices: OnnxTensor, updates: OnnxTensor, *, reduction: str = "none"
) -> OnnxTensor | Value:
    require_one_of(_REDUCTIONS, reduction=reduction)
    if not updates.size:
        return x
    return scattering.scatter_nd(x.value, indices.value, updates.value, _REDUCTIONS[reduction])


@translates("TensorScatter")
def _tensor_scatter(
    cache: OnnxTensor,
    update: OnnxTensor,
    write_indices: OnnxTensor | None = None,
    *,
    axis: int,
    mode: str,
) -> OnnxTensor:
    require_one_of(("linear", "circular"), mode=mode)
    axis = axis_in(cache.rank, axis)
    require(axis > 0, "axis", "the axis must not be the batch's")
    require_writable(update.shape[axis])
    ones = (1,) * cache.rank
    places = OnnxTensor.of(np.arange(update.shape[axis]).reshape(resized(ones, axis, -1)))
    if write_indices is not None:
        places = applied("Add", places, write_indices.reshaped(resized(ones, 0, cache.shape[0])))
    if mode == "circular":
        places = applied("Mod", places, OnnxTensor.of(cache.shape[axis]))
    return applied("ScatterElements", cache, expand(places, update.shape), update, axis=axis)


@translates("OneHot")
def _one_hot(indices: OnnxTensor, depth: int, values: OnnxTensor, *, axis: int) -> OnnxTensor:
    off, on = (gather(values, OnnxTensor.of(place), axis=0).stored for place in (0, 1))
    marked = indexing.one_hot(cast(indices, INT64).value, depth, axis, on, off)
    return OnnxTensor.stored_as(marked, values.element)


@translates("Trilu")
def _trilu(x: OnnxTensor, k: Value | None = None, *, upper: bool) -> OnnxTensor | Value:
    return indexing.triangle(x.value, shapes.reshape(k, ()) if k else 0, upper) if x.size else x


@translates("ReverseSequence")
def _reverse_sequence(
    x: OnnxTensor, lengths: Value, *, batch_axis: int, time_axis: int
) -> OnnxTensor:
    require_one_of(((0, 1), (1, 0)), axes=(batch_axis, time_axis))
    reversed = indexing.reverse_sequences(x.stored, lengths, time_axis, batch_axis)
    return OnnxTensor.stored_as(reversed, x.element)
