"""Small attentions, with sizes that fill no block."""

import math

import numpy as np

from tosaspv import ops
from tosaspv.codegen.strategy import Draft
from tosaspv.ir import DType, Value


def _attended(scores: Value, values: Value) -> list[Value]:
    powers = ops.exp(ops.sub(scores, ops.reduce_max(scores, 2)))
    return [ops.matmul(ops.mul(powers, ops.reciprocal(ops.reduce_sum(powers, 2))), values)]


def _scores(draft: Draft, queries: int, keys: int, depth: int) -> Value:
    left, right = (draft.input((2, count, depth), DType.FP32) for count in (queries, keys))
    return ops.mul(ops.matmul(left, ops.transpose(right, (0, 2, 1))), depth**-0.5)


def _masked(draft: Draft) -> list[Value]:
    """The last queries see none of the first blocks of keys."""
    is_seen = draft.given(np.triu(np.ones((1, 21, 27), bool)))
    scores = ops.select(is_seen, _scores(draft, 21, 27, 8), -math.inf)
    return _attended(scores, draft.input((2, 27, 8), DType.FP32))


def _few_queries(draft: Draft) -> list[Value]:
    return _attended(_scores(draft, 3, 41, 5), draft.input((2, 41, 6), DType.FP32))


def _partly_used_values(draft: Draft) -> list[Value]:
    is_used = draft.given((np.arange(19) < np.array([[7], [18]])).reshape(2, 19, 1))
    values = ops.select(is_used, draft.input((2, 19, 4), DType.FP32), 0)
    return _attended(_scores(draft, 17, 19, 4), values)


def _partly_filled_cache(draft: Draft) -> list[Value]:
    is_used = np.arange(131) < np.array([[37], [18]])
    scores = ops.select(draft.given(is_used[:, None]), _scores(draft, 8, 131, 4), -math.inf)
    values = ops.select(draft.given(is_used[..., None]), draft.input((2, 131, 4), DType.FP32), 0)
    return _attended(scores, values)


EXAMPLES = (_partly_filled_cache, _masked, _few_queries, _partly_used_values)
