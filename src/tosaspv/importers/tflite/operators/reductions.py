"""Reductions, scans and sorting."""

import math
from collections.abc import Sequence

from tosaspv.decompose.layout import shapes
from tosaspv.decompose.litert import binary_kernels as litert
from tosaspv.decompose.math import casts, reductions, scans, sorting
from tosaspv.decompose.operands import axis_within
from tosaspv.importers.tflite import options
from tosaspv.importers.tflite.calls import Call, translates
from tosaspv.ir import DType, Value

_CHOOSING = {
    "REDUCE_MAX": reductions.greatest,
    "REDUCE_MIN": reductions.least,
    "REDUCE_ALL": reductions.all_true,
    "REDUCE_ANY": reductions.any_true,
}


@translates("MEAN", "SUM")
def _total(call: Call) -> Value:
    axes, averages = _axes(call), call.name == "MEAN"
    if call.is_quantized():
        result = litert.total(call.quantized(), axes, call.encoding, averages)
    else:
        reduce = reductions.mean if averages else reductions.total
        result = call.from_number(reduce(call.number(), axes, keep=True))
    return _with_axes_if_kept(call, result, axes)


@translates("REDUCE_PROD")
def _product(call: Call) -> Value:
    axes = _axes(call)
    if call.is_quantized():
        call.scope.count_steps(math.prod(call.value().shape[axis] for axis in axes))
        result = litert.product(call.quantized(), axes, call.encoding)
    else:
        result = call.from_number(reductions.product(call.number(), axes, keep=True))
    return _with_axes_if_kept(call, result, axes)


@translates(*_CHOOSING)
def _chosen(call: Call) -> Value:
    axes = _axes(call)
    return _with_axes_if_kept(call, _CHOOSING[call.name](call.value(), axes, keep=True), axes)


@translates("ARG_MAX", "ARG_MIN")
def _place(call: Call) -> Value:
    find = reductions.argmax if call.name == "ARG_MAX" else reductions.argmin
    return find(call.value(), call.integer(1, "axis"))


@translates("CUMSUM")
def _cumsum(call: Call) -> Value:
    return scans.cumulative_sum(
        call.value(), call.integer(1, "axis"), *call.options(options.Cumsum)
    )


@translates("TOPK_V2")
def _top_k(call: Call) -> Sequence[Value]:
    greatest, places = sorting.top_k(call.value(), call.integer(1, "count"))
    is_short = call.scope.records[call.operator.results[-1]].type.name == "int16"
    return greatest, casts.cast(places, DType.INT16) if is_short else places


def _axes(call: Call) -> list[int]:
    """An axis may be listed twice."""
    rank = call.value().rank
    return sorted({axis_within(axis, rank) for axis in call.integers(1, "axes") if rank})


def _with_axes_if_kept(call: Call, result: Value, axes: Sequence[int]) -> Value:
    return result if call.options(options.Reducer).keep_dims else shapes.squeeze(result, axes)
