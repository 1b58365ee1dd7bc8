"""Collects a graph's stages and the memory that they touch, and turns them into a plan."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tosaspv.ir import Array, Graph, InputError, Node, UnsupportedError, Value
from tosaspv.lowering import memory, steps
from tosaspv.lowering.fusion import Group
from tosaspv.lowering.kernels.kernel import LOOSE, RESULT, TABLES, Stage, table_layout
from tosaspv.lowering.plan import Argument, DeviceProfile, Dispatch, Plan, Port
from tosaspv.lowering.storage import padded

_MOST_ELEMENTS = 2**31 - 1
"""Kernels index with 32-bit integers."""
_PREFERRED_BUFFER_BYTES = 2**28


@dataclass(eq=False)
class _Block:
    size: int
    first: float
    last: float
    data: Array | None = None


class _Step(NamedTuple):
    stage: Stage
    blocks: list[_Block]
    operators: tuple[str, ...]
    multiply_adds: int


class Schedule:
    def __init__(self, graph: Graph, origins: Mapping[Node, Node], device: DeviceProfile) -> None:
        self._graph = graph
        self._origins = origins
        self._device = device
        self._steps: list[_Step] = []
        self._all_blocks: list[_Block] = []
        self._blocks = {value: self._permanent(value.type.nbytes) for value in graph.inputs}

    def alias(self, group: Group) -> None:
        (source,) = group.stored
        self._blocks[group.root] = self._block_of(source)

    def run(self, group: Group, stages: Sequence[Stage]) -> None:
        root, stored = group.root, list(group.stored)
        blocks = {RESULT: self._temporary(root.type.nbytes)}
        self._blocks[root] = blocks[RESULT]
        originals = dict.fromkeys(self._origins[node] for node in reversed(group.nodes))
        operators = tuple(node.op.name for node in originals)
        for number, stage in enumerate(stages):
            for key, _, _ in stage.buffers:
                if key == LOOSE and key not in blocks:
                    blocks[key] = self._temporary(4 * root.type.size)
                elif key not in blocks:
                    blocks[key] = (
                        self._tables(group) if key == TABLES else self._block_of(stored[key])
                    )
                blocks[key].last = max(blocks[key].last, len(self._steps))
            work = _multiply_adds(group.anchor, self._origins) if number == 0 else 0
            self._steps.append(
                _Step(stage, [blocks[key] for key, _, _ in stage.buffers], operators, work)
            )

    def plan(self) -> Plan:
        outputs = self._graph.outputs.values()
        for value in outputs:
            self._block_of(value).last = math.inf
        capacity = min(self._device.max_buffer_bytes, _PREFERRED_BUFFER_BYTES)
        lifetimes = [memory.Lifetime(b.size, b.first, b.last) for b in self._all_blocks]
        placed, sizes = memory.place(lifetimes, max(32, self._device.binding_alignment), capacity)
        regions = dict(zip(self._all_blocks, placed, strict=True))
        arguments = [
            tuple(
                Argument(regions[block], is_written, by_address)
                for block, (_, is_written, by_address) in zip(blocks, stage.buffers, strict=True)
            )
            for stage, blocks, _, _ in self._steps
        ]
        dispatches = (
            Dispatch(
                stage.code, used, stage.workgroups, waits, stage.name, names, work, stage.reason
            )
            for (stage, _, names, work), used, waits in zip(
                self._steps, arguments, memory.barriers(arguments), strict=True
            )
        )
        return Plan(
            tuple(sizes),
            tuple((regions[b], b.data) for b in self._all_blocks if b.data is not None),
            tuple(Port(value.type, regions[self._blocks[value]]) for value in self._graph.inputs),
            tuple(Port(value.type, regions[self._blocks[value]]) for value in outputs),
            tuple(dispatches),
        )

    def _block_of(self, value: Value) -> _Block:
        if value not in self._blocks:
            if value.known is None:
                raise InputError(f"the data of constant {value.name or value.type} is missing")
            self._blocks[value] = self._permanent(value.type.nbytes, value.known)
        return self._blocks[value]

    def _tables(self, group: Group) -> _Block:
        starts, size = table_layout(group)
        data = np.zeros(size, np.uint8)
        for value, start in starts.items():
            bytes = np.ascontiguousarray(value.known).reshape(-1).view(np.uint8)
            data[start : start + bytes.size] = bytes
        return self._permanent(size, data)

    def _permanent(self, size: int, data: Array | None = None) -> _Block:
        return self._added(_Block(padded(size), -1, math.inf, data))

    def _temporary(self, size: int) -> _Block:
        return self._added(_Block(padded(size), len(self._steps), len(self._steps)))

    def _added(self, block: _Block) -> _Block:
        if block.size > self._device.max_buffer_bytes:
            raise UnsupportedError(
                f"a tensor of {block.size:,} bytes exceeds this device's largest buffer, "
                f"of {self._device.max_buffer_bytes:,}"
            )
        self._all_blocks.append(block)
        return block


def require_indexable(graph: Graph) -> None:
    for node in graph.nodes:
        for value in (*node.inputs, *node.outputs):
            if value.type.size > _MOST_ELEMENTS:
                place = f"{node.location}: " if str(node.location) else ""
                raise UnsupportedError(
                    f"{place}{node.op.name}: the compute backend takes at most "
                    f"{_MOST_ELEMENTS:,} elements in a tensor; found {value.type}"
                )


def _multiply_adds(anchor: Node | None, origins: Mapping[Node, Node]) -> int:
    """As the operator defines them, without the padding that tiles add."""
    if anchor is None or anchor.op not in (steps.product, steps.depthwise_sum):
        return 0
    original = origins[anchor]
    terms = math.prod(axis.taps / axis.gap for axis in anchor.attributes["axes"])
    channels = original.inputs[0].shape[-1] if anchor.op is steps.product else 1
    return round(original.output.type.size * terms * channels)
