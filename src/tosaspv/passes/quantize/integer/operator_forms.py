"""The integer form of each float operator that is neither a layer nor a view.

A form names what it needs among the operands, the attributes, `node`, and the `peak` of the result.
"""

from collections.abc import Callable

import numpy as np

from tosaspv import ops
from tosaspv.decompose.math import reductions
from tosaspv.decompose.quantized.encoding import beside
from tosaspv.ir import Array, DType, Node, Op, Value
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.parameters import ByName
from tosaspv.ops.quantized_types import Encoding
from tosaspv.passes.quantize.integer import fixed_math, interpolated, movement
from tosaspv.passes.quantize.integer.fixed import (
    HEADROOM,
    LIMIT,
    Fixed,
    Real,
    encoded,
    plain,
    rescaled,
    uniform,
)
from tosaspv.passes.quantize.masks import LEAST_MASK


def from_integers(value: Value, encoding: Encoding, peak: float) -> Fixed:
    """Any elements of the encoding's type. Those of i32 must first be brought within bounds."""
    x = Fixed.in_encoding(value, encoding, peak)
    if encoding.dtype is not DType.INT32:
        return x
    return rescaled(
        x, float(encoding.scale) * 2 ** int(peak / encoding.scale * HEADROOM / LIMIT).bit_length()
    )


def masked_at_zero(node: Node, operand: Real, result: Fixed) -> Fixed:
    """The result of a LOG or a RECIPROCAL, which at zero is large enough to be a mask."""
    x = plain(operand)
    mask = np.full((1,) * x.value.rank, -LEAST_MASK if node.op is ops.log else LEAST_MASK, float)
    is_zero = ops.equal(x.value, beside(x.value, 0))
    return movement.select(is_zero, mask, result, max(result.peak, LEAST_MASK))


def _cast(input: Fixed | Value, out_type: DType, peak: float) -> Fixed | Value:
    if isinstance(input, Value):
        return from_integers(input, Encoding(np.array(1.0), dtype=input.dtype), peak)
    return encoded(input, Encoding(np.array(1.0), dtype=out_type)).value


def _subtract(node: Node, input1: Real, input2: Real, peak: float) -> Fixed:
    greatest = node.inputs[1].producer
    if greatest and greatest.op is ops.reduce_max and greatest.inputs[0] is node.inputs[0]:
        return fixed_math.below_greatest(input1, greatest.attributes["axis"], peak)
    return fixed_math.subtract(input1, input2, peak)


def _extreme(node: Node, input: Fixed, axis: int) -> Fixed:
    x = uniform(input)
    return x.holding(operator_of(node)(x.value, axis))


def _power(node: Node, base: Real, exponent: float, peak: float) -> Fixed:
    exponents: Array = np.full((1,) * node.output.rank, exponent)
    return interpolated.power(base, exponents, peak)


def _compared(node: Node, input1: Real, input2: Real) -> Value:
    if input1 is input2:  # A test for NaN, which no integer is.
        return ops.const(np.broadcast_to(node.op is not ops.greater, node.output.shape))
    return movement.compared(node, input1, input2)


_FORMS: dict[Op, Callable[..., Fixed | Value]] = {
    ops.abs: lambda input1: fixed_math.absolute(input1),
    ops.add: lambda input1, input2, peak: fixed_math.add(input1, input2, peak),
    ops.argmax: lambda input, axis: reductions.argmax(uniform(input).value, axis),
    ops.cast: _cast,
    ops.ceil: lambda input1: fixed_math.ceil(input1),
    ops.clamp: lambda input, min_val, max_val, peak: movement.clamp(input, min_val, max_val, peak),
    ops.concat: lambda input1, axis, peak: movement.concat(input1, axis, peak),
    ops.cos: lambda input1: interpolated.cos(input1),
    ops.equal: _compared,
    ops.erf: lambda input: interpolated.erf(input),
    ops.exp: lambda input1, peak: interpolated.exp(input1, peak),
    ops.floor: lambda input1: fixed_math.floor(input1),
    ops.gather: lambda values, indices: movement.gather(values, indices),
    ops.greater: _compared,
    ops.greater_equal: _compared,
    ops.log: lambda input1: interpolated.log(input1),
    ops.maximum: lambda input1, input2, peak: movement.greater_of(input1, input2, peak),
    ops.minimum: lambda input1, input2, peak: movement.lesser_of(input1, input2, peak),
    ops.mul: lambda input1, input2, peak: fixed_math.multiply(input1, input2, peak),
    ops.negate: lambda input1: fixed_math.negate(input1),
    ops.pad: lambda input1, padding, pad_const, peak: movement.pad(
        input1, padding, pad_const, peak
    ),
    ops.pow: lambda input1, input2, peak: interpolated.power(input1, input2, peak),
    ops.reciprocal: lambda node, input1, peak: _power(node, input1, -1, peak),
    ops.reduce_max: _extreme,
    ops.reduce_min: _extreme,
    ops.reduce_sum: lambda input, axis, peak: fixed_math.total(input, axis, peak),
    ops.rsqrt: lambda node, input1, peak: _power(node, input1, -0.5, peak),
    ops.scatter: lambda values_in, indices, input, peak: movement.scatter(
        values_in, indices, input, peak
    ),
    ops.select: lambda input1, input2, input3, peak: movement.select(input1, input2, input3, peak),
    ops.sigmoid: lambda input: interpolated.sigmoid(input),
    ops.sin: lambda input1: interpolated.sin(input1),
    ops.sub: _subtract,
    ops.tanh: lambda input: interpolated.tanh(input),
}
FORMS = {op: ByName(form) for op, form in _FORMS.items()}
