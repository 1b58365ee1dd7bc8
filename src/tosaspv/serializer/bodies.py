"""Turning the graph behind an entry point into nodes, on inputs that the caller provides."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tosaspv.ir import (
    Constant,
    InterfaceTensor,
    Location,
    Node,
    Result,
    TensorType,
    UnsupportedError,
    Value,
)
from tosaspv.ir.input_shapes import Declared
from tosaspv.ops import reshape
from tosaspv.ops.checker import faults_of
from tosaspv.ops.declaration import Operator, located_at
from tosaspv.ops.opaque import custom
from tosaspv.serializer.constant_reading import extract
from tosaspv.serializer.declarations import ArrayType, GraphType, Item, StructType, Type, describe
from tosaspv.serializer.instructions import read_node
from tosaspv.serializer.parsing import EntryPoint, ParsedModule
from tosaspv.serializer.spelling import INSTRUCTION_SET, OPERATORS_BY_NUMBER
from tosaspv.spirv import Op

_NO_MEANING = {Op.Line, Op.NoLine, Op.Nop}
_BYTES_IN_A_NODE = 768
_BYTES_IN_AN_OPERAND = 64
"""Roughly, for the allowance."""


class Port(NamedTuple):
    """One tensor of the interface. An array of tensors has a port for each element."""

    record: InterfaceTensor
    type: Declared
    position: int
    element: int | None

    @property
    def name(self) -> str:
        return self.record.name


class _Unknown(NamedTuple):
    name: str
    results: tuple[TensorType, ...]

    def __str__(self) -> str:
        return self.name


class Body:
    def __init__(self, module: ParsedModule, entry: EntryPoint, is_lenient: bool = False) -> None:
        """If lenient, an instruction of another set becomes a node that only has its types."""
        self._is_lenient = is_lenient
        self.nodes: list[Node] = []
        """Every node read, whether or not an output needs it."""
        self.name, self.origin = entry.name, module.origin
        self._module = module
        self._scope = scope = module.scope
        self._values: dict[int, Item] = {}
        self._given: dict[tuple[int, int | None], Value] = {}
        self._results: dict[tuple[int, int | None], Value] = {}
        self._written_as_vectors: set[Value] = set()
        scope.instruction = entry.instruction
        if entry.graph not in module.bodies:
            raise scope.error(f"%{entry.graph} is not a graph: the module may be cut short")
        self._opening, *self._instructions = module.bodies[entry.graph]
        for instruction in self._instructions:
            scope.spend(_BYTES_IN_A_NODE + _BYTES_IN_AN_OPERAND * len(instruction.operands))
        type = scope.type_as(self._opening.operands[0], GraphType, "a graph type")
        count = len(type.inputs)
        if len(entry.variables) != count + len(type.outputs):
            raise scope.error("it must list a variable for each input and output")
        self.inputs = list(self._ports("input", type.inputs, entry.variables[:count]))
        self.outputs = list(self._ports("output", type.outputs, entry.variables[count:]))

    def run(self, inputs: Sequence[Value]) -> list[Value]:
        """The value of each output port, given that of each input port."""
        for port, value in zip(self.inputs, inputs, strict=True):
            self._given[port.position, port.element] = self._noted(value, port.type)
        for instruction in self._instructions:
            self._scope.instruction = instruction
            self._step(instruction.opcode)
        self._scope.instruction = self._opening
        return [self._output(port) for port in self.outputs]

    def _ports(self, role: str, types: Sequence[Type], variables: Sequence[int]) -> Iterator[Port]:
        debug_names = self._debug_names(role) if self._module.debug_names.tensors else {}
        for index, (type, variable) in enumerate(zip(types, variables, strict=True)):
            name = self._scope.names.get(variable, debug_names.get(index, f"{role}_{index}"))
            binding = self._module.binding_of(variable)
            if isinstance(type, Declared):
                self._scope.spend(_BYTES_IN_A_NODE + len(name))
                record = self._module.stamp.record(role, index, name, type)
                yield Port(record._replace(binding=binding), type, index, None)
            elif isinstance(type, ArrayType) and isinstance(type.element, Declared):
                length = type.length or self._elements_used(role, index)
                self._scope.spend(length * (_BYTES_IN_A_NODE + len(name)))
                for element in range(length):
                    record = InterfaceTensor(f"{name}_{element}", binding=binding)
                    yield Port(record, type.element, index, element)
            else:
                raise self._scope.error(f"{role} {index} must be a tensor or an array of tensors")

    def _debug_names(self, role: str) -> dict[int, str]:
        """Of the inputs or the outputs that are single tensors, by position."""
        opcode, start = (Op.GraphInputARM, 1) if role == "input" else (Op.GraphSetOutputARM, 0)
        names = self._module.debug_names.tensors
        uses = (each.operands[start:] for each in self._instructions if each.opcode == opcode)
        return {
            self._scope.integer(use[1]): names[use[0]]
            for use in uses
            if len(use) == 2 and use[0] in names
        }

    def _elements_used(self, role: str, index: int) -> int:
        """The length that a runtime array must at least have."""
        opcode, start = (Op.GraphInputARM, 2) if role == "input" else (Op.GraphSetOutputARM, 1)
        self._scope.spend(_BYTES_IN_AN_OPERAND * len(self._instructions))
        uses = (each.operands[start:] for each in self._instructions if each.opcode == opcode)
        keys = (self._key(use.tolist()) for use in uses if len(use) > 1)
        return 1 + max((element or 0 for own, element in keys if own == index), default=0)

    def _step(self, opcode: int) -> None:
        scope = self._scope
        match opcode:
            case Op.ExtInst | Op.ExtInstWithForwardRefsKHR:
                self._extended_instruction()
            case Op.GraphInputARM:
                _, result, *indices = scope.operands(3)
                self._define(result, self._input(*self._key(indices)))
            case Op.GraphSetOutputARM:
                value, *indices = scope.operands(2)
                self._set_output(*self._key(indices), self._item(value))
            case Op.CompositeExtract | Op.CopyObject:
                _, result, composite, *indices = scope.operands(3)
                self._define(result, extract(scope, self._item(composite), indices))
            case _ if opcode not in _NO_MEANING:
                raise scope.error("this instruction cannot be in a graph")

    def _extended_instruction(self) -> None:
        scope = self._scope
        type_id, result, set_id, number, *ids = scope.operands(4)
        location = self._module.location_of(scope.instruction)
        set_name = self._module.instruction_sets.get(set_id)
        if set_name is None:
            raise scope.error(f"%{set_id} is not an instruction set")
        if set_name.startswith("NonSemantic."):
            return
        if set_name != INSTRUCTION_SET:
            self._other_instruction(f"instruction {number} of {set_name!r}", location)
            return
        if number not in OPERATORS_BY_NUMBER:
            raise scope.error(f"{INSTRUCTION_SET} has no instruction {number}")
        type = scope.any_type(type_id)
        if not isinstance(type, Declared | StructType):
            raise scope.error("its result must be a tensor or a struct of tensors")
        declared = type.members if isinstance(type, StructType) else (type,)
        operands = list(map(self._item, ids))
        listed = sum(len(operand) for operand in operands if isinstance(operand, list))
        scope.spend(_BYTES_IN_A_NODE * (len(declared) - 1) + _BYTES_IN_AN_OPERAND * listed)
        operator = OPERATORS_BY_NUMBER[number]
        location = self._module.stamp.source_of(len(self.nodes), operator.name) or location
        node = self._node(operator, operands, declared, location)
        self.nodes.append(node)
        results: list[Item] = list(map(self._noted, node.outputs, declared))
        self._define(result, results if isinstance(type, StructType) else results[0])

    def _other_instruction(self, name: str, location: Location) -> None:
        type_id, result, _, _, *words = self._scope.operands(4)
        type = self._scope.types.get(type_id)
        members = type.members if isinstance(type, StructType) else (type,)
        shaped = [each for each in members if isinstance(each, Declared) and each.is_static]
        if not self._is_lenient or len(shaped) < len(members):
            raise UnsupportedError(
                f"{location}: {name} is not supported: tosaspv reads {INSTRUCTION_SET}"
            )
        self._scope.spend(_BYTES_IN_A_NODE * len(shaped))
        # A literal cannot be told from an id here. Taking one for a value only keeps that alive.
        operands = [item for word in words if isinstance(item := self._values.get(word), Value)]
        types = tuple(TensorType(each.dtype, each.shape or ()) for each in shaped)
        node = Node(custom, operands, {"body": _Unknown(name, types)}, types, location)
        self.nodes.append(node)
        self._define(result, list(node.outputs) if isinstance(type, StructType) else node.output)

    def _node(
        self, operator: Operator, operands: list[Item], results: Sequence[Declared], at: Location
    ) -> Node:
        """A value of rank 0 that the module calls [1] stays so, unless its user needs the [1]."""
        node = read_node(operator, operands, results, at)
        if self._written_as_vectors.isdisjoint(node.inputs) or not faults_of(node):
            return node
        with located_at(at):
            operands = [
                reshaped(item, (1,))
                if isinstance(item, Value) and item in self._written_as_vectors
                else item
                for item in operands
            ]
        return read_node(operator, operands, results, at)

    def _noted(self, value: Value, declared: Declared) -> Value:
        if value.rank == 0 and declared.shape != ():
            self._written_as_vectors.add(value)
        return value

    def _key(self, ids: Sequence[int]) -> tuple[int, int | None]:
        index, *element = map(self._scope.integer, ids)
        return index, element[0] if element else None

    def _input(self, index: int, element: int | None) -> Item:
        if (index, element) in self._given:
            return self._given[index, element]
        if element is not None or (index, 0) not in self._given:
            raise self._scope.error(f"the graph has no input {index}, or no such element of it")
        self._scope.spend(_BYTES_IN_A_NODE * len(self._given))
        return [value for (own, _), value in self._given.items() if own == index]

    def _set_output(self, index: int, element: int | None, item: Item) -> None:
        if isinstance(item, list) and element is None:
            self._scope.spend(_BYTES_IN_A_NODE * len(item))
            for position, part in enumerate(item):
                self._set_output(index, position, part)
        elif not isinstance(item, Value):
            raise self._scope.error(f"an output must be a tensor, not {describe(item)}")
        elif (index, element) in self._results:
            raise self._scope.error(f"output {index} is set twice")
        else:
            self._results[index, element] = item

    def _output(self, port: Port) -> Value:
        value = self._results.get((port.position, port.element))
        if value is None:
            raise self._scope.error(f"output {port.name!r} is never set")
        shape = (1,) if value in self._written_as_vectors else value.shape
        fits = port.type.admits(shape) or not value.type.is_static
        if value.dtype is not port.type.dtype or not fits:
            raise self._scope.error(f"output {port.name!r} is {port.type}, but gets {value.type}")
        return value

    def _item(self, id: int) -> Item:
        return self._values[id] if id in self._values else self._scope.constant(id)

    def _define(self, result: int, item: Item) -> None:
        self._scope.require_new(result)
        if result in self._values:
            raise self._scope.error(f"%{result} is defined twice")
        if isinstance(item, Result) and not item.name:
            item.name = self._module.debug_names.tensors.get(result, "")
        self._values[result] = item


def reshaped(value: Value, shape: tuple[int, ...]) -> Value:
    """For moving one element between rank 0 and [1]."""
    if isinstance(value, Constant):
        data = None if value.data is None else value.data.reshape(shape)
        return Constant(TensorType(value.dtype, shape), data)
    return reshape(value, shape)
