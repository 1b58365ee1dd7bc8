"""Runs a `Plan` as compute shaders."""

import struct
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from tosaspv.ir import Array, DeviceError
from tosaspv.lowering.plan import Plan, Port
from tosaspv.runtime.vulkan import staging
from tosaspv.runtime.vulkan.api import Handle, ffi, vk
from tosaspv.runtime.vulkan.commands import COPIES, HOST, SHADERS, barrier
from tosaspv.runtime.vulkan.context import Context, compute_family, shared_context
from tosaspv.runtime.vulkan.devices import Device
from tosaspv.runtime.vulkan.executor import Executor
from tosaspv.runtime.vulkan.memory import ON_DEVICE, UNIFIED, Buffer, Memory, is_unified
from tosaspv.runtime.vulkan.pipelines import PUSH_CONSTANT_BYTES, create_pipelines

_TIMED_RUNS = 5


class ComputeExecutor(Executor):
    """A plan with its weights uploaded and its commands recorded.

    `cache` is a folder for the driver's pipeline cache.
    """

    def __init__(self, plan: Plan, device: Device, cache: Path | None = None) -> None:
        context = shared_context(_open_for_compute, device)
        super().__init__(context)
        self._dispatches = (*plan.dispatches, *plan.preparations)
        self._per_call = len(plan.dispatches)
        [self._queue] = context.queues.values()
        self._staged_inputs: list[staging.Staged] = []
        self._staged_outputs: list[staging.Staged] = []
        self._timed: tuple[Handle, Handle] | None = None
        with self._preparing():
            self._runner = self._add_runner(self._queue.family)
            if is_unified(context):
                self._place_in_unified_memory(plan)
            else:
                self._place_behind_staging(plan)
            self._pipelines = create_pipelines(self._scope, self._dispatches, cache)
            self._sets = self._create_descriptor_sets()
            if plan.preparations:
                self._runner.run(self._record_preparations())
            self._steps.append((self._runner, self._record(queries=None)))

    def dispatch_seconds(self, arrays: Sequence[Array]) -> list[float]:
        """The time of each dispatch by the device's timestamps, with none overlapping another."""
        device = self._scope.context.device
        if not self._queue.timestamp_bits:
            raise DeviceError(f"{device.name} has no timestamp queries")
        ticks = np.zeros(self._per_call + 1, np.uint64)
        with self._running_on(arrays):
            if self._timed is None:
                info = vk.VkQueryPoolCreateInfo(
                    queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=ticks.size
                )
                queries = self._scope.create("QueryPool", info)
                self._timed = queries, self._record(queries)
            queries, commands = self._timed
            self._runner.run(commands)
            flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
            into = (ticks.nbytes, ffi.from_buffer(ticks), ticks.itemsize)
            vk.vkGetQueryPoolResults(
                self._scope.context.handle, queries, 0, ticks.size, *into, flags
            )
        elapsed = np.diff(ticks) & np.uint64(2**self._queue.timestamp_bits - 1)
        return [count * device.seconds_per_tick for count in elapsed.tolist()]

    def _place_in_unified_memory(self, plan: Plan) -> None:
        self._buffers = [
            Buffer(self._scope, size, self._usage, UNIFIED) for size in plan.buffer_sizes
        ]
        for region, array in plan.uploads:
            staging.fill(self._buffers[region.buffer], region.offset, array)
        for ports, views in (plan.inputs, self._inputs), (plan.outputs, self._outputs):
            for port in ports:
                views.append(_mapped(self._buffers[port.region.buffer], port.region.offset, port))

    def _place_behind_staging(self, plan: Plan) -> None:
        scope = self._scope
        self._buffers = [Buffer(scope, size, self._usage, ON_DEVICE) for size in plan.buffer_sizes]
        staging.upload(scope, self._runner, plan.uploads, self._buffers)
        self._staged_inputs = staging.stage_ports(scope, plan.inputs, for_reading=False)
        self._staged_outputs = staging.stage_ports(scope, plan.outputs, for_reading=True)
        for item, port in zip(self._staged_inputs, plan.inputs, strict=True):
            self._inputs.append(_mapped(item.stage, item.offset, port))
        for item, port in zip(self._staged_outputs, plan.outputs, strict=True):
            self._outputs.append(_mapped(item.stage, item.offset, port))

    @property
    def _usage(self) -> int:
        usage = vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
        usage |= vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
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

    def _record(self, queries: Handle | None) -> Handle:
        finished = vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT
        with self._runner.recording() as commands:
            if self._staged_inputs:
                staging.copy_to_device(commands, self._staged_inputs, self._buffers)
                barrier(commands, [COPIES], [SHADERS])
            if queries:
                vk.vkCmdResetQueryPool(commands, queries, 0, self._per_call + 1)
                vk.vkCmdWriteTimestamp(commands, finished, queries, 0)
            for index in range(self._per_call):
                self._record_dispatch(commands, index, must_wait=bool(queries))
                if queries:
                    vk.vkCmdWriteTimestamp(commands, finished, queries, index + 1)
            if self._staged_outputs:
                barrier(commands, [SHADERS, COPIES], [COPIES])
                staging.copy_to_host(commands, self._staged_outputs, self._buffers)
            # The next run overwrites what this one used, so it waits here as the host does.
            barrier(commands, [SHADERS, COPIES], [SHADERS, COPIES, HOST])
        return commands

    def _record_preparations(self) -> Handle:
        with self._runner.recording() as commands:
            for index in range(self._per_call, len(self._dispatches)):
                self._record_dispatch(commands, index)
            barrier(commands, [SHADERS], [SHADERS, COPIES, HOST])
        return commands

    def _record_dispatch(self, commands: Handle, index: int, must_wait: bool = False) -> None:
        dispatch, pipeline = self._dispatches[index], self._pipelines[index]
        if dispatch.waits or must_wait:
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
        if addresses:
            data = struct.pack(f"{len(addresses)}Q", *addresses).ljust(PUSH_CONSTANT_BYTES, b"\0")
            stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
            vk.lib.vkCmdPushConstants(commands, layout, stage, 0, len(data), data)
        vk.lib.vkCmdDispatch(commands, *dispatch.workgroups)


def steady_seconds(plan: Plan, device: Device) -> float:
    """The shortest of a few runs of a plan on zeros, after a first run that may compile it."""
    zeros = [np.zeros(port.type.shape, port.type.dtype.numpy) for port in plan.inputs]
    times = []
    with ComputeExecutor(plan, device) as executor:
        executor.run(zeros)
        for _ in range(_TIMED_RUNS):
            start = time.perf_counter()
            executor.run(zeros)
            times.append(time.perf_counter() - start)
    return min(times)


def stopwatch(device: Device) -> Callable[[Plan], float]:
    """`steady_seconds` for the tuner. It keeps the device open from one plan to the next."""
    context = shared_context(_open_for_compute, device)
    return lambda plan: steady_seconds(plan, context.device)


def _open_for_compute(device: Device) -> Context:
    features = []
    if device.profile.buffer_addresses:
        features.append(vk.VkPhysicalDeviceVulkan12Features(bufferDeviceAddress=True))
    if device.profile.fast_dot_product:
        features.append(vk.VkPhysicalDeviceVulkan13Features(shaderIntegerDotProduct=True))
    return Context(device, [compute_family(device)], [ffi.addressof(item) for item in features])


def _mapped(buffer: Buffer, offset: int, port: Port) -> tuple[Memory, Array]:
    return buffer.memory, buffer.memory.view(offset, port.type.shape, port.type.dtype.numpy)
