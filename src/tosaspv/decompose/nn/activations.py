"""Activation functions."""

import math

from tosaspv import ops
from tosaspv.decompose.math import arithmetic, logic, reductions
from tosaspv.decompose.math.casts import cast, in_f32
from tosaspv.decompose.math.elementary import expm1, log1p
from tosaspv.decompose.math.logic import where
from tosaspv.decompose.operands import Axes, Operand, axis_within, positions
from tosaspv.ir import DType, Value


def relu(x: Value) -> Value:
    return arithmetic.clip(x, 0)


def leaky_relu(x: Value, slope: Operand) -> Value:
    return where(logic.greater_equal(x, 0), x, arithmetic.multiply(x, slope))


def thresholded_relu(x: Value, alpha: float) -> Value:
    return where(logic.greater(x, alpha), x, 0)


def shrink(x: Value, threshold: float, bias: float) -> Value:
    """0 within `threshold` of zero, and elsewhere `bias` nearer to it."""
    real = x if x.dtype.is_float else cast(x, DType.FP32)
    above = where(logic.greater(real, threshold), arithmetic.subtract(real, bias), 0)
    return cast(where(logic.less(real, -threshold), arithmetic.add(real, bias), above), x.dtype)


@in_f32
def elu(x: Value, alpha: float = 1) -> Value:
    return where(ops.greater(x, 0), x, ops.mul(expm1(x), alpha))


@in_f32
def selu(x: Value, alpha: float, gamma: float) -> Value:
    return ops.mul(elu(x, alpha), gamma)


@in_f32
def celu(x: Value, alpha: float) -> Value:
    return where(ops.greater(x, 0), x, ops.mul(expm1(arithmetic.divide(x, alpha)), alpha))


@in_f32
def gelu(x: Value, approximate: bool = False) -> Value:
    if approximate:
        cubic = ops.mul(x, ops.add(ops.mul(ops.mul(x, x), 0.044715), 1))
        step = ops.tanh(ops.mul(cubic, math.sqrt(2 / math.pi)))
    else:
        step = ops.erf(ops.mul(x, math.sqrt(0.5)))
    return ops.mul(ops.mul(x, 0.5), ops.add(step, 1))


@in_f32
def hard_sigmoid(x: Value, alpha: float = 1 / 6, beta: float = 0.5) -> Value:
    return ops.clamp(ops.add(ops.mul(x, alpha), beta), 0, 1)


@in_f32
def hard_swish(x: Value) -> Value:
    return ops.mul(x, hard_sigmoid(x))


@in_f32
def swish(x: Value, alpha: float = 1) -> Value:
    return ops.mul(x, ops.sigmoid(ops.mul(x, alpha)))


@in_f32
def softplus(x: Value) -> Value:
    return ops.add(relu(x), log1p(ops.exp(ops.negate(ops.abs(x)))))


@in_f32
def mish(x: Value) -> Value:
    return ops.mul(x, ops.tanh(softplus(x)))


@in_f32
def softsign(x: Value) -> Value:
    """In quarters, as the reciprocal of the greatest floats is subnormal and may be flushed."""
    quarter = ops.mul(x, 0.25)
    return ops.mul(quarter, ops.reciprocal(ops.add(ops.abs(quarter), 0.25)))


def _below_peak(x: Value, axis: Axes) -> Value:
    """With the greatest element at 0, no exponential overflows and their sum is at least 1."""
    return ops.sub(x, reductions.greatest(x, axis, keep=True))


@in_f32
def softmax(x: Value, axis: Axes = -1, beta: float = 1) -> Value:
    """Of `beta * x`."""
    below = _below_peak(x if beta >= 0 else ops.negate(x), axis)
    powers = ops.exp(below if abs(beta) == 1 else ops.mul(below, abs(beta)))
    return ops.mul(powers, ops.reciprocal(reductions.total(powers, axis, keep=True)))


@in_f32
def log_softmax(x: Value, axis: Axes = -1) -> Value:
    """The peak's own 1 stays out of the sum, which would otherwise round a small loss to 0."""
    below = _below_peak(x, axis)
    powers = ops.exp(below)
    peaks = cast(ops.equal(powers, 1), x.dtype)
    others = reductions.total(ops.sub(powers, peaks), axis, keep=True)
    ties = ops.sub(reductions.total(peaks, axis, keep=True), 1)
    return ops.sub(below, log1p(ops.add(others, ties)))


def hardmax(x: Value, axis: int = -1) -> Value:
    """1 at the first greatest element along the axis, and 0 elsewhere."""
    axis = axis_within(axis, x.rank)
    peak = reductions.argmax(x, axis, keep=True)
    return cast(ops.equal(peak, positions(x.shape[axis], axis, x.rank)), x.dtype)
