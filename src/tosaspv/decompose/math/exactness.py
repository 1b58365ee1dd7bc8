"""Decides which estimates must be exact, and refines them.

An error in the last place becomes a wrong answer where a value is rounded, compared or ranked. So
the need for exactness starts at those operators and at the graph's outputs, and goes back through
whatever would keep an exact value exact.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.decompose.math.division import LARGEST_INVERTIBLE, nearest_quotient, unflushed_quotient
from tosaspv.decompose.math.estimates import Estimate, preferred, viewed
from tosaspv.decompose.operands import single
from tosaspv.ir import DType, Graph, Node, Value
from tosaspv.ir.mapping import copied
from tosaspv.ir.resizable import resizable_like
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.declaration import located_at, operator_of
from tosaspv.ops.numerics import is_whole
from tosaspv.ops.traits import Trait

_COMPARISONS = (ops.equal, ops.greater, ops.greater_equal)
_APPROXIMATE = (
    *(ops.exp, ops.erf, ops.sigmoid, ops.tanh, ops.sin, ops.cos),
    *(ops.reciprocal, ops.rsqrt, ops.pow, ops.fft2d, ops.rfft2d),
)
_SINGULAR_AT_ZERO = (ops.log, ops.pow, ops.reciprocal, ops.rsqrt)
_GREATEST_EPSILON = 0.01
_INSPECTED_WEIGHTS = 256


def with_exact_arithmetic(graph: Graph) -> Graph:
    """The graph with each `Estimate` refined whose last place can change an answer."""
    has_estimates = any(isinstance(node, Estimate) for node in graph.nodes)
    needed = _needed(graph) if has_estimates else {}
    if not needed:
        return resizable_like(graph, graph, with_exact_arithmetic)
    mapped: dict[Value, Value] = {}
    for node in graph.nodes:
        results = copied(node, [mapped.get(value, value) for value in node.inputs])
        if isinstance(node, Estimate) and node in needed:
            with located_at(node.location):
                refined = needed[node](*(mapped.get(value, value) for value in node.operands))
                exact = preferred(refined, results[0])
            exact.name, results[0].name = node.output.name, ""
            results = [exact]
        mapped.update(zip(node.outputs, results, strict=True))
    exact_graph = graph.with_outputs(mapped.get(value, value) for value in graph.outputs.values())
    return resizable_like(graph, exact_graph, with_exact_arithmetic)


class _Statistic(NamedTuple):
    """A value on the way to the divisor of a normalization or a softmax."""

    degree: float
    """2 for a variance, 1 for a norm or a sum of exponentials, and -1 for the inverse of those."""
    is_summed: bool = False
    is_inexact: bool = False
    """An exponential or an added epsilon has left no exact quotient to find."""


def _needed(graph: Graph) -> dict[Node, Callable[..., Value]]:
    """How to refine each estimate that needs it."""
    statistics = _statistics(graph.nodes)
    decisive = _cancelling_terms(graph.nodes, statistics)
    needed = _swept(graph, statistics, decisive)
    pairs = zip(graph.inputs, graph.interface.inputs, strict=True)
    feeders = {value: graph.outputs[each.state.output] for value, each in pairs if each.state}
    if decisive.isdisjoint(feeders):
        return needed
    # The next run decides on what this one leaves, and one state may pass it on to another.
    return _swept(graph, statistics, decisive | {*feeders.values()})


def _cancelling_terms(nodes: Sequence[Node], statistics: Mapping[Value, _Statistic]) -> set[Value]:
    """Those of differences that must not miss 0: the root of 3 - 21 / 7 would be NaN."""
    guarded, terms = set[Value](), set[Value]()
    for node in reversed(nodes):
        if node.op in _SINGULAR_AT_ZERO:
            guarded.add(node.inputs[0])
        elif node.output in guarded and node.output not in statistics:
            adds_negative = node.op is ops.add and any((single(x) or 0) < 0 for x in node.inputs)
            if node.op is ops.sub or adds_negative:
                terms.update(node.inputs)
            elif _copies(node):
                guarded.update(node.inputs)
    return terms


def _swept(
    graph: Graph, statistics: Mapping[Value, _Statistic], decisive: set[Value]
) -> dict[Node, Callable[..., Value]]:
    """This adds to `decisive` each value that reaches a decision."""
    returned = set(graph.outputs.values())
    needed: dict[Node, Callable[..., Value]] = {}
    for node in reversed(graph.nodes):
        divisor = _normalizing_divisor(node, statistics)
        if _is_decision(node, statistics):
            decisive.update(node.inputs)
        elif node.output in decisive and not (divisor and divisor.is_inexact):
            if isinstance(node, Estimate):
                needed[node] = node.refine
                decisive.update(node.operands)
            elif _keeps_exact(node):
                decisive.update(node.inputs)
        if node.output in returned and not divisor:
            if isinstance(node, Estimate) and node.is_worth_returning:
                needed[node] = node.refine
                returned.update(node.operands)
            elif _copies(node):
                returned.update(node.inputs)
        if not divisor and _may_flush(node):
            needed.setdefault(node, unflushed_quotient)
    return needed


def _may_flush(node: Node) -> bool:
    """Whether it is a quotient whose divisor may be too large to have a normal reciprocal."""
    if not isinstance(node, Estimate) or node.refine is not nearest_quotient:
        return False
    divisor = viewed(node.operands[1])
    if divisor.known is not None:
        return bool((np.abs(without_repeats(divisor.known)) > LARGEST_INVERTIBLE).any())
    maker = divisor.producer
    return maker is None or maker.op is not ops.cast or maker.inputs[0].dtype is DType.BF16


def _is_decision(node: Node, statistics: Mapping[Value, _Statistic]) -> bool:
    """Whether the result jumps as a float operand changes."""
    if not node.inputs or not node.inputs[0].dtype.is_float:
        return False
    if node.op not in _COMPARISONS:
        is_to_integers = node.op is ops.cast and not node.output.dtype.is_float
        return is_to_integers or node.op in (ops.floor, ops.ceil, ops.argmax)
    # An estimate is NaN or infinite where the exact value is, and a norm is 0 where it is.
    left, right = node.inputs
    numbers = single(left), single(right)
    norm = statistics.get(left)
    is_guard = numbers[1] == 0 and norm is not None and norm.is_summed and norm.degree == 1
    return not (left is right or np.inf in numbers or -np.inf in numbers or is_guard)


def _copies(node: Node) -> bool:
    """Whether each element of the result is one of an operand, but for its sign or type."""
    operator = operator_of(node)
    is_choice = operator.has(Trait.MOVES_DATA) or operator.has(Trait.CHOOSES)
    is_copy = is_choice or node.op in (ops.cast, ops.clamp, ops.abs, ops.negate)
    return is_copy and node.output.dtype.is_float


def _keeps_exact(node: Node) -> bool:
    if node.op is ops.matmul or operator_of(node).has(Trait.CONVOLVES):
        return not any(map(_is_trained, node.inputs[:2]))
    return node.output.dtype.is_float and node.op not in _APPROXIMATE


def _is_trained(factor: Value) -> bool:
    """Sums of products with such weights round at every step, in an order that is not fixed."""
    factor = viewed(factor)
    if (widening := factor.producer) and widening.op is ops.cast:
        factor = viewed(widening.inputs[0])
    if factor.known is None or not factor.dtype.is_float:
        return False
    # Halves, quarters and so on are exact too.
    return not is_whole(factor.known.flat[:_INSPECTED_WEIGHTS].astype(np.float32) * 16)


def _normalizing_divisor(node: Node, statistics: Mapping[Value, _Statistic]) -> _Statistic | None:
    factors = _among(node.inputs, statistics) if node.op is ops.mul else []
    return next((each for each in factors if each.is_summed and each.degree == -1), None)


def _among(values: Sequence[Value], statistics: Mapping[Value, _Statistic]) -> list[_Statistic]:
    return [statistics[value] for value in values if value in statistics]


def _statistics(nodes: Iterable[Node]) -> dict[Value, _Statistic]:
    found: dict[Value, _Statistic] = {}
    for node in nodes:
        if node.output.dtype.is_float and (statistic := _statistic(node, found)):
            found[node.output] = statistic
    return found


def _statistic(node: Node, found: Mapping[Value, _Statistic]) -> _Statistic | None:
    if node.op is ops.mul and node.inputs[0] is node.inputs[1]:
        return _Statistic(2)
    source = next(iter(_among(node.inputs, found)), None)
    if node.op is ops.exp or (node.op is ops.abs and not (source and source.is_summed)):
        return _Statistic(1, is_inexact=node.op is ops.exp)
    if source is None:
        return None
    if node.op is ops.reduce_sum:
        return source._replace(is_summed=True)
    if node.op in (ops.rsqrt, ops.reciprocal):
        exponent = -0.5 if node.op is ops.rsqrt else -1
        return source._replace(degree=source.degree * exponent) if source.is_summed else None
    if node.op is ops.mul:
        # A sum may be scaled, and its terms may be masked.
        is_scaled = any(value.known is not None for value in node.inputs[:2])
        is_masked = not any(each.is_summed for each in _among(node.inputs, found))
        return source if is_scaled or is_masked else None
    if node.op in (ops.add, ops.sub) and source.is_summed:
        has_epsilon = any(0 < (single(value) or 0) < _GREATEST_EPSILON for value in node.inputs)
        return source._replace(is_inexact=source.is_inexact or (has_epsilon and source.degree == 2))
    return source if _copies(node) else None
