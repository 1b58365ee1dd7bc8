"""Converts a graph to f16, except where its numbers need f32."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from tosaspv import ops
from tosaspv.ir import DType, Graph, Node, Value
from tosaspv.ir.mapping import map_graph
from tosaspv.ops.conditions import without_repeats
from tosaspv.passes.quantize.calibration import Range
from tosaspv.passes.quantize.masks import exponents
from tosaspv.passes.quantize.retyping import in_type, retyped

_HEADROOM = 2
_GREATEST = float(np.finfo(np.float16).max) / _HEADROOM
_LEAST = float(np.finfo(np.float16).smallest_normal)
"""A device may flush what is smaller to zero."""
_GUARDS = (ops.add, ops.maximum, ops.clamp, ops.reshape, ops.pow, ops.rsqrt, ops.reciprocal)
"""What lies between an epsilon and its division."""


def needing_f32(graph: Graph, ranges: Mapping[Value, Range]) -> list[Node]:
    """The nodes that take or give a tensor that would overflow or vanish in f16."""
    ranges = {**ranges}
    for value in graph.constants:
        if value.dtype.is_float and value.known is not None:
            ranges[value] = Range().including(without_repeats(value.known))
    unfit = {value for value, found in ranges.items() if not _fits(found.peak)}
    # An epsilon too small for f16 must outlast the division that it guards.
    guarded = {value for value in unfit if value.known is not None and ranges[value].peak < _LEAST}
    for node in graph.nodes:
        floor = node.attributes.get("min_val", 0)
        if node.op in _GUARDS and (0 < floor < _LEAST or guarded.intersection(node.inputs)):
            guarded.add(node.output)
    # A mask too large for f16 must last until its softmax, even if no sample had it set.
    in_exp = exponents(graph)
    masked = {value for value in unfit & in_exp if ranges[value].peak > _GREATEST}
    for node in graph.nodes:
        if node.output in in_exp and masked.intersection(node.inputs):
            masked.add(node.output)
    unfit |= guarded | masked
    return [
        node
        for node in graph.nodes
        if len(node.outputs) > 1 or unfit.intersection((*node.inputs, *node.outputs))
    ]


def _fits(peak: float) -> bool:
    return peak == 0 or _LEAST <= peak <= _GREATEST


def in_halves(graph: Graph, kept: Collection[Node], like: Graph) -> Graph:
    """`graph`, which is f32, in f16 but for the `kept` nodes, with the interface of `like`."""

    def converted(node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        return retyped(node, operands, DType.FP32 if node in kept else DType.FP16)

    halves = map_graph(graph, converted, dict(zip(graph.inputs, like.inputs, strict=True)))
    types = [value.dtype for value in like.outputs.values()]
    return halves.with_outputs(map(in_type, halves.outputs.values(), types))
