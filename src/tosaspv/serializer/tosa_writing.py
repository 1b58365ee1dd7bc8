"""A graph as a TOSA 1.0 flatbuffer (`.tosa`)."""

import itertools
from collections.abc import Sequence
from typing import Any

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
    UnsupportedError,
    Value,
)
from tosaspv.ir.input_shapes import unique
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.opaque import is_opaque
from tosaspv.ops.parameters import Kind
from tosaspv.serializer import tosa_schema as schema
from tosaspv.serializer.carried_strings import graph_strings
from tosaspv.serializer.tosa_schema import (
    BlockField,
    GraphField,
    OperatorField,
    RegionField,
    ShapeField,
    TensorField,
    VersionField,
)
from tosaspv.spirv.words import storable
from tosaspv.support.flatbuffer_building import MOST_BYTES, Fields, flatbuffer

_VERSION = {
    VersionField.MAJOR: 1,
    VersionField.MINOR: 0,
    VersionField.PATCH: 0,
    VersionField.IS_DRAFT: False,
}
_OPERATOR_CODES = {name: code for code, name in schema.OPERATOR_NAMES.items()}
_TYPE_CODES = {dtype: code for code, dtype in schema.DTYPES.items()}
_CHOICE_CODES = {
    kind: {choice: code for code, choice in choices.items()}
    for kind, choices in schema.CHOICES.items()
}
_BYTES_IN_A_TENSOR = 512
"""Beside its data, and with its operator. Well above the usual."""


def tosa_flatbuffer(graph: Graph) -> memoryview:
    """Of a graph that the checker has passed. Equal graphs give equal bytes."""
    size = sum(constant.type.size * constant.dtype.bits // 8 for constant in graph.constants)
    size += sum(constant.type.size for constant in graph.constants if constant.dtype is DType.BOOL)
    size += _BYTES_IN_A_TENSOR * (len(graph.nodes) + len(graph.constants))
    if size > MOST_BYTES:
        problem = f"a .tosa holds up to {MOST_BYTES:,} bytes, and this graph needs about {size:,}"
        raise UnsupportedError(problem, remedy="write a .vgf or a .spv")
    # Arm's tools look for a region and a block of this name.
    region = {RegionField.NAME: "main", RegionField.BLOCKS: [_Block(graph).fields()]}
    root = {
        GraphField.VERSION: _VERSION,
        GraphField.REGIONS: [region],
        GraphField.STAMP: graph_strings(graph),
    }
    return flatbuffer(root, b"TOSA", size)


class _Block:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        given = [*(value.name for value in graph.inputs), *graph.outputs]
        self._ends = unique(storable(name) or "unnamed" for name in given)
        self._taken = set(self._ends)
        self._numbers = itertools.count()
        self._names: dict[Value, str] = {}
        self._operators: list[Fields] = []
        self._tensors: list[Fields] = []
        self._shapes: list[Fields] = []

    def fields(self) -> Fields:
        graph = self._graph
        inputs, outputs = self._ends[: len(graph.inputs)], self._ends[len(graph.inputs) :]
        returned = list(zip(graph.outputs.values(), outputs, strict=True))
        for value, name in (*zip(graph.inputs, inputs, strict=True), *returned):
            self._names.setdefault(value, name)
        for value in graph.inputs:
            self._declare(value)
        for constant in graph.constants:
            name = "CONST_SHAPE" if constant.dtype is DType.SHAPE else "CONST"
            self._add(name, [], [self._declare(constant)], {})
        for node in graph.nodes:
            results = list(map(self._declare, node.outputs))
            self._add(node.op.name, node.inputs, results, _attributes(node))
        for value, name in returned:  # A tensor has one name, so any other is a copy's.
            if self._names[value] != name:
                self._tensors.append(_tensor(name, value))
                self._add("IDENTITY", [value], [name], {})
        return {
            BlockField.NAME: "main",
            BlockField.OPERATORS: self._operators,
            BlockField.TENSORS: self._tensors,
            BlockField.INPUTS: inputs,
            BlockField.OUTPUTS: outputs,
            BlockField.SHAPES: self._shapes,
        }

    def _declare(self, value: Value) -> str:
        if value not in self._names:
            name = storable(value.name)
            while not name or name in self._taken:
                name = f"t{next(self._numbers)}"
            self._taken.add(name)
            self._names[value] = name
        name, data = self._names[value], None
        if isinstance(value, Constant):
            if value.data is None:
                raise InputError(f"a constant of {value.type} was read without its data")
            data = _packed(value.data, value.dtype)
        if value.dtype is DType.SHAPE:
            self._shapes.append(
                {ShapeField.NAME: name, ShapeField.RANK: value.type.size, ShapeField.DATA: data}
            )
        else:
            self._tensors.append({**_tensor(name, value), TensorField.DATA: data})
        return name

    def _add(self, name: str, inputs: Sequence[Value], outputs: list[str], fields: Fields) -> None:
        code = _OPERATOR_CODES[name]
        operator = {
            OperatorField.OP: code,
            OperatorField.ATTRIBUTE_TYPE: np.uint8(code),
            OperatorField.ATTRIBUTE: fields,
            OperatorField.INPUTS: [self._names[value] for value in inputs],
            OperatorField.OUTPUTS: outputs,
        }
        self._operators.append(operator)


def _tensor(name: str, value: Value) -> Fields:
    return {
        TensorField.NAME: name,
        TensorField.SHAPE: np.array(value.shape, np.int32),
        TensorField.TYPE: _TYPE_CODES[value.dtype],
    }


def _attributes(node: Node) -> Fields:
    if not operator_of(node).is_tosa:
        message = "this is not a TOSA operator, and folding has not turned it into one"
        if is_opaque(node):
            message = f"{node.attributes['body']} is not written to a .tosa; a .vgf can hold it"
        raise GraphError(Fault("unsupported", message, node.op.name, node.location))
    parameters = enumerate(schema.attribute_fields(operator_of(node).attributes))
    return {at: _attribute(kind, node.attributes[name], node) for at, (name, kind, _) in parameters}


def _attribute(kind: Kind, value: Any, node: Node) -> object:
    match kind:
        case Kind.BOOL:
            return bool(value)
        case Kind.INT:
            return int(value)
        case Kind.INTS:
            return np.array(value, np.int32)
        case Kind.SCALAR:
            dtype = node.inputs[0].dtype
            return _packed(np.array(value).astype(dtype.numpy), dtype)
    return _CHOICE_CODES[kind][value]


def _packed(data: Array, dtype: DType) -> Array:
    """As bytes, with two int4 in each, the low half first, and an int48 in six."""
    raw: Array = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
    if dtype is DType.INT4:
        halves = np.pad(raw & 15, (0, raw.size % 2))
        raw = halves[::2] | halves[1::2] << 4
    elif dtype is DType.INT48:
        raw = raw.reshape(-1, 8)[:, :6].ravel()
    return raw
