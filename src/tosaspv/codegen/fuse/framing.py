"""Has kernels write their results straight into the PAD or CONCAT that follows them.

That operator then needs no kernel, and whatever else reads a result finds it in the larger tensor.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.fuse.groups import Fused, Group, copy_of
from tosaspv.codegen.fuse.sites import Margins, Site
from tosaspv.codegen.kernel.storage import VECTOR_BYTES, Frame
from tosaspv.codegen.kernel.tensor_access import immediate
from tosaspv.ir import Ints, Node, Value

_MOST_COPIES = 4
"""Of each result, that the kernel before a nearest RESIZE stores."""


class _Part(NamedTuple):
    value: Value
    start: Ints
    """Where it lies in the root of the group that assembles it."""


def frame(
    groups: Sequence[Fused],
    overwrites: Mapping[Fused, Value],
    inputs: Collection[Value],
    outputs: Collection[Value],
) -> list[Group]:
    """Each group at its site, and the copies that some need. `overwrites` is the state's."""
    framer = _Framer(groups, overwrites, inputs, outputs)
    # A tensor's place must be known before those of its own parts.
    copiers = {group: framer.place_parts_of(group) for group in reversed(groups)}
    return [framer.placed(each) for group in groups for each in (*copiers[group], group)]


class _Framer:
    def __init__(
        self,
        groups: Sequence[Fused],
        overwrites: Mapping[Fused, Value],
        inputs: Collection[Value],
        outputs: Collection[Value],
    ) -> None:
        self._sites = {group: Site(overwrites.get(group)) for group in groups}
        self._frames: dict[Value, Frame] = {}
        self._margins_around: dict[Value, Margins] = {}
        self._order = {group: place for place, group in enumerate(groups)}
        self._varying = {*inputs}
        renamed = {group.stored[0] for group in groups if group.is_alias}
        for group in groups:
            if not self._varying.isdisjoint(group.stored):
                self._varying.add(group.root)
        self._makers = {
            group.root: group
            for group in groups
            if group.root in self._varying
            and group.root not in outputs
            and not (group.is_alias or group in overwrites or group.nodes[0].op is ops.scatter)
            and group.root not in renamed
        }

    def placed(self, group: Fused) -> Group:
        used = (group.root, *group.stored)
        frames = {value: self._frames[value] for value in used if value in self._frames}
        return Group.at(self._sites[group]._replace(frames=frames), group)

    def place_parts_of(self, group: Fused) -> list[Fused]:
        """Gives the kernel for a part that must be copied. There is never more than one."""
        root, site = group.root, self._sites[group]
        parts = [] if site.overwrites else _parts_of(group, self._frames.get(root))
        if len(parts) == 1 and self._finds_its_margins(group, parts[0]):
            return []
        sources = [_source_of(group, part.value) for part in parts]
        made = [s in self._makers and sources.count(s) == 1 for s in sources]
        if not any(made) or made.count(False) > 1:
            return []
        outer = self._frames.get(root, Frame(root.shape, root.shape, (0,) * root.rank))
        writers = [
            self._makers.pop(source) if is_made else _copier(group, part.value)
            for part, source, is_made in zip(parts, sources, made, strict=True)
        ]
        margins = site.margins or _margins_of(group.nodes[0])
        # The margins are filled first, since a part may be read with them before all is written.
        earliest = min(writers, key=lambda writer: self._order.get(writer, len(self._order)))
        for part, writer, is_made in zip(parts, writers, made, strict=True):
            frame = Frame(part.value.shape, outer.whole, _plus(outer.start, part.start))
            frame = _in_rows_of_vectors(frame, root.dtype.numpy.itemsize)
            if is_made and (repeat := _repeat_behind(group, part.value)):
                frame = frame._replace(
                    shape=repeat.inputs[0].shape, repeats=repeat.attributes["counts"]
                )
            elif is_made and margins:
                self._margins_around[writer.root] = margins
            self._frames[writer.root] = frame
            own_margins = margins if writer is earliest else None
            self._sites[writer] = Site(home=site.home or root, margins=own_margins)
        self._sites[group] = site._replace(first_part=writers[0].root)
        return [writer for writer, is_made in zip(writers, made, strict=True) if not is_made]

    def _finds_its_margins(self, group: Fused, part: _Part) -> bool:
        """A PAD needs no kernel if its input already lies in enough of the same padding."""
        root, wanted = group.root, _margins_of(group.nodes[0])
        source = _behind_reshapes(group, part.value)
        margins = self._margins_around.get(source)
        if not (wanted and margins and wanted.word == margins.word and root in self._makers):
            return False
        frame = self._frames[source]
        start = _plus(frame.start, np.negative(part.start))
        if frame.shape != part.value.shape:
            return False
        for axis, (size, first) in enumerate(zip(root.shape, start, strict=True)):
            is_at_the_edges = frame.shape[axis] == margins.frame.shape[axis]
            has_room = is_at_the_edges and 0 <= first <= frame.whole[axis] - size
            if size != frame.shape[axis] and not has_room:
                return False
        del self._makers[root]
        self._frames[root] = Frame(root.shape, frame.whole, start)
        self._sites[group] = Site(first_part=source)
        return True


