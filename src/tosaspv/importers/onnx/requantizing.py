"""Quantizing a tensor from its integer form, with no floats."""

from collections.abc import Callable

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, logic
from tosaspv.decompose.quantized.lookups import looked_up
from tosaspv.decompose.quantized.scaling import centred, limited, rescale
from tosaspv.importers.onnx.integer_forms import tabulated
from tosaspv.importers.onnx.onnx_types import Element, storage_of
from tosaspv.importers.onnx.tensors import OnnxTensor, Scaled
from tosaspv.ir import Array, DType, Value

_GREATEST_RATIO = 2.0**20
_NEGLIGIBLE_STEPS = 0.125
"""How much of a result's step may be lost by rounding a float bias to a step of the sums."""


def requantized(
    x: OnnxTensor,
    scale: float,
    zero_point: int,
    element: Element,
    of_reals: Callable[[Array], Array],
) -> Value | None:
    """The stored integers, or None if it takes floats. `of_reals` quantizes in numpy."""
    dtype, offset = storage_of(element)

    def stored(reals: Array) -> Array:
        return np.asarray(of_reals(reals).reshape(-1).astype(np.int64) - offset)

    if table := tabulated(x):
        entries = stored(table.reals)
        low, high = entries[0], entries[-1]
        if dtype is DType.INT8 and (entries == np.arange(-128, 128).clip(low, high)).all():
            return limited(table.integers, low, high)
        return looked_up(table.integers, entries, dtype)
    assert x.scaled is not None
    integers = _rescaled(x.scaled, scale, zero_point - offset, dtype)
    return integers and limited(integers, *stored(np.array([x.scaled.low, x.scaled.high])))


def _rescaled(x: Scaled, scale: float, zero_point: int, dtype: DType) -> Value | None:
    ratio = x.scale / scale
    varying = [axis for axis, size in enumerate(ratio.shape) if size > 1]
    own_zero_point = round(x.zero_point.flat[0])
    is_close = (np.abs(x.zero_point - own_zero_point) * ratio <= _NEGLIGIBLE_STEPS).all()
    if len(varying) > 1 or ratio.max() > _GREATEST_RATIO or not is_close:
        return None
    integers = x.integers
    if (ratio == 1).all() and (integers.dtype, own_zero_point) == (dtype, zero_point):
        return integers
    if varying:
        integers = shapes.move_axis(integers, varying[0], -1)
    ratios = ratio.reshape(-1)
    fractions, exponents = np.frexp(ratios)
    if (fractions == 0.5).all() and -30 <= exponents.min() <= exponents.max() <= 0:
        integers = _with_halves_to_even(centred(integers, own_zero_point), 1 - exponents)
        own_zero_point = 0
    result = rescale(integers, ratios, dtype, own_zero_point, zero_point)
    return shapes.move_axis(result, -1, varying[0]) if varying else result


def _with_halves_to_even(x: Value, shifts: Array) -> Value:
    """ONNX rounds a half to even and RESCALE rounds it up. Halves are common in a plain shift.

    One less changes only the rounding of a half, so it is taken where the whole part is even.
    """
    places = ops.const(shifts if shifts.size > 1 else shifts[0], DType.INT32)
    is_odd = logic.bitwise_and(logic.shift_right(x, places), 1)
    return arithmetic.add(x, arithmetic.subtract(is_odd, 1))
