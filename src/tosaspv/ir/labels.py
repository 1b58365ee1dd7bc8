"""How a graph that is built on a model's inputs and outputs gets its interface from theirs.

TOSA's types do not say that a tensor is unsigned, has a scale or is state. So the values at the
ends of a model carry their records as labels.
"""

import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tosaspv.ir.interface import Interface, InterfaceTensor
from tosaspv.ir.nodes import Constant, Input, Label, Node, Value, nodes_behind
from tosaspv.support.errors import Fault, GraphError

_TO_SIGNED = 'ops.rescale(x, scale=1, input_unsigned=True, out_type="i16") gives its values'


class Ends(NamedTuple):
    """What a `Graph` holds."""

    inputs: tuple[Value, ...]
    outputs: dict[str, Value]
    interface: Interface
    nodes: tuple[Node, ...]


def label_model(graph: Ends) -> None:
    """Of a graph that a reader or the quantizer has made. A value keeps its first label."""
    label_results(graph)
    for value, record in zip(graph.inputs, graph.interface.inputs, strict=True):
        next = weakref.ref(graph.outputs[record.state.output]) if record.state else None
        attach(value, Label(record, next))


def label_results(graph: Ends) -> None:
    """Of a graph that a pass has made on the inputs of another."""
    for node in graph.nodes:
        node.is_of_a_model = True
    for value, record in zip(graph.outputs.values(), graph.interface.outputs, strict=True):
        if value.producer:
            attach(value, Label(record))


def attach(value: Value, label: Label) -> None:
    is_plain = label.record == InterfaceTensor(label.record.name) and not label.keeps
    if value.label is None and not is_plain:
        value.label = label


def record_of(value: Value, name: str = "") -> InterfaceTensor:
    return value.label.record._replace(name=name) if value.label else InterfaceTensor(name)


def elements_of(record: InterfaceTensor, *, are_copied: bool) -> InterfaceTensor:
    """What still holds for a tensor that is made of this one's elements, or only of their bits."""
    if not are_copied:
        return InterfaceTensor("", record.caller_dtype if record.is_unsigned else None)
    return InterfaceTensor(
        "", record.caller_dtype, record.quantization, has_unsigned_format=record.has_unsigned_format
    )


def inherited_ends(inputs: Sequence[Value], outputs: Mapping[str, Value]) -> Ends:
    """Both ends of each state that is used join the others, if they are not among them."""
    taken, given = dict.fromkeys(inputs), dict(outputs)
    listed = set(inputs)
    feeders: dict[Value, str] = {}
    while True:
        nodes, known = nodes_behind(given.values()), len(feeders)
        operands = (value for node in nodes for value in node.inputs)
        for value in [x for x in (*taken, *operands, *given.values()) if x.label]:
            if value not in feeders and (name := _feeder(value, given, is_listed=value in listed)):
                feeders[value], taken[value] = name, None
        if len(feeders) == known:
            break
    for node in nodes:
        if not node.is_of_a_model and any(value.label for value in node.inputs):
            _pass_on(node)

    def input_record(value: Value, name: str) -> InterfaceTensor:
        record = record_of(value, name)
        state = record.state if value in feeders else None
        return record._replace(state=state and replace(state, output=feeders[value]))

    def output_record(name: str, value: Value) -> InterfaceTensor:
        record = record_of(value, name)
        binding = None if isinstance(value, Input) else record.binding
        return record._replace(state=None, aliases=(), binding=binding)

    names: dict[str, None] = {}
    for value in taken:
        names[_unused(value.name, names)] = None
    interface = Interface(
        tuple(map(input_record, taken, names)), tuple(map(output_record, given, given.values()))
    )
    return _renamed(Ends(tuple(taken), given, interface, nodes))


def _feeder(value: Value, outputs: dict[str, Value], *, is_listed: bool) -> str | None:
    """The name of the output that feeds a state, which is added to `outputs` if need be."""
    assert value.label
    state, next = value.label.record.state, value.label.next
    if state is None or next is None:
        return None
    if is_listed and state.output in outputs and outputs[state.output].type == value.type:
        return state.output
    if (feeder := next()) is None:
        return None
    name = _unused(state.output, outputs)
    outputs[name] = feeder
    return name


def _unused(name: str, names: Mapping[str, object]) -> str:
    while name in names:
        name = f"{name}_{len(names)}"
    return name


def copies(graph: Ends, inputs: Mapping[Value, Value]) -> dict[Value, Value]:
    """What each value becomes, with these in place of the inputs."""
    mapped = dict(inputs)
    for node in graph.nodes:
        copy = node.with_inputs([mapped.get(value, value) for value in node.inputs])
        copy.is_of_a_model = True
        mapped.update(zip(node.outputs, copy.outputs, strict=True))
    return mapped


def _renamed(ends: Ends) -> Ends:
    """Each call of a model has a state of its own, under the same name."""
    replaced: dict[Value, Value] = {
        value: Input(value.type, record.name)
        for value, record in zip(ends.inputs, ends.interface.inputs, strict=True)
        if value.name != record.name
    }
    if not replaced:
        return ends
    mapped = copies(ends, replaced)
    outputs = {name: mapped.get(value, value) for name, value in ends.outputs.items()}
    inputs = tuple(mapped.get(value, value) for value in ends.inputs)
    return Ends(inputs, outputs, ends.interface, nodes_behind(outputs.values()))


def _pass_on(node: Node) -> None:
    """Label the result of a node that a user built, or refuse one that would misread a sign."""
    signs = node.op.signs(node)
    unsigned = _unsigned_among(node.inputs)
    if unsigned and not signs.takes_unsigned:
        raise _misread(node, unsigned[0], "TOSA would read it as signed")
    sources = [value for value in signs.sources if not isinstance(value, Constant)]
    if 0 < len(unsigned := _unsigned_among(sources)) < len(sources):
        raise _misread(node, unsigned[0], "another is signed")
    for are_copied in (signs.is_copy, False):
        records = [elements_of(record_of(value), are_copied=are_copied) for value in sources]
        if records and records.count(records[0]) == len(records):
            attach(node.output, Label(records[0]))
            return


def _unsigned_among(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if value.label and value.label.record.is_unsigned]


def _misread(node: Node, operand: Value, problem: str) -> GraphError:
    remedy = f"; {_TO_SIGNED}" if operand.dtype.bits == 8 else ""
    message = f"an operand is {record_of(operand).caller_dtype} in its model, and {problem}{remedy}"
    return GraphError(Fault("unsigned", message, node.op.name, node.location))
