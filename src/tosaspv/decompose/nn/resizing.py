"""Resizing any axes: by RESIZE where it samples the same places, and otherwise by tables."""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, logic, reductions
from tosaspv.decompose.math.casts import cast, widened
from tosaspv.decompose.operands import demand, demand_table, has_row, vector
from tosaspv.ir import Array, DType, GraphError, ResizeMode, Value
from tosaspv.ops.checker import faults_of

_TIE = 1e-6
"""ONNX Runtime takes a place this near to a half for a half."""
_ROUNDINGS: Mapping[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda places: np.ceil(places.astype(np.float64) - 0.5 - _TIE),
    "round_prefer_ceil": lambda places: np.floor(places.astype(np.float64) + 0.5 + _TIE),
}
_RADII = {"nearest": 0, "linear": 1, "cubic": 2}
_MOST_DENOMINATOR = 2048
_NO_WEIGHT = 1e-7
"""A smaller weight is only the rounding of a place, and must not let a NaN through."""


class _Axis(NamedTuple):
    size: int
    length: int
    scale: float
    region: tuple[float, float]

    def sources(self, coordinates: str, precision: type) -> Array:
        """Where each element of the result lies in the input, by ONNX's name for the convention."""
        steps: Array = np.arange(self.length).astype(precision)
        stretched, last = self.scale * self.size, self.size - 1
        centred = (steps + 0.5) / self.scale - 0.5
        start, end = self.region if coordinates == "tf_crop_and_resize" else (0, 1)
        if self.length > 1:
            spanning = start * last + steps * (end - start) * last / (stretched - 1)
        else:
            spanning = steps + (start + end) * last / 2 * (coordinates == "tf_crop_and_resize")
        conventions: dict[str, Array] = {
            "half_pixel": centred,
            "half_pixel_symmetric": centred + self.size / 2 * (1 - self.length / stretched),
            "pytorch_half_pixel": centred if self.length > 1 else steps,
            "asymmetric": steps / self.scale,
            "tf_half_pixel_for_nn": (steps + 0.5) / self.scale,
            "align_corners": spanning,
            "tf_crop_and_resize": spanning,
        }
        _demand_choice("coordinates", coordinates, conventions)
        return conventions[coordinates]


def _demand_choice(name: str, given: str, choices: Mapping[str, object]) -> None:
    demand(given in choices, "value", f"{name} must be one of {', '.join(choices)}", given=given)


def resize(
    x: Value,
    sizes: Sequence[int],
    mode: str = "nearest",
    coordinates: str = "half_pixel",
    scales: Sequence[float] | None = None,
    rounding: str = "round_prefer_floor",
    cubic_coefficient: float = -0.75,
    exclude_outside: bool = False,
    antialias: bool = False,
    regions: Sequence[tuple[float, float]] | None = None,
    outside: float = 0,
) -> Value:
    """ONNX's Resize, with an entry for every axis. Interpolated integers round to even."""
    _demand_choice("the mode", mode, _RADII)
    _demand_choice("the rounding", rounding, _ROUNDINGS)
    scales = scales or [count / size for count, size in zip(sizes, x.shape, strict=False)]
    regions = regions or [(0, 1)] * x.rank
    fits = len(sizes) == len(scales) == len(regions) == x.rank and min(*sizes, *scales) > 0
    statement = "each axis must have a positive size and scale"
    demand(fits, "length", statement, input=x.type, sizes=tuple(sizes), scales=tuple(scales))
    demand_table(max(sizes))
    axes = map(_Axis, x.shape, sizes, map(float, scales), regions)
    changed = {n: a for n, a in enumerate(axes) if a != (a.size, a.size, 1, (0, 1))}
    # With the channels last, the transposes cancel those of the convolutions on either side.
    is_moved = x.rank == 4 and min(changed, default=0) >= 2
    if is_moved:
        x, changed = shapes.channels_last(x), {n - 1: axis for n, axis in changed.items()}
    exact = {n: axis.sources(coordinates, np.float64) for n, axis in changed.items()}
    if mode == "nearest":
        # Frameworks work in f32, which decides the ties.
        rounded = _ROUNDINGS[rounding]
        y = nearest(x, {n: rounded(a.sources(coordinates, np.float32)) for n, a in changed.items()})
    else:
        stretches = {n: max(1 / a.scale, 1) if antialias else 1 for n, a in changed.items()}
        kernel = _Kernel(_RADII[mode], cubic_coefficient, exclude_outside)
        y = _interpolated(x if x.dtype.is_float else cast(x, DType.FP32), exact, stretches, kernel)
        y = y if y.dtype is x.dtype else ops.cast(y, x.dtype)
    if coordinates == "tf_crop_and_resize":
        for n, sources in exact.items():
            is_inside = (sources >= 0) & (sources <= changed[n].size - 1)
            y = logic.where(vector(is_inside, DType.BOOL, n, y.rank), y, outside)
    return shapes.channels_first(y) if is_moved else y


def nearest(x: Value, places: Mapping[int, Array]) -> Value:
    """Along each axis, the elements at evenly spaced places that were rounded to whole numbers."""
    kept = {n: np.clip(each, 0, x.shape[n] - 1).astype(np.int64) for n, each in places.items()}
    samplings = {n: _nearest_sampling(each, x.shape[n]) for n, each in kept.items()}
    if (resized := _by_operator(x, samplings, ResizeMode.NEAREST_NEIGHBOR)) is not None:
        return resized
    for axis, each in kept.items():
        x = shapes.picked(x, axis, each)
    return x


