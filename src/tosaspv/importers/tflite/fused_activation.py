"""The activation that an operator applies to its own result."""

import numpy as np

from tosaspv import ops
from tosaspv.decompose.math import arithmetic
from tosaspv.decompose.quantized.encoding import round_away
from tosaspv.decompose.quantized.scaling import limited
from tosaspv.importers.tflite.calls import Call
from tosaspv.importers.tflite.options import Activation
from tosaspv.importers.tflite.tensors import is_quantized, zero_of
from tosaspv.ir import UnsupportedError, Value

RANGES = {
    "RELU": (0, None),
    "RELU6": (0, 6),
    "RELU_N1_TO_1": (-1, 1),
    "RELU_0_TO_1": (0, 1),
}
"""By the name of an activation, or of the operator that is one."""


def activated(call: Call, x: Value, activation: Activation) -> Value:
    """An integer `x` has the encoding of the call's result."""
    if activation is Activation.NONE:
        return x
    if activation.name in RANGES:
        return clipped(call, x, *RANGES[activation.name])
    if activation is Activation.TANH and x.dtype.is_float:
        return ops.tanh(x)
    raise UnsupportedError(f"the activation {activation.name} is not supported on {x.dtype}")


def clipped(call: Call, x: Value, low: int, high: int | None) -> Value:
    if x.dtype.is_float:
        return arithmetic.clip(x, low, high)
    scale = np.float32(call.encoding.scale if is_quantized(call.result) else 1)
    ends = round_away(np.array([low, np.inf if high is None else high], np.float32) / scale)
    least, greatest = np.clip(ends + zero_of(call.result), *x.dtype.range).astype(int)
    return limited(x, least, greatest)
