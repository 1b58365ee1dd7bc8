"""The devices that a family holds plans for, best first. Each is a *rung* of its ladder."""

from dataclasses import replace

from tosaspv.program.device_profile import SAFE_FAMILY, DeviceProfile, typical_device
from tosaspv.program.device_rules import SUBGROUP_ARITHMETIC
from tosaspv.program.plan import Needs

_HAVE_SMALL_DEVICES = ("mali", "adreno", "powervr", "apple")
"""Some of their devices, or of their drivers, have little more than Vulkan promises."""


def ladder_of(family: str) -> list[DeviceProfile]:
    """Every rung asks for the float controls of f32, and the C drops those that a device lacks."""
    top = replace(typical_device(family), preserves_specials=True, rounds_to_nearest=True)
    rungs = _without_features(top)
    if top.family in _HAVE_SMALL_DEVICES:
        rungs.append(_least(top))
    return [*dict.fromkeys(rungs)]


def ladder_from(device: DeviceProfile) -> list[DeviceProfile]:
    """What a session tries in turn, if a driver fails on the device's own kernels."""
    safest = replace(_least(device), family=SAFE_FAMILY)
    return [*dict.fromkeys([*_without_features(device), safest])]


def is_enough(rung: DeviceProfile, needs: Needs) -> bool:
    """Whether a plan for a better rung also runs on this one, which then needs no plan."""
    offered = {
        "bufferDeviceAddress": rung.buffer_addresses,
        "shaderIntegerDotProduct": rung.fast_dot_product,
        "shaderFloat16": rung.float16,
    }
    limits = dict(needs.limits)
    return (
        all(offered.get(name, rung.matrix_shapes) for name in needs.features)
        and (rung.has_lanes_in_order or not needs.lanes_in_order)
        and (rung.subgroup_arithmetic or not needs.subgroup_operations & SUBGROUP_ARITHMETIC)
        and limits["maxComputeWorkGroupInvocations"] <= rung.max_workgroup_size
        and limits["maxComputeSharedMemorySize"] <= rung.max_shared_bytes
        and limits["maxPerStageDescriptorStorageBuffers"] <= rung.max_bindings
    )


def _without_features(top: DeviceProfile) -> list[DeviceProfile]:
    plain = replace(top, matrix_shapes=(), has_lanes_in_order=False)
    without_halves = replace(plain, float16=False)
    without_dots = (replace(each, fast_dot_product=False) for each in (plain, without_halves))
    return [top, plain, without_halves, *without_dots]


def _least(top: DeviceProfile) -> DeviceProfile:
    least = DeviceProfile()
    return replace(
        _without_features(top)[-1],
        max_workgroup_size=least.max_workgroup_size,
        max_shared_bytes=least.max_shared_bytes,
        max_bindings=least.max_bindings,
        subgroup_arithmetic=False,
    )
