"""What was read from modules, as a graph with its interface."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tosaspv.ir import (
    Graph,
    Input,
    Interface,
    InterfaceTensor,
    Node,
    Origin,
    State,
    TensorType,
    Value,
)
from tosaspv.ir.input_shapes import FixedInputs, InputShapes, unique
from tosaspv.ir.interface import Binding
from tosaspv.ops.checker import faults_of
from tosaspv.ops.opaque import is_opaque
from tosaspv.ops.target import Target

Reread = Callable[[InputShapes], Graph]


class ModuleTensor(NamedTuple):
    """An input or an output, as its file gives it."""

    record: InterfaceTensor
    value: Value


class Parts(NamedTuple):
    name: str
    inputs: Sequence[ModuleTensor]
    outputs: Sequence[ModuleTensor]
    nodes: Sequence[Node]
    """With those that no output needs."""
    origin: Origin


def inputs_for(fixed: FixedInputs) -> list[Value]:
    return [
        Input(TensorType(declared.dtype, fixed.shapes[name]), name)
        for name, declared in fixed.declared.items()
    ]


def assemble(parts: Parts, fixed: FixedInputs, reread: Reread | None) -> Graph:
    """With `reread`, a graph of unknown dimensions can be made for other shapes."""
    graph = graph_from(parts)
    # A driver compiles unused instructions too. An illegal one is kept, for the checker to find.
    used, anything = set(graph.nodes), Target(level="none")
    if illegal := [node for node in parts.nodes if node not in used and faults_of(node, anything)]:
        kept = [
            ModuleTensor(InterfaceTensor(f"unused_{position}"), node.output)
            for position, node in enumerate(illegal)
        ]
        graph = graph_from(parts._replace(outputs=[*parts.outputs, *kept]))
    graph = graph.with_notes(*fixed.notes)
    return fixed.resizable(graph, reread) if reread else graph


def graph_from(parts: Parts) -> Graph:
    inputs = [tensor.value for tensor in parts.inputs]
    names = unique(tensor.record.name for tensor in parts.outputs)
    outputs = {name: tensor.value for name, tensor in zip(names, parts.outputs, strict=True)}
    found = [tensor.record for tensor in (*parts.inputs, *parts.outputs)]
    # Bindings that a writer would choose anyway are left to it. Around shaders it chooses others.
    is_usual = all(record.binding in (None, (0, at)) for at, record in enumerate(found))
    if is_usual and not any(map(is_opaque, parts.nodes)):
        found = [record._replace(binding=None) for record in found]
    records, notes = _with_own_bindings(found, [*(value.name for value in inputs), *names])
    interface = Interface(
        tuple(_with_sound_state(records, inputs, outputs)), tuple(records[len(inputs) :])
    )
    return Graph(inputs, outputs, parts.name, parts.origin, interface).with_notes(*notes)


def _with_sound_state(
    records: Sequence[InterfaceTensor], inputs: Sequence[Value], outputs: Mapping[str, Value]
) -> Iterator[InterfaceTensor]:
    """The records of the inputs. Another tool may have changed a module under its strings."""
    unfed = {name: value.type for name, value in outputs.items()}
    for record, value in zip(records, inputs, strict=False):
        state = record.state
        if state is None or unfed.pop(state.output, None) != value.type:
            state = None
        elif state.first is not None and state.first.size in (1, value.type.size):
            elements = np.broadcast_to(state.first, value.type.size)
            state = State(state.output, elements.reshape(value.shape))
        elif state.first is not None:
            state = None
        yield record._replace(state=state)


def _with_own_bindings(
    found: Sequence[InterfaceTensor], names: Sequence[str]
) -> tuple[list[InterfaceTensor], list[str]]:
    """The records, and notes. Only the first of the tensors that share a binding keeps it."""
    records, notes = [], []
    owners: dict[Binding, str] = {}
    for record, name in zip(found, names, strict=True):
        binding = record.binding
        if binding in owners:
            shared = f"{name!r} shares {binding} with {owners[binding]!r}"
            notes.append(f"{shared}; when written, it gets a binding of its own")
            binding = None
        elif binding is not None:
            owners[binding] = name
        records.append(record._replace(name=name, binding=binding))
    return records, notes
