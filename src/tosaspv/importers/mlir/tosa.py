"""The TOSA dialect: one syntax and one builder for all its operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tosaspv.decompose.math.casts import flip_top_bit
from tosaspv.decompose.math.float64 import FITS_FLOAT32
from tosaspv.importers.building import require_supported, stored_attributes
from tosaspv.importers.custom import custom_results
from tosaspv.importers.mlir.dense_constants import Dense
from tosaspv.importers.mlir.function_scope import Context
from tosaspv.importers.mlir.parser import Parser
from tosaspv.importers.mlir.syntax import Operation
from tosaspv.importers.mlir.tosa_attributes import attribute_of, before_1_0, note_labels
from tosaspv.importers.mlir.unsigned import compares_unsigned, with_signless_operands
from tosaspv.importers.shape_operands import LONGEST_SHAPE
from tosaspv.ir import Constant, DType, Location, TensorType, Value
from tosaspv.ir.input_shapes import Declared
from tosaspv.ops.declaration import located_at
from tosaspv.ops.parameters import Kind, Parameter
from tosaspv.serializer.declarations import GraphConstant
from tosaspv.support.wording import counted

_CONSTANTS = ("CONST", "CONST_SHAPE")
_CONSTANT_ID, _EARLIER_CONSTANT_ID = "grapharm.graph_constant_id", "spirv_graph_constant_id"
_CUSTOM_KEYS = ("operator_name", "domain_name", "implementation_attrs")
_INPUT_UNSIGNED = Parameter("input_unsigned", Kind.BOOL, False)
_OPERANDS_BEFORE_1_0 = {
    **dict.fromkeys(["CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D"], 3),
    **dict.fromkeys(["MATMUL", "MUL", "PAD", "TRANSPOSE"], 2),
    **dict.fromkeys(["AVG_POOL2D", "NEGATE"], 1),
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
        value = True
        if closing:
            parser.advance()
            value = parser.attribute()
            parser.expect(closing)
        parser.more_attributes(operation.attributes, {keyword: value})
    parser.more_attributes(operation.attributes, parser.dictionary())
    operation.result_types = parser.signature(operation.operands)
    return operation


def build(operation: Operation, context: Context) -> Sequence[Value]:
    location = operation.location
    name = supported_name(operation.name, location)
    attributes = _attributes(name, operation, context)
    if name in _CONSTANTS:
        return [_constant(name, operation, context)]
    results = [context.declared(type, location) for type in operation.result_types]
    if name == "CUSTOM":
        return _custom(operation, context, results)
    if compares_unsigned(name, operation):
        return _in_unsigned_order(name, operation, context, attributes, results)
    operands = with_signless_operands(name, operation, context.operands(operation), attributes)
    if name == "CAST" and _changes_nothing(operands, results):
        return operands
    names = [result.name[1:] for result in operation.results]
    types = (*(operand.type for operand in operation.operands), *operation.result_types)
    if any(type.element == "f64" for type in types):
        location = location._replace(requirement=FITS_FLOAT32)
    return context.builder.apply(name, operands, attributes, results, location, names)


def _in_unsigned_order(
    name: str,
    operation: Operation,
    context: Context,
    attributes: dict[str, Any],
    results: Sequence[Declared],
) -> Sequence[Value]:
    """With the top bit flipped, unsigned integers are signed ones in the same order."""
    with located_at(operation.location):
        pairs = zip(operation.operands, context.operands(operation), strict=True)
        operands = [flip_top_bit(x) if each.type.is_unsigned else x for each, x in pairs]
        if name == "CLAMP":
            half = -operands[0].dtype.range[0]
            for end in ("min_val", "max_val"):  # A signless bound gives the bits.
                bound = attributes[end]
                attributes[end] = bound + half if -half <= bound < 0 else bound - half
        values = context.builder.apply(name, operands, attributes, results, operation.location)
        typed = zip(results, values, strict=True)
        return [flip_top_bit(value) if type.is_unsigned else value for type, value in typed]


def _attributes(name: str, operation: Operation, context: Context) -> dict[str, Any]:
    """Those that the operator declares, once it is certain that no other matters."""
    parameters: Sequence[Parameter] = ()
    if name in _CONSTANTS:
        read = ["values" if "values" in operation.attributes else "value", _EARLIER_CONSTANT_ID]
    elif name == "CUSTOM":
        read = list(_CUSTOM_KEYS)
    else:
        parameters = [_INPUT_UNSIGNED] if name == "CAST" else stored_attributes(name)
        read = [each.name for each in parameters]
    note_labels(operation, read, context.builder)
    if len(operation.operands) == _OPERANDS_BEFORE_1_0.get(name):
        raise before_1_0(operation, f"it has {counted(len(operation.operands), 'operand')}")
    if operation.regions:
        raise operation.malformed("it cannot have a region")
    return {each.name: attribute_of(each, operation) for each in parameters}


def _custom(operation: Operation, context: Context, results: Sequence[Declared]) -> Sequence[Value]:
    name, domain, settings = (str(operation.attributes.get(key, "")) for key in _CUSTOM_KEYS)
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
        constant = _with_given_id(context.constant(dense, result.name[1:]), operation, context)
    elif dense.type.element in ("index", "i64") and dense.array.size <= LONGEST_SHAPE:
        constant = _shape(dense, declared)
    else:
        raise operation.malformed(f"a shape cannot be {dense.type}")
    if declared.dtype is not constant.dtype or not declared.admits(constant.shape):
        raise operation.malformed(f"its values are {dense.type}, but its result is {result.type}")
    return constant


def _with_given_id(constant: Value, operation: Operation, context: Context) -> Value:
    """An application may give the constant by this number."""
    number = operation.attributes.get(_CONSTANT_ID, operation.attributes.get(_EARLIER_CONSTANT_ID))
    if number is None:
        return constant
    if type(number) is not int or not 0 <= number < 2**32:
        raise operation.malformed(f"{_CONSTANT_ID} must be a 32-bit number, not {number!r:.40}")
    context.builder.constant_ids.add(number)
    if constant.dtype is DType.INT64:  # It will be replaced, of which saving gives a note.
        return constant
    return GraphConstant(constant.type, constant.known, number)


def _shape(dense: Dense, declared: Declared) -> Value:
    # An empty shape is also written with one value, which means nothing.
    sizes = np.zeros(0, np.int64) if declared.shape == (0,) else dense.array
    return Constant(TensorType(DType.SHAPE, sizes.shape), sizes)
