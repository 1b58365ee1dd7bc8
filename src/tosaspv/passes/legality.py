"""The one place that keeps a rewrite from making a graph illegal."""

from collections.abc import Sequence
from functools import cached_property

from tosaspv.ir import Fault, Graph, GraphError, Node
from tosaspv.ops.checker import check, faults_of
from tosaspv.ops.conditions import Undecided
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.opaque import is_opaque
from tosaspv.ops.target import PROFILES, Target
from tosaspv.support.errors import raise_if_any

_ANYTHING = Target(level="none")


def is_tosa(node: Node) -> bool:
    """An opaque step counts, since it stays as it is beside the TOSA."""
    return operator_of(node).is_tosa or is_opaque(node)


def is_translation(replaced: Node) -> bool:
    """Whether a rewrite of this node may be one that turns other operations into TOSA."""
    producers = filter(None, (value.producer for value in replaced.inputs))
    return not all(map(is_tosa, (replaced, *producers)))


class Legality:
    """New nodes must suit the target, or else have an equivalent that does.

    With no target, they may need no extension, level or rank beyond `graph`'s. They may need the
    other profile, or a SLICE of i8 could never move ahead of a CAST to f32.
    """

    def __init__(self, graph: Graph, target: Target | None, exact: bool) -> None:
        self._graph = graph
        self._target = target
        self._exact = exact

    def require(self, replaced: Node, new_nodes: Sequence[Node]) -> None:
        translating = is_translation(replaced)
        for node in new_nodes:
            if not (translating or is_tosa(node)):
                raise GraphError(Fault("unsupported", "it is not TOSA", node.op.name))
            if self._target:
                self._require_for_target(self._target, replaced, node)
            elif translating:
                raise_if_any(faults_of(node, _ANYTHING))
            elif faults_of(node, self._least_target):
                raise_if_any(faults_of(node, _ANYTHING))
                if not self._is_all_tosa:
                    raise Undecided  # What the graph needs is known once it is all TOSA.
                message = "with no target given, it may not need a new extension, level or rank"
                raise GraphError(Fault("target", message, node.op.name))

    def _require_for_target(self, target: Target, replaced: Node, node: Node) -> None:
        """A node that the target has is never traded for one that needs legalizing."""
        if not (faults := faults_of(node, target)):
            return
        from tosaspv.passes.legalize.legalizer import Legalizer

        may_lack = is_translation(replaced) or faults_of(replaced, target)
        if not (may_lack and Legalizer(target, self._exact).can_legalize(node)):
            raise GraphError(*faults)

    @cached_property
    def _is_all_tosa(self) -> bool:
        return all(map(is_tosa, self._graph.nodes))

    @cached_property
    def _least_target(self) -> Target:
        needs = check(self._graph, _ANYTHING).requirements
        return Target(PROFILES, needs.extensions, needs.level, max(needs.max_rank, 1))
