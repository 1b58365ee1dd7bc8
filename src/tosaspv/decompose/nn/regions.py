"""Sampling images [N, *spatial, C] at places that a network has computed."""

import functools
import itertools
import math

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import indexing, shapes
from tosaspv.decompose.math import arithmetic, logic, reductions
from tosaspv.decompose.math.casts import cast, in_f32, widened
from tosaspv.decompose.nn import convolution, sampling
from tosaspv.decompose.operands import demand, demand_table
from tosaspv.ir import Array, DType, Ints, NanMode, Value
from tosaspv.ops.windows import Window


@in_f32
def align_regions(
    x: Value,
    boxes: Value,
    images: Value,
    sizes: Ints,
    samples: int,
    *,
    least_side: float | None,
    takes_greatest: bool,
) -> Value:
    """Each of `boxes` [R, (x1, y1, x2, y2)], of image `images` [R], pooled to [R, *sizes, C].

    A cell is the mean of `samples` squared bilinear samples or, as ONNX defines its other mode,
    the greatest of their weighted corners.
    """
    fits = x.rank == 4 and images.rank == 1 and boxes.shape == (*images.shape, 4)
    statement = "there must be a planar image, and four coordinates and an image for each box"
    demand(fits, "operand-shape", statement, input=x.type, boxes=boxes.type, images=images.type)
    _, height, width, channels = x.shape
    left, top, right, bottom = shapes.split(widened(boxes), (1, 1, 1, 1), 1)
    rows = _neighbours(top, bottom, sizes[0] * samples, height, least_side)
    columns = _neighbours(left, right, sizes[1] * samples, width, least_side)
    pixels = shapes.reshape(x, (-1, channels))
    first_rows = ops.mul(shapes.unsqueeze(images, 1), height)
    corners = []
    for (row, row_share), (column, column_share) in itertools.product(rows, columns):
        starts = shapes.unsqueeze(ops.mul(ops.add(first_rows, row), width), 2)
        found = indexing.take(pixels, ops.add(starts, shapes.unsqueeze(column, 1)), 0)
        shares = ops.mul(
            shapes.unsqueeze(row_share, (2, 3)), shapes.unsqueeze(column_share, (1, 3))
        )
        corners.append(arithmetic.weighted(found, shares))
    sampled = functools.reduce(ops.maximum if takes_greatest else ops.add, corners)
    cells = shapes.reshape(sampled, (-1, sizes[0], samples, sizes[1], samples, channels))
    return (reductions.greatest if takes_greatest else reductions.mean)(cells, (2, 4))


def _neighbours(
    start: Value, end: Value, count: int, size: int, least_side: float | None
) -> list[tuple[Value, Value]]:
    """The pixel either side of `count` even samples, each with its share, as [R, count]."""
    demand(count > 0, "size", "the number of samples must be positive", samples=count)
    demand_table(count)
    side = arithmetic.clip(ops.sub(end, start), least_side)
    places = ops.add(start, ops.mul(side, (np.arange(count)[None] + 0.5) / count))
    is_near = ops.logical_and(ops.greater_equal(places, -1), ops.greater_equal(size, places))
    places = ops.clamp(places, 0, size - 1, NanMode.IGNORE)
    lower = ops.cast(ops.floor(places), DType.INT32)
    fraction = ops.sub(places, ops.floor(places))
    return [
        (lower, logic.where(is_near, ops.sub(1, fraction), 0)),
        (ops.minimum(ops.add(lower, 1), size - 1), logic.where(is_near, fraction, 0)),
    ]


def convolve_deformed(
    x: Value,
    weight: Value,
    bias: Value | None,
    window: Window,
    groups: int,
    offsets: Value,
    mask: Value | None,
) -> Value:
    """As `convolve`, with each tap moved by `offsets` and weighed by `mask`.

    For G groups of channels, these are [N, *steps, G * taps * axes] and [N, *steps, G * taps].
    """
    batch, *sizes, channels = x.shape
    steps, taps = window.output_sizes(sizes), math.prod(window.kernel)
    moved_groups, rest = divmod(offsets.shape[-1], taps * len(sizes))
    fits = offsets.shape[:-1] == (batch, *steps) and not rest and channels % moved_groups == 0
    statement = "there must be an offset along each axis, for each tap of each window"
    demand(fits, "operand-shape", statement, offsets=offsets.type, windows=steps, taps=taps)
    demand_table(math.prod(steps) * taps)

    def every_place(counts: Ints, spacing: Ints) -> Array:
        return np.indices(counts).reshape(len(counts), -1).T * spacing

    corners = every_place(steps, window.stride) - [before for before, _ in window.pads]
    plain = corners[:, None, None] + every_place(window.kernel, window.dilation)
    moves = shapes.reshape(widened(offsets), (batch, -1, moved_groups, taps, len(sizes)))
    places = arithmetic.add(moves, ops.const(plain, DType.FP32))
    parts = zip(
        shapes.split(widened(x), [channels // moved_groups] * moved_groups, -1),
        shapes.unstack(places, 2),
        strict=True,
    )
    sampled = [
        sampling.sample(part, shapes.unstack(shapes.reshape(own, (batch, -1, len(sizes))), 2))
        for part, own in parts
    ]
    seen = shapes.reshape(
        shapes.concatenate(sampled, -1), (batch, math.prod(steps), taps, moved_groups, -1)
    )
    seen = cast(seen, x.dtype)
    if mask is not None:
        shares = shapes.reshape(mask, (batch, math.prod(steps), moved_groups, taps, 1))
        seen = ops.mul(seen, shapes.move_axis(shares, 2, 3))
    filters = shapes.reshape(weight, (weight.shape[0], 1, taps, -1))
    patches = shapes.reshape(seen, (batch, -1, taps, channels))
    sums = convolution.convolve(patches, filters, bias, Window.of((1, taps)), groups)
    return shapes.reshape(sums, (batch, *steps, -1))
