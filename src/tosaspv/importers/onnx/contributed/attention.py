"""ONNX Runtime's own forms of attention, with the layouts of the standard one."""

import functools
import math
from typing import Any

from tosaspv import ops
from tosaspv.decompose.guards import required
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.layout.padding import pad_axis
from tosaspv.decompose.math import arithmetic, logic, products
from tosaspv.decompose.math.casts import cast
from tosaspv.decompose.nn import attention
from tosaspv.decompose.operands import filled, positions
from tosaspv.importers.onnx.contributed.fused import contributed
from tosaspv.importers.onnx.contributed.quantized import matmul_to_float
from tosaspv.importers.onnx.operators.attention import (
    appended,
    by_head,
    heads_joined,
    held_by,
    turned,
)
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.ir import DType, Ints, UnsupportedError, Value
from tosaspv.ops.conditions import require, require_rank

_MASKED = -10000.0
_OPTIONS = ("num_heads", "qkv_hidden_sizes", "mask_filter_value", "scale", "unidirectional")
_SWITCHED_OFF = {"do_rotary": 0, "past_present_share_buffer": 0}


def _attended(
    parts: tuple[Value, Value, Value],
    mask: Value | None,
    bias: Value | None,
    masked: float,
    scale: float,
    is_causal: bool,
    earlier: int,
) -> Value:
    """`mask` has each sequence's length, or is 0 for each key that may not be seen.

    `earlier` keys come from a cache.
    """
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
    last = query.shape[2] - 1
    if is_causal and key.shape[2] > earlier + last + 1:
        # With more new keys than queries, ONNX Runtime lets the last query see them all.
        rows = positions(last + 1, 2, 4)
        is_past = logic.less_equal(keys, ops.add(rows, earlier))
        is_seen = logic.bitwise_or(is_past, logic.equal(rows, last))
        terms.append(logic.where(is_seen, ops.const(0.0), -math.inf))
        is_causal = False
    added = functools.reduce(arithmetic.add, terms) if terms else None
    sight = attention.Sight(added, first=earlier, after=0 if is_causal else None)
    stages = attention.attention_stages(
        query, key, value, sight, scale or None, zeros_blind_rows=False
    )
    return heads_joined(stages.result)


@contributed("Attention", passes=_OPTIONS, assumes=_SWITCHED_OFF, ignores=["rotary_embedding_dim"])
def _attention(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: OnnxTensor | None = None,
    attention_bias: Value | None = None,
    **options: Any,
) -> tuple[Value, Value | None]:
    projected = products.matmul(x, weights)
    projected = arithmetic.add(projected, bias) if bias else projected
    return _self_attended(projected, mask, held_by(past), attention_bias, **options)


@contributed("QAttention", passes=_OPTIONS, assumes=_SWITCHED_OFF)
def _quantized_attention(
    x: OnnxTensor,
    weights: OnnxTensor,
    bias: OnnxTensor,
    x_scale: OnnxTensor,
    weight_scale: OnnxTensor,
    mask: Value | None = None,
    x_zero_point: OnnxTensor | None = None,
    weight_zero_point: OnnxTensor | None = None,
    past: OnnxTensor | None = None,
    **options: Any,
) -> tuple[OnnxTensor | None, ...]:
    parameters = x_scale, weight_scale, x_zero_point, weight_zero_point
    projected = matmul_to_float(x, weights, *parameters, bias)
    results = _self_attended(projected.value, mask, held_by(past), None, **options)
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
    query, key, value = (by_head(part, num_heads) for part in shapes.split(projected, sizes, -1))
    if past is not None:
        past_key, past_value = shapes.unstack(past, 0)
        key, value = ops.concat([past_key, key], 2), ops.concat([past_value, value], 2)
    parts = query, key, value
    masking = mask, attention_bias, mask_filter_value
    earlier = key.shape[2] - query.shape[2]
    result = _attended(parts, *masking, scale, unidirectional, earlier)
    return result, shapes.stack([key, value], 0) if key.shape == value.shape else None


