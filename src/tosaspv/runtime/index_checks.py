"""Checks on the host the indices that come from a graph's inputs, since a device cannot refuse."""

from collections.abc import Mapping

import numpy as np

from tosaspv.ir import Array, Graph, GraphError, Node, Value
from tosaspv.ir.nodes import nodes_behind
from tosaspv.ops.declaration import arguments_of, operator_of
from tosaspv.ops.traits import Trait

# Importers put a little arithmetic between an input and its use, to count from the end or to
# flatten. More than this is the model's own work, which is not repeated on the host.
_MOST_STEPS = 24
_MOST_ELEMENTS = 2**20
_CHEAP = (Trait.ELEMENTWISE, Trait.MOVES_DATA, Trait.REDUCES)


class IndexChecks:
    def __init__(self, graph: Graph) -> None:
        self._inputs = {value.name: value for value in graph.inputs}
        users = [node for node in graph.nodes if operator_of(node).has(Trait.INDEXED)]
        near = _near_the_inputs(graph) if users else {}
        # Each layer of a language model scatters at the same indices, and one check serves all.
        distinct = {
            (node.op, _indices(node), node.inputs[0].shape[1]): node
            for node in reversed(users)
            if _indices(node) in near
        }
        self._users = [*reversed(distinct.values())]
        self._steps = nodes_behind(map(_indices, self._users))

    def require_valid(self, inputs: Mapping[str, object]) -> None:
        """Raise as the reference would. What depends on a tensor on the device is let be."""
        if not self._users:
            return
        live = {self._inputs[name]: x for name, x in inputs.items() if isinstance(x, np.ndarray)}
        for node in self._steps:
            operands = [live.get(value, value.known) for value in node.inputs]
            known = [operand for operand in operands if operand is not None]
            if len(known) == len(operands):
                [live[node.output]] = operator_of(node).evaluate(node, known)
        for node in self._users:
            _check(node, [live.get(value) for value in node.inputs])


def _check(node: Node, operands: list[Array | None]) -> None:
    operator = operator_of(node)
    try:
        with operator.refusing_at(node.location):
            for condition in operator.data_conditions:
                condition.check(node, operands)
    except GraphError as error:
        [fault] = error.faults
        inputs = " and ".join(repr(name) for name in _sources(_indices(node)))
        message = f"{fault.message}, from input {inputs}" if inputs else fault.message
        raise GraphError(fault._replace(message=message)) from None


def _indices(node: Node) -> Value:
    indices: Value = arguments_of(node)["indices"]
    return indices


def _sources(indices: Value) -> list[str]:
    behind = [indices, *(value for node in nodes_behind([indices]) for value in node.inputs)]
    return sorted({value.name for value in behind if not value.producer and value.known is None})


def _near_the_inputs(graph: Graph) -> dict[Value, int]:
    """The values that a few cheap steps make from the inputs, and how many steps deep each is."""
    depths: dict[Value, int] = dict.fromkeys((*graph.inputs, *graph.constants), 0)
    for node in graph.nodes:
        if _is_cheap(node) and all(value in depths for value in node.inputs):
            depth = 1 + max(depths[value] for value in node.inputs)
            if depth <= _MOST_STEPS:
                depths[node.output] = depth
    return depths


def _is_cheap(node: Node) -> bool:
    operator = operator_of(node)
    if operator.has(Trait.VIEW) and not operator.has(Trait.REPEATS):
        return True
    # A device may round floats otherwise than numpy does, and so come to other indices.
    is_exact = operator.has(Trait.CONVERTS) or not node.output.dtype.is_float
    is_small = node.output.type.size <= _MOST_ELEMENTS
    return is_exact and is_small and any(map(operator.has, _CHEAP))
