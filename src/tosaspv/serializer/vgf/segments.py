"""A graph as a VGF's segments: each shader is one, and so is all the TOSA between shaders."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tosaspv.ir import Array, Graph, Input, InputError, Interface, InterfaceTensor, Node, Value
from tosaspv.ir.input_shapes import unique
from tosaspv.ir.interface import Binding
from tosaspv.ir.mapping import map_nodes
from tosaspv.ops.opaque import is_opaque
from tosaspv.serializer.spelling import encoded_type
from tosaspv.serializer.vgf.constant_table import numbered_from, sparse_axes
from tosaspv.serializer.vgf.shaders import TENSOR_DESCRIPTOR, Shader, ShaderPort, View
from tosaspv.serializer.vulkan_formats import FORMATS, UNSIGNED_FORMATS
from tosaspv.serializer.writing import Module


@dataclasses.dataclass(eq=False)
class Stored:
    """A tensor that lies in memory between segments, or between them and the application."""

    value: Value
    record: InterfaceTensor
    binding: Binding = dataclasses.field(init=False)
    slot: int = dataclasses.field(init=False)
    """Its number in the model's own list, which has no sets: its binding's, if those differ."""
    view: View | None = None
    """That of the first segment to use it, which is also the application's."""

    @property
    def as_tensor(self) -> View:
        dtype, shape = encoded_type(self.value.type)
        is_unsigned = self.record.is_unsigned or self.record.has_unsigned_format
        return View(
            TENSOR_DESCRIPTOR, (UNSIGNED_FORMATS if is_unsigned else FORMATS)[dtype].number, shape
        )


class Use(NamedTuple):
    tensor: Stored
    binding: Binding
    view: View


class Step(NamedTuple):
    code: Module | Shader
    inputs: list[Use]
    outputs: list[Use]


class Segments(NamedTuple):
    name: str
    steps: list[Step]
    inputs: list[Stored]
    outputs: list[Stored]
    sparse_axes: dict[int, int]
    """By the index of each constant that is 2:4 sparse."""
    given_ids: list[int]
    """The GraphConstantID that each constant would have in a `.spv`."""

    @property
    def constants(self) -> list[Array]:
        """The file's table, in which each one's index is its GraphConstantID."""
        return [data for module in self.modules for data in module.constants.values()]

    @property
    def modules(self) -> list[Module]:
        return [step.code for step in self.steps if isinstance(step.code, Module)]

    @property
    def shaders(self) -> list[Shader]:
        return [step.code for step in self.steps if isinstance(step.code, Shader)]


def segments_of(graph: Graph, serialize: Callable[[Graph], Module]) -> Segments:
    return _Partition(graph).segments(serialize)