@contributed("MultiHeadAttention")
def _multi_head_attention(
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    attention_bias: Value | None = None,
    past_key: OnnxTensor | None = None,
    past_value: OnnxTensor | None = None,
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
        return by_head(arithmetic.add(x, own_bias) if own_bias else x, num_heads)

    width = query.shape[-1]
    query, key, value = prepared(query, 0), prepared(key, width), prepared(value, 2 * width)
    keys, values = appended(held_by(past_key), key), appended(held_by(past_value), value)
    masking = mask, attention_bias, mask_filter_value
    earlier = keys.shape[2] - key.shape[2]
    result = _attended((query, keys, values), *masking, scale, unidirectional, earlier)
    return result, keys, values


@contributed("RotaryEmbedding", ignores=["scale"], assumes={"is_packed_batching": 0})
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
    channels = rotary_embedding_dim or 2 * cosines.shape[1]
    heads = x if x.rank == 4 else by_head(x, num_heads or x.shape[-1] // channels)
    if places.type.size == 1:  # It is the first of the places.
        places = arithmetic.add(shapes.reshape(places, ()), positions(heads.shape[2], 1, 2))
    tables = (shapes.slice_axis(table, 1, 0, channels // 2) for table in (cosines, sines))
    result = turned(heads, places, *tables, interleaved=interleaved)
    return result if x.rank == 4 else heads_joined(result)


@contributed(
    "GroupQueryAttention",
    # These serve inputs that it does not take.
    ignores=["k_norm_epsilon", "q_norm_epsilon", "qk_norm_epsilon"],
    assumes={
        "k_quant_type": "NONE",
        "v_quant_type": "NONE",
        "kv_cache_bit_width": 0,
        "qk_output": 0,
        "sliding_window_cache": 0,
    },
)
def _group_query_attention(
    query: Value,
    key: Value | None,
    value: Value | None,
    past_key: OnnxTensor | None,
    past_value: OnnxTensor | None,
    last_places: Value,
    total_length: int,
    cosines: Value | None = None,
    sines: Value | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0,
    softcap: float = 0,
    causal: bool = True,
    local_window_size: int = -1,
    smooth_softmax: int = -1,
    do_rotary: bool = False,
    rotary_interleaved: bool = False,
) -> tuple[Value, Value, Value]:
    """The caches may be longer than what they hold, so one graph serves every step."""
    if smooth_softmax == 1:
        raise UnsupportedError("its attribute 'smooth_softmax' is not supported")
    statement = "a local window must be causal"
    require(causal or local_window_size <= 0, "argument", statement, causal=causal)
    if key and value:
        query = by_head(query, num_heads)
        key, value = by_head(key, kv_num_heads), by_head(value, kv_num_heads)
    else:
        counts = num_heads, kv_num_heads, kv_num_heads
        query, key, value = shapes.split(by_head(query, sum(counts)), counts, 1)
    length = query.shape[2]
    held_keys, held_values = held_by(past_key), held_by(past_value)
    room = max(total_length, held_keys.shape[2] if held_keys else 0)
    require(length <= room, "size", "the total length must hold the sequence", total=total_length)
    last = shapes.reshape(last_places, (-1, 1))
    has_room = ops.logical_and(ops.greater_equal(last, 0), ops.greater(room, last))
    statement = f"the cache has {room} places, so seqlens_k must be from 0 to {room - 1}"
    lengths = arithmetic.add(required(last, has_room, "cache-full", statement, "SCATTER"), 1)
    earlier = arithmetic.clip(arithmetic.subtract(lengths, length), 0, room - length)
    places = arithmetic.add(earlier, positions(length, 1, 2))
    if do_rotary and cosines and sines:
        query, key = (
            turned(part, places, cosines, sines, interleaved=rotary_interleaved)
            for part in (query, key)
        )
    keys, values = _cached(held_keys, key, places, room), _cached(held_values, value, places, room)
    sight = attention.Sight(
        first=earlier,
        before=local_window_size - 1 if local_window_size > 0 else None,
        after=0 if causal else None,
        lengths=lengths,
    )
    # Only a query of padding, with a local window, can see no key.
    stages = attention.attention_stages(
        query, keys, values, sight, scale or None, softcap, zeros_blind_rows=local_window_size > 0
    )
    return heads_joined(stages.result), keys, values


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
