"""Which devices there are, what each can do, and which one to use."""

import dataclasses
import functools
from typing import Any

from tosaspv.ir import DeviceError
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.runtime.vulkan.api import Handle, attempting, ffi, vk
from tosaspv.runtime.vulkan.instance import VULKAN_1_1, VULKAN_1_2, instance
from tosaspv.runtime.vulkan.profile import profile_of, properties
from tosaspv.toolchain.driver_failures import DriverFailure
from tosaspv.toolchain.drivers import remedy_for_no_device

_KINDS = {  # Best first.
    vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU: "discrete GPU",
    vk.VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU: "integrated GPU",
    vk.VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU: "virtual GPU",
    vk.VK_PHYSICAL_DEVICE_TYPE_OTHER: "other",
    vk.VK_PHYSICAL_DEVICE_TYPE_CPU: "CPU",
}


@dataclasses.dataclass(frozen=True)
class Device:
    """A physical device. Nothing is enabled on it that is not written here."""

    instance: Handle = dataclasses.field(repr=False)
    handle: Handle = dataclasses.field(repr=False)
    name: str
    kind: str
    driver: str
    driver_version: int
    api_version: int
    cache_key: str
    """Differs between devices, drivers and driver versions."""
    extensions: frozenset[str] = dataclasses.field(repr=False)
    profile: DeviceProfile
    shares_memory: bool
    """The device's memory is the host's, so that staging would only add a copy."""
    trusts_coherence: bool
    """False treats even coherent memory as if it needed flushing."""
    seconds_per_tick: float

    def __str__(self) -> str:
        return self.name

    @property
    def is_old_lavapipe(self) -> bool:
        return "llvmpipe" in self.name and self.driver_version < vk.VK_MAKE_VERSION(26, 0, 0)

    def as_family(self, gpu: str | None) -> "Device":
        """This device, running the kernels of the family `gpu`, or its own if that is None."""
        return self if gpu is None else self.masked(profile=self.profile.as_family(gpu))

    def masked(self, **changes: Any) -> "Device":
        """This device with other values for some of its fields, or of its profile's."""
        of_profile = {key: changes.pop(key) for key in [*changes] if hasattr(self.profile, key)}
        changes["profile"] = dataclasses.replace(changes.get("profile", self.profile), **of_profile)
        return dataclasses.replace(self, **changes)


@functools.cache
def devices(*, emulated: bool = False) -> tuple[Device, ...]:
    """The devices with Vulkan 1.1 or later, best first."""
    with attempting("list the Vulkan devices"):
        owner = instance(emulated=emulated).handle
        found = [_describe(owner, handle) for handle in _handles(owner) if _is_recent(handle)]
    # The loader may also find the lavapipe that it was handed. Two GPUs of one model are two.
    distinct = {each.cache_key if each.kind == "CPU" else each.handle: each for each in found}
    return tuple(sorted(distinct.values(), key=_preference))


def unused_drivers() -> list[DriverFailure]:
    """Those that the loader dropped, and those of devices that are too old."""
    with attempting("list the Vulkan drivers"):
        owner, failures, _ = instance()
        too_old = [handle for handle in _handles(owner) if not _is_recent(handle)]
    names = (vk.vkGetPhysicalDeviceProperties(handle).deviceName for handle in too_old)
    return [*failures, *(DriverFailure(name, "it has only Vulkan 1.0") for name in names)]


def _handles(owner: Handle | None) -> list[Handle]:
    try:
        return [] if owner is None else list(vk.vkEnumeratePhysicalDevices(owner))
    except vk.VkErrorInitializationFailed:  # No driver has its hardware.
        return []


def _is_recent(handle: Handle) -> bool:
    return bool(vk.vkGetPhysicalDeviceProperties(handle).apiVersion >= VULKAN_1_1)


def _preference(device: Device) -> tuple[int, int]:
    # A system's lavapipe is often far older and slower than the one that was set up.
    age = -device.driver_version if device.kind == "CPU" else 0
    return [*_KINDS.values()].index(device.kind), age


def choose_device(wanted: Device | int | str | None = None, *, emulated: bool = False) -> Device:
    """The best device, or the one with this index, or with this text in its name or kind."""
    if isinstance(wanted, Device):
        return wanted
    found = devices(emulated=emulated)
    if not found:
        failures = unused_drivers()
        reasons = "".join(f"; {each.driver}: {each.reason}" for each in failures)
        remedy = remedy_for_no_device(failures)
        raise DeviceError(f"there is no Vulkan 1.1 device{reasons}", remedy=remedy)
    text = "0" if wanted is None else str(wanted).strip().lower().replace("lavapipe", "llvmpipe")
    is_index = text.isdecimal() and len(text) < 3  # Longer numbers are parts of names.
    for index, device in enumerate(found):
        if int(text) == index if is_index else text in f"{device.name} {device.kind}".lower():
            return device
    listing = "; ".join(f"{index}: {device.name}" for index, device in enumerate(found))
    raise DeviceError(f"there is no device {wanted!r}; the devices are {listing}")


def _describe(owner: Handle, handle: Handle) -> Device:
    basics = vk.vkGetPhysicalDeviceProperties(handle)
    kind = _KINDS.get(basics.deviceType, "other")
    uuid = bytes(ffi.buffer(basics.pipelineCacheUUID)).hex()
    offered = vk.vkEnumerateDeviceExtensionProperties(handle, None)
    extensions = frozenset(extension.extensionName for extension in offered)
    names_driver = basics.apiVersion >= VULKAN_1_2 or "VK_KHR_driver_properties" in extensions
    driver = properties(handle, vk.VkPhysicalDeviceDriverProperties(), names_driver)
    return Device(
        instance=owner,
        handle=handle,
        name=basics.deviceName,
        kind=kind,
        driver=f"{text_of(driver.driverName)} {text_of(driver.driverInfo)}".strip(),
        driver_version=basics.driverVersion,
        api_version=basics.apiVersion,
        cache_key=f"{basics.vendorID:x}-{basics.deviceID:x}-{basics.driverVersion:x}-{uuid}",
        extensions=extensions,
        profile=profile_of(owner, handle, extensions),
        shares_memory=kind in ("integrated GPU", "CPU"),
        trusts_coherence=True,
        seconds_per_tick=basics.limits.timestampPeriod * 1e-9,
    )


def text_of(characters: Handle) -> str:
    return str(ffi.string(characters).decode(errors="replace"))
