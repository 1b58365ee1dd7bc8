"""Resizing images [N, H, W, C]: which pixels LiteRT takes, and how it blends integers."""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.litert.soft_floats import SoftFloat
from tosaspv.decompose.nn import resizing
from tosaspv.decompose.operands import along, demand_table
from tosaspv.decompose.quantized.encoding import beside, round_away
from tosaspv.decompose.quantized.scaling import centred, rescale
from tosaspv.ir import Array, DType, GraphError, ResizeMode, Value
from tosaspv.ops.target import LEVELS

_FRACTION_BITS = 10
_ONE = 2**_FRACTION_BITS
_EXACT_IN_F32 = 2**15
"""Blends of bytes, plus a half, are exact in f32 if the weights have no larger denominator."""


class Grid(NamedTuple):
    """Where the pixels of a result lie along one axis of the source."""

    axis: int
    source: int
    size: int
    aligns_corners: bool
    has_half_pixels: bool

    @property
    def spans(self) -> tuple[int, int]:
        """Equal lengths in the source and in the result."""
        less = int(self.aligns_corners and self.size > 1)
        return self.source - less, self.size - less

    def scaled_in_f32(self) -> Array:
        demand_table(self.size)
        centres = np.arange(self.size, dtype=np.float32) + np.float32(self.has_half_pixels / 2)
        return np.asarray(centres * (np.float32(self.spans[0]) / np.float32(self.spans[1])))


class _Line(NamedTuple):
    """Pixel `n` of the result lies at `start + n * step` in the source."""

    start: Fraction
    step: Fraction

    @property
    def denominator(self) -> int:
        return math.lcm(self.start.denominator, self.step.denominator)

    def places(self, count: int) -> Array:
        demand_table(count)
        start, step = (int(number * self.denominator) for number in self)
        return np.asarray((start + step * np.arange(count)) / self.denominator)


def nearest(x: Value, grids: Sequence[Grid]) -> Value:
    """LiteRT finds the pixels in f32, which at a boundary can differ from exact arithmetic."""
    choose = round_away if grids[0].aligns_corners else np.floor
    return resizing.nearest(x, {grid.axis: choose(grid.scaled_in_f32()) for grid in grids})


def bilinear(x: Value, grids: Sequence[Grid]) -> Value:
    """Of signed integers, at places with ten fraction bits. Halves round away from zero."""
    lines = []
    for grid in grids:
        step = (_ONE * grid.spans[0] + grid.spans[1] // 2) // grid.spans[1]
        start = (step // 2 - _ONE // 2) * grid.has_half_pixels
        lines.append(_Line(Fraction(start, _ONE), Fraction(step, _ONE)))
    fits = _weight_of(lines) << x.dtype.bits <= 2**30
    if fits and (sums := _resized(x, grids, lines)):
        sums = rescale(sums, 1, DType.INT32) if sums.dtype is DType.INT48 else sums
        past_halves = 1 + 2**-30
        return rescale(sums, past_halves / _weight_of(lines), x.dtype, bound=0)

    def blended(image: Value, grid: Grid, line: _Line) -> Value:
        (before, after), share = _neighbours(image, grid, line.places(grid.size))
        terms = (before, _ONE - share * _ONE), (after, share * _ONE)
        return ops.add(*(ops.mul(centred(t), beside(t, w, DType.INT32)) for t, w in terms))

    # The whole sum takes 36 bits, so the columns are blended in a high and a low part.
    rows = blended(x, grids[0], lines[0])
    high = blended(ops.arithmetic_right_shift(rows, _FRACTION_BITS), grids[1], lines[1])
    low = blended(ops.bitwise_and(rows, _ONE - 1), grids[1], lines[1])
    coarse = ops.add(high, ops.arithmetic_right_shift(low, _FRACTION_BITS))
    low = ops.add(low, ops.arithmetic_right_shift(coarse, 31))  # So a negative half rounds down.
    coarse = ops.add(high, ops.arithmetic_right_shift(low, _FRACTION_BITS))
    return ops.cast(ops.arithmetic_right_shift(coarse, _FRACTION_BITS, round=True), x.dtype)


def bilinear_of_unsigned(x: Value, grids: Sequence[Grid]) -> Value:
    """Of i8 that were unsigned. LiteRT blends those in f32, adds a half, and truncates."""
    steps = [Fraction(*grid.spans) for grid in grids]
    pairs = zip(steps, grids, strict=True)
    lines = [_Line((step - 1) * grid.has_half_pixels / 2, step) for step, grid in pairs]
    weight = _weight_of(lines)
    is_exact = _EXACT_IN_F32 % weight == 0
    if is_exact and (sums := _resized(x, grids, lines)):
        return rescale(sums, 1 / weight, x.dtype, bound=0)

    down, across = (g.scaled_in_f32() - np.float32(g.has_half_pixels / 2) for g in grids)
    rows, row_share = _neighbours(x, grids[0], down)
    corners, shares = zip(*(_neighbours(row, grids[1], across) for row in rows), strict=True)
    total = None
    for column, row in itertools.product(range(2), repeat=2):
        weights = (1 - row_share, row_share)[row], (1 - shares[0], shares[0])[column]
        pixels = SoftFloat.of(centred(corners[row][column], -128))
        term = pixels.times(np.abs(weights[0])).times(np.abs(weights[1]))
        total = total.plus(term, np.sign(weights[0]) * np.sign(weights[1])) if total else term
    assert total
    half = SoftFloat(*(beside(x, number, DType.INT32) for number in (2**23, -24)))
    return ops.cast(ops.sub(total.plus(half).truncated(), 128), x.dtype)


def _neighbours(x: Value, grid: Grid, places: Array) -> tuple[list[Value], Array]:
    """The pixels before and after each place, and the share of the second."""
    before, after = (np.clip(end(places), 0, grid.source - 1) for end in (np.floor, np.ceil))
    pixels = [shapes.picked(x, grid.axis, side.astype(int)) for side in (before, after)]
    return pixels, (places - before).reshape(along(grid.axis, x.rank))


def _weight_of(lines: Sequence[_Line]) -> int:
    """By how much a bilinear RESIZE of integers scales its result."""
    return math.prod(line.denominator for line in lines)


def _resized(x: Value, grids: Sequence[Grid], lines: Sequence[_Line]) -> Value | None:
    """One RESIZE, or None if its rules do not allow these lines."""
    scale, offset, border = [], [], []
    for grid, line in zip(grids, lines, strict=True):
        start, step = (int(number * line.denominator) for number in line)
        if line.step * LEVELS["8K"].max_scale < 1:
            return None
        scale += [line.denominator, step]
        offset.append(start)
        border.append(start + step * (grid.size - 1) - line.denominator * (grid.source - 1))
    try:
        return ops.resize(x, scale, offset, border, ResizeMode.BILINEAR)
    except GraphError:
        return None
