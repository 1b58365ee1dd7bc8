"""Ranks above the target's: axes merge, and what cannot merge is done in steps.

Each replacement ends in a RESHAPE back to the node's own shape. Its users look through that, so it
is left only where an output has too high a rank.
"""

import itertools
import math
from collections.abc import Sequence

from tosaspv import ops
from tosaspv.decompose.layout.shapes import reshape, slice_axis, transpose
from tosaspv.ir import Ints, Node, Value
from tosaspv.ops.conditions import shape_values
from tosaspv.ops.declaration import having
from tosaspv.ops.target import Target
from tosaspv.ops.traits import Trait
from tosaspv.passes.legalize.legalization import legalization
from tosaspv.passes.matching import data_operands, is_per_channel, made_by, padding_of, rebuilt
from tosaspv.passes.rules import Replacement


def _exceeds(node: Node, target: Target) -> bool:
    return max(node.inputs[0].rank, node.output.rank) > target.max_rank


def _seen_as(value: Value, shape: Sequence[int]) -> Value:
    """`value` in another shape, taken from before the RESHAPE that made it."""
    while value.shape != tuple(shape) and (earlier := made_by(value, ops.reshape)):
        value = earlier.inputs[0]
    return reshape(value, shape)


def _merged(shape: Sequence[int], groups: Sequence[Sequence[int]]) -> list[int]:
    return [math.prod(shape[axis] for axis in group) for group in groups]


@legalization(ops.reshape, ops.identity)
def reshape_from_source(node: Node, target: Target) -> Replacement:
    """Reshape what was reshaped to too high a rank, not the result of that.

    Neither RESHAPE changes the order of elements.
    """
    return _seen_as(node.inputs[0], node.output.shape) if _exceeds(node, target) else None


