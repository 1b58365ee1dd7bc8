"""Finds the operator at which two ways of running a graph part."""

import bisect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tosaspv.inspect.difference import Difference, differences
from tosaspv.ir import Array, Constant, Graph, Input, Node, Value
from tosaspv.ir.mapping import map_nodes
from tosaspv.ir.nodes import nodes_behind

Arrays: TypeAlias = Mapping[str, Array]
Runner: TypeAlias = Callable[[Graph, Arrays], Arrays]
"""One way to run any graph: a backend, with or without folding."""


class Trial(NamedTuple):
    """A graph that has been run both ways."""

    graph: Graph
    inputs: Arrays
    expected: Arrays
    differences: dict[str, Difference]

    @property
    def diverges(self) -> bool:
        return any(difference.wrong for difference in self.differences.values())


class Divergence(NamedTuple):
    position: int
    """Of `node` in the graph's nodes."""
    node: Node
    difference: Difference


@dataclass(frozen=True)
class Comparison:
    subject: Runner
    reference: Runner
    tolerance: float | None = None

    def trial(self, graph: Graph, inputs: Arrays) -> Trial:
        expected = self.reference(graph, inputs)
        found = self.subject(graph, inputs)
        return Trial(graph, inputs, expected, differences(graph, found, expected, self.tolerance))

    def first_divergence(self, whole: Trial) -> Divergence | None:
        """The node up to which the runs agree and after which they do not, if a node is to blame.

        This bisects on how many nodes are run. Returning every result from one run would be
        quicker, but would undo the fusion and the rewrites whose faults it is looking for.
        """
        graph = whole.graph
        trials: dict[int, Trial] = {}

        def diverges_after(position: int) -> bool:
            trials[position] = self.trial(_prefix(graph, position + 1), whole.inputs)
            return trials[position].diverges

        position = bisect.bisect_left(range(len(graph.nodes)), True, key=diverges_after)
        if position == len(graph.nodes):
            return None
        worst = max(trials[position].differences.values(), key=lambda found: found.wrong)
        return Divergence(position, graph.nodes[position], worst)

    def isolate(self, whole: Trial, position: int) -> Trial:
        """A small part of the graph that ends with the node at `position`, and still diverges.

        That is the node alone, unless it takes fusion, a rewrite or gathered error to show.
        """
        count = 1
        while True:
            start = max(0, position + 1 - count)
            part, sources = _part(whole.graph, start, position + 1)
            inputs: Arrays = {}
            if sources:
                inputs = self.reference(_returning(whole.graph, sources), whole.inputs)
            trial = self.trial(part, inputs)
            if trial.diverges or start == 0:
                return trial
            count *= 2


def _prefix(graph: Graph, count: int) -> Graph:
    """The first `count` nodes, returning whatever the rest of the graph needs of them."""
    needed = {value for node in graph.nodes[count:] for value in node.inputs}
    needed.update(graph.outputs.values())
    results = (output for node in graph.nodes[:count] for output in node.outputs)
    return _returning(graph, [result for result in results if result in needed])


def _returning(graph: Graph, values: list[Value] | dict[str, Value]) -> Graph:
    """It takes the inputs that `graph` takes, and gives `values` in their own types."""
    part = Graph.bare(graph.inputs, values, graph.name)
    return part.with_interface(
        part.interface._replace(inputs=graph.interface.without_state().inputs)
    )


def _part(graph: Graph, start: int, stop: int) -> tuple[Graph, dict[str, Value]]:
    """What the last of these nodes needs of them, and the values that its inputs stand for."""
    nodes = graph.nodes[start:stop]
    made = {output for node in nodes for output in node.outputs}
    operands = dict.fromkeys(value for node in nodes for value in node.inputs)
    outside = [value for value in operands if not (value in made or isinstance(value, Constant))]
    sources: dict[Value, Value] = {
        Input(value.type, f"input_{number}"): value for number, value in enumerate(outside)
    }
    copies = map_nodes(nodes, replaced=dict(zip(outside, sources, strict=True)))
    outputs = [copies[output] for output in graph.nodes[stop - 1].outputs]
    used = {value for node in nodes_behind(outputs) for value in node.inputs}
    inputs = [value for value in sources if value in used]
    return Graph(inputs, outputs), {value.name: sources[value] for value in inputs}
