"""Reading and writing by indices and by masks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from tosaspv import ops
from tosaspv.decompose.guards import required
from tosaspv.decompose.layout import indexing, scattering, shapes
from tosaspv.decompose.math import arithmetic, logic, scans
from tosaspv.decompose.math.casts import cast
from tosaspv.decompose.operands import common_shape, filled
from tosaspv.importers.pytorch.aten_calls import sized_by_data
from tosaspv.importers.pytorch.aten_table import Nature, translates
from tosaspv.importers.pytorch.torch_tensors import TorchTensor, Wanted
from tosaspv.ir import DType, Ints, UnsupportedError, Value

_REDUCTIONS = {"sum": "add", "prod": "mul", "multiply": "mul", "amax": "max", "amin": "min"}


@translates("embedding", Nature.MOVES)
def _embedding(table: Value, indices: Value, *_: int) -> Value:
    return indexing.take(table, indices, 0, from_end=False)


@translates("index_select", Nature.MOVES)
def _index_select(x: Value, axis: int, indices: Value) -> Value:
    return indexing.take(x, indices, axis, from_end=False)


@translates("gather", Nature.MOVES)
def _gather(x: Value, axis: int, indices: Value) -> Value:
    return indexing.take_along_axis(x, indices, axis, from_end=False)


@translates("scatter.src scatter.value scatter.reduce scatter.value_reduce", Nature.PROMOTES)
def _scatter(
    x: Value, axis: int, indices: TorchTensor, source: Value, *, reduce: str | None = None
) -> Value:
    places = shapes.with_rank(indices.value, 1)
    if source.type.size == 1:
        source = shapes.broadcast_to(shapes.reshape(source, ()), places.shape)
    source = shapes.sliced(source, [slice(size) for size in places.shape])
    reduction = reduce and _REDUCTIONS.get(reduce, reduce)
    return scattering.scatter_along_axis(
        x, _not_negative(places, x.shape[axis]), source, axis, reduction
    )


def _not_negative(indices: Value, size: int) -> Value:
    if indices.known is not None:
        return indexing.within(indices, size, from_end=False)
    indices = cast(indices, DType.INT32)
    return required(
        indices, logic.greater_equal(indices, 0), "index", "an index must not be negative"
    )


@translates("scatter_add", Nature.PROMOTES)
def _scatter_add(x: Value, axis: int, indices: TorchTensor, source: Value) -> Value:
    return _scatter(x, axis, indices, source, reduce="add")


@translates("scatter_reduce", Nature.PROMOTES)
def _scatter_reduce(
    x: Value, axis: int, indices: TorchTensor, source: Value, reduce: str, *, include_self: bool
) -> Value:
    if include_self:
        return _scatter(x, axis, indices, source, reduce=reduce)
    if reduce in ("amax", "amin"):  # Any one of an element's updates can stand in for it.
        return _scatter(_scatter(x, axis, indices, source), axis, indices, source, reduce=reduce)
    cleared = _scatter(x, axis, indices, filled(reduce == "prod", x.dtype, (1,)))
    if reduce != "mean":
        return _scatter(cleared, axis, indices, source, reduce=reduce)
    sums = _scatter_add(cleared, axis, indices, source)
    counts = _scatter_add(filled(0, DType.INT32, x.shape), axis, indices, ops.const([1]))
    divide = arithmetic.divide if x.dtype.is_float else arithmetic.floor_divide
    return divide(sums, cast(arithmetic.maximum(counts, 1), x.dtype))


@translates("index_copy.default", Nature.PROMOTES, whole=True)
def _index_copy(
    x: Value, axis: int, indices: TorchTensor, source: TorchTensor, *, result: Wanted
) -> Value:
    if not source.size:
        return x
    rows = shapes.move_axis(x, axis, 0)
    new = shapes.move_axis(shapes.with_rank(source.converted(result.dtype).value, x.rank), axis, 0)
    written = scattering.scatter_nd(
        rows, shapes.reshape(indices.value, (-1, 1)), new, from_end=False
    )
    return shapes.move_axis(written, 0, axis)


def _is_mask(index: TorchTensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


class _Indexed(NamedTuple):
    """PyTorch's advanced indexing, by tensors on some axes."""

    axes: list[int]
    coordinates: Value | None
    """[*shape, a coordinate for each of `axes`], or None if there are none."""
    shape: Ints

    @staticmethod
    def by(indices: Sequence[TorchTensor | None]) -> "_Indexed":
        each_axis: list[TorchTensor | None] = []
        for index in indices:
            if index is None or not _is_mask(index):
                each_axis.append(index)
            elif index.data is None:
                raise sized_by_data()
            else:
                each_axis += map(TorchTensor.of, index.data.nonzero(as_tuple=True))
        given = {axis: index for axis, index in enumerate(each_axis) if index is not None}
        shape = np.broadcast_shapes(*(index.shape for index in given.values()))
        if 0 in shape:
            return _Indexed([*given], None, shape)
        if all(index.data is not None for index in given.values()):
            stacked = torch.stack([index.data.expand(shape) for index in given.values()], -1)
            return _Indexed([*given], TorchTensor.of(stacked).value, shape)
        columns = [shapes.broadcast_to(index.value, shape) for index in given.values()]
        return _Indexed([*given], shapes.stack(columns, -1), shape)

    def order(self, rank: int) -> list[int]:
        """With the indexed axes first."""
        return [*self.axes, *(axis for axis in range(rank) if axis not in self.axes)]

    @property
    def place(self) -> int:
        """Where their shape stands in the result: first, unless their axes are neighbours."""
        return self.axes[0] if self.axes[-1] - self.axes[0] < len(self.axes) else 0


