"""Where Vulkan keeps each feature that a route may need. The library's headers may not know it."""

import enum
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tosaspv.program import tables


class Usage(enum.IntFlag):
    """`VkBufferUsageFlags`, of the buffers that an application binds."""

    COPIES = 0x3
    STORAGE = 0x20
    ADDRESSES = 0x20000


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

FLOAT_CONTROLS = "VK_KHR_shader_float_controls"
BEFORE_PROMOTION = {
    "VkPhysicalDeviceShaderFloat16Int8Features": Structure(
        1000082000, {"shaderFloat16": 0}, "VK_KHR_shader_float16_int8"
    ),
    "VkPhysicalDeviceBufferDeviceAddressFeatures": Structure(
        1000257000, {"bufferDeviceAddress": 0}, "VK_KHR_buffer_device_address"
    ),
    "VkPhysicalDeviceShaderIntegerDotProductFeatures": Structure(
        1000280000, {"shaderIntegerDotProduct": 0}, "VK_KHR_shader_integer_dot_product"
    ),
}
"""Where a device of an earlier Vulkan has the same features, as extensions."""
_EARLIER_HOMES = {name: each for each in BEFORE_PROMOTION.values() for name in each.members}
_SINCE = {
    STRUCTURES[f"VkPhysicalDeviceVulkan1{minor}Features"].type: (1, minor) for minor in (2, 3)
}


def _home_of(feature: str, version: tuple[int, int]) -> Structure:
    home = _HOMES[feature]
    return _EARLIER_HOMES[feature] if version < _SINCE.get(home.type, version) else home


def route_for(
    program: tables.Program,
    name: str,
    version: tuple[int, int],
    extensions: Iterable[str],
    features: Iterable[str],
    usage: Usage,
) -> tables.Route:
    """The program, with what its device must be created with."""
    homes = {name: _home_of(name, version) for name in features}
    implied = (home.extension for home in homes.values() if home.extension)
    major, minor = version
    return tables.Route(
        name=name,
        api_version=major << 22 | minor << 12,
        extensions=[*dict.fromkeys([*implied, *extensions])],
        features=[tables.Feature(name, of.type, of.members[name]) for name, of in homes.items()],
        buffer_usage=usage,
        program=program,
        rung=0,
        uses="",
    )
