"""Collects a graph's stages and the memory that they touch, and turns them into a plan."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tosaspv.codegen import steps
from tosaspv.codegen.contents import Contents
from tosaspv.codegen.fuse.feedback import Ports
from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.kernel.group_kernel import LOOSE, RESULT, TABLES, Stage, table_layout
from tosaspv.codegen.schedule import placement
from tosaspv.codegen.schedule.blocks import Block, Blocks
from tosaspv.codegen.schedule.traffic import bytes_moved
from tosaspv.codegen.step_builder import Origin
from tosaspv.ir import Graph, Node, UnsupportedError, Value
from tosaspv.ops.declaration import multiply_adds
from tosaspv.ops.reference import constant_data
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.program.needs import needs_of
from tosaspv.program.plan import Argument, Dispatch, Kind, Plan, Port, Region

_MOST_ELEMENTS = 2**31 - 1
"""Kernels index with 32-bit integers."""


class _Step(NamedTuple):
    dispatch: Dispatch
    """Without its arguments, and before it is known whether it waits."""
    stage: Stage
    blocks: list[Block]


class Schedule:
    def __init__(
        self,
        graph: Graph,
        ports: Ports,
        origins: Mapping[Node, Origin],
        device: DeviceProfile,
        contents: Contents,
    ) -> None:
        self._ports = ports
        self._origins = origins
        self._device = device
        self._contents = contents
        self._steps: list[_Step] = []
        self._preparations: list[_Step] = []
        self._memory = Blocks(device, contents)
        self._blocks = {
            value: self._memory.add(Block(value.type.nbytes, kind, port=number))
            for kind, values in ((Kind.INPUT, ports.inputs), (Kind.STATE, ports.state))
            for number, value in enumerate(values)
        }
        self._multiply_adds = _multiply_adds(graph, origins)

    def alias(self, value: Value, source: Value) -> None:
        self._blocks[value] = self._block_of(source)

    def run(
        self, group: Group, stages: Sequence[Stage], reason: str, grown: Group | None = None
    ) -> None:
        """`grown` is the group as its code was written, if that is stretched."""
        root, site, now = group.root, group.site, len(self._steps)
        kinds = {self._blocks[value].kind for value in group.stored if value in self._blocks}
        is_fixed = kinds <= {Kind.CONSTANT} and not (site.overwrites or site.home)
        if content := self._contents.of(root) if is_fixed else None:
            is_prepared = self._memory.has(content)
            self._blocks[root] = self._memory.constant(content, root.type.nbytes)
            if is_prepared:
                return
        elif site.overwrites:
            self._blocks[root] = self._blocks[site.overwrites]
        else:
            home = site.home or root
            if home not in self._blocks:
                block = Block(site.bytes_of(root), Kind.SCRATCH, now, now)
                self._blocks[home] = self._memory.add(block)
            self._blocks[root] = self._blocks[home]
        keys = dict.fromkeys(key for stage in stages for key, _, _ in stage.buffers)
        owners = {key: grown if grown and key == TABLES else group for key in keys}
        blocks = {key: self._buffer(owners[key], key, is_prepared=bool(content)) for key in keys}
        lengths = [grown.stretched.length] if grown and grown.stretched else []
        sequence = self._preparations if content else self._steps
        for stage, dispatch in self._dispatches_of(group, stages, reason, lengths):
            sequence.append(_Step(dispatch, stage, [blocks[key] for key, _, _ in stage.buffers]))
        for block in blocks.values():
            block.last = max(block.last, len(self._steps) - 1)

    def _dispatches_of(
        self, group: Group, stages: Sequence[Stage], reason: str, lengths: Sequence[int]
    ) -> Iterator[tuple[Stage, Dispatch]]:
        sources = (self._origins.get(node, (node,)) for node in reversed(group.nodes))
        originals = dict.fromkeys(node for origin in sources for node in origin)
        named = (node for node in originals if node.location.layer)
        heaviest_first = sorted(named, key=multiply_adds, reverse=True)
        layers = dict.fromkeys(node.location.layer for node in heaviest_first)
        pushed = [*(each.word for each in group.pushed.values()), *lengths]
        products = sum(self._multiply_adds.get(node, 0) for node in group.nodes)
        for stage in stages:
            is_main = stage is stages[0]
            for piece in range(stage.pieces):
                dispatch = Dispatch(
                    code=stage.code,
                    arguments=(),
                    workgroups=stage.workgroups,
                    waits=False,
                    name=stage.name,
                    operators=tuple(node.op.name for node in originals),
                    multiply_adds=(products + piece) // stage.pieces if is_main else 0,
                    bytes_moved=(bytes_moved(group, stage) + piece) // stage.pieces,
                    reason=reason,
                    layers=tuple(layers),
                    scalars=(piece, *pushed) if pushed or stage.pieces > 1 else (),
                    shared_bytes=stage.shared_bytes,
                    loop_turns=stage.loop_turns,
                    matrix_shape=stage.matrix_shape,
                    work=(group.work if is_main else group.root.type.size) // stage.pieces,
                )
                yield stage, dispatch

    def plan(self) -> Plan:
        memory, device, regions = self._memory, self._device, self._memory.regions
        for number, block in enumerate(map(self._block_of, self._ports.outputs)):
            if block.kind is Kind.SCRATCH:
                block.kind, block.port = Kind.OUTPUT, number
        scratch_sizes = memory.place_scratch()
        state_sizes = memory.place_state([self._blocks[value] for value in self._ports.state])
        in_runs = {block for step in self._steps for block in step.blocks}
        in_runs.update(self._blocks[value] for value in self._ports.outputs)
        preparations = functools.partial(_placed, self._preparations, regions, device)
        constants = memory.place_constants(preparations, in_runs)
        inputs, outputs, state = (
            tuple(Port(value.type, regions[self._blocks[value]]) for value in values)
            for values in self._ports
        )
        dispatches = tuple(_placed(self._steps, regions, device))
        plan = Plan(inputs, outputs, dispatches, scratch_sizes, constants, state, state_sizes)
        return replace(plan, needs=needs_of(dispatches + plan.preparations, device))

    def _buffer(self, group: Group, key: int, *, is_prepared: bool) -> Block:
        if key == LOOSE:
            kind, now = Kind.CONSTANT if is_prepared else Kind.SCRATCH, len(self._steps)
            return self._memory.add(Block(4 * group.root.type.size, kind, now, now))
        if key == TABLES:
            return self._tables(group)
        return self._block_of(group.root if key == RESULT else group.stored[key])

    def _block_of(self, value: Value) -> Block:
        if value not in self._blocks:
            size = constant_data(value).nbytes
            self._blocks[value] = self._memory.constant(self._contents.as_stored(value), size)
        return self._blocks[value]

    def _tables(self, group: Group) -> Block:
        starts, size = table_layout(group)
        data = np.zeros(size, np.uint8)
        for value, start in starts.items():
            bytes = np.ascontiguousarray(value.known).reshape(-1).view(np.uint8)
            data[start : start + bytes.size] = bytes
        return self._memory.constant(self._contents.entry(data.tobytes(), data), size)


def _placed(
    sequence: Sequence[_Step], regions: Mapping[Block, Region], device: DeviceProfile
) -> Iterator[Dispatch]:
    arguments = [
        tuple(
            Argument(regions[block], is_written, by_address)
            for block, (_, is_written, by_address) in zip(blocks, stage.buffers, strict=True)
        )
        for _, stage, blocks in sequence
    ]
    submitted = 0
    for (dispatch, *_), used, waits in zip(
        sequence, arguments, placement.barriers(arguments), strict=True
    ):
        starts = submitted > 0 and submitted + dispatch.work > device.max_submission_work
        submitted = dispatch.work if starts else submitted + dispatch.work
        yield replace(dispatch, arguments=used, waits=waits or starts, starts_submission=starts)


def require_indexable(graph: Graph) -> None:
    for node in graph.nodes:
        for value in (*node.inputs, *node.outputs):
            if value.type.size > _MOST_ELEMENTS:
                place = f"{node.location}: " if str(node.location) else ""
                raise UnsupportedError(
                    f"{place}{node.op.name}: the compute backend takes at most "
                    f"{_MOST_ELEMENTS:,} elements in a tensor; found {value.type}"
                )


def _multiply_adds(graph: Graph, origins: Mapping[Node, Origin]) -> dict[Node, int]:
    """Each anchor's share of what its operators define, without the padding that tiles add."""
    anchors = {
        node: node.attributes["problem"].work
        for node in graph.nodes
        if node.op is steps.anchor and not node.attributes["choice"].strategy.only_transforms
    }
    totals: Counter[Origin] = Counter()
    for anchor, work in anchors.items():
        totals[origins[anchor]] += work
    return {
        anchor: sum(map(multiply_adds, origins[anchor])) * work // totals[origins[anchor]]
        for anchor, work in anchors.items()
        if work
    }
