"""Run a graph on the operators' numpy references."""

from collections.abc import Iterator, Sequence

from tosaspv.ir import Array, Graph, InputError, Node, Value
from tosaspv.ops.declaration import operator_of


def evaluate(graph: Graph, arrays: Sequence[Array]) -> list[Array]:
    """The outputs for the input `arrays`. They may be views of inputs or constants."""
    live = dict(zip(graph.inputs, arrays, strict=True))
    for _ in steps(graph, live):
        pass
    return [data_of(value, live) for value in graph.outputs.values()]


def steps(graph: Graph, live: dict[Value, Array]) -> Iterator[Node]:
    """Run node by node, yielding each while its operands and results are in `live`."""
    last_user = {value: node for node in graph.nodes for value in node.inputs}
    kept = set(graph.outputs.values())
    for node in graph.nodes:
        results = operator_of(node).evaluate(node, [data_of(value, live) for value in node.inputs])
        live.update(zip(node.outputs, results, strict=True))
        yield node
        for value in node.inputs:
            if last_user[value] is node and value not in kept:
                live.pop(value, None)


def data_of(value: Value, live: dict[Value, Array]) -> Array:
    return live[value] if value in live else constant_data(value)


def constant_data(value: Value) -> Array:
    """A module that was read without its constants can be checked, but not run."""
    if value.known is None:
        raise InputError(f"the data of constant {value.name or value.type} is missing")
    return value.known
