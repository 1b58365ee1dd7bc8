"""Reductions, scans and sorts."""

import math
from collections.abc import Callable, Sequence

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, logic, reductions, scans, sorting
from tosaspv.decompose.math.casts import cast, widened
from tosaspv.decompose.nn import activations
from tosaspv.decompose.operands import Axes, axes_within
from tosaspv.importers.pytorch.aten_table import Nature, translates
from tosaspv.ir import DType, Value

_REDUCTIONS: dict[str, Callable[[Value, Axes], Value]] = {
    "sum": reductions.total,
    "prod": reductions.product,
    "mean": reductions.mean,
    "amax max.default": reductions.greatest,
    "amin min.default": reductions.least,
}


def axes_of(dim: int | Sequence[int] | None) -> Axes:
    """No axes at all stand for every one."""
    return dim if isinstance(dim, int) else dim or None


def _reduction(reduce: Callable[[Value, Axes], Value]) -> Callable[..., Value]:
    def translator(x: Value, dim: int | Sequence[int] | None = None, _keep: bool = False) -> Value:
        return reduce(x, axes_of(dim))

    return translator


for _names, _reduce in _REDUCTIONS.items():
    translates(_names, Nature.PROMOTES)(_reduction(_reduce))


@translates("any")
def _any(x: Value, dim: Axes = None, _keep: bool = False) -> Value:
    return reductions.any_true(x, dim)


@translates("argmax")
def _argmax(x: Value, axis: int | None, _keep: bool) -> Value:
    return reductions.argmax(shapes.reshape(x, (-1,)) if axis is None else x, axis or 0)


@translates("argmin")
def _argmin(x: Value, axis: int | None, keep: bool) -> Value:
    return _argmax(reductions.in_reverse_order(x), axis, keep)


@translates("max.dim")
def _greatest(x: Value, axis: int, _keep: bool) -> tuple[Value, Value]:
    return reductions.greatest(x, axis), reductions.argmax(x, axis)


@translates("min.dim")
def _least(x: Value, axis: int, _keep: bool) -> tuple[Value, Value]:
    return reductions.least(x, axis), reductions.argmin(x, axis)


@translates("var.correction var_mean.correction", whole=True)
def _variance(
    x: Value, dim: Sequence[int] | None, *, correction: float | None, keepdim: bool
) -> tuple[Value, Value]:
    axes, x = axes_within(axes_of(dim), x.rank), widened(x)
    mean = reductions.mean(x, axes, keep=True)
    freedom = math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    squares = reductions.sum_of_squares(ops.sub(x, mean), axes)
    return arithmetic.divide(squares, max(freedom, 0)), mean


@translates("linalg_vector_norm.default", whole=True)
def _norm(x: Value, order: float, dim: Sequence[int] | None, _keep: bool) -> Value:
    axes, x = axes_of(dim), widened(x)
    if order in (1, 2):
        return (reductions.l1_norm if order == 1 else reductions.l2_norm)(x, axes)
    if math.isinf(order):
        return (reductions.greatest if order > 0 else reductions.least)(ops.abs(x), axes)
    if order == 0:
        return reductions.total(cast(logic.not_equal(x, 0), DType.FP32), axes)
    return arithmetic.power(reductions.total(arithmetic.power(ops.abs(x), order), axes), 1 / order)


@translates("logsumexp.default", Nature.PROMOTES, whole=True)
def _log_sum_exp(x: Value, dim: Sequence[int], _keep: bool) -> Value:
    return reductions.log_sum_exp(x, axes_of(dim))


@translates("_softmax", Nature.PROMOTES)
def _softmax(x: Value, axis: int, _half_to_float: bool) -> Value:
    return activations.softmax(x, axis)


@translates("_log_softmax", Nature.PROMOTES)
def _log_softmax(x: Value, axis: int, _half_to_float: bool) -> Value:
    return activations.log_softmax(x, axis)


@translates("cumsum", Nature.PROMOTES)
def _cumulative_sum(x: Value, axis: int) -> Value:
    return scans.cumulative_sum(x, axis)


@translates("cumprod", Nature.PROMOTES)
def _cumulative_product(x: Value, axis: int) -> Value:
    return scans.cumulative_product(x, axis)


@translates("topk")
def _top_k(x: Value, k: int, axis: int, largest: bool, _sorted: bool) -> tuple[Value, Value]:
    return sorting.top_k(x, k, axis, largest)


@translates("sort.default")
def _sort(x: Value, axis: int, descending: bool) -> tuple[Value, Value]:
    return sorting.top_k(x, x.shape[axis], axis, descending)


@translates("sort.stable")
def _stable_sort(
    x: Value, *, stable: bool | None, dim: int, descending: bool
) -> tuple[Value, Value]:
    return _sort(x, dim, descending)
