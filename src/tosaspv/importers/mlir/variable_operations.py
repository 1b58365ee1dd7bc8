"""`tosa.variable`, and the operations that read and write one."""

from collections.abc import Mapping, Sequence

from tosaspv.importers.mlir.dense_constants import Dense
from tosaspv.importers.mlir.function_scope import Build, Context
from tosaspv.importers.mlir.parser import Parser, Syntax
from tosaspv.importers.mlir.syntax import Operation, Type
from tosaspv.importers.narrowing import narrow
from tosaspv.importers.tosa_variables import Variable
from tosaspv.ir import UNKNOWN, Value
from tosaspv.support.limits import MAX_RANK

DECLARE, _READ, _WRITE = "tosa.variable", "tosa.variable_read", "tosa.variable_write"


def _declaration(parser: Parser) -> Operation:
    """`@name = dense<...> : type`, or `@name : type`"""
    attributes = {"sym_name": parser.symbol(), **parser.dictionary()}
    if parser.accept("="):
        attributes["initial_value"], attributes["type"] = parser.typed_attribute()
    else:
        parser.expect(":")
        attributes["type"] = parser.type()
    return Operation(attributes=attributes)


def _access(parser: Parser) -> Operation:
    """`@name : type` reads, and `@name, %value : type` writes."""
    attributes = {"name": parser.symbol(), **parser.dictionary()}
    if parser.accept(","):
        operands = [parser.operand()]
        parser.operand_types(operands)
        return Operation(operands, attributes)
    parser.expect(":")
    return Operation([], attributes, [parser.type()])


def variables_of(outside: Sequence[Operation], body: Sequence[Operation]) -> list[Variable]:
    """Those that `body` uses. They are declared in it, or among the operations `outside`."""
    used = {_name(each) for each in body if each.name in (_READ, _WRITE)}
    written = {_name(each) for each in body if each.name == _WRITE}
    variables: dict[str, Variable] = {}
    for operation in (each for each in (*outside, *body) if each.name == DECLARE):
        if (name := _name(operation)) in variables:
            raise operation.malformed(f"{name!r} is declared twice")
        if name in used:
            variables[name] = _variable(operation, name in written)
    return list(variables.values())


def _name(operation: Operation) -> str:
    name = operation.attributes.get("sym_name", operation.attributes.get("name"))
    if not isinstance(name, str):
        raise operation.malformed("it must name a variable")
    return name


def _variable(operation: Operation, is_written: bool) -> Variable:
    type, shape, first = map(operation.attributes.get, ("type", "var_shape", "initial_value"))
    if not isinstance(type, Type):
        raise operation.malformed("it must have a type")
    if isinstance(shape, Dense) and shape.type.element == "index" and shape.array.size <= MAX_RANK:
        sizes = tuple(max(size, UNKNOWN) for size in shape.array.ravel().tolist())
        type = Type(type.element, sizes, is_tensor=True)
    if not type.is_tensor or not (
        first is None or (isinstance(first, Dense) and first.type == type)
    ):
        raise operation.malformed(f"it must be a tensor, with an initial value of {type} or none")
    data = None if first is None else first.array
    variable = Variable(_name(operation), type.declared(operation.location), data, is_written)
    return variable.checked(operation.location)


def _accessed(operation: Operation, context: Context) -> Sequence[Value]:
    name, variables = _name(operation), context.builder.variables
    types = [*(operand.type for operand in operation.operands), *operation.result_types]
    is_write = operation.name == _WRITE
    if len(types) != 1 or is_write != bool(operation.operands):
        raise operation.malformed(f"it must have one {'operand' if is_write else 'result'} alone")
    if name not in variables:
        raise operation.malformed(f"the variable {name!r} is not declared")
    held, declared = variables[name], types[0].declared(operation.location)
    value = context.operands(operation)[0] if is_write else held
    is_same_type = narrow(declared.dtype) is narrow(held.dtype) and value.shape == held.shape
    if not is_same_type or not declared.admits(held.shape):
        raise operation.malformed(f"{name!r} is {held.type}, not {types[0]}")
    variables[name] = value
    return [] if is_write else [value]


def _declared(operation: Operation, context: Context) -> Sequence[Value]:
    if operation.results:
        raise operation.malformed("it has no results")
    return []


SYNTAX: Mapping[str, Syntax] = {DECLARE: _declaration, _READ: _access, _WRITE: _access}
BUILDERS: Mapping[str, Build] = {DECLARE: _declared, _READ: _accessed, _WRITE: _accessed}
