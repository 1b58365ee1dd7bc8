"""TRANSPOSE and RESHAPE move toward the outputs, where they meet others and cancel."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from tosaspv import ops
from tosaspv.ir import Ints, Node, Value
from tosaspv.ops.conditions import shape_values, without_repeats
from tosaspv.ops.declaration import having
from tosaspv.ops.traits import Trait
from tosaspv.passes.matching import (
    constant,
    data_operands,
    is_per_channel,
    made_by,
    may_overtake,
    padding_of,
    rebuilt,
)
from tosaspv.passes.rules import Context, Replacement, rule

T = TypeVar("T")

_ANY_AXIS_ORDER = frozenset(
    (
        *having(Trait.ELEMENTWISE),
        *having(Trait.REDUCES),
        ops.concat,
        ops.pad,
        ops.reverse,
        ops.slice,
        ops.tile,
    )
)
_LARGEST_REGION = 16
"""Enough for an activation or a normalization that is spelled out in elementwise operators."""


def _permuted(items: Sequence[T], perms: Ints) -> tuple[T, ...]:
    return tuple(items[axis] for axis in perms)


def _keeps_order(shape: Ints, perms: Ints) -> bool:
    moved = [axis for axis in perms if shape[axis] != 1]
    return moved == sorted(moved)


def _is_vector(value: Value) -> bool:
    return value.type.size == max(value.shape, default=1)


@rule(ops.transpose)
def merge_transposes(node: Node) -> Replacement:
    """Merge two TRANSPOSEs.

    Their permutations compose.
    """
    inner = made_by(node.inputs[0], ops.transpose)
    if inner is None:
        return None
    perms = _permuted(inner.attributes["perms"], node.attributes["perms"])
    return rebuilt(node, inner.inputs[0], perms=perms)


@rule(ops.transpose)
def transpose_as_reshape(node: Node) -> Replacement:
    """Replace a TRANSPOSE that moves only axes of one element with a RESHAPE.

    The order of elements stays the same.
    """
    source = node.inputs[0]
    if not _keeps_order(source.shape, node.attributes["perms"]):
        return None
    return source if source.type == node.output.type else ops.reshape(source, node.output.shape)


class _Region(NamedTuple):
    """Nodes that work in any order of axes, and the TRANSPOSEs, all alike, that feed them."""

    nodes: list[Node]
    transposes: list[Node]


def _region_behind(last: Node) -> _Region | None:
    """Its other operands are constants and vectors, which cost nothing to transpose."""
    region = _Region([last], [])
    for node in region.nodes:
        if is_per_channel(node) or len(region.nodes) > _LARGEST_REGION:
            return None
        for operand in data_operands(node):
            earlier = operand.producer
            if operand.known is not None or _is_vector(operand):
                continue
            if earlier and earlier.op is ops.transpose:
                found = region.transposes
            elif earlier and earlier.op in _ANY_AXIS_ORDER:
                found = region.nodes
            else:
                return None
            if earlier not in found:
                found.append(earlier)
    alike = len({transpose.attributes["perms"] for transpose in region.transposes}) == 1
    return region if alike else None


@rule(*_ANY_AXIS_ORDER)
def sink_transposes(node: Node, context: Context) -> Replacement:
    """Transpose once after elementwise operators, reductions, CONCAT, PAD and so on, not before.

    They treat all axes alike, once their constants and their own axes are permuted to match.
    """
    region = _region_behind(node)
    if region is None or not _is_worth_sinking(region, context):
        return None
    perms = region.transposes[0].attributes["perms"]
    inverse = tuple(perms.index(axis) for axis in range(len(perms)))
    moved: dict[Value, Value] = {each.output: each.inputs[0] for each in region.transposes}
    waiting = list(region.nodes)
    while waiting:
        unmoved = {each.output for each in waiting}
        ready = next(each for each in waiting if unmoved.isdisjoint(each.inputs))
        operands = [moved.get(v) or ops.transpose(v, inverse) for v in data_operands(ready)]
        moved[ready.output] = _with_axes_permuted(ready, operands, inverse)
        waiting.remove(ready)
    return ops.transpose(moved[node.output], perms)


def _is_worth_sinking(region: _Region, context: Context) -> bool:
    """No work may be repeated, and a TRANSPOSE of about the new one's size must go."""
    uses = Counter(operand for node in region.nodes for operand in set(node.inputs))

    def stays_inside(node: Node) -> bool:
        return context.count_users(node.output) == uses[node.output]

    last, *earlier = region.nodes
    if not all(map(stays_inside, earlier)) or not all(map(may_overtake, region.transposes)):
        return False
    if _is_vector(last.output):
        return True  # The new one is a mere RESHAPE.
    least_size = 0 if last.op in (ops.concat, ops.pad) else last.output.type.size
    return any(
        stays_inside(each) and each.inputs[0].known is None and each.output.type.size >= least_size
        for each in region.transposes
    )


def _with_axes_permuted(node: Node, operands: list[Value], perms: Ints) -> Value:
    if "axis" in node.attributes:
        return rebuilt(node, *operands, axis=perms.index(node.attributes["axis"]))
    if node.op is ops.pad:
        padding = [size for pair in _permuted(padding_of(node), perms) for size in pair]
        return rebuilt(node, *operands, ops.const_shape(padding))
    if node.op in (ops.slice, ops.tile):
        lists = [ops.const_shape(_permuted(shape_values(v), perms)) for v in node.inputs[1:]]
        return rebuilt(node, *operands, *lists)
    return rebuilt(node, *operands)


@rule(*having(Trait.ELEMENTWISE))
def sink_reshape(node: Node, context: Context) -> Replacement:
    """Reshape once after an elementwise operator, not before, if its variables had one shape.

    The same elements meet. A constant must vary along one axis at most, which both shapes have.
    """
    operands = data_operands(node)
    sources = {}
    for variable in (operand for operand in operands if operand.known is None):
        reshape = made_by(variable, ops.reshape)
        if reshape is None or variable.shape != node.output.shape:
            return None
        if context.has_other_users(variable) or not may_overtake(reshape):
            return None
        sources[variable] = reshape.inputs[0]
    if len({source.shape for source in sources.values()}) != 1:
        return None
    source = next(iter(sources.values()))
    if is_per_channel(node) and source.shape[-1:] != node.output.shape[-1:]:
        return None
    moved = []
    for operand in operands:
        fitted = sources.get(operand) or _refitted(operand, node.output, source)
        if fitted is None:
            return None
        moved.append(fitted)
    assert reshape
    return rebuilt(reshape, rebuilt(node, *moved))


def _refitted(operand: Value, old: Value, new: Value) -> Value | None:
    """A constant that broadcasts over `new` as `operand` does over `old`."""
    assert operand.known is not None
    data = without_repeats(operand.known)
    if data.size == 1:
        return constant(data.reshape([1] * new.rank), operand)
    if data.size not in data.shape:
        return None
    step = math.prod(old.shape[data.shape.index(data.size) + 1 :])
    for axis, size in enumerate(new.shape):
        if size == data.size and math.prod(new.shape[axis + 1 :]) == step:
            shape = [size if each == axis else 1 for each in range(new.rank)]
            return constant(data.reshape(shape), operand)
    return None


RULES = (merge_transposes, transpose_as_reshape, sink_transposes, sink_reshape)