@translates("index.Tensor", Nature.SIZES_ITSELF)
def _index(x: Value, indices: Sequence[TorchTensor | None]) -> Value:
    indexed = _Indexed.by(indices)
    if indexed.coordinates is None:
        raise UnsupportedError("TOSA has no empty tensors, and it selects nothing")
    moved, place = shapes.transpose(x, indexed.order(x.rank)), indexed.place
    places = indexing.flat_places(moved, indexed.coordinates, 0, from_end=True)
    x, count = x if place else moved, len(indexed.axes)
    merged = shapes.reshape(x, (*x.shape[:place], -1, *x.shape[place + count :]))
    return indexing.take(merged, places, place, from_end=False)


@translates("index_put", Nature.PROMOTES)
def _index_put(
    x: Value,
    indices: Sequence[TorchTensor | None],
    values: TorchTensor,
    accumulate: bool,
    *,
    result: Wanted,
) -> Value:
    if not values.size:
        return x
    new = values.converted(result.dtype).value
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(_is_mask(index) and index.data is None for index in given.values()):
        if len(given) > 1:
            raise UnsupportedError("a mask that depends on data must be its only index")
        [(axis, mask)] = given.items()
        return _put_by_mask(x, axis, cast(mask.value, DType.BOOL), new, accumulate)
    indexed = _Indexed.by(indices)
    if indexed.coordinates is None:
        return x
    order, place, rank = indexed.order(x.rank), indexed.place, len(indexed.shape)
    moved = shapes.transpose(x, order)
    rest = moved.shape[len(indexed.axes) :]
    new = _fitted(new, (*rest[:place], *indexed.shape, *rest[place:]))
    new = shapes.transpose(
        new, [*range(place, place + rank), *range(place), *range(place + rank, new.rank)]
    )
    written = scattering.scatter_nd(moved, indexed.coordinates, new, "add" if accumulate else None)
    return shapes.transpose(written, np.argsort(order).tolist())


def _at_rank(x: Value, rank: int) -> Value:
    """PyTorch drops leading axes of one element from what it assigns."""
    return shapes.with_rank(shapes.reshape(x, x.shape[max(x.rank - rank, 0) :]), rank)


def _fitted(x: Value, shape: Ints) -> Value:
    return shapes.broadcast_to(_at_rank(x, len(shape)), shape)


def _put_by_mask(x: Value, axis: int, mask: Value, new: Value, accumulate: bool) -> Value:
    """Along its axis, `new` has one element, or one for each that is true in the mask."""
    rows = shapes.reshape(x, (*x.shape[:axis], mask.type.size, *x.shape[axis + mask.rank :]))
    new, mask = _at_rank(new, rows.rank), shapes.reshape(mask, (-1,))
    if (count := new.shape[axis]) > 1:
        new = indexing.take(new, _turns(mask, count, exactly=True), axis, from_end=False)
    is_chosen = shapes.reshape(mask, shapes.with_size((1,) * rows.rank, axis, -1))
    return logic.where(is_chosen, arithmetic.add(rows, new) if accumulate else new, rows)


def _turns(mask: Value, count: int, exactly: bool) -> Value:
    """For each true element of a vector, how many come before it. There are `count` to give."""
    totals = scans.cumulative_sum(cast(mask, DType.INT32), 0)
    total = shapes.slice_axis(totals, 0, -1, None)
    fits = logic.equal(total, count) if exactly else logic.less_equal(total, count)
    statement = f"the mask must select {'' if exactly else 'at most '}{count} elements"
    turns = arithmetic.clip(ops.sub(totals, 1), 0, count - 1)
    return required(turns, fits, "element-count", statement)


@translates("masked_scatter", Nature.PROMOTES)
def _masked_scatter(x: Value, mask: TorchTensor, source: Value) -> Value:
    shape = common_shape(x.shape, mask.shape)
    x, chosen = (
        shapes.reshape(shapes.broadcast_to(each, shape), (math.prod(shape),))
        for each in (x, mask.value)
    )
    turns = _turns(chosen, source.type.size, exactly=False)
    return logic.where(
        chosen, indexing.take(shapes.reshape(source, (-1,)), turns, 0, from_end=False), x
    )
