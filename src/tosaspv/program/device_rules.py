"""What a device's report means for its kernels. Sessions apply this, and libraries carry it."""

from collections.abc import Iterable, Mapping

from tosaspv.program.device_profile import (
    FAMILIES,
    SAFE_FAMILY,
    SMALL_GPU_WORK,
    DeviceProfile,
    MatrixShape,
)
from tosaspv.program.tables import Bound, FamilyRule

ANY = 2**32 - 1
SUBGROUP_BASICS, SUBGROUP_ARITHMETIC, SUBGROUP_BALLOT = 0x1, 0x4, 0x8
"""`VkSubgroupFeatureFlags`."""
MOST_TURNS_ON_OLD_LAVAPIPE = 65535
"""Of all an invocation's loops together. Past that each loop ends after one turn, with no error."""

_COMPUTE_STAGE = 0x20
_DISCRETE, _CPU = 2, 4
"""`VkPhysicalDeviceType`."""
_LAVAPIPE, _HONEYKRISP, _KOSMICKRISP = 13, 26, 28
"""`VkDriverId`."""
_MESA_26 = 26 << 22
_INDEPENDENCE_OF_ALL = 1
"""`VkShaderFloatControlsIndependence`. Above it, f16 cannot keep subnormals unless f32 does."""
_DISCRETE_GPU_WORK = 2**35
_FAMILY_OF_VENDOR = {
    0x13B5: "mali",
    0x5143: "adreno",
    0x1010: "powervr",
    0x1002: "radeon",
    0x144D: "radeon",  # Samsung's Xclipse is an RDNA design.
    0x10DE: "nvidia",
    0x8086: "intel",
    0x106B: "apple",
}


def _rule(family: str, **numbers: int) -> FamilyRule:
    return FamilyRule(family, FAMILIES[family].max_submission_work, **numbers)


FAMILY_RULES = (
    _rule("cpu", device_type=_CPU),
    *(_rule("apple", driver=mesas) for mesas in (_HONEYKRISP, _KOSMICKRISP)),
    *(
        FamilyRule(family, _DISCRETE_GPU_WORK, _DISCRETE, vendor=vendor)
        for vendor, family in _FAMILY_OF_VENDOR.items()
    ),
    *(_rule(family, vendor=vendor) for vendor, family in _FAMILY_OF_VENDOR.items()),
    FamilyRule(SAFE_FAMILY, _DISCRETE_GPU_WORK, _DISCRETE),
    FamilyRule(SAFE_FAMILY, SMALL_GPU_WORK),
)

LANES_IN_ORDER = (
    Bound("driverID", _LAVAPIPE, _LAVAPIPE, "the kernels are for lavapipe"),
    Bound("driverVersion", _MESA_26, ANY, "the kernels are for lavapipe 26 or later"),
)
LONG_LOOPS = Bound(
    "driverVersion",
    _MESA_26,
    ANY,
    "this old lavapipe would cut a kernel's loops short, so install Mesa 26 or later, "
    "as `tosaspv setup` does",
    only_for_driver=_LAVAPIPE,
)
HALF_SUBNORMALS = (
    Bound("shaderDenormPreserveFloat16", 1, ANY, "the device lacks a property"),
    Bound("denormBehaviorIndependence", 0, _INDEPENDENCE_OF_ALL, "the device lacks a property"),
)


def fast_dot_products(family: str) -> tuple[Bound, ...]:
    if family == "adreno":  # Turnip compiles one to one instruction, and does not report it.
        return ()
    name = "integerDotProduct4x8BitPackedSignedAccelerated"
    return (Bound(name, 1, ANY, "the device only emulates dot products"),)


def fast_matrices(family: str) -> tuple[Bound, ...]:
    """AMD's drivers list matrices on every GPU. RDNA 3 brought them, and this dot product too."""
    if family != "radeon":
        return ()
    name = "integerDotProduct4x8BitPackedMixedSignednessAccelerated"
    return (Bound(name, 1, ANY, "before RDNA 3, cooperative matrices are only emulated"),)


def rule_for(device_type: int, driver: int, vendor: int) -> FamilyRule:
    return next(
        rule
        for rule in FAMILY_RULES
        if rule.device_type in (0, device_type)
        and rule.driver in (0, driver)
        and rule.vendor in (0, vendor)
    )


def profile_from(report: Mapping[str, int], shapes: Iterable[MatrixShape] = ()) -> DeviceProfile:
    """`report` has features, properties and limits by Vulkan's names. What it lacks is 0."""

    def value(name: str) -> int:
        return report.get(name, 0)

    def has(*names: str) -> bool:
        return all(map(value, names))

    def meets(*bounds: Bound) -> bool:
        return all(
            each.least <= value(each.name) <= each.most
            for each in bounds
            if each.only_for_driver in (0, value("driverID"))
        )

    def has_operations(flags: int) -> bool:
        offered = value("supportedOperations") if value("supportedStages") & _COMPUTE_STAGE else 0
        return not (SUBGROUP_BASICS | flags) & ~offered

    rule = rule_for(value("deviceType"), value("driverID"), value("vendorID"))
    family, is_cpu = rule.family, rule.family == "cpu"
    # A CPU keeps its matrices, though they are slow, so that it can run other families' kernels.
    has_matrices = (
        (is_cpu or FAMILIES[family].matrix_shapes)
        and has("cooperativeMatrix", "computeFullSubgroups", "vulkanMemoryModel")
        and has("shaderFloat16", "shaderInt8")
        and meets(*fast_matrices(family))
    )
    has_exact_halves = has(
        "shaderFloat16", "shaderRoundingModeRTEFloat16", "shaderSignedZeroInfNanPreserveFloat16"
    )
    largest_allocation = value("maxMemoryAllocationSize")
    return DeviceProfile(
        family=family,
        subgroup_size=value("subgroupSize"),
        max_workgroup_count=min(value(f"maxComputeWorkGroupCount[{axis}]") for axis in range(3)),
        max_workgroup_size=min(
            value("maxComputeWorkGroupInvocations"), value("maxComputeWorkGroupSize[0]")
        ),
        max_shared_bytes=value("maxComputeSharedMemorySize"),
        max_bindings=min(
            value("maxPerStageDescriptorStorageBuffers"),
            value("maxDescriptorSetStorageBuffers"),
            value("maxPerStageResources"),
        ),
        max_binding_bytes=value("maxStorageBufferRange"),
        max_buffer_bytes=min(largest_allocation, value("maxBufferSize") or largest_allocation),
        binding_alignment=value("minStorageBufferOffsetAlignment"),
        max_submission_work=rule.submission_work,
        buffer_addresses=has("bufferDeviceAddress"),
        subgroup_arithmetic=has_operations(SUBGROUP_ARITHMETIC),
        dot_product=has("shaderIntegerDotProduct"),
        fast_dot_product=has("shaderIntegerDotProduct") and meets(*fast_dot_products(family)),
        float16=has_exact_halves and (is_cpu or meets(*HALF_SUBNORMALS)),
        matrix_shapes=tuple(shapes) if has_matrices else (),
        preserves_specials=has("shaderSignedZeroInfNanPreserveFloat32"),
        rounds_to_nearest=has("shaderRoundingModeRTEFloat32"),
        half_subnormals_on_request=meets(*HALF_SUBNORMALS),
        has_lanes_in_order=meets(*LANES_IN_ORDER) and has_operations(SUBGROUP_BALLOT),
        cuts_long_loops=not meets(LONG_LOOPS),
    )
