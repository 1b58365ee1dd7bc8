"""Quantizing a tensor from its integer form, with no floats where that can be."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, logic
from tosaspv.decompose.quantized import real_values
from tosaspv.decompose.quantized.forms import Scaled, Tabulated, table_of
from tosaspv.decompose.quantized.lookups import looked_up
from tosaspv.decompose.quantized.scaling import centred, limited, rescale
from tosaspv.ir import Array, DType, Value
from tosaspv.ops.quantized_types import Encoding

_GREATEST_RATIO = 2.0**20
_NEGLIGIBLE_STEPS = 0.125
"""How much of a result's step may be lost by rounding a float bias to a step of the sums."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Grid(Encoding):
    """The integers from `low` to `high` that reals are rounded to, as they are stored.

    The scale and the zero point are arrays.
    """

    low: int
    high: int

    def elements(self, reals: Array) -> Array:
        """As int64. NaN counts as minus infinity, as it does in `real_values.quantize`."""
        return self.nearest(np.fmax(reals.astype(np.float32), -np.inf), self.low, self.high)


def quantized(
    reals: Value, form: Scaled | Tabulated | None, element: DTypeLike, grid: Grid
) -> Value:
    """`reals`, whose source holds them as `element`, on the grid. A form spares the floats."""
    if form and (integers := from_form(form, element, grid)):
        return integers
    integers = real_values.quantize(reals, grid.scale, grid.zero_point, grid.dtype)
    return limited(integers, grid.low, grid.high)


def from_form(form: Scaled | Tabulated, element: DTypeLike, grid: Grid) -> Value | None:
    """None if it takes floats."""
    if grid.scale.size > 1 or grid.zero_point.size > 1:
        return None
    if table := table_of(form, element):
        entries = grid.elements(table.reals).reshape(-1)
        low, high = entries[0], entries[-1]
        if grid.dtype is DType.INT8 and (entries == np.arange(-128, 128).clip(low, high)).all():
            return limited(table.integers, low, high)
        return looked_up(table.integers, entries, grid.dtype)
    assert isinstance(form, Scaled)
    integers = _rescaled(form, grid.scale.item(), grid.zero_point.item(), grid.dtype)
    ends = grid.elements(np.array([form.low, form.high])).reshape(-1)
    return integers and limited(integers, *ends)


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
    """Frameworks round a half to even and RESCALE rounds it up. A plain shift has many halves.

    One less changes only the rounding of a half, so it is taken where the whole part is even.
    """
    places = ops.const(shifts if shifts.size > 1 else shifts[0], DType.INT32)
    is_odd = logic.bitwise_and(logic.shift_right(x, places), 1)
    return arithmetic.add(x, arithmetic.subtract(is_odd, 1))
