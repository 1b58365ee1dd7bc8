"""Asks a device that has VK_ARM_data_graph what it can do, and opens it to do so."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tosaspv.ir import DType
from tosaspv.ops.target import EXTENSIONS, PROFILES, Target
from tosaspv.runtime.vulkan import arm
from tosaspv.runtime.vulkan.api import Handle, attempting, ffi, vk
from tosaspv.runtime.vulkan.arm import Structure, constants
from tosaspv.runtime.vulkan.context import Context, compute_family
from tosaspv.runtime.vulkan.devices import Device, features, properties, text_of
from tosaspv.runtime.vulkan.graph_support import GraphSupport
from tosaspv.runtime.vulkan.instance import VULKAN_1_3
from tosaspv.runtime.vulkan.tensors import FORMATS

_INSTRUCTION_SET = "TOSA.001000.1"
_TOSA_EXTENSION = "VK_ARM_data_graph_instruction_set_tosa"
_EMULATION_PROFILE = "Emulation Layer"
"""Arm's layer gives this as its one profile, and runs every profile and extension."""

_DEPENDENCIES = ("VK_KHR_maintenance5", "VK_KHR_deferred_host_operations", _TOSA_EXTENSION)
_FEATURES = {
    "VK_ARM_tensors": ("PhysicalDeviceTensorFeaturesARM", "tensors", "shaderTensorAccess"),
    "VK_ARM_data_graph": (
        "PhysicalDeviceDataGraphFeaturesARM",
        "dataGraph",
        "dataGraphShaderModule",
    ),
    "VK_KHR_shader_bfloat16": ("PhysicalDeviceShaderBfloat16FeaturesKHR", "shaderBFloat16Type"),
    "VK_EXT_shader_float8": ("PhysicalDeviceShaderFloat8FeaturesEXT", "shaderFloat8"),
    "VK_EXT_shader_replicated_composites": (
        "PhysicalDeviceShaderReplicatedCompositesFeaturesEXT",
        "shaderReplicatedComposites",
    ),
}


class _TosaNames(NamedTuple):
    profiles: Sequence[str]
    extensions: Sequence[str]
    level: str


def query_support(device: Device) -> GraphSupport | None:
    """None unless the default engine of some queue family takes modules of TOSA."""
    if device.api_version < VULKAN_1_3:
        return None
    graphs = features(device.handle, Structure("PhysicalDeviceDataGraphFeaturesARM").pointer)
    if not (graphs.dataGraph and graphs.dataGraphShaderModule):
        return None
    families = vk.vkGetPhysicalDeviceQueueFamilyProperties(device.handle)
    with attempting(f"ask {device} about data graphs"):
        for index, family in enumerate(families):
            runs_graphs = family.queueFlags & constants.VK_QUEUE_DATA_GRAPH_BIT_ARM
            if runs_graphs and (tosa := _tosa_of(device, index)):
                return _support(device, index, tosa)
    return None


def open_for_graphs(device: Device, family: int) -> Context:
    """Enable whichever of the features that a module may need the device has."""
    core = features(device.handle, vk.VkPhysicalDeviceVulkan12Features())
    basic = vk.vkGetPhysicalDeviceFeatures(device.handle)
    integers = vk.VkPhysicalDeviceFeatures(
        shaderInt16=basic.shaderInt16, shaderInt64=basic.shaderInt64
    )
    of_core = [
        vk.VkPhysicalDeviceFeatures2(features=integers),
        vk.VkPhysicalDeviceVulkan12Features(
            shaderInt8=core.shaderInt8, shaderFloat16=core.shaderFloat16, vulkanMemoryModel=True
        ),
        vk.VkPhysicalDeviceVulkan13Features(synchronization2=True),
    ]
    enabled = [ffi.addressof(structure) for structure in of_core]
    extensions = [name for name in (*_FEATURES, *_DEPENDENCIES) if name in device.extensions]
    for name, *fields in (_FEATURES[name] for name in extensions if name in _FEATURES):
        offered = features(device.handle, Structure(name).pointer)
        enabled.append(Structure(name, **{key: getattr(offered, key) for key in fields}).pointer)
    return Context(device, [compute_family(device), family], enabled, extensions)


