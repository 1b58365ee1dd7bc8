"""An open device with its queues, and the ownership of what is made on it."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tosaspv.runtime.vulkan.api import Handle, attempting, vk
from tosaspv.runtime.vulkan.devices import Device


class Queue(NamedTuple):
    handle: Handle
    family: int
    timestamp_bits: int
    lock: threading.Lock


class Context:
    """A logical device. Sessions share it, and it is destroyed when the last lets go of it."""

    def __init__(
        self,
        device: Device,
        families: Sequence[int],
        features: Sequence[Handle] = (),
        extensions: Sequence[str] = (),
    ) -> None:
        self.device = device
        self.is_lost = False
        queues = [
            vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, pQueuePriorities=[1.0])
            for family in dict.fromkeys(families)
        ]
        info = vk.VkDeviceCreateInfo(pQueueCreateInfos=queues, ppEnabledExtensionNames=extensions)
        for structure in features:
            structure.pNext, info.pNext = info.pNext, vk.ffi.addressof(structure)
        with attempting(f"open {device.name}"):
            self.handle = vk.vkCreateDevice(device.handle, info, None)
        weakref.finalize(self, vk.vkDestroyDevice, self.handle, None).atexit = False
        properties = vk.vkGetPhysicalDeviceQueueFamilyProperties(device.handle)
        self.queues = {
            family: Queue(
                vk.vkGetDeviceQueue(self.handle, family, 0),
                family,
                properties[family].timestampValidBits,
                threading.Lock(),
            )
            for family in families
        }


class Scope(contextlib.ExitStack):
    """Owns Vulkan objects. Closing it destroys them, newest first."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self.allocated_bytes = 0

    def create(self, kind: str, info: Handle) -> Handle:
        """Call `vkCreate<kind>` now, and `vkDestroy<kind>` on closing."""
        handle = getattr(vk, f"vkCreate{kind}")(self.context.handle, info, None)
        return self.own(handle, getattr(vk, f"vkDestroy{kind}"))

    def own(self, handle: Handle, destroy: Callable[[Handle, Handle, Handle], None]) -> Handle:
        self.callback(destroy, self.context.handle, handle, vk.ffi.NULL)
        return handle


_lock = threading.Lock()
_shared: weakref.WeakValueDictionary[tuple[Device, object], Context] = weakref.WeakValueDictionary()


def shared_context(device: Device, create: Callable[[Device], Context]) -> Context:
    """The context that `create` made for `device`, if one is still open and sound."""
    with _lock:
        context = _shared.get((device, create))
        if context is None or context.is_lost:
            context = _shared[device, create] = create(device)
        return context


def compute_family(device: Device) -> int:
    """The first queue family that can dispatch, and so can also copy."""
    families = vk.vkGetPhysicalDeviceQueueFamilyProperties(device.handle)
    return [bool(family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT) for family in families].index(True)
