"""Scaled dot-product attention, and rotary position embeddings."""

import math

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import logic
from tosaspv.decompose.math.arithmetic import add, multiply, subtract
from tosaspv.decompose.math.casts import cast, in_f32, widened
from tosaspv.decompose.math.products import matmul
from tosaspv.decompose.nn.activations import softmax
from tosaspv.decompose.operands import demand, positions
from tosaspv.ir import DType, Value


@in_f32
def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    scale: float | None = None,
    causal: bool = False,
    softcap: float = 0,
) -> Value:
    """Of tensors [B, heads, L, D]. Neighbouring heads of the query may share a key and a value.

    `mask` is added to the scores, or is true where a key may be seen.
    """
    fits = query.rank == key.rank == value.rank == 4 and query.shape[1] % key.shape[1] == 0
    statement = "the operands must have rank 4, and the key's heads must divide the query's"
    demand(fits, "operand-shape", statement, query=query.type, key=key.type, value=value.type)
    scores = _by_shared_heads(query, shapes.transpose(widened(key), (0, 1, 3, 2)))
    scores = ops.mul(scores, query.shape[-1] ** -0.5 if scale is None else scale)
    if softcap:
        scores = ops.mul(ops.tanh(ops.mul(scores, 1 / softcap)), softcap)
    if mask is not None and mask.dtype is DType.BOOL:
        scores = logic.where(mask, scores, -math.inf)
    elif mask is not None:
        scores = add(scores, cast(mask, scores.dtype))
    if causal:
        is_past = ops.greater_equal(positions(query.shape[2], 0, 2), positions(key.shape[2], 1, 2))
        scores = logic.where(is_past, scores, -math.inf)
    return _by_shared_heads(softmax(scores), widened(value))


def _by_shared_heads(a: Value, b: Value) -> Value:
    """The heads of `a` that share one of `b` are just more rows, so `b` is not repeated."""
    rows = shapes.reshape(a, (a.shape[0], b.shape[1], -1, a.shape[3]))
    return shapes.reshape(matmul(rows, b), (*a.shape[:3], -1))


def rotary(x: Value, cos: Value, sin: Value, interleaved: bool = False) -> Value:
    """Turn pairs of channels, as many as `cos` has along its last axis. The rest stay.

    A pair is two neighbours if `interleaved`, and otherwise one from each half.
    """
    pairs = cos.shape[-1]
    statement = "the input must have two channels for each angle"
    demand(2 * pairs <= x.shape[-1], "channels", statement, input=x.type, cos=cos.type)
    if interleaved:
        first, second = (shapes.slice_axis(x, -1, start, 2 * pairs, 2) for start in (0, 1))
    else:
        first, second = (shapes.slice_axis(x, -1, start, start + pairs) for start in (0, pairs))
    turned = [
        subtract(multiply(first, cos), multiply(second, sin)),
        add(multiply(first, sin), multiply(second, cos)),
    ]
    if interleaved:
        turned = [shapes.reshape(shapes.stack(turned, -1), (*x.shape[:-1], -1))]
    rest = [shapes.slice_axis(x, -1, 2 * pairs, None)] if 2 * pairs < x.shape[-1] else []
    return shapes.concatenate([*turned, *rest], -1)
