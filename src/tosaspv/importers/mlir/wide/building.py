"""What every builder here does: take an operation apart, and hold its result to its type."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tosaspv.importers.building import refusing
from tosaspv.importers.mlir.function_scope import Build, Context
from tosaspv.importers.mlir.syntax import Operation, Type
from tosaspv.ir import DType, Ints, Location, Value
from tosaspv.ops import wide
from tosaspv.ops.conditions import require
from tosaspv.ops.declaration import located_at
from tosaspv.ops.wide.body_math import merged_shape

Make: TypeAlias = Callable[[Operation, list[Value], Context], Value]
"""Makes an operation's one result from its operands."""

_TO_FLOAT32 = ("arith.truncf", "f32")


def builder(make: Make) -> Build:
    def build(operation: Operation, context: Context) -> Sequence[Value]:
        if len(operation.result_types) != 1:
            count = len(operation.result_types)
            raise operation.unsupported(
                f"it must have one result, a tensor or a scalar, not {count}"
            )
        _refuse_float64(operation)
        with refusing(operation.name, operation.location), located_at(operation.location):
            operands = [context.builder.narrowed(value) for value in context.operands(operation)]
            result = make(operation, operands, context)
            return [_as_type(result, context.uses.type_of(operation.results[0]), operation)]

    return build


def _refuse_float64(operation: Operation) -> None:
    """torch-mlir writes a number as an f64 constant that it truncates, and only that is exact."""
    (result,) = operation.result_types
    if operation.name == "arith.constant" or (operation.name, result.element) == _TO_FLOAT32:
        return
    for type in (result, *(operand.type for operand in operation.operands)):
        if type.element == "f64":
            raise type.unsupported(operation.location)


def _as_type(value: Value, type: Type, operation: Operation) -> Value:
    """A size that only the type knows becomes a shape cast."""
    is_right = value.dtype is dtype_of(type, operation.location)
    require(is_right, "type", f"the result must be {value.type}", result=str(type))
    if type.shape is None or merged_shape(value.shape, type.shape) == value.shape:
        return value
    refined: Value = wide.shape_cast(value, type.shape)
    return refined


def dtype_of(type: Type, location: Location) -> DType:
    """An i64 is held in an i32, and whatever could make it outgrow that is refused."""
    if type.element == "f64":
        return DType.FP32
    dtype = type.declared(location).dtype
    if dtype is DType.SHAPE:
        raise type.unsupported(location)
    return DType.INT32 if dtype is DType.INT64 else dtype


def must_fit_int32(operation: Operation, context: Context) -> bool:
    """Whether the result is an i64 whose high bits are used."""
    (result,) = operation.results
    return result.type.element == "i64" and result not in context.uses.wrapping


def require_operands(operation: Operation, least: int, most: int | None = None) -> None:
    count = len(operation.operands)
    if count < least or (most is not None and count > most):
        wanted = least if least == most else f"at least {least}"
        raise operation.malformed(f"it takes {wanted} operand(s), not {count}")


def require_signless(operation: Operation) -> None:
    for type in (*(operand.type for operand in operation.operands), *operation.result_types):
        if type.is_unsigned:
            raise operation.malformed(f"it takes signless integers, not {type.element}")


def result_shape(operation: Operation) -> Ints:
    shape = operation.result_types[0].shape
    if shape is None:
        raise operation.malformed("its result must have a rank")
    return shape


def integers(operation: Operation, name: str) -> list[int]:
    found = operation.attributes.get(name)
    if not isinstance(found, list) or not all(type(item) is int for item in found):
        raise operation.malformed(f"{name} must be an array of integers")
    return found
