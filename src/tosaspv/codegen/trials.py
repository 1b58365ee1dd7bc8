"""Every candidate of a strategy on a graph, for the tests and for `doctor --test`."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from tosaspv.codegen.choosing import candidates, cheapest, forcing
from tosaspv.codegen.planning import plan_with
from tosaspv.codegen.problem import Problem
from tosaspv.codegen.strategy import Choice, Strategy
from tosaspv.ir import Graph, Node
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.program.plan import Plan


def trials(
    strategy: type[Strategy[Any]], graph: Graph, device: DeviceProfile
) -> Iterator[tuple[Strategy[Any], Plan]]:
    """A plan for each of the strategy's candidates, on each problem that the graph poses."""
    for problem in problems_of(graph, device):
        for candidate in candidates(problem, device):
            if type(candidate) is strategy:
                yield candidate, plan_with(graph, device, forcing(candidate, problem, device))


def problems_of(graph: Graph, device: DeviceProfile) -> list[Problem]:
    posed: dict[Problem, None] = {}

    def choose(problem: Problem, origin: Sequence[Node], layout: Hashable = None) -> Choice:
        posed[problem] = None
        return cheapest(device)(problem, origin, layout)

    plan_with(graph, device, choose)
    return [*posed]
