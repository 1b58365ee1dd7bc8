"""Runs a `Plan` as compute shaders."""

import itertools
import struct
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tosaspv.codegen.tuning import Measure
from tosaspv.ir import Array, DeviceError
from tosaspv.program.plan import PUSH_CONSTANT_BYTES, Plan, Port
from tosaspv.runtime.executor import Data
from tosaspv.runtime.vulkan import staging
from tosaspv.runtime.vulkan.api import Handle, ffi, vk
from tosaspv.runtime.vulkan.commands import COPIES, HOST, SHADERS, barrier
from tosaspv.runtime.vulkan.context import Context, shared_context
from tosaspv.runtime.vulkan.devices import Device
from tosaspv.runtime.vulkan.memory import (
    FOR_READING,
    FOR_WRITING,
    ON_DEVICE,
    UNIFIED,
    Buffer,
    is_unified,
)
from tosaspv.runtime.vulkan.pipelines import create_pipelines
from tosaspv.runtime.vulkan.profile import enabling
from tosaspv.runtime.vulkan.recorded_work import Executor, Link, Submission, Turn
from tosaspv.runtime.vulkan.staging import BufferSlot

_TIMED_RUNS = 5


class ComputeExecutor(Executor):
    """A plan with its weights uploaded and its commands recorded.

    `cache` is a folder for the driver's pipeline cache.
    """

    def __init__(self, plan: Plan, device: Device, cache: Path | None = None) -> None:
        context = shared_context(_open_for_compute, device)
        super().__init__(context)
        self._dispatches = (*plan.dispatches, *plan.preparations)
        self._per_call = range(len(plan.dispatches))
        self._timed: tuple[Handle, list[Submission]] | None = None
        with self._preparing():
            self._place(plan)
            self._pipelines = create_pipelines(self._scope, self._dispatches, cache)
            self._sets = self._create_descriptor_sets()
            if plan.preparations:
                for once in self._record(range(len(plan.dispatches), len(self._dispatches))):
                    self._runner.run(once.commands)
            self._turns.append(Turn(self._record(self._per_call), self._slots(plan.state)))

    def dispatch_seconds(self, inputs: Sequence[Data]) -> list[float]:
        """The time of each dispatch by the device's timestamps, with none overlapping another."""
        context = self._scope.context
        bits = context.compute_queue.timestamp_bits
        if not bits:
            raise DeviceError(f"{context.device} has no timestamp queries")
        if not self._per_call:
            return []
        ticks = np.zeros((len(self._per_call), 2), np.uint64)
        with self._idle():
            if self._timed is None:
                info = vk.VkQueryPoolCreateInfo(
                    queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=ticks.size
                )
                queries = self._scope.create("QueryPool", info)
                self._timed = queries, self._record(self._per_call, queries)
            queries, work = self._timed
            self._submit(inputs, work, [])
            flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
            into = (ticks.nbytes, ffi.from_buffer(ticks), ticks.itemsize)
            vk.vkGetQueryPoolResults(context.handle, queries, 0, ticks.size, *into, flags)
        elapsed = (ticks[:, 1] - ticks[:, 0]) & np.uint64(2**bits - 1)
        return [count * context.device.seconds_per_tick for count in elapsed.tolist()]

    def _place(self, plan: Plan) -> None:
        scope = self._scope
        placement = UNIFIED if is_unified(scope.context) else ON_DEVICE
        self._buffers = [Buffer(scope, size, self._usage, placement) for size in plan.buffer_sizes]
        arrays = [array for _, array in plan.uploads]
        weights = [
            BufferSlot(self._buffers[region.buffer], region.offset, array.shape, array.dtype)
            for region, array in plan.uploads
        ]
        near_inputs = inputs = self._slots(plan.inputs)
        near_outputs = outputs = self._slots(plan.outputs)
        if placement.is_mapped:
            for slot, array in zip(weights, arrays, strict=True):
                np.copyto(slot.view(), array)
        else:
            staging.upload(scope.context, weights, arrays)
            near_inputs = staging.stand_ins(scope, inputs, FOR_WRITING)
            near_outputs = staging.stand_ins(scope, outputs, FOR_READING)
        self._inputs += map(Link, near_inputs, inputs)
        self._outputs += map(Link, near_outputs, outputs)

    def _slots(self, ports: Sequence[Port]) -> list[BufferSlot]:
        return [
            BufferSlot(self._buffers[region.buffer], region.offset, type.shape, type.dtype.numpy)
            for type, region in ports
        ]

    @property
    def _usage(self) -> int:
        usage = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | staging.IN_COPIES
        if self._scope.context.device.profile.buffer_addresses:
            usage |= vk.lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
        return int(usage)

    def _create_descriptor_sets(self) -> list[Handle]:
        if not self._dispatches:
            return []
        device, storage = self._scope.context.handle, vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
        bound = [
            [argument.region for argument in dispatch.arguments if not argument.by_address]
            for dispatch in self._dispatches
        ]
        size = vk.VkDescriptorPoolSize(storage, max(1, sum(len(regions) for regions in bound)))
        pool = self._scope.create(
            "DescriptorPool", vk.VkDescriptorPoolCreateInfo(maxSets=len(bound), pPoolSizes=[size])
        )
        layouts = [pipeline.layout.of_set for pipeline in self._pipelines]
        info = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
        sets = list(vk.vkAllocateDescriptorSets(device, info))
        for descriptors, regions in zip(sets, bound, strict=True):
            ranges = [
                (self._buffers[index].handle, offset, size) for index, offset, size in regions
            ]
            if ranges:  # One write runs on through the consecutive bindings.
                write = vk.VkWriteDescriptorSet(
                    dstSet=descriptors,
                    descriptorCount=len(ranges),
                    descriptorType=storage,
                    pBufferInfo=ranges,
                )
                vk.vkUpdateDescriptorSets(device, 1, write, 0, None)
        return sets

    def _record(self, indices: range, queries: Handle | None = None) -> list[Submission]:
        """With `queries`, dispatch `n` is timed between numbers `2n` and `2n + 1`."""
        starts = [index for index in indices[1:] if self._dispatches[index].starts_submission]
        recorded = []
        for start, stop in itertools.pairwise([indices.start, *starts, indices.stop]):
            with self._runner.recording() as commands:
                for index in range(start, stop):
                    if queries:
                        self._record_timed(commands, index, queries)
                    else:
                        self._record_dispatch(commands, index, self._dispatches[index].waits)
                # Whatever comes next may read or overwrite what this used.
                barrier(commands, [SHADERS], [SHADERS, COPIES, HOST])
            recorded.append(Submission(self._runner, [commands]))
        return recorded

    def _record_timed(self, commands: Handle, index: int, queries: Handle) -> None:
        finished = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
        vk.vkCmdResetQueryPool(commands, queries, 2 * index, 2)
        vk.vkCmdWriteTimestamp(commands, finished, queries, 2 * index)
        self._record_dispatch(commands, index, waits=True)
        vk.vkCmdWriteTimestamp(commands, finished, queries, 2 * index + 1)

    def _record_dispatch(self, commands: Handle, index: int, waits: bool) -> None:
        dispatch, pipeline = self._dispatches[index], self._pipelines[index]
        if waits:
            barrier(commands, [SHADERS], [SHADERS])
        layout, compute = pipeline.layout.of_pipeline, vk.VK_PIPELINE_BIND_POINT_COMPUTE
        vk.lib.vkCmdBindPipeline(commands, compute, pipeline.handle)
        sets = [self._sets[index]]
        vk.lib.vkCmdBindDescriptorSets(commands, compute, layout, 0, 1, sets, 0, ffi.NULL)
        addresses = [
            self._buffers[argument.region.buffer].address + argument.region.offset
            for argument in dispatch.arguments
            if argument.by_address
        ]
        if addresses or dispatch.scalars:
            form = f"{len(addresses)}Q{len(dispatch.scalars)}I"
            data = struct.pack(form, *addresses, *dispatch.scalars).ljust(
                PUSH_CONSTANT_BYTES, b"\0"
            )
            stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
            vk.lib.vkCmdPushConstants(commands, layout, stage, 0, len(data), data)
        vk.lib.vkCmdDispatch(commands, *dispatch.workgroups)


def steady_run(plan: Plan, inputs: Sequence[Array], device: Device) -> tuple[float, list[Array]]:
    """The shortest of a few runs of a plan, after a first that may compile it, and its outputs."""
    times = []
    with ComputeExecutor(plan, device) as executor:
        outputs = executor.run(inputs)
        for _ in range(_TIMED_RUNS):
            start = time.perf_counter()
            executor.run(inputs)
            times.append(time.perf_counter() - start)
    return min(times), outputs


def stopwatch(device: Device) -> Measure:
    """`steady_run` for the tuner. It keeps the device open from one plan to the next."""
    context = shared_context(_open_for_compute, device)
    return lambda plan, inputs: steady_run(plan, inputs, context.device)


def _open_for_compute(device: Device) -> Context:
    features, extensions = enabling(device.profile)
    return Context(device, [ffi.addressof(item) for item in features], extensions)
