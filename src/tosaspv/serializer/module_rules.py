"""What Vulkan and TOSA.001000.1 ask of a module's instructions, and `spirv-val` does not check.

The TOSA checker sees only the graph that is read, in which none of this shows.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tosaspv.ir import Fault, Location
from tosaspv.ir.input_shapes import Declared
from tosaspv.ir.interface import Binding
from tosaspv.ops.parameters import Kind
from tosaspv.serializer.declarations import ArrayType, GraphType, StructType, Type
from tosaspv.serializer.parsing import EntryPoint, ParsedModule
from tosaspv.serializer.spelling import INSTRUCTION_SET, OPERATORS_BY_NUMBER, encoded_parameters
from tosaspv.spirv import Capability, Decoration, Instruction, Op, read_instructions

_EXTENDED = (Op.ExtInst, Op.ExtInstWithForwardRefsKHR)
_BINDING_RULE = "VUID-RuntimeSpirv-pNext-09923"


class Unchecked(NamedTuple):
    """A part of a model of which tosaspv cannot say whether it is legal."""

    what: str


def findings_in(module: ParsedModule) -> Iterator[Fault | Unchecked]:
    names: set[str] = set()
    for entry in module.entry_points:
        if entry.name in names:
            message = f"two entry points are named {entry.name!r}"
            yield _fault(module.scope.file, entry.instruction, "entry-point", message)
        names.add(entry.name)
        yield from _interface_faults(module, entry)
    for instruction in module.undefined.values():
        type = module.scope.types.get(instruction.operands[0])
        if instruction.opcode == Op.Undef and isinstance(type, Declared):
            message = "Vulkan forbids an undefined tensor (VUID-StandaloneSpirv-OpUndef-12464)"
            yield _fault(module.scope.file, instruction, "vulkan", message)
    offered = {entry.graph for entry in module.entry_points}
    for id, body in module.bodies.items():
        if id in offered:
            yield from _body_findings(module, body)
        else:
            yield Unchecked(f"{module.scope.file}: graph %{id}, which is no entry point")
    for number in module.specializations:
        yield Unchecked(f"specialization constant {number}, at any value but its default")


def shader_faults(code: bytes | memoryview, file: str) -> Iterator[Fault]:
    """For the module of a compute segment."""
    for instruction in read_instructions(code, file):
        opcode, operands, _ = instruction
        if opcode == Op.Capability and list(operands) == [Capability.GraphARM]:
            message = "a shader cannot declare GraphARM (VUID-RuntimeSpirv-GraphARM-09922)"
            yield _fault(file, instruction, "vulkan", message)
        elif opcode == Op.TypeTensorARM and len(operands) != 3:
            number = "09907" if len(operands) < 3 else "09902"
            rule = f"VUID-RuntimeSpirv-OpTypeTensorARM-{number}"
            message = f"a shader's tensor type must have a rank and no shape ({rule})"
            yield _fault(file, instruction, "vulkan", message)


def _interface_faults(module: ParsedModule, entry: EntryPoint) -> Iterator[Fault]:
    scope, body = module.scope, module.bodies.get(entry.graph)
    signature = scope.types.get(body[0].operands[0]) if body else None
    if not isinstance(signature, GraphType):
        return  # Reading the graph says what is wrong.
    tensors = (
        (f"{role} {position}", type)
        for role, types in (("input", signature.inputs), ("output", signature.outputs))
        for position, type in enumerate(types)
    )
    bound: dict[Binding, tuple[str, Type]] = {}
    for (name, type), variable in zip(tensors, entry.variables, strict=False):
        problems = []
        element = type.element if isinstance(type, ArrayType) else type
        if isinstance(element, Declared) and not element.is_static:
            problems.append(
                f"{name} is {element}, and Vulkan forbids an interface without a shape "
                "(VUID-RuntimeSpirv-pNext-09919)"
            )
        binding = module.binding_of(variable)
        if binding is None or (variable, Decoration.DescriptorSet) not in scope.decorations:
            problems.append(f"{name} needs a DescriptorSet and a Binding ({_BINDING_RULE})")
        elif (other := bound.setdefault(binding, (name, type)))[1] != type:
            both = f"{other[0]} and {name}"
            problems.append(f"{both} differ in type, and share {binding} ({_BINDING_RULE})")
        yield from (_fault(scope.file, entry.instruction, "vulkan", each) for each in problems)


def _body_findings(module: ParsedModule, body: list[Instruction]) -> Iterator[Fault | Unchecked]:
    derived: dict[int, Instruction] = {}
    for instruction in body:
        opcode, operands, _ = instruction
        if opcode in (Op.CompositeExtract, Op.CopyObject) and len(operands) > 2:
            if operands[2] in module.scope.constants or operands[2] in derived:
                derived[operands[1]] = instruction
        elif opcode in _EXTENDED and len(operands) > 3:
            set_id, number = operands[2:4]
            set_name = module.instruction_sets.get(set_id, INSTRUCTION_SET)
            location = module.location_of(instruction)
            if set_name == INSTRUCTION_SET and number in OPERATORS_BY_NUMBER:
                name = OPERATORS_BY_NUMBER[number].name
                for rule, message in _operand_problems(module, instruction, derived):
                    yield Fault(rule, message, name, location)
            elif set_name != INSTRUCTION_SET and not set_name.startswith("NonSemantic."):
                yield Unchecked(f"{location}: instruction {number} of {set_name!r}")


def _operand_problems(
    module: ParsedModule, instruction: Instruction, derived: dict[int, Instruction]
) -> Iterator[tuple[str, str]]:
    """`derived` has the values that the graph takes from constants, which are not constants."""
    type, _, _, number, *ids = instruction.operands
    operator = OPERATORS_BY_NUMBER[number]
    if operator.result_count == 1 and isinstance(module.scope.types.get(type), StructType):
        yield "type", "the result must be a tensor, not a struct"
    for (name, kind, _), id in zip(encoded_parameters(operator), ids, strict=False):
        if kind in (Kind.TENSOR, Kind.TENSORS):
            continue
        if source := module.undefined.get(id) or derived.get(id):
            is_composite = id in module.undefined and source.opcode != Op.Undef
            found = f"{source.name} with an undefined part" if is_composite else source.name
            yield "constant", f"{name} must come from a constant instruction; found {found}"


def _fault(file: str, instruction: Instruction, rule: str, message: str) -> Fault:
    location = Location(file, place=f"offset {instruction.offset:#x}")
    return Fault(rule, message, instruction.name, location)
