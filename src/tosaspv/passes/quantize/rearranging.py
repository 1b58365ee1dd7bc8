"""Rewrites of a float graph that keep its mathematics, and suit integers better."""

from collections.abc import Callable, Sequence

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import fourier
from tosaspv.ir import Graph, Node, Op, Value
from tosaspv.ir.mapping import map_graph
from tosaspv.ops.declaration import located_at
from tosaspv.passes.matching import made_by, rebuilt, uniform

_EXPONENTS: dict[Op, float] = {ops.reciprocal: -1, ops.rsqrt: -0.5}


def rearranged(graph: Graph) -> Graph:
    return map_graph(graph, _rearranged)


def _rearranged(node: Node, operands: Sequence[Value]) -> Sequence[Value]:
    node = node.with_inputs(operands)
    with located_at(node.location):
        if node.op in (ops.fft2d, ops.rfft2d):
            return _transform_by_products(node)
        is_candidate = node.op in _REWRITES and node.output.dtype.is_float
        result = _REWRITES[node.op](node) if is_candidate else None
    return node.outputs if result is None else [result]


def _transform_by_products(node: Node) -> Sequence[Value]:
    """Integers have no Fourier transform."""
    inverse, (_, height, bins) = node.attributes.get("inverse", False), node.outputs[0].shape
    imaginary = node.inputs[1] if node.op is ops.fft2d else None
    rows = fourier.by_products(node.inputs[0], imaginary, bins, inverse)
    if height == 1:
        return rows
    real, imaginary = (shapes.transpose(part, (0, 2, 1)) for part in rows)
    columns = fourier.by_products(real, imaginary, height, inverse)
    return [shapes.transpose(part, (0, 2, 1)) for part in columns]


def _one_power(reciprocal: Node) -> Value | None:
    """Each power is some twenty operators on integers, and `1 / sqrt(x)` arrives as three."""
    inner = made_by(reciprocal.inputs[0], ops.pow, *_EXPONENTS)
    if inner is None or inner.inputs[0].type != inner.output.type:
        return None
    exponent = _EXPONENTS.get(inner.op) or uniform(inner.inputs[1])
    if exponent is None:
        return None
    return inner.inputs[0] if exponent == -1 else ops.pow(inner.inputs[0], -exponent)


def _dividing_last(matmul: Node) -> Value | None:
    """Divide attention's result by the sum of the softmax, and not each of its weights.

    The greatest weight of each row is then 1, so that 8 bits also serve rows that are spread
    thinly. And there are fewer elements to divide.
    """
    weights, shape = matmul.inputs[0], matmul.inputs[0].shape
    while (view := made_by(weights, ops.reshape)) is not None:
        weights = view.inputs[0]
    unguarded = _without_guard(weights)
    product = made_by(unguarded, ops.mul)
    if product is None or weights.shape[-1:] != shape[-1:]:
        return None
    for powers, factors in (product.inputs[:2], product.inputs[1::-1]):
        is_for_rows = powers.shape == weights.shape and factors.shape == (*weights.shape[:-1], 1)
        if is_for_rows and made_by(powers, ops.exp):
            sums = rebuilt(matmul, shapes.reshape(powers, shape))
            means: Value = ops.mul(sums, shapes.reshape(factors, (*shape[:-1], 1)))
            return (
                means if unguarded is weights else ops.select(ops.equal(means, means), means, 0.0)
            )
    return None


def _without_guard(weights: Value) -> Value:
    """PyTorch turns the NaN of a row that is all masked into zeros."""
    if guard := made_by(weights, ops.select):
        condition, kept, other = guard.inputs
        test = made_by(condition, ops.equal)
        if test and test.inputs == (kept, kept) and uniform(other) == 0:
            return kept
    return weights


_REWRITES: dict[Op, Callable[[Node], Value | None]] = {
    ops.reciprocal: _one_power,
    ops.matmul: _dividing_last,
}
