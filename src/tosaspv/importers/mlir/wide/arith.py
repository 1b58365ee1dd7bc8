"""The `arith` dialect: constants, element casts and arithmetic."""

from collections.abc import Mapping

import numpy as np

from tosaspv import ops
from tosaspv.importers.mlir.dense_constants import Dense
from tosaspv.importers.mlir.function_scope import Build, Context
from tosaspv.importers.mlir.parser import Parser, Syntax
from tosaspv.importers.mlir.syntax import Operation, Type
from tosaspv.importers.mlir.wide.building import (
    builder,
    dtype_of,
    must_fit_int32,
    require_operands,
    require_signless,
)
from tosaspv.ir import Constant, DType, TensorType, Value
from tosaspv.ops import wide
from tosaspv.ops.conditions import require, without_repeats
from tosaspv.ops.declaration import Operator
from tosaspv.ops.wide.body import worked_out
from tosaspv.ops.wide.body_math import ARITHMETIC
from tosaspv.ops.wide.bounds import MOST_INT32, magnitude
from tosaspv.ops.wide.signed_casts import CASTS

GROWING = (wide.addi, wide.subi, wide.muli)
"""The arithmetic whose result can be larger than its operands."""

_OPERATORS = {op.name: op for op in (*CASTS, *ARITHMETIC)}
_RESIZING = (wide.extsi, wide.trunci, wide.truncf)
_ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
_PERMISSIONS = ("overflow", "fastmath", "nneg", "exact")
"""Flags that only allow a compiler more freedom, which need not be used."""


def _constant_syntax(parser: Parser) -> Operation:
    attributes = parser.dictionary()
    start = parser.start
    attributes["value"], type = parser.typed_attribute()
    if type is None:
        raise parser.error("expected a number or a dense tensor", start)
    return Operation([], attributes, [type])


def _operands_and_flags(parser: Parser) -> Operation:
    operation = Operation(parser.operands())
    while parser.token in _PERMISSIONS + _ROUNDING_MODES:
        flag = parser.advance()
        if flag in _ROUNDING_MODES:
            operation.attributes["roundingmode"] = _ROUNDING_MODES.index(flag)
        elif parser.token == "<":
            parser.skip_brackets()
    operation.attributes |= parser.dictionary()
    return operation


def cast_syntax(parser: Parser) -> Operation:
    """`%x : type to type`."""
    operation = _operands_and_flags(parser)
    operation.result_types = [conversion_types(parser, operation)]
    return operation


def conversion_types(parser: Parser, operation: Operation, keyword: str = "to") -> Type:
    """`: type to type`, of the first operand and of the result, which is returned."""
    parser.expect(":")
    start = parser.start
    parser.require_types(operation.operands[:1], [parser.type()], start)
    parser.expect(keyword)
    return parser.type()


def _arithmetic_syntax(parser: Parser) -> Operation:
    operation = _operands_and_flags(parser)
    parser.expect(":")
    start = parser.start
    operation.result_types = [parser.type()]
    parser.require_types(operation.operands, operation.result_types * 2, start)
    return operation


def _constant(operation: Operation, operands: list[Value], context: Context) -> Value:
    value, (type,) = operation.attributes.get("value"), operation.result_types
    wraps = operation.results[0] in context.uses.wrapping
    if isinstance(value, Dense):
        constant = context.constant(value, operation.results[0].name[1:])
        if wraps:
            low_bits = without_repeats(value.array).astype(np.int32)
            return ops.const(np.broadcast_to(low_bits, constant.shape))
        return context.builder.narrowed(constant)
    dtype = dtype_of(type, operation.location)
    if not isinstance(value, float if dtype.is_float else int):
        raise operation.malformed(f"its value must be a number of type {type}")
    if dtype is DType.BOOL:
        return Constant(TensorType(dtype, ()), np.array(bool(value)))
    if dtype.is_integer:
        low, high = dtype.range
        value = (value - low) % 2**32 + low if wraps else value
        statement = f"a constant of {type} must fit {dtype}"
        require(low <= value <= high, "overflow", statement, value=value)
    return ops.const(value, dtype)


def _cast(operation: Operation, operands: list[Value], context: Context) -> Value:
    require_operands(operation, 1, 1)
    require_signless(operation)
    if operation.attributes.get("roundingmode", 0) not in (0, _ROUNDING_MODES[0]):
        raise operation.unsupported("TOSA rounds only to nearest, with ties to even")
    source, (target,) = operation.operands[0].type, operation.result_types
    op = _OPERATORS[operation.name]
    if op in (wide.fptosi, wide.fptoui) and operation.results[0] in context.uses.indices:
        target = target._replace(element="index")
    if op is wide.extui and operation.results[0] in context.uses.wrapping:
        op = wide.index_castui
    return element_cast(operation, op, operands[0], source, target)


def element_cast(
    operation: Operation, op: Operator, value: Value, source: Type, target: Type
) -> Value:
    """The cast `op`, minding that an i64 or f64 is held in 32 bits."""
    dtype = dtype_of(target, operation.location)
    if target.element == "i64":
        from_large_float = value.dtype in (DType.FP32, DType.BF16)
        from_unsigned = op is wide.extui and value.dtype is DType.INT32
        if from_large_float or from_unsigned or value.dtype is DType.INT48:
            raise outgrows_int32(operation)
    if source.element == "i64" and op is wide.uitofp:
        raise operation.unsupported("an i64 is held in a signed i32, so it cannot be unsigned")
    if op in _RESIZING and {source.element, target.element} & {"i64", "f64"}:
        if value.dtype is dtype:
            return value
        op = wide.index_cast if dtype is DType.INT48 else op
    result: Value = op(value, dtype)
    return result


def outgrows_int32(operation: Operation) -> Exception:
    return operation.unsupported("its i64 result may not fit 32 bits, and TOSA 1.0 has no i64")


def _arithmetic(operation: Operation, operands: list[Value], context: Context) -> Value:
    require_operands(operation, 2, 2)
    require_signless(operation)
    result: Value = _OPERATORS[operation.name](*operands)
    return result


def _arithmetic_on_its_own(operation: Operation, operands: list[Value], context: Context) -> Value:
    result = _arithmetic(operation, operands, context)
    may_outgrow = _OPERATORS[operation.name] in GROWING and must_fit_int32(operation, context)
    if may_outgrow and magnitude(result) > MOST_INT32:
        raise outgrows_int32(operation)
    return worked_out(result)  # It may be a size, which must be known while reading.


def grows_in_int64(operation: Operation) -> bool:
    is_int64 = any(type.element == "i64" for type in operation.result_types)
    return is_int64 and _OPERATORS.get(operation.name) in GROWING


SYNTAX: Mapping[str, Syntax] = {
    "arith.constant": _constant_syntax,
    **{op.name: cast_syntax for op in CASTS},
    **{op.name: _arithmetic_syntax for op in ARITHMETIC},
}
IN_A_BODY: Mapping[str, Build] = {
    "arith.constant": builder(_constant),
    **{op.name: builder(_cast) for op in CASTS},
    **{op.name: builder(_arithmetic) for op in ARITHMETIC},
}
"""A body's i64 arithmetic is judged as a whole, from the operands of its operation."""
BUILDERS = {**IN_A_BODY, **{op.name: builder(_arithmetic_on_its_own) for op in ARITHMETIC}}
