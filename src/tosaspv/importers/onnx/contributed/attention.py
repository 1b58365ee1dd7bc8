"""Fused attention. A sequence is [B, S, heads * D], and a cache of keys [B, heads, P, D]."""

import functools
import math
from typing import Any

from tosaspv import ops
from tosaspv.decompose.layout import indexing, shapes
from tosaspv.decompose.layout.padding import pad_axis
from tosaspv.decompose.math import arithmetic, logic, products
from tosaspv.decompose.math.casts import cast
from tosaspv.decompose.nn import attention
from tosaspv.decompose.operands import filled, positions
from tosaspv.importers.onnx.contributed.fused import contributed
from tosaspv.importers.onnx.contributed.quantized import matmul_to_float
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.ir import DType, Ints, UnsupportedError, Value
from tosaspv.ops.conditions import require, require_rank

_MASKED = -10000.0
_OPTIONS = ("num_heads", "qkv_hidden_sizes", "mask_filter_value", "scale", "unidirectional")


def _by_head(x: Value, heads: int) -> Value:
    require_rank(3, sequence=x)
    require(heads > 0, "value", "the number of heads must be positive", heads=heads)
    return shapes.move_axis(shapes.reshape(x, (*x.shape[:2], heads, -1)), 2, 1)


def _heads_joined(x: Value) -> Value:
    return shapes.reshape(shapes.move_axis(x, 1, 2), (x.shape[0], x.shape[2], -1))


def _attended(
    parts: tuple[Value, Value, Value],
    mask: Value | None,
    bias: Value | None,
    masked: float,
    scale: float,
    is_causal: bool,
) -> Value:
    """`mask` has each sequence's length, or is 0 for each key that may not be seen."""
    query, key, value = parts
    keys = positions(key.shape[2], 3, 4)
    terms = [cast(bias, DType.FP32)] if bias else []
    if mask is not None:
        if mask.shape == query.shape[:1]:
            is_seen = logic.less(keys, shapes.reshape(mask, (-1, 1, 1, 1)))
        elif mask.rank in (2, 3):
            is_seen = logic.greater(shapes.reshape(mask, (mask.shape[0], 1, -1, mask.shape[-1])), 0)
        else:
            raise UnsupportedError(f"a mask of shape {list(mask.shape)} is not supported")
        terms.append(logic.where(is_seen, ops.const(0.0), masked))
    if is_causal:
        latest = ops.add(positions(query.shape[2], 2, 4), key.shape[2] - query.shape[2])
        terms.append(logic.where(logic.less_equal(keys, latest), ops.const(0.0), -math.inf))
    added = functools.reduce(arithmetic.add, terms) if terms else None
    return _heads_joined(attention.attention(query, key, value, added, scale or None))


@contributed("Attention", passes=_OPTIONS)
def _attention(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    attention_bias: Value | None = None,
    **options: Any,
) -> tuple[Value, Value | None]:
    projected = products.matmul(x, weights)
    projected = arithmetic.add(projected, bias) if bias else projected
    return _self_attended(projected, mask, past, attention_bias, **options)


@contributed("QAttention", passes=_OPTIONS)
def _quantized_attention(
    x: OnnxTensor,
    weights: OnnxTensor,
    bias: OnnxTensor,
    x_scale: OnnxTensor,
    weight_scale: OnnxTensor,
    mask: Value | None = None,
    x_zero_point: OnnxTensor | None = None,
    weight_zero_point: OnnxTensor | None = None,
    past: Value | None = None,
    **options: Any,
) -> tuple[OnnxTensor | None, ...]:
    parameters = x_scale, weight_scale, x_zero_point, weight_zero_point
    projected = matmul_to_float(x, weights, *parameters, bias)
    results = _self_attended(projected.value, mask, past, None, **options)
    return tuple(
        OnnxTensor.stored_as(each, projected.element) if each else None for each in results
    )


