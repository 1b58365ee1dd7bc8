"""An exported program to a graph, for any input shapes that it allows."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import casts
from tosaspv.decompose.math.exactness import with_exact_arithmetic
from tosaspv.decompose.quantized.lookups import computed
from tosaspv.decompose.source_checks import with_source_checks
from tosaspv.importers.pytorch.aten_calls import number_as_tensor
from tosaspv.importers.pytorch.capturing import Captured
from tosaspv.importers.pytorch.fx_walk import Walk
from tosaspv.importers.pytorch.symbolic_sizes import Sizes, is_fixed
from tosaspv.importers.pytorch.torch_tensors import (
    TorchTensor,
    Wanted,
    element_of,
    offset_of,
    storage_of,
)
from tosaspv.ir import (
    UNKNOWN,
    Array,
    Graph,
    InputError,
    Interface,
    InterfaceTensor,
    Ints,
    Location,
    Origin,
    State,
    UnsupportedError,
    Value,
)
from tosaspv.ir.input_shapes import unique
from tosaspv.ir.resizable import ResizableGraph
from tosaspv.ops.conditions import Violation
from tosaspv.ops.declaration import located_at
from tosaspv.ops.target import Target
from tosaspv.passes.legalize.sources import within_rank

_HIGHEST_RANK = Target().max_rank
_STATE = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)


class TorchProgram:
    """A captured program with its own copy of the weights. It holds nothing of the module."""

    def __init__(self, captured: Captured) -> None:
        program, signature = captured.program, captured.program.graph_signature
        self.name, self.module, self._root = captured.name, program.graph_module, captured.root
        self._ranges, self._conditions = program.range_constraints, captured.conditions
        self.placeholders = [node for node in self.module.graph.nodes if node.op == "placeholder"]
        specs = dict(zip(self.placeholders, signature.input_specs, strict=True))
        given = [node for node, spec in specs.items() if spec.kind is InputKind.USER_INPUT]
        paths = dict(zip(given, captured.inputs, strict=True))
        inputs = [node for node in given if torch.is_tensor(node.meta.get("val"))]
        for node, spec in specs.items():
            if node not in paths:
                paths[node] = captured.buffers.get(
                    spec.target, str(spec.target).removeprefix(self._root)
                )
        self.known = _own_weights(program, specs, paths)
        self.known |= {node: _fixed(node.meta.get("val")) for node in given if node not in inputs}

        by_target = {spec.target or spec.arg.name: node for node, spec in specs.items()}
        returned = iter(captured.outputs)
        outputs, written, state = {}, {}, {}
        for position, spec in enumerate(signature.output_specs):
            if spec.kind is OutputKind.USER_OUTPUT:
                name = next(returned)
                if getattr(spec.arg, "value", True) is not None:
                    outputs[position] = name
            elif spec.kind is OutputKind.USER_INPUT_MUTATION:
                written[position] = f"{paths[by_target[spec.target]]}_written"
            elif spec.kind in _STATE:
                state[position] = by_target[spec.target]
        outputs |= written | {position: f"{paths[node]}_next" for position, node in state.items()}
        nodes = [*inputs, *state.values()]
        wished = [*(paths[node] for node in inputs), *outputs.values()]
        names = unique([*wished, *(paths[node] for node in state.values())])
        self.inputs = dict(zip([*names[: len(inputs)], *names[len(wished) :]], nodes, strict=True))
        """The placeholder of each of the graph's inputs, with the state last."""
        self.outputs = dict(zip(names[len(inputs) :], outputs, strict=False))
        """The position of each of the graph's outputs among the program's."""
        self._feeders = {state[at]: name for name, at in self.outputs.items() if at in state}
        self._given = names[: len(inputs)]
        self._shapes = {name: _example_shape(node) for name, node in self.inputs.items()}
        if captured.examples is not None:
            if len(captured.examples) != len(inputs):
                raise InputError(
                    f"the examples do not fit {self.name}, which takes {len(inputs)} tensors"
                )
            self._shapes |= zip(
                self.inputs, (tuple(x.shape) for x in captured.examples), strict=False
            )

    def graph(self) -> Graph:
        """For the shapes of the examples."""
        graph = self.graph_for({})
        names = [value.name for value in graph.inputs]
        examples = [self.inputs[name].meta["val"] for name in names]
        patterns = [
            tuple(
                size if is_fixed(own) else UNKNOWN
                for size, own in zip(value.shape, (*example.shape, 2), strict=False)
            )
            for value, example in zip(graph.inputs, examples, strict=True)
        ]
        is_static = not any(UNKNOWN in pattern for pattern in patterns)
        if is_static or any(example.ndim > _HIGHEST_RANK for example in examples):
            return graph

        def resized(given: Sequence[Ints]) -> Graph:
            triples = zip(names, given, examples, strict=True)
            return self.graph_for({name: shape[: x.ndim] for name, shape, x in triples})

        return ResizableGraph(graph, patterns, resized)

    def graph_for(self, given: Mapping[str, Ints]) -> Graph:
        inputs, _, results = self.translated(given)
        return self.assembled(inputs, {name: results[at] for name, at in self.outputs.items()})

    def translated(
        self, given: Mapping[str, Ints], keeps_state: bool = True
    ) -> tuple[dict[Value, InterfaceTensor], Walk, list[Any]]:
        """The graph's inputs, the walk that holds each node's result, and the program's outputs."""
        chosen = {**self._shapes, **given}
        sizes = self._sizes(chosen)
        inputs, operands = {}, dict(self.known)
        for name, node in self.inputs.items():
            wanted = Wanted(node.meta["val"].dtype, chosen[name])
            if node in self._feeders and not keeps_state:
                continue
            if not wanted.size:
                operands[node] = TorchTensor.of(torch.empty(wanted.shape, dtype=wanted.dtype))
                continue
            with _at_port(self.name, f"input {name!r}"):
                value, operands[node] = _input(name, wanted)
                inputs[value] = _record(name, operands[node])
                if node in self._feeders:
                    first = _port_value(self.known[node])
                    state = State(self._feeders[node], _elements(first))
                    inputs[value] = inputs[value]._replace(state=state)
        walk = Walk(sizes, self._root)
        results = walk.run(self.module, [operands.get(node) for node in self.placeholders])
        walk.require_no_refusal(self.name)
        return inputs, walk, results

    def assembled(
        self, inputs: Mapping[Value, InterfaceTensor], results: Mapping[str, Any]
    ) -> Graph:
        outputs, records, notes = {}, [], []
        for name, result in results.items():
            with _at_port(self.name, f"output {name!r}"):
                if isinstance(result, int | float):
                    result = number_as_tensor(result)
                if not isinstance(result, TorchTensor):
                    raise UnsupportedError("it is not a tensor, and a TOSA graph gives only those")
                if result.size:
                    outputs[name] = _port_value(result)
                    records.append(_record(name, result))
                else:
                    notes.append(
                        f"TOSA has no empty tensors, so the graph leaves out output {name!r}"
                    )
        if not outputs:
            raise UnsupportedError(f"{self.name}: it gives no tensor that has any element")
        interface = Interface(tuple(inputs.values()), tuple(records))
        graph = Graph([*inputs], outputs, origin=Origin(tuple(notes)), interface=interface)
        return within_rank(with_source_checks(with_exact_arithmetic(graph)))

    def _sizes(self, chosen: Mapping[str, Ints]) -> Sizes:
        sizes = Sizes()
        examples = {name: node.meta["val"] for name, node in self.inputs.items()}
        sizes.bind({name: (x, chosen[name]) for name, x in examples.items()}, self._ranges)
        for node in self.placeholders:
            if isinstance(node.meta.get("val"), torch.SymInt):
                sizes.learn(node.meta["val"], self.known[node])
        if (broken := sizes.broken_among(self._conditions)) is not None:
            found = ", ".join(f"{name!r} {list(chosen[name])}" for name in self._given)
            traced = ", ".join(str(list(examples[name].shape)) for name in self._given)
            raise InputError(
                f"{self.name} cannot take {found}: its trace for {traced} needs {broken}",
                remedy="call from_torch with examples of these shapes",
            )
        return sizes


