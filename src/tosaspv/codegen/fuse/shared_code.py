"""Lets kernels that differ only in offsets and scalars share their code.

The numbers in which they differ go to `Dispatch.scalars`. The rest stay in the code.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.kernel.elements import OFFSETS
from tosaspv.codegen.kernel.tensor_access import FRAME_START, Pushed, immediate, is_table
from tosaspv.codegen.shader.buffers import MAX_SCALARS
from tosaspv.ir import Array, DType, Node, Value

_MOST_PUSHED = MAX_SCALARS - 1
"""The first scalar says which piece of a kernel a dispatch is."""


def push_what_differs(groups: Sequence[Group]) -> list[Group]:
    """The groups, each with its `pushed`."""
    pushed: dict[Group, dict[tuple[Value, int], Pushed]] = {group: {} for group in groups}
    alike = defaultdict(list)
    for group in groups:
        if not group.alias_of:
            alike[outline(group)].append(group)
    for family in alike.values():
        numbers = [numbers_of(group) for group in family]
        columns = list(zip(*(each.values() for each in numbers), strict=True))
        varying = [place for place, column in enumerate(columns) if len(set(column)) > 1]
        for place in varying if len(varying) <= _MOST_PUSHED else ():
            column = columns[place]
            least, most = min(column), max(column)
            step = math.gcd(*(number - least for number in column))
            for group, own in zip(family, numbers, strict=True):
                value, element = key = list(own)[place]
                slot = len(pushed[group]) + 1
                is_offset = element == FRAME_START or value.dtype is DType.SHAPE
                pushed[group][key] = Pushed(slot, least, most, step, own[key], is_offset)
    return [replace(group, pushed=pushed[group]) for group in groups]


def structure(group: Group) -> Hashable:
    """All that a kernel's code depends on."""
    numbers = [
        group.pushed[key].encoding if key in group.pushed else number
        for key, number in numbers_of(group).items()
    ]
    if not (stretched := group.stretched):
        return outline(group), tuple(numbers)
    extents = tuple(stretched.extents.get(value) for value in (group.root, *group.stored))
    return outline(group), tuple(numbers), stretched.slot, extents


def outline(group: Group) -> Hashable:
    """The structure without the numbers that could be pushed."""
    names: dict[Value, int] = {value: slot for slot, value in enumerate(group.stored)}
    description: list[Hashable] = [
        (value.type, value.known is None, is_table(value), _frame_outline(group, value))
        for value in group.stored
    ]
    for node in reversed(group.nodes):
        operands: list[Hashable] = []
        for number, value in enumerate(node.inputs):
            data = immediate(value)
            if data is None or _may_be_pushed(node, number):
                operands.append((names.setdefault(value, len(names)), value.type))
            else:
                operands.append((value.type, data.tobytes()))
        description.append((node.op.name, *operands, repr(node.attributes), node.output.type))
        names[node.output] = len(names)
    site = group.site
    return *description, site.overwrites is None, _frame_outline(group, group.root), site.margins


def _frame_outline(group: Group, value: Value) -> Hashable:
    frame = group.site.frames.get(value)
    return frame and frame._replace(start=())


def numbers_of(group: Group) -> dict[tuple[Value, int], int]:
    """The frames' starts and the immediates' elements. A float is given as its bits in f32."""
    return {(value, FRAME_START): frame.first for value, frame in group.site.frames.items()} | {
        (value, place): number
        for value, data in _pushable(group)
        for place, number in enumerate(_as_integers(data, value.dtype))
    }


def _pushable(group: Group) -> Iterator[tuple[Value, Array]]:
    for node in reversed(group.nodes):
        for number, value in enumerate(node.inputs):
            if _may_be_pushed(node, number) and (data := immediate(value)) is not None:
                yield value, data


def _may_be_pushed(node: Node, operand: int) -> bool:
    dtype = node.inputs[operand].dtype
    return OFFSETS.get(node.op) == operand if dtype is DType.SHAPE else dtype is not DType.INT48


def _as_integers(data: Array, dtype: DType) -> list[int]:
    words = data.astype(np.float32).view(np.int32) if dtype.is_float else data.astype(np.int64)
    return [*words.tolist()]
