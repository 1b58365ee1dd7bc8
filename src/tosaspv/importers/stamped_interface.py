"""What tosaspv keeps of a graph in a `.tosa` or in MLIR, in the strings that a module has."""

from collections.abc import Iterable, Sequence

from tosaspv.ir import Graph, InterfaceTensor, Value
from tosaspv.ir.input_shapes import Declared
from tosaspv.ir.mapping import map_graph
from tosaspv.ir.resizable import resizable_like
from tosaspv.serializer.assembling import ModuleTensor, Parts, graph_from
from tosaspv.serializer.carried_strings import instructions_of
from tosaspv.serializer.stamp import Stamp


def with_stamp(graph: Graph, strings: Sequence[str], file: str) -> Graph:
    """Its tensors keep their names and their bindings."""
    stamp = Stamp()
    for text in strings:
        stamp.read(text, file)
    nodes = instructions_of(graph)
    sources = {node: stamp.source_of(at, node.op.name) for at, node in enumerate(nodes)}
    located = graph
    if any(sources.values()):
        located = map_graph(
            graph, lambda node, new: node.with_inputs(new, sources.get(node)).outputs
        )
    inputs = _tensors(stamp, "input", graph.interface.inputs, located.inputs)
    outputs = _tensors(stamp, "output", graph.interface.outputs, located.outputs.values())
    stamped = graph_from(Parts(graph.name, inputs, outputs, located.nodes, graph.origin))
    return resizable_like(graph, stamped, lambda resized: resized)


def _tensors(
    stamp: Stamp, role: str, records: Sequence[InterfaceTensor], values: Iterable[Value]
) -> list[ModuleTensor]:
    tensors = []
    for position, (own, value) in enumerate(zip(records, values, strict=True)):
        record = stamp.record(role, position, own.name, Declared(*value.type))
        tensors.append(ModuleTensor(record._replace(binding=own.binding), value))
    return tensors
