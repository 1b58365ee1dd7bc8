"""Normalizations."""

from tosaspv import ops
from tosaspv.decompose.math import arithmetic, casts
from tosaspv.decompose.nn import normalization
from tosaspv.importers.onnx.onnx_types import element_of
from tosaspv.importers.onnx.operators.argument_checks import axis_in, require_one_of
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.importers.onnx.translators import translates
from tosaspv.ir import DType, Value
from tosaspv.ops.conditions import require

_CHANNELS = 1


def _require_one_a_channel(x: Value, **parameters: Value) -> None:
    require(x.rank >= 2, "rank", "its input must have rank 2 or more", input=x.type)
    for name, parameter in parameters.items():
        statement = f"{name} must have one element for each channel"
        fits = parameter.shape == (x.shape[_CHANNELS],)
        require(fits, "operand-shape", statement, input=x.type, **{name: parameter.type})


@translates("BatchNormalization", ignores=["momentum"])
def _batch_norm(
    x: Value, scale: Value, bias: Value, mean: Value, variance: Value, *, epsilon: float
) -> Value:
    _require_one_a_channel(x, scale=scale, bias=bias, mean=mean, variance=variance)
    parameters = (mean, variance, scale, bias)
    dtype = x.dtype if all(each.dtype is x.dtype for each in parameters) else DType.FP32
    x, mean, variance, scale, bias = (casts.cast(each, dtype) for each in (x, *parameters))
    return normalization.batch_norm(x, mean, variance, scale, bias, epsilon, _CHANNELS)


@translates("InstanceNormalization")
def _instance_norm(x: Value, scale: Value, bias: Value, *, epsilon: float) -> Value:
    _require_one_a_channel(x, scale=scale, bias=bias)
    return normalization.group_norm(x, x.shape[_CHANNELS], scale, bias, epsilon, _CHANNELS)


@translates("GroupNormalization", since=21, ignores=["stash_type"])
def _group_norm(x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float) -> Value:
    _require_one_a_channel(x, scale=scale, bias=bias)
    return normalization.group_norm(x, num_groups, scale, bias, epsilon, _CHANNELS)


@translates("LayerNormalization")
def _layer_norm(
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
    result_count: int,
) -> Value | tuple[Value, OnnxTensor, OnnxTensor]:
    axes = range(axis_in(x.rank, axis), x.rank)
    normalized = normalization.layer_norm(x, axes, scale, bias, epsilon)
    if result_count == 1:
        return normalized
    mean, variance = normalization.moments(casts.cast(x, DType.FP32), axes)
    inverse_deviation = ops.rsqrt(arithmetic.add(variance, epsilon))
    stashed = element_of(stash_type)
    return (
        normalized,
        OnnxTensor.holding(mean, stashed),
        OnnxTensor.holding(inverse_deviation, stashed),
    )


@translates("RMSNormalization", "SimplifiedLayerNormalization", ignores=["stash_type"])
def _rms_norm(x: Value, scale: OnnxTensor, *, axis: int = -1, epsilon: float = 1e-5) -> OnnxTensor:
    axes = range(axis_in(x.rank, axis), x.rank)
    normalized = normalization.rms_norm(x, axes, casts.cast(scale.value, x.dtype), epsilon)
    return OnnxTensor.holding(normalized, scale.element)


@translates("LpNormalization")
def _lp_norm(x: Value, *, axis: int, p: int) -> Value:
    require_one_of((1, 2), p=p)
    return normalization.lp_normalize(x, axis_in(x.rank, axis), p)


@translates("LRN")
def _local_response_norm(x: Value, *, size: int, alpha: float, beta: float, bias: float) -> Value:
    _require_one_a_channel(x)
    require(size > 0, "size", "size must be positive", size=size)
    before, after = (size - 1) // 2, size // 2
    return normalization.local_response_norm(x, _CHANNELS, before, after, alpha / size, beta, bias)
