"""Moves arrays between the host and a plan's buffers: in place, or through staging buffers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosaspv.ir import Array
from tosaspv.lowering.plan import Port, Region
from tosaspv.runtime.vulkan.api import Handle, vk
from tosaspv.runtime.vulkan.commands import COPIES, SHADERS, Runner, barrier
from tosaspv.runtime.vulkan.context import Scope
from tosaspv.runtime.vulkan.memory import FOR_READING, FOR_WRITING, Buffer

_UPLOAD_BATCH_BYTES = 2**26
"""Weights go up in batches, so that staging them takes little of the host's memory."""

_ALIGNMENT = 64


class Staged(NamedTuple):
    """`size` bytes at `offset` in `stage`, which stand in for `region`."""

    stage: Buffer
    offset: int
    size: int
    region: Region


def stage_ports(scope: Scope, ports: Sequence[Port], *, for_reading: bool) -> list[Staged]:
    sized = [(port.region, port.type.nbytes) for port in ports]
    return [item for batch in _batches(sized) for item in _stage(scope, batch, for_reading)]


def copy_to_device(commands: Handle, items: Sequence[Staged], buffers: Sequence[Buffer]) -> None:
    for stage, offset, size, region in items:
        extent = vk.VkBufferCopy(offset, region.offset, size)
        vk.vkCmdCopyBuffer(commands, stage.handle, buffers[region.buffer].handle, 1, extent)


def copy_to_host(commands: Handle, items: Sequence[Staged], buffers: Sequence[Buffer]) -> None:
    for stage, offset, size, region in items:
        extent = vk.VkBufferCopy(region.offset, offset, size)
        vk.vkCmdCopyBuffer(commands, buffers[region.buffer].handle, stage.handle, 1, extent)


def upload(
    scope: Scope, runner: Runner, uploads: Sequence[tuple[Region, Array]], buffers: Sequence[Buffer]
) -> None:
    arrays = (array for _, array in uploads)
    for batch in _batches([(region, array.nbytes) for region, array in uploads]):
        temporary = scope.enter_context(Scope(scope.context))  # Outlives a wait that is cut short.
        items = _stage(temporary, batch, for_reading=False)
        for item in items:
            fill(item.stage, item.offset, next(arrays))
        items[0].stage.memory.flush()
        with runner.recording() as commands:
            copy_to_device(commands, items, buffers)
            barrier(commands, [COPIES], [COPIES, SHADERS])
        runner.run(commands)
        temporary.close()


def fill(buffer: Buffer, offset: int, array: Array) -> None:
    np.copyto(buffer.memory.view(offset, array.shape, array.dtype), array)


def _batches(sized: Sequence[tuple[Region, int]]) -> list[list[tuple[Region, int]]]:
    batches: list[list[tuple[Region, int]]] = []
    room = 0
    for region, size in sized:
        if not batches or size > room:
            batches.append([])
            room = _UPLOAD_BATCH_BYTES
        batches[-1].append((region, size))
        room -= size
    return batches


def _stage(scope: Scope, batch: Sequence[tuple[Region, int]], for_reading: bool) -> list[Staged]:
    offsets = [0]
    for _, size in batch:
        offsets.append(offsets[-1] + size + -size % _ALIGNMENT)
    if for_reading:
        stage = Buffer(scope, offsets.pop(), vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT, FOR_READING)
    else:
        stage = Buffer(scope, offsets.pop(), vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT, FOR_WRITING)
    return [
        Staged(stage, offset, size, region)
        for offset, (region, size) in zip(offsets, batch, strict=True)
    ]
