"""A VGF to one graph: its segments in turn, each reading what the earlier ones wrote."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tosaspv.ir import (
    DType,
    Graph,
    InterfaceTensor,
    Location,
    Node,
    Origin,
    TensorType,
    UnsupportedError,
    Value,
)
from tosaspv.ir.input_shapes import Declared, FixedInputs, InputShapes
from tosaspv.ops.opaque import custom, is_opaque
from tosaspv.serializer.assembling import ModuleTensor, Parts, assemble, inputs_for
from tosaspv.serializer.bodies import Body, Port, reshaped
from tosaspv.serializer.parsing import ParsedModule
from tosaspv.serializer.specialization import Specialization, require_declared
from tosaspv.serializer.spelling import encoded_type
from tosaspv.serializer.vgf.container import (
    Container,
    Resource,
    Segment,
    Slot,
    Storage,
    damaged,
    read_container,
)
from tosaspv.serializer.vgf.shaders import Shader, ShaderPort
from tosaspv.serializer.vulkan_formats import DTYPES
from tosaspv.support.allowance import Allowance


def read_vgf(
    path: Path,
    data: memoryview,
    input_shapes: InputShapes | None = None,
    specialize: Specialization | None = None,
) -> Graph:
    """The one graph that a VGF holds, unchecked."""
    return Model(str(path), data, specialize=specialize).graph(input_shapes)


class Model:
    """A VGF whose modules have been parsed. `is_lenient` is as for a `Body`."""

    def __init__(
        self,
        file: str,
        data: memoryview,
        is_lenient: bool = False,
        specialize: Specialization | None = None,
    ) -> None:
        self._file = file
        self._reread = functools.partial(read_vgf, Path(file), data, specialize=specialize)
        self._container = _with_segments_bindings(read_container(data, file))
        allowance = Allowance(len(data))
        self._steps = [
            _GraphStep(segment, file, allowance, is_lenient, specialize)
            if segment.is_graph
            else _ShaderStep(segment, file)
            for segment in self._container.segments
        ]
        self._graphs = [step for step in self._steps if isinstance(step, _GraphStep)]
        self.modules = [step.module for step in self._graphs]
        require_declared(specialize, {id for each in self.modules for id in each.spec_ids}, file)

    def graph(self, shapes: InputShapes | None) -> Graph:
        """Its steps keep their values, so this is called once."""
        container, types = self._container, self._types()
        declared = [
            (name, types.get(slot.resource.storage, slot.resource.type))
            for name, slot in container.inputs
        ]
        fixed = FixedInputs(declared, shapes)
        memory = _Memory(self._file, types)
        inputs = inputs_for(fixed)
        for (_, slot), value in zip(container.inputs, inputs, strict=True):
            memory.store(slot.resource, value)
        nodes = [node for step in self._steps for node in step.run(memory)]
        outputs = [
            memory.output(slot.resource, f"output {name!r}") for name, slot in container.outputs
        ]
        names = {step.body.name for step in self._graphs}
        origin = Origin(
            tuple(dict.fromkeys(note for module in self.modules for note in module.origin.notes)),
            frozenset(number for module in self.modules for number in module.origin.constant_ids),
            {name: it for module in self.modules for name, it in module.origin.scales.items()},
        )
        parts = Parts(
            names.pop() if len(names) == 1 else "main",
            self._tensors(container.inputs, inputs, "input"),
            self._tensors(container.outputs, outputs, "output"),
            nodes,
            origin,
        )
        return assemble(parts, fixed, self._reread)

    def _types(self) -> dict[Storage, Declared]:
        """The type in which graphs see each memory. Only a module can mark rank 0 and int4."""
        types = {}
        for step in self._graphs:
            for port, resource in step.inputs:
                is_marked = port.type.shape == () or port.type.dtype is DType.INT4
                types[resource.storage] = port.type if is_marked else resource.type
        return types

    def _tensors(
        self, slots: Sequence[tuple[str, Slot]], values: Sequence[Value], role: str
    ) -> list[ModuleTensor]:
        """A tensor's record is that of a graph's port for it, if there is one."""
        ports = (
            pair
            for step in self._graphs
            for pair in (step.inputs if role == "input" else step.outputs)
        )
        records = {resource.storage: port.record for port, resource in ports}
        tensors = []
        for (name, (binding, resource)), value in zip(slots, values, strict=True):
            record = records.get(resource.storage, InterfaceTensor(name))
            if (
                resource.has_unsigned_format
                and not record.is_unsigned
                and value.dtype is resource.type.dtype
            ):
                record = record._replace(has_unsigned_format=True)
            tensors.append(ModuleTensor(record._replace(name=name, binding=binding), value))
        return tensors


def _with_segments_bindings(container: Container) -> Container:
    """The model's own list has no sets, so an only graph knows better where its tensors are."""
    if [segment.is_graph for segment in container.segments] != [True]:
        return container
    [segment] = container.segments
    own = {slot.resource: slot for slot in (*segment.inputs, *segment.outputs)}
    return container._replace(
        inputs=[(name, own.get(slot.resource, slot)) for name, slot in container.inputs],
        outputs=[(name, own.get(slot.resource, slot)) for name, slot in container.outputs],
    )


