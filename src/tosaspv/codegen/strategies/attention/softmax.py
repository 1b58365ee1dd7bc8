"""A softmax that sees its keys a block at a time.

Each weight is taken relative to the greatest score so far. When a greater one comes, what has been
summed is scaled down to match, and the division by the weights' sum is left to the end.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tosaspv.codegen import steps
from tosaspv.codegen.kernel.elements import POINTWISE
from tosaspv.codegen.kernel.group_kernel import Kernel
from tosaspv.codegen.kernel.storage import rounded
from tosaspv.codegen.shader import (
    Bool,
    Float,
    Index,
    Shader,
    Variables,
    elementary_functions,
    select,
    unravel,
)
from tosaspv.codegen.strategies.attention.problem import Attention

_LOWEST = float(np.finfo(np.float32).min)
"""A finite first peak keeps a block of masked keys from giving infinity less infinity."""


class Progress(NamedTuple):
    """The greatest score so far, and the sum of the weights."""

    peak: Float
    total: Float

    @staticmethod
    def at_first(shader: Shader) -> "Progress":
        return Progress(shader.real(_LOWEST), shader.real(0))


class Query:
    """One query, and its sums of `columns` of the weighted values."""

    def __init__(
        self, kernel: Kernel, problem: Attention, batch: Index, number: Index, columns: int
    ) -> None:
        self._kernel, self._problem = kernel, problem
        self.number = number
        self._row = batch * problem.queries + number
        self.sums = Variables([kernel.shader.real(0)] * columns)

    def adjusted(self, score: Float, key: Index) -> Float:
        """The score as the softmax sees it. A key past the last has none."""
        kernel, problem = self._kernel, self._problem
        assert kernel.group.anchor
        others = iter(kernel.group.anchor.inputs[3:])
        for op, attributes, place, count, result in problem.adjustments:
            at = (*unravel(self._row, result.shape[:-1]), key.confined(problem.keys))
            operands = [kernel.read_broadcast(next(others), at) for _ in range(count)]
            operands.insert(place, score)
            types = {"in_type": result.dtype, "out_type": result.dtype}
            score = POINTWISE[op](op.bind(operands, dict(attributes)) | types)
            # A mask of the lowest f16 works by absorbing the score, so sums do round.
            if op is not steps.multiply:
                score = rounded(score, result.dtype)
        return select(key.within(problem.keys), score, -math.inf)

    def weigh(
        self, scores: Sequence[Float], greatest: Float, before: Progress
    ) -> tuple[list[Float], Progress]:
        """The weights of a block's scores, of which none is above `greatest`."""
        peak = before.peak.any_max(greatest)
        fading = elementary_functions.decay(before.peak - peak)
        weights = [elementary_functions.decay(score - peak) for score in scores]
        self.sums.set([each.times(fading) for each in self.sums.get()])
        total = functools.reduce(Float.plus_term, weights).plus_product(before.total, fading)
        return weights, Progress(peak, total)

    def add(self, weight: Float, values: Sequence[Float]) -> None:
        pairs = zip(self.sums.get(), values, strict=True)
        self.sums.set([each.plus_product(weight, value) for each, value in pairs])

    def store(self, first_column: Index, total: Float, run: int) -> None:
        """`total` is that of all the keys."""
        kernel, problem = self._kernel, self._problem
        share = elementary_functions.reciprocal(total)
        results = [each * share for each in self.sums.get()]
        if problem.zeros_undefined_rows:
            is_defined = (total > 0) & ~total.is_nan()
            results = [select(is_defined, each, 0) for each in results]
        for first in range(0, len(results), run):
            offset = self._row * problem.width + first_column + first
            kernel.finish_anchor(offset, results[first : first + run])


def values_at(
    kernel: Kernel, problem: Attention, batch: Index, key: Index, columns: Iterable[Index]
) -> list[Float]:
    """Some of one key's values."""
    assert kernel.group.anchor
    operands = kernel.group.anchor.inputs
    values = [kernel.source(operands[2]).at((batch, key, column)) for column in columns]
    if not problem.masked_values:
        return values
    at = (*unravel(batch, problem.masked_values[:-2]), key, Index(kernel.shader, 0))
    is_used = kernel.read_broadcast(operands[-2 if problem.has_extent else -1], at)
    assert isinstance(is_used, Bool)
    return [select(is_used, value, 0) for value in values]


def greatest_of(scores: Sequence[Float]) -> Float:
    """A NaN may be passed over, since its own weight is NaN."""
    return functools.reduce(Float.any_max, scores)
