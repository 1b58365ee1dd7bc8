"""An open device with its queues, and the ownership of what is made on it."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tosaspv.runtime.vulkan.api import Handle, attempting, is_forked, require_unforked, vk
from tosaspv.runtime.vulkan.devices import Device

_PORTABILITY_SUBSET = "VK_KHR_portability_subset"
"""MoltenVK has it, and a device that has it must enable it. It limits only graphics and events."""


class Queue(NamedTuple):
    handle: Handle
    family: int
    timestamp_bits: int
    lock: threading.Lock


class Context:
    """A logical device. Sessions share it, and it is destroyed when the last lets go of it.

    It has a queue that can dispatch and copy, and one of each of the other `families`. `features`
    are pointers to the structures that enable them.
    """

    def __init__(
        self,
        device: Device,
        features: Sequence[Handle] = (),
        extensions: Sequence[str] = (),
        families: Sequence[int] = (),
    ) -> None:
        self.device = device
        self.is_lost = False
        families = [_compute_family(device), *families]
        if _PORTABILITY_SUBSET in device.extensions:
            extensions = [*extensions, _PORTABILITY_SUBSET]
        queues = [
            vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, pQueuePriorities=[1.0])
            for family in dict.fromkeys(families)
        ]
        info = vk.VkDeviceCreateInfo(pQueueCreateInfos=queues, ppEnabledExtensionNames=extensions)
        for pointer in features:
            pointer.pNext, info.pNext = info.pNext, pointer
        with attempting(f"open {device.name}"):
            self.handle = vk.vkCreateDevice(device.handle, info, None)
        weakref.finalize(self, _destroy, self.handle)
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
        self.compute_queue = self.queues[families[0]]


class Scope(contextlib.ExitStack):
    """Owns Vulkan objects. Closing it destroys them, newest first."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self.allocated_bytes = 0
        self._inner: dict[Scope, None] | None = None

    @property
    def total_bytes(self) -> int:
        """With those of its inner scopes."""
        return self.allocated_bytes + sum(scope.total_bytes for scope in self._inner or ())

    @contextlib.contextmanager
    def inner(self) -> Iterator["Scope"]:
        """A scope that may be closed sooner than this one. It is if the block fails."""
        if self._inner is None:
            self._inner = {}
            self.callback(_close_all, self._inner)
        scope = Scope(self.context)
        self._inner[scope] = None
        scope.callback(self._inner.pop, scope)
        try:
            yield scope
        except BaseException:
            scope.close()
            raise

    def create(self, kind: str, info: Handle) -> Handle:
        """Call `vkCreate<kind>` now, and `vkDestroy<kind>` on closing."""
        handle = getattr(vk, f"vkCreate{kind}")(self.context.handle, info, None)
        return self.own(handle, getattr(vk, f"vkDestroy{kind}"))

    def own(self, handle: Handle, destroy: Callable[[Handle, Handle, Handle], None]) -> Handle:
        self.callback(destroy, self.context.handle, handle, vk.ffi.NULL)
        return handle


def _close_all(scopes: dict[Scope, None]) -> None:
    for scope in reversed([*scopes]):
        scope.close()


_lock = threading.Lock()
_shared: weakref.WeakValueDictionary[tuple[object, ...], Context] = weakref.WeakValueDictionary()


def shared_context(create: Callable[..., Context], *arguments: object) -> Context:
    """The context that `create(*arguments)` made, if it is still open and sound, or a new one."""
    require_unforked()
    with _lock:
        context = _shared.get((create, *arguments))
        if context is None or context.is_lost:
            context = _shared[create, *arguments] = create(*arguments)
        return context


def _compute_family(device: Device) -> int:
    """The first queue family that can dispatch, and so can also copy."""
    families = vk.vkGetPhysicalDeviceQueueFamilyProperties(device.handle)
    return [bool(family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT) for family in families].index(True)


def _destroy(device: Handle) -> None:
    if not is_forked():
        vk.vkDestroyDevice(device, None)
