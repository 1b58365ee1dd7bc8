"""Moving elements about with TOSA's operators, at no higher rank than level 8K allows.

A function that takes a `shape` reads its value as if it had been reshaped to that.
"""

import math
from collections.abc import Sequence

import numpy as np

from tosaspv import ops
from tosaspv.ir import Array, Constant, DType, Fault, GraphError, TensorType, Value
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.target import LEVELS
from tosaspv.support.limits import MAX_GATHERED_INDICES

_MOST_AXES = LEVELS["8K"].max_rank


def reshaped(value: Value, shape: Sequence[int]) -> Value:
    if value.known is not None and value.rank > _MOST_AXES:
        return Constant(TensorType(value.dtype, tuple(shape)), value.known.reshape(shape))
    return value if value.shape == tuple(shape) else ops.reshape(value, shape)


def cropped(value: Value, starts: Sequence[int], sizes: Sequence[int]) -> Value:
    return value if value.shape == tuple(sizes) else ops.slice(value, starts, sizes)


def transposed(value: Value, shape: Sequence[int], order: Sequence[int]) -> Value:
    """The elements in their new order. The shape of what holds them is not promised."""
    if list(order) == sorted(order):
        return value
    if len(shape) <= _MOST_AXES:
        return ops.transpose(reshaped(value, shape), order)
    waiting = list(range(len(shape)))
    for axis in order:
        place = waiting.index(axis)
        passed = math.prod(shape[other] for other in waiting[:place])
        after = math.prod(shape[other] for other in waiting[place + 1 :])
        if passed > 1 and shape[axis] > 1:
            placed = value.type.size // (passed * shape[axis] * after)
            value = reshaped(value, (placed, passed, shape[axis], after))
            value = ops.transpose(value, (0, 2, 1, 3))
        del waiting[place]
    return value


def broadcast(value: Value, shape: Sequence[int], wanted: Sequence[int]) -> Value:
    """Repeat the axes of one element. The shape of the result is not promised."""
    if tuple(shape) == tuple(wanted):
        return value
    if value.known is not None:
        data = np.broadcast_to(value.known.reshape(shape), wanted)
        return Constant(TensorType(value.dtype, data.shape), data)
    multiples = [size // had for size, had in zip(wanted, shape, strict=True)]
    if len(shape) <= _MOST_AXES:
        return ops.tile(reshaped(value, shape), multiples)
    for axis, multiple in enumerate(multiples):
        rows = reshaped(value, (math.prod(wanted[:axis]), math.prod(shape[axis:])))
        value = ops.tile(rows, (1, multiple))
    return value


def taken(value: Value, shape: Sequence[int], axis: int, places: Value) -> Value:
    """The elements at `places`, i32 [1, W], along one axis, as [before, W, after]."""
    before, after = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    return gathered(reshaped(value, (before, shape[axis], after)), ops.tile(places, (before, 1)))


def gathered(rows: Value, places: Value) -> Value:
    """GATHER, for bool too."""
    if rows.dtype is DType.BOOL:
        return ops.cast(ops.gather(ops.cast(rows, DType.INT8), places), DType.BOOL)
    return ops.gather(rows, places)


def places(offset: int, steps: Sequence[tuple[int, int]]) -> Value:
    """Each `offset + i * stride + ...`, for the (count, stride) in `steps`, as i32 [1, W]."""
    count = math.prod(count for count, _ in steps)
    if count > MAX_GATHERED_INDICES:
        message = f"it would take {count} indices, and the limit is {MAX_GATHERED_INDICES}"
        raise GraphError(Fault("limit", message, ops.gather.name))
    found: Array = np.array(offset)
    for count, stride in steps:
        found = np.add.outer(found, stride * np.arange(count))
    return ops.const(found.reshape(1, -1), DType.INT32)


def compact(value: Value) -> Value:
    """A constant with one element along each axis where it repeats, to be broadcast."""
    if value.known is None:
        return value
    bits = without_repeats(value.known).view(f"u{value.known.itemsize}")
    for axis in range(bits.ndim):
        first = bits.take([0], axis)
        bits = first if np.all(bits == first) else bits
    return Constant(TensorType(value.dtype, bits.shape), bits.view(value.known.dtype))
