"""An interface in NHWC for a model from a framework that has NCHW, as images and TOSA have."""

from collections.abc import Collection, Iterable

from tosaspv import ops
from tosaspv.ir import Graph, Input, InputError, Node, TensorType, Value
from tosaspv.ir.mapping import map_nodes
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.traits import Trait

_TO_NHWC = (0, 2, 3, 1)
_TO_NCHW = (0, 3, 1, 2)


def with_channels_last(graph: Graph, names: Collection[str]) -> Graph:
    """The named NCHW tensors become NHWC. Folding then cancels the TRANSPOSEs that this adds.

    Naming one end of a state turns both.
    """
    interface = [*((value.name, value) for value in graph.inputs), *graph.outputs.items()]
    images = [name for name, value in interface if value.rank == len(_TO_NHWC)]
    for name in names:
        if name not in images:
            listing = ", ".join(map(repr, images)) or "none"
            raise InputError(f"{name!r} is not an input or output of rank 4; those are {listing}")
    taken, given = set(names), set(names)
    for output, input in graph.interface.state.items():
        if output in names or input in names:
            taken.add(input)
            given.add(output)
    turned: dict[Value, Value] = {
        value: Input(TensorType(value.dtype, tuple(value.shape[a] for a in _TO_NHWC)), value.name)
        for value in graph.inputs
        if value.name in taken
    }
    restored = {value: ops.transpose(image, _TO_NCHW) for value, image in turned.items()}
    mapped = map_nodes(graph.nodes, replaced=restored)
    outputs = {name: mapped.get(value, value) for name, value in graph.outputs.items()}
    outputs |= {name: ops.transpose(outputs[name], _TO_NHWC) for name in outputs.keys() & given}
    inputs = [turned.get(value, value) for value in graph.inputs]
    first = {
        record.name: record.state.first.reshape(value.shape).transpose(_TO_NHWC)
        for value, record in zip(graph.inputs, graph.interface.inputs, strict=True)
        if value in turned and record.state and record.state.first is not None
    }
    result = Graph(inputs, outputs, graph.name, graph.origin, graph.interface)
    return result.with_state(graph.interface.state, first)


def transposed_at_the_boundary(graph: Graph) -> list[str]:
    """The inputs that a folded graph turns from NCHW, and the outputs that it turns to it."""
    before = _joined_to(_transposes(graph, _TO_NHWC), reversed(graph.nodes), is_backward=True)
    after = _joined_to(_transposes(graph, _TO_NCHW), graph.nodes, is_backward=False)
    inputs = [value.name for value in graph.inputs if value in before]
    return inputs + [name for name, value in graph.outputs.items() if value in after]


def _transposes(graph: Graph, perms: tuple[int, ...]) -> set[Node]:
    return {n for n in graph.nodes if n.op is ops.transpose and n.attributes["perms"] == perms}


def _joined_to(transposes: set[Node], nodes: Iterable[Node], *, is_backward: bool) -> set[Value]:
    """The images on one side of the TRANSPOSEs, with only operators that keep the axes between."""
    joined: set[Value] = set()
    for node in nodes:
        near, far = (node.outputs, node.inputs) if is_backward else (node.inputs, node.outputs)
        if node in transposes or (_keeps_axes(node) and not joined.isdisjoint(near)):
            joined.update(value for value in far if value.rank == len(_TO_NHWC))
    return joined


def _keeps_axes(node: Node) -> bool:
    is_elementwise = operator_of(node).has(Trait.ELEMENTWISE)
    return is_elementwise or node.op in (ops.pad, ops.slice, ops.concat)
