"""Reading by indices, which are integers of any type.

With `from_end`, a negative index counts from the end. One out of range fails the run.
"""

import math

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.layout.moves import gathered
from tosaspv.decompose.math import arithmetic, logic
from tosaspv.decompose.math.casts import cast
from tosaspv.decompose.operands import Operand, axes_within, axis_within, demand, positions, single
from tosaspv.ir import DType, Node, Value


def within(indices: Value, size: int, from_end: bool = True) -> Value:
    """As i32 that count from the start of an axis. Constants are checked at once."""
    demand(indices.dtype.is_integer, "type", "indices must be integers", indices=indices.type)
    if indices.known is not None:
        least = -size if from_end else 0
        for index in (indices.known.min(), indices.known.max()):
            statement = f"an index must be from {least} to {size - 1}"
            demand(least <= index < size, "index", statement, index=index)
        return ops.const(indices.known.astype(np.int32) % size)
    indices = cast(indices, DType.INT32)
    return _counted_from_start(indices, size) if from_end else indices


def _counted_from_start(indices: Value, size: int) -> Value:
    return ops.add(indices, logic.where(logic.less(indices, 0), ops.const(size), 0))


def counted_from_start_by(node: Node) -> Value | None:
    """The indices, if the node is the sum that counts them from the start of their axis."""
    choice = node.inputs[1].producer if node.op is ops.add else None
    test = choice.inputs[0].producer if choice and choice.op is ops.select else None
    if choice is None or test is None or test.op is not ops.greater:
        return None
    bound, indices = test.inputs
    leaves_others = single(bound) == single(choice.inputs[2]) == 0
    return indices if leaves_others and indices is node.inputs[0] else None


