"""The strings of a module's stamp, for a format that is not SPIR-V."""

from tosaspv.ir import Graph, Node
from tosaspv.ops.families.layout import identity
from tosaspv.serializer.stamp import requirement_strings, stamp_strings


def instructions_of(graph: Graph) -> list[Node]:
    """The nodes by whose positions requirements go. As in a module, an IDENTITY has none."""
    return [node for node in graph.nodes if node.op is not identity]


def graph_strings(graph: Graph) -> list[str]:
    return [*stamp_strings(graph.interface), *requirement_strings(instructions_of(graph))]