def _own_weights(
    program: Any, specs: Mapping[Any, Any], paths: Mapping[Any, str]
) -> dict[Any, Any]:
    """A copy of each tensor that the program holds and uses. Tied weights share one."""
    stored, copies, weights = {**program.state_dict, **program.constants}, {}, {}
    written = {spec.target for spec in program.graph_signature.output_specs}
    for node, spec in specs.items():
        tensor = stored.get(spec.target)
        if isinstance(tensor, torch.Tensor) and (node.users or spec.target in written):
            if tensor.is_meta or tensor.layout != torch.strided:
                raise UnsupportedError(
                    f"weight {paths[node]!r} must hold its elements, and be dense"
                )
            place = tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
            if place not in copies:
                copies[place] = TorchTensor.of(tensor.detach().clone())
                copies[place].name = paths[node]
            weights[node] = copies[place]
    return weights


def _fixed(argument: Any) -> Any:
    return argument.node.hint if isinstance(argument, torch.SymInt) else argument


def _example_shape(node: Any) -> Ints:
    return tuple(int(_fixed(size)) for size in node.meta["val"].shape)


def _port_shape(wanted: Wanted | TorchTensor) -> Ints:
    """A complex number is a pair of reals."""
    return (*wanted.shape, 2) if wanted.dtype.is_complex else wanted.shape


