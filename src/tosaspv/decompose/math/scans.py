"""Running sums and products, in as many steps as the axis's size has bits."""

from collections.abc import Callable, Iterator

from tosaspv import ops
from tosaspv.decompose.layout.padding import pad_axis
from tosaspv.decompose.math.casts import cast, widened
from tosaspv.decompose.operands import axis_within
from tosaspv.ir import Value


def doublings(size: int) -> Iterator[int]:
    """The powers of two below `size`."""
    return (1 << bit for bit in range((size - 1).bit_length()))


def shifted(x: Value, axis: int, distance: int, fill: float) -> Value:
    """Each element moved toward the end of an axis. A negative distance is toward its start."""
    return pad_axis(x, axis, distance, -distance, fill)


def cumulative_sum(x: Value, axis: int, exclusive: bool = False, reverse: bool = False) -> Value:
    return _scanned(ops.add, 0, x, axis, exclusive, reverse)


def cumulative_product(
    x: Value, axis: int, exclusive: bool = False, reverse: bool = False
) -> Value:
    return _scanned(ops.mul, 1, x, axis, exclusive, reverse)


def _scanned(
    combine: Callable[[Value, Value], Value],
    neutral: int,
    x: Value,
    axis: int,
    exclusive: bool,
    reverse: bool,
) -> Value:
    axis, direction = axis_within(axis, x.rank), -1 if reverse else 1
    running = shifted(widened(x), axis, direction, neutral) if exclusive else widened(x)
    for distance in doublings(x.shape[axis]):
        running = combine(running, shifted(running, axis, direction * distance, neutral))
    return cast(running, x.dtype)
