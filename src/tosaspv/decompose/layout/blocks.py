"""Moving blocks of an image [N, *spatial, C] to and from its channels or its batch."""

import math
from collections.abc import Sequence

from tosaspv.decompose.layout import moves, shapes
from tosaspv.decompose.layout.padding import Pads, pad
from tosaspv.decompose.operands import demand
from tosaspv.ir import Value


def _divided(size: int, by: int) -> int:
    demand(
        by > 0 and size % by == 0,
        "exact-division",
        "the block must divide the size",
        size=size,
        block=by,
    )
    return size // by


def _sizes_of_image(x: Value) -> Sequence[int]:
    demand(x.rank == 4, "rank", "the input must have rank 4", input=x.type)
    return x.shape


def depth_to_space(x: Value, block: int, channels_major: bool = False) -> Value:
    """The channels hold [row, column, channel], or [channel, row, column] if `channels_major`."""
    batch, height, width, depth = _sizes_of_image(x)
    channels = _divided(_divided(depth, block), block)
    if channels_major:
        moved = moves.transposed(
            x, (batch * height, width, channels, block, block), (0, 3, 1, 4, 2)
        )
    else:
        moved = moves.transposed(x, (batch * height, width, block, block * channels), (0, 2, 1, 3))
    return shapes.reshape(moved, (batch, height * block, width * block, channels))


def space_to_depth(x: Value, block: int) -> Value:
    batch, height, width, channels = _sizes_of_image(x)
    rows, columns = _divided(height, block), _divided(width, block)
    moved = moves.transposed(x, (batch * rows, block, columns, block * channels), (0, 2, 1, 3))
    return shapes.reshape(moved, (batch, rows, columns, block * block * channels))


def _on_blocked_axes(x: Value, blocks: Sequence[int], pads: Pads) -> Pads:
    statement = "blocks and amounts must be for the same axes, after the batch"
    found = {"input": x.type, "blocks": tuple(blocks), "amounts": tuple(pads)}
    demand(len(blocks) == len(pads) < x.rank, "length", statement, **found)
    return [(0, 0), *pads, *[(0, 0)] * (x.rank - 1 - len(pads))]


def space_to_batch(x: Value, blocks: Sequence[int], pads: Pads, fill: float = 0) -> Value:
    x = pad(x, _on_blocked_axes(x, blocks, pads), fill=fill)
    count = len(blocks)
    batch, sizes, rest = x.shape[0], x.shape[1 : count + 1], x.shape[count + 1 :]
    outer = [_divided(size, block) for size, block in zip(sizes, blocks, strict=True)]
    split = [size for pair in zip(outer, blocks, strict=True) for size in pair]
    order = (*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2))
    moved = moves.transposed(x, (batch, *split, math.prod(rest)), order)
    return shapes.reshape(moved, (batch * math.prod(blocks), *outer, *rest))


def batch_to_space(x: Value, blocks: Sequence[int], crops: Pads) -> Value:
    amounts = [(-before, -after) for before, after in _on_blocked_axes(x, blocks, crops)]
    count = len(blocks)
    demand(min(blocks, default=1) > 0, "value", "blocks must be positive", blocks=tuple(blocks))
    batch = _divided(x.shape[0], math.prod(blocks))
    sizes, rest = x.shape[1 : count + 1], x.shape[count + 1 :]
    paired = [axis for each in range(count) for axis in (count + 1 + each, each)]
    order = (count, *paired, 2 * count + 1)
    moved = moves.transposed(x, (*blocks, batch, *sizes, math.prod(rest)), order)
    grown = [size * block for size, block in zip(sizes, blocks, strict=True)]
    return pad(shapes.reshape(moved, (batch, *grown, *rest)), amounts)
