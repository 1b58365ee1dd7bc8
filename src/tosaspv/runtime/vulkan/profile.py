"""A physical device as lowering sees it, and the features to enable for its kernels."""

from tosaspv.ir import DType
from tosaspv.program.device_profile import DeviceProfile, MatrixShape, family_of
from tosaspv.runtime.vulkan.api import Handle, check, ffi, vk
from tosaspv.runtime.vulkan.instance import VULKAN_1_2, VULKAN_1_3

_MATRICES = "VK_KHR_cooperative_matrix"
_LLVMPIPE = 13
_COMPONENTS = {
    vk.VK_COMPONENT_TYPE_FLOAT16_KHR: DType.FP16,
    vk.VK_COMPONENT_TYPE_FLOAT32_KHR: DType.FP32,
    vk.VK_COMPONENT_TYPE_SINT8_KHR: DType.INT8,
    vk.VK_COMPONENT_TYPE_SINT32_KHR: DType.INT32,
}


def profile_of(owner: Handle, handle: Handle, extensions: frozenset[str]) -> DeviceProfile:
    basics = vk.vkGetPhysicalDeviceProperties(handle)
    limits = basics.limits
    has_1_2, has_1_3 = basics.apiVersion >= VULKAN_1_2, basics.apiVersion >= VULKAN_1_3
    subgroups = properties(handle, vk.VkPhysicalDeviceSubgroupProperties())
    allocations = properties(handle, vk.VkPhysicalDeviceMaintenance3Properties())
    of_1_2 = properties(handle, vk.VkPhysicalDeviceVulkan12Properties(), has_1_2)
    of_1_3 = properties(handle, vk.VkPhysicalDeviceVulkan13Properties(), has_1_3)
    features_1_2 = features(handle, vk.VkPhysicalDeviceVulkan12Features(), has_1_2)
    features_1_3 = features(handle, vk.VkPhysicalDeviceVulkan13Features(), has_1_3)
    arithmetic = vk.VK_SUBGROUP_FEATURE_BASIC_BIT | vk.VK_SUBGROUP_FEATURE_ARITHMETIC_BIT
    largest_allocation = allocations.maxMemoryAllocationSize
    family = family_of(basics.deviceType, of_1_2.driverID, basics.vendorID)
    # Turnip compiles a packed dot product to one instruction, and does not report it.
    is_dot_fast = of_1_3.integerDotProduct4x8BitPackedSignedAccelerated or family == "adreno"
    keeps_halves = bool(
        of_1_2.shaderDenormPreserveFloat16
        and of_1_2.denormBehaviorIndependence != vk.lib.VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE
    )
    has_matrices = _MATRICES in extensions and all(
        getattr(offered, name)
        for offered, name in [
            (features_1_2, "vulkanMemoryModel"),
            (features_1_2, "shaderFloat16"),
            (features_1_2, "shaderInt8"),
            (features_1_3, "computeFullSubgroups"),
        ]
    )
    return DeviceProfile(
        family=family,
        subgroup_size=subgroups.subgroupSize,
        max_workgroup_count=min(limits.maxComputeWorkGroupCount),
        max_workgroup_size=min(
            limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]
        ),
        max_shared_bytes=limits.maxComputeSharedMemorySize,
        max_bindings=min(
            limits.maxPerStageDescriptorStorageBuffers,
            limits.maxDescriptorSetStorageBuffers,
            limits.maxPerStageResources,
        ),
        max_binding_bytes=limits.maxStorageBufferRange,
        max_buffer_bytes=min(largest_allocation, of_1_3.maxBufferSize or largest_allocation),
        binding_alignment=limits.minStorageBufferOffsetAlignment,
        max_submission_work=submission_work(basics.deviceType, family),
        buffer_addresses=bool(features_1_2.bufferDeviceAddress),
        subgroup_arithmetic=bool(subgroups.supportedStages & vk.VK_SHADER_STAGE_COMPUTE_BIT)
        and subgroups.supportedOperations & arithmetic == arithmetic,
        dot_product=bool(features_1_3.shaderIntegerDotProduct),
        fast_dot_product=bool(features_1_3.shaderIntegerDotProduct and is_dot_fast),
        float16=bool(
            features_1_2.shaderFloat16
            and of_1_2.shaderRoundingModeRTEFloat16
            and of_1_2.shaderSignedZeroInfNanPreserveFloat16
            and (keeps_halves or family == "cpu")
        ),
        matrix_shapes=_matrix_shapes(owner, handle) if has_matrices else (),
        preserves_specials=bool(of_1_2.shaderSignedZeroInfNanPreserveFloat32),
        rounds_to_nearest=bool(of_1_2.shaderRoundingModeRTEFloat32),
        has_lanes_in_order=of_1_2.driverID == _LLVMPIPE,
        half_subnormals_on_request=keeps_halves,
    )


def submission_work(device_type: int, family: str) -> int:
    """A fraction of a second on a slow device of the class. Drivers end a job after 0.5 to 2 s."""
    if device_type == vk.VK_PHYSICAL_DEVICE_TYPE_CPU:
        return 2**62  # It has no watchdog.
    if device_type == vk.VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
        return 2**35
    return 2**33 if family in ("radeon", "nvidia", "apple") else 2**31


def enabling(profile: DeviceProfile) -> tuple[list[Handle], list[str]]:
    """The feature structures and the extensions with which to open a device for this profile."""
    has_matrices = bool(profile.matrix_shapes)
    of_1_2 = {
        "bufferDeviceAddress": profile.buffer_addresses,
        "shaderFloat16": profile.float16 or has_matrices,
        "shaderInt8": has_matrices,
        "vulkanMemoryModel": has_matrices,
    }
    of_1_3 = {"shaderIntegerDotProduct": profile.dot_product, "computeFullSubgroups": has_matrices}
    wanted = [
        (vk.VkPhysicalDeviceVulkan12Features, of_1_2),
        (vk.VkPhysicalDeviceVulkan13Features, of_1_3),
        (vk.VkPhysicalDeviceCooperativeMatrixFeaturesKHR, {"cooperativeMatrix": has_matrices}),
    ]
    structures = [structure(**flags) for structure, flags in wanted if any(flags.values())]
    return structures, [_MATRICES] if has_matrices else []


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
