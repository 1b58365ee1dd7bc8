"""Sums and products of quantized tensors of i8 or i16, which have one rank and broadcast."""

from collections.abc import Callable

from tosaspv import ops
from tosaspv.decompose.quantized.scaling import centred, rescale
from tosaspv.ir import DType, RoundingMode, Value
from tosaspv.ops.quantized_types import Encoding, Quantized

_SINGLE = RoundingMode.SINGLE_ROUND


def requantize(x: Quantized, result: Encoding, rounding: RoundingMode = _SINGLE) -> Value:
    """The same real numbers in another encoding."""
    if x.encoding == result:
        return x.value
    scale = x.scale / result.scale
    return rescale(x.value, scale, result.dtype, x.zero_point, result.zero_point, rounding=rounding)


def add(a: Quantized, b: Quantized, result: Encoding, rounding: RoundingMode = _SINGLE) -> Value:
    return _on_one_scale(ops.add, a, b, result, rounding)


def subtract(
    a: Quantized, b: Quantized, result: Encoding, rounding: RoundingMode = _SINGLE
) -> Value:
    return _on_one_scale(ops.sub, a, b, result, rounding)


def multiply(
    a: Quantized, b: Quantized, result: Encoding, rounding: RoundingMode = _SINGLE
) -> Value:
    product = ops.mul(centred(a.value, a.zero_point), centred(b.value, b.zero_point))
    # Past this, every product but 0 saturates. Training can leave a result with such a scale.
    scale = min(a.scale * b.scale / result.scale, 2.0 ** (result.dtype.bits + 1))
    bound = magnitude(a) * magnitude(b)
    return rescale(
        product, scale, result.dtype, 0, result.zero_point, rounding=rounding, bound=bound
    )


def magnitude(x: Quantized) -> int:
    """The furthest that an element can be from the zero point."""
    low, high = x.encoding.steps
    return max(high, -low)


def enlarged(x: Quantized, bits: int, scale: float, rounding: RoundingMode = _SINGLE) -> Value:
    """`(x - zero_point) * 2**bits * scale` as i32.

    DOUBLE_ROUND rounds a product with `scale` itself twice, so there the bits are added first.
    """
    if rounding is _SINGLE or scale >= 0.5:
        return rescale(x.value, scale * 2**bits, DType.INT32, x.zero_point)
    if x.value.dtype is DType.INT8:
        shifted = rescale(x.value, 2**bits, DType.INT32, x.zero_point)
    else:
        wide = centred(x.value, x.zero_point)
        shifted = ops.logical_left_shift(wide, bits)
    return rescale(shifted, scale, DType.INT32, rounding=rounding)


def _on_one_scale(
    combine: Callable[[Value, Value], Value],
    a: Quantized,
    b: Quantized,
    result: Encoding,
    rounding: RoundingMode,
) -> Value:
    """Both operands get as many fraction bits as leave room for their sum in i32."""
    is_narrow = a.value.dtype is b.value.dtype is DType.INT8
    bits = 20 if is_narrow else 14 if a.zero_point or b.zero_point else 15
    common = 2 * max(a.scale, b.scale)
    total = combine(*(enlarged(x, bits, x.scale / common, rounding) for x in (a, b)))
    scale = common / (2**bits * result.scale)
    return rescale(total, scale, result.dtype, 0, result.zero_point, rounding=rounding)
