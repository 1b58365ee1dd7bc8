"""Device memory, and the buffers in it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tosaspv.ir import Array, DeviceError, Ints
from tosaspv.runtime.vulkan.api import Handle, attempting, vk
from tosaspv.runtime.vulkan.context import Context, Scope
from tosaspv.runtime.vulkan.instance import VULKAN_1_2

LOCAL = vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
VISIBLE = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT
COHERENT = vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
CACHED = vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT
_WHOLE_SIZE = 2**64 - 1
_FULL = ~0
"""The flags of a type that had no room, which no placement takes."""


class Placement(NamedTuple):
    """The property flags that memory should have, best choice first."""

    choices: tuple[int, ...]
    is_mapped: bool


ON_DEVICE = Placement((LOCAL, 0), False)
UNIFIED = Placement((LOCAL | VISIBLE | COHERENT | CACHED,), True)
_UNIFIED_ON_THE_HOST = (VISIBLE | COHERENT | CACHED, VISIBLE | COHERENT)
FOR_WRITING = Placement((VISIBLE | COHERENT, VISIBLE), True)
# Reading uncached memory is many times slower than invalidating a cache.
FOR_READING = Placement((VISIBLE | CACHED | COHERENT, VISIBLE | CACHED, VISIBLE), True)


class Memory:
    """One allocation. The host sees it through `view` if its placement is mapped."""

    def __init__(
        self, scope: Scope, needs: Handle, placement: Placement, extension: Handle | None = None
    ) -> None:
        context = scope.context
        self._device = context.handle
        self.size: int = needs.size
        self.is_mapped = placement.is_mapped
        flags = memory_flags(context)
        with attempting(f"allocate {self.size:,} bytes on {context.device.name}"):
            index, handle = _allocate(context, needs, placement, extension)
            self.handle = scope.own(handle, vk.vkFreeMemory)
            if placement.is_mapped:
                self._bytes = vk.vkMapMemory(self._device, self.handle, 0, self.size, 0)
        scope.allocated_bytes += self.size
        self._is_coherent = flags[index] & COHERENT and context.device.trusts_coherence
        self._whole = vk.VkMappedMemoryRange(memory=self.handle, size=_WHOLE_SIZE)

    def view(self, offset: int, shape: Ints, dtype: np.dtype[Any]) -> Array:
        """An array over the mapped bytes. It must not outlive the scope."""
        return np.ndarray(shape, dtype, self._bytes, offset)

    def flush(self) -> None:
        """Let the device see what the host wrote."""
        if not self._is_coherent:
            vk.vkFlushMappedMemoryRanges(self._device, 1, self._whole)

    def invalidate(self) -> None:
        """Let the host see what the device wrote."""
        if not self._is_coherent:
            vk.vkInvalidateMappedMemoryRanges(self._device, 1, self._whole)


class Buffer:
    """A buffer with memory of its own. `address` is 0 unless the usage asks for one."""

    def __init__(self, scope: Scope, size: int, usage: int, placement: Placement) -> None:
        device = scope.context.handle
        _require_room(scope.context, size, scope.context.device.profile.max_buffer_bytes)
        has_address = usage & vk.lib.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT
        addressable = vk.VkMemoryAllocateFlagsInfo(
            flags=vk.lib.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT
        )
        self.handle = scope.create("Buffer", vk.VkBufferCreateInfo(size=max(size, 4), usage=usage))
        needs = vk.vkGetBufferMemoryRequirements(device, self.handle)
        self.memory = Memory(scope, needs, placement, addressable if has_address else None)
        vk.vkBindBufferMemory(device, self.handle, self.memory.handle, 0)
        self.address = 0
        if has_address:
            info = vk.VkBufferDeviceAddressInfo(buffer=self.handle)
            self.address = _address_query(scope.context)(device, vk.ffi.addressof(info))


def _allocate(
    context: Context, needs: Handle, placement: Placement, extension: Handle | None
) -> tuple[int, Handle]:
    """From the best type that has room. An integrated GPU's own heap may be a small carve-out."""
    flags = [*memory_flags(context)]
    if placement is UNIFIED:
        placement = Placement((*UNIFIED.choices, *_UNIFIED_ON_THE_HOST), True)
    failure: Exception = DeviceError(f"{context.device.name} has no suitable type of memory")
    while (index := choose_type(flags, needs.memoryTypeBits, placement)) is not None:
        info = vk.VkMemoryAllocateInfo(
            pNext=extension, allocationSize=needs.size, memoryTypeIndex=index
        )
        try:
            _require_room(context, needs.size, _heap_size(context, index))
            return index, vk.vkAllocateMemory(context.handle, info, None)
        except (DeviceError, vk.VkErrorOutOfDeviceMemory) as error:
            flags[index], failure = _FULL, error
    try:
        raise failure
    finally:
        del failure  # Its traceback holds this frame, and the cycle would keep the device open.


def is_unified(context: Context) -> bool:
    """Whether the host can work in the device's own memory at full speed."""
    has_type = choose_type(memory_flags(context), ~0, UNIFIED) is not None
    return context.device.shares_memory and context.device.trusts_coherence and has_type


def choose_type(flags: Sequence[int], allowed: int, placement: Placement) -> int | None:
    """The index of the best memory type among the `allowed` bits."""
    # Other flags mark types that are protected, lazy, or in need of a feature.
    ordinary = LOCAL | VISIBLE | COHERENT | CACHED
    for wanted in placement.choices:
        for index, offered in enumerate(flags):
            if allowed >> index & 1 and offered & wanted == wanted and not offered & ~ordinary:
                return index
    return None


def memory_flags(context: Context) -> list[int]:
    properties = vk.vkGetPhysicalDeviceMemoryProperties(context.device.handle)
    return [kind.propertyFlags for kind in properties.memoryTypes][: properties.memoryTypeCount]


def _address_query(context: Context) -> Handle:
    if context.device.api_version >= VULKAN_1_2:
        return vk.lib.vkGetBufferDeviceAddress
    found = vk.lib.vkGetDeviceProcAddr(context.handle, b"vkGetBufferDeviceAddressKHR")
    return vk.ffi.cast("PFN_vkGetBufferDeviceAddress", found)


def _heap_size(context: Context, type_index: int) -> int:
    properties = vk.vkGetPhysicalDeviceMemoryProperties(context.device.handle)
    return int(properties.memoryHeaps[properties.memoryTypes[type_index].heapIndex].size)


def _require_room(context: Context, size: int, most: int) -> None:
    """To ask for more than a limit is not even valid, and a driver need not answer."""
    if size > most:
        raise DeviceError(
            f"cannot allocate {size:,} bytes on {context.device}: the device is out of memory, "
            f"as it allows {most:,} at a time"
        )
