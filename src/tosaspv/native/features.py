"""Where Vulkan keeps each feature that a route may need. The library's headers may not know it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tosaspv.native.c_source import Initializer, Tables, literal


class Structure(NamedTuple):
    type: int
    members: Mapping[str, int]
    """The position of each among the structure's VkBool32s."""
    extension: str = ""


STRUCTURES = {
    "VkPhysicalDeviceFeatures": Structure(1000059000, {"shaderInt64": 40, "shaderInt16": 41}),
    "VkPhysicalDeviceVulkan11Features": Structure(49, {"storageBuffer16BitAccess": 0}),
    "VkPhysicalDeviceVulkan12Features": Structure(
        51,
        {
            "storageBuffer8BitAccess": 2,
            "shaderFloat16": 7,
            "shaderInt8": 8,
            "shaderSubgroupExtendedTypes": 34,
            "bufferDeviceAddress": 38,
            "vulkanMemoryModel": 41,
            "vulkanMemoryModelDeviceScope": 42,
        },
    ),
    "VkPhysicalDeviceVulkan13Features": Structure(
        53,
        {
            "subgroupSizeControl": 7,
            "computeFullSubgroups": 8,
            "synchronization2": 9,
            "shaderIntegerDotProduct": 13,
        },
    ),
    "VkPhysicalDeviceCooperativeMatrixFeaturesKHR": Structure(
        1000506000, {"cooperativeMatrix": 0}, "VK_KHR_cooperative_matrix"
    ),
    "VkPhysicalDeviceTensorFeaturesARM": Structure(
        1000460009, {"shaderTensorAccess": 1, "tensors": 5}, "VK_ARM_tensors"
    ),
    "VkPhysicalDeviceDataGraphFeaturesARM": Structure(
        1000507006, {"dataGraph": 0, "dataGraphShaderModule": 4}, "VK_ARM_data_graph"
    ),
    "VkPhysicalDeviceShaderBfloat16FeaturesKHR": Structure(
        1000141000, {"shaderBFloat16Type": 0}, "VK_KHR_shader_bfloat16"
    ),
    "VkPhysicalDeviceShaderFloat8FeaturesEXT": Structure(
        1000567000, {"shaderFloat8": 0}, "VK_EXT_shader_float8"
    ),
}
_HOMES = {name: structure for structure in STRUCTURES.values() for name in structure.members}


def device_members(
    tables: Tables, version: tuple[int, int], extensions: Iterable[str], features: Iterable[str]
) -> tuple[Initializer, ...]:
    """The members of a `tosaspv_route` that say how to create the device."""
    homes = {name: _HOMES[name] for name in features}
    implied = (home.extension for home in homes.values() if home.extension)
    rows = [(literal(name), home.type, home.members[name]) for name, home in homes.items()]
    names = map(literal, dict.fromkeys([*implied, *extensions]))
    return (
        "VK_API_VERSION_{}_{}".format(*version),
        *tables.counted("char *const", "extensions", names),
        *tables.counted("tosaspv_feature", "features", rows),
    )
