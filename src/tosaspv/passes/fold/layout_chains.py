"""Chains of operators that only move elements."""

import math

from tosaspv import ops
from tosaspv.ir import Node, Value
from tosaspv.ops.conditions import shape_values
from tosaspv.ops.target import LEVELS
from tosaspv.passes.matching import filled, made_by, may_overtake, padding_of, rebuilt, uniform
from tosaspv.passes.rules import Context, Replacement, rule


@rule(ops.reshape)
def merge_reshapes(node: Node) -> Replacement:
    """Merge two RESHAPEs.

    Neither changes the order of elements, so only the last shape counts.
    """
    inner = made_by(node.inputs[0], ops.reshape)
    return rebuilt(node, inner.inputs[0]) if inner else None


@rule(ops.slice, ops.pad)
def merge_offsets(node: Node) -> Replacement:
    """Merge two SLICEs, or two PADs with the same value.

    Their starts, or their paddings, add up.
    """
    inner = made_by(node.inputs[0], node.op)
    if inner is None or (node.op is ops.pad and inner.inputs[2] is not node.inputs[2]):
        return None
    pairs = zip(shape_values(inner.inputs[1]), shape_values(node.inputs[1]), strict=True)
    return rebuilt(node, inner.inputs[0], ops.const_shape([a + b for a, b in pairs]))


@rule(ops.tile)
def merge_tiles(node: Node) -> Replacement:
    """Merge two TILEs.

    Their multiples multiply.
    """
    inner = made_by(node.inputs[0], ops.tile)
    if inner is None:
        return None
    pairs = zip(shape_values(inner.inputs[1]), shape_values(node.inputs[1]), strict=True)
    return rebuilt(node, inner.inputs[0], ops.const_shape([a * b for a, b in pairs]))


@rule(ops.concat)
def merge_concats(node: Node, context: Context) -> Replacement:
    """Take in the operands of a CONCAT along the same axis that has no other user.

    The parts stay in order. Their number stays within level 8K.
    """
    parts: list[Value] = []
    room = LEVELS["8K"].max_tensor_list_size - len(node.inputs)
    for operand in node.inputs:
        inner = made_by(operand, ops.concat)
        fits = inner and inner.attributes == node.attributes and len(inner.inputs) - 1 <= room
        if inner and fits and not context.has_other_users(operand):
            parts += inner.inputs
            room -= len(inner.inputs) - 1
        else:
            parts.append(operand)
    return None if tuple(parts) == node.inputs else rebuilt(node, *parts)


@rule(ops.slice)
def slice_of_concat(node: Node, context: Context) -> Replacement:
    """Slice only the parts of a CONCAT that the SLICE touches.

    The start moves back by the size of the parts before them.
    """
    concat = made_by(node.inputs[0], ops.concat)
    if concat is None or not may_overtake(concat):
        return None
    axis = concat.attributes["axis"]
    start = list(shape_values(node.inputs[1]))
    first, end = start[axis], start[axis] + node.output.shape[axis]
    touched, position = [], 0
    for part in concat.inputs:
        if position + part.shape[axis] <= first:
            start[axis] -= part.shape[axis]
        elif position < end:
            touched.append(part)
        position += part.shape[axis]
    if len(touched) > 1 and context.has_other_users(concat.output):
        return None
    if len(touched) == len(concat.inputs):
        return None
    return rebuilt(node, ops.concat(touched, axis), ops.const_shape(start))


@rule(ops.slice)
def slice_of_pad(node: Node, context: Context) -> Replacement:
    """Slice before a PAD, and pad only by as much as the SLICE keeps.

    Along each axis the result is some padding, a run of the source, and more padding.
    """
    pad = made_by(node.inputs[0], ops.pad)
    if pad is None or not may_overtake(pad):
        return None
    source, _, pad_value = pad.inputs
    starts, sizes, padding = [], [], []
    axes = zip(shape_values(node.inputs[1]), node.output.shape, strict=True)
    for (start, size), (before, _), length in zip(axes, padding_of(pad), source.shape, strict=True):
        first, end = start - before, start - before + size
        starts.append(max(first, 0))
        sizes.append(min(end, length) - max(first, 0))
        padding += [max(-first, 0), max(end - length, 0)]
    if min(sizes) <= 0:
        element = uniform(pad_value)
        return None if element is None else filled(node.output.type, element)
    if any(padding) and context.has_other_users(pad.output):
        return None
    return rebuilt(pad, ops.slice(source, starts, sizes), ops.const_shape(padding))


@rule(ops.transpose)
def scatter_between_transposes(node: Node, context: Context) -> Replacement:
    """Scatter along an inner axis, where TRANSPOSEs only bring it to the front and back again.

    The axes before it become batches, which all have the same indices. PyTorch updates a cache so.
    """
    unflattened = _unreshaped(node.inputs[0])
    scatter = made_by(unflattened, ops.scatter)
    if scatter is None or any(map(context.has_other_users, {node.inputs[0], unflattened})):
        return None
    rows, indices, updates = scatter.inputs
    forth = made_by(_unreshaped(rows), ops.transpose)
    if forth is None or forth.output.shape != node.inputs[0].shape:
        return None
    [source], order = forth.inputs, forth.attributes["perms"]
    axis, *others = order
    is_undone = [order[place] for place in node.attributes["perms"]] == sorted(order)
    if not is_undone or others != sorted(others) or rows.shape[:2] != (1, source.shape[axis]):
        return None
    before, after = math.prod(source.shape[:axis]), math.prod(source.shape[axis + 1 :])
    written = ops.scatter(
        ops.reshape(source, (before, source.shape[axis], after)),
        ops.tile(indices, (before, 1)),
        ops.transpose(ops.reshape(updates, (indices.shape[1], before, after)), (1, 0, 2)),
    )
    return ops.reshape(written, source.shape)


def _unreshaped(value: Value) -> Value:
    reshape = made_by(value, ops.reshape)
    return reshape.inputs[0] if reshape else value


RULES = (
    merge_reshapes,
    merge_offsets,
    merge_tiles,
    merge_concats,
    slice_of_concat,
    slice_of_pad,
    scatter_between_transposes,
)
