"""The syntax of modules and functions, and a function's interface."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tosaspv.importers.mlir.parser import Parser, Syntax
from tosaspv.importers.mlir.syntax import FunctionType, Operation, Ssa, Type
from tosaspv.ir import InputError
from tosaspv.ir.interface import Binding, Interface

_NAME_ATTRIBUTES = (
    "tosa.tensor_name",
    "tf_saved_model.index_path",
    "ml_program.identifier",
    "iree.abi.name",
)
"""Where producers put the name of one argument or result."""
_BINDING_ATTRIBUTES = ("grapharm.interface_var_abi", "spirv.interface_var_abi")


def _module(parser: Parser) -> Operation:
    if parser.token.startswith("@"):
        parser.symbol()
    attributes = parser.dictionary() if parser.accept("attributes") else {}
    return Operation(attributes=attributes, regions=[parser.region()])


def _function(parser: Parser) -> Operation:
    visibility = parser.advance() if parser.token in ("public", "private", "nested") else "public"
    name = parser.symbol()
    arguments = parser.bracketed("()", lambda: _argument(parser))
    results: list[tuple[Type, dict[str, Any]]] = []
    if parser.accept("->"):
        if parser.token == "(":
            results = parser.bracketed("()", lambda: (parser.type(), parser.dictionary()))
        else:
            results = [(parser.type(), {})]
    values = [value for value, _ in arguments]
    attributes = parser.dictionary() if parser.accept("attributes") else {}
    attributes |= {
        "sym_name": name,
        "sym_visibility": visibility,
        "function_type": FunctionType([each.type for each in values], [t for t, _ in results]),
        "arg_attrs": [each for _, each in arguments],
        "res_attrs": [each for _, each in results],
    }
    regions = [parser.region(values)] if parser.token == "{" else []
    return Operation(attributes=attributes, regions=regions)


def _argument(parser: Parser) -> tuple[Ssa, dict[str, Any]]:
    value = parser.argument() if parser.at_operand() else Ssa("", parser.type())
    attributes = parser.dictionary()
    parser.source_location()
    return value, attributes


def terminator(parser: Parser) -> Operation:
    """`%a, %b : type, type`, as `return` and the yields are written."""
    attributes = parser.dictionary()
    operands = parser.operands()
    parser.operand_types(operands)
    return Operation(operands, attributes)


SYNTAX: Mapping[str, Syntax] = {
    "builtin.module": _module,
    "func.func": _function,
    "func.return": terminator,
    "tosa.yield": terminator,  # So that the operator around it is the one refused.
}


def members_of(operations: Sequence[Operation]) -> Iterator[Operation]:
    """The variables, SPIR-V modules and functions with a body, here and in plain modules."""
    for operation in operations:
        if operation.name == "builtin.module":
            for region in operation.regions:
                yield from members_of(region.operations)
        elif operation.name in ("tosa.variable", "spirv.module"):
            yield operation
        elif operation.name != "func.func":
            raise operation.unsupported("outside a function, only variables are supported")
        elif operation.regions and operation.regions[0].operations:
            yield operation


def name_of(function: Operation) -> str:
    name = function.attributes.get("sym_name")
    if not isinstance(name, str):
        raise function.malformed("it has no sym_name")
    return name


def require_signature(function: Operation, terminator: str = "func.return") -> FunctionType:
    """The function's type, which its arguments and its return must match."""
    arguments, (*_, last) = function.regions[0]
    if last.name != terminator or not last.operands:
        raise function.malformed("it must end by returning at least one value")
    signature = function.attributes.get("function_type")
    if not isinstance(signature, FunctionType) or signature.inputs != [a.type for a in arguments]:
        raise function.malformed("its function_type must match its arguments")
    returned = [operand.type for operand in last.operands]
    if signature.results != returned:
        found, wanted = (", ".join(map(str, types)) for types in (returned, signature.results))
        raise last.malformed(f"it returns ({found}), but the function's results are ({wanted})")
    return signature


def input_names(function: Operation) -> list[str]:
    own = [argument.name[1:] for argument in function.regions[0].arguments]
    return _names(function, "inputs", "arg_attrs", own)


def output_names(function: Operation, count: int) -> list[str]:
    return _names(function, "outputs", "res_attrs", [f"output_{n}" for n in range(count)])


def _names(function: Operation, side: str, key: str, fallbacks: list[str]) -> list[str]:
    """The names that the producer recorded, where there is one for each."""
    entry = function.attributes.get("tf.entry_function")
    listed = entry.get(side) if isinstance(entry, dict) else None
    if isinstance(listed, str) and listed and len(listed.split(",")) == len(fallbacks):
        return [name.strip() for name in listed.split(",")]
    dictionaries = _dictionaries(function, key, len(fallbacks))
    return [_name_in(each) or name for each, name in zip(dictionaries, fallbacks, strict=True)]


def _dictionaries(function: Operation, key: str, count: int) -> list[dict[str, Any]]:
    """The attributes of each of `count` arguments or results."""
    written = function.attributes.get(key)
    if not isinstance(written, list) or len(written) != count:
        return [{}] * count
    return [each if isinstance(each, dict) else {} for each in written]


def _name_in(attributes: Mapping[str, Any]) -> str:
    for key in _NAME_ATTRIBUTES:
        match attributes.get(key):
            case str(name) | [str(name)]:
                return name
    return ""


def with_bindings(function: Operation, interface: Interface) -> Interface:
    """With the set and the binding that the function gives to any argument or result."""
    dictionaries, state = [], len(interface.state)
    for key, side in zip(("arg_attrs", "res_attrs"), interface, strict=True):
        dictionaries += _dictionaries(function, key, len(side) - state) + [{}] * state
    records = []
    for record, attributes in zip(interface.tensors, dictionaries, strict=True):
        binding = next((attributes[key] for key in _BINDING_ATTRIBUTES if key in attributes), None)
        if not isinstance(binding, Binding | None):
            wanted = "#spirv.interface_var_abi<(set, binding)>"
            raise function.malformed(f"the interface_var_abi of {record.name!r} must be {wanted}")
        records.append(record._replace(binding=binding))
    interface = interface.with_tensors(records)
    try:
        interface.bindings()
    except InputError as error:
        raise function.malformed(str(error)) from None
    return interface
