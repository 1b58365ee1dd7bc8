"""Vulkan's formats for a module's element types."""

from collections.abc import Mapping
from typing import NamedTuple

from tosaspv.ir import DType


class VkFormat(NamedTuple):
    name: str
    number: int


FORMATS: Mapping[DType, VkFormat] = {
    DType.BOOL: VkFormat("VK_FORMAT_R8_BOOL_ARM", 1000460000),
    DType.INT8: VkFormat("VK_FORMAT_R8_SINT", 14),
    DType.INT16: VkFormat("VK_FORMAT_R16_SINT", 75),
    DType.INT32: VkFormat("VK_FORMAT_R32_SINT", 99),
    DType.INT48: VkFormat("VK_FORMAT_R64_SINT", 111),
    DType.FP16: VkFormat("VK_FORMAT_R16_SFLOAT", 76),
    DType.FP32: VkFormat("VK_FORMAT_R32_SFLOAT", 100),
    DType.BF16: VkFormat("VK_FORMAT_R16_SFLOAT_FPENCODING_BFLOAT16_ARM", 1000460001),
    DType.FP8E4M3: VkFormat("VK_FORMAT_R8_SFLOAT_FPENCODING_FLOAT8E4M3_ARM", 1000460002),
    DType.FP8E5M2: VkFormat("VK_FORMAT_R8_SFLOAT_FPENCODING_FLOAT8E5M2_ARM", 1000460003),
}
UNSIGNED_FORMATS: Mapping[DType, VkFormat] = {
    DType.INT8: VkFormat("VK_FORMAT_R8_UINT", 13),
    DType.INT16: VkFormat("VK_FORMAT_R16_UINT", 74),
    DType.INT32: VkFormat("VK_FORMAT_R32_UINT", 98),
    DType.INT48: VkFormat("VK_FORMAT_R64_UINT", 110),
}
"""A module's integers have no sign, so these hold the same types."""

DTYPES = {format.number: dtype for dtype, format in (*FORMATS.items(), *UNSIGNED_FORMATS.items())}
