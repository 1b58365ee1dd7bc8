"""From floats to quantized integers, and back.

A scale or a zero point is one number, or an array that broadcasts against the tensor.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from tosaspv import ops
from tosaspv.decompose.quantized.encoding import beside, every_element
from tosaspv.decompose.quantized.lookups import gathered
from tosaspv.ir import Array, DType, NanMode, Value
from tosaspv.support.limits import MAX_GATHERED_INDICES

_SEARCHED_FLOATS = 3
"""How many floats either side of `(n + 1/2) * scale` may hold the step from n to n + 1."""


def dequantize(x: Value, scale: ArrayLike, zero_point: ArrayLike = 0) -> Value:
    """`(x - zero_point) * scale`, as f32."""
    real = ops.cast(x, DType.FP32)
    if np.any(zero_point):
        real = ops.sub(real, beside(real, zero_point))
    return ops.mul(real, beside(real, scale))


def quantize_nearly(x: Value, scale: ArrayLike, zero_point: ArrayLike, dtype: DType) -> Value:
    """`x / scale + zero_point`, rounded and saturated. Near a half it may round either way."""
    return ops.cast(_scaled(_as_f32(x), scale, zero_point), dtype)


def quantize(
    x: Value,
    scale: ArrayLike,
    zero_point: ArrayLike,
    dtype: DType,
    rounded: Callable[[Array], Array] = np.rint,
) -> Value:
    """`rounded(x / scale) + zero_point` as i8 or i16, saturated, for a division in f32.

    TOSA cannot divide, and a product with the reciprocal rounds some elements the other way. So
    the product only picks two neighbouring results, and a comparison with the float at which the
    division steps from one to the other chooses. NaN gives the least result.
    """
    x = _as_f32(x)
    scales, zero_points = np.broadcast_arrays(np.asarray(scale, np.float32), zero_point)
    low, high = dtype.range
    if scales.size * (high - low) > MAX_GATHERED_INDICES:
        return quantize_nearly(x, scale, zero_point, dtype)
    above = every_element(dtype)[1:] - zero_points[..., None]
    steps = _steps(above, scales[..., None], rounded)
    near = _scaled(x, scales, zero_points - low - 0.5)
    lower = ops.cast(ops.clamp(near, 0, high - low - 1, NanMode.IGNORE), DType.INT32)
    place = lower
    if scales.size > 1:
        rows = np.arange(scales.size).reshape(scales.shape)
        place = ops.add(lower, beside(lower, rows * (high - low)))
    has_stepped = ops.greater_equal(x, gathered(steps, place, DType.FP32))
    offset = ops.select(has_stepped, beside(lower, low + 1), beside(lower, low))
    return ops.cast(ops.add(lower, offset), dtype)


def _steps(whole: Array, scale: Array, rounded: Callable[[Array], Array]) -> Array:
    """The least float whose quotient by `scale` rounds to each whole number."""
    with np.errstate(all="ignore"):
        steps = ((whole - 0.5) * scale).astype(np.float32)
        for _ in range(_SEARCHED_FLOATS):
            steps = np.nextafter(steps, np.float32(-np.inf))
        for _ in range(2 * _SEARCHED_FLOATS):
            is_short = rounded(steps / scale) < whole
            steps = np.where(is_short, np.nextafter(steps, np.float32(np.inf)), steps)
    return np.asarray(steps)


def _scaled(x: Value, scale: ArrayLike, offset: ArrayLike) -> Value:
    product = ops.mul(x, beside(x, 1 / np.asarray(scale, np.float64)))
    return ops.add(product, beside(x, offset)) if np.any(offset) else product


def _as_f32(x: Value) -> Value:
    return x if x.dtype is DType.FP32 else ops.cast(x, DType.FP32)
