"""Scaled dot-product attention, and rotary position embeddings."""

import functools
import math
from typing import NamedTuple

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import logic, reductions
from tosaspv.decompose.math.arithmetic import add, multiply, subtract
from tosaspv.decompose.math.casts import cast, widened
from tosaspv.decompose.math.products import matmul
from tosaspv.decompose.nn.activations import softmax
from tosaspv.decompose.operands import demand, positions
from tosaspv.ir import DType, Value


class Sight(NamedTuple):
    """Which keys each query may see. A key must pass every test that is given."""

    mask: Value | None = None
    """It is added to the scores, or is true where a key may be seen."""
    first: Value | int = 0
    """The place of the first query among the keys: a number, or an i32 for each sequence."""
    before: int | None = None
    """How many keys before its own place a query sees."""
    after: int | None = None
    """How many after it. Causal attention has 0."""
    lengths: Value | None = None
    """How many keys of each sequence are in use. What a cache holds past them changes nothing."""


class Stages(NamedTuple):
    """The result, and in f32 the matrices [B, heads, queries, keys] on the way to it."""

    scaled: Value
    capped: Value
    masked: Value
    weights: Value
    result: Value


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

    `mask` is as in `Sight`. A query that sees no key gives zeros, as in ONNX and PyTorch.
    """
    sight = Sight(mask, after=0 if causal else None)
    return attention_stages(query, key, value, sight, scale, softcap).result


def attention_stages(
    query: Value,
    key: Value,
    value: Value,
    sight: Sight,
    scale: float | None = None,
    softcap: float = 0,
    *,
    zeros_blind_rows: bool = True,
) -> Stages:
    """As `attention`. Without `zeros_blind_rows`, a query that sees no key gives NaN."""
    found = {"query": query.type, "key": key.type, "value": value.type}
    demand(query.dtype.is_float, "type", "the operands must hold floats", **found)
    fits = query.rank == key.rank == value.rank == 4 and query.shape[1] % key.shape[1] == 0
    statement = "the operands must have rank 4, and the key's heads must divide the query's"
    demand(fits, "operand-shape", statement, **found)
    products = _by_shared_heads(widened(query), shapes.transpose(widened(key), (0, 1, 3, 2)))
    scaled = ops.mul(products, query.shape[-1] ** -0.5 if scale is None else scale)
    capped = ops.mul(ops.tanh(ops.mul(scaled, 1 / softcap)), softcap) if softcap else scaled

    is_added = sight.mask is not None and sight.mask.dtype is not DType.BOOL
    bias = cast(sight.mask, DType.FP32) if sight.mask and is_added else None
    tests = _tests_of_place(sight, query.shape[2], key.shape[2])
    tests += [sight.mask] if sight.mask and not is_added else []
    masked = add(capped, bias) if bias else capped
    if tests:
        masked = logic.where(functools.reduce(logic.bitwise_and, tests), masked, -math.inf)
    statement = "the mask must broadcast to the scores"
    demand(masked.shape == scaled.shape, "broadcast", statement, scores=scaled.type)

    weights, values = softmax(masked), widened(value)
    if sight.lengths:  # A weight of 0 would not hide a NaN.
        values = logic.where(_is_in_use(sight.lengths, key.shape[2], axis=2), values, 0)
    result = _by_shared_heads(weights, values)
    may_be_blind = sight.mask or sight.lengths or (tests and sight.before is not None)
    if zeros_blind_rows and may_be_blind:
        tests += [logic.not_equal(bias, -math.inf)] if bias else []
        is_seen = shapes.with_rank(functools.reduce(logic.bitwise_and, tests), 4)
        sees_any = reductions.any_true(is_seen, 3, keep=True)
        weights, result = (logic.where(sees_any, each, 0) for each in (weights, result))
    return Stages(scaled, capped, masked, weights, cast(result, query.dtype))


def _tests_of_place(sight: Sight, queries: int, keys: int) -> list[Value]:
    def bound(shift: int) -> Value:
        first = sight.first
        first = shapes.reshape(first, (-1, 1, 1, 1)) if isinstance(first, Value) else first
        return add(positions(queries, 2, 4), add(ops.const(shift), first))

    # A wider window hides nothing, and may not fit an i32.
    reach, tests = queries + keys, []
    if sight.after is not None and sight.after < reach:
        tests.append(logic.less_equal(positions(keys, 3, 4), bound(sight.after)))
    if sight.before is not None and sight.before < reach:
        tests.append(logic.greater_equal(positions(keys, 3, 4), bound(-sight.before)))
    return [*tests, _is_in_use(sight.lengths, keys, axis=3)] if sight.lengths else tests


def _is_in_use(lengths: Value, keys: int, axis: int) -> Value:
    return logic.less(positions(keys, axis, 4), shapes.reshape(lengths, (-1, 1, 1, 1)))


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
