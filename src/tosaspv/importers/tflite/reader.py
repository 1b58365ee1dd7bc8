"""A TFLite file to a graph: which subgraph, between which tensors, and under which names."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import NamedTuple

from tosaspv import ops
from tosaspv.decompose.math.exactness import with_exact_arithmetic
from tosaspv.importers.tflite.model import Model, Record, Signature, parse_model
from tosaspv.importers.tflite.state import Variable, Variables
from tosaspv.importers.tflite.subgraphs import Frame, Reading, refusing_at
from tosaspv.importers.tflite.tensors import TfliteTensor, dtype_of, encoding_of, is_quantized
from tosaspv.ir import (
    Graph,
    InputError,
    Interface,
    InterfaceTensor,
    Ints,
    Location,
    Origin,
    Quantization,
    State,
    UnsupportedError,
)
from tosaspv.ir.input_shapes import Declared, FixedInputs, InputShapes, NameOrPosition, unique
from tosaspv.ops.declaration import located_at


class _Port(NamedTuple):
    """An input or an output."""

    tensor: int
    interface: InterfaceTensor


def read_tflite(
    data: memoryview,
    file: str,
    input_shapes: InputShapes | None = None,
    inputs: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    signature: str | None = None,
) -> Graph:
    """`inputs` and `outputs` name tensors at which to cut the model."""
    with refusing_at(Location(file)):
        source = _Source(data, file, signature)
        taken = source.ports("input", source.subgraph.inputs, source.signature.inputs, inputs)
        given = source.ports("output", source.subgraph.outputs, source.signature.outputs, outputs)
    return source.graph(taken, given, input_shapes)


class TensorNumbers(NamedTuple):
    """In one subgraph of a file."""

    subgraph: int
    inputs: Ints
    outputs: Ints
    inner: dict[str, int]


def inner_tensors(
    data: memoryview,
    file: str,
    input_shapes: InputShapes | None = None,
    signature: str | None = None,
) -> tuple[Graph, TensorNumbers]:
    """A graph of the first run that gives the results of all operators, and their numbers."""
    with refusing_at(Location(file)):
        source = _Source(data, file, signature)
        taken = source.ports("input", source.subgraph.inputs, source.signature.inputs)
        results = [index for each in source.subgraph.operators for index in each.results]
        given = source.ports("output", results, [])
    graph = source.graph(taken, given, input_shapes, keeps_state=False)
    kept = [port for port in given if graph.outputs[port.interface.name].known is None]
    outputs = {port.interface.name: graph.outputs[port.interface.name] for port in kept}
    interface = graph.interface._replace(outputs=tuple(port.interface for port in kept))
    graph = Graph(graph.inputs, outputs, graph.name, graph.origin, interface)
    own, inner = source.subgraph, {port.interface.name: port.tensor for port in kept}
    return graph, TensorNumbers(source.signature.subgraph, own.inputs, own.outputs, inner)


class _Source:
    def __init__(self, data: memoryview, file: str, key: str | None) -> None:
        self._data, self._file = data, file
        self._model = parse_model(data)
        self.signature = _chosen_signature(self._model, key)
        self.subgraph = self._model.subgraphs[self.signature.subgraph]
        keys = ", ".join(repr(signature.key) for signature in self._model.signatures)
        is_a_choice = key is None and len(self._model.signatures) > 1
        self._notes = [f"of its signatures, {keys}, {self.signature.key!r} is taken"] * is_a_choice

    def ports(
        self,
        side: str,
        own: Sequence[int],
        aliases: Sequence[tuple[str, int]],
        names: Iterable[str] | None = None,
    ) -> list[_Port]:
        """A tensor goes by its own name, and by those that the signature gives it."""
        records = self.subgraph.records
        names = [names] if isinstance(names, str) else names
        indices = own if names is None else [self._named(name, aliases) for name in names]
        labels = unique(records[index].name or f"{side}_{n}" for n, index in enumerate(indices))
        others: dict[int, list[str]] = {}
        for alias, index in dict(aliases).items():
            others.setdefault(index, []).append(alias)
        taken = set(labels)
        return [
            _Port(index, _interface(records[index], label, set(others.pop(index, [])) - taken))
            for index, label in zip(indices, labels, strict=True)
        ]

    def graph(
        self,
        inputs: Sequence[_Port],
        outputs: Sequence[_Port],
        input_shapes: InputShapes | None,
        *,
        keeps_state: bool = True,
    ) -> Graph:
        records = self.subgraph.records
        shapes = _without_aliases(input_shapes, inputs)
        keys = {str(key) for key in shapes} if isinstance(shapes, Mapping) else set()
        with refusing_at(Location(self._file)):
            declared = [
                (own.name, _declared(records[tensor], is_given=bool(keys & {own.name, str(n)})))
                for n, (tensor, own) in enumerate(inputs)
            ]
        shapes, for_state = _apart(shapes, [name for name, _ in declared])
        fixed = FixedInputs(declared, shapes)
        # Which variables change shows only once the model is read. As constants, those may have
        # hidden a branch that changes others.
        every = (record for subgraph in self._model.subgraphs for record in subgraph.records)
        kept: set[Variable] = {record for record in every if record.is_variable and keeps_state}
        location = Location(self._file)
        with refusing_at(location), located_at(location):
            graph, carried = self._translated(inputs, outputs, fixed, kept)
            while keeps_state and not carried <= kept:
                kept |= carried
                graph, carried = self._translated(inputs, outputs, fixed, kept)
        # The model decides the shapes of its state, so any that are given must agree.
        whole = [(value.name, Declared(*value.type)) for value in graph.inputs]
        FixedInputs(whole, for_state)
        graph = with_exact_arithmetic(graph)
        return fixed.resizable(graph, lambda shapes: self.graph(inputs, outputs, shapes))

    def _translated(
        self,
        inputs: Sequence[_Port],
        outputs: Sequence[_Port],
        fixed: FixedInputs,
        changing: Set[Variable],
    ) -> tuple[Graph, set[Variable]]:
        """The graph, and the variables that one run passes to the next."""
        variables = Variables(changing, fixed.declared)
        reading = Reading(self._model, self._file, len(self._data), variables)
        values = [
            ops.input(name, fixed.shapes[name], type.dtype) for name, type in fixed.declared.items()
        ]
        given = {
            port.tensor: TfliteTensor.from_caller(self.subgraph.records[port.tensor], value)
            for port, value in zip(inputs, values, strict=True)
        }
        frame = Frame(reading, self.signature.subgraph)
        results = frame.translate(given, [port.tensor for port in outputs])
        named = {
            port.interface.name: tensor.for_caller()
            for port, tensor in zip(outputs, results, strict=True)
        }
        origin = Origin((*self._notes, *fixed.notes, *reading.notes))
        taken, made = ([port.interface for port in side] for side in (inputs, outputs))
        names = unique(
            [*named, *(f"{each.input.name}_next" for each in variables.recalled.values())]
        )
        for (variable, recalled), name in zip(
            variables.recalled.items(), names[len(named) :], strict=True
        ):
            input, tensor, first = recalled
            named[name] = variables.assigned.get(variable, tensor).for_caller()
            if named[name].type != input.type:
                change = f"from {input.type} to {named[name].type}"
                raise UnsupportedError(f"a run changes the variable {input.name!r} {change}")
            values.append(input)
            record = _interface(tensor.record, input.name, set())
            taken.append(record._replace(state=State(name, first)))
            made.append(record._replace(name=name))
        interface = Interface(tuple(taken), tuple(made))
        return Graph(values, named, origin=origin, interface=interface), variables.carried

    def _named(self, name: str, aliases: Sequence[tuple[str, int]]) -> int:
        indices = [n for n, record in enumerate(self.subgraph.records) if record.name == name]
        indices = indices or [index for alias, index in aliases if alias == name]
        if len(indices) != 1:
            raise InputError(f"the model has {len(indices) or 'no'} tensors named {name!r}")
        return indices[0]


def _chosen_signature(model: Model, key: str | None) -> Signature:
    signatures = {signature.key: signature for signature in model.signatures}
    if key is None:
        of_first_subgraph = (each for each in model.signatures if each.subgraph == 0)
        return next(of_first_subgraph, Signature("", 0, [], []))
    if key not in signatures:
        known = ", ".join(map(repr, signatures)) or "none"
        raise InputError(f"the model has no signature {key!r}; it has {known}")
    return signatures[key]


def _interface(record: Record, name: str, aliases: set[str]) -> InterfaceTensor:
    type, quantization = record.type, None
    if is_quantized(record) and len(record.scales) == 1:
        quantization = Quantization(encoding_of(record).scale, int(record.zero_points[0]))
    caller_dtype = type.stored if type.is_unsigned or type.is_narrowed else None
    return InterfaceTensor(name, caller_dtype, quantization, aliases=tuple(sorted(aliases)))


def _declared(record: Record, is_given: bool) -> Declared:
    """A tensor of no stated rank is a scalar, as old writers mean it, unless given a shape."""
    if record.pattern is None and is_given:
        return Declared(dtype_of(record), None)
    return Declared(dtype_of(record), (record.pattern or ()) + (2,) * record.type.is_complex)


def _apart(
    shapes: InputShapes | None, names: Sequence[str]
) -> tuple[InputShapes | None, InputShapes | None]:
    """Those for the file's own inputs, and the others, which can only be for its state."""
    if not isinstance(shapes, Mapping):
        return shapes, None
    known = {..., *names, *range(len(names)), *map(str, range(len(names)))}
    own = {
        key: shape
        for key, shape in shapes.items()
        if not known.isdisjoint(key if isinstance(key, NameOrPosition) else [key])
    }
    return own, {key: shape for key, shape in shapes.items() if key not in own}


def _without_aliases(shapes: InputShapes | None, inputs: Sequence[_Port]) -> InputShapes | None:
    if not isinstance(shapes, Mapping):
        return shapes
    positions = {alias: str(n) for n, port in enumerate(inputs) for alias in port.interface.aliases}
    return {positions.get(key, key): shape for key, shape in shapes.items()}