@legalization(*having(Trait.ELEMENTWISE))
def merge_elementwise_axes(node: Node, target: Target) -> Replacement:
    """Merge neighbouring axes that each operand has both of, or broadcasts along both of.

    The same elements meet. If that is not enough, the shortest broadcast becomes a TILE.
    """
    if not _exceeds(node, target):
        return None
    operands, shape = data_operands(node), node.output.shape
    if is_per_channel(node):
        channels = [node.output.type.size // shape[-1], shape[-1]]
        fitted = channels[channels[0] == 1 :]
        if len(fitted) > target.max_rank:
            return None
        return _seen_as(rebuilt(node, _seen_as(operands[0], fitted)), shape)
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    alike = itertools.groupby(long_axes, lambda axis: [v.shape[axis] == 1 for v in operands])
    groups = [list(axes) for _, axes in alike] or [[]]
    if len(groups) > target.max_rank:
        return rebuilt(node, *_with_one_broadcast_tiled(operands, shape, groups))
    merged = [_seen_as(operand, _merged(operand.shape, groups)) for operand in operands]
    return _seen_as(rebuilt(node, *merged), shape)


def _with_one_broadcast_tiled(
    operands: Sequence[Value], shape: Ints, groups: list[list[int]]
) -> list[Value]:
    """Of the broadcasts of one operand along one group of axes, the least is written out."""
    broadcasts = [
        (operand.type.size * size, index, group)
        for index, operand in enumerate(operands)
        for group, size in zip(groups, _merged(shape, groups), strict=True)
        if operand.shape[group[0]] == 1 and operand.type.size > 1
    ]
    _, index, group = min(broadcasts)
    multiples = [size if axis in group else 1 for axis, size in enumerate(shape)]
    return [*operands[:index], ops.tile(operands[index], multiples), *operands[index + 1 :]]


@legalization(*having(Trait.REDUCES), ops.argmax, ops.concat, ops.reverse)
def merge_around_axis(node: Node, target: Target) -> Replacement:
    """Merge the axes before an operator's `axis` into one, and those after it into another.

    It treats all of those alike. CONCAT also merges its axis with those after it.
    """
    if not _exceeds(node, target):
        return None
    axis, shape = node.attributes["axis"], node.inputs[0].shape
    before, after = range(axis), range(axis + 1, len(shape))
    groups: list[Sequence[int]] = [before] if math.prod(shape[:axis]) > 1 else []
    new_axis = len(groups)
    if node.op is ops.concat or math.prod(shape[axis + 1 :]) == 1:
        groups.append([axis, *after])
    else:
        groups += [[axis], after]
    if len(groups) > target.max_rank:
        return None
    operands = [_seen_as(each, _merged(each.shape, groups)) for each in data_operands(node)]
    return _seen_as(rebuilt(node, *operands, axis=new_axis), node.output.shape)


@legalization(ops.slice, ops.pad, ops.tile)
def merge_untouched_axes(node: Node, target: Target) -> Replacement:
    """Merge each axis that a SLICE, PAD or TILE leaves alone into the axis before it.

    Whole rows are taken, added or repeated. If too many axes change, they take turns.
    """
    if not _exceeds(node, target):
        return None
    source, wanted = node.inputs[0], node.output.shape
    changed = [axis for axis in range(source.rank) if source.shape[axis] != wanted[axis]]
    if not changed:
        return source
    starts = [0, *changed] if math.prod(wanted[: changed[0]]) > 1 else changed
    groups = [range(first, end) for first, end in itertools.pairwise([*starts, source.rank])]
    if len(groups) <= target.max_rank:
        merged = _seen_as(source, _merged(source.shape, groups))
        return _seen_as(_on_groups(node, merged, groups, changed), wanted)
    if len(changed) == 1:
        return None
    turn = max(target.max_rank - 1, 1)
    singly = [range(axis, axis + 1) for axis in range(source.rank)]
    first = _on_groups(node, source, singly, changed[:turn])
    return _on_groups(node, first, singly, changed[turn:])


def _on_groups(node: Node, source: Value, groups: list[range], changed: list[int]) -> Value:
    """What the node does to the `changed` axes, on a tensor that has one axis for each group."""
    old, new = node.inputs[0].shape, node.output.shape
    if node.op is ops.tile:
        multiples = [new[g[0]] // old[g[0]] if g[0] in changed else 1 for g in groups]
        return ops.tile(source, multiples)
    rows = [math.prod(old[axis] for axis in g[1:]) if g[0] in changed else 0 for g in groups]
    if node.op is ops.pad:
        padding = padding_of(node)
        pairs = zip(groups, rows, strict=True)
        amounts = [amount * row for group, row in pairs for amount in padding[group[0]]]
        return ops.pad(source, amounts, node.inputs[2])
    start = shape_values(node.inputs[1])
    starts = [start[group[0]] * row for group, row in zip(groups, rows, strict=True)]
    axes = zip(groups, rows, source.shape, strict=True)
    return ops.slice(source, starts, [new[group[0]] * row or size for group, row, size in axes])


@legalization(ops.transpose)
def split_transpose(node: Node, target: Target) -> Replacement:
    """Merge the axes that a TRANSPOSE keeps together. If too many are left, move one run first.

    Permutations compose, and moving one run of axes takes rank 4, or rank 3 if it goes to the end.
    """
    if not _exceeds(node, target):
        return None
    source = node.inputs[0]
    runs = _runs(source.shape, node.attributes["perms"])
    if len(runs) <= 1:
        return _seen_as(source, node.output.shape)
    groups = sorted(runs)
    merged = _seen_as(source, _merged(source.shape, groups))
    perms = [groups.index(run) for run in runs]
    if len(runs) <= target.max_rank:
        return _seen_as(ops.transpose(merged, perms), node.output.shape)
    if target.max_rank < 3:
        return None
    first = _first_move(perms, target.max_rank)
    rest = [first.index(axis) for axis in perms]
    return _seen_as(ops.transpose(ops.transpose(merged, first), rest), node.output.shape)


def _runs(shape: Sequence[int], perms: Sequence[int]) -> list[list[int]]:
    """The axes of more than one element, in their new order, grouped while they stay neighbours."""
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    runs: list[list[int]] = []
    for axis in (axis for axis in perms if axis in long_axes):
        if runs and long_axes.index(axis) == long_axes.index(runs[-1][-1]) + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    return runs


def _first_move(perms: list[int], max_rank: int) -> list[int]:
    """A permutation within `max_rank` that brings two axes together, so that fewer runs remain."""
    axes = list(range(len(perms)))
    if max_rank > 3:
        place = next(place for place, axis in enumerate(perms) if axis != place)
        axes.insert(place, axes.pop(perms[place]))
        return axes
    last = axes[-1]
    follower = perms[(perms.index(last) + 1) % len(perms)]
    axes.append(axes.pop(follower))
    return axes


@legalization(ops.conv3d)
def depth_into_channels(node: Node, target: Target) -> Replacement:
    """Replace a CONV3D with a CONV2D that takes the input planes of each output as channels.

    Each result is the sum of the same products.
    """
    if not _exceeds(node, target) or target.max_rank < 4:
        return None
    source, weight, bias, input_zp, weight_zp = node.inputs
    pad, stride, dilation = (node.attributes[name] for name in ("pad", "stride", "dilation"))
    batch, planes = node.output.shape[:2]
    filters, taps, *kernel, channels = weight.shape
    if any(pad[:2]):
        source = ops.pad(source, [0, 0, *pad[:2], *[0] * 6], input_zp)
    reach = (planes - 1) * stride[0] + 1
    firsts = [tap * dilation[0] for tap in range(taps)]
    read = [slice_axis(source, 1, first, first + reach, stride[0]) for first in firsts]
    image = _seen_as(ops.concat(read, 4), (batch * planes, *source.shape[2:4], taps * channels))
    weight = _seen_as(transpose(weight, (0, 2, 3, 1, 4)), (filters, *kernel, taps * channels))
    flat = {"pad": pad[2:], "stride": stride[1:], "dilation": dilation[1:]}
    result = ops.conv2d(image, weight, bias, input_zp, weight_zp, **{**node.attributes, **flat})
    return _seen_as(result, node.output.shape)


LEGALIZATIONS = (
    reshape_from_source,
    merge_elementwise_axes,
    merge_around_axis,
    merge_untouched_axes,
    split_transpose,
    depth_into_channels,
)
