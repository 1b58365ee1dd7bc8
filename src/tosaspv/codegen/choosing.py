"""Which strategies could solve a problem on a device, and which one does."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any, Protocol

from tosaspv.codegen.problem import Problem
from tosaspv.codegen.strategies import STRATEGIES
from tosaspv.codegen.strategy import Choice, Strategy
from tosaspv.ir import Node
from tosaspv.program.device_profile import DeviceProfile


class Chooser(Protocol):
    def __call__(self, problem: Problem, origin: Sequence[Node], layout: Hashable = None) -> Choice:
        """`origin` is the TOSA nodes that posed it. `layout` is that which its weights have."""


@functools.lru_cache(1024)
def candidates(
    problem: Problem, device: DeviceProfile, layout: Hashable = None
) -> tuple[Strategy[Any], ...]:
    """All that are right for the problem on the device, the cheapest first.

    Given a layout, they are those that read it. If none can, the weights are stored a second time.
    """
    offered = dict.fromkeys(
        candidate
        for strategy in STRATEGIES
        if strategy.solves is type(problem)
        for candidate in (
            strategy.readers(layout, problem, device)
            if layout
            else strategy.candidates(problem, device)
        )
    )
    right = [each for each in offered if not any(each.refusals(problem, device))]
    if layout and not right:
        return candidates(problem, device)
    if not right:
        raise NotImplementedError(f"no strategy in STRATEGIES solves {problem}")
    return tuple(sorted(right, key=lambda each: each.cost(problem, device)))


def cheapest(device: DeviceProfile) -> Chooser:
    def choose(problem: Problem, origin: Sequence[Node], layout: Hashable = None) -> Choice:
        strategy = candidates(problem, device, layout)[0]
        return Choice(strategy, strategy.reason)

    return choose


def forcing(strategy: Strategy[Any], wanted: Problem, device: DeviceProfile) -> Chooser:
    """`strategy` for one problem, and the cheapest for any other."""
    if refusals := [*strategy.refusals(wanted, device)]:
        raise ValueError(f"{strategy} refuses {wanted}: {'; '.join(refusals)}")
    usual = cheapest(device)

    def choose(problem: Problem, origin: Sequence[Node], layout: Hashable = None) -> Choice:
        if problem == wanted:
            return Choice(strategy, strategy.reason)
        return usual(problem, origin, layout)

    return choose
