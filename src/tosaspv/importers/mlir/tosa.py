"""The TOSA dialect: one syntax and one builder for all its operators."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaspv.importers.building import require_supported, stored_attributes
from tosaspv.importers.custom import custom_results
from tosaspv.importers.mlir.dense_constants import Dense
from tosaspv.importers.mlir.function_scope import Context
from tosaspv.importers.mlir.parser import Parser
from tosaspv.importers.mlir.syntax import DTYPES, Operation, Type
from tosaspv.importers.mlir.unsigned import with_signless_operands
from tosaspv.importers.shape_operands import LONGEST_SHAPE
from tosaspv.ir import Constant, DType, Location, NanMode, TensorType, Value
from tosaspv.ir.input_shapes import Declared
from tosaspv.ops.parameters import ENUMS, Kind, Parameter

_CONSTANTS = ("CONST", "CONST_SHAPE")
_OPTIONAL = {
    "nan_mode": NanMode.PROPAGATE,
    **dict.fromkeys(["local_bound", "input_unsigned", "output_unsigned", "allow_broadcast"], False),
}
_WANTED = {
    Kind.INT: "an integer",
    Kind.INTS: "an array of integers",
    Kind.BOOL: "true or false",
    Kind.ACC_TYPE: "an element type",
    Kind.SCALAR: "a number of the input's type",
    **{kind: " or ".join(enumeration) for kind, enumeration in ENUMS.items()},
}


def supported_name(name: str, location: Location) -> str:
    """The specification's name for "tosa.conv2d". An operator that has no node is refused."""
    name = name.removeprefix("tosa.").upper().replace("INT_DIV", "INTDIV")
    if name not in (*_CONSTANTS, "CUSTOM"):
        require_supported(name, location)
    return name


def syntax(parser: Parser) -> Operation:
    """Operands, then attributes as `pad([0, 0])` or `mode<BILINEAR>` or in a dictionary."""
    operation = Operation(parser.operands())
    while parser.at_word():
        keyword = parser.advance()
        closing = {"(": ")", "<": ">"}.get(parser.token)
        operation.attributes[keyword] = True
        if closing:
            parser.advance()
            operation.attributes[keyword] = parser.attribute()
            parser.expect(closing)
    operation.attributes |= parser.dictionary()
    operation.result_types = parser.signature(operation.operands)
    return operation


def build(operation: Operation, context: Context) -> Sequence[Value]:
    location = operation.location
    name = supported_name(operation.name, location)
    if name in _CONSTANTS:
        return [_constant(name, operation, context)]
    results = [context.declared(type, location) for type in operation.result_types]
    if name == "CUSTOM":
        return _custom(operation, context, results)
    attributes = {each.name: _attribute(each, operation) for each in stored_attributes(name)}
    operands = with_signless_operands(name, operation, context.operands(operation), attributes)
    if name == "CAST" and _changes_nothing(operands, results):
        return operands
    names = [result.name[1:] for result in operation.results]
    return context.builder.apply(name, operands, attributes, results, location, names)


def _custom(operation: Operation, context: Context, results: Sequence[Declared]) -> Sequence[Value]:
    keys = "operator_name", "domain_name", "implementation_attrs"
    name, domain, settings = (str(operation.attributes.get(key, "")) for key in keys)
    operands = list(map(context.builder.narrowed, context.operands(operation)))
    return custom_results(name, domain, settings, operands, results, operation.location)


def _changes_nothing(operands: Sequence[Value], results: Sequence[Declared]) -> bool:
    """MLIR allows such a cast, but TOSA has no row for it."""
    match operands, results:
        case [operand], [result]:
            return operand.dtype is result.dtype and result.admits(operand.shape)
    return False


def _constant(name: str, operation: Operation, context: Context) -> Value:
    dense = operation.attributes.get("values", operation.attributes.get("value"))
    if not isinstance(dense, Dense) or operation.operands or len(operation.results) != 1:
        raise operation.malformed("it must have dense `values`, no operands and one result")
    (result,) = operation.results
    declared = context.declared(result.type, operation.location)
    if name == "CONST":
        constant = context.constant(dense, result.name[1:])
    elif dense.type.element in ("index", "i64") and dense.array.size <= LONGEST_SHAPE:
        constant = _shape(dense, declared)
    else:
        raise operation.malformed(f"a shape cannot be {dense.type}")
    if declared.dtype is not constant.dtype or not declared.admits(constant.shape):
        raise operation.malformed(f"its values are {dense.type}, but its result is {result.type}")
    return constant


def _shape(dense: Dense, declared: Declared) -> Value:
    # An empty shape is also written with one value, which means nothing.
    sizes = np.zeros(0, np.int64) if declared.shape == (0,) else dense.array
    return Constant(TensorType(DType.SHAPE, sizes.shape), sizes)


def _attribute(parameter: Parameter, operation: Operation) -> Any:
    name, kind, _ = parameter
    written = operation.attributes.get(name, _OPTIONAL.get(name))
    if written is None:
        raise operation.malformed(f"the attribute {name}, which TOSA 1.0 requires, is missing")
    match kind, written:
        case Kind.BOOL, bool():
            return written
        case Kind.INT, int():
            return int(written)
        case Kind.INTS, list() if all(type(item) is int for item in written):
            return tuple(written)
        case Kind.ACC_TYPE, Type(element, (), False) if element in DTYPES:
            return DTYPES[element]
        case Kind.SCALAR, int() | float():
            if (scalar := _scalar(written, operation)) is not None:
                return scalar
        case _, str() if kind in ENUMS and written in ENUMS[kind].__members__:
            return ENUMS[kind](written)
    raise operation.malformed(f"{name} must be {_WANTED[kind]}, not {reprlib.repr(written)}")


def _scalar(number: float, operation: Operation) -> float | None:
    """A bound on the first operand, or None if it is the wrong kind of number."""
    element = operation.operands[0].type.element if operation.operands else ""
    if element == "f64" and isinstance(number, float):
        with np.errstate(all="ignore"):
            return float(np.float32(number))
    is_float = element in DTYPES and DTYPES[element].is_float
    return number if is_float == isinstance(number, float) else None