def _self_attended(
    projected: Value,
    mask: Value | None,
    past: Value | None,
    attention_bias: Value | None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Ints = (),
    mask_filter_value: float = _MASKED,
    scale: float = 0,
    unidirectional: bool = False,
) -> tuple[Value, Value | None]:
    sizes = qkv_hidden_sizes or [projected.shape[-1] // 3] * 3
    query, key, value = (_by_head(part, num_heads) for part in shapes.split(projected, sizes, -1))
    if past is not None:
        past_key, past_value = shapes.unstack(past, 0)
        key, value = ops.concat([past_key, key], 2), ops.concat([past_value, value], 2)
    parts = query, key, value
    result = _attended(parts, mask, attention_bias, mask_filter_value, scale, unidirectional)
    return result, shapes.stack([key, value], 0) if key.shape == value.shape else None


@contributed("MultiHeadAttention")
def _multi_head_attention(
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    attention_bias: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = _MASKED,
    scale: float = 0,
    unidirectional: bool = False,
) -> tuple[Value, Value, Value]:
    def prepared(x: Value, start: int) -> Value:
        if x.rank == 4:  # A decoder keeps the encoder's keys and values ready.
            return x
        own_bias = bias and shapes.slice_axis(bias, 0, start, start + x.shape[-1])
        return _by_head(arithmetic.add(x, own_bias) if own_bias else x, num_heads)

    width = query.shape[-1]
    query, key, value = prepared(query, 0), prepared(key, width), prepared(value, 2 * width)
    if past_key and past_value:
        key, value = ops.concat([past_key, key], 2), ops.concat([past_value, value], 2)
    parts = query, key, value
    result = _attended(parts, mask, attention_bias, mask_filter_value, scale, unidirectional)
    return result, key, value


@contributed("RotaryEmbedding", ignores=["scale"])
def _rotary_embedding(
    x: Value,
    places: Value,
    cosines: Value,
    sines: Value,
    *,
    interleaved: bool = False,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Value:
    require_rank(2, cos_cache=cosines)
    turned = rotary_embedding_dim or 2 * cosines.shape[1]
    heads = x if x.rank == 4 else _by_head(x, num_heads or x.shape[-1] // turned)
    if places.type.size == 1:  # It is the first of the places.
        places = arithmetic.add(shapes.reshape(places, ()), positions(heads.shape[2], 1, 2))
    tables = (shapes.slice_axis(table, 1, 0, turned // 2) for table in (cosines, sines))
    result = _turned(heads, places, *tables, interleaved=interleaved)
    return result if x.rank == 4 else _heads_joined(result)


def _turned(x: Value, places: Value, *tables: Value, interleaved: bool) -> Value:
    cos, sin = (shapes.unsqueeze(indexing.take(table, places, 0), 1) for table in tables)
    return attention.rotary(x, cos, sin, interleaved)


@contributed("GroupQueryAttention")
def _group_query_attention(
    query: Value,
    key: Value | None,
    value: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    last_places: Value,
    total_length: int,
    cosines: Value | None = None,
    sines: Value | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0,
    softcap: float = 0,
    local_window_size: int = -1,
    do_rotary: bool = False,
    rotary_interleaved: bool = False,
) -> tuple[Value, Value, Value]:
    """The caches may be longer than what they hold, so one graph serves every step."""
    if key and value:
        query = _by_head(query, num_heads)
        key, value = _by_head(key, kv_num_heads), _by_head(value, kv_num_heads)
    else:
        counts = num_heads, kv_num_heads, kv_num_heads
        query, key, value = shapes.split(_by_head(query, sum(counts)), counts, 1)
    length = query.shape[2]
    room = max(total_length, past_key.shape[2] if past_key else 0)
    require(length <= room, "size", "the total length must hold the sequence", total=total_length)
    earlier = arithmetic.subtract(shapes.reshape(last_places, (-1, 1)), length - 1)
    places = arithmetic.add(arithmetic.clip(earlier, 0, room - length), positions(length, 1, 2))
    if do_rotary and cosines and sines:
        query, key = (
            _turned(part, places, cosines, sines, interleaved=rotary_interleaved)
            for part in (query, key)
        )
    own_places = shapes.reshape(places, (-1, 1, length, 1))
    keys, values = _cached(past_key, key, places, room), _cached(past_value, value, places, room)
    distances = arithmetic.subtract(own_places, positions(room, 3, 4))
    is_seen = logic.greater_equal(distances, 0)
    if local_window_size > 0:
        is_seen = logic.bitwise_and(is_seen, logic.less(distances, local_window_size))
    result = attention.attention(query, keys, values, is_seen, scale or None, softcap=softcap)
    return _heads_joined(result), keys, values


def _cached(past: Value | None, new: Value, places: Value, room: int) -> Value:
    """`past` with `room` places, and `new` written at `places` [B, S]."""
    batch, heads, length, width = new.shape
    if past is None:
        past = filled(0, new.dtype, (batch, heads, room, width))
    rows = shapes.reshape(pad_axis(past, 2, 0, room - past.shape[2], 0), (-1, room, width))
    for_each_head = shapes.broadcast_to(shapes.unsqueeze(places, 1), (batch, heads, length))
    indices = shapes.reshape(for_each_head, (-1, length))
    written = ops.scatter(rows, indices, shapes.reshape(new, (-1, length, width)))
    return shapes.reshape(written, (batch, heads, room, width))
