"""Arithmetic, logic and casts. Shapes are computed with these, so each has a form in numpy too."""

import functools
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from tosaspv import ops
from tosaspv.decompose.math import angles, arithmetic, casts, elementary, int64, logic
from tosaspv.decompose.source_checks import computing_in
from tosaspv.importers.onnx.onnx_types import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT32,
    INT64,
    Element,
    element_of,
    is_float,
    is_integer,
    is_narrow_float,
    is_packed,
    name_of,
)
from tosaspv.importers.onnx.operators.argument_checks import require_one_of
from tosaspv.importers.onnx.tensors import OnnxTensor, are_evaluated, converted, data_of
from tosaspv.importers.onnx.translators import Nature, translates
from tosaspv.ir import Array, DType, UnsupportedError, Value
from tosaspv.ops.conditions import require

elementwise = functools.partial(translates, nature=Nature.ELEMENTWISE)


def combined(
    in_numpy: Callable[..., Any], in_graph: Callable[..., Value], element: Element, *xs: OnnxTensor
) -> OnnxTensor:
    shape = np.broadcast_shapes(*(x.shape for x in xs))
    if 0 in shape:
        return OnnxTensor.of(np.empty(shape, element))
    if are_evaluated(shape, *xs):
        return OnnxTensor.of(in_numpy(*map(data_of, xs)), element)
    return OnnxTensor.holding(in_graph(*(x.value for x in xs)), element)


def _declare(
    operator: str,
    in_numpy: Callable[..., Any],
    in_graph: Callable[..., Value],
    result: Element | None = None,
) -> None:
    @elementwise(operator)
    def translate(*xs: OnnxTensor) -> OnnxTensor:
        return combined(in_numpy, in_graph, result or xs[0].element, *xs)


def _declare_float(operator: str, in_graph: Callable[[Value], Value]) -> None:
    @elementwise(operator)
    def translate(x: OnnxTensor) -> OnnxTensor:
        return OnnxTensor.holding(in_graph(x.value), x.element) if x.size else x


def _quotient(a: Array, b: Array) -> Any:
    if not is_integer(a.dtype):
        return a / b
    require(b.all(), "division-by-zero", "an integer must not be divided by 0")
    return (a - np.fmod(a, b)) // b


def _erf(x: Value) -> Value:
    return ops.erf(x if x.dtype.is_float else ops.cast(x, DType.FP32))


_declare("Add", np.add, arithmetic.add)
_declare("Sub", np.subtract, arithmetic.subtract)
_declare("Div", _quotient, arithmetic.divide)
_declare("Neg", np.negative, arithmetic.negate)
_declare("Abs", np.abs, arithmetic.absolute)
_declare("Sign", np.sign, arithmetic.sign)
_declare("Floor", np.floor, arithmetic.floor)
_declare("Ceil", np.ceil, arithmetic.ceil)
_declare("Round", np.rint, arithmetic.round_to_even)
_declare("Sqrt", np.sqrt, arithmetic.sqrt)
_declare("Reciprocal", np.reciprocal, arithmetic.reciprocal)
_declare("Equal", np.equal, logic.equal, BOOL)
_declare("Less", np.less, logic.less, BOOL)
_declare("LessOrEqual", np.less_equal, logic.less_equal, BOOL)
_declare("Greater", np.greater, logic.greater, BOOL)
_declare("GreaterOrEqual", np.greater_equal, logic.greater_equal, BOOL)
_declare("IsNaN", np.isnan, logic.is_nan, BOOL)
_declare("Not", np.invert, logic.invert)
_declare("And", np.bitwise_and, logic.bitwise_and)
_declare("Or", np.bitwise_or, logic.bitwise_or)
_declare("Xor", np.bitwise_xor, logic.bitwise_xor)
_declare("BitwiseNot", np.invert, logic.invert)
_declare("BitwiseAnd", np.bitwise_and, logic.bitwise_and)
_declare("BitwiseOr", np.bitwise_or, logic.bitwise_or)
_declare("BitwiseXor", np.bitwise_xor, logic.bitwise_xor)
_declare_float("Exp", ops.exp)
_declare_float("Log", ops.log)
_declare_float("Expm1", elementary.expm1)
_declare_float("Log1p", elementary.log1p)
_declare_float("Erf", _erf)
_declare_float("Sigmoid", ops.sigmoid)
_declare_float("Sin", angles.sin)
_declare_float("Cos", angles.cos)
_declare_float("Tan", elementary.tan)
_declare_float("Asin", elementary.asin)
_declare_float("Acos", elementary.acos)
_declare_float("Atan", elementary.atan)
_declare_float("Sinh", elementary.sinh)
_declare_float("Cosh", elementary.cosh)
_declare_float("Tanh", ops.tanh)
_declare_float("Asinh", elementary.asinh)
_declare_float("Acosh", elementary.acosh)
_declare_float("Atanh", elementary.atanh)


@elementwise("Mul")
def _mul(a: OnnxTensor, b: OnnxTensor) -> OnnxTensor:
    return combined(np.multiply, arithmetic.multiply, a.element, a, b)


@elementwise("Mod")
def _mod(a: OnnxTensor, b: OnnxTensor, *, fmod: bool) -> OnnxTensor:
    if fmod:
        return combined(np.fmod, arithmetic.truncated_mod, a.element, a, b)
    return combined(np.mod, arithmetic.floor_mod, a.element, a, b)


