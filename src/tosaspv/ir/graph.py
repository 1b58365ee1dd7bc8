"""Graphs. One never changes once made: a pass builds another."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tosaspv.ir.composing import by_name, called
from tosaspv.ir.interface import Interface, InterfaceTensor, State
from tosaspv.ir.labels import Ends, inherited_ends
from tosaspv.ir.nodes import Constant, Input, Value, nodes_behind
from tosaspv.ir.printing import format_graph
from tosaspv.ir.scales import Quantization
from tosaspv.support.aliases import Array, Ints
from tosaspv.support.errors import Fault, GraphError


@dataclass(frozen=True)
class Origin:
    """How a graph came to be."""

    notes: tuple[str, ...] = ()
    """Choices made while reading or rewriting it, which the user should hear of."""
    constant_ids: frozenset[int] = frozenset()
    """The GraphConstantIDs of the module that it was read from, which an application may know."""
    scales: Mapping[str, Quantization] = field(default_factory=dict, hash=False)
    """What the inner tensors of these names stand for, if it was quantized here."""


class Graph:
    """The computation of `outputs` from `inputs`.

    `outputs` maps names to values; a bare value or a list is named `output_0` and so on. `nodes`
    holds what the outputs need, each node after its operands, in an order that depends on the
    structure alone. `interface` has a record for each input and output, which readers fill in.
    Without one, the tensors that come from a model keep their types, scales and state.
    """

    def __init__(
        self,
        inputs: Value | Sequence[Value],
        outputs: Value | Sequence[Value] | Mapping[str, Value],
        name: str = "main",
        origin: Origin = Origin(),
        interface: Interface | None = None,
    ) -> None:
        if isinstance(outputs, Value):
            outputs = [outputs]
        if not (isinstance(inputs, Value | Iterable) and isinstance(outputs, Iterable)):
            raise _bad_interface("a graph's inputs and outputs must be tensors, or lists of them")
        self.inputs = (inputs,) if isinstance(inputs, Value) else tuple(inputs)
        self.outputs: Mapping[str, Value] = _named(outputs)
        self.name = name
        self.origin = origin
        self._check_interface()
        if interface is None:
            self.inputs, self.outputs, interface, self.nodes = inherited_ends(
                self.inputs, self.outputs
            )
        else:
            self.nodes = nodes_behind(self.outputs.values())
        self.interface = interface
        if interface.names != ([value.name for value in self.inputs], [*self.outputs]):
            raise _bad_interface("the interface must name the graph's inputs and outputs, in order")
        self._check_state()
        declared = set(self.inputs)
        for value in self._used():
            if isinstance(value, Input) and value not in declared:
                raise _bad_interface(f"input {value.name!r} is used, but is not among the inputs")

    @staticmethod
    def bare(
        inputs: Sequence[Value], outputs: Sequence[Value] | Mapping[str, Value], name: str = "main"
    ) -> "Graph":
        """A graph whose tensors have names and nothing more, wherever they come from."""
        named = _named(outputs)
        interface = Interface.plain((value.name for value in inputs), named)
        return Graph(inputs, named, name, interface=interface)

    def __call__(self, /, *values: Value, **named: Value) -> dict[str, Value]:
        """The outputs by name, computed from these values in place of the inputs.

        The call has a state of its own, which a graph of its outputs takes over. A state that is
        given by name is an ordinary input, and the output that feeds it is returned.
        """
        given = by_name(self.interface, values, named)
        shapes = [given.get(value.name, value).shape for value in self.inputs]
        return called(self._for_shapes(shapes).ends, given)

    def _for_shapes(self, shapes: Sequence[Ints]) -> "Graph":
        """Only a graph whose source has unknown dimensions can change."""
        return self

    @property
    def ends(self) -> Ends:
        return Ends(self.inputs, dict(self.outputs), self.interface, self.nodes)

    @cached_property
    def constants(self) -> tuple[Constant, ...]:
        """Each constant once, in order of first use."""
        return tuple(dict.fromkeys(v for v in self._used() if isinstance(v, Constant)))

    def with_outputs(self, values: Iterable[Value]) -> "Graph":
        """A graph with this one's interface, whose outputs are computed as `values`."""
        outputs = dict(zip(self.outputs, values, strict=True))
        return Graph(self.inputs, outputs, self.name, self.origin, self.interface)

    def with_interface(self, interface: Interface) -> "Graph":
        return Graph(self.inputs, self.outputs, self.name, self.origin, interface)

    def with_state(
        self, pairs: Mapping[str, str], first: Mapping[str, Array | None] | None = None
    ) -> "Graph":
        """With exactly this state. `pairs` names each input by the output that feeds it.

        `first` gives first values by the names of inputs. The others keep theirs, or start at zero.
        """
        if not isinstance(pairs, Mapping) or not isinstance(first or {}, Mapping):
            raise _bad_interface("with_state takes dictionaries, such as {'output': 'input'}")
        starts = {each.name: each.state.first for each in self.interface.inputs if each.state}
        inputs_by_name = {value.name: value for value in self.inputs}
        unsigned = {each.name for each in self.interface.inputs if each.is_unsigned}
        for name, given in (first or {}).items():
            if name not in inputs_by_name or name not in pairs.values():
                raise _bad_interface(f"{name!r} is given a first value, but is not a state's input")
            value = inputs_by_name[name]
            starts[name] = None if given is None else _first_value(value, given, name in unsigned)
        states = {input: State(output, starts.get(input)) for output, input in pairs.items()}
        if len(states) < len(pairs):
            raise _bad_interface("two outputs feed one input")
        inputs = tuple(
            each._replace(state=states.pop(each.name, None)) for each in self.interface.inputs
        )
        for name in states:
            raise _bad_interface(f"the graph has no input {name!r}, to be state")
        graph = self.with_interface(self.interface._replace(inputs=inputs))
        graph._typed_states()
        return graph

    def first_state(self) -> dict[str, Array]:
        """The state of the first run, in the graph's own types, by the names of its inputs."""
        scales = {each.name: each.quantization for each in self.interface.outputs}
        arrays = {}
        for value, record, state in self._typed_states():
            if state.first is None:
                _, zero = record.quantization or scales[state.output] or (1, 0)
                element = np.array(zero if value.dtype.is_integer else 0).astype(value.dtype.numpy)
                arrays[value.name] = np.broadcast_to(element, value.shape)
            else:
                elements = state.first.astype(value.dtype.numpy, copy=False)
                arrays[value.name] = elements.reshape(value.shape)
        return arrays

    def with_notes(self, *notes: str) -> "Graph":
        origin = replace(self.origin, notes=(*self.origin.notes, *notes))
        return Graph(self.inputs, self.outputs, self.name, origin, self.interface)

    def _used(self) -> Iterable[Value]:
        for node in self.nodes:
            yield from node.inputs
        yield from self.outputs.values()

    def _check_interface(self) -> None:
        names: set[str] = set()
        for value in self.inputs:
            if not isinstance(value, Input):
                raise _bad_interface(f"a graph's input must come from ops.input, not be {value!r}")
            if value.name in names:
                raise _bad_interface(f"two inputs are named {value.name!r}")
            names.add(value.name)
        for label in (self.name, *names, *self.outputs):
            if not isinstance(label, str):
                raise _bad_interface(f"a name must be a string, not {label!r}")
        if not self.outputs:
            raise _bad_interface("a graph needs at least one output")
        for name, value in self.outputs.items():
            if not isinstance(value, Value):
                raise _bad_interface(f"output {name!r} is a {type(value).__name__}, not a tensor")

    def _check_state(self) -> None:
        unfed = dict(self.outputs)
        for record in self.interface.inputs:
            if record.state and unfed.pop(record.state.output, None) is None:
                refusal = f"output {record.state.output!r} cannot feed input {record.name!r}"
                raise _bad_interface(f"{refusal}: the graph lacks it, or it feeds another")

    def _typed_states(self) -> list[tuple[Value, InterfaceTensor, State]]:
        """Types are checked only here, since a pass may change one end before the other."""
        inputs = zip(self.inputs, self.interface.inputs, strict=True)
        states = [(value, record, record.state) for value, record in inputs if record.state]
        given = {record.name: record for record in self.interface.outputs}
        for value, record, state in states:
            subject = f"state {value.name!r} is {value.type}"
            if (made := self.outputs[state.output].type) != value.type:
                raise _bad_interface(f"{subject}, and output {state.output!r} is {made}")
            feeder = given[state.output]
            scales = {record.quantization, feeder.quantization} - {None}
            if len(scales) > 1 or feeder.is_unsigned != record.is_unsigned:
                raise _bad_interface(f"{subject}, and {state.output!r} has another sign or scale")
            if state.first is not None and state.first.size != value.type.size:
                shape = list(state.first.shape)
                raise _bad_interface(f"{subject}, and its first value has the shape {shape}")
        return states

    def __str__(self) -> str:
        return format_graph(self.name, self.inputs, self.nodes, self.outputs)

    def __repr__(self) -> str:
        return f"<Graph {self.name!r}: {len(self.nodes)} operators>"


def _named(outputs: Iterable[Value] | Mapping[str, Value]) -> dict[str, Value]:
    if isinstance(outputs, Mapping):
        return dict(outputs)
    return {f"output_{index}": value for index, value in enumerate(outputs)}


def _first_value(state: Value, given: Array, is_unsigned: bool) -> Array:
    """A copy of `given`. An integer state must hold each of its elements exactly."""
    first = np.array(given)
    if state.dtype.is_float or first.dtype == state.dtype.numpy:
        return first
    held = np.dtype(f"u{state.dtype.numpy.itemsize}") if is_unsigned else state.dtype.numpy
    with np.errstate(invalid="ignore"):
        wrong = first[first.astype(held) != first]
    if wrong.size:
        subject = f"state {state.name!r} is {state.type}"
        raise _bad_interface(f"{subject}, which cannot hold its first value {wrong[0]}")
    return first


def _bad_interface(message: str) -> GraphError:
    return GraphError(Fault("interface", message))
