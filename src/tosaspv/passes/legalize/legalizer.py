"""Replaces each node that a target lacks, wholly or not at all."""

import contextlib
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from tosaspv import ops
from tosaspv.ir import Graph, GraphError, Input, Node, Value
from tosaspv.ir.mapping import map_graph, map_nodes
from tosaspv.ops.checker import faults_of
from tosaspv.ops.conditions import Undecided
from tosaspv.ops.declaration import located_at
from tosaspv.ops.target import Target
from tosaspv.passes.legalize import (
    element_types,
    from_tosa_1_1,
    int48,
    int_extensions,
    levels,
    pool_and_resize,
    ranks,
    uneven_strides,
)
from tosaspv.passes.legalize.legalization import Legalization
from tosaspv.passes.matching import made_by
from tosaspv.passes.worklist import new_nodes

# Ranks come last, so that what the others make of a node is reshaped once.
LEGALIZATIONS: tuple[Legalization, ...] = (
    *from_tosa_1_1.LEGALIZATIONS,
    *uneven_strides.LEGALIZATIONS,
    *int_extensions.LEGALIZATIONS,
    *int48.LEGALIZATIONS,
    *element_types.LEGALIZATIONS,
    *levels.LEGALIZATIONS,
    *pool_and_resize.LEGALIZATIONS,
    *ranks.LEGALIZATIONS,
)
_LACKS = frozenset({"exact-division", "level", "target", "type", "unsupported"})
"""The conditions that a node may break and still have a meaning."""


class Legalized(NamedTuple):
    """What became of one node of the graph."""

    node: Node
    values: Sequence[Value]
    applied: tuple[Legalization, ...]
    """The one that replaced the node, and then those that replaced its new nodes."""


class _NoEquivalent(Exception):
    """A new node cannot be legalized, so the replacement that made it is of no use."""


class Legalizer:
    def __init__(self, target: Target, exact: bool = False) -> None:
        self.legalized: list[Legalized] = []
        self._target = target
        self._chosen = [each for each in LEGALIZATIONS if not (exact and each.changes_rounding)]
        self._finished: set[Node] = set()
        self._under_way: set[Hashable] = set()
        """The kinds of node being replaced. To meet one again is to go round in a circle."""

    def run(self, graph: Graph) -> Graph:
        """What has no equivalent stays as it is, for the checker to list."""
        result = map_graph(graph, self._convert)
        return result if self.legalized else graph

    def can_legalize(self, node: Node) -> bool:
        """Whether the target has the node or an equivalent, once its operands are legalized."""
        operands = [Input(value.type) if value.producer else value for value in node.inputs]
        return self._replacement(node.with_inputs(operands)) is not None

    def _convert(self, node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        node = _on_operands(node, operands)
        with located_at(node.location):
            found = self._replacement(node)
        if found is None or not found.applied:
            self._finished.add(node)
            return node.outputs
        self.legalized.append(found)
        return found.values

    def _replacement(self, node: Node) -> Legalized | None:
        broken = {fault.rule for fault in faults_of(node, self._target)}
        if not broken or (broken <= {"level", "target"} and self._is_border(node)):
            return Legalized(node, node.outputs, ())
        types = tuple(value.type for value in (*node.inputs, *node.outputs))
        problem = node.op, types, tuple(node.attributes.values())
        if not broken <= _LACKS or problem in self._under_way:
            return None
        if "exact-division" in broken and node.op not in uneven_strides.SLIDING:
            return None
        self._under_way.add(problem)
        try:
            return self._first_that_applies(node)
        finally:
            self._under_way.remove(problem)

    def _is_border(self, node: Node) -> bool:
        """Whether this is a RESHAPE to too high a rank, or from one that nothing can remove.

        Legalized users look through the first kind. The second is for the checker to report.
        """
        if node.op is not ops.reshape:
            return False
        source, most = node.inputs[0], self._target.max_rank
        is_stuck = source.known is None and not made_by(source, ops.reshape)
        return node.output.rank > most or (source.rank > most and is_stuck)

    def _first_that_applies(self, node: Node) -> Legalized | None:
        for each in self._chosen:
            if node.op in each.operators:
                with contextlib.suppress(GraphError, Undecided, _NoEquivalent):
                    return self._apply(each, node)
        return None

    def _apply(self, legalization: Legalization, node: Node) -> Legalized:
        replacement = legalization.function(node, self._target)
        values = [replacement] if isinstance(replacement, Value) else replacement or []
        if [value.type for value in values] != [output.type for output in node.outputs]:
            raise _NoEquivalent
        made = new_nodes(values, self._finished)
        for old, new in zip(node.outputs, values, strict=True):
            if new.producer and new.producer not in self._finished:
                new.name = old.name
        applied = [legalization]

        def legalize_in_turn(new: Node, operands: Sequence[Value]) -> Sequence[Value]:
            found = self._replacement(_on_operands(new, operands))
            if found is None:
                raise _NoEquivalent
            if not found.applied:
                self._finished.add(found.node)
            applied.extend(found.applied)
            return found.values

        mapped = map_nodes(made, legalize_in_turn)
        return Legalized(node, [mapped.get(value, value) for value in values], tuple(applied))


def _on_operands(node: Node, operands: Sequence[Value]) -> Node:
    return node if tuple(operands) == node.inputs else node.with_inputs(operands)
