"""A physical device as lowering sees it, and the features to enable for its kernels."""

from collections.abc import Iterator

from tosaspv.ir import DType
from tosaspv.program.device_profile import DeviceProfile, MatrixShape
from tosaspv.program.device_rules import profile_from
from tosaspv.runtime.vulkan.api import Handle, check, ffi, vk
from tosaspv.runtime.vulkan.instance import VULKAN_1_1, VULKAN_1_2, VULKAN_1_3

_MATRICES = "VK_KHR_cooperative_matrix"
_FLOAT_CONTROLS = "VK_KHR_shader_float_controls"
_DOT_PRODUCTS = "VK_KHR_shader_integer_dot_product"
_FEATURES = {
    "BufferDeviceAddress": (VULKAN_1_2, "VK_KHR_buffer_device_address"),
    "ShaderFloat16Int8": (VULKAN_1_2, "VK_KHR_shader_float16_int8"),
    "VulkanMemoryModel": (VULKAN_1_2, None),
    "ShaderIntegerDotProduct": (VULKAN_1_3, _DOT_PRODUCTS),
    "SubgroupSizeControl": (VULKAN_1_3, None),
}
"""By the middle of a structure's name: the version that has it, and the extension before that."""
_PROPERTIES = {
    "Subgroup": (VULKAN_1_1, None),
    "Maintenance3": (VULKAN_1_1, None),
    "Driver": (VULKAN_1_2, "VK_KHR_driver_properties"),
    "FloatControls": (VULKAN_1_2, _FLOAT_CONTROLS),
    "ShaderIntegerDotProduct": (VULKAN_1_3, _DOT_PRODUCTS),
    "Maintenance4": (VULKAN_1_3, "VK_KHR_maintenance4"),
}
_COMPONENTS = {
    vk.VK_COMPONENT_TYPE_FLOAT16_KHR: DType.FP16,
    vk.VK_COMPONENT_TYPE_FLOAT32_KHR: DType.FP32,
    vk.VK_COMPONENT_TYPE_SINT8_KHR: DType.INT8,
    vk.VK_COMPONENT_TYPE_SINT32_KHR: DType.INT32,
}


def profile_of(owner: Handle, handle: Handle, extensions: frozenset[str]) -> DeviceProfile:
    basics = vk.vkGetPhysicalDeviceProperties(handle)
    report = dict(_numbers_in(basics.limits))
    for name in ("driverVersion", "vendorID", "deviceType"):
        report[name] = getattr(basics, name)
    for query, kind, known in (
        (features, "Features", _FEATURES),
        (properties, "Properties", _PROPERTIES),
    ):
        for name, (since, extension) in known.items():
            is_known = basics.apiVersion >= since or extension in extensions
            blank = getattr(vk, f"VkPhysicalDevice{name}{kind}")()
            report.update(_numbers_in(query(handle, blank, is_known)))
    shapes = _matrix_shapes(owner, handle) if _MATRICES in extensions else ()
    return profile_from(report | {"cooperativeMatrix": bool(shapes)}, shapes)


def _numbers_in(structure: Handle) -> Iterator[tuple[str, int]]:
    for name in dir(structure):
        value = getattr(structure, name)
        if isinstance(value, int):
            yield name, value
        elif name.startswith("maxComputeWorkGroup"):
            yield from ((f"{name}[{axis}]", each) for axis, each in enumerate(value))


def enabling(profile: DeviceProfile, version: int) -> tuple[list[Handle], list[str]]:
    """The feature structures and the extensions with which to open a device for this profile."""
    has_matrices = bool(profile.matrix_shapes)
    wanted = {
        "BufferDeviceAddress": {"bufferDeviceAddress": profile.buffer_addresses},
        "ShaderFloat16Int8": {
            "shaderFloat16": profile.float16 or has_matrices,
            "shaderInt8": has_matrices,
        },
        "VulkanMemoryModel": {"vulkanMemoryModel": has_matrices},
        "ShaderIntegerDotProduct": {"shaderIntegerDotProduct": profile.dot_product},
        "SubgroupSizeControl": {"computeFullSubgroups": has_matrices},
    }
    used = {name: flags for name, flags in wanted.items() if any(flags.values())}
    structures = [getattr(vk, f"VkPhysicalDevice{name}Features")(**used[name]) for name in used]
    homes = [_FEATURES[name] for name in used]
    if profile.preserves_specials or profile.rounds_to_nearest or profile.float16:
        homes.append(_PROPERTIES["FloatControls"])
    extensions = [extension for since, extension in homes if extension and version < since]
    if has_matrices:
        structures.append(vk.VkPhysicalDeviceCooperativeMatrixFeaturesKHR(cooperativeMatrix=True))
        extensions.append(_MATRICES)
    return structures, extensions


def _matrix_shapes(owner: Handle, handle: Handle) -> tuple[MatrixShape, ...]:
    if not features(handle, vk.VkPhysicalDeviceCooperativeMatrixFeaturesKHR()).cooperativeMatrix:
        return ()
    # The binding's own wrapper leaves each answer's sType unset.
    name = "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
    query = ffi.cast(f"PFN_{name}", vk.lib.vkGetInstanceProcAddr(owner, name.encode()))
    count = ffi.new("uint32_t*")
    check(query(handle, count, ffi.NULL))
    blank = {"sType": vk.VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR}
    offers = ffi.new("VkCooperativeMatrixPropertiesKHR[]", [blank] * count[0])
    check(query(handle, count, offers))
    return tuple(
        MatrixShape(
            offer.MSize,
            offer.NSize,
            offer.KSize,
            _COMPONENTS[offer.AType],
            _COMPONENTS[offer.CType],
        )
        for offer in offers
        if offer.scope == vk.VK_SCOPE_SUBGROUP_KHR
        and not offer.saturatingAccumulation
        and (offer.AType, offer.CType) == (offer.BType, offer.ResultType)
        and {offer.AType, offer.CType} <= _COMPONENTS.keys()
    )


def features(handle: Handle, structure: Handle, is_known: bool = True) -> Handle:
    """`structure` filled in, or left at zero where the device's version does not know it."""
    if is_known:
        vk.vkGetPhysicalDeviceFeatures2(handle, vk.VkPhysicalDeviceFeatures2(pNext=structure))
    return structure


def properties(handle: Handle, structure: Handle, is_known: bool = True) -> Handle:
    if is_known:
        vk.vkGetPhysicalDeviceProperties2(handle, vk.VkPhysicalDeviceProperties2(pNext=structure))
    return structure
