"""Has a preparation store its result as an anchor wants it, and not leave it a view to read.

Dequantized weights are then read in vectors by any tile. It costs no memory if nothing else needs
the tensor behind the view.
"""

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.kernel.elements import POINTWISE
from tosaspv.codegen.kernel.tensor_access import users_in
from tosaspv.ir import Graph, Value

_VIEWS = (ops.reshape, ops.transpose, ops.pad)


def with_prepared_views_stored(graph: Graph) -> Graph:
    """The graph for fusion, in which those views are outputs too."""
    users = users_in(graph)
    varying: set[Value] = {*graph.inputs}
    views: set[Value] = set()
    stored: list[Value] = []
    for node in graph.nodes:
        if node.op is steps.anchor:
            stored += [value for value in node.inputs if value in views]
        if not varying.isdisjoint(node.inputs):
            varying.update(node.outputs)
        elif node.op in _VIEWS and len(users[source := node.inputs[0]]) == 1:
            is_computed = source.producer and source.producer.op in POINTWISE
            if is_computed or source in views:
                views.add(node.output)
    return Graph.bare(graph.inputs, [*graph.outputs.values(), *stored]) if stored else graph
