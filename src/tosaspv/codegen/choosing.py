"""Which strategies could solve a problem on a device, and which one does."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from tosaspv.codegen.problem import Problem
from tosaspv.codegen.strategies import STRATEGIES
from tosaspv.codegen.strategy import Choice, Strategy
from tosaspv.ir import Node
from tosaspv.program.device_profile import DeviceProfile

Chooser: TypeAlias = Callable[[Problem, Sequence[Node]], Choice]
"""It is also given the TOSA nodes that posed the problem."""


@functools.lru_cache(1024)
def candidates(problem: Problem, device: DeviceProfile) -> tuple[Strategy[Any], ...]:
    """All that are right for the problem on the device, the cheapest first."""
    offered = dict.fromkeys(
        candidate
        for strategy in STRATEGIES
        if strategy.solves is type(problem)
        for candidate in strategy.candidates(problem, device)
    )
    right = [each for each in offered if not any(each.refusals(problem, device))]
    if not right:
        raise NotImplementedError(f"no strategy in STRATEGIES solves {problem}")
    return tuple(sorted(right, key=lambda each: each.cost(problem, device)))


def cheapest(device: DeviceProfile) -> Chooser:
    def choose(problem: Problem, origin: Sequence[Node]) -> Choice:
        strategy = candidates(problem, device)[0]
        return Choice(strategy, strategy.reason)

    return choose


def forcing(strategy: Strategy[Any], wanted: Problem, device: DeviceProfile) -> Chooser:
    """`strategy` for one problem, and the cheapest for any other."""
    if refusals := [*strategy.refusals(wanted, device)]:
        raise ValueError(f"{strategy} refuses {wanted}: {'; '.join(refusals)}")
    usual = cheapest(device)
    choice = Choice(strategy, strategy.reason)
    return lambda problem, origin: choice if problem == wanted else usual(problem, origin)
