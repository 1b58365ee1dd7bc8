"""Conversions as C makes them, between any two types; and unsigned integers."""

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec

from tosaspv import ops
from tosaspv.decompose.layout.shapes import aligned
from tosaspv.decompose.operands import demand, evaluated, has_row
from tosaspv.ir import DType, Value

P = ParamSpec("P")


def cast(x: Value, dtype: DType) -> Value:
    """A float that becomes an integer is truncated and saturates. A narrowed integer wraps."""
    if x.dtype is dtype:
        return x
    if x.dtype.is_float and dtype is DType.BOOL:
        return evaluated(ops.logical_not(evaluated(ops.equal(widened(x), 0))))
    if x.dtype.is_float and dtype.is_integer:
        x = truncate(widened(x))
    elif x.dtype is DType.BOOL and dtype.is_float:
        _, one, zero = aligned(x, ops.const(1.0), ops.const(0.0))
        return cast(evaluated(ops.select(x, one, zero)), dtype)
    elif not has_row(ops.cast, input=x.dtype, output=dtype):
        x = evaluated(ops.cast(x, DType.FP32))
    return evaluated(ops.cast(x, dtype))


def truncate(x: Value) -> Value:
    """Round a float toward zero."""
    is_negative = evaluated(ops.greater(0, x))
    return evaluated(ops.select(is_negative, evaluated(ops.ceil(x)), evaluated(ops.floor(x))))


def widened(x: Value) -> Value:
    """As f32 or i32, for which TOSA has every operator."""
    return cast(x, DType.FP32 if x.dtype.is_float else DType.INT32)


def in_f32(
    function: Callable[Concatenate[Value, P], Value],
) -> Callable[Concatenate[Value, P], Value]:
    """Make a function of f32 serve every float type, rounding once at the end."""

    @functools.wraps(function)
    def on_any_float(x: Value, /, *arguments: P.args, **keywords: P.kwargs) -> Value:
        demand(x.dtype.is_float, "type", "the input must hold floats", input=x.type)
        return cast(function(widened(x), *arguments, **keywords), x.dtype)

    return on_any_float


def from_unsigned(x: Value) -> Value:
    """As i32, the numbers that the bits of an i8 or i16 stand for when unsigned."""
    statement = "an unsigned integer must have 8 or 16 bits"
    demand(x.dtype in (DType.INT8, DType.INT16), "type", statement, input=x.type)
    return evaluated(ops.bitwise_and(widened(x), 2**x.dtype.bits - 1))


def to_unsigned(x: Value, dtype: DType) -> Value:
    """As `cast`, to the i8 or i16 that holds the bits of an unsigned integer."""
    if x.dtype.is_float:
        x = cast(evaluated(ops.clamp(widened(x), 0, 2**dtype.bits - 1)), DType.INT32)
    return cast(x, dtype)


def flip_top_bit(x: Value) -> Value:
    """From unsigned bits to signed numbers in the same order, or back."""
    return evaluated(ops.bitwise_xor(x, x.dtype.range[0]))
