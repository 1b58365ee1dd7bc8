"""Conditions that the arguments of many operators must meet."""

from collections.abc import Collection, Sequence

from tosaspv.ir import Ints
from tosaspv.ops.conditions import require


def axis_in(rank: int, axis: int) -> int:
    """Counted from the start."""
    statement = f"an axis must be from {-rank} to {rank - 1}"
    require(-rank <= axis < rank, "axis", statement, axis=axis)
    return axis % rank


def axes_in(rank: int, axes: Sequence[int]) -> Ints:
    found = tuple(axis_in(rank, axis) for axis in axes)
    require(len(set(found)) == len(found), "axis", "no axis may be given twice", axes=tuple(axes))
    return found


def require_one_of(choices: Collection[object], /, **attribute: object) -> None:
    ((name, value),) = attribute.items()
    statement = f"{name} must be one of {', '.join(map(str, choices))}"
    require(value in choices, "value", statement, **{name: repr(value)})


def resized(shape: Sequence[int], axis: int, *sizes: int) -> Ints:
    """`shape`, with `sizes` in place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
