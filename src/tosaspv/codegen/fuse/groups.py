"""Decides which nodes share a kernel.

Walking back from the outputs, a node joins the group of its users when they are all in one group
and all read it in the same way, so that each element is computed about once. A group has at most
one *anchor*, a strategy's own step, whose pointwise followers run before its store, and which may
compute an operand from another. Or it has reductions over one set of rows, as softmax does.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.fuse.sites import Site
from tosaspv.codegen.kernel.elements import INDEXED, POINTWISE, READS_STORED
from tosaspv.codegen.kernel.reducers import REDUCERS, Rows
from tosaspv.codegen.kernel.storage import VECTOR_BYTES
from tosaspv.codegen.kernel.tensor_access import Pushed, Stretched, buffers_for, immediate, users_in
from tosaspv.codegen.problem import Fusing
from tosaspv.ir import Graph, Node, ResizeMode, Value
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.traits import Trait

_MOST_NODES = 512
"""Bounds a kernel's size. An exact power takes about 200, and is slow in pieces."""
_MOST_NODES_BY_ANCHOR = 64
"""An anchor's kernel repeats its other nodes for each element of a tile."""
_DEEPEST = 128
"""Bounds the depth to which element functions call each other. An indexed one counts twice."""
_TINY = 1024
"""Elements below which a dispatch costs more than computing some of them again."""


@dataclass(frozen=True)
class _Spread:
    """An operand with one element for each row is read by every element of the row."""

    rows: Rows


@dataclass(frozen=True)
class _Reduced:
    rows: Rows


@dataclass(frozen=True)
class _Moved:
    by: Node
    operand: int
    repeats: bool


Path: TypeAlias = tuple[Hashable, ...]
"""How an element of a group's root leads to an element of a node. Empty means the same offset."""


@dataclass(frozen=True, eq=False)
class Fused:
    """The nodes of one kernel, each before its operands. Only the root's result is stored."""

    nodes: tuple[Node, ...]
    stored: tuple[Value, ...]
    """The tensors that it reads from memory."""
    paths: Mapping[Node, Path]
    anchor: Node | None = None
    rows: Rows | None = None

    @property
    def work(self) -> int:
        """An estimate of its operations."""
        sizes = (max(v.type.size for v in (*node.inputs[:1], node.output)) for node in self.nodes)
        anchors = (node for node in self.nodes if node.op is steps.anchor)
        return sum(sizes) + sum(int(node.attributes["problem"].work) for node in anchors)

    @property
    def root(self) -> Value:
        return self.nodes[0].output

    @property
    def is_alias(self) -> bool:
        """The root lies where the one tensor read does, so no kernel is needed."""
        return bool(self.stored) and all(node.op is ops.reshape for node in self.nodes)

    def once_per_row(self) -> list[Node]:
        """The reductions, and the other nodes with one element a row, each after its operands."""
        assert self.rows
        is_reduced = self.root.type.size == self.rows.outer * self.rows.inner
        path = () if is_reduced else (_Spread(self.rows),)
        return [node for node in reversed(self.nodes) if self.paths[node] == path]


@dataclass(frozen=True, eq=False)
class Group(Fused):
    """What fusion decided, with what later passes did. It is all that a kernel is written from."""

    site: Site = field(default_factory=Site)
    pushed: Mapping[tuple[Value, int], Pushed] = field(default_factory=dict)
    """The numbers in which it differs from others that share its code."""
    stretched: Stretched | None = None

    def renamed(
        self, nodes: Mapping[Node, Node], values: Mapping[Value, Value], rows: Rows | None
    ) -> "Group":
        """The same group of other nodes, whose shapes may differ."""

        def moved(step: Hashable) -> Hashable:
            return type(step)(rows) if rows and isinstance(step, _Spread | _Reduced) else step

        return replace(
            self,
            nodes=tuple(nodes[node] for node in self.nodes),
            stored=tuple(values[value] for value in self.stored),
            paths={nodes[node]: tuple(map(moved, self.paths[node])) for node in self.nodes},
            anchor=self.anchor and nodes[self.anchor],
            rows=rows,
        )

    @staticmethod
    def at(site: Site, fused: Fused) -> "Group":
        return Group(fused.nodes, fused.stored, fused.paths, fused.anchor, fused.rows, site)

    @property
    def alias_of(self) -> Value | None:
        """If it needs no kernel: a tensor whose memory holds its root."""
        return self.site.first_part or (self.stored[0] if self.is_alias else None)


