"""`graph(value, ...)`: a model between a user's own steps."""

import weakref
from collections.abc import Mapping, Sequence

from tosaspv.ir.interface import Interface, InterfaceTensor
from tosaspv.ir.labels import Ends, attach, copies, elements_of, record_of
from tosaspv.ir.nodes import Constant, Input, Label, Value
from tosaspv.support.errors import Fault, GraphError


def called(graph: Ends, given: Mapping[str, Value]) -> dict[str, Value]:
    """The outputs, from values by the names of the inputs. State may be left out."""
    pairs = list(zip(graph.inputs, graph.interface.inputs, strict=True))
    for value, record in pairs:
        if value.name in given:
            _require_fitting(given[value.name], value, record)
    replaced = {value: given.get(value.name) or Input(value.type, value.name) for value, _ in pairs}
    mapped = copies(graph, replaced)
    outputs = {name: mapped.get(value, value) for name, value in graph.outputs.items()}

    feeders = {}
    for value, record in pairs:
        if record.state and value.name not in given:
            feeder = feeders[record.state.output] = outputs[record.state.output]
            attach(mapped[value], Label(record._replace(binding=None), weakref.ref(feeder)))
    # The caller's outputs come first, in case one of them is a feeder too.
    for record in sorted(graph.interface.outputs, key=lambda each: each.name in feeders):
        keeps = () if record.name in feeders else tuple(feeders.values())
        value = outputs[record.name]
        if value.label and value.label.next and value not in given.values():
            value.label = value.label._replace(keeps=keeps or value.label.keeps)
        elif graph.outputs[record.name].producer:
            attach(value, Label(record._replace(binding=None), keeps=keeps))
    return {name: value for name, value in outputs.items() if name not in feeders}


def by_name(
    interface: Interface, listed: Sequence[Value], named: Mapping[str, Value]
) -> dict[str, Value]:
    records = interface.inputs
    needed = [record.name for record in records if not record.state]
    takes = f"the graph takes {', '.join(map(repr, needed)) or 'no input'}"
    if len(listed) > len(needed):
        raise _bad_call(f"{takes}, and got {len(listed)} values")
    names = {alias: record.name for record in records for alias in record.aliases}
    names |= {record.name: record.name for record in records}
    given = dict(zip(needed, listed, strict=False))
    for key, value in named.items():
        if key not in names or names[key] in given:
            raise _bad_call(f"{takes}, and got {key!r}{' twice' * (key in names)}")
        given[names[key]] = value
    for name in needed:
        if name not in given:
            raise _bad_call(f"{takes}, and {name!r} is not given")
    for name, value in given.items():
        if not isinstance(value, Value):
            found = f"input {name!r} needs a tensor of a graph, and got {type(value).__name__}"
            raise _bad_call(f"{found}; ops.const makes one, and a Session runs a graph on arrays")
    return given


def _require_fitting(argument: Value, input: Value, record: InterfaceTensor) -> None:
    """An input of the caller's graph that only moves to here takes the model's type and scale."""
    subject = f"input {input.name!r}"
    if argument.type != input.type:
        raise _bad_call(f"{subject} needs {input.type}, and got {argument.type}")
    waiting, seen = [(argument, True)], {argument}
    while waiting:
        value, is_copied = waiting.pop()
        node = value.producer
        if isinstance(value, Constant):
            continue
        if isinstance(value, Input):
            attach(value, Label(elements_of(record, are_copied=is_copied)))
        own, is_unsigned = record_of(value), record_of(value).is_unsigned
        if node and not value.label and not node.is_of_a_model:
            signs = node.op.signs(node)
            if signs.sources:
                waiting += [
                    (x, is_copied and signs.is_copy) for x in signs.sources if x not in seen
                ]
                seen.update(signs.sources)
                continue
        if node and not value.label:
            is_unsigned = node.op.signs(node).gives_unsigned
        if is_unsigned != record.is_unsigned and not record.has_unsigned_format:
            wanted, found = ("signed", "unsigned") if is_unsigned else ("unsigned", "signed")
            remedy = "ops.rescale converts, with input_unsigned or output_unsigned"
            raise _bad_call(f"{subject} is {wanted}, and got a value that is {found}; {remedy}")
        scales = own.quantization, record.quantization
        if is_copied and scales[0] and scales[1] and scales[0] != scales[1]:
            problem = f"{subject} has the scale and zero point {tuple(scales[1])}"
            raise _bad_call(f"{problem}, and got {tuple(scales[0])}; ops.rescale converts")


def _bad_call(message: str) -> GraphError:
    return GraphError(Fault("interface", message))
