"""Has kernels write their results straight into the PAD or CONCAT that follows them.

That operator then needs no kernel, and whatever else reads a result finds it in the larger tensor.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.codegen.fuse.groups import Group, Margins, copy_of
from tosaspv.codegen.kernel.storage import VECTOR_BYTES, Frame
from tosaspv.codegen.kernel.tensor_access import immediate
from tosaspv.ir import Ints, Node, TensorType, Value


class _Part(NamedTuple):
    value: Value
    start: Ints
    """Where it lies in the root of the group that assembles it."""


def frame(
    groups: Sequence[Group], inputs: Collection[Value], outputs: Collection[Value]
) -> list[Group]:
    """The groups that remain, with their `frames`, `home` and `margins` set."""
    framer = _Framer(groups, inputs, outputs)
    # A tensor's place must be known before those of its own parts.
    remaining = [framer.what_remains_of(group) for group in reversed(groups)]
    return [each for some in reversed(remaining) for each in some]


def bytes_of(group: Group, value: Value) -> int:
    """Those of the buffer in which a group's root, or a tensor that it reads, lies."""
    found = group.frames.get(value)
    return TensorType(value.dtype, found.whole if found else value.shape).nbytes


class _Framer:
    def __init__(
        self, groups: Sequence[Group], inputs: Collection[Value], outputs: Collection[Value]
    ) -> None:
        self._readers: defaultdict[Value, list[Group]] = defaultdict(list)
        self._varying = {*inputs}
        for group in groups:
            for value in group.stored:
                self._readers[value].append(group)
            if not self._varying.isdisjoint(group.stored):
                self._varying.add(group.root)
        self._makers = {
            group.root: group
            for group in groups
            if group.root in self._varying
            and group.root not in outputs
            and not (group.is_alias or group.overwrites or group.nodes[0].op is ops.scatter)
            and not any(reader.is_alias for reader in self._readers[group.root])
        }

    def what_remains_of(self, group: Group) -> list[Group]:
        """At most one part may still need copying, so that there are never more kernels."""
        parts = _parts_of(group)
        sources = [_behind_reshapes(group, part.value) for part in parts]
        made = [s in self._makers and sources.count(s) == 1 for s in sources]
        if not any(made) or made.count(False) > 1:
            return [group]
        root = group.root
        outer = group.frames.get(root, Frame(root.shape, root.shape, (0,) * root.rank))
        remaining, writers = [], []
        for part, source, is_made in zip(parts, sources, made, strict=True):
            start = tuple(np.add(outer.start, part.start).tolist())
            writer = self._makers.pop(source) if is_made else self._copier(group, part.value)
            writer.home = group.home or root
            for each in (writer, *self._readers[writer.root]):
                each.frames[writer.root] = Frame(part.value.shape, outer.whole, start)
            writers.append(writer)
            remaining += [] if is_made else [writer]
        writers[0].margins = group.margins or _margins_of(group.nodes[0])
        group.nodes, group.stored, group.is_assembled = (
            group.nodes[:1],
            {writers[0].root: None},
            True,
        )
        return [*remaining, group]

    def _copier(self, group: Group, value: Value) -> Group:
        """The kernel for one of the group's parts, which is stored or is a view of what is."""
        copier = copy_of(value)
        for node in group.nodes:
            if node.output in copier.stored:
                del copier.stored[node.output]
                copier.nodes.append(node)
                copier.paths[node] = group.paths[node]
                copier.stored |= {x: None for x in node.inputs if immediate(x) is None}
        for stored in copier.stored:
            self._readers[stored].append(copier)
        copier.frames = {x: group.frames[x] for x in copier.stored if x in group.frames}
        return copier


def _parts_of(group: Group) -> list[_Part]:
    """What the root is put together from, if each part lies in whole vectors."""
    root, first = group.root, group.nodes[0]
    outer = group.frames.get(root)
    if group.overwrites or group.anchor or group.rows or (outer and outer.shape != root.shape):
        return []
    whole = _Part(root, (0,) * root.rank)
    if first.op is ops.pad:
        input, amounts, fill = first.inputs
        assert amounts.known is not None
        if outer or fill in group.stored or amounts.known[-2:].any():
            return []
        whole = _Part(input, tuple(amounts.known[::2].tolist()))
    parts, joining = [whole], whole.value.producer
    if joining in group.paths and joining.op is ops.concat:
        parts, start, axis = [], [*whole.start], joining.attributes["axis"]
        for value in joining.inputs:
            parts.append(_Part(value, tuple(start)))
            start[axis] += value.shape[axis]
    itemsize = root.dtype.numpy.itemsize
    if parts[0].value is root or itemsize > 4:
        return []
    is_ragged = any(part.value.shape[-1] * itemsize % VECTOR_BYTES for part in parts)
    return [] if is_ragged else parts


def _behind_reshapes(group: Group, value: Value) -> Value:
    while value.producer in group.paths and value.producer.op is ops.reshape:
        value = value.producer.inputs[0]
    return value


def _margins_of(node: Node) -> Margins | None:
    if node.op is not ops.pad:
        return None
    input, amounts, fill = node.inputs
    assert amounts.known is not None and fill.known is not None
    word = np.repeat(fill.known, 4 // fill.known.itemsize).view(np.int32).item()
    return Margins(Frame(input.shape, node.output.shape, tuple(amounts.known[::2].tolist())), word)
