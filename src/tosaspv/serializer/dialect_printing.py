"""A graph as text in MLIR's SPIR-V dialect. It holds every constant, so it can be read back."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tosaspv.ir import Array, Constant, DType, Fault, Graph, GraphError, Node, TensorType, Value
from tosaspv.ir.input_shapes import unique
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.families.layout import identity
from tosaspv.ops.parameters import OPERAND_KINDS, Kind
from tosaspv.serializer.carried_strings import graph_strings
from tosaspv.serializer.constant_bits import as_bits, raw_bytes
from tosaspv.serializer.declarations import GraphConstant
from tosaspv.serializer.dialect_spelling import CASES, ELEMENTS, OPERATIONS, STAMP
from tosaspv.serializer.spelling import encoded_parameters, encoded_type
from tosaspv.serializer.tensor_writing import MOST_INLINE_ELEMENTS
from tosaspv.spirv.words import storable

_CAPABILITIES = {
    DType.INT8: "Int8",
    DType.INT16: "Int16",
    DType.INT48: "Int64",
    DType.FP16: "Float16",
    DType.BF16: "BFloat16TypeKHR",
    DType.FP8E4M3: "Float8EXT",
    DType.FP8E5M2: "Float8EXT",
}
_EXTENSIONS = {
    "VulkanMemoryModel": "SPV_KHR_vulkan_memory_model",
    "TensorsARM": "SPV_ARM_tensors",
    "GraphARM": "SPV_ARM_graph",
    "BFloat16TypeKHR": "SPV_KHR_bfloat16",
    "Float8EXT": "SPV_EXT_float8",
}
_BARE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_ESCAPED = re.compile(rb'[^ -~]|["\\]')


def spirv_dialect(graph: Graph) -> str:
    """Of a graph that the checker has passed."""
    return "\n".join(_Printer(graph).lines())


class _Printer:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._names: dict[Value, str] = {
            value: f"%arg{position}" for position, value in enumerate(graph.inputs)
        }
        self._results = (f"%{number}" for number in itertools.count())
        self._constants: dict[str, str] = {}

    def lines(self) -> Iterator[str]:
        graph = self._graph
        inputs, outputs = graph.inputs, list(graph.outputs.values())
        given = [*(value.name for value in inputs), *graph.outputs, graph.name]
        *variables, entry = map(_symbol, unique(storable(name) or "unnamed" for name in given))
        yield f"spirv.module Logical Vulkan requires {self._requirements()}{self._stamp()} {{"
        ends = zip(variables, graph.interface.bindings(), (*inputs, *outputs), strict=True)
        for name, (descriptor_set, number), value in ends:
            pointer = f"!spirv.ptr<{_type(value.type)}, UniformConstant>"
            yield f"  spirv.GlobalVariable {name} bind({descriptor_set}, {number}) : {pointer}"
        yield f"  spirv.ARM.GraphEntryPoint {', '.join([entry, *variables])}"
        arguments = ", ".join(f"{self._names[value]}: {_type(value.type)}" for value in inputs)
        yield f"  spirv.ARM.Graph {entry}({arguments}) -> ({_types(outputs)}) {{"
        for node in graph.nodes:
            yield from (f"    {line}" for line in self._node(node))
        yield from (f"    {line}" for line in self._new_constants(outputs))
        yield f"    spirv.ARM.GraphOutputs {self._operands(outputs)}"
        yield "  }"
        yield "}"

    def _requirements(self) -> str:
        graph = self._graph
        values = (*graph.inputs, *graph.constants, *(node.output for node in graph.nodes))
        dtypes = {encoded_type(value.type).dtype for value in values}
        capabilities = ["Shader", "VulkanMemoryModel", "TensorsARM", "GraphARM"]
        capabilities += {name: None for dtype, name in _CAPABILITIES.items() if dtype in dtypes}
        extensions = [_EXTENSIONS[name] for name in capabilities if name in _EXTENSIONS]
        return f"#spirv.vce<v1.5, [{', '.join(capabilities)}], [{', '.join(extensions)}]>"

    def _stamp(self) -> str:
        """The first string, which is the version, is not worth printing alone."""
        strings = list(map(_quoted, graph_strings(self._graph)))
        return f" attributes {{{STAMP} = [{', '.join(strings)}]}}" if len(strings) > 1 else ""

    def _operands(self, values: Iterable[Value]) -> str:
        return f"{', '.join(self._names[value] for value in values)} : {_types(values)}"

    def _new_constants(self, values: Iterable[Value]) -> Iterator[str]:
        for value in values:
            if isinstance(value, Constant) and value not in self._names:
                definition = f"{_constant(value)} : {_type(value.type)}"
                if definition not in self._constants:
                    self._constants[definition] = f"%c{len(self._constants)}"
                    yield f"{self._constants[definition]} = {definition}"
                self._names[value] = self._constants[definition]

    def _node(self, node: Node) -> Iterator[str]:
        yield from self._new_constants(node.inputs)
        if node.op is identity:
            self._names[node.output] = self._names[node.inputs[0]]
            return
        if node.op.name not in OPERATIONS:
            message = "the SPIR-V dialect has only TOSA's operators"
            raise GraphError(Fault("unsupported", message, node.op.name, node.location))
        attributes = "".join(
            f"{name} = {_attribute(kind, node.attributes[name], node)}, "
            for name, kind, _ in encoded_parameters(operator_of(node))
            if kind not in OPERAND_KINDS
        )
        result, type = next(self._results), _types(node.outputs)
        type = type if len(node.outputs) == 1 else f"!spirv.struct<({type})>"
        operation = f"{OPERATIONS[node.op.name]} {attributes}{self._operands(node.inputs)}"
        yield f"{result} = {operation} -> {type}"
        self._names[node.output] = result
        for output in node.outputs if len(node.outputs) > 1 else ():
            self._names[output] = part = next(self._results)
            yield f"{part} = spirv.CompositeExtract {result}[{output.index} : i32] : {type}"


def _type(type: TensorType) -> str:
    dtype, shape = encoded_type(type)
    return f"!spirv.arm.tensor<{''.join(f'{size}x' for size in shape)}{ELEMENTS[dtype]}>"


def _types(values: Iterable[Value]) -> str:
    return ", ".join(_type(value.type) for value in values)


def _quoted(text: str) -> str:
    return '"' + _ESCAPED.sub(lambda found: b"\\%02X" % found[0][0], text.encode()).decode() + '"'


def _symbol(name: str) -> str:
    return "@" + (name if _BARE_NAME.fullmatch(name) else _quoted(name))


def _attribute(kind: Kind, value: Any, node: Node) -> str:
    match kind:
        case Kind.BOOL:
            return str(bool(value)).lower()
        case Kind.INT:
            return str(value)
        case Kind.INTS:
            return str(list(value))
        case Kind.SCALAR:
            dtype = node.inputs[0].dtype
            return f"{_literal(np.array(value).astype(dtype.numpy))} : {ELEMENTS[dtype]}"
    return f"<{CASES[kind][value]}>"


def _constant(constant: Constant) -> str:
    if constant.data is None:
        if not isinstance(constant, GraphConstant):
            raise GraphError(Fault("constant", f"a constant of {constant.type} has no data"))
        return f"spirv.ARM.GraphConstant id = {constant.number}"
    dtype, shape = encoded_type(constant.type)
    # An empty shape, which is that of rank 0, is written as [1].
    data = constant.data if constant.data.size else np.ones(1)
    data = data.astype(dtype.numpy, copy=False).reshape(shape)
    bits = as_bits(without_repeats(data))
    if bits.min() == bits.max():
        elements = _literal(data[(0,) * data.ndim + (...,)])
    elif dtype is DType.BOOL:  # MLIR's releases differ on how hexadecimal holds these.
        elements = str(data.tolist()).lower()
    elif data.size <= MOST_INLINE_ELEMENTS:
        elements = _literal(data)
    else:
        elements = f'"0x{raw_bytes(data).hex().upper()}"'
    return f"spirv.Constant dense<{elements}>"


def _literal(data: Array) -> str:
    """A float has as few digits as give its bits back, and is in hexadecimal if none do."""
    if data.ndim:
        return f"[{', '.join(_literal(data[index, ...]) for index in range(len(data)))}]"
    if data.dtype.kind in "bi":
        return str(data.item()).lower()
    single = np.float32(data)
    if np.isfinite(single):
        is_plain = single == 0 or 1e-4 <= abs(single) < 1e8
        format = np.format_float_positional if is_plain else np.format_float_scientific
        if np.float32(float(text := format(single, trim="0"))) == single:
            return text
    return f"0x{int(as_bits(data)):0{2 * data.itemsize}X}"
