"""A TOSA flatbuffer to a graph."""

import functools
import graphlib
from collections.abc import Sequence
from typing import NamedTuple

from tosaspv.importers.building import GraphBuilder, refusing, require_supported
from tosaspv.importers.custom import custom_results
from tosaspv.importers.flatbuffer.attributes import attributes_of, custom_attributes
from tosaspv.importers.flatbuffer.tensors import DeclaredTensor, tensors_of
from tosaspv.importers.tosa_variables import Variable
from tosaspv.ir import DType, FormatError, Graph, Location, UnsupportedError, Value
from tosaspv.ir.input_shapes import Declared, InputShapes, unique
from tosaspv.ops.conditions import require, require_at_least, shape_values
from tosaspv.ops.tosa_1_1 import unsigned_cast
from tosaspv.serializer.tosa_schema import (
    OPERATOR_NAMES,
    BlockField,
    GraphField,
    OperatorField,
    RegionField,
    VersionField,
)
from tosaspv.support.flatbuffer_tables import Buffer, Damage, Table

_CONSTANTS = ("CONST", "CONST_SHAPE")
_DECLARE = "VARIABLE"


class _Operation(NamedTuple):
    name: str
    inputs: list[str]
    outputs: list[str]
    table: Table
    location: Location


def read_flatbuffer(data: memoryview, file: str, input_shapes: InputShapes | None = None) -> Graph:
    """The graph of the region named "main", or else of the first. Its constants view `data`."""
    try:
        root = Buffer(data).table(0)
        _require_version_1(root, file)
        name, block = entry_block(root)
        reader = _BlockReader(block, file, input_shapes)
        reread = functools.partial(read_flatbuffer, data, file)
        graph = reader.builder.finish(name, reader.read_outputs(), Location(file), reread)
        if strings := root.strings(GraphField.STAMP):
            from tosaspv.importers.stamped_interface import with_stamp

            return with_stamp(graph, strings, file)
        return graph
    except Damage as damage:
        raise FormatError(f"{file}: truncated or damaged TOSA flatbuffer: {damage}") from None


def _require_version_1(root: Table, file: str) -> None:
    """Any stamp from 1.0 on will do, as later schemas only add. Earlier ones number differently."""
    version = root.table(GraphField.VERSION)
    if version is None:
        raise Damage("it has no version")
    if version.int32(VersionField.MAJOR, default=-1) == 0:
        stamp = f"0.{version.int32(VersionField.MINOR)}"
        raise UnsupportedError(f"{file}: this is TOSA {stamp}; export the model for TOSA 1.0")


def entry_block(root: Table) -> tuple[str, Table]:
    regions = root.tables(GraphField.REGIONS)
    entry = min(regions, key=lambda table: table.string(RegionField.NAME) != "main", default=None)
    block = next(entry.tables(RegionField.BLOCKS), None) if entry else None
    if entry is None or block is None:
        raise Damage("it holds no graph")
    return entry.string(RegionField.NAME) or "main", block


