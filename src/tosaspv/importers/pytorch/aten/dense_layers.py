"""Matrix products, attention and normalizations."""

import math
from collections.abc import Callable, Sequence

import torch

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, products, reductions
from tosaspv.decompose.math.casts import widened
from tosaspv.decompose.math.determinant import determinant, signed_log_determinant
from tosaspv.decompose.nn import normalization
from tosaspv.decompose.nn.attention import attention
from tosaspv.decompose.operands import along, filled
from tosaspv.importers.pytorch.aten.per_element import scaled
from tosaspv.importers.pytorch.aten_table import Nature, translates
from tosaspv.importers.pytorch.torch_tensors import Wanted
from tosaspv.ir import Ints, UnsupportedError, Value

_Results = Sequence[Value | Callable[[], Value]]


@translates("matmul.default mm bmm _int_mm", Nature.PROMOTES, whole=True)
def _matmul(a: Value, b: Value) -> Value:
    return products.matmul(a, b) if a.dtype.is_float else products.matmul(widened(a), widened(b))


@translates("linear.default", Nature.PROMOTES, whole=True)
def _linear(x: Value, weight: Value, bias: Value | None) -> Value:
    """As a MATMUL on a view of the weight, which an embedding may thus share."""
    columns = shapes.move_axis(weight, 0, -1)
    return _matmul(x, columns) if bias is None else _add_product(bias, x, columns, beta=1, alpha=1)


@translates("addmm", Nature.PROMOTES)
def _add_product(bias: Value, a: Value, b: Value, *, beta: float, alpha: float) -> Value:
    product = products.matmul(a, b, widens=True) if a.dtype.is_float else _matmul(a, b)
    product = scaled(product, alpha)
    return arithmetic.add(product, scaled(widened(bias), beta)) if beta else product


@translates("_linalg_slogdet")
def _log_determinant(x: Value) -> tuple[Value, Value]:
    return signed_log_determinant(x)


@translates("_linalg_det")
def _determinant(x: Value) -> Value:
    return determinant(x)


@translates("scaled_dot_product_attention.default", whole=True)
def _attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    dropout: float,
    is_causal: bool,
    *,
    scale: float | None,
    enable_gqa: bool,
    result: Wanted,
) -> Value:
    if dropout:
        raise UnsupportedError("its dropout draws random numbers, which a TOSA graph must be given")
    *batch, heads, _, _ = (1,) * (4 - len(result.shape)) + result.shape

    def with_heads(x: Value, count: int) -> Value:
        """As [B, count, rows, columns]."""
        x = shapes.with_rank(x, len(batch) + 3)
        own, *matrix = x.shape[-3:]
        x = shapes.reshape(shapes.broadcast_to(x, (*batch, own, *matrix)), (-1, own, 1, *matrix))
        return shapes.reshape(shapes.tile(x, (1, 1, count // own, 1, 1)), (-1, count, *matrix))

    shared = math.lcm(*(shapes.with_rank(each, 3).shape[-3] for each in (key, value)))
    if mask is not None and len(batch) > 1:
        mask = with_heads(mask, shapes.with_rank(mask, 3).shape[-3])
    operands = with_heads(query, heads), with_heads(key, shared), with_heads(value, shared)
    return attention(*operands, mask, scale, is_causal)


def _last_axes(x: Value, shape: Ints) -> range:
    return range(x.rank - len(shape), x.rank)


def _statistics(x: Value, axes: Sequence[int], epsilon: float) -> list[Callable[[], Value]]:
    """The mean and the inverse of the deviation, which a normalization gives for training."""
    return [
        lambda: reductions.mean(widened(x), axes),
        lambda: ops.rsqrt(ops.add(normalization.moments(x, axes)[1], epsilon)),
    ]


@translates("native_layer_norm")
def _layer_norm(
    x: Value, shape: Ints, scale: Value | None, bias: Value | None, epsilon: float
) -> _Results:
    axes = _last_axes(x, shape)
    return [normalization.layer_norm(x, axes, scale, bias, epsilon), *_statistics(x, axes, epsilon)]


@translates("rms_norm.default", whole=True)
def _rms_norm(
    x: Value, shape: Ints, scale: Value | None, epsilon: float | None, *, result: Wanted
) -> Value:
    if epsilon is None:
        epsilon = torch.finfo(torch.promote_types(result.dtype, torch.float32)).eps
    return normalization.rms_norm(x, _last_axes(x, shape), scale, epsilon)


@translates("native_group_norm")
def _group_norm(
    x: Value,
    scale: Value | None,
    bias: Value | None,
    batch: int,
    _channels: int,
    _pixels: int,
    groups: int,
    epsilon: float,
) -> _Results:
    grouped = shapes.reshape(x, (batch, groups, -1))
    return [
        normalization.group_norm(x, groups, scale, bias, epsilon, 1),
        *_statistics(grouped, [2], epsilon),
    ]


@translates("_native_batch_norm_legit_no_training")
def _batch_norm(
    x: Value,
    scale: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    _momentum: float,
    epsilon: float,
) -> Value:
    scale, bias = scale or filled(1, x.dtype, (1,)), bias or filled(0, x.dtype, (1,))
    return normalization.batch_norm(x, mean, variance, scale, bias, epsilon, 1)


@translates("_native_batch_norm_legit.no_stats")
def _batch_norm_by_batch(
    x: Value,
    scale: Value | None,
    bias: Value | None,
    _training: bool,
    _momentum: float,
    epsilon: float,
) -> _Results:
    axes = [0, *range(2, x.rank)]
    scale, bias = (each and shapes.reshape(each, along(1, x.rank)) for each in (scale, bias))
    return [normalization.layer_norm(x, axes, scale, bias, epsilon), *_statistics(x, axes, epsilon)]


@translates("_native_batch_norm_legit_functional")
def _running_batch_norm(
    x: Value,
    scale: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    training: bool,
    momentum: float,
    epsilon: float,
) -> _Results:
    """Its last two results are the next running statistics."""
    if not training:
        return [
            _batch_norm(x, scale, bias, mean, variance, momentum, epsilon),
            *[mean, variance] * 2,
        ]
    found_mean, found_variance = normalization.moments(x, [0, *range(2, x.rank)])
    count = x.type.size // x.shape[1]

    def moved(running: Value, found: Value, share: float) -> Value:
        kept = ops.mul(widened(running), 1 - momentum)
        return ops.add(kept, ops.mul(shapes.reshape(found, running.shape), share))

    unbiased = count / (count - 1) if count > 1 else math.nan
    following = (
        moved(mean, found_mean, momentum),
        moved(variance, found_variance, momentum * unbiased),
    )
    return [*_batch_norm_by_batch(x, scale, bias, training, momentum, epsilon), *following]