class _Sampling(NamedTuple):
    """RESIZE along one axis: element `n` of `length` lies at `(n * down + offset) / up`."""

    length: int
    up: int = 1
    down: int = 1
    offset: int = 0

    def steps(self) -> Array:
        """Where each element lies, in units of `1 / up`."""
        return np.arange(self.length) * self.down + self.offset

    def border(self, size: int) -> int:
        return (self.length - 1) * self.down + self.offset - (size - 1) * self.up


def _nearest_sampling(places: Array, size: int) -> _Sampling | None:
    count = len(places)
    for step in (Fraction(size, count), Fraction(size - 1, max(count - 1, 1))):
        up, down = 2 * step.denominator, 2 * step.numerator
        # RESIZE rounds a half up. Each place bounds the offset, but for those that are clipped.
        least = places * up - up // 2 - np.arange(count) * down
        lowest = least[places > 0].max(initial=-up)
        if down and lowest < (least + up)[places < size - 1].min(initial=lowest + 1):
            return _Sampling(count, up, down, int(lowest))
    return None


def _linear_sampling(sources: Array) -> _Sampling | None:
    step = sources[1] - sources[0] if len(sources) > 1 else 1
    first, step = (Fraction(n).limit_denominator(_MOST_DENOMINATOR) for n in (sources[0], step))
    up = math.lcm(first.denominator, step.denominator)
    sampling = _Sampling(len(sources), up, int(step * up), int(first * up))
    return sampling if np.allclose(sampling.steps() / up, sources, rtol=1e-7, atol=1e-7) else None


def _by_operator(
    x: Value, samplings: Mapping[int, _Sampling | None], mode: ResizeMode
) -> Value | None:
    """One RESIZE for each two neighbouring axes, or None if TOSA allows no such thing."""
    waiting = {axis: sampling for axis, sampling in samplings.items() if sampling}
    if len(waiting) < len(samplings) or not has_row(ops.resize, input=x.dtype):
        return None
    while waiting:
        axis = min(waiting)
        pair = [waiting.pop(each) for each in (axis, axis + 1) if each in waiting]
        before, after = x.shape[:axis], x.shape[axis + len(pair) :]
        height, width = (*x.shape[axis : axis + len(pair)], 1)[:2]
        rows, columns = (*pair, _Sampling(1))[:2]
        image = shapes.reshape(x, (math.prod(before), height, width, math.prod(after)))
        scale = (rows.up, rows.down, columns.up, columns.down)
        border = (rows.border(height), columns.border(width))
        try:
            image = ops.resize(image, scale, (rows.offset, columns.offset), border, mode)
        except GraphError:
            return None
        if image.producer and faults_of(image.producer):
            return None
        x = shapes.reshape(image, (*before, *(each.length for each in pair), *after))
    return x


def _bilinear(x: Value, sources: Mapping[int, Array]) -> Value | None:
    """By RESIZE, if TOSA allows it.

    At a place that falls on an element, RESIZE adds 0 times the next, which may be NaN. So an axis
    that has such places is resized alone, and they take the nearest element.
    """
    samplings = {axis: _linear_sampling(each) for axis, each in sources.items()}
    for axis, sampling in [*samplings.items()]:
        if sampling is None:
            return None
        places, past = np.divmod(sampling.steps(), sampling.up)
        has_idle_tap = (past == 0) & (places >= 0) & (places < x.shape[axis] - 1)
        if has_idle_tap.any():
            alone = {axis: samplings.pop(axis)}
            blends = _by_operator(x, alone, ResizeMode.BILINEAR)
            copies = _by_operator(x, alone, ResizeMode.NEAREST_NEIGHBOR)
            if blends is None or copies is None:
                return None
            x = logic.where(vector(past == 0, DType.BOOL, axis, x.rank), copies, blends)
    return _by_operator(x, samplings, ResizeMode.BILINEAR)


class _Kernel(NamedTuple):
    radius: int
    cubic_coefficient: float
    excludes_outside: bool

    def weights(self, distances: Array) -> Array:
        d, a = np.abs(distances), self.cubic_coefficient
        if self.radius == 1:
            return np.asarray(np.maximum(1 - d, 0))
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
        return np.select([d <= 1, d < 2], [near, far])


def _interpolated(
    x: Value, sources: Mapping[int, Array], stretches: Mapping[int, float], kernel: _Kernel
) -> Value:
    is_bilinear = kernel.radius == 1 and all(stretch == 1 for stretch in stretches.values())
    if is_bilinear and (resized := _bilinear(x, sources)) is not None:
        return resized
    y = widened(x)
    for axis, each in sources.items():
        reach = math.ceil(kernel.radius * stretches[axis])
        demand_table(2 * reach * len(each))
        taps = np.add.outer(np.floor(each), np.arange(1 - reach, 1 + reach))
        weights = kernel.weights((taps - each[:, None]) / stretches[axis])
        weights[abs(weights) < _NO_WEIGHT] = 0
        places = np.clip(taps, 0, x.shape[axis] - 1)
        if kernel.excludes_outside:
            weights = weights * (places == taps)
        sums = weights.sum(axis=1, keepdims=True)
        y = _weighted(y, axis, places.astype(np.int64), weights / np.where(sums, sums, 1))
    return cast(y, x.dtype)


def _weighted(x: Value, axis: int, places: Array, weights: Array) -> Value:
    """Each row of `places` and `weights` gives one element along the axis."""
    before, _, after = shapes.around(x.shape, axis)
    taps = shapes.reshape(shapes.picked(x, axis, places.ravel()), (before, *places.shape, after))
    sums = reductions.total(arithmetic.weighted(taps, ops.const(weights[None, :, :, None])), 2)
    return shapes.reshape(sums, shapes.with_size(x.shape, axis, len(places)))
