"""Writing by indices. Where an index repeats, its updates are combined, or the last one wins."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import indexing, shapes
from tosaspv.decompose.layout.padding import pad_axis
from tosaspv.decompose.math import arithmetic, logic
from tosaspv.decompose.math.casts import cast
from tosaspv.decompose.math.scans import doublings, shifted
from tosaspv.decompose.math.sorting import top_k
from tosaspv.decompose.operands import axis_within, demand, filled, positions
from tosaspv.ir import DType, Value

_REDUCTIONS: Mapping[str | None, Callable[[Value, Value], Value] | None] = {
    None: None,
    "add": arithmetic.add,
    "mul": arithmetic.multiply,
    "max": arithmetic.maximum,
    "min": arithmetic.minimum,
}


def scatter_nd(
    x: Value, indices: Value, updates: Value, reduction: str | None = None, from_end: bool = True
) -> Value:
    """The inverse of `gather_nd`. A `reduction` takes in what `x` holds too."""
    places = shapes.reshape(indexing.flat_places(x, indices, 0, from_end), (1, -1))
    rest = x.shape[indices.shape[-1] :]
    _demand_shape(updates, (*indices.shape[:-1], *rest))
    rows, new = (shapes.reshape(each, (1, -1, math.prod(rest))) for each in (x, updates))
    return shapes.reshape(_scattered(rows, places, new, reduction), x.shape)


def scatter_along_axis(
    x: Value, indices: Value, updates: Value, axis: int, reduction: str | None = None
) -> Value:
    """The inverse of `take_along_axis`. A `reduction` takes in what `x` holds too."""
    axis = axis_within(axis, x.rank)
    indexing.demand_along_axis(x, indices, axis)
    _demand_shape(updates, indices.shape)
    for other, (reached, size) in enumerate(zip(indices.shape, x.shape, strict=True)):
        if other != axis and reached < size:
            part, untouched = shapes.split(x, (reached, size - reached), other)
            part = scatter_along_axis(part, indices, updates, axis, reduction)
            return shapes.concatenate([part, untouched], other)
    places = shapes.squeeze(indexing.as_rows(indexing.within(indices, x.shape[axis]), axis), 2)
    rows, new = indexing.as_rows(x, axis), indexing.as_rows(updates, axis)
    return indexing.from_rows(_scattered(rows, places, new, reduction), x, axis)


def _demand_shape(updates: Value, shape: tuple[int, ...]) -> None:
    statement = f"the updates must have shape {list(shape)}"
    demand(updates.shape == shape, "operand-shape", statement, updates=updates.type)


def _averaged(rows: Value, places: Value, updates: Value) -> Value:
    """A mean of integers is rounded down."""
    dtype = DType.FP32 if rows.dtype.is_float else DType.INT32
    sums = _scattered(cast(rows, dtype), places, cast(updates, dtype), "add")
    ones = [filled(1, dtype, (*each.shape[:2], 1)) for each in (rows, updates)]
    counts = _scattered(ones[0], places, ones[1], "add")
    divide = arithmetic.divide if dtype.is_float else arithmetic.floor_divide
    return cast(divide(sums, counts), rows.dtype)


def _scattered(rows: Value, places: Value, updates: Value, reduction: str | None) -> Value:
    """SCATTER's operands, but a place may repeat."""
    if reduction == "mean":
        return _averaged(rows, places, updates)
    statement = "the reduction must be add, mul, max, min or mean"
    demand(reduction in _REDUCTIONS, "value", statement, reduction=reduction)
    if rows.dtype is DType.BOOL:
        numbers, new = cast(rows, DType.INT32), cast(updates, DType.INT32)
        return cast(_scattered(numbers, places, new, reduction), DType.BOOL)
    combine, size, count = _REDUCTIONS[reduction], rows.shape[1], places.shape[1]
    if count == 1 or (places.known is not None and np.all(np.diff(np.sort(places.known)))):
        new = combine(ops.gather(rows, places), updates) if combine else updates
        return ops.scatter(rows, places, new)
    # Sorting brings the updates of one place together, and the last of them gathers them all.
    places, order = top_k(places, count, largest=False)
    updates = ops.gather(updates, order)
    if combine:
        for distance in doublings(count):
            is_shared = shapes.unsqueeze(ops.equal(places, shifted(places, 1, distance, -1)), 2)
            earlier = logic.where(is_shared, shifted(updates, 1, distance, 0), 0)
            updates = logic.where(is_shared, combine(earlier, updates), updates)
        updates = combine(ops.gather(rows, places), updates)
    # The others go to spare rows, put first so that a place past the end is still an error.
    is_superseded = ops.equal(places, shifted(places, 1, -1, DType.INT32.range[0]))
    kept = logic.where(logic.less(places, 0), -1, ops.add(ops.minimum(places, size), count))
    spared = ops.select(is_superseded, positions(count, 1, 2), kept)
    written = ops.scatter(pad_axis(rows, 1, count, 0), spared, updates)
    return shapes.slice_axis(written, 1, count, count + size)