@dataclass(eq=False)
class _Growing:
    """A group that more nodes may still join."""

    root: Value
    stored: dict[Value, None] = field(default_factory=dict)
    paths: dict[Node, Path] = field(default_factory=dict)
    depths: dict[Value, int] = field(default_factory=dict)
    anchor: Node | None = None
    rows: Rows | None = None

    def has_room_for(self, node: Node) -> bool:
        has_anchor = self.anchor or node.op is steps.anchor
        most = _MOST_NODES_BY_ANCHOR if has_anchor else _MOST_NODES
        return len(self.paths) < most and self.depths[node.output] < _DEEPEST

    def add(self, node: Node, path: Path, stored: dict[Value, None]) -> None:
        self.paths[node] = path
        depth = self.depths.get(node.output, 0) + (1 if node.op in POINTWISE else 2)
        self.depths |= {value: max(depth, self.depths.get(value, 0)) for value in node.inputs}
        self.stored.pop(node.output, None)
        self.stored.update(stored)
        if node.op is steps.anchor:
            self.anchor = self.anchor or node
        elif node.op in REDUCERS:
            self.rows = _rows_of(node)

    def finished(self) -> Fused:
        return Fused(tuple(self.paths), tuple(self.stored), self.paths, self.anchor, self.rows)


def copy_of(value: Value) -> Fused:
    node = ops.identity(value).producer
    assert node is not None
    return Fused((node,), (value,) if immediate(value) is None else (), {node: ()})


def fuse(graph: Graph, most_buffers: int) -> list[Fused]:
    """The groups, each after those that it reads.

    A group that is half grown reads values which may yet join it. So its buffers are counted at
    each step only if it would otherwise end with too many.
    """
    groups = _grown(graph, lambda root, stored: True)
    fitting = {group.root for group in groups if buffers_for(group.stored) < most_buffers}
    if len(fitting) == len(groups):
        return groups
    return _grown(graph, lambda root, stored: root in fitting or buffers_for(stored) < most_buffers)


def _grown(graph: Graph, may_read: Callable[[Value, Set[Value]], bool]) -> list[Fused]:
    """`may_read` says whether the group of a root may read these tensors from memory."""
    leaders = _leaders(graph)
    uses: defaultdict[Value, set[tuple[_Growing | None, Path]]] = defaultdict(set)
    for value in graph.outputs.values():
        uses[value].add((None, ()))
    groups = []
    for node in reversed(graph.nodes):
        (group, path), *others = uses.pop(node.output)
        stored = dict.fromkeys(value for value in node.inputs if immediate(value) is None)
        if not (
            group
            and not others
            and _joins(node, group, path, leaders.get(node))
            and may_read(group.root, {*group.stored, *stored} - {node.output})
        ):
            group, path = _Growing(node.output), ()
            groups.append(group)
        group.add(node, path, stored)
        for value, onward in _paths_onward(node, path):
            uses[value].add((group, onward))
    return [group.finished() for group in reversed(groups)]


def _rows_of(reduction: Node) -> Rows:
    return Rows.along(reduction.inputs[0].shape, reduction.attributes["axis"])


def _keeps_offset(node: Node, operand: int) -> bool:
    keeps_first = node.op is ops.reshape or _has(node, Trait.ELEMENTWISE)
    # A GATHER of single elements is a table, which is how plain PRO-INT interpolates.
    is_index = node.op is ops.gather and operand == 1
    is_pointwise = node.op in POINTWISE or (keeps_first and operand == 0) or is_index
    return is_pointwise and node.inputs[operand].type.size == node.output.type.size


def _leaders(graph: Graph) -> dict[Node, Node]:
    """For each node, the anchor or reduction whose results it follows element by element."""
    users = users_in(graph)
    leaders: dict[Node, Node] = {}
    for node in graph.nodes:
        if _takes_followers(node) or node.op in REDUCERS:
            leaders[node] = node
            continue
        for operand, value in enumerate(node.inputs):
            leader = leaders.get(value.producer) if value.producer else None
            if leader and _keeps_offset(node, operand):
                if leader.op in REDUCERS:
                    leaders.setdefault(node, leader)
                elif len(users[value]) == 1:
                    leaders[node] = leader
    return leaders


