"""What a plan needs of a device, read from its shaders so that nothing can be left out."""

import itertools
from collections.abc import Iterator, Sequence

from tosaspv.program import device_rules
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.program.device_rules import ANY
from tosaspv.program.plan import Dispatch, Needs, Program
from tosaspv.program.tables import Bound
from tosaspv.spirv import Capability, ExecutionMode, Op, read_instructions

_FEATURES = {
    Capability.PhysicalStorageBufferAddresses: ((1, 2), "bufferDeviceAddress"),
    Capability.Float16: ((1, 2), "shaderFloat16"),
    Capability.Int8: ((1, 2), "shaderInt8"),
    Capability.VulkanMemoryModel: ((1, 2), "vulkanMemoryModel"),
    Capability.DotProduct: ((1, 3), "shaderIntegerDotProduct"),
    Capability.CooperativeMatrixKHR: ((1, 3), "cooperativeMatrix"),
}
"""With the version of Vulkan in which we ask for each."""
KERNEL_FEATURES = (*(name for _, name in _FEATURES.values()), "computeFullSubgroups")
"""All that any plan may need."""
_FLOAT_CONTROLS = {
    ExecutionMode.SignedZeroInfNanPreserve: "shaderSignedZeroInfNanPreserveFloat",
    ExecutionMode.RoundingModeRTE: "shaderRoundingModeRTEFloat",
    ExecutionMode.DenormPreserve: "shaderDenormPreserveFloat",
}
_SUBGROUP_OPERATIONS = {
    Capability.GroupNonUniform: device_rules.SUBGROUP_BASICS,
    Capability.GroupNonUniformArithmetic: device_rules.SUBGROUP_ARITHMETIC,
    Capability.GroupNonUniformBallot: device_rules.SUBGROUP_BALLOT,
}
_AXES_LIMITED = {"maxComputeWorkGroupCount": 3, "maxComputeWorkGroupSize": 1}
_HEADER = {
    Op.Capability,
    Op.Extension,
    Op.ExtInstImport,
    Op.MemoryModel,
    Op.EntryPoint,
    Op.ExecutionMode,
}


def needs_of(dispatches: Sequence[Dispatch], device: DeviceProfile) -> Needs:
    matrix_shapes = dict.fromkeys(each.matrix_shape for each in dispatches if each.matrix_shape)
    capabilities, modes = _declared({dispatch.code for dispatch in dispatches})
    features = [feature for key, feature in _FEATURES.items() if key in capabilities]
    if any(dispatch.full_subgroups for dispatch in dispatches):
        features.append(((1, 3), "computeFullSubgroups"))
    properties = [f"{_FLOAT_CONTROLS[mode]}{n}" for mode, n in modes if mode in _FLOAT_CONTROLS]
    in_order = device.has_lanes_in_order and Capability.GroupNonUniform in capabilities
    lanes = max((n for mode, n in modes if mode == ExecutionMode.LocalSize), default=0)
    bound = [
        [argument.region.size for argument in dispatch.arguments if not argument.by_address]
        for dispatch in dispatches
    ]
    bindings = max(map(len, bound), default=0)
    limits = {
        "maxComputeWorkGroupCount": max((max(d.workgroups) for d in dispatches), default=0),
        "maxComputeWorkGroupInvocations": lanes,
        "maxComputeWorkGroupSize": lanes,
        "maxComputeSharedMemorySize": max((d.shared_bytes for d in dispatches), default=0),
        "maxPerStageDescriptorStorageBuffers": bindings,
        "maxDescriptorSetStorageBuffers": bindings,
        "maxPerStageResources": bindings,
        "maxStorageBufferRange": max(itertools.chain(*bound), default=0),
    }
    return Needs(
        api_version=max([(1, 2) if properties else (1, 1), *(since for since, _ in features)]),
        extensions=("VK_KHR_cooperative_matrix",) if matrix_shapes else (),
        features=tuple(name for _, name in features),
        properties=tuple(sorted(properties)),
        limits=tuple(limits.items()),
        binding_alignment=max(32, device.binding_alignment),
        subgroup_operations=sum(
            flag for capability, flag in _SUBGROUP_OPERATIONS.items() if capability in capabilities
        ),
        subgroup_size=device.subgroup_size if matrix_shapes or in_order else 0,
        matrix_shapes=tuple(matrix_shapes),
        lanes_in_order=in_order,
        loop_turns=max((dispatch.loop_turns for dispatch in dispatches), default=0),
    )


def needs_of_program(program: Program) -> Needs:
    preparations = (each.preparations for each in program.constants)
    runs = (plan.dispatches for plan in program.variants)
    return needs_of([*itertools.chain(*preparations, *runs)], program.device)


def bounds_of(needs: Needs) -> Iterator[Bound]:
    """Each number of a device that the needs restrict."""
    for name, least in needs.limits:
        members = [f"{name}[{axis}]" for axis in range(_AXES_LIMITED.get(name, 0))] or [name]
        yield from (Bound(member, least, ANY, "a limit is too low") for member in members)
    # Both alignments are powers of two.
    yield Bound(
        "minStorageBufferOffsetAlignment", 0, needs.binding_alignment, "a limit is too high"
    )
    for name in needs.properties:
        if name == "shaderDenormPreserveFloat16":
            yield from device_rules.HALF_SUBNORMALS
        elif name.endswith("16"):  # The runtime leaves out those of f32 that a device lacks.
            yield Bound(name, 1, ANY, "the device lacks a property")
    if needs.lanes_in_order:
        yield from device_rules.LANES_IN_ORDER
    if needs.loop_turns > device_rules.MOST_TURNS_ON_OLD_LAVAPIPE:
        yield device_rules.LONG_LOOPS
    if size := needs.subgroup_size:
        yield Bound("subgroupSize", size, size, "the kernels are for subgroups of another size")


def bounds_for_speed(needs: Needs, family: str) -> Iterator[Bound]:
    """What tells the instructions that a device has from those that its driver emulates."""
    if needs.matrix_shapes:
        yield from device_rules.fast_matrices(family)
    if "shaderIntegerDotProduct" in needs.features:
        yield from device_rules.fast_dot_products(family)


def _declared(codes: set[bytes]) -> tuple[set[int], set[tuple[int, int]]]:
    """The capabilities, and each execution mode with its first operand."""
    capabilities, modes = set(), set()
    for code in codes:
        for opcode, operands, _ in read_instructions(code):
            if opcode not in _HEADER:
                break
            if opcode == Op.Capability:
                capabilities.add(operands[0])
            elif opcode == Op.ExecutionMode:
                modes.add((operands[1], operands[2]))
    return capabilities, modes
