"""Tensors made from shapes."""

import math

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.operands import common_shape, demand_table, filled
from tosaspv.importers.tflite.calls import Call, translates
from tosaspv.importers.tflite.tensors import empty, zero_of
from tosaspv.ir import Value
from tosaspv.support.flatbuffer_tables import Damage


@translates("SHAPE", "RANK")
def _shape(call: Call) -> Value:
    shape = call.tensor().value.shape
    return ops.const(shape if call.name == "SHAPE" else len(shape), call.dtype)


@translates("BROADCAST_ARGS")
def _broadcast_args(call: Call) -> Value:
    return ops.const(common_shape(call.integers(0, "shape"), call.integers(1, "shape")), call.dtype)


@translates("FILL")
def _fill(call: Call) -> Value:
    return shapes.broadcast_to(shapes.reshape(call.value(1), ()), call.integers(0, "shape"))


@translates("ZEROS_LIKE")
def _zeros_like(call: Call) -> Value:
    return filled(zero_of(call.result), call.dtype, call.tensor().value.shape)


@translates("WHERE")
def _where(call: Call) -> Value:
    """Of a condition that is known when compiling."""
    places = np.argwhere(call.known(0, "condition") != zero_of(call.record()))
    return ops.const(places, call.dtype) if places.size else empty(call.dtype, places.shape)


@translates("RANGE")
def _range(call: Call) -> Value:
    start, limit, step = (call.known(n, "bounds").reshape(()) for n in range(3))
    if start.dtype.kind not in "if" or not start.dtype == limit.dtype == step.dtype:
        raise Damage("its bounds must be integers or floats, of one type")
    if not step or not np.isfinite(steps := (limit - start) / step) or steps < 0:
        raise Damage(f"steps of {step} do not lead from {start} to {limit}")
    count = math.ceil(steps)
    demand_table(count)
    # LiteRT adds the step again and again, and so gathers the roundings of floats.
    return ops.const(np.cumsum(np.append(start, np.full(count, step)))[:count], call.dtype)
