"""Tensors of VK_ARM_tensors, each with memory of its own."""

from typing import Any

from tosaspv.ir import Array, DType, TensorType
from tosaspv.runtime.vulkan import arm
from tosaspv.runtime.vulkan.api import Handle, ffi, vk
from tosaspv.runtime.vulkan.arm import Structure, constants
from tosaspv.runtime.vulkan.context import Scope
from tosaspv.runtime.vulkan.memory import Memory, Placement

# The integer types of a module have no sign, and every revision of Vulkan pairs those with UINT.
FORMATS = {
    DType.BOOL: constants.VK_FORMAT_R8_BOOL_ARM,
    DType.INT4: vk.VK_FORMAT_R8_UINT,
    DType.INT8: vk.VK_FORMAT_R8_UINT,
    DType.INT16: vk.VK_FORMAT_R16_UINT,
    DType.INT32: vk.VK_FORMAT_R32_UINT,
    DType.INT48: vk.VK_FORMAT_R64_UINT,
    DType.FP8E4M3: constants.VK_FORMAT_R8_SFLOAT_FPENCODING_FLOAT8E4M3_ARM,
    DType.FP8E5M2: constants.VK_FORMAT_R8_SFLOAT_FPENCODING_FLOAT8E5M2_ARM,
    DType.FP16: vk.VK_FORMAT_R16_SFLOAT,
    DType.BF16: constants.VK_FORMAT_R16_SFLOAT_FPENCODING_BFLOAT16_ARM,
    DType.FP32: vk.VK_FORMAT_R32_SFLOAT,
}
LINEAR: int = constants.VK_TENSOR_TILING_LINEAR_ARM
OPTIMAL: int = constants.VK_TENSOR_TILING_OPTIMAL_ARM
IN_GRAPHS: int = constants.VK_TENSOR_USAGE_DATA_GRAPH_BIT_ARM
IN_COPIES: int = (
    constants.VK_TENSOR_USAGE_TRANSFER_SRC_BIT_ARM | constants.VK_TENSOR_USAGE_TRANSFER_DST_BIT_ARM
)


def describe(type: TensorType, tiling: int, usage: int) -> Structure:
    """With no strides, a linear tensor is packed in C order."""
    shape = [*type.shape] or [1]
    return Structure(
        "TensorDescriptionARM",
        tiling=tiling,
        format=FORMATS[type.dtype],
        dimensionCount=len(shape),
        pDimensions=shape,
        usage=usage,
    )


def functions_of(scope: Scope) -> arm.Functions:
    return arm.Functions(vk.lib.vkGetDeviceProcAddr, scope.context.handle)


def create(scope: Scope, kind: str, **fields: Any) -> Handle:
    """As `Scope.create`, for an object of Arm's extensions."""
    functions = functions_of(scope)
    info = Structure(f"{kind}CreateInfoARM", **fields)
    result = arm.ffi.new("void**")
    getattr(functions, f"vkCreate{kind}ARM")(scope.context.handle, info, ffi.NULL, result)
    return scope.own(result[0], getattr(functions, f"vkDestroy{kind}ARM"))


class Tensor:
    def __init__(
        self, scope: Scope, type: TensorType, tiling: int, usage: int, placement: Placement
    ) -> None:
        self.type = type
        self.description = describe(type, tiling, usage)
        self._functions = functions_of(scope)
        device, families = scope.context.handle, [*scope.context.queues]
        is_shared = len(families) > 1
        self.handle = create(
            scope,
            "Tensor",
            pDescription=self.description,
            sharingMode=vk.VK_SHARING_MODE_CONCURRENT
            if is_shared
            else vk.VK_SHARING_MODE_EXCLUSIVE,
            queueFamilyIndexCount=len(families),
            pQueueFamilyIndices=families,
        )
        needs = vk.VkMemoryRequirements2()
        question = Structure("TensorMemoryRequirementsInfoARM", tensor=self.handle)
        self._functions.vkGetTensorMemoryRequirementsARM(device, question, ffi.addressof(needs))
        self.memory = Memory(scope, needs.memoryRequirements, placement)
        binding = Structure(
            "BindTensorMemoryInfoARM", tensor=self.handle, memory=self.memory.handle
        )
        self._functions.vkBindTensorMemoryARM(device, 1, binding)

    def mapped(self) -> tuple[Memory, Array]:
        return self.memory, self.memory.view(0, self.type.shape, self.type.dtype.numpy)

    def copy_to(self, other: "Tensor", commands: Handle) -> None:
        whole = Structure("TensorCopyARM", dimensionCount=self.description.pointer.dimensionCount)
        info = Structure(
            "CopyTensorInfoARM",
            srcTensor=self.handle,
            dstTensor=other.handle,
            regionCount=1,
            pRegions=whole,
        )
        self._functions.vkCmdCopyTensorARM(commands, info)
