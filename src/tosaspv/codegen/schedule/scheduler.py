"""Collects a graph's stages and the memory that they touch, and turns them into a plan."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tosaspv.codegen import steps
from tosaspv.codegen.fuse.feedback import Ports
from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.kernel.group_kernel import LOOSE, RESULT, TABLES, Stage, table_layout
from tosaspv.codegen.kernel.storage import padded
from tosaspv.codegen.schedule import placement
from tosaspv.codegen.step_builder import Origin
from tosaspv.ir import Array, Graph, Node, UnsupportedError, Value
from tosaspv.ops.declaration import multiply_adds
from tosaspv.ops.reference import constant_data
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.program.needs import needs_of
from tosaspv.program.plan import Argument, Dispatch, Plan, Port, Region

_MOST_ELEMENTS = 2**31 - 1
"""Kernels index with 32-bit integers."""
_PREFERRED_BUFFER_BYTES = 2**28


@dataclass(eq=False)
class _Block:
    """Memory that is needed from step `first` to step `last`. By default, always."""

    size: int
    first: float = -1
    last: float = math.inf
    data: Array | None = None
    is_fixed: bool = False
    """No input affects it."""


class _Step(NamedTuple):
    dispatch: Dispatch
    """Without its arguments, and before it is known whether it waits."""
    stage: Stage
    blocks: list[_Block]


class Schedule:
    def __init__(self, graph: Graph, origins: Mapping[Node, Origin], device: DeviceProfile) -> None:
        self._origins = origins
        self._device = device
        self._steps: list[_Step] = []
        self._preparations: list[_Step] = []
        self._all_blocks: list[_Block] = []
        self._blocks = {value: self._added(_Block(value.type.nbytes)) for value in graph.inputs}
        self._uploads: dict[Hashable, _Block] = {}
        self._multiply_adds = _multiply_adds(graph, origins)

    def alias(self, value: Value, source: Value) -> None:
        self._blocks[value] = self._block_of(source)

    def run(self, group: Group, stages: Sequence[Stage], reason: str) -> None:
        root, now = group.root, len(self._steps)
        is_fixed = all(self._blocks[v].is_fixed for v in group.stored if v in self._blocks)
        is_fixed = is_fixed and not (group.site.overwrites or group.site.home)
        life: tuple[float, float] = (-1, math.inf) if is_fixed else (now, now)
        if group.site.overwrites:
            self._blocks[root] = self._blocks[group.site.overwrites]
        else:
            home = group.site.home or root
            if home not in self._blocks:
                block = _Block(group.site.bytes_of(root), *life, None, is_fixed)
                self._blocks[home] = self._added(block)
            self._blocks[root] = self._blocks[home]
        keys = dict.fromkeys(key for stage in stages for key, _, _ in stage.buffers)
        blocks = {key: self._buffer(group, key, life) for key in keys}
        sequence = self._preparations if is_fixed else self._steps
        for stage, dispatch in self._dispatches_of(group, stages, reason):
            sequence.append(_Step(dispatch, stage, [blocks[key] for key, _, _ in stage.buffers]))
        for block in blocks.values():
            block.last = max(block.last, len(self._steps) - 1)

    def _dispatches_of(
        self, group: Group, stages: Sequence[Stage], reason: str
    ) -> Iterator[tuple[Stage, Dispatch]]:
        sources = (self._origins.get(node, (node,)) for node in reversed(group.nodes))
        originals = dict.fromkeys(node for origin in sources for node in origin)
        layers = dict.fromkeys(node.location.layer for node in originals if node.location.layer)
        pushed = [each.word for each in group.pushed.values()]
        products = self._multiply_adds.get(group.anchor, 0) if group.anchor else 0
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
                    reason=reason,
                    layers=tuple(layers),
                    scalars=(piece, *pushed) if pushed or stage.pieces > 1 else (),
                    full_subgroups=stage.matrix_shape is not None,
                    work=(group.work if is_main else group.root.type.size) // stage.pieces,
                )
                yield stage, dispatch

    def plan(self, ports: Ports) -> Plan:
        inputs, outputs, state = ports
        for value in outputs:
            block = self._block_of(value)
            block.first, block.last = -1, math.inf
        capacity = min(self._device.max_buffer_bytes, _PREFERRED_BUFFER_BYTES)
        lifetimes = [placement.Lifetime(padded(b.size), b.first, b.last) for b in self._all_blocks]
        placed, sizes = placement.place(
            lifetimes, max(32, self._device.binding_alignment), capacity
        )
        regions = dict(zip(self._all_blocks, placed, strict=True))
        dispatches = tuple(_placed(self._steps, regions, self._device))
        preparations = tuple(_placed(self._preparations, regions, self._device))
        stages = [step.stage for step in self._steps + self._preparations]
        shared_bytes = max((stage.shared_bytes for stage in stages), default=0)
        matrices = dict.fromkeys(stage.matrix_shape for stage in stages if stage.matrix_shape)
        return Plan(
            buffer_sizes=tuple(sizes),
            uploads=tuple((regions[b], b.data) for b in self._all_blocks if b.data is not None),
            inputs=tuple(Port(value.type, regions[self._blocks[value]]) for value in inputs),
            outputs=tuple(Port(value.type, regions[self._blocks[value]]) for value in outputs),
            state=tuple(Port(value.type, regions[self._blocks[value]]) for value in state),
            dispatches=dispatches,
            preparations=preparations,
            needs=needs_of(dispatches + preparations, self._device, shared_bytes, [*matrices]),
        )

    def _buffer(self, group: Group, key: int, life: tuple[float, float]) -> _Block:
        if key == LOOSE:
            return self._added(_Block(4 * group.root.type.size, *life))
        if key == TABLES:
            return self._tables(group)
        return self._block_of(group.root if key == RESULT else list(group.stored)[key])

    def _block_of(self, value: Value) -> _Block:
        if value not in self._blocks:
            data = constant_data(value)
            # Views of one array, such as a tied embedding's two uses, may hold the same bytes.
            key = (data.ctypes.data, data.nbytes) if data.flags.c_contiguous else value
            if key not in self._uploads:
                self._uploads[key] = self._uploaded(data)
            self._blocks[value] = self._uploads[key]
        return self._blocks[value]

    def _tables(self, group: Group) -> _Block:
        starts, size = table_layout(group)
        data = np.zeros(size, np.uint8)
        for value, start in starts.items():
            bytes = np.ascontiguousarray(value.known).reshape(-1).view(np.uint8)
            data[start : start + bytes.size] = bytes
        if (key := data.tobytes()) not in self._uploads:
            self._uploads[key] = self._uploaded(data)
        return self._uploads[key]

    def _uploaded(self, data: Array) -> _Block:
        return self._added(_Block(data.nbytes, data=data, is_fixed=True))

    def _added(self, block: _Block) -> _Block:
        if padded(block.size) > self._device.max_buffer_bytes:
            raise UnsupportedError(
                f"a tensor of {block.size:,} bytes exceeds this device's largest buffer, "
                f"of {self._device.max_buffer_bytes:,}"
            )
        self._all_blocks.append(block)
        return block


def _placed(
    sequence: Sequence[_Step], regions: Mapping[_Block, Region], device: DeviceProfile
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
