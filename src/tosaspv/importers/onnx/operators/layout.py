"""Operators that move elements by their places. They work on constants of any type too."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from tosaspv.decompose.layout import blocks, padding, shapes
from tosaspv.importers.onnx.onnx_types import BOOL
from tosaspv.importers.onnx.operators.argument_checks import (
    axes_in,
    axis_in,
    require_one_of,
    resized,
)
from tosaspv.importers.onnx.operators.elementwise import cast
from tosaspv.importers.onnx.tensors import OnnxTensor, are_evaluated, data_of
from tosaspv.importers.onnx.translators import Nature, translates
from tosaspv.ir import Ints, UnsupportedError, Value
from tosaspv.ops.conditions import require, require_at_least, require_length, require_rank
from tosaspv.support.integers import ceil_div

moves = functools.partial(translates, nature=Nature.MOVES)


@moves("Identity")
def _identity(x: object) -> object:
    return x


@translates("Dropout", ignores=["seed"])
def _dropout(
    x: OnnxTensor, ratio: OnnxTensor | None = None, training_mode: bool = False
) -> tuple[OnnxTensor, OnnxTensor]:
    is_never = ratio is not None and ratio.data is not None and not ratio.data.any()
    if training_mode and not is_never:
        raise UnsupportedError("in training it drops at random", remedy="export in evaluation mode")
    return x, OnnxTensor.of(np.broadcast_to(True, x.shape), BOOL)


@moves("Reshape")
def _reshape(x: OnnxTensor, shape: Ints, *, allowzero: bool = False) -> OnnxTensor:
    keeps = [size == 0 and not allowzero and axis < x.rank for axis, size in enumerate(shape)]
    sizes = [x.shape[axis] if keeps[axis] else size for axis, size in enumerate(shape)]
    if sizes.count(-1) == 1 and 0 not in sizes:
        sizes[sizes.index(-1)] = x.size // -math.prod(sizes)
    fits = min(sizes, default=0) >= 0 and math.prod(sizes) == x.size
    statement = "the shape must hold as many elements as the input"
    require(fits, "element-count", statement, input=str(x), shape=shape)
    return x.reshaped(sizes)


@moves("Flatten")
def _flatten(x: OnnxTensor, *, axis: int) -> OnnxTensor:
    first = axis if axis == x.rank else axis_in(x.rank, axis)
    return x.reshaped((math.prod(x.shape[:first]), math.prod(x.shape[first:])))


@moves("Squeeze")
def _squeeze(x: OnnxTensor, axes: Ints = ()) -> OnnxTensor:
    dropped = axes_in(x.rank, axes) or [axis for axis, size in enumerate(x.shape) if size == 1]
    are_single = all(x.shape[axis] == 1 for axis in dropped)
    require(are_single, "axis", "a squeezed axis must have size 1", input=str(x), axes=axes)
    return x.reshaped([size for axis, size in enumerate(x.shape) if axis not in dropped])


@moves("Unsqueeze")
def unsqueeze(x: OnnxTensor, axes: Ints) -> OnnxTensor:
    rank = x.rank + len(axes)
    added, sizes = set(axes_in(rank, axes)), iter(x.shape)
    return x.reshaped([1 if axis in added else next(sizes) for axis in range(rank)])


@moves("Transpose")
def transpose(x: OnnxTensor, *, perm: Ints | None = None) -> OnnxTensor:
    order = tuple(reversed(range(x.rank))) if perm is None else perm
    statement = "perm must list each axis once"
    require(sorted(order) == list(range(x.rank)), "permutation", statement, input=str(x), perm=perm)
    return x.rearranged(
        [x.shape[axis] for axis in order],
        lambda data: data.transpose(order),
        lambda value: shapes.transpose(value, order),
        is_view=True,
    )


@moves("Expand")
def expand(x: OnnxTensor, shape: Ints) -> OnnxTensor:
    wanted = np.broadcast_shapes(x.shape, shape)
    return x.rearranged(
        wanted,
        lambda data: np.broadcast_to(data, wanted),
        lambda value: shapes.broadcast_to(value, wanted),
        is_view=True,
    )


@moves("Tile")
def _tile(x: OnnxTensor, repeats: Ints) -> OnnxTensor:
    require_length(x.rank, repeats=repeats)
    require_at_least(0, repeats=repeats)
    return x.rearranged(
        [size * count for size, count in zip(x.shape, repeats, strict=True)],
        lambda data: np.tile(data, repeats),
        lambda value: shapes.tile(value, repeats),
    )


@moves("Slice")
def _slice(
    x: OnnxTensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> OnnxTensor:
    axes = axes_in(x.rank, range(len(starts)) if axes is None else axes)
    steps = steps or (1,) * len(starts)
    require_length(len(starts), ends=ends, axes=axes, steps=steps)
    require(all(steps), "value", "no step may be 0", steps=steps)
    slices = [slice(None)] * x.rank
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backward from before the first element, ONNX starts at it, and Python takes none.
        slices[axis] = slice(max(start, -x.shape[axis]), end, step)
    return sliced(x, slices)


def sliced(x: OnnxTensor, slices: Sequence[slice]) -> OnnxTensor:
    """There is one slice for each axis."""
    return x.rearranged(
        [len(range(size)[part]) for size, part in zip(x.shape, slices, strict=True)],
        lambda data: data[(*slices, ...)],
        lambda value: shapes.sliced(value, slices),
        is_view=True,
    )


def sliced_along(x: OnnxTensor, axis: int, part: slice) -> OnnxTensor:
    return sliced(x, [part if other == axis else slice(None) for other in range(x.rank)])


@moves("Split")
def split(
    x: OnnxTensor, split: Ints = (), *, axis: int, result_count: int, num_outputs: int | None = None
) -> tuple[OnnxTensor, ...]:
    axis = axis_in(x.rank, axis)
    length = x.shape[axis]
    statement = "num_outputs must be the number of outputs"
    require(num_outputs in (None, result_count), "result-count", statement, outputs=result_count)
    each = ceil_div(length, result_count)
    sizes = split or (*[each] * (result_count - 1), length - each * (result_count - 1))
    fits = len(sizes) == result_count and sum(sizes) == length and min(sizes) >= 0
    statement = "the sizes must be one for each output, and add up to the axis"
    require(fits, "operand-shape", statement, input=str(x), axis=axis, sizes=sizes)
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return tuple(sliced_along(x, axis, slice(start, end)) for start, end in bounds)


@translates("Concat")
def concatenate(*xs: OnnxTensor, axis: int) -> OnnxTensor:
    parts = [x for x in xs if x.size] or list(xs)
    first = parts[0]
    axis = axis_in(first.rank, axis)
    if len({(x.rank, resized(x.shape, axis)) for x in parts}) > 1:
        found = ", ".join(map(str, parts[:8]))
        require(
            False, "operand-shape", "shapes may differ only on the axis", axis=axis, inputs=found
        )
    if are_evaluated(resized(first.shape, axis, sum(x.shape[axis] for x in parts)), *parts):
        return OnnxTensor.of(np.concatenate(list(map(data_of, parts)), axis))
    return OnnxTensor.stored_as(shapes.concatenate([x.stored for x in parts], axis), first.element)


@translates("Pad")
def _pad(
    x: OnnxTensor,
    pads: Ints,
    value: OnnxTensor | None = None,
    axes: Ints | None = None,
    *,
    mode: str,
) -> OnnxTensor:
    require_one_of(("constant", "reflect", "edge", "wrap"), mode=mode)
    axes = axes_in(x.rank, range(x.rank) if axes is None else axes)
    require_length(2 * len(axes), pads=pads)
    amounts = [(0, 0)] * x.rank
    for position, axis in enumerate(axes):
        amounts[axis] = pads[position], pads[len(axes) + position]
    shape = [size + sum(both) for size, both in zip(x.shape, amounts, strict=True)]
    require(
        min(shape, default=0) >= 0, "pad", "it crops more than there is", input=str(x), pads=pads
    )
    fill = cast(value if value and value.size else OnnxTensor.of(0), x.element).reshaped(())
    if 0 in shape or not x.size:
        return expand(fill, tuple(shape))
    if mode == "constant" and are_evaluated(shape, x, fill) and min(pads, default=0) >= 0:
        return OnnxTensor.of(np.pad(data_of(x), amounts, constant_values=data_of(fill)))
    return OnnxTensor.stored_as(padding.pad(x.stored, amounts, mode, fill.stored), x.element)


@translates("CenterCropPad")
def _center_crop_pad(x: OnnxTensor, shape: Ints, *, axes: Ints | None = None) -> OnnxTensor:
    axes = axes_in(x.rank, range(x.rank) if axes is None else axes)
    require_length(len(axes), shape=shape)
    changes = [size - x.shape[axis] for axis, size in zip(axes, shape, strict=True)]
    before = [math.trunc(change / 2) for change in changes]
    after = [change - first for change, first in zip(changes, before, strict=True)]
    return _pad(x, (*before, *after), None, axes, mode="constant")


@moves("DepthToSpace")
def _depth_to_space(x: OnnxTensor, *, blocksize: int, mode: str = "DCR") -> OnnxTensor:
    require_one_of(("DCR", "CRD"), mode=mode)
    spread = blocks.depth_to_space(_image(x, blocksize), blocksize, channels_major=mode == "CRD")
    return OnnxTensor.stored_as(shapes.channels_first(spread), x.element)


@moves("SpaceToDepth")
def _space_to_depth(x: OnnxTensor, *, blocksize: int, mode: str = "DCR") -> OnnxTensor:
    require_one_of(("DCR", "CRD"), mode=mode)
    stacked = blocks.space_to_depth(_image(x, blocksize), blocksize)
    if mode == "CRD":
        by_channel = shapes.reshape(stacked, (*stacked.shape[:3], blocksize**2, -1))
        stacked = shapes.reshape(shapes.move_axis(by_channel, 4, 3), stacked.shape)
    return OnnxTensor.stored_as(shapes.channels_first(stacked), x.element)


def _image(x: OnnxTensor, blocksize: int) -> Value:
    require_rank(4, input=x.stored)
    require_at_least(1, blocksize=(blocksize,))
    return shapes.channels_last(x.stored)
