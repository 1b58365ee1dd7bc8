"""Runs the plans of a program as compute shaders."""

import contextlib
import itertools
import struct
import time
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tosaspv.codegen.tuning import Measure
from tosaspv.ir import Array, DeviceError
from tosaspv.program.plan import PUSH_CONSTANT_BYTES, Constants, Dispatch, Plan
from tosaspv.runtime.executor import Data
from tosaspv.runtime.vulkan import staging
from tosaspv.runtime.vulkan.api import Handle, ffi, vk
from tosaspv.runtime.vulkan.commands import COPIES, HOST, SHADERS, Runner, barrier
from tosaspv.runtime.vulkan.context import Context, Scope, shared_context
from tosaspv.runtime.vulkan.devices import Device
from tosaspv.runtime.vulkan.memory import FOR_READING, FOR_WRITING
from tosaspv.runtime.vulkan.pipelines import Pipeline, SharedPipelines, create_pipelines
from tosaspv.runtime.vulkan.profile import enabling
from tosaspv.runtime.vulkan.program_memory import Addresses, ProgramMemory
from tosaspv.runtime.vulkan.recorded_work import Executor, Link, Recorded, Submission, Turn

_TIMED_RUNS = 5


class _Compiled(NamedTuple):
    plan: Plan
    pipelines: Sequence[Pipeline]


class ComputeExecutor(Executor):
    """Plans with their constants uploaded, of which one at a time is run. At first that is `plan`.

    `cache` is a folder for the driver's pipeline cache.
    """

    def __init__(self, plan: Plan, device: Device, cache: Path | None = None) -> None:
        super().__init__(shared_context(_open_for_compute, device))
        self._cache = cache
        self._compiled: dict[Hashable, _Compiled] = {}
        self._recorded: dict[Hashable, Recorded] = {}
        self._current: Hashable = None
        with self._preparing():
            self._memory = ProgramMemory(self._scope)
            self._pipelines = SharedPipelines(self._scope, cache)
            self.add(plan)
            self.switch_to(plan)

    def add(self, plan: Plan) -> None:
        """Compile another plan of the program, and bring in the constants that are new."""
        with self._idle(self._preparation):
            try:
                for constants in plan.constants:
                    if not self._memory.holds(constants):
                        self._memory.upload(constants)
                        self._prepare(constants)
                self._compiled[plan] = _Compiled(plan, self._pipelines.of(plan.dispatches))
            finally:
                self._memory.keep_only(self._plans)

    def switch_to(self, key: Hashable) -> None:
        """Run this plan from now on. It is recorded again only if the arena has moved."""
        if key is self._current:
            return
        with self._idle(self._preparation):
            self._current = None
            if self._memory.fit_arena(self._plans):
                while self._recorded:
                    self._recorded.popitem()[1].scope.close()
            if key not in self._recorded:
                self._recorded[key] = self._record(self._compiled[key])
            self._take_up(self._recorded[key])
            self._current = key

    def drop(self, key: Hashable) -> None:
        with self._idle():
            if key in self._recorded:
                self._recorded.pop(key).scope.close()
            del self._compiled[key]
            self._pipelines.keep_only(each for plan in self._plans for each in plan.dispatches)
            self._memory.keep_only(self._plans)

    def dispatch_seconds(self, inputs: Sequence[Data]) -> list[float]:
        """The time of each dispatch by the device's timestamps, with none overlapping another."""
        context = self._scope.context
        bits = context.compute_queue.timestamp_bits
        if not bits:
            raise DeviceError(f"{context.device} has no timestamp queries")
        plan, pipelines = self._compiled[self._current]
        if not plan.dispatches:
            return []
        ticks = np.zeros((len(plan.dispatches), 2), np.uint64)
        with self._idle(), self._briefly() as scope:
            info = vk.VkQueryPoolCreateInfo(
                queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=ticks.size
            )
            queries = scope.create("QueryPool", info)
            recorder = _Recorder(scope, plan.dispatches, pipelines, self._memory.addresses(plan))
            self._submit(inputs, recorder.submissions(self._runner, queries), [])
            flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
            into = (ticks.nbytes, ffi.from_buffer(ticks), ticks.itemsize)
            vk.vkGetQueryPoolResults(context.handle, queries, 0, ticks.size, *into, flags)
        elapsed = (ticks[:, 1] - ticks[:, 0]) & np.uint64(2**bits - 1)
        return [count * context.device.seconds_per_tick for count in elapsed.tolist()]

    @property
    def _plans(self) -> list[Plan]:
        return [each.plan for each in self._compiled.values()]

    @contextlib.contextmanager
    def _briefly(self) -> Iterator[Scope]:
        """For commands that run once. Even after Ctrl-C, they end before they are freed."""
        with Scope(self._scope.context) as scope:
            try:
                yield scope
            finally:
                self._runner.wait()

    def _prepare(self, constants: Constants) -> None:
        if not constants.preparations:
            return
        addresses = self._memory.constant_addresses([*constants.sources, constants])
        with self._briefly() as scope:
            pipelines = create_pipelines(scope, constants.preparations, self._cache)
            recorder = _Recorder(scope, constants.preparations, pipelines, addresses)
            for once in recorder.submissions(self._runner):
                self._runner.run(once.commands)

    def _record(self, compiled: _Compiled) -> Recorded:
        plan, pipelines = compiled
        addresses = self._memory.addresses(plan)
        near_inputs = inputs = addresses.slots(plan.inputs)
        near_outputs = outputs = addresses.slots(plan.outputs)
        with self._scope.inner() as scope:
            if not self._memory.is_mapped:
                near_inputs = staging.stand_ins(scope, inputs, FOR_WRITING)
                near_outputs = staging.stand_ins(scope, outputs, FOR_READING)
            work = _Recorder(scope, plan.dispatches, pipelines, addresses).submissions(self._runner)
        links = [*map(Link, near_inputs, inputs)], [*map(Link, near_outputs, outputs)]
        return Recorded(scope, *links, [Turn(work, addresses.slots(plan.state))])


