"""The process's Vulkan instances, and the drivers and layers in them."""

import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from tosaspv.ir import DeviceError, ToolError, TosaError
from tosaspv.runtime.vulkan.api import Handle, ffi, vk
from tosaspv.toolchain import drivers
from tosaspv.toolchain.cache import VALIDATION
from tosaspv.toolchain.driver_failures import DriverFailure, failures_in
from tosaspv.toolchain.drivers import add_search_path, emulation_folder, load_library

VULKAN_1_1, VULKAN_1_2, VULKAN_1_3 = (vk.VK_MAKE_VERSION(1, minor, 0) for minor in (1, 2, 3))

_VALIDATION_LAYER = "VK_LAYER_KHRONOS_validation"
_USUAL_CHECKS = {"validate_sync": True, "syncval_shader_accesses_heuristic": True}
_EMULATION_LAYERS = ["VK_LAYER_ML_Graph_Emulation", "VK_LAYER_ML_Tensor_Emulation"]
_PORTABILITY = "VK_KHR_portability_enumeration"
_DIRECT_LOADING = "VK_LUNARG_direct_driver_loading"


class Instance(NamedTuple):
    handle: Handle | None
    """None if there is no driver."""
    failures: list[DriverFailure]
    callback: Handle
    """The loader keeps a pointer to it."""


_lock = threading.Lock()
_instances: dict[bool, Instance] = {}
_on_message: Handle | None = None
_validation_settings: list[Handle] = []


def instance(*, emulated: bool = False) -> Instance:
    """The plain instance, or the one with Arm's emulation layers. Both last as the process does."""
    with _lock:
        if emulated not in _instances:
            _instances[emulated] = _create(emulated)
        return _instances[emulated]


def enable_validation(
    listener: Callable[[str], None], checks: Mapping[str, bool] = _USUAL_CHECKS
) -> None:
    """Run under the Khronos validation layer, and pass its warnings and errors to `listener`."""
    global _on_message
    if _instances:
        raise DeviceError("validation must be enabled before Vulkan is first used")
    if manifests := VALIDATION.find("share/vulkan/explicit_layer.d"):
        add_search_path("VK_ADD_LAYER_PATH", manifests)
    if all(
        layer.layerName != _VALIDATION_LAYER for layer in vk.vkEnumerateInstanceLayerProperties()
    ):
        raise ToolError(
            "the Vulkan validation layer is not installed", remedy="run `tosaspv setup --dev`"
        )
    _on_message = _callback(listener)
    boolean = vk.VK_LAYER_SETTING_TYPE_BOOL32_EXT
    _validation_settings[:] = [
        vk.VkLayerSettingEXT(_VALIDATION_LAYER, name, boolean, 1, ffi.new("VkBool32*", value))
        for name, value in {**checks, "enable_message_limit": False}.items()
    ]


def _load_emulation() -> list[str]:
    folder = emulation_folder()
    if folder is None:
        raise ToolError(
            "no device has VK_ARM_data_graph, and Arm's emulation layers are not installed",
            remedy="run `pip install ai-ml-emulation-layer-for-vulkan` (the `emulation` extra)",
        )
    for library in folder.glob("lib/libVkLayer_*"):
        load_library(library)
    for manifest in folder.rglob("VkLayer_Graph.json"):
        add_search_path("VK_ADD_LAYER_PATH", manifest.parent)
    return _EMULATION_LAYERS


def _create(emulated: bool) -> Instance:
    drivers.offer_moltenvk()
    # Asking makes the loader load the system's drivers, and keep them. They must come before
    # any library of ours, which would stand in for the newer one of its name that they need.
    with drivers.without_lavapipe():
        offered = {each.extensionName for each in vk.vkEnumerateInstanceExtensionProperties(None)}

    layers = _load_emulation() if emulated else []
    log: list[str] = []
    callback = _callback(log.append)
    chain = {"VK_EXT_debug_utils": _messenger(callback)}
    if _on_message is not None:
        layers = [_VALIDATION_LAYER, *layers]
        chain["VK_EXT_layer_settings"] = vk.VkLayerSettingsCreateInfoEXT(
            pSettings=_validation_settings
        )
    failures = []
    if lavapipe := drivers.lavapipe_path():
        try:
            chain[_DIRECT_LOADING] = _handing_over(lavapipe, offered)
        except TosaError as error:
            failures.append(DriverFailure(str(lavapipe), str(error), is_unloadable=True))

    handle = _create_with(layers, chain, is_portable=_PORTABILITY in offered)
    if handle is not None and _on_message is not None:
        create = vk.vkGetInstanceProcAddr(handle, "vkCreateDebugUtilsMessengerEXT")
        create(handle, _messenger(_on_message), None)
    # The loader may have failed with a lavapipe that it found, where the one it was handed works.
    failures += [each for each in failures_in(log) if Path(each.driver) != lavapipe]
    return Instance(handle, failures, callback)


def _create_with(layers: list[str], chain: dict[str, Handle], is_portable: bool) -> Handle | None:
    """`chain` has the structure of each extension. The loader hides MoltenVK unless portable."""
    application = vk.VkApplicationInfo(pApplicationName="tosaspv", apiVersion=VULKAN_1_3)
    info = vk.VkInstanceCreateInfo(
        flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if is_portable else 0,
        pApplicationInfo=application,
        ppEnabledLayerNames=layers,
        ppEnabledExtensionNames=[*chain, _PORTABILITY] if is_portable else [*chain],
    )
    for structure in chain.values():
        structure.pNext, info.pNext = info.pNext, ffi.addressof(structure)
    try:
        return vk.vkCreateInstance(info, None)
    except (vk.VkErrorIncompatibleDriver, vk.VkErrorInitializationFailed):
        return None
    except vk.VkErrorLayerNotPresent:
        raise ToolError(
            f"the Vulkan loader cannot find or load {' and '.join(layers)}",
            remedy="if this process is elevated, in which it ignores their folder, run it plainly",
        ) from None


def _handing_over(library: Path, offered: set[str]) -> Handle:
    """Give the loader a driver. An elevated process ignores the variables that could name one."""
    if _DIRECT_LOADING not in offered:
        raise DeviceError(
            "an old Vulkan loader is in use, which cannot be given a driver",
            remedy="use tosaspv before importing the `vulkan` package",
        )
    driver = vk.VkDirectDriverLoadingInfoLUNARG()
    address = drivers.driver_entry(library)
    driver.pfnGetInstanceProcAddr = ffi.cast("PFN_vkGetInstanceProcAddrLUNARG", address)
    mode = vk.VK_DIRECT_DRIVER_LOADING_MODE_INCLUSIVE_LUNARG
    return vk.VkDirectDriverLoadingListLUNARG(mode=mode, pDrivers=[driver])


def _callback(listener: Callable[[str], None]) -> Handle:
    def on_message(severity: int, kinds: int, data: Handle, user_data: Handle) -> int:
        listener(ffi.string(data.pMessage).decode(errors="replace"))
        return 0

    return ffi.callback("PFN_vkDebugUtilsMessengerCallbackEXT", on_message)


def _messenger(callback: Handle) -> Handle:
    messenger = vk.VkDebugUtilsMessengerCreateInfoEXT(
        messageSeverity=vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT
        | vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        messageType=vk.VK_DEBUG_UTILS_MESSAGE_TYPE_GENERAL_BIT_EXT
        | vk.VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT
        | vk.VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
    )
    messenger.pfnUserCallback = callback
    return messenger