def take(x: Value, indices: Value, axis: int, batch_dims: int = 0, from_end: bool = True) -> Value:
    """As `numpy.take`. The first `batch_dims` axes of `x` and `indices` go together."""
    axis = axis_within(axis, x.rank)
    statement = "the batch axes must come before the indexed one"
    demand(batch_dims <= axis, "axis", statement, axis=axis, batch_dims=batch_dims)
    batch = _batch(x, indices, batch_dims)
    places = within(indices, x.shape[axis], from_end)
    shape = (*x.shape[:axis], *indices.shape[batch_dims:], *x.shape[axis + 1 :])
    if places.known is not None and batch == 1:
        return shapes.reshape(shapes.picked(x, axis, places.known.ravel()), shape)
    rows = shapes.reshape(x, shapes.around(x.shape, axis))
    places = shapes.tile(shapes.reshape(places, (batch, -1)), (1, rows.shape[0] // batch))
    return shapes.reshape(gathered(rows, shapes.reshape(places, (rows.shape[0], -1))), shape)


def _batch(x: Value, indices: Value, axes: int) -> int:
    agrees = 0 <= axes <= indices.rank and x.shape[:axes] == indices.shape[:axes]
    statement = "the input and the indices must agree on the batch axes"
    demand(agrees, "batch", statement, input=x.type, indices=indices.type, batch_dims=axes)
    return math.prod(x.shape[:axes])


def demand_along_axis(x: Value, indices: Value, axis: int) -> None:
    sizes = enumerate(zip(indices.shape, x.shape, strict=False))
    fits = indices.rank == x.rank and all(a <= b or each == axis for each, (a, b) in sizes)
    statement = "off the axis, the indices must lie within the input's shape"
    demand(fits, "operand-shape", statement, input=x.type, indices=indices.type, axis=axis)


def as_rows(x: Value, axis: int) -> Value:
    """[the other axes, the axis, 1]."""
    return shapes.reshape(shapes.move_axis(x, axis, -1), (-1, x.shape[axis], 1))


def from_rows(rows: Value, like: Value, axis: int) -> Value:
    shape = (*like.shape[:axis], *like.shape[axis + 1 :], like.shape[axis])
    return shapes.move_axis(shapes.reshape(rows, shape), -1, axis)


def take_along_axis(x: Value, indices: Value, axis: int, from_end: bool = True) -> Value:
    """As `torch.gather`: the result has the shape of `indices`."""
    axis = axis_within(axis, x.rank)
    demand_along_axis(x, indices, axis)
    x = shapes.sliced(x, [slice(n) for n in shapes.with_size(indices.shape, axis, x.shape[axis])])
    places = shapes.squeeze(as_rows(within(indices, x.shape[axis], from_end), axis), 2)
    return from_rows(gathered(as_rows(x, axis), places), indices, axis)


def flat_places(x: Value, indices: Value, first_axis: int, from_end: bool) -> Value:
    """One row-major place for each list of coordinates along the last axis of `indices`."""
    fits = first_axis < indices.rank and indices.shape[-1] <= x.rank - first_axis
    statement = "the last axis of the indices must hold at most one coordinate an axis"
    demand(fits, "operand-shape", statement, input=x.type, indices=indices.type)
    first, *others = shapes.unstack(indices, -1)
    count = x.shape[first_axis]
    places = within(first, count, from_end)
    for coordinate, size in zip(others, x.shape[first_axis + 1 :], strict=False):
        coordinate = within(coordinate, size, from_end)
        if places.known is not None and coordinate.known is not None:
            places = ops.const(places.known * size + coordinate.known)
        else:
            # A coordinate out of range must stay an error, and not name another row's element.
            is_inside = logic.bitwise_and(_is_within(places, count), _is_within(coordinate, size))
            row, column = (
                arithmetic.clip(places, 0, count - 1),
                arithmetic.clip(coordinate, 0, size - 1),
            )
            places = logic.where(is_inside, ops.add(ops.mul(row, size), column), -1)
        count *= size
    return places


def _is_within(places: Value, count: int) -> Value:
    is_inside: Value = ops.logical_and(ops.greater_equal(places, 0), ops.greater(count, places))
    return is_inside


def gather_nd(x: Value, indices: Value, batch_dims: int = 0, from_end: bool = True) -> Value:
    batch = _batch(x, indices, batch_dims)
    places = shapes.reshape(flat_places(x, indices, batch_dims, from_end), (batch, -1))
    rest = x.shape[batch_dims + indices.shape[-1] :]
    rows = shapes.reshape(x, (batch, -1, math.prod(rest)))
    return shapes.reshape(gathered(rows, places), (*indices.shape[:-1], *rest))


def one_hot(
    indices: Value, depth: int, axis: int, on: Operand, off: Operand, from_end: bool = True
) -> Value:
    """An index out of range turns nothing on. Of `on` and `off`, one at least is a tensor."""
    demand(depth > 0, "value", "the depth must be at least 1", depth=depth)
    axis = axis_within(axis, indices.rank + 1)
    places = shapes.unsqueeze(cast(indices, DType.INT32), axis)
    places = _counted_from_start(places, depth) if from_end else places
    return logic.where(ops.equal(places, positions(depth, axis, places.rank)), on, off)


def triangle(x: Value, k: Operand = 0, upper: bool = True) -> Value:
    """Each matrix with zeros below its `k`th diagonal, or above it if not `upper`."""
    demand(x.rank >= 2, "rank", "the input must have rank 2 or more", input=x.type)
    diagonal = ops.sub(positions(x.shape[-1], 1, 2), positions(x.shape[-2], 0, 2))
    return logic.where((logic.greater_equal if upper else logic.less_equal)(diagonal, k), x, 0)


def reverse_sequences(x: Value, lengths: Value, time_axis: int, batch_axis: int) -> Value:
    """Reverse the first `lengths[n]` steps of each sequence."""
    time_axis, batch_axis = axes_within((time_axis, batch_axis), x.rank)
    order = (batch_axis, time_axis, *(a for a in range(x.rank) if a not in (time_axis, batch_axis)))
    ends = shapes.reshape(cast(lengths, DType.INT32), (x.shape[batch_axis], 1))
    steps = positions(x.shape[time_axis], 1, 2)
    places = ops.select(ops.greater(ends, steps), ops.sub(ops.sub(ends, 1), steps), steps)
    taken = take(shapes.transpose(x, order), places, 1, batch_dims=1, from_end=False)
    return shapes.transpose(taken, np.argsort(order).tolist())