class _Partition:
    """A value's stage is the length of the longest chain of shaders that leads to it.

    Each stage runs its shaders and then its TOSA.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._stages: dict[Value, int] = {}
        self._shaders: dict[int, list[Node]] = defaultdict(list)
        self._nodes: dict[int, list[Node]] = defaultdict(list)
        self._written: dict[int, list[Stored]] = defaultdict(list)
        """The outputs of each stage's TOSA."""
        self._inputs = list(map(Stored, graph.inputs, graph.interface.inputs))
        self._outputs = list(map(Stored, graph.outputs.values(), graph.interface.outputs))
        self._between: list[Stored] = []
        self._homes = {tensor.value: tensor for tensor in self._inputs}
        for node in graph.nodes:
            stage = max(map(self._stage, node.inputs), default=0) + is_opaque(node)
            self._stages |= dict.fromkeys(node.outputs, stage)
            (self._shaders if is_opaque(node) else self._nodes)[stage].append(node)
        for tensor in self._outputs:
            self._store(tensor)
        for node in graph.nodes:
            for value in self._crossing(node):
                if value not in self._homes:
                    record = InterfaceTensor(f"intermediate_{len(self._between)}")
                    self._between.append(Stored(value, record))
                    self._store(self._between[-1])
        self._bind()

    def _stage(self, value: Value) -> int:
        return self._stages.get(value, 0)

    def _crossing(self, node: Node) -> Sequence[Value]:
        """The values that a node needs in memory. TOSA has its own copy of a constant."""
        if is_opaque(node):
            return (*node.inputs, *node.outputs)
        stage = self._stage(node.output)
        return [value for value in node.inputs if value.producer and self._stage(value) < stage]

    def _store(self, tensor: Stored) -> None:
        """A shader writes each result once. Any other output is written, or copied, by TOSA."""
        value = tensor.value
        if value in self._homes or not (value.producer and is_opaque(value.producer)):
            self._written[self._stage(value)].append(tensor)
        self._homes.setdefault(value, tensor)

    def _bind(self) -> None:
        """Free numbers go to the inputs, the tensors between and the outputs, as Arm's do."""
        tensors = [*self._inputs, *self._between, *self._outputs]
        bindings = Interface(tuple(tensor.record for tensor in tensors), ()).bindings()
        is_distinct = len({binding.number for binding in bindings}) == len(bindings)
        for position, (tensor, binding) in enumerate(zip(tensors, bindings, strict=True)):
            tensor.binding = binding
            tensor.slot = binding.number if is_distinct else position

    def segments(self, serialize: Callable[[Graph], Module]) -> Segments:
        steps: list[Step] = []
        sparse: dict[int, int] = {}
        given_ids: list[int] = []
        for stage in range(1 + max(self._stages.values(), default=0)):
            steps += map(self._shader_step, self._shaders[stage])
            if written := self._written[stage]:
                read, part = self._part(stage, written)
                given = serialize(part)
                module = numbered_from(len(given_ids), given)
                given_ids += sorted(given.constants)
                sparse |= sparse_axes(part, module)
                steps.append(Step(module, _as_tensors(read), _as_tensors(written)))
        self._require_state_recorded(steps)
        for step in steps:
            for use in (*step.inputs, *step.outputs):
                use.tensor.view = use.tensor.view or use.view
        return Segments(self._graph.name, steps, self._inputs, self._outputs, sparse, given_ids)

    def _require_state_recorded(self, steps: Sequence[Step]) -> None:
        modules = (step for step in steps if isinstance(step.code, Module))
        recorded = {use.tensor for step in modules for use in step.inputs}
        for tensor in self._inputs:
            if tensor.record.state and tensor not in recorded:
                raise InputError(
                    f"a VGF cannot record the state {tensor.record.name!r}, which no TOSA reads",
                    remedy="make it an ordinary input, with --no-state or with_state({})",
                )

    def _shader_step(self, node: Node) -> Step:
        def uses(values: Sequence[Value], ports: Sequence[ShaderPort]) -> list[Use]:
            return [
                Use(self._homes[value], *port) for value, port in zip(values, ports, strict=True)
            ]

        shader = node.attributes["body"]
        return Step(shader, uses(node.inputs, shader.inputs), uses(node.outputs, shader.outputs))

    def _part(self, stage: int, written: Sequence[Stored]) -> tuple[list[Stored], Graph]:
        """A stage's TOSA as a graph, after the tensors that it reads."""
        if not any(self._shaders.values()):
            return self._inputs, self._graph
        nodes = self._nodes[stage]
        own = {value for node in nodes for value in node.outputs}
        used = [
            *(value for node in nodes for value in node.inputs),
            *(each.value for each in written),
        ]
        outside = (
            value
            for value in used
            if value not in own and (value.producer or isinstance(value, Input))
        )
        read = [self._homes[value] for value in dict.fromkeys(outside)]
        input_names = unique(tensor.record.name for tensor in read)
        inputs: dict[Value, Value] = {
            tensor.value: Input(tensor.value.type, name)
            for tensor, name in zip(read, input_names, strict=True)
        }
        mapped = map_nodes(nodes, replaced=inputs)
        output_names = unique(tensor.record.name for tensor in written)
        outputs = [mapped.get(tensor.value, tensor.value) for tensor in written]
        interface = Interface(_records(read, input_names), _records(written, output_names))
        named = dict(zip(output_names, outputs, strict=True))
        name, origin = self._graph.name, self._graph.origin
        part = Graph([*inputs.values()], named, name, origin, interface.without_state())
        # A state may be fed by another segment's output. Its module still has the record.
        part.interface = interface
        return read, part


def _records(tensors: Sequence[Stored], names: Sequence[str]) -> tuple[InterfaceTensor, ...]:
    return tuple(
        each.record._replace(name=name, binding=each.binding)
        for each, name in zip(tensors, names, strict=True)
    )


def _as_tensors(tensors: Sequence[Stored]) -> list[Use]:
    return [Use(each, each.binding, each.as_tensor) for each in tensors]
