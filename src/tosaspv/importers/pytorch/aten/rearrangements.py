"""Operators that fill tensors, or that move elements by their places alone."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tosaspv import ops
from tosaspv.decompose.layout import indexing, moves, padding, patches, scattering, shapes
from tosaspv.decompose.operands import demand_table
from tosaspv.importers.pytorch.aten_table import Nature, translates
from tosaspv.importers.pytorch.torch_tensors import TorchTensor, Wanted
from tosaspv.ir import Array, Ints, UnsupportedError, Value

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _filled(fill: TorchTensor | complex, result: Wanted) -> TorchTensor | Value:
    if isinstance(fill, TorchTensor):
        return shapes.broadcast_to(fill.converted(result.dtype).value, result.shape)
    element = torch.scalar_tensor(fill, dtype=result.dtype)
    return TorchTensor.of(element.expand(result.shape))


@translates("full full_like", Nature.NEVER_EVALUATED)
def _full(_: TorchTensor, fill: TorchTensor | complex, *, result: Wanted) -> TorchTensor | Value:
    return _filled(fill, result)


@translates("scalar_tensor", Nature.NEVER_EVALUATED)
def _scalar(fill: TorchTensor | complex, *, result: Wanted) -> TorchTensor | Value:
    return _filled(fill, result)


@translates("empty empty_strided empty_permuted", Nature.NEVER_EVALUATED)
def _empty(*_: Any, result: Wanted) -> TorchTensor | Value:
    return _filled(0, result)


@translates("alias clone detach lift_fresh_copy view squeeze unsqueeze", Nature.MOVES)
def _same_elements(x: Value, *_: Any) -> Value:
    return x


@translates("expand", Nature.MOVES)
def _expand(x: Value, _: Ints, *, result: Wanted) -> Value:
    return shapes.broadcast_to(x, result.shape or (1,))


@translates("copy", Nature.PROMOTES)
def _copy(_: TorchTensor, source: Value, *, result: Wanted) -> Value:
    kept = source.shape[-max(len(result.shape), 1) :]
    return shapes.broadcast_to(shapes.reshape(source, kept), result.shape or (1,))


@translates("permute", Nature.MOVES)
def _permute(x: Value, order: Ints) -> Value:
    return shapes.transpose(x, order or (0,))


@translates("flip", Nature.MOVES)
def _flip(x: Value, axes: Ints) -> Value:
    return shapes.flip(x, axes)


@translates("repeat", Nature.MOVES)
def _repeat(x: Value, multiples: Ints) -> Value:
    return shapes.tile(shapes.with_rank(x, len(multiples)), multiples or (1,))


@translates("slice.Tensor", Nature.MOVES)
def _slice(x: Value, axis: int, start: int | None, stop: int | None, step: int) -> Value:
    return shapes.slice_axis(x, axis, start, stop, step)


@translates("select.int", Nature.MOVES)
def _select(x: Value, axis: int, index: Value) -> Value:
    return indexing.take(x, index, axis)


@translates("split_with_sizes", Nature.MOVES)
def _split(x: Value, sizes: Ints, axis: int) -> list[Value | None]:
    parts = iter(shapes.split(x, [size for size in sizes if size], axis))
    return [next(parts) if size else None for size in sizes]


@translates("cat")
def joined(parts: Sequence[TorchTensor], axis: int, *, result: Wanted) -> TorchTensor:
    stored = [each.converted(result.dtype).stored for each in parts if each.size]
    return TorchTensor.stored_as(shapes.concatenate(stored, axis), result.dtype)


def pads_of(amounts: Ints, rank: int) -> list[tuple[int, int]]:
    """PyTorch lists the last axis first."""
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))
    return [(0, 0)] * (rank - len(pairs)) + pairs[::-1]


@translates("pad.default", whole=True)
def padded(x: TorchTensor, amounts: Ints, mode: str, fill: float | None) -> TorchTensor:
    pads, element = pads_of(amounts, len(x.shape)), _filled(fill or 0, Wanted(x.dtype, ()))
    assert isinstance(element, TorchTensor)
    if not x.size:
        shape = [size + sum(pair) for size, pair in zip(x.shape, pads, strict=True)]
        return TorchTensor.of(element.data.expand(shape))
    if mode in ("constant", "circular"):
        return TorchTensor.stored_as(
            padding.pad(x.stored, pads, _PAD_MODES[mode], element.stored), x.dtype
        )
    # A mirror shows even what is cropped from the other side.
    added = [(max(before, 0), max(after, 0)) for before, after in pads]
    crops = [(min(before, 0), min(after, 0)) for before, after in pads]
    grown = padding.pad(x.stored, added, _PAD_MODES[mode])
    return TorchTensor.stored_as(padding.pad(grown, crops), x.dtype)


@translates("constant_pad_nd")
def _constant_pad(x: TorchTensor, amounts: Ints, fill: float) -> TorchTensor:
    return padded(x, amounts, "constant", fill)


@translates("slice_scatter", Nature.PROMOTES)
def _slice_scatter(
    x: Value,
    part: TorchTensor,
    axis: int,
    start: int | None,
    stop: int | None,
    step: int,
    *,
    result: Wanted,
) -> Value:
    places = range(x.shape[axis])[start:stop:step]
    if not places:
        return x
    new = part.converted(result.dtype).value
    if step > 1:
        moved, new = shapes.move_axis(x, axis, 0), shapes.move_axis(new, axis, 0)
        written = scattering.scatter_nd(moved, ops.const([[at] for at in places]), new)
        return shapes.move_axis(written, 0, axis)
    before = [shapes.slice_axis(x, axis, 0, places.start)] if places.start else []
    after = [shapes.slice_axis(x, axis, places.stop, None)] if places.stop < x.shape[axis] else []
    return shapes.concatenate([*before, new, *after], axis)


@translates("select_scatter.default", Nature.PROMOTES, whole=True)
def _select_scatter(x: Value, part: Value, axis: int, index: TorchTensor | int) -> Value:
    moved = shapes.move_axis(x, axis, 0)
    place = index.value if isinstance(index, TorchTensor) else ops.const(index)
    new = shapes.reshape(part, (1, *moved.shape[1:]))
    return shapes.move_axis(
        scattering.scatter_nd(moved, shapes.reshape(place, (1, 1)), new), 0, axis
    )


def _numbered(shape: Ints) -> Any:
    """PyTorch's own view of this tensor shows where that view's elements come from."""
    demand_table(math.prod(shape))
    return torch.arange(math.prod(shape), dtype=torch.int32).reshape(shape)


@translates("diagonal", Nature.MOVES)
def _diagonal(x: Value, offset: int, first: int, second: int) -> Value:
    others = [axis for axis in range(x.rank) if axis not in (first % x.rank, second % x.rank)]
    matrices = shapes.transpose(x, [*others, first, second])
    places = _numbered(matrices.shape[-2:]).diagonal(offset).numpy()
    return shapes.picked(shapes.reshape(matrices, (-1, math.prod(matrices.shape[-2:]))), 1, places)


@translates("diagonal_scatter", Nature.PROMOTES)
def _diagonal_scatter(x: Value, new: TorchTensor, *where: int, result: Wanted) -> Value:
    places = _numbered(x.shape).diagonal(*where)
    if not new.size:
        return x
    flat, written = (shapes.reshape(each, (-1,)) for each in (x, new.converted(result.dtype).value))
    return scattering.scatter_nd(flat, ops.const(places.reshape(-1, 1).numpy()), written)


@translates("unfold", Nature.MOVES)
def _unfold(x: Value, axis: int, size: int, step: int) -> Value:
    axis %= x.rank
    places = _numbered(x.shape[axis : axis + 1]).unfold(0, size, step)
    demand_table(places.numel())
    return shapes.move_axis(indexing.take(x, ops.const(places.numpy()), axis), axis + 1, -1)


@translates("unfold_backward.default", whole=True)
def _overlap_and_add(frames: Value, sizes: Ints, axis: int, size: int, step: int) -> Value:
    axis %= max(len(sizes), 1)
    last = shapes.move_axis(shapes.with_rank(frames, 2), axis, -2)
    summed = patches.summed_frames(last, step)
    whole = padding.pad_axis(
        summed, summed.rank - 1, 0, math.prod(sizes[axis : axis + 1]) - summed.shape[-1]
    )
    return shapes.move_axis(whole, -1, axis)


@translates("as_strided", Nature.MOVES_BY_MEMORY)
def _as_strided(
    x: Value, shape: Ints, strides: Ints, offset: int | None, *, memory: tuple[Ints, int]
) -> Value:
    own_strides, own_offset = memory
    own = _addresses(x.shape, own_strides or (1,), own_offset)
    wanted = _addresses(shape, strides, own_offset if offset is None else offset)
    order = np.argsort(own)
    places = order[np.searchsorted(own, wanted, sorter=order).clip(max=len(own) - 1)]
    if (own[places] != wanted).any():
        raise UnsupportedError("it reaches memory that is not part of its input")
    return shapes.picked(shapes.reshape(x, (-1,)), 0, places)


def _addresses(shape: Ints, strides: Ints, offset: int) -> Array:
    return np.ravel(np.asarray(moves.places(offset, [*zip(shape, strides, strict=True)]).known))
