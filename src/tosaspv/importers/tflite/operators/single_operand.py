"""Functions of one tensor, and normalizations."""

import math
from collections.abc import Callable

import numpy as np

from tosaspv import ops
from tosaspv.decompose.guards import required
from tosaspv.decompose.litert import binary_kernels as litert
from tosaspv.decompose.litert import normalizing, unary_kernels
from tosaspv.decompose.litert.unary_kernels import Function, correctly_rounded
from tosaspv.decompose.math import angles, arithmetic, casts, logic
from tosaspv.decompose.nn import activations, normalization
from tosaspv.decompose.quantized import lookups
from tosaspv.decompose.quantized.combining import requantize
from tosaspv.importers.tflite import options
from tosaspv.importers.tflite.calls import Call, translates
from tosaspv.importers.tflite.fused_activation import RANGES, clipped
from tosaspv.ir import Array, DType, RoundingMode, Value

_L2_NORM_EPSILON = 1e-6

_WITHOUT_KERNELS: dict[str, Callable[[Value], Value]] = {
    "CEIL": arithmetic.ceil,
    "COS": angles.cos,
    "FLOOR": arithmetic.floor,
    "ROUND": arithmetic.round_to_even,
    "SIGN": arithmetic.sign,
    "SIN": angles.sin,
    "SQUARE": arithmetic.square,
}

_exp, _expm1, _log, _tanh = map(correctly_rounded, (np.exp, np.expm1, np.log, np.tanh))
_erfc = correctly_rounded(np.vectorize(math.erfc))


@translates(*_WITHOUT_KERNELS)
def _plain(call: Call) -> Value:
    """A quantized tensor, for which LiteRT has no kernel, is looked up in a table."""
    function = _WITHOUT_KERNELS[call.name]
    if not call.is_quantized():
        return call.from_number(function(call.number()))

    def on_arrays(real: Array) -> Array:
        return lookups.computed(function(ops.const(real, DType.FP32)))

    return lookups.tabulated(call.quantized(), on_arrays, call.encoding)


@translates("LOGICAL_NOT")
def _logical_not(call: Call) -> Value:
    return ops.logical_not(call.value())


@translates("NEG")
def _negate(call: Call) -> Value:
    """As in LiteRT, int8 and int16 are negated as they are stored, whatever their zero point."""
    if call.is_quantized() and call.result.type.is_unsigned:
        return lookups.tabulated(call.quantized(), np.negative, call.encoding)
    x = call.number()
    return call.from_number(casts.cast(ops.negate(logic.computable(x)), x.dtype))


@translates(*RANGES)
def _relu(call: Call) -> Value:
    x = call.value()
    if call.is_quantized():
        x = requantize(call.quantized(), call.encoding, RoundingMode.DOUBLE_ROUND)
    return clipped(call, x, *RANGES[call.name])


@translates("ABS")
def _abs(call: Call) -> Value:
    if call.is_quantized():
        return litert.absolute(call.quantized(), call.encoding)
    return call.from_number(arithmetic.absolute(call.number()))


@translates("LEAKY_RELU")
def _leaky_relu(call: Call) -> Value:
    alpha = call.options(options.LeakyRelu).alpha
    if call.is_quantized():
        return litert.leaky_relu(call.quantized(), alpha, call.encoding)
    return activations.leaky_relu(call.value(), alpha)


@translates("HARD_SWISH")
def _hard_swish(call: Call) -> Value:
    if call.dtype is DType.INT8:
        return unary_kernels.hard_swish(call.quantized(), call.encoding)
    return _real_or_table(call, activations.hard_swish, lambda x: x * np.clip(x + 3, 0, 6) / 6)


@translates("LOGISTIC")
def _logistic(call: Call) -> Value:
    if call.dtype is DType.INT16:
        return unary_kernels.logistic_of_i16(call.quantized())
    return _real_or_table(call, ops.sigmoid, lambda x: 1 / (1 + _exp(-x)))


