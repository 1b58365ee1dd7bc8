"""How a declaration states a rule. Every rule has a stable name, which faults carry."""

from collections.abc import Sequence

import numpy as np

from tosaspv.ir import Array, DType, Ints, Value
from tosaspv.ir.printing import format_attribute


class Violation(Exception):
    """A broken rule, before it is tied to an operator and a place."""

    def __init__(self, rule: str, message: str) -> None:
        super().__init__(message)
        self.rule = rule
        self.message = message


class Undecided(Exception):
    """A result's shape depends on a constant whose data is absent."""


def require(holds: object, rule: str, statement: str, /, **found: object) -> None:
    if not holds:
        values = ", ".join(f"{name} = {format_attribute(value)}" for name, value in found.items())
        raise Violation(rule, f"{statement}; found {values}" if values else statement)


def require_all(holds: Array, rule: str, statement: str, /, **found: Array) -> None:
    """Require something of every element, and show the first that fails."""
    if np.all(holds):
        return
    place = np.unravel_index(np.argmin(holds), np.shape(holds))
    values = {name: np.broadcast_to(data, np.shape(holds))[place] for name, data in found.items()}
    require(False, rule, statement, **values, position=tuple(int(index) for index in place))


def require_within(data: Array, low: int, high: int, rule: str, name: str) -> None:
    if not low <= data.min() <= data.max() <= high:
        statement = f"{name} must be from {low} to {high}"
        require_all((data >= low) & (data <= high), rule, statement, value=data)


def require_fits(data: Array, dtype: DType, name: str = "the result") -> None:
    require_within(data, *dtype.range, "overflow", name)


def require_rank(rank: int, /, **operands: Value) -> None:
    for name, value in operands.items():
        if value.rank != rank:
            require(False, "rank", f"{name} must have rank {rank}", **{name: value.type})


def require_length(length: int, /, **lists: Sequence[int]) -> None:
    for name, items in lists.items():
        if len(items) != length:
            require(False, "length", f"{name} must have {length} values", **{name: items})


def require_at_least(least: int, /, **lists: Ints) -> None:
    """The rule is named after the list: `stride`, `pad` and so on."""
    for name, items in lists.items():
        if min(items, default=least) < least:
            require(False, name, f"every {name} must be at least {least}", **{name: items})


def require_axis(axis: int, input: Value) -> None:
    statement = "axis must be a dimension of the input"
    require(0 <= axis < input.rank, "axis", statement, axis=axis, input=input.type)


def require_single(**operands: Value) -> None:
    for name, value in operands.items():
        if value.shape != (1,):
            require(False, "operand-shape", f"{name} must have shape [1]", **{name: value.type})


def require_zero_points(**zero_points: Value) -> None:
    require_single(**zero_points)
    for name, value in zero_points.items():
        if value.dtype is not DType.INT8 and value.known is not None and value.known[0] != 0:
            statement = f"{name} must be 0 unless its type is i8"
            require(False, "zero-point", statement, **{name: value.known[0], "type": value.dtype})


def shape_values(shape: Value) -> Ints:
    if shape.known is None:
        raise Undecided
    return tuple(shape.known.tolist())


def without_repeats(data: Array) -> Array:
    """A view that keeps one element of each broadcast axis, so that a huge splat is cheap."""
    return data[(*(slice(None) if stride else slice(1) for stride in data.strides), ...)]
