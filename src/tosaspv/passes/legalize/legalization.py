"""A legalization is a named function from a node that a target lacks to its equivalent, or None."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from tosaspv.ir import Node, Op
from tosaspv.ops.target import Target
from tosaspv.passes.rules import Replacement

Function: TypeAlias = Callable[[Node, Target], Replacement]


class Legalization(NamedTuple):
    name: str
    reason: str
    """Why it is sound: its function's docstring."""
    operators: tuple[Op, ...]
    changes_rounding: bool
    function: Function


def legalization(
    *operators: Op, changes_rounding: bool = False
) -> Callable[[Function], Legalization]:
    """Make a function into a legalization for the nodes of `operators`.

    It is tried only on a node that the target lacks, and returns None unless it removes one of the
    reasons. Its new nodes are legalized in turn, and if one of them cannot be, it is declined.
    """

    def declare(function: Function) -> Legalization:
        reason = function.__doc__ or ""
        return Legalization(function.__name__, reason, operators, changes_rounding, function)

    return declare
