"""A node in another float type."""

from collections.abc import Sequence

import numpy as np

from tosaspv import ops
from tosaspv.decompose.math.casts import cast
from tosaspv.ir import DType, Node, Value
from tosaspv.ops.declaration import located_at, operator_of


def in_type(value: Value, dtype: DType) -> Value:
    """A float as `dtype`, and anything else as it is."""
    if not value.dtype.is_float or value.dtype is dtype:
        return value
    if value.known is not None:
        return ops.const(value.known, dtype, value.name)
    return cast(value, dtype)


def retyped(node: Node, operands: Sequence[Value], dtype: DType) -> Sequence[Value]:
    """The results of `node` with `dtype` for its float operands. Products are summed in f32."""
    if not any(value.dtype.is_float for value in (*node.inputs, *node.outputs)):
        return node.with_inputs(operands).outputs
    with located_at(node.location):
        inputs = [in_type(value, dtype) for value in operands]
    attributes = dict(node.attributes)
    if node.op is ops.cast and node.output.dtype.is_float:
        if inputs[0].dtype is dtype:
            return inputs
        attributes["out_type"] = dtype
    elif node.op is ops.clamp:
        with np.errstate(over="ignore"):
            ends = np.array([attributes["min_val"], attributes["max_val"]]).astype(dtype.numpy)
        attributes["min_val"], attributes["max_val"] = ends.tolist()
    elif node.op is ops.matmul:
        attributes["out_type"] = DType.FP32
    elif "acc_type" in attributes:
        attributes["acc_type"] = DType.FP32
    names = [value.name for value in node.outputs]
    return operator_of(node).build(inputs, attributes, node.location, names).outputs
