"""The plain data that lowering hands to a runtime."""

from dataclasses import dataclass
from typing import NamedTuple

from tosaspv.ir import Array, TensorType
from tosaspv.program.device_profile import MatrixShape

PUSH_CONSTANT_BYTES = 128
"""What every device has. A kernel may declare all of it."""


class Region(NamedTuple):
    """`size` bytes at `offset` in buffer number `buffer`."""

    buffer: int
    offset: int
    size: int


class Argument(NamedTuple):
    region: Region
    is_written: bool
    by_address: bool = False


@dataclass(frozen=True)
class Dispatch:
    """One run of a compute shader whose entry point is `main`.

    The arguments that are not `by_address` are the storage buffers of set 0, numbered in order.
    The push constants hold the others as 64-bit device addresses, in order, and then `scalars`.
    """

    code: bytes
    arguments: tuple[Argument, ...]
    workgroups: tuple[int, int, int]
    waits: bool
    """It touches bytes that a dispatch since the last barrier wrote, or writes what one read."""
    name: str
    """The kernel and its strategy."""
    operators: tuple[str, ...]
    """The operators fused into it."""
    multiply_adds: int = 0
    reason: str = ""
    """Why this kernel and strategy were chosen."""
    layers: tuple[str, ...] = ()
    """The layers of the source model that its operators came from."""
    scalars: tuple[int, ...] = ()
    """Unsigned 32-bit words, in which dispatches that share their code differ."""
    full_subgroups: bool = False
    """Its pipeline needs `VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT`."""
    work: int = 0
    """An estimate of its operations, in which a multiply-add counts as one."""
    starts_submission: bool = False
    """The dispatches before it are submitted apart, so that no submission runs for too long.

    Such a dispatch also `waits`, so the host need not wait between submissions.
    """


class Port(NamedTuple):
    """Where a graph's input or output lies: the bytes of a C-order array of `type`."""

    type: TensorType
    region: Region


@dataclass(frozen=True)
class Needs:
    """What a device must offer for a plan, by Vulkan's names."""

    api_version: tuple[int, int] = (1, 1)
    extensions: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    """To enable. Each is a member of `VkPhysicalDeviceVulkan12Features`, of its 1.1 or 1.3
    counterpart, or of `VkPhysicalDeviceCooperativeMatrixFeaturesKHR`."""
    properties: tuple[str, ...] = ()
    """Members of `VkPhysicalDeviceVulkan12Properties` that must be true."""
    limits: tuple[tuple[str, int], ...] = ()
    """The least value of members of `VkPhysicalDeviceLimits`. Of `maxComputeWorkGroupCount` it
    holds for each axis, and of `maxComputeWorkGroupSize` for x."""
    binding_alignment: int = 256
    """`minStorageBufferOffsetAlignment` must divide it."""
    subgroup_operations: int = 0
    """`VkSubgroupFeatureFlags`, in compute shaders."""
    subgroup_size: int = 0
    """What `subgroupSize` must be, or 0 for any."""
    matrix_shapes: tuple[MatrixShape, ...] = ()


@dataclass(frozen=True)
class Plan:
    """All that the runtime does: fill `uploads` and run `preparations` once, and then for each
    call copy in, run `dispatches` and copy out.

    A region may be longer than the array in it. The regions of outputs may repeat, or be those of
    inputs or uploads. No dispatch writes to an input or an upload. `inputs` and `outputs` are the
    graph's, in order, without those in `state`. The bytes of a port never hold another tensor.
    """

    buffer_sizes: tuple[int, ...]
    uploads: tuple[tuple[Region, Array], ...]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    dispatches: tuple[Dispatch, ...]
    preparations: tuple[Dispatch, ...] = ()
    """The dispatches that depend on no input, such as those that dequantize weights."""
    state: tuple[Port, ...] = ()
    """The tensors that each run leaves for the next. The runtime fills them with zeros at first."""
    needs: Needs = Needs()
