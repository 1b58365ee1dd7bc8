"""Compute pipelines for a plan's dispatches, and the driver's cache of them on disk."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tosaspv.ir import DeviceError, FileError
from tosaspv.program.device_rules import MOST_TURNS_ON_OLD_LAVAPIPE
from tosaspv.program.plan import PUSH_CONSTANT_BYTES, Dispatch
from tosaspv.runtime.vulkan.api import Handle, attempting, check, ffi, vk
from tosaspv.runtime.vulkan.context import Scope
from tosaspv.support.cache_entries import read_entry, write_entry

_HEADER_BYTES = ffi.sizeof("VkPipelineCacheHeaderVersionOne")


class KernelError(DeviceError):
    """A driver cannot run one of a plan's kernels, though it may run another plan's."""


class Layout(NamedTuple):
    of_set: Handle
    of_pipeline: Handle


class Pipeline(NamedTuple):
    handle: Handle
    layout: Layout


class SharedPipelines:
    """Those of a program's plans. A kernel is compiled once, however many variants have it."""

    def __init__(self, scope: Scope, folder: Path | None) -> None:
        self._scope, self._folder = scope, folder
        self._batches: dict[Scope, dict[bytes, Pipeline]] = {}
        """Those that were compiled together share their layouts, and are freed together."""

    def of(self, dispatches: Sequence[Dispatch]) -> list[Pipeline]:
        known = {code: each for batch in self._batches.values() for code, each in batch.items()}
        if new := [each for each in dispatches if each.code not in known]:
            with self._scope.inner() as scope:
                made = create_pipelines(scope, new, self._folder)
            self._batches[scope] = dict(zip((each.code for each in new), made, strict=True))
            known |= self._batches[scope]
        return [known[each.code] for each in dispatches]

    def keep_only(self, dispatches: Iterable[Dispatch]) -> None:
        codes = {each.code for each in dispatches}
        for scope in [scope for scope, batch in self._batches.items() if codes.isdisjoint(batch)]:
            del self._batches[scope]
            scope.close()


def create_pipelines(
    scope: Scope, dispatches: Sequence[Dispatch], folder: Path | None
) -> list[Pipeline]:
    """A pipeline for each dispatch. Dispatches with the same code share theirs."""
    kernels = {dispatch.code: dispatch for dispatch in dispatches}
    _require_whole_loops(scope, kernels.values())
    bindings = {
        code: sum(not argument.by_address for argument in dispatch.arguments)
        for code, dispatch in kernels.items()
    }
    layouts = {count: _create_layout(scope, count) for count in set(bindings.values())}

    def create(code: bytes) -> Pipeline:
        layout = layouts[bindings[code]]
        with attempting(f"compile the kernel {kernels[code].name}"):
            return Pipeline(_create_pipeline(scope, kernels[code], layout, cache), layout)

    # A GPU's driver compiles in this call, and outside the interpreter's lock.
    with (
        pipeline_cache(scope, folder, kernels) as cache,
        ThreadPoolExecutor(os.cpu_count()) as pool,
    ):
        pipelines = dict(zip(kernels, pool.map(create, kernels), strict=True))
    return [pipelines[dispatch.code] for dispatch in dispatches]


@contextlib.contextmanager
def pipeline_cache(scope: Scope, folder: Path | None, codes: Iterable[bytes]) -> Iterator[Handle]:
    """A VkPipelineCache that holds what it held the last time these modules were compiled."""
    if folder is None:
        yield ffi.NULL
        return
    device = scope.context.handle
    path = folder / f"{hashlib.sha256(b''.join(codes)).hexdigest()}.pipelines"
    stored = read_entry(path)
    info = vk.VkPipelineCacheCreateInfo(
        initialDataSize=len(stored), pInitialData=ffi.from_buffer(stored) if stored else None
    )
    with Scope(scope.context) as temporary:
        cache = temporary.create("PipelineCache", info)
        yield cache
        size = ffi.new("size_t*")
        check(vk.lib.vkGetPipelineCacheData(device, cache, size, ffi.NULL))
        if size[0] > max(len(stored), _HEADER_BYTES):
            data = ffi.new("char[]", size[0])
            check(vk.lib.vkGetPipelineCacheData(device, cache, size, data))
            try:
                write_entry(path, ffi.buffer(data, size[0])[:])
            except FileError as error:
                logging.getLogger("tosaspv").warning("%s; the pipelines are not kept", error)


def _require_whole_loops(scope: Scope, kernels: Iterable[Dispatch]) -> None:
    device = scope.context.device
    for kernel in kernels if device.profile.cuts_long_loops else ():
        if kernel.loop_turns > MOST_TURNS_ON_OLD_LAVAPIPE:
            raise KernelError(
                f"the kernel {kernel.name} may loop {kernel.loop_turns:,} times, and "
                f"{device.driver or device} ends loops after {MOST_TURNS_ON_OLD_LAVAPIPE:,}",
                remedy="run `tosaspv setup` for a current lavapipe",
            )


def _create_layout(scope: Scope, buffers: int) -> Layout:
    compute = vk.VK_SHADER_STAGE_COMPUTE_BIT
    bindings = [
        vk.VkDescriptorSetLayoutBinding(index, vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, compute)
        for index in range(buffers)
    ]
    of_set = scope.create(
        "DescriptorSetLayout", vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
    )
    ranges = [vk.VkPushConstantRange(compute, 0, PUSH_CONSTANT_BYTES)]
    info = vk.VkPipelineLayoutCreateInfo(pSetLayouts=[of_set], pPushConstantRanges=ranges)
    return Layout(of_set, scope.create("PipelineLayout", info))


def _create_pipeline(scope: Scope, kernel: Dispatch, layout: Layout, cache: Handle) -> Handle:
    code, full = kernel.code, vk.lib.VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
    with Scope(scope.context) as temporary:
        module = temporary.create(
            "ShaderModule", vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code)
        )
        # The binding copies `stage` into `info`, and frees its name with it: keep it in a variable.
        stage = vk.VkPipelineShaderStageCreateInfo(
            flags=full if kernel.full_subgroups else 0,
            stage=vk.VK_SHADER_STAGE_COMPUTE_BIT,
            module=module,
            pName="main",
        )
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout.of_pipeline)
        try:
            [handle] = vk.vkCreateComputePipelines(scope.context.handle, cache, 1, info, None)
        except (vk.VkErrorOutOfHostMemory, vk.VkErrorOutOfDeviceMemory, vk.VkErrorDeviceLost):
            raise
        except (vk.VkError, vk.VkException, KeyError):  # The binding lacks some results.
            handle = ffi.NULL
    if not handle:  # Some drivers fail with a null pipeline and no error.
        raise KernelError(
            f"the driver of {scope.context.device} cannot compile the kernel {kernel.name}",
            remedy="update the driver, or choose another device",
        )
    return scope.own(handle, vk.vkDestroyPipeline)
