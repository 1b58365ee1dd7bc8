"""Ends attention's loop at the last key in use, so that a cache costs what it holds."""

from collections.abc import Sequence

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.kernel.group_kernel import Kernel
from tosaspv.codegen.shader import Int
from tosaspv.codegen.step_builder import Builder
from tosaspv.codegen.strategies.attention.problem import Attention
from tosaspv.codegen.strategies.rows import reduce
from tosaspv.ir import NanMode, Value


def with_extent(build: Builder, problem: Attention, operands: Sequence[Value]) -> Sequence[Value]:
    """The anchor's operands. Layers that share their masks share the kernels that measure them."""
    if not problem.has_extent:
        return operands
    *_, is_seen, _, is_used = operands
    shared, counts = build.packing, []
    for mask, axis in ((is_seen, is_seen.rank - 1), (is_used, is_used.rank - 2)):
        places = shared.reshape(shared(steps.count_if, mask, axis=axis), (mask.type.size,))
        counts.append(reduce(shared, ops.reduce_max, places, 0, nan_mode=NanMode.PROPAGATE))
    return (*operands, shared(ops.maximum, *counts, nan_mode=NanMode.PROPAGATE))


def turns_needed(kernel: Kernel, problem: Attention, keys_a_turn: int) -> Int | None:
    """How often a loop over the keys must turn, if that is known only when it runs."""
    if not problem.has_extent:
        return None
    assert kernel.group.anchor
    extent: Int = kernel.read_scalar(kernel.group.anchor.inputs[-1])
    return (extent + (keys_a_turn - 1)).unsigned_divide(keys_a_turn)
