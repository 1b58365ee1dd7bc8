"""Rewrites TOSA as the steps that have kernels, and packs weights as those kernels read them."""

from tosaspv.ir import Graph, Node, Value
from tosaspv.lowering.expansion import others, products, reductions
from tosaspv.lowering.expansion.builder import EXPANSIONS, Builder, Chooser
from tosaspv.ops.declaration import arguments_of

__all__ = ["expand", "others", "products", "reductions"]


def expand(graph: Graph, choose: Chooser) -> tuple[Graph, dict[Node, Node]]:
    """The graph of steps, and the TOSA node that each of its nodes stands for."""
    origins: dict[Node, Node] = {}
    replaced: dict[Value, Value] = {}
    for original in graph.nodes:
        node = original.with_inputs([replaced.get(value, value) for value in original.inputs])
        results: tuple[Value, ...] = node.outputs
        origins[node] = original
        if node.op in EXPANSIONS:
            builder = Builder(original, origins, choose)
            made = EXPANSIONS[node.op](
                arguments_of(node) | {"build": builder, "node": node, "output": node.output.type}
            )
            results = made if isinstance(made, tuple) else (made,)
        replaced.update(zip(original.outputs, results, strict=True))
    return graph.with_outputs(replaced.get(v, v) for v in graph.outputs.values()), origins
