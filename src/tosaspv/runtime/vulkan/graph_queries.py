"""Asks a device that has VK_ARM_data_graph what it can do, and opens it to do so."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tosaspv.ir import DType
from tosaspv.ops.target import EXTENSIONS, PROFILES, Target
from tosaspv.program.tosa_rules import QUALITIES, RULES, UNNAMED_EXTENSION, tosa_name
from tosaspv.runtime.vulkan import arm
from tosaspv.runtime.vulkan.api import Handle, attempting, ffi, vk
from tosaspv.runtime.vulkan.arm import Structure, constants
from tosaspv.runtime.vulkan.arm_tensors import LINEAR, OPTIMAL
from tosaspv.runtime.vulkan.context import Context
from tosaspv.runtime.vulkan.devices import Device, text_of
from tosaspv.runtime.vulkan.graph_support import GraphSupport, TensorFormat
from tosaspv.runtime.vulkan.instance import VULKAN_1_3
from tosaspv.runtime.vulkan.profile import features, properties
from tosaspv.serializer.vulkan_formats import FORMATS, UNSIGNED_FORMATS, VkFormat

_DEPENDENCIES = ("VK_KHR_maintenance5", "VK_KHR_deferred_host_operations", RULES.query_extension)
_FEATURES_1_0 = ("shaderInt16", "shaderInt64")
_FEATURES_1_2 = ("shaderInt8", "shaderFloat16", "vulkanMemoryModel")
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
_FEATURE_OF_TYPE = {
    DType.INT4: "shaderInt8",
    DType.INT8: "shaderInt8",
    DType.INT16: "shaderInt16",
    DType.INT48: "shaderInt64",
    DType.FP16: "shaderFloat16",
    DType.BF16: "shaderBFloat16Type",
    DType.FP8E4M3: "shaderFloat8",
    DType.FP8E5M2: "shaderFloat8",
}
_IN_GRAPHS = constants.VK_FORMAT_FEATURE_2_TENSOR_DATA_GRAPH_BIT_ARM
_IN_COPIES = vk.lib.VK_FORMAT_FEATURE_TRANSFER_SRC_BIT | vk.lib.VK_FORMAT_FEATURE_TRANSFER_DST_BIT


class _TosaNames(NamedTuple):
    """Each name comes with its quality flags."""

    profiles: Mapping[str, int]
    extensions: Mapping[str, int]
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
    offered = _offered_features(device)

    def enabling(*names: str) -> dict[str, bool]:
        return {name: name in offered for name in names}

    basic = vk.VkPhysicalDeviceFeatures(**enabling(*_FEATURES_1_0))
    of_core = [
        vk.VkPhysicalDeviceFeatures2(features=basic),
        vk.VkPhysicalDeviceVulkan12Features(**enabling(*_FEATURES_1_2)),
        vk.VkPhysicalDeviceVulkan13Features(synchronization2=True),
    ]
    enabled = [ffi.addressof(structure) for structure in of_core]
    for extension, (structure, *names) in _FEATURES.items():
        if extension in device.extensions:
            enabled.append(Structure(structure, **enabling(*names)).pointer)
    extensions = [name for name in (*_FEATURES, *_DEPENDENCIES) if name in device.extensions]
    return Context(device, enabled, extensions, [family])


def target_from(
    profiles: Iterable[str], extensions: Iterable[str], level: str, max_rank: int
) -> Target:
    """What we know of the names that a device gives. It may have extensions that are not ours."""
    extensions = [*_known(extensions, EXTENSIONS), UNNAMED_EXTENSION]
    return Target(
        _known(profiles, PROFILES) or [RULES.assumed_profile], extensions, level, max_rank
    )


def _known(names: Iterable[str], ours: tuple[str, ...]) -> list[str]:
    words = {tosa_name(name).word for name in names}
    return [name for name in ours if tosa_name(name).word in words]


def _doubts(tosa: _TosaNames) -> dict[str, str]:
    doubts: dict[str, str] = {}
    for offers, ours in (tosa.profiles, PROFILES), (tosa.extensions, EXTENSIONS):
        for name, flags in offers.items():
            if lacks := " or ".join(word for word, bit in QUALITIES.items() if not flags & bit):
                doubts |= dict.fromkeys(_known([name], ours), f"not {lacks}")
    return doubts


def _offered_features(device: Device) -> set[str]:
    answers = [
        (vk.vkGetPhysicalDeviceFeatures(device.handle), _FEATURES_1_0),
        (features(device.handle, vk.VkPhysicalDeviceVulkan12Features()), _FEATURES_1_2),
        *(
            (features(device.handle, Structure(structure).pointer), names)
            for extension, (structure, *names) in _FEATURES.items()
            if extension in device.extensions
        ),
    ]
    return {name for answer, names in answers for name in names if getattr(answer, name)}


def _is_tosa(offer: Handle) -> bool:
    engine, operation = offer.engine, offer.operation
    spirv = (
        constants.VK_PHYSICAL_DEVICE_DATA_GRAPH_OPERATION_TYPE_SPIRV_EXTENDED_INSTRUCTION_SET_ARM
    )
    return bool(
        engine.type == constants.VK_PHYSICAL_DEVICE_DATA_GRAPH_PROCESSING_ENGINE_TYPE_DEFAULT_ARM
        and not engine.isForeign
        and operation.operationType == spirv
        and text_of(operation.name) == RULES.instruction_set
    )


def _tosa_of(device: Device, family: int) -> _TosaNames | None:
    functions = arm.Functions(vk.lib.vkGetInstanceProcAddr, device.instance)
    query = functions.vkGetPhysicalDeviceQueueFamilyDataGraphPropertiesARM
    offers = arm.list_of("QueueFamilyDataGraphPropertiesARM", query, device.handle, family)
    offer = next(filter(_is_tosa, offers), None)
    if offer is None:
        return None
    if RULES.query_extension not in device.extensions:
        return _TosaNames({}, {}, "8K")
    tosa = Structure("QueueFamilyDataGraphTOSAPropertiesARM").pointer
    functions.vkGetPhysicalDeviceQueueFamilyDataGraphEngineOperationPropertiesARM(
        device.handle, family, arm.ffi.addressof(offer), tosa
    )
    return _TosaNames(
        _qualities(tosa.pProfiles, tosa.profileCount),
        _qualities(tosa.pExtensions, tosa.extensionCount),
        "none" if tosa.level == constants.VK_DATA_GRAPH_TOSA_LEVEL_NONE_ARM else "8K",
    )


def _qualities(offers: Handle, count: int) -> dict[str, int]:
    return {text_of(offers[index].name): offers[index].qualityFlags for index in range(count)}


def _support(device: Device, family: int, tosa: _TosaNames) -> GraphSupport:
    offered = _offered_features(device)
    missing = {dtype: name for dtype, name in _FEATURE_OF_TYPE.items() if name not in offered}
    is_emulated = RULES.emulation_profile in tosa.profiles
    # The layer emulates the types that the device under it lacks.
    profiles = PROFILES if is_emulated else tosa.profiles
    extensions = EXTENSIONS if is_emulated else tosa.extensions
    formats = {dtype: _best_format(device, dtype) for dtype in FORMATS}
    limits = properties(device.handle, Structure("PhysicalDeviceTensorPropertiesARM").pointer)
    return GraphSupport(
        device=device,
        family=family,
        is_emulated=is_emulated,
        target=target_from(profiles, extensions, tosa.level, limits.maxTensorDimensionCount),
        doubts=_doubts(tosa),
        formats=formats | {DType.INT4: formats[DType.INT8]},
        missing_features={} if is_emulated else missing,
        replicates="shaderReplicatedComposites" in offered,
        max_sets=vk.vkGetPhysicalDeviceProperties(device.handle).limits.maxBoundDescriptorSets,
        max_bindings=min(
            limits.maxDescriptorSetStorageTensors, limits.maxPerStageDescriptorSetStorageTensors
        ),
        max_dimension=limits.maxPerDimensionTensorElements,
        max_elements=limits.maxTensorElements,
        max_bytes=limits.maxTensorSize,
    )


def _best_format(device: Device, dtype: DType) -> TensorFormat:
    """Vulkan has always paired a module's integers with UINT, and since 1.4.351 also with SINT."""
    if dtype in UNSIGNED_FORMATS:
        unsigned = _tensor_format(device, UNSIGNED_FORMATS[dtype])
        if unsigned.is_bindable:
            return unsigned
    return _tensor_format(device, FORMATS[dtype])


def _tensor_format(device: Device, format: VkFormat) -> TensorFormat:
    uses = _uses_by_tiling(device, format)

    def allows(tiling: int, wanted: int) -> bool:
        return uses[tiling] & wanted == wanted

    staged = (tiling for tiling in (OPTIMAL, LINEAR) if allows(tiling, _IN_GRAPHS | _IN_COPIES))
    staged_tiling = next(staged, None) if allows(LINEAR, _IN_COPIES) else None
    return TensorFormat(format.number, allows(LINEAR, _IN_GRAPHS), staged_tiling)


def _uses_by_tiling(device: Device, format: VkFormat) -> dict[int, int]:
    offered = Structure("TensorFormatPropertiesARM").pointer
    answer = vk.VkFormatProperties2(pNext=offered)
    vk.vkGetPhysicalDeviceFormatProperties2(device.handle, format.number, answer)
    return {
        LINEAR: offered.linearTilingTensorFeatures,
        OPTIMAL: offered.optimalTilingTensorFeatures,
    }
