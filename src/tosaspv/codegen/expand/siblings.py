"""Makes one product of several that share their input, as attention's Q, K and V do.

Their weights are put side by side, and so are those of their followers, such as a bias. Each result
is then a SLICE, through which the next kernel reads.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from tosaspv import ops
from tosaspv.codegen.contents import Contents
from tosaspv.codegen.expand.expansions import Users
from tosaspv.codegen.kernel.storage import VECTOR_BYTES
from tosaspv.codegen.kernel.tensor_access import users_in
from tosaspv.codegen.step_builder import constant
from tosaspv.ir import Array, DType, Graph, Location, Node, Op, TensorType, Value
from tosaspv.ir.mapping import map_graph
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.traits import Trait

_COLUMN_AXES: dict[Op, dict[int, int]] = {
    ops.conv2d: {1: 0, 2: 0},
    ops.matmul: {1: -1},
    ops.add: {0: -1, 1: -1},
    ops.sub: {0: -1, 1: -1},
    ops.mul: {0: -1, 1: -1},
    ops.cast: {},
    ops.clamp: {},
    ops.rescale: {},
}
"""For each constant operand that may differ between siblings, the axis of its columns."""


def with_siblings_merged(graph: Graph, contents: Contents) -> Graph:
    users = users_in(graph)
    alike: defaultdict[Hashable, list[list[Node]]] = defaultdict(list)
    for node in graph.nodes:
        if chain := _chain_from(node, users):
            alike[node.inputs[0], *map(_likeness, chain)].append(chain)
    families = {chain[-1]: chains for chains in alike.values() if chains[1:] for chain in chains}
    inputs: dict[Node, Value] = {}
    slices: dict[Node, Value] = {}

    def convert(node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        if node.op in (ops.conv2d, ops.matmul):
            inputs[node] = operands[0]
        if node in families and node not in slices:
            chains = families[node]
            input = next(inputs[chain[0]] for chain in chains if chain[-1] is node)
            slices.update(_merged(chains, input, contents))
        return [slices[node]] if node in slices else node.with_inputs(operands).outputs

    return map_graph(graph, convert) if families else graph


def _chain_from(product: Node, users: Users) -> list[Node]:
    """A product and its followers, if they end in a RESHAPE, which could read a SLICE for free."""
    if product.op not in (ops.conv2d, ops.matmul) or product.inputs[0].known is not None:
        return []
    if (
        any(value.known is None for value in product.inputs[1:])
        or len(users[product.inputs[1]]) > 1
    ):
        return []
    chain = [product]
    while len(readers := users[chain[-1].output]) == 1 and (node := next(iter(readers))):
        if not _follows(node, chain[-1].output):
            break
        chain.append(node)
    result = chain[-1].output
    is_aligned = result.shape[-1] * result.dtype.numpy.itemsize % VECTOR_BYTES == 0
    is_reshaped = all(node and node.op is ops.reshape for node in users[result])
    return chain if is_aligned and is_reshaped else []


def _follows(node: Node, value: Value) -> bool:
    """Whether it works on each column apart, with constants that are the same for all rows."""
    others = [operand for operand in node.inputs if operand is not value]
    return (
        node.op in _COLUMN_AXES
        and operator_of(node).has(Trait.ELEMENTWISE)
        and node.output.shape == value.shape
        and len(others) == len(node.inputs) - 1
        and all(each.known is not None and each.type.size == each.shape[-1] for each in others)
        and not node.attributes.get("per_channel")
    )


def _likeness(node: Node) -> Hashable:
    """All that siblings must share. Their weights differ only in their number of columns."""
    operands: list[Hashable] = []
    for number, value in enumerate(node.inputs):
        if value.known is None:
            operands.append(None)
        elif (axis := _COLUMN_AXES[node.op].get(number)) is None:
            operands.append((value.type, value.known.tobytes()))
        else:
            operands.append((value.dtype, *np.delete(value.shape, axis).tolist()))
    return node.op, repr(node.attributes), *operands


def _merged(
    chains: Sequence[Sequence[Node]], input: Value, contents: Contents
) -> dict[Node, Value]:
    """What the last node of each chain gives."""
    widths, whole = [chain[0].output.shape[-1] for chain in chains], input
    for nodes in zip(*chains, strict=True):
        first, operands = nodes[0], []
        for number, value in enumerate(first.inputs):
            if value.known is None:
                operands.append(whole)
            elif (axis := _COLUMN_AXES[first.op].get(number)) is None:
                operands.append(value)
            else:
                parts = [node.inputs[number] for node in nodes]
                operands.append(_side_by_side(parts, widths, axis % value.rank, contents))
        type = TensorType(first.output.dtype, (*first.output.shape[:-1], sum(widths)))
        whole = Node(first.op, operands, first.attributes, [type], _place_of(nodes)).output
    slices: dict[Node, Value] = {}
    for chain, start in zip(chains, np.cumsum([0, *widths]), strict=False):
        last, corner = chain[-1], (*[0] * (whole.rank - 1), start)
        bounds = constant(corner, DType.SHAPE), constant(last.output.shape, DType.SHAPE)
        slices[last] = Node(ops.slice, [whole, *bounds], {}, [last.output.type]).output
    return slices


def _side_by_side(parts: list[Value], widths: list[int], axis: int, contents: Contents) -> Value:
    """A part with one column, such as a bias of 0, stands for all of its product's."""
    shape = (*parts[0].shape[:axis], sum(widths), *parts[0].shape[axis + 1 :])
    node = Node(
        ops.concat, parts, {"axis": axis, "widths": widths}, [TensorType(parts[0].dtype, shape)]
    )

    def joined(arrays: Sequence[Array]) -> Array:
        pairs = zip(arrays, widths, strict=True)
        return np.concatenate(
            [x if x.shape[axis] == n else x.repeat(n, axis) for x, n in pairs], axis
        )

    return contents.computed(node, joined)


def _place_of(nodes: Sequence[Node]) -> Location:
    layers = dict.fromkeys(node.location.layer for node in nodes if node.location.layer)
    return nodes[0].location._replace(layer=" + ".join(layers))
