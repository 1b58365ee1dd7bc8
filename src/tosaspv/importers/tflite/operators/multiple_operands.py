"""Arithmetic, comparisons and logic on several tensors."""

import functools
from collections.abc import Callable

from tosaspv.decompose.layout import shapes
from tosaspv.decompose.litert import binary_kernels as litert
from tosaspv.decompose.math import arithmetic, elementary, int64, logic
from tosaspv.decompose.nn import activations
from tosaspv.decompose.quantized.combining import multiply
from tosaspv.importers.tflite import options
from tosaspv.importers.tflite.calls import Call, translates
from tosaspv.importers.tflite.fused_activation import activated
from tosaspv.ir import DType, RoundingMode, UnsupportedError, Value
from tosaspv.ops.quantized_types import Quantized

_Binary = Callable[[Value, Value], Value]

_ON_NUMBERS: dict[str, _Binary] = {
    "FLOOR_DIV": arithmetic.floor_divide,
    "FLOOR_MOD": arithmetic.floor_mod,
    "POW": arithmetic.power,
    "ATAN2": elementary.atan2,
    "BITWISE_XOR": logic.bitwise_xor,
    "LOGICAL_AND": logic.bitwise_and,
    "LOGICAL_OR": logic.bitwise_or,
    "STABLEHLO_ADD": arithmetic.add,
    "STABLEHLO_AND": logic.bitwise_and,
    "STABLEHLO_MAXIMUM": arithmetic.maximum,
    "STABLEHLO_MINIMUM": arithmetic.minimum,
    "STABLEHLO_MULTIPLY": arithmetic.multiply,
}
_COMPARISONS: dict[str, _Binary] = {
    "EQUAL": logic.equal,
    "NOT_EQUAL": logic.not_equal,
    "GREATER": logic.greater,
    "GREATER_EQUAL": logic.greater_equal,
    "LESS": logic.less,
    "LESS_EQUAL": logic.less_equal,
}


@translates("ADD", "SUB")
def _add(call: Call) -> Value:
    given, subtracts = call.options(options.Add), call.name == "SUB"
    if not call.is_quantized():
        result = _on_numbers(call, arithmetic.subtract if subtracts else arithmetic.add)
        return activated(call, result, given.fused_activation_function)
    operands = (*_quantized_pair(call), call.encoding, subtracts)
    may_shift = call.dtype is DType.INT16 and given.pot_scale_int16 and call.operator.options
    result = (litert.add_by_shifts(*operands) if may_shift else None) or litert.add(*operands)
    return activated(call, result, given.fused_activation_function)


@translates("MUL")
def _multiply(call: Call) -> Value:
    if call.is_quantized():
        result = multiply(*_quantized_pair(call), call.encoding, RoundingMode.DOUBLE_ROUND)
    else:
        result = _on_numbers(call, arithmetic.multiply)
    return activated(call, result, call.options(options.Mul).fused_activation_function)


@translates("DIV")
def _divide(call: Call) -> Value:
    if call.is_quantized():
        result = litert.divide(*_quantized_pair(call), call.encoding)
    else:
        result = _on_numbers(call, arithmetic.divide)
    return activated(call, result, call.options(options.Mul).fused_activation_function)


@translates("SQUARED_DIFFERENCE")
def _squared_difference(call: Call) -> Value:
    if call.is_quantized():
        return litert.squared_difference(*_quantized_pair(call), call.encoding)
    return arithmetic.square(_on_numbers(call, arithmetic.subtract))


@translates("PRELU")
def _prelu(call: Call) -> Value:
    if call.is_quantized():
        return litert.prelu(*_quantized_pair(call), call.encoding)
    slopes = call.real(1) if call.dtype.is_float else call.value(1)
    return activations.leaky_relu(call.value(0), slopes)


@translates("ADD_N")
def _add_n(call: Call) -> Value:
    if call.is_quantized():
        raise UnsupportedError("it cannot take quantized tensors")
    terms = map(call.number, call.positions[1:])
    return call.from_number(functools.reduce(arithmetic.add, terms, call.number(0)))


@translates("MAXIMUM", "MINIMUM")
def _extreme(call: Call) -> Value:
    choose = arithmetic.maximum if call.name == "MAXIMUM" else arithmetic.minimum
    return choose(call.value(0), call.value(1))


@translates(*_ON_NUMBERS)
def _plain(call: Call) -> Value:
    return _on_numbers(call, _ON_NUMBERS[call.name])


@translates("STABLEHLO_SHIFT_LEFT")
def _shift_left(call: Call) -> Value:
    is_int64 = call.result.type.name == "int64"
    return _on_numbers(call, int64.shift_left if is_int64 else logic.shift_left)


@translates("RIGHT_SHIFT")
def _right_shift(call: Call) -> Value:
    """An amount is limited to the width of the type."""
    amount = arithmetic.clip(call.number(1), 0, call.dtype.bits - 1)
    return call.from_number(logic.shift_right(call.number(0), amount, call.result.type.is_unsigned))


@translates(*_COMPARISONS)
def _compare(call: Call) -> Value:
    """As in LiteRT, only equality looks at the scales of int16."""
    is_order = call.name not in ("EQUAL", "NOT_EQUAL")
    if call.is_quantized() and not (is_order and call.value().dtype is DType.INT16):
        return _COMPARISONS[call.name](*map(litert.comparable, _quantized_pair(call)))
    return _COMPARISONS[call.name](call.value(0), call.value(1))


@translates("SELECT", "SELECT_V2")
def _select(call: Call) -> Value:
    condition, a, b = map(call.value, range(3))
    if call.name == "SELECT" and condition.rank == 1 < a.rank:  # It then chooses whole rows.
        condition = shapes.unsqueeze(condition, range(1, a.rank))
    return logic.where(condition, a, b)


def _on_numbers(call: Call, combine: _Binary) -> Value:
    return call.from_number(combine(call.number(0), call.number(1)))


def _quantized_pair(call: Call) -> tuple[Quantized, Quantized]:
    a, b = call.quantized(0), call.quantized(1)
    first, second = shapes.aligned(a.value, b.value)
    return a.holding(first), b.holding(second)
