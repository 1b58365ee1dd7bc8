"""A graph to a SPIR-V graph module."""

from collections.abc import Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from tosaspv.ir import (
    Array,
    Constant,
    DType,
    Fault,
    Graph,
    GraphError,
    InputError,
    Node,
    TensorType,
    UnsupportedError,
    Value,
)
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.families.layout import identity, reshape
from tosaspv.ops.opaque import is_opaque
from tosaspv.ops.parameters import OPERAND_KINDS, Kind
from tosaspv.ops.values import const_shape
from tosaspv.serializer.debug_names import write_debug_names
from tosaspv.serializer.declarations import GraphConstant
from tosaspv.serializer.spelling import ENUMERATIONS, INSTRUCTION_SET, encoded_parameters
from tosaspv.serializer.stamp import requirement_strings, stamp_strings
from tosaspv.serializer.tensor_writing import TensorWriter
from tosaspv.spirv import (
    Capability,
    Decoration,
    MemoryModel,
    ModuleWriter,
    Op,
    StorageClass,
    string_words,
)
from tosaspv.spirv.tables import TOSA_INSTRUCTIONS

_SPIRV_VERSION = (1, 5)


class Module(NamedTuple):
    code: bytes
    constants: Mapping[int, Array]
    """The data of each `OpGraphConstantARM`, contiguous, by its GraphConstantID."""


def serialize(graph: Graph, *, replicate: bool = True, debug_names: bool = False) -> Module:
    """The module for a graph that the checker has passed. Equal graphs give equal bytes.

    Its entry point has the graph's name, and its variables the interface's `bindings()`.
    Without `replicate` a large constant of one value is stored in full, and needs no feature.
    `debug_names` adds the names of layers and tensors, for a driver's profiler.
    """
    kept = {each.number for each in graph.constants if isinstance(each, GraphConstant)}
    writer = _GraphWriter(replicate, graph.origin.constant_ids | kept)
    return writer.write(_with_distinct_outputs(graph), debug_names)


def _with_distinct_outputs(graph: Graph) -> Graph:
    """Of outputs that share a result, Arm's layer fills only the last. So the others get copies."""
    outputs = list(graph.outputs.values())
    taken: set[Value] = set()
    for position, value in enumerate(outputs):
        while value.producer and value.producer.op is identity:
            value = value.producer.inputs[0]
        if value in taken and reshape.rows and reshape.rows.find({"input1": value.dtype}):
            outputs[position] = reshape.build([value, const_shape(value.shape)], {}).output
        elif value.producer:
            taken.add(value)
    return graph if outputs == list(graph.outputs.values()) else graph.with_outputs(outputs)


class _GraphWriter:
    def __init__(self, replicate: bool, reserved: Set[int]) -> None:
        self._module = ModuleWriter(_SPIRV_VERSION)
        self._module.memory_model = MemoryModel.Vulkan
        self._module.require(
            Capability.Shader,
            Capability.VulkanMemoryModel,
            Capability.TensorsARM,
            Capability.GraphARM,
        )
        self._tensors = TensorWriter(self._module, replicate, reserved)
        self._ids: dict[Value, int] = {}
        self._instructions: dict[Node, int] = {}

    def write(self, graph: Graph, debug_names: bool) -> Module:
        module = self._module
        for text in stamp_strings(graph.interface):
            module.string(text)
        graph_id = self._begin(graph)
        for index, value in enumerate(graph.inputs):
            type = self._tensors.type(value.type)
            self._ids[value] = module.compute(Op.GraphInputARM, type, module.uint(index))
        for node in graph.nodes:
            self._write_node(node)
        for index, value in enumerate(graph.outputs.values()):
            module.do(Op.GraphSetOutputARM, self._id_of(value), module.uint(index))
        module.do(Op.GraphEndARM)
        for text in requirement_strings(self._instructions):
            module.string(text)
        if debug_names:
            write_debug_names(module, graph, graph_id, self._instructions, self._ids)
        return Module(module.to_bytes(), self._tensors.graph_constants)

    def _begin(self, graph: Graph) -> int:
        module = self._module
        interface = [*((value.name, value) for value in graph.inputs), *graph.outputs.items()]
        types, variables = [], []
        for binding, (name, value) in zip(graph.interface.bindings(), interface, strict=True):
            types.append(self._tensors.type(value.type))
            variable = module.variable(StorageClass.UniformConstant, types[-1])
            module.name(variable, name)
            module.decorate(variable, Decoration.DescriptorSet, binding.descriptor_set)
            module.decorate(variable, Decoration.Binding, binding.number)
            variables.append(variable)
        result = module.new_id()
        module.do(Op.GraphEntryPointARM, result, *string_words(graph.name), *variables)
        module.do(Op.GraphARM, module.type(Op.TypeGraphARM, len(graph.inputs), *types), result)
        return result

    def _write_node(self, node: Node) -> None:
        if node.op is identity:
            self._ids[node.output] = self._id_of(node.inputs[0])
            return
        if is_opaque(node):
            message = f"a module cannot hold {node.attributes['body']}; a .vgf can"
            raise GraphError(Fault("unsupported", message, node.op.name, node.location))
        if not operator_of(node).is_tosa:
            message = "this is not a TOSA operator, and folding has not turned it into one"
            raise GraphError(Fault("unsupported", message, node.op.name, node.location))
        try:
            self._write_instruction(node)
        except UnsupportedError as error:
            fault = Fault("encoding", str(error), node.op.name, node.location)
            raise GraphError(fault) from None

    def _write_instruction(self, node: Node) -> None:
        module = self._module
        operands = [
            self._attribute(kind, node.attributes[name], node)
            for name, kind, _ in encoded_parameters(operator_of(node))
            if kind not in OPERAND_KINDS
        ]
        operands += map(self._id_of, node.inputs)
        instruction = module.instruction_set(INSTRUCTION_SET), TOSA_INSTRUCTIONS[node.op.name][0]
        types = [self._tensors.type(output.type) for output in node.outputs]
        result_type = types[0] if len(types) == 1 else module.type(Op.TypeStruct, *types)
        results = module.compute(Op.ExtInst, result_type, *instruction, *operands)
        self._instructions[node] = results
        if len(types) == 1:
            self._ids[node.output] = results
            return
        for output, type in zip(node.outputs, types, strict=True):
            self._ids[output] = module.compute(Op.CompositeExtract, type, results, output.index)

    def _attribute(self, kind: Kind, value: Any, node: Node) -> int:
        match kind:
            case Kind.BOOL:
                return self._tensors.scalar(DType.BOOL, value)
            case Kind.INT:
                return self._module.uint(value)
            case Kind.INTS:
                type = TensorType(DType.SHAPE, (len(value),))
                return self._tensors.constant(type, np.array(value, np.int64))
            case Kind.SCALAR:
                return self._tensors.scalar(node.inputs[0].dtype, value)
        return self._module.uint(ENUMERATIONS[kind][value])

    def _id_of(self, value: Value) -> int:
        if isinstance(value, Constant) and value not in self._ids:
            if value.data is None:
                raise InputError(f"a constant of {value.type} was read without its data")
            number = value.number if isinstance(value, GraphConstant) else None
            self._ids[value] = self._tensors.constant(value.type, value.data, number)
        return self._ids[value]
