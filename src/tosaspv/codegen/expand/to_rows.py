"""Reductions and ARGMAX."""

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.expand.expansions import expansion
from tosaspv.codegen.kernel.reducers import REDUCERS
from tosaspv.codegen.step_builder import Builder
from tosaspv.codegen.strategies.rows import reduce
from tosaspv.ir import DType, NanMode, Node, TensorType, Value
from tosaspv.ops.declaration import operator_of


@expansion(*REDUCERS)
def _reduction(build: Builder, node: Node, input: Value) -> Value:
    terms = build.cast(input, DType.FP32) if input.dtype.is_float else input
    return build.cast(reduce(build, operator_of(node), terms, **node.attributes), input.dtype)


@expansion(ops.argmax)
def _argmax(
    build: Builder, input: Value, axis: int, nan_mode: NanMode, output: TensorType
) -> Value:
    """The first position that holds the greatest element."""
    greatest = reduce(build, ops.reduce_max, input, axis, nan_mode=nan_mode)
    positions = build(steps.position_if_equal, input, greatest, axis=axis)
    first = reduce(build, ops.reduce_min, positions, axis, nan_mode=nan_mode)
    return build.reshape(first, output.shape)
