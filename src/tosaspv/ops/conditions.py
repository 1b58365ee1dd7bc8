"""How a declaration states a condition. Each has a stable name, which a fault gives as `rule`.

`require` ends the checking of a node. `expect` is for a condition that nothing after it relies on:
a builder stops there too, but the checker notes the fault and goes on, so as to list them all.
"""

import contextvars
from collections.abc import Mapping, Sequence

import numpy as np

from tosaspv.ir import NOWHERE, Array, DType, Fault, GraphError, Ints, Location, Value
from tosaspv.ir.printing import format_attribute

_LONGEST_VALUE_SHOWN = 200


class Violation(Exception):
    """A broken condition, before it is tied to an operator and a place."""

    def __init__(
        self, condition: str, statement: str, found: Mapping[str, object] | None = None
    ) -> None:
        self.condition = condition
        self.found = found or {}
        values = ", ".join(f"{name} = {_shown(value)}" for name, value in self.found.items())
        self.message = f"{statement}; found {values}" if values else statement
        super().__init__(self.message)

    def error(self, operator: str = "", location: Location = NOWHERE) -> GraphError:
        """In the source's own terms, if the location has a requirement for this condition."""
        broken, asked = self, location.requirement
        if asked and asked.condition == self.condition:
            found = {name: self.found[name] for name in ("value", "position") if name in self.found}
            broken, operator = (
                Violation(asked.rule, asked.statement, found),
                asked.operator or operator,
            )
        place = location._replace(requirement=None)
        return GraphError(Fault(broken.condition, broken.message, operator, place))


class Undecided(Exception):
    """A result's shape depends on absent data, or on an argument already found at fault."""


_noted: contextvars.ContextVar[list[Violation] | None] = contextvars.ContextVar(
    "noted", default=None
)


class Noting:
    """A block whose violations go into a list. `require` leaves it, `expect` does not."""

    def __init__(self, violations: list[Violation]) -> None:
        self._violations = violations

    def __enter__(self) -> None:
        self._token = _noted.set(self._violations)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        _noted.reset(self._token)
        if isinstance(error, Violation):
            self._violations.append(error)
        return isinstance(error, Violation | Undecided)


def require(holds: object, condition: str, statement: str, /, **found: object) -> None:
    if not holds:
        raise Violation(condition, statement, found)


def expect(holds: object, condition: str, statement: str, /, **found: object) -> bool:
    if not holds:
        noted = _noted.get()
        if noted is None:
            raise Violation(condition, statement, found)
        noted.append(Violation(condition, statement, found))
    return bool(holds)


def stop_unless(*met: bool) -> None:
    """Go no further unless all these expectations were met."""
    if not all(met):
        raise Undecided


def _shown(value: object) -> str:
    text = format_attribute(value)
    return text if len(text) <= _LONGEST_VALUE_SHOWN else f"{text[:_LONGEST_VALUE_SHOWN]}..."


def require_all(holds: Array, condition: str, statement: str, /, **found: Array) -> None:
    """Require something of every element, and show the first that fails."""
    if np.all(holds):
        return
    place = np.unravel_index(np.argmin(holds), np.shape(holds))
    values = {name: np.broadcast_to(data, np.shape(holds))[place] for name, data in found.items()}
    require(False, condition, statement, **values, position=tuple(int(index) for index in place))


def require_within(data: Array, low: int, high: int, condition: str, name: str) -> None:
    if not low <= data.min() <= data.max() <= high:
        statement = f"{name} must be from {low} to {high}"
        require_all((data >= low) & (data <= high), condition, statement, value=data)


def require_rank(rank: int, /, **operands: Value) -> None:
    wrong = {name: value.type for name, value in operands.items() if value.rank != rank}
    if wrong:
        require(False, "rank", f"{' and '.join(wrong)} must have rank {rank}", **wrong)


def require_length(length: int, /, **lists: Sequence[int]) -> None:
    wrong = {name: items for name, items in lists.items() if len(items) != length}
    if wrong:
        require(False, "length", f"{' and '.join(wrong)} must have {length} values", **wrong)


def expect_at_least(least: int, /, **lists: Ints) -> bool:
    """The condition is named after the list: `stride`, `pad` and so on."""
    wrong = {name: items for name, items in lists.items() if min(items, default=least) < least}
    for name, items in wrong.items():
        expect(False, name, f"every {name} must be at least {least}", **{name: items})
    return not wrong


def require_at_least(least: int, /, **lists: Ints) -> None:
    stop_unless(expect_at_least(least, **lists))


def require_axis(axis: int, input: Value) -> None:
    statement = "axis must be a dimension of the input"
    require(0 <= axis < input.rank, "axis", statement, axis=axis, input=input.type)


def expect_single(name: str, operand: Value) -> bool:
    statement = f"{name} must have shape [1]"
    return expect(operand.shape == (1,), "operand-shape", statement, **{name: operand.type})


def expect_zero_points(**zero_points: Value) -> None:
    for name, value in zero_points.items():
        if expect_single(name, value) and value.dtype is not DType.INT8 and value.known is not None:
            found = {name: value.known[0], "type": value.dtype}
            expect(value.known[0] == 0, "zero-point", f"{name} must be 0 unless it is i8", **found)


def shape_values(shape: Value) -> Ints:
    if shape.known is None:
        raise Undecided
    return tuple(shape.known.tolist())


def without_repeats(data: Array) -> Array:
    """A view that keeps one element of each broadcast axis, so that a huge splat is cheap."""
    kept = tuple(slice(None) if stride else slice(1) for stride in data.strides)
    return data[kept] if kept else data
