"""Operators that work on each element alone. Python's own serve numbers that come from `item()`."""

import math
from collections.abc import Callable

import torch

from tosaspv import ops
from tosaspv.decompose.math import angles, arithmetic, elementary, int64, logic, special_functions
from tosaspv.decompose.math.casts import cast, in_f32, widened
from tosaspv.decompose.nn import activations
from tosaspv.importers.pytorch.aten_table import Nature, translates
from tosaspv.importers.pytorch.torch_tensors import TorchTensor, Wanted
from tosaspv.ir import DType, Value

_UNARY: dict[str, Callable[[Value], Value]] = {
    "abs python.abs": arithmetic.absolute,
    "acos": elementary.acos,
    "acosh": elementary.acosh,
    "asin": elementary.asin,
    "asinh": elementary.asinh,
    "atan": elementary.atan,
    "atanh": elementary.atanh,
    "bitwise_not logical_not python.sym_not": logic.invert,
    "ceil": arithmetic.ceil,
    "cos": angles.cos,
    "cosh": elementary.cosh,
    "erf": in_f32(ops.erf),
    "erfc": special_functions.erfc,
    "erfinv": special_functions.erfinv,
    "exp": ops.exp,
    "exp2": lambda x: arithmetic.power(2, x),
    "expm1": elementary.expm1,
    "floor": arithmetic.floor,
    "log": ops.log,
    "log10": lambda x: special_functions.logarithm(x, 10),
    "log1p": elementary.log1p,
    "log2": lambda x: special_functions.logarithm(x, 2),
    "neg _neg_view python.neg": arithmetic.negate,
    "reciprocal": arithmetic.reciprocal,
    "relu": activations.relu,
    "round.default": arithmetic.round_to_even,
    "rsqrt": in_f32(arithmetic.rsqrt),
    "sigmoid": ops.sigmoid,
    "sign": lambda x: logic.where(logic.is_nan(x), 0, arithmetic.sign(x)),
    "sin": angles.sin,
    "sinh": elementary.sinh,
    "sqrt": arithmetic.sqrt,
    "tan": elementary.tan,
    "tanh": ops.tanh,
    "trunc": arithmetic.truncate,
}
_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "hardsigmoid.default": activations.hard_sigmoid,
    "hardswish.default": activations.hard_swish,
    "mish.default": activations.mish,
    "silu.default": in_f32(lambda x: ops.mul(x, ops.sigmoid(x))),
}
_BINARY: dict[str, Callable[[Value, Value], Value]] = {
    "atan2": elementary.atan2,
    "bitwise_and logical_and python.and_": logic.bitwise_and,
    "bitwise_or logical_or python.or_": logic.bitwise_or,
    "bitwise_xor logical_xor": logic.bitwise_xor,
    "bitwise_right_shift __rshift__": logic.shift_right,
    "copysign": special_functions.with_sign,
    "fmod": arithmetic.truncated_mod,
    "hypot": special_functions.hypotenuse,
    "maximum python.sym_max": arithmetic.maximum,
    "minimum python.sym_min": arithmetic.minimum,
    "mul python.mul": arithmetic.multiply,
    "pow python.pow": arithmetic.power,
    "python.floordiv": arithmetic.floor_divide,
    "remainder python.mod": arithmetic.floor_mod,
}
_COMPARISONS: dict[str, Callable[[Value, Value], Value]] = {
    "eq python.eq": logic.equal,
    "ge python.ge": logic.greater_equal,
    "gt python.gt": logic.greater,
    "le python.le": logic.less_equal,
    "lt python.lt": logic.less,
    "ne python.ne": logic.not_equal,
}


