"""A session's checks: on the host where they come from its inputs, and else on the device."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from tosaspv import ops
from tosaspv.ir import Array, Graph, GraphError, Node, Value
from tosaspv.ir.nodes import nodes_behind
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.target import Target
from tosaspv.ops.traits import Trait
from tosaspv.passes.reporting import Check, Reporting, legalized, open_checks, with_report
from tosaspv.runtime.executor import Data, on_host

D = TypeVar("D", bound=Data)

# Importers put a little arithmetic between an input and its use, to count from the end or to
# flatten. More than this is the model's own work, which is not repeated on the host.
_MOST_STEPS = 24
_MOST_INDICES = 2**20
_MOST_NUMBERS = 2**16
"""Of a check that is not of indices. A device is quicker with more."""
_CHEAP = (Trait.ELEMENTWISE, Trait.MOVES_DATA, Trait.REDUCES)
_EXACT_TRAITS = (Trait.CONVERTS, Trait.CHOOSES, Trait.MOVES_DATA)
_EXACT_OPERATORS = (ops.abs, ops.ceil, ops.floor, ops.negate)


class RunChecks:
    """`graph` is what to run in place of the one given. It may have a report as a last output.

    `state` names the inputs that the host does not see. The reference needs no report.
    A report keeps to what `target` has, where it can.
    """

    def __init__(
        self,
        graph: Graph,
        state: Iterable[str],
        *,
        is_reference: bool = False,
        target: Target | None = None,
    ) -> None:
        hidden = set(state)
        self._inputs = {value: value.name for value in graph.inputs if value.name not in hidden}
        checks = open_checks(graph)
        # A repeated index is no framework's fault, and only the host looks for one.
        scatters = [node for node in graph.nodes if node.op is ops.scatter]
        repeats = [
            Check(node, "repeated-index") for node in scatters if node.inputs[1].known is None
        ]
        near = _near(graph, self._inputs) if checks or repeats else {}
        self._on_host = _distinct(check for check in checks + repeats if _is_among(check, near))
        self._steps = nodes_behind(value for check in self._on_host for value in check.operands)
        far = [check for check in checks if not _is_among(check, near)]
        self.graph, self._on_device = (
            Reporting(graph, ()) if is_reference else with_report(graph, far)
        )
        if self._on_device:
            self.graph = legalized(self.graph, target)

    @property
    def has_report(self) -> bool:
        return bool(self._on_device)

    def require_valid(self, inputs: Mapping[str, Data]) -> None:
        """Before a run, raise as the reference would."""
        live: dict[Value, Array] = {}

        def array_of(value: Value) -> Array | None:
            if value in self._inputs and value not in live:
                live[value] = on_host(inputs[self._inputs[value]])
            return live.get(value, value.known)

        for node in self._steps:
            [live[node.output]] = _evaluated(node, [*map(array_of, node.inputs)], node.inputs)
        for check in self._on_host:
            needed = check.operands
            arrays = [array_of(value) if value in needed else None for value in check.node.inputs]
            _evaluated(check.node, arrays, needed)

    def without_report(self, outputs: Sequence[D]) -> Sequence[D]:
        """After a run, raise what the device has reported."""
        if not self._on_device:
            return outputs
        number, value = on_host(outputs[-1]).tolist()
        if number:
            raise self._on_device[number - 1].error(value)
        return outputs[:-1]


def _evaluated(
    node: Node, arrays: Sequence[Array | None], causes: Sequence[Value]
) -> Sequence[Array]:
    """The node's results. Without all its operands it has none, but their conditions must hold."""
    operator, present = operator_of(node), [array for array in arrays if array is not None]
    try:
        if len(present) == len(arrays):
            return operator.evaluate(node, present)
        with operator.refusing_at(node.location):
            for condition in operator.data_conditions:
                condition.check(node, arrays)
        return ()
    except GraphError as error:
        [fault] = error.faults
        inputs = " and ".join(repr(name) for name in _sources(causes))
        message = f"{fault.message}, from input {inputs}" if inputs else fault.message
        raise GraphError(fault._replace(message=message)) from None


def _sources(values: Sequence[Value]) -> list[str]:
    behind = [*values, *(value for node in nodes_behind(values) for value in node.inputs)]
    return sorted({value.name for value in behind if not value.producer and value.known is None})


def _distinct(checks: Iterable[Check]) -> list[Check]:
    """Each layer of a language model scatters at the same indices, and one check serves all."""
    first: dict[object, Check] = {}
    for check in checks:
        node = check.node
        rows = node.inputs[0].shape[1] if operator_of(node).has(Trait.INDEXED) else None
        first.setdefault((node.op, rows, *check.operands, *node.attributes.values()), check)
    return [*first.values()]


def _is_among(check: Check, near: Mapping[Value, int]) -> bool:
    most = _MOST_INDICES if operator_of(check.node).has(Trait.INDEXED) else _MOST_NUMBERS
    return all(value in near and value.type.size <= most for value in check.operands)


def _near(graph: Graph, inputs: Iterable[Value]) -> dict[Value, int]:
    """The values that a few cheap steps make from the inputs, and how many steps deep each is."""
    depths: dict[Value, int] = dict.fromkeys((*inputs, *graph.constants), 0)
    for node in graph.nodes:
        if all(value in depths for value in node.inputs) and _is_cheap(node):
            depth = 1 + max(depths[value] for value in node.inputs)
            if depth <= _MOST_STEPS:
                depths[node.output] = depth
    return depths


def _is_cheap(node: Node) -> bool:
    operator = operator_of(node)
    if operator.has(Trait.VIEW) and not operator.has(Trait.REPEATS):
        return True
    # A device may round floats otherwise than numpy does, and so come to other indices.
    rounds_alike = node.op in _EXACT_OPERATORS or any(map(operator.has, _EXACT_TRAITS))
    read = () if node.op is ops.gather else node.inputs
    is_small = all(value.type.size <= _MOST_INDICES for value in (*read, node.output))
    return (
        (rounds_alike or not node.output.dtype.is_float)
        and is_small
        and any(map(operator.has, _CHEAP))
    )
