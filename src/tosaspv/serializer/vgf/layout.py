"""The parts of a VGF that are not flatbuffers, and Vulkan's names for element types."""

import struct
from collections.abc import Mapping
from typing import NamedTuple

from tosaspv.ir import DType, Graph, Ints, Value
from tosaspv.serializer.encoding import encoded_type

HEADER = struct.Struct("<4s4x3B5x8Q48x")
"""The magic, the version, and the offset and size of each of the four sections."""
MAGICS = (b"VGF1", b"\xc3\xd2\xe1\xf0")
CONSTANTS_EXTENT = struct.Struct("<QQ")
CONSTANTS_EXTENT_OFFSET = 64
"""Where the header gives the last section, which holds the constants."""

CONSTANTS_HEADER = struct.Struct("<8sQ")
CONSTANTS_MAGIC = b"CONST00\0"
CONSTANT_ENTRY = struct.Struct("<IiQQ")
"""The resource, the sparse dimension, the size, and the offset from the end of the entries."""
CONSTANT_ALIGNMENT = 8

TENSOR_DESCRIPTOR = 1000460000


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
_UNSIGNED_FORMATS: Mapping[DType, VkFormat] = {
    DType.INT8: VkFormat("VK_FORMAT_R8_UINT", 13),
    DType.INT16: VkFormat("VK_FORMAT_R16_UINT", 74),
    DType.INT32: VkFormat("VK_FORMAT_R32_UINT", 98),
}
DTYPES = {format.number: dtype for dtype, format in (*FORMATS.items(), *_UNSIGNED_FORMATS.items())}
"""TOSA's integers have no sign of their own, so an unsigned format is the same type."""


class BoundTensor(NamedTuple):
    binding: int
    format: VkFormat
    shape: Ints


def bound_tensors(graph: Graph) -> tuple[list[BoundTensor], list[BoundTensor]]:
    """A graph's inputs and its outputs, as an application must create them."""

    def bound(binding: int, value: Value, is_unsigned: bool) -> BoundTensor:
        dtype, shape = encoded_type(value.type)
        return BoundTensor(binding, (_UNSIGNED_FORMATS if is_unsigned else FORMATS)[dtype], shape)

    inputs = [
        bound(binding, value, value.name in graph.origin.unsigned_inputs)
        for binding, value in enumerate(graph.inputs)
    ]
    outputs = [
        bound(binding, value, name in graph.origin.unsigned_outputs)
        for binding, (name, value) in enumerate(graph.outputs.items(), start=len(inputs))
    ]
    return inputs, outputs