def target_from(
    profiles: Iterable[str], extensions: Iterable[str], level: str, max_rank: int
) -> Target:
    """What we know of the names that a device gives. It may have extensions that are not ours."""

    def known(names: Iterable[str], ours: tuple[str, ...]) -> list[str]:
        bare = {name.upper().replace("_", "-").rpartition("-")[2] for name in names}
        return [name for name in ours if name.rpartition("-")[2] in bare]

    return Target(known(profiles, PROFILES), known(extensions, EXTENSIONS), level, max_rank)


def _is_tosa(offer: Handle) -> bool:
    engine, operation = offer.engine, offer.operation
    spirv = (
        constants.VK_PHYSICAL_DEVICE_DATA_GRAPH_OPERATION_TYPE_SPIRV_EXTENDED_INSTRUCTION_SET_ARM
    )
    return bool(
        engine.type == constants.VK_PHYSICAL_DEVICE_DATA_GRAPH_PROCESSING_ENGINE_TYPE_DEFAULT_ARM
        and not engine.isForeign
        and operation.operationType == spirv
        and text_of(operation.name) == _INSTRUCTION_SET
    )


def _tosa_of(device: Device, family: int) -> _TosaNames | None:
    functions = arm.Functions(vk.lib.vkGetInstanceProcAddr, device.instance)
    query = functions.vkGetPhysicalDeviceQueueFamilyDataGraphPropertiesARM
    offers = arm.list_of("QueueFamilyDataGraphPropertiesARM", query, device.handle, family)
    offer = next(filter(_is_tosa, offers), None)
    if offer is None:
        return None
    if _TOSA_EXTENSION not in device.extensions:  # It cannot be asked: assume the least of TOSA.
        return _TosaNames(["PRO-INT"], [], "8K")
    tosa = Structure("QueueFamilyDataGraphTOSAPropertiesARM").pointer
    functions.vkGetPhysicalDeviceQueueFamilyDataGraphEngineOperationPropertiesARM(
        device.handle, family, arm.ffi.addressof(offer), tosa
    )
    return _TosaNames(
        [text_of(tosa.pProfiles[index].name) for index in range(tosa.profileCount)],
        [text_of(tosa.pExtensions[index].name) for index in range(tosa.extensionCount)],
        "none" if tosa.level == constants.VK_DATA_GRAPH_TOSA_LEVEL_NONE_ARM else "8K",
    )


def _support(device: Device, family: int, tosa: _TosaNames) -> GraphSupport:
    is_emulated = _EMULATION_PROFILE in tosa.profiles
    if is_emulated:
        tosa = _TosaNames(PROFILES, EXTENSIONS, tosa.level)
    limits = properties(device.handle, Structure("PhysicalDeviceTensorPropertiesARM").pointer)
    return GraphSupport(
        device,
        family,
        is_emulated,
        target_from(*tosa, limits.maxTensorDimensionCount),
        {dtype: _tilings(device, dtype) for dtype in FORMATS},
        limits.maxPerDimensionTensorElements,
        limits.maxTensorElements,
        limits.maxTensorSize,
    )


def _tilings(device: Device, dtype: DType) -> frozenset[int]:
    offered = Structure("TensorFormatPropertiesARM").pointer
    answer = vk.VkFormatProperties2(pNext=offered)
    vk.vkGetPhysicalDeviceFormatProperties2(device.handle, FORMATS[dtype], answer)
    uses = {
        constants.VK_TENSOR_TILING_LINEAR_ARM: offered.linearTilingTensorFeatures,
        constants.VK_TENSOR_TILING_OPTIMAL_ARM: offered.optimalTilingTensorFeatures,
    }
    in_graphs = constants.VK_FORMAT_FEATURE_2_TENSOR_DATA_GRAPH_BIT_ARM
    return frozenset(tiling for tiling, flags in uses.items() if flags & in_graphs)
