"""Images from their overlapping patches."""

import functools
import math
from collections.abc import Sequence

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.layout.padding import pad_axis, spread
from tosaspv.decompose.operands import demand
from tosaspv.ir import Value
from tosaspv.ops.windows import Window

_MOST_TAPS = 4096


def summed_patches(patches: Value, window: Window, sizes: Sequence[int]) -> Value:
    """[planes, taps, windows] to [planes, *sizes]: each element is added where its tap falls."""
    steps = window.output_sizes(sizes)
    fits = patches.shape[1:] == (math.prod(window.kernel), math.prod(steps))
    statement = "there must be an element for each tap of each window"
    demand(
        fits, "operand-shape", statement, patches=patches.type, kernel=window.kernel, windows=steps
    )
    statement = f"a kernel may have at most {_MOST_TAPS} taps along an axis"
    demand(max(window.kernel) <= _MOST_TAPS, "limit", statement, kernel=window.kernel)
    x = patches
    for axis, size in enumerate(sizes):
        between = math.prod([*window.kernel[axis + 1 :], *sizes[:axis]])
        x = shapes.reshape(x, (patches.shape[0], window.kernel[axis], between, steps[axis], -1))
        placed = []
        for number, tap in enumerate(shapes.unstack(x, 1)):
            apart = spread(tap, 2, window.stride[axis], 0)
            before = number * window.dilation[axis] - window.pads[axis][0]
            placed.append(pad_axis(apart, 2, before, size - before - apart.shape[2], 0))
        x = functools.reduce(ops.add, placed)
    return shapes.reshape(x, (patches.shape[0], *sizes))


def summed_frames(frames: Value, step: int) -> Value:
    """[..., count, length] to [..., time]: each frame is added in, `step` after the one before."""
    *batch, count, length = frames.shape
    hops = (length + step - 1) // step
    filled_out = pad_axis(frames, frames.rank - 1, 0, hops * step - length, 0)
    pieces = shapes.unstack(shapes.reshape(filled_out, (-1, count, hops, step)), 2)
    demand(hops <= _MOST_TAPS, "limit", f"at most {_MOST_TAPS} frames may overlap", frames=hops)
    placed = (pad_axis(piece, 1, hop, hops - 1 - hop, 0) for hop, piece in enumerate(pieces))
    signal = shapes.reshape(functools.reduce(ops.add, placed), (*batch, -1))
    return shapes.slice_axis(signal, -1, 0, (count - 1) * step + length)
