"""One pass over a module, which gathers its declarations, graph bodies and entry points."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from tosaspv.ir import Array, FormatError, Location, Origin, TensorType, UnsupportedError
from tosaspv.ir.input_shapes import Declared
from tosaspv.ir.interface import Binding
from tosaspv.serializer.constant_bits import as_bits, checksum
from tosaspv.serializer.constant_reading import CONSTANT_READERS, constant_type, tensor_constant
from tosaspv.serializer.debug_names import DebugNames
from tosaspv.serializer.declarations import GraphConstant, Item, Scalar
from tosaspv.serializer.scope import Scope
from tosaspv.serializer.specialization import Specialization
from tosaspv.serializer.spelling import MARK, checksum_mark, encoded_type
from tosaspv.serializer.stamp import Stamp
from tosaspv.serializer.type_reading import TYPE_READERS
from tosaspv.spirv import Decoration, Instruction, Op, read_instructions, split_string
from tosaspv.support.allowance import Allowance

_COMPOSITES = (
    Op.ConstantComposite,
    Op.SpecConstantComposite,
    Op.ConstantCompositeReplicateEXT,
    Op.SpecConstantCompositeReplicateEXT,
)


class EntryPoint(NamedTuple):
    name: str
    graph: int
    variables: list[int]
    instruction: Instruction


class ParsedModule:
    """`constants` holds the graph constants' data by GraphConstantID, or is None if absent."""

    def __init__(
        self,
        code: bytes | memoryview,
        constants: Mapping[int, Array] | None,
        file: str,
        allowance: Allowance,
        specialize: Specialization | None = None,
    ) -> None:
        self.scope = Scope(file, allowance)
        self.scope.specialized = specialize or {}
        self.stamp = Stamp()
        self.instruction_sets: dict[int, str] = {}
        self.entry_points: list[EntryPoint] = []
        self.bodies: dict[int, list[Instruction]] = {}
        """Each graph's instructions, from its OpGraphARM on."""
        self.graph_constants: dict[int, GraphConstant] = {}
        """By GraphConstantID."""
        self.debug_names = DebugNames()
        self.undefined: dict[int, Instruction] = {}
        """Each OpUndef, and each constant that is made from one."""
        self._strings: dict[int, str] = {}
        self._data = constants
        self._parse(code)
        if not self.entry_points:
            raise UnsupportedError(
                f"{file}: this module has no graph entry point: it is a shader, or is cut short"
            )

    def binding_of(self, variable: int) -> Binding | None:
        decorations = self.scope.decorations
        if (number := decorations.get((variable, Decoration.Binding))) is None:
            return None
        return Binding(decorations.get((variable, Decoration.DescriptorSet), 0), number)

    def location_of(self, instruction: Instruction) -> Location:
        """Of an instruction that has a result."""
        result = instruction.operands[1]
        place = f"%{result} at offset {instruction.offset:#x}"
        return Location(self.scope.file, place=place, layer=self.debug_names.layers.get(result, ""))

    @property
    def spec_ids(self) -> set[int]:
        decorations = self.scope.decorations.items()
        return {
            number for (_, decoration), number in decorations if decoration == Decoration.SpecId
        }

    @property
    def specializations(self) -> dict[int, Scalar]:
        """The default of each specialization constant that is given no value, by its SpecId."""
        return {
            number: default
            for (target, decoration), number in self.scope.decorations.items()
            if decoration == Decoration.SpecId
            and number not in self.scope.specialized
            and isinstance(default := self.scope.constants.get(target), Scalar)
        }

    @functools.cached_property
    def origin(self) -> Origin:
        """What reading has settled for good."""
        notes = [
            f"specialization constant {number} is frozen at its default, {default}"
            for number, default in self.specializations.items()
        ]
        notes += ["undefined values are taken as zero"] if self.undefined else []
        return Origin(tuple(notes), frozenset(self.graph_constants), self.stamp.scales)

    def _parse(self, code: bytes | memoryview) -> None:
        body: list[Instruction] | None = None
        for instruction in read_instructions(code, self.scope.file):
            self.scope.instruction = instruction
            if body is None and instruction.opcode == Op.GraphARM:
                body = self.bodies[self.scope.operands(2)[1]] = [instruction]
            elif body is None:
                self._read_global(instruction)
            elif instruction.opcode == Op.GraphEndARM:
                body = None
            else:
                body.append(instruction)
        if body is not None:
            raise self.scope.error("the module is cut short: it ends here, inside a graph")

    def _read_global(self, instruction: Instruction) -> None:
        scope = self.scope
        match instruction.opcode:
            case opcode if opcode in CONSTANT_READERS:
                scope.declare(scope.constants, scope.operands(2)[1], CONSTANT_READERS[opcode])
                self._note_if_undefined(instruction)
            case opcode if opcode in TYPE_READERS:
                scope.declare(scope.types, scope.operands(1)[0], TYPE_READERS[opcode])
            case Op.GraphConstantARM:
                scope.declare(scope.constants, scope.operands(3)[1], self._graph_constant)
            case Op.Name:
                target, text, _ = self._id_and_string()
                scope.names[target] = text
            case Op.String:
                result, text, _ = self._id_and_string()
                self._strings[result] = text
                self.stamp.read(text, scope.file)
            case Op.ExtInst | Op.ExtInstWithForwardRefsKHR:
                self._read_debug_name()
            case Op.ExtInstImport:
                result, name, _ = self._id_and_string()
                self.instruction_sets[result] = name
            case Op.Decorate if len(instruction.operands) == 3:
                target, decoration, value = instruction.operands
                scope.decorations[target, decoration] = value
            case Op.GraphEntryPointARM:
                graph, name, variables = self._id_and_string()
                self.entry_points.append(EntryPoint(name, graph, variables, instruction))

    def _read_debug_name(self) -> None:
        _, _, set_id, *words = self.scope.operands(4)
        self.debug_names.read(self.instruction_sets.get(set_id, ""), words, self._strings)

    def _note_if_undefined(self, instruction: Instruction) -> None:
        opcode, operands, _ = instruction
        parts = operands[2:] if self.undefined and opcode in _COMPOSITES else ()
        if opcode == Op.Undef or not self.undefined.keys().isdisjoint(parts):
            self.undefined[operands[1]] = instruction

    def _id_and_string(self) -> tuple[int, str, list[int]]:
        id = self.scope.operands(2)[0]
        text, rest = split_string(self.scope.instruction.operands[1:])
        return id, text, rest.tolist()

    def _graph_constant(self, scope: Scope) -> Item:
        type_id, result, number, *_ = scope.operands(3)
        if number in self.graph_constants:
            raise scope.error(f"two graph constants have the number {number}")
        declared = scope.any_type(type_id)
        if isinstance(declared, Declared) and not declared.is_static:
            rule = "VUID-RuntimeSpirv-pNext-09920"
            raise scope.fault("vulkan", f"Vulkan forbids a graph constant without a shape ({rule})")
        type = constant_type(scope, declared)
        data = self._checked_data(number, type, scope.names.get(result, ""))
        self.graph_constants[number] = GraphConstant(type, data, number)
        return self.graph_constants[number]

    def _checked_data(self, number: int, type: TensorType, mark: str) -> Array | None:
        if self._data is None:
            return None
        data = self._data.get(number)
        if data is None:
            raise self._mismatch(number, "is missing")
        dtype, shape = encoded_type(type)
        # A .npy file cannot name the small floats, and Arm's VGFs call some integers unsigned.
        is_raw = data.dtype.kind in "uV" and data.itemsize == dtype.numpy.itemsize
        if (data.shape or (1,)) != shape or not (is_raw or data.dtype == dtype.numpy):
            raise self._mismatch(number, f"must be {type}, and is {data.dtype}{list(data.shape)}")
        if mark.startswith(MARK) and mark != checksum_mark(checksum(data)):
            raise self._mismatch(number, "has other values than it was written with")
        return tensor_constant(type, as_bits(data)).known

    def _mismatch(self, number: int, problem: str) -> FormatError:
        return FormatError(
            f"{self.scope.file}: the module and its constants do not belong together, "
            f"or are damaged: constant {number} {problem}"
        )