class _BlockReader:
    def __init__(self, block: Table, file: str, input_shapes: InputShapes | None) -> None:
        self._block = block
        tables = enumerate(block.tables(BlockField.OPERATORS))
        self._operations = [
            _operation(table, Location(file, place=f"operator {index}")) for index, table in tables
        ]
        self._tensors = tensors_of(block, file)
        inputs = [self._tensor(name) for name in block.strings(BlockField.INPUTS)]
        self._is_static = all(tensor.type.is_static for tensor in inputs)
        variables = self._variables(Location(file))
        declared = [(tensor.name, tensor.type) for tensor in inputs]
        self.builder = GraphBuilder(declared, input_shapes, list(variables.values()))
        self._values = {name: self.builder.variables[each.name] for name, each in variables.items()}
        self._define([tensor.name for tensor in inputs], self.builder.inputs)
        self._latest = {name: name for name in variables}
        """The name that each variable's tensor goes by, which changes when it is written."""
        self._operations = [
            self._renamed(each) for each in self._operations if each.name != _DECLARE
        ]

    def _variables(self, location: Location) -> dict[str, Variable]:
        """By the names of their tensors."""
        writers = (each for each in self._operations if each.name != _DECLARE)
        written = {name for operation in writers for name in operation.outputs}
        tensors = [tensor for tensor in self._tensors.values() if tensor.variable is not None]
        names = unique(tensor.variable or "" for tensor in tensors)
        return {
            tensor.name: Variable(
                name,
                tensor.type,
                tensor.constant().data if tensor.data else None,
                tensor.name in written,
            ).checked(location)
            for name, tensor in zip(names, tensors, strict=True)
        }

    def _renamed(self, operation: _Operation) -> _Operation:
        """A variable is read and written in the file's order, so each value gets its own name."""
        if not self._latest:
            return operation
        inputs = [self._latest.get(name, name) for name in operation.inputs]
        for name in self._latest.keys() & operation.outputs:
            self._latest[name] = f"{name} after {operation.location.place}"
            self._tensors[self._latest[name]] = self._tensors[name]
        outputs = [self._latest.get(name, name) for name in operation.outputs]
        return operation._replace(inputs=inputs, outputs=outputs)

    def read_outputs(self) -> list[tuple[str, Declared, Value]]:
        for operation in _in_dependency_order(self._operations):
            self._define(operation.outputs, self._results(operation))
        for variable, name in zip(self.builder.variables, self._latest.values(), strict=True):
            self.builder.variables[variable] = self._value(name)
        return [
            (name, self._tensor(name).type, self._value(self._latest.get(name, name)))
            for name in self._block.strings(BlockField.OUTPUTS)
        ]

    def _results(self, operation: _Operation) -> Sequence[Value]:
        name, inputs, outputs, table, location = operation
        with refusing(name, location):
            self._require_declared(inputs, "operand-count", "operand")
            self._require_declared(outputs, "result-count", "result")
            if name in _CONSTANTS:
                require(not inputs, "operand-count", "a constant has no operands", operands=inputs)
                require(len(outputs) == 1, "result-count", "there must be 1 result", names=outputs)
                return [self._tensors[outputs[0]].constant()]
        operands = [self._value(input) for input in inputs]
        dtype = next((self._tensors[each].type.dtype for each in inputs + outputs), DType.INT8)
        results = [self._tensors[output].type for output in outputs]
        if name == "CUSTOM":
            operands = list(map(self.builder.narrowed, operands))
            return custom_results(*custom_attributes(table, location), operands, results, location)
        attributes = attributes_of(name, table, dtype, location)
        if self._is_static and name == "SLICE" and not all(type.is_static for type in results):
            self._require_sizes(operands, location)
        return self.builder.apply(name, operands, attributes, results, location, outputs)

    def _require_sizes(self, operands: Sequence[Value], location: Location) -> None:
        """A size of -1 is "to the end" only if the file gives some sign of meaning that.

        Arm's tests of negative sizes have it in the result's shape as well.
        """
        if operands and operands[-1].dtype is DType.SHAPE:
            with refusing("SLICE", location):
                require_at_least(1, size=shape_values(operands[-1]))

    def _require_declared(self, names: Sequence[str], rule: str, role: str) -> None:
        for name in names:
            if name not in self._tensors:
                require(False, rule, f"each {role} must be a declared tensor", name=repr(name))

    def _tensor(self, name: str) -> DeclaredTensor:
        if name not in self._tensors:
            raise Damage(f"the graph's interface names {name!r}, which is not a tensor")
        return self._tensors[name]

    def _value(self, name: str) -> Value:
        if name not in self._values:
            if not self._tensors[name].data:
                raise Damage(f"tensor {name!r} is used, but nothing produces it")
            self._values[name] = self._tensors[name].constant()  # Its CONST is left out.
        return self._values[name]

    def _define(self, names: Sequence[str], values: Sequence[Value]) -> None:
        for name, value in zip(names, values, strict=True):
            if name in self._values:
                raise Damage(f"tensor {name!r} is produced twice")
            self._values[name] = value


def _operation(table: Table, location: Location) -> _Operation:
    code = table.int32(OperatorField.OP)
    name = OPERATOR_NAMES.get(code, f"opcode {code}")
    if (
        name == "CAST"
        and (attributes := table.table(OperatorField.ATTRIBUTE))
        and attributes.byte(0)
    ):
        name = unsigned_cast.name
    if name in ("VARIABLE_READ", "VARIABLE_WRITE"):
        name = "IDENTITY"
    if name not in (*_CONSTANTS, "CUSTOM", _DECLARE):
        require_supported(name, location)
    inputs, outputs = table.strings(OperatorField.INPUTS), table.strings(OperatorField.OUTPUTS)
    return _Operation(name, inputs, outputs, table, location)


def _in_dependency_order(operations: Sequence[_Operation]) -> list[_Operation]:
    producers = {name: index for index, each in enumerate(operations) for name in each.outputs}
    needs = {
        index: [producers[name] for name in each.inputs if name in producers]
        for index, each in enumerate(operations)
    }
    try:
        return [operations[index] for index in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError as cycle:
        first = operations[cycle.args[1][0]]
        raise Damage(f"{first.location.place}, {first.name}, is part of a cycle") from None
