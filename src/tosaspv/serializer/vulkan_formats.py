"""Vulkan's formats for a module's element types."""

import itertools
from collections.abc import Iterator, Mapping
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

_FAMILIES = (
    (9, "R8 R8G8 R8G8B8 B8G8R8 R8G8B8A8 B8G8R8A8", "UNORM SNORM USCALED SSCALED UINT SINT SRGB", 8),
    (70, "R16 R16G16 R16G16B16 R16G16B16A16", "UNORM SNORM USCALED SSCALED UINT SINT SFLOAT", 16),
    (98, "R32 R32G32 R32G32B32 R32G32B32A32", "UINT SINT SFLOAT", 32),
    (51, "A8B8G8R8", "UNORM SNORM USCALED SSCALED UINT SINT SRGB", None),
    (58, "A2R10G10B10 A2B10G10R10", "UNORM SNORM USCALED SSCALED UINT SINT", None),
    (122, "B10G11R11 E5B9G9R9", "UFLOAT", None),
)
"""Runs of numbers: the first, the channels, the encodings, and a channel's bits if not packed."""


def _formats_of_images() -> Iterator[tuple[VkFormat, DType]]:
    for first, layouts, encodings, bits in _FAMILIES:
        pairs = itertools.product(layouts.split(), encodings.split())
        for number, (layout, encoding) in enumerate(pairs, first):
            name = f"VK_FORMAT_{layout}_{encoding}{'' if bits else '_PACK32'}"
            yield (
                VkFormat(name, number),
                DType.of(f"{'f' if encoding == 'SFLOAT' else 'i'}{bits or 32}"),
            )


_OF_TENSORS = {format: dtype for dtype, format in (*FORMATS.items(), *UNSIGNED_FORMATS.items())}
DTYPES = {format.number: dtype for format, dtype in _OF_TENSORS.items()}
"""The formats that a graph takes, by number."""
ANY_FORMAT = dict(_formats_of_images()) | _OF_TENSORS
"""With those that only shaders take, and the type that holds one element of each."""