@elementwise("Pow")
def _pow(base: OnnxTensor, exponent: OnnxTensor) -> OnnxTensor:
    """The exponent may have another type than the base, whose type the result has."""
    is_whole = is_integer(base.element) and is_integer(exponent.element)
    if is_whole or base.element == exponent.element:
        working = base.element
    else:
        working = FLOAT if base.element.itemsize < 8 else DOUBLE

    def in_numpy(x: Array, y: Array) -> Any:
        return np.power(x, y) if y.min() >= 0 else np.power(x.astype(np.float64), y)

    operands = cast(base, working), cast(exponent, working)
    with computing_in(working):
        raised = combined(in_numpy, arithmetic.power, working, *operands)
    return cast(raised, base.element)


@elementwise("Sum")
def _sum(*xs: OnnxTensor) -> OnnxTensor:
    """Narrow floats could overflow on the way to a sum of more than two."""
    terms = [*map(widened, xs)] if len(xs) > 2 else xs
    add = functools.partial(combined, np.add, arithmetic.add, terms[0].element)
    return cast(functools.reduce(add, terms), xs[0].element)


@elementwise("Mean")
def _mean(*xs: OnnxTensor) -> OnnxTensor:
    total = _sum(*map(widened, xs))
    count = OnnxTensor.of(len(xs), total.element)
    return cast(combined(np.divide, arithmetic.divide, total.element, total, count), xs[0].element)


@elementwise("Max")
def _max(*xs: OnnxTensor) -> OnnxTensor:
    greater = functools.partial(combined, np.maximum, arithmetic.maximum, xs[0].element)
    return functools.reduce(greater, _within_reach(xs, low=DType.INT32.range[0]))


@elementwise("Min")
def _min(*xs: OnnxTensor) -> OnnxTensor:
    lesser = functools.partial(combined, np.minimum, arithmetic.minimum, xs[0].element)
    return functools.reduce(lesser, _within_reach(xs, high=DType.INT32.range[1]))


def _within_reach(
    xs: tuple[OnnxTensor, ...], low: int | None = None, high: int | None = None
) -> list[OnnxTensor]:
    """Exporters write an open end as an extreme i64, which the last i32 serves for."""
    if xs[0].element != INT64 or all(x.data is not None for x in xs):
        return list(xs)
    return [
        OnnxTensor.of(np.clip(data_of(x), low, high)) if are_evaluated(x.shape, x) else x
        for x in xs
    ]


@elementwise("Clip")
def _clip(
    x: OnnxTensor, min: OnnxTensor | None = None, max: OnnxTensor | None = None
) -> OnnxTensor:
    low, high = (None if bound is None else _scalar(cast(bound, x.element)) for bound in (min, max))
    bounds = [bound for bound in (low, high) if bound is not None]
    numbers = [data_of(bound).item() for bound in bounds if bound.data is not None]
    is_ordered = len(numbers) == len(bounds) and numbers == sorted(numbers)
    if is_float(x.element) and x.data is None and is_ordered and not np.isnan(numbers).any():
        ends = (None if bound is None else data_of(bound).item() for bound in (low, high))
        return OnnxTensor.holding(arithmetic.clip(x.value, *ends), x.element)
    x = x if low is None else _max(x, low)
    return x if high is None else _min(x, high)


def _scalar(bound: OnnxTensor) -> OnnxTensor:
    require(bound.size == 1, "operand-shape", "a bound must be one number", bound=str(bound))
    return bound.reshaped(())


@elementwise("Where")
def _where(condition: OnnxTensor, a: OnnxTensor, b: OnnxTensor) -> OnnxTensor:
    return combined(np.where, logic.where, a.element, condition, a, b)


@elementwise("IsInf")
def _is_inf(x: Value, *, detect_positive: bool, detect_negative: bool) -> Value:
    return logic.is_infinite(x, detect_positive, detect_negative)


@elementwise("BitShift")
def _bit_shift(x: OnnxTensor, places: OnnxTensor, *, direction: str) -> OnnxTensor:
    require_one_of(("LEFT", "RIGHT"), direction=direction)
    if direction == "LEFT":
        return combined(np.left_shift, logic.shift_left, x.element, x, places)
    return combined(np.right_shift, logic.shift_right, x.element, x, places)


@elementwise("Cast")
def _cast(x: OnnxTensor, *, to: int, saturate: bool = True) -> OnnxTensor:
    return cast(x, element_of(to), saturate)


@translates("CastLike")
def _cast_like(x: OnnxTensor, like: OnnxTensor, *, saturate: bool = True) -> OnnxTensor:
    return cast(x, like.element, saturate)


def widened(x: OnnxTensor) -> OnnxTensor:
    """A narrow float as an f32."""
    return cast(x, FLOAT) if is_narrow_float(x.element) else x


def cast(x: OnnxTensor, element: Element, saturate: bool = True) -> OnnxTensor:
    if x.element == element:
        return x
    if saturate and is_float(element) and element.itemsize == 1:
        greatest = ml_dtypes.finfo(element).max
        x = _clip(cast(x, FLOAT), OnnxTensor.of(-greatest), OnnxTensor.of(greatest))
    # A weight stays in its file, but a mask or a splat costs nothing to convert.
    if x.data is not None and (are_evaluated(x.shape, x) or not any(x.data.strides)):
        return OnnxTensor.of(converted(x.data, element))
    if is_packed(element):
        raise UnsupportedError(f"only a constant can be cast to {name_of(element)}")
    if element == BOOL:
        return OnnxTensor.stored_as(casts.cast(x.value, DType.BOOL), BOOL)
    if element == INT64 and is_float(x.element):
        return OnnxTensor.stored_as(
            int64.from_float(arithmetic.truncate(casts.widened(x.value))), INT64
        )
    if (x.element, element) == (INT64, INT32):
        return OnnxTensor.stored_as(int64.to_int32(x.stored), element)
    if element == DOUBLE:
        with computing_in(DOUBLE):
            return OnnxTensor.holding(x.value, element)
    return OnnxTensor.holding(x.value, element)
