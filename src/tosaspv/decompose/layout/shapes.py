"""Reshaping, joining and slicing, as numpy does them. Constants stay views where they can."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import moves
from tosaspv.decompose.operands import (
    Axes,
    Operand,
    along,
    axes_within,
    axis_within,
    common_shape,
    demand,
    evaluated,
    filled,
)
from tosaspv.ir import Array, Constant, DType, Ints, TensorType, Value
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.target import LEVELS

_MOST_JOINED = LEVELS["8K"].max_tensor_list_size
_MOST_PARTS = 2**14
_MOST_RUNS = 4
"""With more runs of neighbours than this, one GATHER is simpler than a SLICE for each."""


def _view(of: Value, data: Array) -> Value:
    return Constant(TensorType(of.dtype, data.shape), data, of.name)


def with_size(shape: Sequence[int], axis: int, size: int) -> Ints:
    return (*shape[:axis], size, *shape[axis + 1 :])


def around(shape: Sequence[int], axis: int) -> tuple[int, int, int]:
    """The shape as three sizes: all before the axis, the axis, and all after it."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def reshape(x: Value, shape: Sequence[int]) -> Value:
    """One size may be -1, for what the others leave."""
    given = math.prod(size for size in shape if size != -1)
    sizes = tuple(x.type.size // max(given, 1) if size == -1 else int(size) for size in shape)
    fits = math.prod(sizes) == x.type.size and min(sizes, default=1) > 0
    statement = "the shape must hold as many elements as the input"
    demand(fits, "element-count", statement, input=x.type, shape=tuple(shape))
    if sizes == x.shape:
        return x
    return ops.reshape(x, sizes) if x.known is None else _view(x, x.known.reshape(sizes))


def with_rank(x: Value, rank: int) -> Value:
    """With axes of one element in front."""
    return reshape(x, (1,) * (rank - x.rank) + x.shape)


def aligned(*operands: Operand) -> list[Value]:
    """Operands of one rank, as TOSA's broadcasting needs. One at least must be a tensor."""
    tensors = [operand for operand in operands if isinstance(operand, Value)]
    rank = max(tensor.rank for tensor in tensors)
    return [
        with_rank(each, rank)
        if isinstance(each, Value)
        else filled(each, tensors[0].dtype, (1,) * rank)
        for each in operands
    ]


def unsqueeze(x: Value, axes: int | Sequence[int]) -> Value:
    """`axes` are places in the result."""
    rank = x.rank + int(np.size(axes))
    new, sizes = axes_within(axes, rank), iter(x.shape)
    return reshape(x, [1 if axis in new else next(sizes) for axis in range(rank)])


def squeeze(x: Value, axes: Axes = None) -> Value:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    dropped = axes_within(ones if axes is None else axes, x.rank)
    statement = "a squeezed axis must have one element"
    demand({*dropped} <= {*ones}, "axis", statement, input=x.type, axes=dropped)
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


def transpose(x: Value, order: Sequence[int]) -> Value:
    order = axes_within(order, x.rank)
    statement = "the order must name each axis once"
    demand(len(order) == x.rank, "permutation", statement, input=x.type, order=order)
    if x.known is not None:
        return _view(x, x.known.transpose(order))
    return reshape(moves.transposed(x, x.shape, order), [x.shape[axis] for axis in order])


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = list(range(x.rank))
    order.insert(axis_within(destination, x.rank), order.pop(axis_within(source, x.rank)))
    return transpose(x, order)


def channels_last(x: Value) -> Value:
    return move_axis(x, 1, -1)


def channels_first(x: Value) -> Value:
    return move_axis(x, -1, 1)


def broadcast_to(x: Value, shape: Sequence[int]) -> Value:
    shape = tuple(shape)
    statement = "the input must broadcast to the shape"
    demand(common_shape(x.shape, shape) == shape, "broadcast", statement, input=x.type, shape=shape)
    x = with_rank(x, len(shape))
    return tile(x, [size // had for size, had in zip(shape, x.shape, strict=True)])


def tile(x: Value, multiples: Sequence[int]) -> Value:
    if len(multiples) == x.rank and all(multiple == 1 for multiple in multiples):
        return x
    tiled: Value = ops.tile(x, multiples)
    if x.known is not None and (distinct := without_repeats(x.known)).size == 1:
        return _view(x, np.broadcast_to(distinct, tiled.shape))
    return evaluated(tiled)


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    demand(parts, "operand-count", "there must be at least one input")
    axis = axis_within(axis, parts[0].rank)
    while len(parts) > 1:
        firsts = range(0, len(parts), _MOST_JOINED)
        parts = [evaluated(ops.concat(list(parts[at : at + _MOST_JOINED]), axis)) for at in firsts]
    return parts[0]


def stack(parts: Sequence[Value], axis: int) -> Value:
    return concatenate([unsqueeze(part, axis) for part in parts], axis)


def split(x: Value, sizes: Sequence[int], axis: int) -> list[Value]:
    axis = axis_within(axis, x.rank)
    fits = sum(sizes) == x.shape[axis] and min(sizes) > 0
    statement = "the sizes must be positive, and add up to that of the axis"
    demand(fits, "operand-shape", statement, input=x.type, sizes=tuple(sizes), axis=axis)
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [slice_axis(x, axis, start, stop) for start, stop in bounds]


def unstack(x: Value, axis: int) -> list[Value]:
    axis = axis_within(axis, x.rank)
    statement = f"an axis may be taken apart into at most {_MOST_PARTS} tensors"
    demand(x.shape[axis] <= _MOST_PARTS, "limit", statement, input=x.type, axis=axis)
    return [squeeze(slice_axis(x, axis, at, at + 1), axis) for at in range(x.shape[axis])]


def flip(x: Value, axes: Axes) -> Value:
    for axis in axes_within(axes, x.rank):
        if x.shape[axis] > 1:
            x = ops.reverse(x, axis) if x.known is None else _view(x, np.flip(x.known, axis))
    return x


def slice_axis(x: Value, axis: int, start: int | None, stop: int | None, step: int = 1) -> Value:
    return sliced(x, [*[slice(None)] * axis_within(axis, x.rank), slice(start, stop, step)])


def sliced(x: Value, slices: Sequence[slice]) -> Value:
    """`x[*slices]`."""
    demand(len(slices) <= x.rank, "rank", "there must be at most one slice an axis", input=x.type)
    demand(all(each.step != 0 for each in slices), "stride", "a slice's step must not be 0")
    slices = (*slices, *[slice(None)] * (x.rank - len(slices)))
    taken = [range(size)[each] for size, each in zip(x.shape, slices, strict=True)]
    sizes = tuple(map(len, taken))
    demand(all(sizes), "dimension", "a slice must not be empty", input=x.type, result=sizes)
    if x.known is not None:
        return _view(x, x.known[slices]) if slices else x
    rising = [each if each.step > 0 else each[::-1] for each in taken]
    spans = [_span(each, size) for each, size in zip(rising, x.shape, strict=True)]
    x = moves.cropped(x, [span.start for span in spans], [len(span) for span in spans])
    for axis, (each, span) in enumerate(zip(rising, spans, strict=True)):
        if len(each) < len(span):
            x = _every(x, axis, each.start - span.start, each.step, len(each))
    return flip(x, [axis for axis, each in enumerate(taken) if each.step < 0])


def _span(places: range, size: int) -> range:
    """Neighbours that hold the places: a whole number of steps, if the axis has room for them."""
    length = min(len(places) * places.step, size) if len(places) > 1 else 1
    start = min(places.start, size - length)
    return range(start, start + length)


def _every(x: Value, axis: int, first: int, step: int, count: int) -> Value:
    """Fold an axis into `count` rows of `step`, and take one column."""
    before, size, after = around(x.shape, axis)
    rows = reshape(x, (before, size, after))
    if size < count * step:
        rows = ops.pad(rows, (0, 0, 0, count * step - size, 0, 0))
    rows = reshape(rows, (before, count, step, after))
    column = ops.slice(rows, (0, 0, first, 0), (before, count, 1, after))
    return reshape(column, with_size(x.shape, axis, count))


def picked(x: Value, axis: int, places: Array) -> Value:
    """The elements at a known list of places along an axis, each of them within it."""
    runs: list[Array] = []
    rest = places
    while len(rest) and len(runs) < _MOST_RUNS:
        length = _run_length(rest)
        runs.append(rest[:length])
        rest = rest[length:]
    if not len(rest):
        return concatenate([_run(x, axis, run) for run in runs], axis)
    gathered = moves.taken(x, x.shape, axis, ops.const(places.reshape(1, -1), DType.INT32))
    return reshape(gathered, with_size(x.shape, axis, len(places)))


def _run_length(places: Array) -> int:
    """How many of the first places are evenly spaced."""
    steps = np.diff(places)
    changes = np.flatnonzero(steps != steps[:1])
    return int(changes[0]) + 1 if len(changes) else len(places)


def _run(x: Value, axis: int, places: Array) -> Value:
    first, last = int(places[0]), int(places[-1])
    if first == last:
        return tile(slice_axis(x, axis, first, first + 1), along(axis, x.rank, len(places)))
    step = int(places[1]) - first
    return slice_axis(x, axis, first, last + step if last + step >= 0 else None, step)
