"""Activation functions."""

import math
from collections.abc import Callable

from tosaspv.decompose.layout import shapes
from tosaspv.decompose.nn import activations
from tosaspv.importers.onnx.operators.argument_checks import axis_in, require_one_of
from tosaspv.importers.onnx.operators.elementwise import elementwise
from tosaspv.importers.onnx.translators import translates
from tosaspv.ir import Value


def _declare(operator: str, activation: Callable[[Value], Value]) -> None:
    @elementwise(operator)
    def translate(x: Value) -> Value:
        return activation(x)


def _declare_with_alpha(operator: str, activation: Callable[[Value, float], Value]) -> None:
    @elementwise(operator)
    def translate(x: Value, *, alpha: float) -> Value:
        return activation(x, alpha)


def _declare_along_axis(operator: str, activation: Callable[[Value, int], Value]) -> None:
    @translates(operator, since=13)
    def along_axis(x: Value, *, axis: int) -> Value:
        return activation(x, axis_in(x.rank, axis))

    @translates(operator)
    def over_trailing_axes(x: Value, *, axis: int) -> Value:
        first = axis_in(x.rank, axis)
        rows = shapes.reshape(x, (*x.shape[:first], math.prod(x.shape[first:])))
        return shapes.reshape(activation(rows, first), x.shape)


_declare("Relu", activations.relu)
_declare("HardSwish", activations.hard_swish)
_declare("Mish", activations.mish)
_declare("Softplus", activations.softplus)
_declare("Softsign", activations.softsign)
_declare_with_alpha("Celu", activations.celu)
_declare_with_alpha("Elu", activations.elu)
_declare_with_alpha("LeakyRelu", activations.leaky_relu)
_declare_with_alpha("Swish", activations.swish)
_declare_with_alpha("ThresholdedRelu", activations.thresholded_relu)
_declare_along_axis("Softmax", activations.softmax)
_declare_along_axis("LogSoftmax", activations.log_softmax)
_declare_along_axis("Hardmax", activations.hardmax)


@elementwise("PRelu")
def _prelu(x: Value, slope: Value) -> Value:
    return activations.leaky_relu(x, slope)


@elementwise("Selu")
def _selu(x: Value, *, alpha: float, gamma: float) -> Value:
    return activations.selu(x, alpha, gamma)


@elementwise("HardSigmoid")
def _hard_sigmoid(x: Value, *, alpha: float, beta: float) -> Value:
    return activations.hard_sigmoid(x, alpha, beta)


@elementwise("Gelu")
def _gelu(x: Value, *, approximate: str) -> Value:
    require_one_of(("none", "tanh"), approximate=approximate)
    return activations.gelu(x, approximate == "tanh")


@elementwise("Shrink")
def _shrink(x: Value, *, lambd: float, bias: float) -> Value:
    return activations.shrink(x, lambd, bias)
