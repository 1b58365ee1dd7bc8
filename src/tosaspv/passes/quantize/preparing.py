"""Brings a float graph to f32, and to the operators that have an integer form."""

from collections.abc import Callable, Sequence

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import reductions
from tosaspv.ir import (
    Constant,
    DType,
    Graph,
    Input,
    Ints,
    Node,
    Op,
    TensorType,
    UnsupportedError,
    Value,
)
from tosaspv.ir.mapping import map_graph
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.declaration import arguments_of, located_at, operator_of
from tosaspv.ops.parameters import ByName
from tosaspv.ops.reference import constant_data
from tosaspv.ops.traits import Trait
from tosaspv.passes.quantize.rearranging import rearranged
from tosaspv.passes.quantize.retyping import in_type, retyped

MOST_TERMS = 2**14
"""So many products of two 8-bit operands sum to under 2**30."""


def in_f32(graph: Graph) -> Graph:
    """With f32 for every float, and a constant for all that depends on no input."""
    inputs: dict[Value, Value] = {
        value: Input(TensorType(DType.FP32, value.shape), value.name)
        for value in graph.inputs
        if value.dtype.is_float
    }
    graph = map_graph(graph, _in_f32, inputs)
    return graph.with_outputs(in_type(value, DType.FP32) for value in graph.outputs.values())


def _in_f32(node: Node, operands: Sequence[Value]) -> Sequence[Value]:
    results = retyped(node, operands, DType.FP32)
    made = results[0].producer
    if made is None or not all(isinstance(value, Constant) for value in made.inputs):
        return results
    arrays = operator_of(made).evaluate(made, [constant_data(value) for value in made.inputs])
    return [Constant(value.type, data) for value, data in zip(results, arrays, strict=True)]


def prepared(graph: Graph) -> Graph:
    return map_graph(rearranged(in_f32(graph)), _prepared)


def refusal(node: Node, problem: str, remedy: str) -> UnsupportedError:
    parts = (str(node.location), node.op.name, problem)
    return UnsupportedError(": ".join(filter(None, parts)), remedy=remedy)


def _prepared(node: Node, operands: Sequence[Value]) -> Sequence[Value]:
    node = node.with_inputs(operands)
    if not node.output.dtype.is_float:
        return node.outputs
    with located_at(node.location._replace(layer=node.location.layer or node.output.name)):
        if node.op is ops.matmul or operator_of(node).has(Trait.CONVOLVES):
            _require_finite_weights(node)
            return [_matmul(node) if node.op is ops.matmul else _convolution(node)]
        return [ByName(_FORMS[node.op])(arguments_of(node))] if node.op in _FORMS else node.outputs


def _require_finite_weights(node: Node) -> None:
    for value in node.inputs[:2]:
        if value.known is not None and not np.isfinite(without_repeats(value.known)).all():
            raise refusal(node, "a weight is infinite or NaN", "no integer stands for it")


def _matmul(node: Node) -> Value:
    a, b = node.inputs[:2]
    if a.known is not None:  # Weights have their channels last.
        swapped = ops.matmul(shapes.transpose(b, (0, 2, 1)), shapes.transpose(a, (0, 2, 1)))
        return ops.transpose(swapped, (0, 2, 1))
    if b.known is not None:  # A transposed view would be copied in every run.
        weights = ops.const(np.ascontiguousarray(b.known))
        return node.with_inputs([a, weights, *node.inputs[2:]]).output
    if a.shape[2] <= MOST_TERMS:
        return node.output
    products = [
        ops.matmul(
            shapes.slice_axis(a, 2, start, start + MOST_TERMS),
            shapes.slice_axis(b, 1, start, start + MOST_TERMS),
        )
        for start in range(0, a.shape[2], MOST_TERMS)
    ]
    return reductions.total(shapes.stack(products, 0), 0)


def _convolution(node: Node) -> Value:
    """A bias that cannot be given the weights' scales is added afterwards."""
    image, weight, bias, *zero_points = node.inputs
    if weight.known is not None and bias.known is not None:
        return node.output
    if weight.known is None and (terms := weight.type.size // node.output.shape[-1]) > MOST_TERMS:
        problem = f"a sum of {terms:,} products with weights that are not constant could overflow"
        raise refusal(node, problem, f"split it into sums of at most {MOST_TERMS:,}")
    sums = node.with_inputs([image, weight, ops.const([0.0]), *zero_points]).output
    total: Value = ops.add(sums, shapes.with_rank(bias, sums.rank))
    return total


def _average(input: Value, kernel: Ints, stride: Ints, pad: Ints) -> Value:
    """As a sum, since AVG_POOL2D would round the mean to the coarse steps of its operand."""
    if kernel == input.shape[1:3] and not any(pad):
        sums = reductions.total(input, (1, 2), keep=True)
    else:
        ones = np.ones((*kernel, input.shape[3], 1), np.float32)
        sums = ops.depthwise_conv2d(input, ones, pad=pad, stride=stride)
    counts = []
    for axis, taps, step, before in zip((1, 2), kernel, stride, pad[::2], strict=True):
        starts = np.arange(sums.shape[axis]) * step - before
        counts.append(np.minimum(starts + taps, input.shape[axis]) - np.maximum(starts, 0))
    mean: Value = ops.mul(sums, 1 / np.outer(*counts)[None, :, :, None])
    return mean


_FORMS: dict[Op, Callable[..., Value]] = {
    ops.avg_pool2d: _average,
    ops.reduce_product: lambda input, axis: reductions.product_by_halves(input, axis),
}