def _merged(shape: Ints) -> Ints:
    """With its last axes merged, if it has too many."""
    kept = _HIGHEST_RANK - 1
    return shape if len(shape) <= _HIGHEST_RANK else (*shape[:kept], math.prod(shape[kept:]))


def _input(name: str, wanted: Wanted) -> tuple[Value, TorchTensor]:
    given = ops.input(name, _merged(_port_shape(wanted)), storage_of(wanted.dtype))
    stored = casts.flip_top_bit(given) if offset_of(wanted.dtype) else given
    stored = shapes.reshape(stored, _port_shape(wanted))
    if wanted.dtype.is_complex:
        return given, TorchTensor.of_parts(*shapes.unstack(stored, -1))
    return given, TorchTensor.stored_as(stored, wanted.dtype)


def _port_value(tensor: TorchTensor) -> Value:
    if tensor.dtype.is_complex:
        stored = shapes.stack([part.stored for part in tensor.parts], -1)
    else:
        stored = tensor.stored
    stored = shapes.reshape(stored, _merged(stored.shape))
    return casts.flip_top_bit(stored) if offset_of(tensor.dtype) else stored


def _elements(value: Value) -> Array | None:
    """None stands for zeros, which need no room in a file."""
    data = computed(value) if value.known is None else value.known
    return data if data.view(f"u{data.itemsize}").any() else None


def _record(name: str, tensor: TorchTensor) -> InterfaceTensor:
    element, shape = element_of(tensor.dtype.to_real()), _port_shape(tensor)
    return InterfaceTensor(
        name,
        caller_dtype=None if element == storage_of(tensor.dtype).numpy else element,
        caller_shape=shape if len(shape) > _HIGHEST_RANK else None,
    )


@contextlib.contextmanager
def _at_port(name: str, port: str) -> Iterator[None]:
    location = Location(name, place=port)
    try:
        with located_at(location):
            yield
    except Violation as broken:
        raise broken.error(location=location) from None
    except UnsupportedError as error:
        raise UnsupportedError(f"{location}: {error.problem}") from None