def _joins(node: Node, group: _Growing, path: Path, leader: Node | None) -> bool:
    movers = [step for step in path if isinstance(step, _Moved)]
    if not group.has_room_for(node) or _stands_alone(node):
        return False
    if reading := next((step for step in movers[::-1] if step.by.op is steps.anchor), None):
        fusing = _fusing(reading.by)
        if reading is path[-1] and reading.operand in fusing.computed and _has_elements(node):
            return True
        return _is_read_through(node, fusing, reading.operand)
    if any(_stands_alone(step.by) for step in movers):
        return False
    if leader and leader.op is steps.anchor:
        if _admits_anchor(group, path):
            return True
        # The anchor's own kernel runs its followers, and stores the narrowest of their results.
        return node is not leader and _widens(node)
    if leader and _admits_reduction(group, path, _rows_of(leader)):
        return True
    # A reduction's kernel runs its followers, and can write what they give into the padding.
    if node.op in REDUCERS or (leader and movers and movers[0].by.op is ops.pad):
        return False
    if leader and group.anchor and not path:  # Such as the sum of a product's splits.
        return _widens(node)
    repeats = any(step.repeats for step in movers) or any(
        isinstance(step, _Spread) for step in path
    )
    is_tiny = node.op in POINTWISE and group.root.type.size <= _TINY
    return not repeats or is_tiny or _has(node, Trait.VIEW)


def _widens(node: Node) -> bool:
    return node.output.dtype.bits > node.inputs[0].dtype.bits


def is_view(node: Node) -> bool:
    """Whether each result is one element of its first operand, from a place known beforehand."""
    if node.op is ops.resize:
        is_nearest = node.attributes["mode"] is ResizeMode.NEAREST_NEIGHBOR
        return is_nearest and node.output.dtype is node.inputs[0].dtype
    return _has(node, Trait.VIEW)


def _has(node: Node, trait: Trait) -> bool:
    return operator_of(node).has(trait)


def _fusing(anchor: Node) -> Fusing:
    fusing: Fusing = anchor.attributes["fusing"]
    return fusing


def _has_elements(node: Node) -> bool:
    return node.op in POINTWISE or (node.op is steps.anchor and _fusing(node).has_elements)


def _takes_followers(node: Node) -> bool:
    return node.op is steps.anchor and _fusing(node).followers


def _stands_alone(node: Node) -> bool:
    """It joins no user's kernel. Unless it is an anchor, nothing joins its own."""
    if node.op in INDEXED:
        return node.op in READS_STORED
    return not (node.op in POINTWISE or node.op in REDUCERS or _takes_followers(node))


def _is_read_through(node: Node, fusing: Fusing, operand: int) -> bool:
    if operand in fusing.any_views:
        return _has(node, Trait.VIEW)
    return operand in fusing.channel_views and _keeps_channels(node)


def _keeps_channels(node: Node) -> bool:
    """Whether it only moves elements, and leaves those of the last axis in their vectors."""
    if node.op is ops.transpose:
        return bool(node.attributes["perms"][-1] == node.output.rank - 1)
    if node.op is ops.slice:
        input, start, _ = node.inputs
        assert start.known is not None
        cuts = start.known[-1], node.output.shape[-1], input.shape[-1]
        is_aligned = math.gcd(*cuts) * input.dtype.numpy.itemsize % VECTOR_BYTES == 0
        return is_aligned or node.output.shape[-1] == input.shape[-1]
    if node.op is ops.resize:
        return is_view(node)
    return node.op in (ops.reshape, steps.repeat)


def _admits_anchor(group: _Growing, path: Path) -> bool:
    return path == () and group.anchor is None and group.rows is None


def _admits_reduction(group: _Growing, path: Path, rows: Rows) -> bool:
    return group.anchor is None and group.rows in (None, rows) and path in ((), (_Spread(rows),))


def _paths_onward(node: Node, path: Path) -> Iterator[tuple[Value, Path]]:
    for operand, value in enumerate(node.inputs):
        if _keeps_offset(node, operand):
            yield value, path
        elif node.op in REDUCERS:
            yield value, _then(path, _Reduced(_rows_of(node)), undoing=_Spread(_rows_of(node)))
        elif node.op in POINTWISE and (rows := _spread_over(value, node.output)):
            yield value, _then(path, _Spread(rows), undoing=_Reduced(rows))
        else:
            reads_once = _has(node, Trait.VIEW) and not _has(node, Trait.REPEATS)
            yield value, (*path, _Moved(node, operand, repeats=not reads_once))


def _then(path: Path, step: Hashable, undoing: Hashable) -> Path:
    return () if path == (undoing,) else (*path, step)


def _spread_over(operand: Value, result: Value) -> Rows | None:
    axes = [axis for axis, size in enumerate(operand.shape) if size != result.shape[axis]]
    return Rows.along(result.shape, axes[0]) if len(axes) == 1 else None
