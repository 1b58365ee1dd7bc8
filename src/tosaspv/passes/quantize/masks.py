"""Tells masks from data.

A mask is a huge negative number that only has to lose: to vanish in a softmax, or in a maximum.
It may saturate, and a scale that held it would leave nothing of the data.
"""

from collections.abc import Iterable, Mapping

from tosaspv import ops
from tosaspv.ir import Graph, Node, Value
from tosaspv.ops.declaration import multiply_adds, operator_of
from tosaspv.ops.traits import Trait
from tosaspv.passes.quantize.calibration import Range

_MASKS_FROM = -1e5
_FAR_BELOW = 2**16
LEAST_MASK = 2048
"""Exponents keep room for this, so that masks work even if no sample had one."""


def exponents(graph: Graph) -> set[Value]:
    """The tensors that reach an EXP through sums, choices and constant factors."""
    found: set[Value] = set()
    for node in reversed(graph.nodes):
        is_scaled = node.op is ops.mul and any(value.known is not None for value in node.inputs[:2])
        passes = node.op in (ops.add, ops.sub, ops.select, ops.maximum, ops.minimum, ops.clamp)
        passes = passes or is_scaled or operator_of(node).has(Trait.MOVES_DATA)
        if node.op is ops.exp or (passes and node.output in found):
            found.update(value for value in node.inputs if value.dtype.is_float)
    return found


def sources(graph: Graph) -> set[Value]:
    """The tensors that reach an EXP or a maximum with no layer on the way, as a mask does."""
    found: set[Value] = set()
    for node in reversed(graph.nodes):
        is_layer = multiply_adds(node) or node.op is ops.gather
        if node.op in (ops.exp, ops.reduce_max) or (node.output in found and not is_layer):
            found.update(node.inputs)
    return found


def without_masks(graph: Graph, ranges: Mapping[Value, Range]) -> dict[Value, Range]:
    """The ranges, with each mask brought as near to the data as still lets it lose."""
    in_exp = exponents(graph)
    return {value: _without_masks(found, value in in_exp) for value, found in ranges.items()}


def _without_masks(found: Range, is_exponent: bool) -> Range:
    low, high = (found.low, found.high) if found.low <= found.high else (0, 0)
    is_low = found.has_minus_infinity or low <= _MASKS_FROM
    if is_exponent and (is_low or low == high == 0):
        return Range(-max(LEAST_MASK, 2 * abs(high) if high > -1e30 else 0), max(high, 0))
    if is_low and low < -_FAR_BELOW * high < 0:
        return Range(-16 * high, high)
    return Range(low, high)


def peaks(
    graph: Graph, ranges: Mapping[Value, Range], infinite: Iterable[Node]
) -> dict[Value, float]:
    """The magnitude that each tensor should hold, given ranges that are without masks."""
    found = {value: each.peak for value, each in ranges.items()}
    for value in exponents(graph):
        if value.producer and value.producer.op in (ops.add, ops.sub, ops.select):
            found[value] = max(found[value], LEAST_MASK)
    found |= {node.output: max(found[node.output], LEAST_MASK) for node in infinite}
    return found


def infinite(graph: Graph, ranges: Mapping[Value, Range]) -> set[Node]:
    """The logarithms and reciprocals that made a mask, by being infinite at zero."""
    in_mask = sources(graph)
    candidates = (node for node in graph.nodes if node.op in (ops.log, ops.reciprocal))
    return {
        node for node in candidates if node.output in in_mask and ranges[node.inputs[0]].low == 0
    }
