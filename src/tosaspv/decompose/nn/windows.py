"""Images under sliding windows: padding and cropping them, and combining their taps by slices."""

import functools
from collections.abc import Callable

from tosaspv.decompose.layout import shapes
from tosaspv.decompose.layout.padding import pad, pad_axis
from tosaspv.ir import Value
from tosaspv.ops.windows import Window

_MOST_SLICES = 8
"""With more taps than this, neighbours are first combined in pairs, which windows share."""


def as_planar(x: Value) -> Value:
    """[N, W, C] as [N, 1, W, C]. Other ranks stay."""
    return shapes.unsqueeze(x, 1) if x.rank == 3 else x


def without_crops(x: Value, window: Window, fill: float) -> tuple[Value, Window]:
    """Crop the image where the window's pads are negative, as TOSA's cannot be."""
    is_lost = [
        min(before, 0) + size + min(after, 0) <= 0
        for size, (before, after) in zip(x.shape[1:-1], window.pads, strict=True)
    ]
    # An axis of which the windows see nothing must be padded before it is cropped.
    now = [
        pair if lost else (min(pair[0], 0), min(pair[1], 0))
        for pair, lost in zip(window.pads, is_lost, strict=True)
    ]
    later = tuple(
        (b - b_now, a - a_now) for (b, a), (b_now, a_now) in zip(window.pads, now, strict=True)
    )
    return pad(x, [(0, 0), *now, (0, 0)], fill=fill), window._replace(pads=later)


def taps_along(x: Value, window: Window, spatial_axis: int, fill: float) -> list[Value]:
    """For each tap of a fitted window along one spatial axis, what it sees at every step."""
    padded = pad_axis(x, spatial_axis + 1, *window.pads[spatial_axis], fill)
    steps = _steps(padded, window, spatial_axis)
    offsets = range(0, window.extents[spatial_axis], window.dilation[spatial_axis])
    return [_seen(padded, window, spatial_axis, offset, steps) for offset in offsets]


def _steps(padded: Value, window: Window, spatial_axis: int) -> int:
    travel = padded.shape[spatial_axis + 1] - window.extents[spatial_axis]
    return travel // window.stride[spatial_axis] + 1


def _seen(padded: Value, window: Window, spatial_axis: int, offset: int, steps: int) -> Value:
    stride = window.stride[spatial_axis]
    end = offset + (steps - 1) * stride + 1
    return shapes.slice_axis(padded, spatial_axis + 1, offset, end, stride)


def combined_by_slices(
    x: Value,
    window: Window,
    fill: float,
    combine: Callable[[Value, Value], Value],
    reduce: Callable[[Value, int], Value],
) -> Value:
    """The elements of each of the fitted windows as one, in any order, an axis at a time.

    `reduce` is `combine` along a whole axis.
    """
    for number, (taps, apart) in enumerate(zip(window.kernel, window.dilation, strict=True)):
        axis = number + 1
        x = pad_axis(x, axis, *window.pads[number], fill)
        if x.shape[axis] == taps > 1:
            x = reduce(x, axis)
            continue
        steps, parts, first = _steps(x, window, number), [], 0
        while taps > _MOST_SLICES:
            if taps % 2:
                parts.append(_seen(x, window, number, first, steps))
                first += apart
            earlier = shapes.slice_axis(x, axis, 0, -apart)
            x = combine(earlier, shapes.slice_axis(x, axis, apart, None))
            taps, apart = taps // 2, apart * 2
        parts += [_seen(x, window, number, first + tap * apart, steps) for tap in range(taps)]
        x = functools.reduce(combine, parts)
    return x