def _plus(start: Ints, distance: ArrayLike) -> Ints:
    return tuple(np.add(start, distance).tolist())


def _in_rows_of_vectors(frame: Frame, itemsize: int) -> Frame:
    """Its last axes as one, or a kernel could not tell that its stores stay aligned."""
    shape, whole, start, _ = frame
    while shape[-1] * itemsize % VECTOR_BYTES:
        length = whole[-1]
        shape, whole, start = ((*x[:-2], x[-2] * length) for x in (shape, whole, start))
    return Frame(shape, whole, start)


def _copier(group: Fused, value: Value) -> Fused:
    """The kernel for one of the group's parts, which is stored or is a view of what is."""
    copy = copy_of(value)
    stored, paths = dict.fromkeys(copy.stored), dict(copy.paths)
    for node in group.nodes:
        if node.output in stored:
            del stored[node.output]
            paths[node] = group.paths[node]
            stored |= {x: None for x in node.inputs if immediate(x) is None}
    return Fused(tuple(paths), tuple(stored), paths)


def _parts_of(group: Fused, outer: Frame | None) -> list[_Part]:
    """What the root is put together from, if each part lies in whole vectors."""
    root, first = group.root, group.nodes[0]
    if group.anchor or group.rows or (outer and (outer.shape != root.shape or outer.repeats)):
        return []
    whole = _Part(root, (0,) * root.rank)
    if first.op is ops.pad:
        input, amounts, fill = first.inputs
        assert amounts.known is not None
        if outer or fill in group.stored or amounts.known[-2:].any():
            return []
        whole = _Part(input, tuple(amounts.known[::2].tolist()))
    parts, joining, together = [whole], whole.value.producer, -1
    if joining and joining in group.paths and joining.op is ops.concat:
        parts, start, axis = [], [*whole.start], joining.attributes["axis"]
        for value in joining.inputs:
            parts.append(_Part(value, tuple(start)))
            start[axis] += value.shape[axis]
        if (
            joining is first
            and not outer
            and not any(_repeat_behind(group, p.value) for p in parts)
        ):
            together = axis
    itemsize = root.dtype.numpy.itemsize
    if parts[0].value is root or itemsize > 4:
        return []
    is_ragged = any(
        math.prod(part.value.shape[together:]) * itemsize % VECTOR_BYTES for part in parts
    )
    return [] if is_ragged else parts


def _source_of(group: Fused, part: Value) -> Value:
    """The tensor whose kernel could write the part."""
    repeat = _repeat_behind(group, part)
    return _behind_reshapes(group, repeat.inputs[0] if repeat else part)


def _repeat_behind(group: Fused, part: Value) -> Node | None:
    node = part.producer
    if node and node in group.paths and steps.is_whole_repeat(node):
        return node if math.prod(node.attributes["counts"]) <= _MOST_COPIES else None
    return None


def _behind_reshapes(group: Fused, value: Value) -> Value:
    while value.producer and value.producer in group.paths and value.producer.op is ops.reshape:
        value = value.producer.inputs[0]
    return value


def _margins_of(node: Node) -> Margins | None:
    if node.op is not ops.pad:
        return None
    input, amounts, fill = node.inputs
    assert amounts.known is not None and fill.known is not None
    word = np.repeat(fill.known, 4 // fill.known.itemsize).view(np.int32).item()
    return Margins(Frame(input.shape, node.output.shape, tuple(amounts.known[::2].tolist())), word)
