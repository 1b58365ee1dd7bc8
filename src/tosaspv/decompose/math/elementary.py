"""The elementary functions that TOSA lacks, accurate near zero and safe from overflow."""

import math

from tosaspv import ops
from tosaspv.decompose.math import angles
from tosaspv.decompose.math.casts import cast, in_f32, widened
from tosaspv.decompose.math.error_free import polynomial
from tosaspv.decompose.math.logic import paired, where
from tosaspv.ir import Value

_ATAN_SERIES = [(-1) ** term / (2 * term + 1) for term in range(8)]
"""Of `atan(x) / x` in `x * x`. It is within f32's rounding up to tan(pi / 8)."""
_HUGE = 2.0**20
"""From here on, adding 1 to a square changes nothing."""


def _over(a: Value, b: Value) -> Value:
    return ops.mul(a, ops.reciprocal(b))


def _root(x: Value) -> Value:
    return ops.reciprocal(ops.rsqrt(x))


def _with_sign_of(x: Value, size: Value) -> Value:
    """The sum has the sign of `x`, even where that is a zero."""
    return where(ops.greater(0, ops.add(x, ops.reciprocal(x))), ops.negate(size), size)


@in_f32
def expm1(x: Value) -> Value:
    """`exp(x) - 1`."""
    return ops.mul(ops.tanh(ops.mul(x, 0.5)), ops.add(ops.exp(x), 1))


@in_f32
def log1p(x: Value) -> Value:
    """`log(1 + x)`, with what the sum's rounding lost put back."""
    total = ops.add(x, 1)
    lost = _over(ops.sub(x, ops.sub(total, 1)), total)
    return ops.add(ops.log(total), where(ops.greater(1, ops.abs(x)), lost, 0))


@in_f32
def tan(x: Value) -> Value:
    angle = angles.reduced(x)
    return _over(ops.sin(angle), ops.cos(angle))


@in_f32
def atan(x: Value) -> Value:
    size = ops.abs(x)
    angle = _first_octant(ops.minimum(size, ops.reciprocal(size)))
    return _with_sign_of(x, where(ops.greater(size, 1), ops.sub(math.pi / 2, angle), angle))


def _first_octant(slope: Value) -> Value:
    """The angle of a slope from 0 to 1. A steep one is measured from the diagonal."""
    is_steep = ops.greater(slope, math.tan(math.pi / 8))
    small = where(is_steep, _over(ops.sub(slope, 1), ops.add(slope, 1)), slope)
    angle = ops.mul(small, polynomial(ops.mul(small, small), _ATAN_SERIES))
    return where(is_steep, ops.add(angle, math.pi / 4), angle)


def atan2(y: Value, x: Value) -> Value:
    """The angle of the point (`x`, `y`)."""
    rise, run = map(widened, paired(y, x))
    height, width = ops.abs(rise), ops.abs(run)
    # The reciprocal of the greatest floats is subnormal, which a device may take for zero.
    lesser, greater = ops.minimum(height, width), ops.maximum(height, width)
    scale = where(ops.greater(greater, _HUGE), ops.const(0.25), 1)
    slope = _over(ops.mul(lesser, scale), ops.mul(greater, scale))
    # Two zeros lie on the axis, and two infinities on the diagonal.
    slope = where(ops.equal(height, width), cast(ops.greater(height, 0), slope.dtype), slope)
    angle = _first_octant(slope)
    angle = where(ops.greater(height, width), ops.sub(math.pi / 2, angle), angle)
    is_left = ops.greater(0, ops.add(run, ops.reciprocal(run)))
    return cast(_with_sign_of(rise, where(is_left, ops.sub(math.pi, angle), angle)), y.dtype)


@in_f32
def asin(x: Value) -> Value:
    return atan(ops.mul(x, ops.rsqrt(ops.mul(ops.sub(1, x), ops.add(1, x)))))


@in_f32
def acos(x: Value) -> Value:
    return ops.mul(atan(ops.mul(_root(ops.sub(1, x)), ops.rsqrt(ops.add(1, x)))), 2)


@in_f32
def cosh(x: Value) -> Value:
    """From `exp(x / 2)`, as `exp(x)` overflows before the result does."""
    root = ops.exp(ops.mul(ops.abs(x), 0.5))
    half = ops.mul(ops.mul(root, 0.5), root)
    return ops.add(half, ops.mul(ops.reciprocal(half), 0.25))


@in_f32
def sinh(x: Value) -> Value:
    return ops.mul(ops.tanh(x), cosh(x))


@in_f32
def asinh(x: Value) -> Value:
    size, square = ops.abs(x), ops.mul(x, x)
    near = log1p(ops.add(size, _over(square, ops.add(_root(ops.add(square, 1)), 1))))
    return _with_sign_of(x, _unless_huge(size, near))


@in_f32
def acosh(x: Value) -> Value:
    excess = ops.sub(x, 1)
    return _unless_huge(x, log1p(ops.add(excess, ops.mul(_root(excess), _root(ops.add(x, 1))))))


def _unless_huge(x: Value, near: Value) -> Value:
    """Both inverse hyperbolic functions tend to `log(2 * x)`."""
    return where(ops.greater(x, _HUGE), ops.add(ops.log(x), math.log(2)), near)


@in_f32
def atanh(x: Value) -> Value:
    return ops.mul(ops.sub(log1p(x), log1p(ops.negate(x))), 0.5)
