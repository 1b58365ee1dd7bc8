"""A factored filter over time, of i8 activations and a memory of i8 or i16."""

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.litert.unary_kernels import ratio_in_f32, rescaled
from tosaspv.decompose.math import products
from tosaspv.decompose.quantized.scaling import centred
from tosaspv.ir import Value
from tosaspv.ops.quantized_types import Encoding, Quantized


def svdf(
    x: Quantized,
    weight: Quantized,
    taps: Quantized,
    bias: Value | None,
    memory: Quantized,
    rank: int,
    result: Encoding,
) -> tuple[Value, Value]:
    """The result and the new memory. `weight` gives the features that `taps` filter."""
    sums = products.linear(x.value, weight.value, None, x.zero_point)
    features = rescaled(
        sums, ratio_in_f32([x.scale, weight.scale], [memory.scale]), memory.encoding
    )
    kept = products.remembered(memory.value, features)
    terms = products.filter_terms(centred(kept, memory.zero_point), centred(taps.value), rank)
    if bias is not None:
        biases = shapes.broadcast_to(shapes.unsqueeze(bias, 1), (*terms.shape[:2], 1))
        terms = shapes.concatenate([terms, biases], 2)
    sums = shapes.squeeze(_wrapping_sum(terms, 2), 2)
    return rescaled(sums, ratio_in_f32([memory.scale, taps.scale], [result.scale]), result), kept


def _wrapping_sum(x: Value, axis: int) -> Value:
    """Products of i16 soon pass 32 bits. LiteRT's sum then wraps, which REDUCE_SUM must not."""
    low = ops.reduce_sum(ops.bitwise_and(x, 2**16 - 1), axis)
    high = ops.reduce_sum(ops.arithmetic_right_shift(x, 16), axis)
    high = ops.add(high, ops.arithmetic_right_shift(low, 16))
    return ops.bitwise_or(ops.logical_left_shift(high, 16), ops.bitwise_and(low, 2**16 - 1))
