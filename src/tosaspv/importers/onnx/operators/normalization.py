"""Normalizations."""

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, casts
from tosaspv.decompose.nn import normalization
from tosaspv.importers.onnx.onnx_types import element_of
from tosaspv.importers.onnx.operators.argument_checks import axes_in, axis_in, require_one_of
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.importers.onnx.translators import translates
from tosaspv.ir import DType, Ints, UnsupportedError, Value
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
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float,
    result_count: int,
) -> Value:
    if result_count > 1:  # Before opset 14, naming the statistics is what asks for training.
        raise UnsupportedError("it is in training mode", remedy="export in evaluation mode")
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


@translates("GroupNormalization")
def _group_norm_by_groups(
    x: Value, scale: Value, bias: Value, *, num_groups: int, epsilon: float
) -> Value:
    """Before opset 21, the channels of a group share a scale and a bias."""
    _require_one_a_channel(x)
    require(num_groups > 0, "value", "num_groups must be positive", num_groups=num_groups)
    shape = num_groups, x.shape[_CHANNELS] // num_groups
    scale, bias = (
        shapes.reshape(shapes.broadcast_to(shapes.unsqueeze(each, 1), shape), (-1,))
        for each in (scale, bias)
    )
    return _group_norm(x, scale, bias, num_groups=num_groups, epsilon=epsilon)


@translates("MeanVarianceNormalization")
def _mean_variance_norm(x: Value, *, axes: Ints) -> Value:
    mean, variance = normalization.moments(x, axes_in(x.rank, axes or range(x.rank)))
    deviation = ops.add(arithmetic.sqrt(variance), 1e-9)
    return ops.mul(ops.sub(casts.widened(x), mean), ops.reciprocal(deviation))


@translates("LayerNormalization")
def _layer_norm(
    x: Value,
    scale: OnnxTensor,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    result_count: int,
) -> OnnxTensor | tuple[OnnxTensor, ...]:
    """In ONNX Runtime's form, the input may have another type than the scale and the result."""
    axes = range(axis_in(x.rank, axis), x.rank)
    normalized = OnnxTensor.holding(
        normalization.layer_norm(casts.widened(x), axes, scale.value, bias, epsilon), scale.element
    )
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
