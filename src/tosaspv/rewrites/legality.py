"""The one place that keeps a rewrite from making a graph illegal, or too large."""

from collections.abc import Sequence
from functools import cached_property

from tosaspv.ir import Fault, Graph, GraphError, Node
from tosaspv.ir.errors import raise_if_any
from tosaspv.ops.checker import check, faults_of
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.target import PROFILES, Target

_ANYTHING = Target(level="none")


def is_tosa(node: Node) -> bool:
    return operator_of(node).is_tosa


def is_lowering(replaced: Node) -> bool:
    """Whether a rewrite of this node may be one that turns other operations into TOSA."""
    producers = filter(None, (value.producer for value in replaced.inputs))
    return not all(map(is_tosa, (replaced, *producers)))


class Legality:
    """New nodes must suit the target. With none, they may need only what `graph` needs already."""

    def __init__(self, graph: Graph, target: Target | None) -> None:
        self._graph = graph
        self._target = target

    def require(self, replaced: Node, new_nodes: Sequence[Node]) -> None:
        lowering = is_lowering(replaced)
        for node in new_nodes:
            if not (lowering or is_tosa(node)):
                raise GraphError(Fault("unsupported", "it is not TOSA", node.op.name))
            # Operations outside TOSA have said nothing yet about what the graph needs.
            for target in [self._target or _ANYTHING] if lowering else self._targets:
                raise_if_any(faults_of(node, target))

    @cached_property
    def _targets(self) -> list[Target]:
        if self._target:
            return [self._target]
        profiles, extensions, level, rank = check(self._graph, _ANYTHING).requirements
        choices = [profiles] if profiles else [(either,) for either in PROFILES]
        return [Target(choice, extensions, level, max(rank, 1)) for choice in choices]
