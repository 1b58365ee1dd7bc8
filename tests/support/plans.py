"""Hand-made plans, assembled by `spirv-as`, that test the runtime without the compiler."""

import functools
import subprocess

import numpy as np

from tosaspv.ir import DType, TensorType
from tosaspv.program.plan import Argument, Constants, Dispatch, Kind, Plan, Port, Region
from tosaspv.toolchain.tools import tool_path

COUNT = 64
WORDS = TensorType(DType.INT32, (COUNT,))

_ADD = """
OpCapability Shader
{capabilities}
OpMemoryModel {addressing} GLSL450
OpEntryPoint GLCompute %main "main" %id
OpExecutionMode %main LocalSize 1 1 1
OpDecorate %id BuiltIn GlobalInvocationId
OpDecorate %words ArrayStride 4
OpDecorate %block Block
OpMemberDecorate %block 0 Offset 0
OpDecorate %a DescriptorSet 0
OpDecorate %a Binding 0
OpDecorate %a NonWritable
OpDecorate %sum DescriptorSet 0
OpDecorate %sum Binding {sum_binding}
{decorations}
%void = OpTypeVoid
%procedure = OpTypeFunction %void
%uint = OpTypeInt 32 0
%uint3 = OpTypeVector %uint 3
%words = OpTypeRuntimeArray %uint
%block = OpTypeStruct %words
%to_block = OpTypePointer StorageBuffer %block
%to_word = OpTypePointer StorageBuffer %uint
%to_id = OpTypePointer Input %uint3
%zero = OpConstant %uint 0
%id = OpVariable %to_id Input
%a = OpVariable %to_block StorageBuffer
%sum = OpVariable %to_block StorageBuffer
{declarations}
%main = OpFunction %void None %procedure
%entry = OpLabel
%xyz = OpLoad %uint3 %id
%x = OpCompositeExtract %uint %xyz 0
%at_a = OpAccessChain %to_word %a %zero %x
%left = OpLoad %uint %at_a
{load_right}
%result = OpIAdd %uint %left %right
%at_sum = OpAccessChain %to_word %sum %zero %x
OpStore %at_sum %result
OpReturn
OpFunctionEnd
"""
_B_IS_BOUND = {
    "capabilities": "",
    "addressing": "Logical",
    "sum_binding": 2,
    "decorations": """OpDecorate %b DescriptorSet 0
        OpDecorate %b Binding 1
        OpDecorate %b NonWritable""",
    "declarations": "%b = OpVariable %to_block StorageBuffer",
    "load_right": """%at_b = OpAccessChain %to_word %b %zero %x
        %right = OpLoad %uint %at_b""",
}
_B_BY_ADDRESS = {
    "capabilities": """OpCapability PhysicalStorageBufferAddresses
        OpExtension "SPV_KHR_physical_storage_buffer" """,
    "addressing": "PhysicalStorageBuffer64",
    "sum_binding": 1,
    "decorations": """OpDecorate %pushed Block
        OpMemberDecorate %pushed 0 Offset 0""",
    "declarations": """%far_block = OpTypePointer PhysicalStorageBuffer %block
        %far_word = OpTypePointer PhysicalStorageBuffer %uint
        %pushed = OpTypeStruct %far_block
        %to_pushed = OpTypePointer PushConstant %pushed
        %to_address = OpTypePointer PushConstant %far_block
        %push = OpVariable %to_pushed PushConstant""",
    "load_right": """%at_address = OpAccessChain %to_address %push %zero
        %b = OpLoad %far_block %at_address
        %at_b = OpAccessChain %far_word %b %zero %x
        %right = OpLoad %uint %at_b Aligned 4""",
}


@functools.cache
def _adder(by_address):
    source = _ADD.format(**(_B_BY_ADDRESS if by_address else _B_IS_BOUND))
    command = [tool_path("spirv-as"), "--target-env", "vulkan1.1", "-", "-o", "-"]
    return subprocess.run(command, input=source.encode(), capture_output=True, check=True).stdout


def add(a, b, total, *, waits=False, by_address=False):
    arguments = (Argument(a, False), Argument(b, False, by_address), Argument(total, True))
    return Dispatch(_adder(by_address), arguments, (COUNT, 1, 1), waits, "add", ("ADD",))


def slot(kind, index=0):
    return Region(0, index * WORDS.nbytes, WORDS.nbytes, kind)


WEIGHTS = np.arange(COUNT, dtype=np.int32) * 1000


def add_weights_twice(*, waits=True, by_address=False):
    """Outputs: x + 2 * WEIGHTS, then the input and the weights themselves."""
    x, once, twice = slot(Kind.INPUT), slot(Kind.SCRATCH), slot(Kind.OUTPUT)
    weights = slot(Kind.CONSTANT, 1)
    return Plan(
        scratch_sizes=(WORDS.nbytes,),
        constants=(Constants({0: 2 * WORDS.nbytes}, ((weights, WEIGHTS),)),),
        inputs=(Port(WORDS, x),),
        outputs=(Port(WORDS, twice), Port(WORDS, x), Port(WORDS, weights)),
        dispatches=(
            add(x, weights, once, by_address=by_address),
            add(once, weights, twice, waits=waits, by_address=by_address),
        ),
    )
