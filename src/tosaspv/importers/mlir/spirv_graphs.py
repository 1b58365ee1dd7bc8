"""The graphs of a `spirv.module`, whose operations are read by their operators' declarations."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tosaspv.importers.building import GraphBuilder, refusing, stored_attributes
from tosaspv.importers.mlir import functions
from tosaspv.importers.mlir import spirv_syntax as spirv
from tosaspv.importers.mlir.dense_constants import Dense
from tosaspv.importers.mlir.syntax import Operation, Ssa, Type
from tosaspv.importers.mlir.tosa_attributes import attribute_of, note_labels
from tosaspv.importers.shape_operands import LONGEST_SHAPE
from tosaspv.importers.stamped_interface import with_stamp
from tosaspv.ir import Array, Constant, DType, Graph, TensorType, Value
from tosaspv.ir.input_shapes import Declared, InputShapes, Unread
from tosaspv.ir.interface import Binding
from tosaspv.ir.resizable import resizable_like
from tosaspv.ops.conditions import require
from tosaspv.ops.declaration import OPERATORS, located_at
from tosaspv.ops.parameters import Kind, Parameter
from tosaspv.serializer.bodies import reshaped
from tosaspv.serializer.constant_bits import as_bits
from tosaspv.serializer.constant_reading import tensor_constant
from tosaspv.serializer.declarations import GraphConstant
from tosaspv.serializer.dialect_spelling import CASES, ELEMENTS, OPERATIONS, STAMP
from tosaspv.support.limits import MAX_TENSOR_BYTES

_OPERATORS = {spelled: OPERATORS[name] for name, spelled in OPERATIONS.items()}
_DTYPES = {element: dtype for dtype, element in ELEMENTS.items()}


class _Entry(NamedTuple):
    function: Operation
    variables: Sequence[Operation] | None
    """Those of the inputs and then the outputs, once the interface has been lowered to them."""
    stamp: Sequence[str]
    constants: Mapping[int, Array] | None


def entries_of(module: Operation, constants: Mapping[int, Array] | None) -> list[Unread]:
    """The entry points, or every graph if none is one. `constants` is by GraphConstantID."""
    members = [each for region in module.regions for each in region.operations]
    symbols: dict[str, Operation] = {}
    for member in members:
        if member.name not in (spirv.GRAPH, spirv.VARIABLE, spirv.ENTRY_POINT):
            raise spirv.not_of_a_graph(member.name, member.location)
        is_symbol = member.name != spirv.ENTRY_POINT
        if is_symbol and symbols.setdefault(functions.name_of(member), member) is not member:
            raise member.malformed("its name is taken")

    def named(name: object, kind: str, user: Operation) -> Operation:
        if not isinstance(name, str) or name not in symbols or symbols[name].name != kind:
            raise user.malformed(f"{name!r:.80} is not a {kind} of this module")
        return symbols[name]

    interfaces: dict[Operation, list[Operation] | None] = {}
    for point in (each for each in members if each.name == spirv.ENTRY_POINT):
        listed = point.attributes.get("interface")
        variables = [named(name, spirv.VARIABLE, point) for name in _as_list(listed)]
        interfaces[named(point.attributes.get("fn"), spirv.GRAPH, point)] = variables
    graphs = [each for each in members if each.name == spirv.GRAPH]
    offered = [each for each in graphs if each in interfaces or each.attributes.get("entry_point")]
    stamp = [text for text in _as_list(module.attributes.get(STAMP)) if isinstance(text, str)]
    entries = (_Entry(each, interfaces.get(each), stamp, constants) for each in offered or graphs)
    return [
        Unread(functions.name_of(entry.function), functools.partial(_graph_of, entry))
        for entry in entries
    ]


def _as_list(attribute: object) -> list[Any]:
    return attribute if isinstance(attribute, list) else []


def _graph_of(entry: _Entry, shapes: InputShapes | None) -> Graph:
    function = entry.function
    if not function.regions or not function.regions[0].operations:
        raise function.malformed("it has no body")
    functions.require_signature(function, spirv.OUTPUTS)
    arguments, (*operations, last) = function.regions[0]
    ends, count = [*arguments, *last.operands], len(arguments)
    if entry.variables is None:
        names = functions.input_names(function) + functions.output_names(
            function, len(last.operands)
        )
    else:
        function = _with_variables_bindings(function, entry.variables, ends)
        names = list(map(functions.name_of, entry.variables))
    declared = [
        (name, _declared(end.type, function)) for name, end in zip(names, ends, strict=True)
    ]
    body = _Body(GraphBuilder(declared[:count], shapes), arguments, entry.constants)
    for operation in operations:
        body.add(operation)
    outputs = [
        (*each, value) for each, value in zip(declared[count:], body.operands(last), strict=True)
    ]
    reread = functools.partial(_graph_of, entry)
    graph = body.builder.finish(functions.name_of(function), outputs, last.location, reread)
    bound = graph.with_interface(functions.with_bindings(function, graph.interface))
    stamped = with_stamp(bound, entry.stamp, function.location.file)
    return resizable_like(graph, stamped, lambda resized: resized)


def _with_variables_bindings(
    function: Operation, variables: Sequence[Operation], ends: Sequence[Ssa]
) -> Operation:
    """The graph as it was before lowering, when its arguments and results had the bindings."""
    if len(variables) != len(ends):
        raise function.malformed("its entry point must list a variable for each input and output")
    dictionaries = []
    for variable, end in zip(variables, ends, strict=True):
        pointer, *numbers = map(variable.attributes.get, ("type", "descriptor_set", "binding"))
        if not isinstance(pointer, Type) or pointer.members != (end.type,):
            raise variable.malformed(f"it must be a pointer to {end.type}")
        integers = [number for number in numbers if isinstance(number, int)]
        if len(integers) < len(numbers):
            raise variable.malformed("it needs a descriptor set and a binding")
        dictionaries.append({"spirv.interface_var_abi": Binding(*integers)})
    count = len(function.regions[0].arguments)
    bindings = {"arg_attrs": dictionaries[:count], "res_attrs": dictionaries[count:]}
    return replace(function, attributes=function.attributes | bindings)


def _declared(type: Type, operation: Operation) -> Declared:
    if not type.is_tensor or type.shape == () or type.element not in _DTYPES:
        raise operation.malformed(f"{type} is not a tensor of rank 1 or more, of a TOSA type")
    return Declared(_DTYPES[type.element], type.shape)


class _Body:
    def __init__(
        self, builder: GraphBuilder, arguments: Sequence[Ssa], constants: Mapping[int, Array] | None
    ) -> None:
        self.builder = builder
        self._data = constants
        self._values: dict[Ssa, Sequence[Value]] = {
            argument: [value] for argument, value in zip(arguments, builder.inputs, strict=True)
        }
        """A struct has several."""

    def operands(self, operation: Operation) -> list[Value]:
        for operand in operation.operands:
            if len(self._values.get(operand, ())) != 1:
                raise operation.malformed(f"{operand.name} must be a tensor of this graph")
        return [self._values[operand][0] for operand in operation.operands]

    def add(self, operation: Operation) -> None:
        if len(operation.results) != 1 or operation.regions:
            raise spirv.not_of_a_graph(operation.name, operation.location)
        (result,) = operation.results
        if operation.name in _OPERATORS:
            self._values[result] = self._results(operation)
        elif operation.name == spirv.EXTRACT:
            self._values[result] = [self._member(operation)]
        elif operation.name in (spirv.CONSTANT, spirv.REPLICATED, spirv.GRAPH_CONSTANT):
            self._values[result] = [self._constant(operation)]
        else:
            raise spirv.not_of_a_graph(operation.name, operation.location)

    def _member(self, operation: Operation) -> Value:
        match operation.operands, operation.attributes.get("indices"):
            case [struct], [int(index)] if 0 <= index < len(struct.type.members):
                if (
                    struct.type.members[index] == operation.result_types[0]
                    and struct in self._values
                ):
                    return self._values[struct][index]
        raise operation.malformed("it must give one member of a struct")

    def _constant(self, operation: Operation) -> Constant:
        (written,) = operation.result_types
        declared = _declared(written, operation)
        type = TensorType(declared.dtype, declared.shape or ())
        if not declared.is_static or not 0 < type.nbytes <= MAX_TENSOR_BYTES:
            wanted = f"a known shape, and from 1 to {MAX_TENSOR_BYTES:,} bytes"
            raise operation.malformed(f"a constant must have {wanted}; found {written}")
        if operation.name == spirv.GRAPH_CONSTANT:
            return self._graph_constant(operation, type)
        value = operation.attributes.get("value")
        if isinstance(value, Dense) and value.type == written:
            return Constant(type, value.array)
        if operation.name == spirv.REPLICATED and _holds(type.dtype, value):
            return Constant(type, np.broadcast_to(np.array(value, type.dtype.numpy), type.shape))
        raise operation.malformed(f"its value must be of {written}")

    def _graph_constant(self, operation: Operation, type: TensorType) -> Constant:
        number = operation.attributes.get("graph_constant_id")
        if not isinstance(number, int) or not 0 <= number < 2**32:
            raise operation.malformed("it must have an id of 32 bits")
        self.builder.constant_ids.add(number)
        if self._data is None:
            return GraphConstant(type, None, number)
        data, numpy = self._data.get(number), type.dtype.numpy
        is_raw = data is not None and data.dtype.kind in "uV" and data.itemsize == numpy.itemsize
        if data is None or data.shape != type.shape or not (is_raw or data.dtype == numpy):
            raise operation.malformed(f"the constants file has no constant_{number} of {type}")
        return GraphConstant(type, tensor_constant(type, as_bits(data)).known, number)

    def _results(self, operation: Operation) -> Sequence[Value]:
        operator, (type,) = _OPERATORS[operation.name], operation.result_types
        parameters = stored_attributes(operator.name)
        note_labels(operation, [each.name for each in parameters], self.builder)
        attributes = {each.name: _attribute(each, operation) for each in parameters}
        if bool(type.members) != (operator.result_count > 1):
            raise operation.malformed(f"its result cannot be {type}")
        results = [_declared(each, operation) for each in type.members or (type,)]
        kinds = dict(enumerate(kind for _, kind, _ in operator.operands))
        with refusing(operator.name, operation.location), located_at(operation.location):
            operands = [
                _as_operand(value, kinds.get(position))
                for position, value in enumerate(self.operands(operation))
            ]
        # A tensor here cannot have rank 0, so the ARGMAX of a vector is said to be [1].
        if operator.name == "ARGMAX" and operands and operands[0].rank == 1:
            results = [each._replace(shape=()) if each.admits((1,)) else each for each in results]
        return self.builder.apply(operator.name, operands, attributes, results, operation.location)


def _holds(dtype: DType, number: object) -> bool:
    if dtype.is_integer:
        return type(number) is int and dtype.range[0] <= number <= dtype.range[1]
    if dtype is DType.BOOL or not isinstance(number, float):
        return isinstance(number, bool) and dtype is DType.BOOL
    with np.errstate(all="ignore"):
        return bool(np.isnan(number)) or float(np.array(number).astype(dtype.numpy)) == number


def _as_operand(value: Value, kind: Kind | None) -> Value:
    if kind is not Kind.SHAPE:
        return value if value.rank else reshaped(value, (1,))
    data = value.known
    is_shape = value.dtype is DType.INT32 and value.rank == 1 and value.shape[0] <= LONGEST_SHAPE
    statement = "a shape must be a short constant of i32, of rank 1"
    require(is_shape and data is not None, "constant", statement, shape=value.type)
    return Constant(TensorType(DType.SHAPE, value.shape), np.asarray(data, np.int64))


def _attribute(parameter: Parameter, operation: Operation) -> Any:
    """Arrays were once written as dense tensors, and in the generic syntax still are."""
    name, kind, _ = parameter
    written = operation.attributes.get(name)
    if kind in CASES and written is not None:
        for member, case in CASES[kind].items():
            if written == case:
                return member
        raise operation.malformed(f"{name} must be {' or '.join(CASES[kind].values())}")
    if isinstance(written, Dense) and written.array.size <= LONGEST_SHAPE:
        operation = replace(operation, attributes={name: written.array.tolist()})
    return attribute_of(parameter, operation)
