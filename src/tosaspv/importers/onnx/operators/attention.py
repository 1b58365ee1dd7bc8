"""Attention. A sequence is [B, S, heads * D], and a cache of keys [B, heads, P, D]."""

import math

from tosaspv import ops
from tosaspv.decompose.layout import indexing, shapes
from tosaspv.decompose.layout.padding import pad_axis
from tosaspv.decompose.math import arithmetic
from tosaspv.decompose.math.casts import cast
from tosaspv.decompose.nn import attention
from tosaspv.importers.onnx.operators.argument_checks import require_one_of
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.importers.onnx.translators import translates
from tosaspv.ir import DType, Value
from tosaspv.ops.conditions import require, require_rank


def by_head(x: Value, heads: int) -> Value:
    require_rank(3, sequence=x)
    require(heads > 0, "value", "the number of heads must be positive", heads=heads)
    return shapes.move_axis(shapes.reshape(x, (*x.shape[:2], heads, -1)), 2, 1)


def heads_joined(x: Value) -> Value:
    return shapes.reshape(shapes.move_axis(x, 1, 2), (x.shape[0], x.shape[2], -1))


def held_by(cache: OnnxTensor | None) -> Value | None:
    """A cache is empty at the first step."""
    return cache.value if cache and cache.size else None


def appended(past: Value | None, new: Value) -> Value:
    return ops.concat([past, new], 2) if past else new


# The softmax is always in f32, which is as precise as the graph can be.
@translates("Attention", ignores=["softmax_precision"])
def _attention(
    query: Value,
    key: Value,
    value: OnnxTensor,
    mask: Value | None = None,
    past_key: OnnxTensor | None = None,
    past_value: OnnxTensor | None = None,
    lengths: Value | None = None,
    *,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0,
    is_causal: bool = False,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
) -> tuple[Value, Value, OnnxTensor, Value]:
    require_one_of(range(4), qk_matmul_output_mode=qk_matmul_output_mode)
    statement = "past_key and past_value must be given together, and not with nonpad_kv_seqlen"
    fits = bool(past_key) == bool(past_value) and not (held_by(past_key) and lengths)
    require(fits, "argument", statement)
    is_joined, values = query.rank == 3, value.value
    if is_joined:
        query = by_head(query, q_num_heads)
        key, values = by_head(key, kv_num_heads), by_head(values, kv_num_heads)
    require_rank(4, Q=query, K=key, V=values)
    keys, values = appended(held_by(past_key), key), appended(held_by(past_value), values)
    earlier = keys.shape[2] - key.shape[2]
    right = right_window_size if right_window_size >= 0 else None
    sight = attention.Sight(
        mask and _for_every_key(mask, keys.shape[2]),
        first=arithmetic.subtract(lengths, query.shape[2]) if lengths else earlier,
        before=left_window_size if left_window_size >= 0 else None,
        after=0 if is_causal else right,
        lengths=lengths,
    )
    *matrices, result = attention.attention_stages(
        query, keys, values, sight, scale, max(softcap, 0)
    )
    result = heads_joined(result) if is_joined else result
    present_values = OnnxTensor.stored_as(values, value.element)
    return result, keys, present_values, matrices[qk_matmul_output_mode]


def _for_every_key(mask: Value, keys: int) -> Value:
    """A mask that is too short hides the last keys."""
    if not mask.rank or mask.shape[-1] >= keys:
        return mask
    hidden = False if mask.dtype is DType.BOOL else -math.inf
    mask = mask if mask.dtype is DType.BOOL else cast(mask, DType.FP32)
    return pad_axis(mask, mask.rank - 1, 0, keys - mask.shape[-1], hidden)


@translates("RotaryEmbedding")
def _rotary_embedding(
    x: Value,
    cosines: Value,
    sines: Value,
    places: Value | None = None,
    *,
    interleaved: bool = False,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Value:
    heads = x if x.rank == 4 else by_head(x, num_heads)
    require_rank(2 if places else 3, cos_cache=cosines, sin_cache=sines)
    pairs = (rotary_embedding_dim or heads.shape[3]) // 2
    statement = f"cos_cache and sin_cache must have {pairs} angles for each place"
    fits = cosines.shape[-1] == sines.shape[-1] == pairs
    require(fits, "operand-shape", statement, cos_cache=cosines.type, sin_cache=sines.type)
    result = turned(heads, places, cosines, sines, interleaved=interleaved)
    return result if x.rank == 4 else heads_joined(result)


def turned(x: Value, places: Value | None, *tables: Value, interleaved: bool) -> Value:
    """By the angles at `places` [B, S] of the tables, or else by tables [B, S, pairs]."""
    rows = (indexing.take(table, places, 0) if places else table for table in tables)
    cos, sin = (shapes.unsqueeze(each, 1) for each in rows)
    return attention.rotary(x, cos, sin, interleaved)