@translates("TANH")
def _hyperbolic_tangent(call: Call) -> Value:
    if call.dtype is DType.INT16:
        return unary_kernels.tanh_of_i16(call.quantized())
    return _real_or_table(call, ops.tanh, _tanh)


@translates("ELU")
def _elu(call: Call) -> Value:
    return _real_or_table(call, activations.elu, lambda x: np.where(x < 0, _expm1(x), x))


@translates("GELU")
def _gelu(call: Call) -> Value:
    is_approximate = call.options(options.Gelu).approximate

    def tabulated(x: Array) -> Array:
        if is_approximate:
            cubic = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
            return np.asarray(0.5 * x * (1 + _tanh(cubic)))
        return np.asarray(0.5 * x * _erfc(x * -math.sqrt(0.5)))

    return _real_or_table(call, lambda x: activations.gelu(x, is_approximate), tabulated)


@translates("EXP")
def _exponential(call: Call) -> Value:
    return _real_or_table(call, ops.exp, _exp)


@translates("LOG")
def _logarithm(call: Call) -> Value:
    def tabulated(x: Array) -> Array:
        least = call.encoding.decoded(call.dtype.range[0])
        return np.where(x > 0, _log(x), least.astype(x.dtype))

    return _real_or_table(call, ops.log, tabulated)


def _if_not_negative(call: Call, root: Value) -> Value:
    """LiteRT stops at the root of a quantized number below zero, as it has no NaN to give."""
    if not call.is_quantized():
        return root
    x = call.quantized()
    holds = logic.greater_equal(x.value, x.zero_point)
    return required(root, holds, "value", "a quantized operand must not be negative")


@translates("SQRT")
def _sqrt(call: Call) -> Value:
    if call.is_quantized():
        return _if_not_negative(call, unary_kernels.sqrt(call.quantized(), call.encoding))
    return arithmetic.sqrt(call.value())


@translates("RSQRT")
def _rsqrt(call: Call) -> Value:
    if call.dtype is DType.INT8:
        return _if_not_negative(call, unary_kernels.rsqrt_of_i8(call.quantized(), call.encoding))

    def tabulated(x: Array) -> Array:
        greatest = call.encoding.decoded(call.dtype.range[1])
        return np.where(x > 0, 1 / np.sqrt(x), greatest.astype(x.dtype))

    return _if_not_negative(call, _real_or_table(call, arithmetic.rsqrt, tabulated))


@translates("SOFTMAX")
def _softmax(call: Call) -> Value:
    beta = call.options(options.Softmax).beta
    if call.is_quantized():
        return normalizing.softmax(call.quantized(), beta, call.dtype)
    return activations.softmax(call.value(), -1, beta)


@translates("LOG_SOFTMAX")
def _log_softmax(call: Call) -> Value:
    if call.dtype is DType.INT8:
        return normalizing.log_softmax(call.quantized())
    return activations.log_softmax(call.value())


@translates("L2_NORMALIZATION")
def _l2_normalization(call: Call) -> Value:
    if call.dtype is DType.INT8:
        return normalizing.l2_normalize(call.quantized(), call.result.type.is_unsigned)
    return normalization.lp_normalize(call.value(), -1, 2, _L2_NORM_EPSILON)


@translates("LOCAL_RESPONSE_NORMALIZATION")
def _local_response_normalization(call: Call) -> Value:
    radius, bias, alpha, beta = call.options(options.LocalResponseNormalization)
    x = call.value(rank=4)
    reach = min(radius, x.shape[-1])
    return normalization.local_response_norm(x, -1, reach, reach, alpha, beta, bias)


def _real_or_table(call: Call, real: Callable[[Value], Value], tabulated: Function) -> Value:
    if call.is_quantized():
        return unary_kernels.tabulated(call.quantized(), tabulated, call.encoding)
    return real(call.value())
