"""The rarer functions of C's library, with its accuracy in the tails and at whole powers."""

import math

import numpy as np

from tosaspv import ops
from tosaspv.decompose.math import arithmetic, logic
from tosaspv.decompose.math.casts import cast, in_f32, widened
from tosaspv.decompose.math.elementary import log1p
from tosaspv.decompose.math.logic import paired, where
from tosaspv.decompose.quantized.lookups import gathered
from tosaspv.ir import DType, NanMode, Value

_TAIL_FROM = 1.25
_FRACTION_DEPTH = 32
"""From `_TAIL_FROM` on, a continued fraction of this depth is within f32's rounding of erfc."""
_NEWTON_STEPS = 3
_EXPONENTS = range(-149, 129)
"""Of the powers of two in f32, and of the first that overflows."""


def has_sign(x: Value) -> Value:
    """Whether f32 is negative, or is the negative zero."""
    return ops.greater(0, ops.add(x, ops.reciprocal(x)))


def with_sign(size: Value, x: Value) -> Value:
    """C's `copysign`."""
    magnitude, signed = map(widened, paired(size, x))
    magnitude = ops.abs(magnitude)
    return cast(where(has_sign(signed), ops.negate(magnitude), magnitude), size.dtype)


def hypotenuse(a: Value, b: Value) -> Value:
    """Large and small sides are scaled by a power of two, so that their squares stay in range."""
    x, y = (ops.abs(widened(side)) for side in paired(a, b))
    longer = ops.maximum(x, y)
    scale = where(ops.greater(2.0**-40, longer), ops.const(2.0**90), 1)
    scale = where(ops.greater(longer, 2.0**40), 2.0**-90, scale)
    squares = (arithmetic.square(ops.mul(side, scale)) for side in (x, y))
    length = ops.mul(arithmetic.sqrt(ops.add(*squares)), ops.reciprocal(scale))
    is_endless = ops.logical_or(logic.is_infinite(x), logic.is_infinite(y))
    return cast(where(is_endless, math.inf, length), a.dtype)


def _power(base: float, exponent: Value) -> Value:
    """For an i32 among `_EXPONENTS`."""
    with np.errstate(over="ignore"):
        powers = np.float_power(base, _EXPONENTS).astype(np.float32)
    return gathered(powers, ops.sub(exponent, _EXPONENTS[0]), DType.FP32)


def _nearest_exponent(logarithm: Value) -> Value:
    within = ops.clamp(logarithm, _EXPONENTS[0], _EXPONENTS[-1], NanMode.IGNORE)
    exponent: Value = ops.cast(within, DType.INT32)
    return exponent


@in_f32
def logarithm(x: Value, base: float) -> Value:
    """That of a power of the base is a whole number."""
    estimate = ops.mul(ops.log(x), 1 / math.log(base))
    whole = _nearest_exponent(estimate)
    is_power = ops.logical_and(ops.equal(_power(base, whole), x), logic.is_finite(estimate))
    return where(is_power, ops.cast(whole, DType.FP32), estimate)


def fraction_and_exponent(x: Value) -> tuple[Value, Value]:
    """C's `frexp`, of f32."""
    size = ops.abs(x)
    estimate = ops.mul(ops.log(size), 1 / math.log(2))
    nearest = _nearest_exponent(estimate)
    exponent = ops.add(nearest, cast(ops.greater_equal(size, _power(2, nearest)), DType.INT32))
    exponent = where(logic.is_finite(estimate), exponent, 0)
    half = ops.arithmetic_right_shift(exponent, 1)  # The whole power may be out of range.
    for part in (half, ops.sub(exponent, half)):
        x = ops.mul(x, _power(2, ops.negate(part)))
    return x, exponent


@in_f32
def erfc(x: Value) -> Value:
    """`1 - erf(x)`, whose digits the subtraction would lose in the tail."""
    denominator = x
    for depth in range(_FRACTION_DEPTH, 0, -1):
        denominator = ops.add(x, ops.mul(ops.reciprocal(denominator), depth / 2))
    tail = ops.mul(ops.mul(_erf_slope(x), 0.5), ops.reciprocal(denominator))
    return where(ops.greater(x, _TAIL_FROM), tail, ops.sub(1, ops.erf(x)))


def _erf_slope(x: Value) -> Value:
    return ops.mul(ops.exp(ops.negate(ops.mul(x, x))), 2 / math.sqrt(math.pi))


@in_f32
def erfinv(x: Value) -> Value:
    """Newton's method, from `sqrt(-log(1 - x * x))`, which is within 13% of the result."""
    size = ops.abs(x)
    rest = ops.sub(1, size)
    is_small = ops.greater(0.5, size)
    logarithm = ops.add(ops.log(rest), log1p(size))
    root = where(is_small, size, ops.reciprocal(ops.rsqrt(ops.negate(logarithm))))
    for _ in range(_NEWTON_STEPS):
        # In the tail, the logarithm of erfc is far nearer to a line than erfc is.
        tail = erfc(root)
        excess = ops.mul(tail, ops.log(ops.mul(tail, ops.reciprocal(rest))))
        excess = where(is_small, ops.sub(size, ops.erf(root)), excess)
        root = ops.add(root, ops.mul(excess, ops.reciprocal(_erf_slope(root))))
    return with_sign(where(ops.equal(rest, 0), math.inf, root), x)
