"""The layers: operators that take only 8 bits, or 16 with EXT-INT16.

They are linear. So where i16 is not allowed, its two bytes go through separately, and the results
are added. The product of two low bytes counts too: beside an outlier, an ordinary element has
nothing in its high byte.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from tosaspv import ops
from tosaspv.decompose.quantized import scaling
from tosaspv.decompose.quantized.encoding import beside
from tosaspv.ir import Array, DType, Ints, Node, ResizeMode, Value
from tosaspv.ops.conditions import shape_values
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.quantized_types import Encoding
from tosaspv.passes.quantize.integer.fixed import Fixed, constant, encoded, scale_for
from tosaspv.passes.quantize.integer.fixed_math import add, multiply
from tosaspv.passes.quantize.weight_rounding import Filter, Weights, row_scales


def _bytes_of(x: Fixed) -> list[Fixed]:
    """Parts of i8 that add up to `x`, the high one first.

    In the top 128 steps of i16 the high byte saturates, and the sum is 256 steps short.
    """
    if x.value.dtype is DType.INT8:
        return [x]
    high = encoded(x, Encoding(np.asarray(x.scale * 256), dtype=DType.INT8))
    return [
        high,
        Fixed.in_encoding(
            ops.cast(x.value, DType.INT8), Encoding(x.scale, dtype=DType.INT8), x.peak
        ),
    ]


def _added(parts: Sequence[Fixed], peak: float) -> Fixed:
    return functools.reduce(lambda a, b: add(a, b, peak), parts)


def _product(node: Node, x: Fixed, weight: Value, weight_zero: int, bias: Array) -> Value:
    """As i32, or as i48 for an operand of i16. A MATMUL has no bias."""
    sums: Value
    if node.op is ops.matmul:
        sums = ops.matmul(x.value, weight, x.zero_point, weight_zero)
    else:
        dtype = DType.INT32 if x.value.dtype is DType.INT8 else DType.INT48
        operands = x.value, weight, ops.const(bias, dtype), x.zero_point, weight_zero
        sums = operator_of(node)(*operands, **{**node.attributes, "acc_type": dtype})
    return sums


def _in_i32(sums: Value, scale: Array, low: Array, high: Array, peak: float) -> Fixed:
    if sums.dtype is DType.INT32:
        return Fixed.of(sums, scale, low, high, peak)
    bits = max(0, int(np.maximum(-low, high).max()).bit_length() - 29)
    value = scaling.rescale(sums, 2.0**-bits, DType.INT32)
    return Fixed.of(value, scale * 2**bits, low >> bits, (high >> bits) + 1, peak)


def filtered(
    node: Node, x: Fixed, filter: Filter, weights: Sequence[Weights], has_i16: bool, peak: float
) -> Fixed:
    """A convolution or MATMUL with constant weights."""
    parts = [x] if has_i16 and node.op is not ops.matmul else _bytes_of(x)
    terms = []
    for (i, part), (elements, scale, bias) in itertools.product(enumerate(parts), weights):
        is_high_byte = i == 0 and part.value.dtype is DType.INT8
        scale = scale.reshape(-1) / (1 if is_high_byte else 256)
        steps = np.rint(bias / scale).astype(np.int64) * (i == 0)
        sums = _product(node, part, ops.const(elements), 0, steps)
        if node.op is ops.matmul and steps.any():
            sums = ops.add(sums, beside(sums, steps))
        low, high = _bounds(part, elements, filter.summed_axes)
        # A driver may add the bias first or last.
        low, high = low + np.minimum(steps, 0), high + np.maximum(steps, 0)
        terms.append(_in_i32(sums, scale, low, high, peak))
    return _added(terms, peak)


def _bounds(x: Fixed, elements: Array, axes: Ints) -> tuple[Array, Array]:
    """Of each channel's sum, and of every part of it."""
    positive = np.maximum(elements, 0).sum(axes, np.int64).reshape(-1)
    negative = np.minimum(elements, 0).sum(axes, np.int64).reshape(-1)
    low, high = min(int(x.low.min()), 0), max(int(x.high.max()), 0)
    return low * positive + high * negative, high * positive + low * negative


def multiplied(node: Node, a: Fixed, b: Fixed, has_i16: bool, peak: float) -> Fixed:
    """A convolution or MATMUL of two activations, which has at most `MOST_TERMS` terms."""
    is_matmul = node.op is ops.matmul
    count = a.value.shape[2] if is_matmul else b.value.type.size // node.output.shape[-1]
    is_whole = has_i16 and is_matmul and a.value.dtype is b.value.dtype
    left, right = ([a], [b]) if is_whole else (_bytes_of(a), _bytes_of(b))
    terms = []
    for x, y in itertools.product(left, right):
        sums = _product(node, x, y.value, y.zero_point, np.zeros(1))
        most = np.array(count * x.magnitude * y.magnitude)
        terms.append(_in_i32(sums, x.scale * y.scale, -most, most, peak))
    return _added(terms, peak)


def max_pooled(node: Node, x: Fixed) -> Fixed:
    return x.holding(ops.max_pool2d(x.value, **node.attributes))


def resized(node: Node, x: Fixed, peak: float) -> Fixed:
    _, scale, offset, border = node.inputs
    terms = []
    for part in _bytes_of(x):
        value = ops.resize(part.value, scale, offset, border, node.attributes["mode"])
        if node.attributes["mode"] is ResizeMode.NEAREST_NEIGHBOR:
            terms.append(part.holding(value))
            continue
        gain = int(np.prod(shape_values(scale)[::2]))
        value = scaling.centred(value, part.zero_point * gain)
        terms.append(Fixed.of(value, part.scale / gain, part.low * gain, part.high * gain, peak))
    return _added(terms, peak)


def embedded(table: Array, indices: Value, dtype: DType, peak: float) -> Fixed:
    """Rows of a constant that is stored as `dtype`, with a scale for each row."""
    scales = row_scales(table, dtype)
    elements = ops.const(np.rint(table / scales).astype(dtype.numpy))
    rows = Fixed.of(ops.gather(elements, indices), 1, -dtype.range[1], dtype.range[1], peak)
    greatest = float(scales.max())
    factors = constant(scales, scale_for(greatest, greatest))
    return multiply(rows, factors.holding(ops.gather(factors.value, indices)), peak)
