"""Times each candidate on the device, and keeps the fastest whose result is right."""

import logging
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from tosaspv.codegen.choosing import Chooser, candidates, cheapest, forcing
from tosaspv.codegen.contents import Contents
from tosaspv.codegen.kernel_cache import Cache
from tosaspv.codegen.planning import plan_with
from tosaspv.codegen.problem import Problem
from tosaspv.codegen.strategy import Choice, Strategy
from tosaspv.ir import Array, Graph, GraphError, Input, Node, TensorType
from tosaspv.ir.mapping import map_nodes
from tosaspv.ops.reference import evaluate
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.program.plan import Plan

Measure: TypeAlias = Callable[[Plan, Sequence[Array]], tuple[float, Sequence[Array]]]
"""Runs a plan on inputs, and gives its seconds and its outputs."""

_MOST_TIMED = 8


def fastest(device: DeviceProfile, measure: Measure, store: Cache) -> Chooser:
    def choose(problem: Problem, origin: Sequence[Node], layout: Hashable = None) -> Choice:
        offered = candidates(problem, device, layout)
        winner = None
        if len(offered) > 1:
            winner = store.get(
                (problem, layout), lambda: _race(offered, problem, origin, device, measure)
            )
        if winner is None:
            return cheapest(device)(problem, origin, layout)
        return Choice(offered[winner], "the fastest of those timed on this device")

    return choose


def _race(
    offered: Sequence[Strategy[Any]],
    problem: Problem,
    origin: Sequence[Node],
    device: DeviceProfile,
    measure: Measure,
) -> int | None:
    """The winner's place among the candidates, or None if none could be checked."""
    graph = _alone(origin)
    random = np.random.default_rng(0)
    inputs = [_random_array(value.type, random) for value in graph.inputs]
    try:
        [expected] = evaluate(graph, inputs)
    except GraphError:  # Random data can break a condition, such as an index's range.
        return None
    times = {}
    for strategy in _worth_timing(offered):
        plan = plan_with(graph, device, forcing(strategy, problem, device))
        seconds, [found] = measure(plan, inputs)
        if _agrees(found, expected, graph):
            times[offered.index(strategy)] = seconds
        else:
            logging.getLogger("tosaspv").warning(
                "the kernel %s gave a wrong result on this device, and is not used", strategy
            )
    return min(times, key=times.__getitem__, default=None)


def _worth_timing(offered: Sequence[Strategy[Any]]) -> list[Strategy[Any]]:
    """The cheapest candidate of each strategy, and then the cheapest of the others."""
    leaders: dict[type, Strategy[Any]] = {}
    for candidate in offered:
        leaders.setdefault(type(candidate), candidate)
    return [*dict.fromkeys([*leaders.values(), *offered])][:_MOST_TIMED]


def _alone(nodes: Sequence[Node]) -> Graph:
    """The last of `nodes`, with an input for each tensor that they take from others.

    Weights that are computed from constants stay so, since the problem depends on that.
    """
    contents = Contents()
    outside = dict.fromkeys(
        value
        for node in nodes
        for value in node.inputs
        if value.known is None and value.producer not in nodes and not contents.of(value)
    )
    inputs = [Input(value.type, f"operand_{number}") for number, value in enumerate(outside)]
    mapped = map_nodes(nodes, replaced=dict(zip(outside, inputs, strict=True)))
    return Graph(inputs, mapped[nodes[-1].output])


def _random_array(type: TensorType, random: np.random.Generator) -> Array:
    numbers = random.standard_normal(type.shape, np.float32)
    if type.dtype.is_integer:
        numbers = np.clip(numbers * 32, *type.dtype.range)
    return np.asarray(numbers).astype(type.dtype.numpy)


def _agrees(found: Array, expected: Array, graph: Graph) -> bool:
    """Integers are exact. Floats have half the digits of the graph's narrowest, or better."""
    types = [v.dtype for node in graph.nodes for v in node.outputs if v.dtype.is_float]
    if not types:
        return bool(np.array_equal(found, expected))
    share = max(math.sqrt(ml_dtypes.finfo(dtype.numpy).eps) for dtype in types)
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return bool(np.allclose(found, expected, rtol=0, atol=share * largest, equal_nan=True))
