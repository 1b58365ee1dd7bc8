"""A rule is a named function from a node to its replacement, or to None."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from tosaspv.ir import GraphError, InputError, Node, Op, Value
from tosaspv.ops.target import Target

Replacement: TypeAlias = Value | Sequence[Value] | None
"""A value for each result of the node, of that result's type. None leaves the node alone."""


class Context(Protocol):
    """What a rule may ask of the driver, if it takes a second parameter."""

    @property
    def target(self) -> Target | None:
        """The target that `fold` was given. The driver holds every replacement to it."""

    def count_users(self, value: Value) -> int:
        """How many nodes use `value`, and one more if the graph returns it."""

    def has_other_users(self, value: Value) -> bool:
        """Whether `value` has more than one user, so that it outlives this rewrite."""

    def explain(self, reason: str) -> None:
        """Log why the rule is about to rewrite the node, or to leave it."""


class BrokenGraph(GraphError):
    """Ends folding. Any other `GraphError` from a rule means that its replacement is illegal."""


RuleFunction: TypeAlias = Callable[[Node], Replacement] | Callable[[Node, Context], Replacement]


@dataclass(frozen=True)
class Rule:
    name: str
    reason: str
    """Why the rule is sound: its function's docstring."""
    operators: tuple[str, ...]
    """The operators whose nodes it is tried on. With none, it is tried on every node."""
    changes_rounding: bool
    function: Callable[..., Replacement]
    takes_context: bool

    def __call__(self, node: Node, context: Context) -> Replacement:
        return self.function(node, context) if self.takes_context else self.function(node)


def rule(*operators: Op, changes_rounding: bool = False) -> Callable[[RuleFunction], Rule]:
    """Make a function into a rule for the nodes of `operators`, such as `ops.add`.

    The function builds its replacement from the node's operands and what lies behind them, all of
    which is folded already. The driver folds the new nodes in turn, and declines a replacement that
    is illegal. `fold(exact=True)` skips the rules marked `changes_rounding`.
    """
    if not all(isinstance(operator, Op) for operator in operators):
        raise InputError(
            "rule takes operators, as in @rule(ops.add); write @rule() for all of them"
        )
    names = tuple(operator.name for operator in operators)

    def declare(function: RuleFunction) -> Rule:
        takes_context = len(inspect.signature(function).parameters) > 1
        reason = function.__doc__ or ""
        return Rule(function.__name__, reason, names, changes_rounding, function, takes_context)

    return declare
