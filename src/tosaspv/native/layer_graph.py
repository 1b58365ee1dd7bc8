"""The graph that an application's pipeline stands for, judged as a driver may assume it was."""

from collections.abc import Iterator, Mapping

from tosaspv.ir import Fault, Graph, GraphError, Input, TensorType, Value
from tosaspv.native.layer_request import Request
from tosaspv.native.layer_sources import PORT_NAME
from tosaspv.ops.checker import faults_of, require_valid
from tosaspv.ops.target import Target
from tosaspv.serializer.bodies import Body, Port
from tosaspv.serializer.module_rules import findings_in
from tosaspv.serializer.parsing import ParsedModule
from tosaspv.serializer.spelling import checksum_mark, encoded_type
from tosaspv.spirv import Decoration, Op, read_instructions, split_string
from tosaspv.support.allowance import Allowance
from tosaspv.support.errors import raise_if_any

ANY_SIZE = Target(level="none")
_FILE = "the module"
_CHECKSUM_MARK = checksum_mark(0).rstrip("0")
_RESOURCE_RULE = "VUID-RuntimeSpirv-pNext-09923"


def specialized(code: bytes, values: Mapping[int, bytes]) -> bytes:
    """The module with these defaults for its specialization constants. No offset changes.

    An application may give a module any weights, so the checksums of ours are blanked too.
    """
    patched = bytearray(code)
    given: dict[int, bytes] = {}
    is_signed: dict[int, bool] = {}
    for opcode, operands, offset in read_instructions(code, _FILE):
        match opcode, operands[:4].tolist():
            case Op.Name, [_, _, *_] if split_string(operands[1:])[0].startswith(_CHECKSUM_MARK):
                patched[offset + 8] = ord("_")
            case Op.Decorate, [target, Decoration.SpecId, number] if number in values:
                given[target] = values[number]
            case Op.TypeInt, [type, _, signedness]:
                is_signed[type] = bool(signedness)
            case Op.SpecConstantTrue | Op.SpecConstantFalse, [_, result] if result in given:
                truth = Op.SpecConstantTrue if any(given[result]) else Op.SpecConstantFalse
                patched[offset : offset + 2] = truth.to_bytes(2, "little")
            case Op.SpecConstant, [type, result, _, *_] if result in given:
                size, signed = 4 * (len(operands) - 2), is_signed.get(type, False)
                value = int.from_bytes(given[result], "little", signed=signed) % (1 << 8 * size)
                patched[offset + 12 : offset + 12 + size] = value.to_bytes(size, "little")
    return bytes(patched)


def graph_for(request: Request) -> Graph:
    """Its tensors are named for where they are bound. The code must be `specialized` already."""
    code = request.code
    module = ParsedModule(code, request.constants, _FILE, Allowance(len(code)))
    entries = {entry.name: entry for entry in module.entry_points}
    if request.entry_point not in entries:
        problem = f"there is no entry point {request.entry_point!r}, only {[*entries]}"
        raise GraphError(Fault("entry-point", problem))
    raise_if_any(each for each in findings_in(module) if isinstance(each, Fault))
    body = Body(module, entries[request.entry_point])
    ports = [*body.inputs, *body.outputs]
    raise_if_any(fault for port in ports for fault in _resource_faults(port, request))
    names = [
        PORT_NAME % (number, *(port.record.binding or ()), port.element or 0)
        for number, port in enumerate(ports)
    ]
    inputs: list[Value] = [
        Input(_type_of(port), name) for port, name in zip(body.inputs, names, strict=False)
    ]
    outputs = dict(zip(names[len(inputs) :], body.run(inputs), strict=True))
    graph = Graph(inputs, outputs, body.name)
    require_valid(graph, ANY_SIZE)
    used = set(graph.nodes)
    raise_if_any(f for node in body.nodes if node not in used for f in faults_of(node, ANY_SIZE))
    return graph


def _type_of(port: Port) -> TensorType:
    return TensorType(port.type.dtype, port.type.shape or ())


def _resource_faults(port: Port, request: Request) -> Iterator[Fault]:
    """Formats may differ in what the bytes mean, as a bool's does in many a VGF."""
    binding, wanted = port.record.binding, encoded_type(_type_of(port))
    found = request.resources.get((binding, port.element or 0)) if binding else None
    if found is None:
        yield Fault("vulkan", f"no resource is described at {binding} ({_RESOURCE_RULE})")
    elif (found.shape or (1,)) != wanted.shape or not _is_alike(found, wanted):
        problem = f"{port.name!r} is {wanted}, and the resource at {binding} is {found}"
        yield Fault("vulkan", f"{problem} ({_RESOURCE_RULE})")


def _is_alike(found: TensorType, wanted: TensorType) -> bool:
    is_reinterpreted = not found.dtype.is_float and (
        not wanted.dtype.is_float or wanted.dtype.numpy.kind != "f"
    )
    return found.dtype is wanted.dtype or (is_reinterpreted and found.nbytes == wanted.nbytes)