class _Recorder:
    """Binds dispatches to their buffers, and records them. What it makes belongs to `scope`."""

    def __init__(
        self,
        scope: Scope,
        dispatches: Sequence[Dispatch],
        pipelines: Sequence[Pipeline],
        addresses: Addresses,
    ) -> None:
        self._scope = scope
        self._dispatches = dispatches
        self._pipelines = pipelines
        self._addresses = addresses
        self._sets = self._create_descriptor_sets() if dispatches else []

    def submissions(self, runner: Runner, queries: Handle | None = None) -> list[Submission]:
        """With `queries`, dispatch `n` is timed between numbers `2n` and `2n + 1`."""
        starts = [n for n, each in enumerate(self._dispatches) if n and each.starts_submission]
        recorded = []
        for start, stop in itertools.pairwise([0, *starts, len(self._dispatches)]):
            with runner.recording(runner.allocate(self._scope)) as commands:
                for index in range(start, stop):
                    if queries:
                        self._record_timed(commands, index, queries)
                    else:
                        self._record_dispatch(commands, index, self._dispatches[index].waits)
                # Whatever comes next may read or overwrite what this used.
                barrier(commands, [SHADERS], [SHADERS, COPIES, HOST])
            recorded.append(Submission(runner, [commands]))
        return recorded

    def _create_descriptor_sets(self) -> list[Handle]:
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
            places = zip(map(self._addresses.of, regions), regions, strict=True)
            ranges = [(buffer.handle, offset, region.size) for (buffer, offset), region in places]
            if ranges:  # One write runs on through the consecutive bindings.
                write = vk.VkWriteDescriptorSet(
                    dstSet=descriptors,
                    descriptorCount=len(ranges),
                    descriptorType=storage,
                    pBufferInfo=ranges,
                )
                vk.vkUpdateDescriptorSets(device, 1, write, 0, None)
        return sets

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
        places = (self._addresses.of(each.region) for each in dispatch.arguments if each.by_address)
        addresses = [buffer.address + offset for buffer, offset in places]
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
    features, extensions = enabling(device.profile, device.api_version)
    return Context(device, [ffi.addressof(item) for item in features], extensions)