class _Memory:
    """The value that each resource holds so far."""

    def __init__(self, file: str, types: Mapping[Storage, Declared]) -> None:
        self._file = file
        self._types = types
        self._values: dict[Storage, Value] = {}

    def type_of(self, resource: Resource) -> Declared:
        """Of what a shader writes there: the type that a graph reads, if one does."""
        return self._types.get(resource.storage, resource.type)

    def store(self, resource: Resource, value: Value) -> None:
        self._values[resource.storage] = value

    def load(self, resource: Resource, reader: str) -> Value:
        if resource.storage not in self._values:
            raise damaged(self._file, f"nothing writes the tensor that {reader} reads")
        return self._values[resource.storage]

    def output(self, resource: Resource, reader: str) -> Value:
        value = self.load(resource, reader)
        if not (value.producer and is_opaque(value.producer)):
            self.require_fit(value, resource.type, reader)
        # Arm's converter gives the true rank here, where its module has to say [1].
        return reshaped(value, ()) if resource.type.shape == () and value.rank else value

    def require_fit(self, value: Value, declared: Declared, reader: str) -> None:
        dtype, shape = encoded_type(value.type)
        same_shape = declared.admits(shape) or (declared.shape == () and shape == (1,))
        # A result is left with unknown dimensions only by a fault, which the checker will report.
        fits = same_shape or not value.type.is_static
        if declared.dtype not in (dtype, value.dtype) or not fits:
            raise damaged(self._file, f"{reader} is {declared}, but is given {value.type}")


class _GraphStep:
    """A segment, with the resource that is bound to each of its graph's ports."""

    def __init__(
        self,
        segment: Segment,
        file: str,
        allowance: Allowance,
        is_lenient: bool,
        specialize: Specialization | None,
    ) -> None:
        self._file = file
        self._name = f"segment {segment.name!r}"
        place, entry_point = f"{file}: {self._name}", segment.code.entry_point
        self.module = ParsedModule(
            segment.code.data, segment.constants, place, allowance, specialize
        )
        entries = {entry.name: entry for entry in self.module.entry_points}
        if entry_point not in entries:
            raise damaged(file, f"{self._name} has no entry point {entry_point!r}")
        self.body = Body(self.module, entries[entry_point], is_lenient)
        self.inputs = list(self._bound(self.body.inputs, segment.inputs))
        self.outputs = list(self._bound(self.body.outputs, segment.outputs))

    def run(self, memory: _Memory) -> list[Node]:
        inputs = []
        for port, resource in self.inputs:
            reader = f"input {port.position} of {self._name}"
            inputs.append(memory.load(resource, reader))
            memory.require_fit(inputs[-1], port.type, reader)
        for (port, resource), value in zip(self.outputs, self.body.run(inputs), strict=True):
            memory.require_fit(value, resource.type, f"output {port.position} of {self._name}")
            memory.store(resource, value)
        return self.body.nodes

    def _bound(
        self, ports: Sequence[Port], slots: Sequence[Slot]
    ) -> Iterator[tuple[Port, Resource]]:
        """A slot is found by its set and number or, as older files give no sets, by its number."""
        by_binding, by_number = dict(slots), {slot.binding.number: slot.resource for slot in slots}
        for port in ports:
            binding = port.record.binding
            if binding is None or binding.number not in by_number or port.element:
                raise damaged(self._file, f"{self._name} binds nothing to {port.name!r}")
            resource = by_binding.get(binding, by_number[binding.number])
            if resource.view.format not in DTYPES:
                problem = f"has VkFormat {resource.view.format}, which is no TOSA type"
                raise damaged(self._file, f"resource {resource.number} {problem}")
            yield port, resource


class _ShaderStep:
    def __init__(self, segment: Segment, file: str) -> None:
        self._segment = segment
        self._location = Location(file, place=f"segment {segment.name!r}")

    def run(self, memory: _Memory) -> list[Node]:
        """What it binds and does not list as an input is its own to write."""
        segment, code = self._segment, self._segment.code
        read = {slot.resource for slot in segment.inputs}
        inputs = [slot for slot in segment.descriptors if slot.resource in read]
        outputs = [slot for slot in segment.descriptors if slot.resource not in read]
        types = [memory.type_of(slot.resource) for slot in outputs]
        is_in_place = any(slot.resource in read for slot in segment.outputs)
        if is_in_place or not types or not all(type.is_static for type in types):
            raise UnsupportedError(
                f"{self._location}: a shader must write tensors of its own, with shapes"
            )
        shader = Shader(
            code.name,
            code.entry_point,
            code.language,
            bytes(code.data),
            (*segment.dispatch_shape, 1, 1, 1)[:3],
            tuple(ShaderPort(slot.binding, slot.resource.view) for slot in inputs),
            tuple(ShaderPort(slot.binding, slot.resource.view) for slot in outputs),
            tuple(TensorType(type.dtype, type.shape or ()) for type in types),
            segment.push_constant_ranges,
        )
        operands = [memory.load(slot.resource, self._location.place) for slot in inputs]
        node = Node(custom, operands, {"body": shader}, shader.results, self._location)
        for slot, value in zip(outputs, node.outputs, strict=True):
            memory.store(slot.resource, value)
        return [node]
