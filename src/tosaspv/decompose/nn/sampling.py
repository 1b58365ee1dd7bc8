"""Sampling an image at places that are known only at run time."""

import functools
import itertools
from collections.abc import Sequence

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, logic
from tosaspv.decompose.math.casts import in_f32, widened
from tosaspv.decompose.operands import demand
from tosaspv.ir import DType, NanMode, Value

_FARTHEST = 2.0**24
"""Beyond this a coordinate names no particular pixel, and must not overflow an index."""
_CUBIC = -0.75


@in_f32
def grid_sample(
    x: Value, grid: Value, mode: str = "linear", padding: str = "zeros", align_corners: bool = False
) -> Value:
    """PyTorch's, on `x` [N, *spatial, C]. `grid` [N, ..., axes] lists the last axis first."""
    statement = "the mode must be nearest, linear or cubic"
    demand(mode in ("nearest", "linear", "cubic"), "value", statement, mode=mode)
    statement = "the padding must be zeros, border or reflection"
    demand(padding in ("zeros", "border", "reflection"), "value", statement, padding=padding)
    fits = grid.rank == x.rank > 2 and (grid.shape[0], grid.shape[-1]) == (x.shape[0], x.rank - 2)
    statement = "the grid must have the input's batch, and a coordinate for each spatial axis"
    demand(fits, "operand-shape", statement, input=x.type, grid=grid.type)
    sizes = x.shape[1:-1]
    coordinates = shapes.unstack(shapes.reshape(widened(grid), (x.shape[0], -1, len(sizes))), -1)
    # Each step is the frameworks' own, whose roundings decide where a sample falls.
    places = [
        ops.mul(ops.add(each, 1), (size - 1) / 2)
        if align_corners
        else ops.mul(ops.sub(ops.mul(ops.add(each, 1), size), 1), 0.5)
        for each, size in zip(reversed(coordinates), sizes, strict=True)
    ]
    samples = sample(x, places, mode, padding, align_corners)
    return shapes.reshape(samples, (*grid.shape[:-1], x.shape[-1]))


def sample(
    x: Value,
    places: Sequence[Value],
    mode: str = "linear",
    padding: str = "zeros",
    align_corners: bool = False,
) -> Value:
    """[N, samples, C], from an f32 image and `places` [N, samples] in pixels along each axis."""
    batch, *sizes, channels = x.shape
    taps_of_axes, stride = [], 1
    for pixel, size in zip(reversed(places), reversed(sizes), strict=True):
        taps = []
        for place, weight in _taps(ops.clamp(pixel, -_FARTHEST, _FARTHEST, NanMode.IGNORE), mode):
            inside = _brought_inside(place, size, padding == "reflection", align_corners)
            if padding == "zeros":
                weight = logic.where(ops.equal(inside, place), weight, 0)
            taps.append((ops.mul(inside, stride), weight))
        taps_of_axes.append(taps)
        stride *= size
    pixels, terms = shapes.reshape(x, (batch, -1, channels)), []
    for corner in itertools.product(*taps_of_axes):
        place = functools.reduce(ops.add, (place for place, _ in corner))
        weight = functools.reduce(ops.mul, (weight for _, weight in corner))
        terms.append(arithmetic.weighted(ops.gather(pixels, place), shapes.unsqueeze(weight, 2)))
    return functools.reduce(ops.add, terms)


def _taps(pixel: Value, mode: str) -> list[tuple[Value, Value]]:
    """The places along one axis that contribute, and their weights."""
    if mode == "nearest":
        return [(ops.cast(pixel, DType.INT32), ops.const([[1.0]]))]
    whole = ops.floor(pixel)
    past, place = ops.sub(pixel, whole), ops.cast(whole, DType.INT32)
    short = ops.sub(1, past)
    if mode == "linear":
        return [(place, short), (ops.add(place, 1), past)]
    weights = _outer(past, short), _inner(past), _inner(short), _outer(short, past)
    return [(ops.add(place, step), weight) for step, weight in enumerate(weights, -1)]


def _inner(distance: Value) -> Value:
    slope = ops.sub(ops.mul(distance, _CUBIC + 2), _CUBIC + 3)
    return ops.add(ops.mul(slope, arithmetic.square(distance)), 1)


def _outer(near: Value, far: Value) -> Value:
    """The weight of the tap that lies one step beyond the `near` one."""
    return ops.mul(ops.mul(near, _CUBIC), arithmetic.square(far))


def _brought_inside(place: Value, size: int, reflects: bool, align_corners: bool) -> Value:
    if not reflects or size == 1:
        return arithmetic.clip(place, 0, size - 1)
    # The mirror stands on the last pixel's centre if corners align, and otherwise on its edge.
    period = 2 * size - 2 if align_corners else 2 * size
    phase = arithmetic.floor_mod(place, period)
    mirrored = ops.sub(period if align_corners else period - 1, phase)
    # The lesser of the two is inside already, but range analysis could not tell.
    return ops.minimum(ops.minimum(phase, size - 1), mirrored)
