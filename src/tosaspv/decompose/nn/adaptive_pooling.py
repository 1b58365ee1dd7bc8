"""Poolings of images [N, *spatial, C] to given sizes, with windows that may differ and overlap."""

import math

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import indexing, shapes
from tosaspv.decompose.math import arithmetic, logic, reductions
from tosaspv.decompose.math.casts import cast, widened
from tosaspv.decompose.nn import pooling
from tosaspv.decompose.operands import demand_table
from tosaspv.ir import Array, DType, Ints, Value
from tosaspv.ops.windows import Window


def even_window(sizes: Ints, counts: Ints) -> Window | None:
    """The one window that gives `counts` results, if they divide the sizes."""
    kernel, rests = zip(*map(divmod, sizes, counts), strict=True)
    return None if any(rests) else Window.of(kernel, kernel)


def _taps(sizes: Ints, counts: Ints) -> tuple[Array, Array]:
    """[windows, taps]: the pixel of each tap, and whether it is more than a repeat of the last."""
    places, is_own = np.zeros((1, 1), np.int64), np.ones((1, 1), bool)
    for size, count in zip(sizes, counts, strict=True):
        edges = np.arange(count + 1)[:, None] * size
        starts, ends = edges[:-1] // count, (edges[1:] + count - 1) // count
        longest = int((ends - starts).max())
        demand_table(places.size * count * longest)
        along = starts + np.arange(longest)
        places = np.kron(places * size, np.ones_like(along)) + np.kron(
            np.ones_like(places), np.minimum(along, ends - 1)
        )
        is_own = np.kron(is_own, along < ends)
    return places, is_own


def _seen(x: Value, places: Array) -> Value:
    """[N, windows, taps, C]."""
    return indexing.take(shapes.reshape(x, (x.shape[0], -1, x.shape[-1])), ops.const(places), 1)


def adaptive_average(x: Value, counts: Ints) -> Value:
    if math.prod(counts) == 1:
        return reductions.mean(x, range(1, x.rank - 1), keep=True)
    if window := even_window(x.shape[1:-1], counts):
        return pooling.average_pool(x, window)
    places, is_own = _taps(x.shape[1:-1], counts)
    terms = logic.where(ops.const(is_own[..., None]), _seen(widened(x), places), 0)
    sizes = ops.const(is_own.sum(1, keepdims=True), DType.FP32)
    means = arithmetic.divide(reductions.total(terms, 2), sizes)
    return cast(shapes.reshape(means, (x.shape[0], *counts, -1)), x.dtype)


def adaptive_max(x: Value, counts: Ints) -> Value:
    if math.prod(counts) == 1:
        return reductions.greatest(x, range(1, x.rank - 1), keep=True)
    if window := even_window(x.shape[1:-1], counts):
        return pooling.max_pool(x, window)
    greatest = reductions.greatest(_seen(x, _taps(x.shape[1:-1], counts)[0]), 2)
    return shapes.reshape(greatest, (x.shape[0], *counts, -1))


def adaptive_max_places(x: Value, counts: Ints) -> Value:
    """Where each window's first greatest element lies among the pixels of its image, as i32."""
    places, _ = _taps(x.shape[1:-1], counts)
    first_taps = ops.const(np.arange(len(places))[:, None] * places.shape[1])
    taps = arithmetic.add(reductions.argmax(_seen(x, places), 2), first_taps)
    found = indexing.take(ops.const(places.reshape(-1)), taps, 0, from_end=False)
    return shapes.reshape(found, (x.shape[0], *counts, -1))
