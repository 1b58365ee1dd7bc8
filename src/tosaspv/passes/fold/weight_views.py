"""Finds weights that a reader has laid out in several ways, so that each is stored once."""

from collections import defaultdict

import numpy as np

from tosaspv import ops
from tosaspv.decompose.operands import has_row
from tosaspv.ir import Array, Constant, Graph, Ints, Value
from tosaspv.ir.mapping import map_graph
from tosaspv.passes.fold.constants import Savings


def with_views_shared(graph: Graph) -> Graph:
    """Constants that view the same memory become RESHAPEs and TRANSPOSEs of one of them."""
    by_memory: defaultdict[tuple[object, ...], list[Constant]] = defaultdict(list)
    for constant in graph.constants:
        data = constant.data
        if data is None or not Savings.of(constant).weight:
            continue
        if data.transpose(_stored_order(data)).flags.c_contiguous and has_row(
            ops.transpose, input1=constant.dtype
        ):
            by_memory[data.ctypes.data, data.size, constant.dtype].append(constant)
    replaced: dict[Value, Value] = {}
    for kept, *others in by_memory.values():
        replaced |= {other: _as_view_of(kept, other) for other in others}
    return map_graph(graph, replaced=replaced) if replaced else graph


def _stored_order(data: Array) -> Ints:
    """The axes, from the one whose steps through memory are longest."""
    return tuple(np.argsort([-stride for stride in data.strides], kind="stable").tolist())


def _as_view_of(kept: Constant, other: Constant) -> Value:
    assert kept.data is not None and other.data is not None
    order = _stored_order(other.data)
    stored = ops.transpose(kept, _stored_order(kept.data))
    stored = ops.reshape(stored, [other.shape[axis] for axis in order])
    return ops.transpose(stored, np.argsort(order))
