"""How an operator, or a pattern of several, becomes steps."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias, TypeVar

from tosaspv.codegen.problem import Problem
from tosaspv.codegen.step_builder import Origin
from tosaspv.ir import Node, Op, Value
from tosaspv.ops.parameters import ByName
from tosaspv.program.device_profile import DeviceProfile

F = TypeVar("F", bound=Callable[..., Any])
Users: TypeAlias = Mapping[Value, set[Node | None]]
"""The nodes that read each value. None stands for the graph's outputs."""


class Match(NamedTuple):
    """`nodes` are one problem. Nothing else may use their results, but for the last one's."""

    nodes: Origin
    problem: Problem
    operands: tuple[Value, ...]
    absorbed: Mapping[Node, Value] = MappingProxyType({})
    """Nodes ahead of the operands whose work the problem does, and what stands in for each."""


Pattern: TypeAlias = Callable[[Node, Users, DeviceProfile], Match | None]

EXPANSIONS: dict[Op, ByName[Value | tuple[Value, ...]]] = {}
PATTERNS: dict[Op, Pattern] = {}


def expansion(*operators: Op) -> Callable[[F], F]:
    """The function names the arguments that it needs.

    It may also ask for `build`, `node`, `output`, `varies` (whether an input affects each
    operand), and `tables` (the constants that GATHER reads).
    """

    def register(function: F) -> F:
        EXPANSIONS.update(dict.fromkeys(operators, ByName(function)))
        return function

    return register


def pattern(last: Op) -> Callable[[Pattern], Pattern]:
    """The function is shown each node of the operator `last`, and looks back from it."""
    return lambda function: PATTERNS.setdefault(last, function)
