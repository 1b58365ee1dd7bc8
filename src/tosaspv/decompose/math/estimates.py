"""Cheap forms of arithmetic that may miss in the last places, and know their exact forms.

TOSA has no float division or square root, and its POW is approximate. A decomposition builds the
cheap form and marks it here. `exactness` then refines those whose last place matters.
"""

from collections.abc import Callable, Sequence

from tosaspv import ops
from tosaspv.ir import Graph, Node, Value
from tosaspv.ir.mapping import copied, map_graph
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.traits import Trait

_LEAST_NORMAL = 2.0**-126


class Estimate(Node):
    """A TOSA node like any other, whose result `refine(*operands)` gives more precisely.

    A copy of it is a plain node.
    """

    __slots__ = ("is_worth_returning", "operands", "refine")

    def __init__(
        self,
        node: Node,
        refine: Callable[..., Value],
        operands: Sequence[Value],
        is_worth_returning: bool,
    ) -> None:
        super().__init__(node.op, node.inputs, node.attributes, [node.output.type], node.location)
        self.refine = refine
        self.operands = operands
        self.is_worth_returning = is_worth_returning


def estimated(
    estimate: Value, refine: Callable[..., Value], *operands: Value, is_worth_returning: bool = True
) -> Value:
    """`estimate`, an f32 result that was computed from `operands`, marked as an `Estimate`.

    `refine` may give NaN or zero where the estimate is right, as for infinite operands. Unless it
    `is_worth_returning`, the refinement is too dear to make only because the graph returns it.
    """
    assert estimate.producer is not None
    return Estimate(estimate.producer, refine, operands, is_worth_returning).output


def preferred(refined: Value, estimate: Value) -> Value:
    """`refined`, unless it is NaN, zero or subnormal. Zeros so keep the estimate's sign."""
    chosen: Value = ops.select(
        ops.greater_equal(ops.abs(refined), _LEAST_NORMAL), refined, estimate
    )
    return chosen


def without_refinements(graph: Graph) -> Graph:
    """Undoes `preferred`, also after folding. A refinement means nothing in a narrower type."""

    def convert(node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        return [operands[2]] if _is_preference(node) else copied(node, operands)

    return map_graph(graph, convert) if any(map(_is_preference, graph.nodes)) else graph


def _is_preference(node: Node) -> bool:
    if node.op is not ops.select or node.inputs[2].type != node.output.type:
        return False
    test = viewed(node.inputs[0]).producer
    if test is None or test.op is not ops.greater_equal or node.inputs[2].known is not None:
        return False
    size, bound = viewed(test.inputs[0]).producer, test.inputs[1].known
    is_bounded = bound is not None and bound.size == 1 and bound.item() == _LEAST_NORMAL
    return is_bounded and size is not None and size.op is ops.abs


def viewed(value: Value) -> Value:
    """What `value` is a view of, perhaps of a part."""
    while (node := value.producer) and operator_of(node).has(Trait.VIEW):
        value = node.inputs[0]
    return value
