"""Reductions, running totals and the greatest few."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tosaspv import ops
from tosaspv.decompose.math import casts, reductions, scans, sorting
from tosaspv.importers.onnx.onnx_types import BOOL, INT64, Element, is_float, range_of
from tosaspv.importers.onnx.operators.argument_checks import axes_in, axis_in, resized
from tosaspv.importers.onnx.tensors import OnnxTensor, are_evaluated, data_of
from tosaspv.importers.onnx.translators import Nature, translates
from tosaspv.ir import DType, Ints, Value
from tosaspv.ops.conditions import require

_Reduce = Callable[[Value, Sequence[int], bool], Value]


def reduced_axes(rank: int, axes: Ints, noop_with_empty_axes: bool) -> Ints:
    return axes_in(rank, axes) if axes or noop_with_empty_axes else tuple(range(rank))


def _declare(
    operator: str,
    in_graph: _Reduce,
    of_nothing: float,
    in_numpy: Callable[..., Any] | None = None,
    nature: Nature = Nature.OTHER,
) -> None:
    @translates(operator, nature=nature)
    def translate(
        x: OnnxTensor, axes: Ints = (), *, keepdims: bool, noop_with_empty_axes: bool = False
    ) -> OnnxTensor | Value:
        axes = reduced_axes(x.rank, axes, noop_with_empty_axes)
        if not x.size:
            sizes = enumerate(x.shape)
            shape = [1 if axis in axes else n for axis, n in sizes if keepdims or axis not in axes]
            return OnnxTensor.of(np.broadcast_to(_nearest(of_nothing, x.element), shape), x.element)
        if in_numpy and are_evaluated(x.shape, x):
            return OnnxTensor.of(in_numpy(data_of(x), axes, keepdims=keepdims), x.element)
        return in_graph(x.value, axes, keepdims)


def _nearest(number: float, element: Element) -> float:
    if is_float(element):
        return number
    low, high = (0, 1) if element == BOOL else range_of(element)
    return 0 if math.isnan(number) else min(max(number, low), high)


def _greatest(x: Value, axes: Sequence[int], keep: bool) -> Value:
    return (reductions.any_true if x.dtype is DType.BOOL else reductions.greatest)(x, axes, keep)


def _least(x: Value, axes: Sequence[int], keep: bool) -> Value:
    return (reductions.all_true if x.dtype is DType.BOOL else reductions.least)(x, axes, keep)


def _log_sum(x: Value, axes: Sequence[int], keep: bool) -> Value:
    total = reductions.total(casts.widened(x), axes, keep)
    return ops.log(total if total.dtype.is_float else ops.cast(total, DType.FP32))


_declare("ReduceSum", reductions.total, 0, np.sum)
_declare("ReduceProd", reductions.product, 1, np.prod)
_declare("ReduceMax", _greatest, -math.inf, np.max, Nature.MOVES)
_declare("ReduceMin", _least, math.inf, np.min, Nature.MOVES)
_declare("ReduceMean", reductions.mean, math.nan)
_declare("ReduceL1", reductions.l1_norm, 0)
_declare("ReduceL2", reductions.l2_norm, 0)
_declare("ReduceSumSquare", reductions.sum_of_squares, 0)
_declare("ReduceLogSum", _log_sum, -math.inf)
_declare("ReduceLogSumExp", reductions.log_sum_exp, -math.inf)


@translates("ArgMax")
def _argmax(
    x: OnnxTensor, *, axis: int, keepdims: bool, select_last_index: bool = False
) -> OnnxTensor:
    places = reductions.argmax(ordered(x), axis_in(x.rank, axis), keepdims, select_last_index)
    return OnnxTensor.stored_as(places, INT64)


@translates("ArgMin")
def _argmin(
    x: OnnxTensor, *, axis: int, keepdims: bool, select_last_index: bool = False
) -> OnnxTensor:
    places = reductions.argmin(ordered(x), axis_in(x.rank, axis), keepdims, select_last_index)
    return OnnxTensor.stored_as(places, INT64)


def ordered(x: OnnxTensor) -> Value:
    """Something in the same order as `x`: its integers, if it is dequantized."""
    scaled = x.scaled
    if scaled and scaled.is_uniform and not scaled.is_limited:
        return scaled.integers
    return x.stored


@translates("TopK", ignores=["sorted"])
def _top_k(
    x: OnnxTensor, k: int, *, axis: int, largest: bool = True
) -> tuple[OnnxTensor, OnnxTensor]:
    axis = axis_in(x.rank, axis)
    require(0 <= k <= x.shape[axis], "value", "k must be within the axis", k=k, input=str(x))
    if 0 in (shape := resized(x.shape, axis, k)):
        return OnnxTensor.of(np.empty(shape, x.element)), OnnxTensor.of(np.empty(shape, INT64))
    values, places = sorting.top_k(x.stored, k, axis, largest)
    return OnnxTensor.stored_as(values, x.element), OnnxTensor.stored_as(places, INT64)


@translates("CumSum")
def _cumulative_sum(x: Value, axis: int, *, exclusive: bool, reverse: bool) -> Value:
    return scans.cumulative_sum(x, axis_in(x.rank, axis), exclusive, reverse)


@translates("CumProd")
def _cumulative_product(x: Value, axis: int, *, exclusive: bool, reverse: bool) -> Value:
    return scans.cumulative_product(x, axis_in(x.rank, axis), exclusive, reverse)