def _unary(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    def translator(x: Value) -> Value:
        return function(x)

    return translator


def _binary(function: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    def translator(a: Value, b: Value) -> Value:
        return function(a, b)

    return translator


for _names, _function in (_UNARY | _ACTIVATIONS).items():
    translates(_names, Nature.PROMOTES, whole=_names in _ACTIVATIONS)(_unary(_function))
for _nature, _table in ((Nature.PROMOTES, _BINARY), (Nature.COMPARES, _COMPARISONS)):
    for _names, _combine in _table.items():
        translates(_names, _nature)(_binary(_combine))


@translates("_to_copy _local_scalar_dense python.sym_float python.sym_int python.trunc")
def _converted(x: TorchTensor) -> TorchTensor:
    return x


def scaled(x: Value, factor: float) -> Value:
    return x if factor == 1 else arithmetic.multiply(widened(x), factor)


@translates("add python.add", Nature.PROMOTES)
def _add(a: Value, b: Value, *, alpha: float = 1) -> Value:
    b = scaled(b, alpha)
    return arithmetic.add(cast(a, b.dtype), b)


@translates("sub python.sub", Nature.PROMOTES)
def _subtract(a: Value, b: Value, *, alpha: float = 1) -> Value:
    b = scaled(b, alpha)
    return arithmetic.subtract(cast(a, b.dtype), b)


@translates("div python.truediv", Nature.PROMOTES)
def _divide(a: Value, b: Value, *, rounding_mode: str | None = None) -> Value:
    if rounding_mode == "floor":
        return arithmetic.floor_divide(a, b)
    quotient = arithmetic.divide(a, b)
    return arithmetic.truncate(quotient) if rounding_mode else quotient


@translates("bitwise_left_shift __lshift__", Nature.PROMOTES)
def _shift_left(a: Value, b: Value, *, result: Wanted) -> Value:
    return int64.shift_left(a, b) if result.dtype == torch.int64 else logic.shift_left(a, b)


@translates("round.decimals")
def _round(x: Value, *, decimals: int) -> Value:
    there, back = arithmetic.multiply, arithmetic.divide
    factor = 10.0 ** abs(decimals)
    if decimals < 0:
        return there(arithmetic.round_to_even(back(widened(x), factor)), factor)
    return back(arithmetic.round_to_even(there(widened(x), factor)), factor)


@translates("isnan")
def _is_nan(x: Value) -> Value:
    return logic.is_nan(x)


@translates("isinf")
def _is_infinite(x: Value) -> Value:
    return logic.is_infinite(cast(x, DType.FP32))


@translates("signbit")
def _sign_bit(x: Value) -> Value:
    return special_functions.has_sign(cast(x, DType.FP32))


@translates("angle", Nature.PROMOTES)
def _angle(x: Value) -> Value:
    return logic.where(
        logic.is_nan(x), x, arithmetic.multiply(cast(logic.less(x, 0), x.dtype), math.pi)
    )


@translates("frexp")
def _fraction_and_exponent(x: Value) -> tuple[Value, Value]:
    return special_functions.fraction_and_exponent(widened(x))


@translates("where.self", Nature.PROMOTES)
def _where(condition: TorchTensor, a: Value, b: Value) -> Value:
    return logic.where(cast(condition.value, DType.BOOL), a, b)


@translates("clamp hardtanh", Nature.PROMOTES)
def _clamp(x: Value, low: Value | None, high: Value | None) -> Value:
    return arithmetic.clip(x, low, high)


@translates("leaky_relu", Nature.PROMOTES)
def _leaky_relu(x: Value, slope: Value) -> Value:
    return activations.leaky_relu(x, slope)


@translates("elu")
def _elu(x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    if input_scale == 1:
        return activations.selu(x, alpha, scale)
    x = widened(x)
    below = ops.mul(elementary.expm1(ops.mul(x, input_scale)), alpha)
    return ops.mul(logic.where(ops.greater(x, 0), x, below), scale)


@translates("gelu")
def _gelu(x: Value, *, approximate: str) -> Value:
    return activations.gelu(x, approximate == "tanh")


@translates("softplus.default", whole=True)
def _softplus(x: Value, beta: float, threshold: float) -> Value:
    steep = scaled(widened(x), beta)
    soft = scaled(activations.softplus(steep), 1 / beta)
    return logic.where(ops.greater(steep, threshold), widened(x), soft)
