from collections.abc import Sequence

from tosaspv.ir import Graph, Node
from tosaspv.ir.errors import raise_if_any
from tosaspv.ops.checker import faults_of
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.target import Target


class Legality:
    def __init__(self, graph: Graph, target: Target | None) -> None:
        self._target = target

    def admit(self, replaced: Node, new_nodes: Sequence[Node]) -> None:
        for node in new_nodes:
            if operator_of(node).is_tosa:
                raise_if_any(faults_of(node, self._target))
