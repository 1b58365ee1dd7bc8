"""Tensors of VK_ARM_tensors, each with memory of its own."""

from typing import Any

from tosaspv.ir import Array, Ints, TensorType
from tosaspv.runtime.vulkan import arm
from tosaspv.runtime.vulkan.api import Handle, ffi, vk
from tosaspv.runtime.vulkan.arm import Structure, constants
from tosaspv.runtime.vulkan.context import Scope
from tosaspv.runtime.vulkan.memory import Memory, Placement

LINEAR: int = constants.VK_TENSOR_TILING_LINEAR_ARM
OPTIMAL: int = constants.VK_TENSOR_TILING_OPTIMAL_ARM
IN_GRAPHS: int = constants.VK_TENSOR_USAGE_DATA_GRAPH_BIT_ARM
IN_COPIES: int = (
    constants.VK_TENSOR_USAGE_TRANSFER_SRC_BIT_ARM | constants.VK_TENSOR_USAGE_TRANSFER_DST_BIT_ARM
)


def describe(shape: Ints, format: int, tiling: int, usage: int) -> Structure:
    """With no strides, a linear tensor is packed in C order."""
    dimensions = [*shape] or [1]
    return Structure(
        "TensorDescriptionARM",
        tiling=tiling,
        format=format,
        dimensionCount=len(dimensions),
        pDimensions=dimensions,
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


class ArmTensor:
    def __init__(
        self, scope: Scope, type: TensorType, description: Structure, placement: Placement
    ) -> None:
        self.type = type
        self.shape = type.shape
        self.description = description
        self.is_copyable = bool(description.pointer.usage & IN_COPIES)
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

    def view(self) -> Array:
        return self.memory.view(0, self.shape, self.type.dtype.numpy)

    def like(self, scope: Scope, placement: Placement) -> "ArmTensor":
        description = describe(self.shape, self.description.pointer.format, LINEAR, IN_COPIES)
        return ArmTensor(scope, self.type, description, placement)

    def copy_to(self, other: "ArmTensor", commands: Handle) -> None:
        whole = Structure("TensorCopyARM", dimensionCount=self.description.pointer.dimensionCount)
        info = Structure(
            "CopyTensorInfoARM",
            srcTensor=self.handle,
            dstTensor=other.handle,
            regionCount=1,
            pRegions=whole,
        )
        self._functions.vkCmdCopyTensorARM(commands, info)
