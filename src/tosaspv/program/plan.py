"""The plain data that lowering hands to a runtime: a program, and a plan for each variant."""

import enum
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tosaspv.ir import Array, TensorType
from tosaspv.program.device_profile import DeviceProfile, MatrixShape

PUSH_CONSTANT_BYTES = 128
"""What every device has. A kernel may declare all of it."""


def padded(size: int) -> int:
    """The bytes that a tensor is given, so that its last four elements can be moved as a whole."""
    return size + -size % 32


class Kind(enum.IntEnum):
    """What a region holds. Each kind numbers its own buffers."""

    CONSTANT = 0
    """Filled once, by an upload or a preparation. Variants share it."""
    STATE = 1
    """Kept from one run to the next. Variants share it."""
    SCRATCH = 2
    """Of no use after a run, so one arena serves every variant."""
    INPUT = 3
    """The buffer of the input of that number, which the runtime or the application provides."""
    OUTPUT = 4


class Region(NamedTuple):
    """`size` bytes at `offset` in buffer number `buffer` of its kind."""

    buffer: int
    offset: int
    size: int
    kind: Kind = Kind.SCRATCH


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
    bytes_moved: int = 0
    """Those that it reads or writes, weights included, each counted once."""
    reason: str = ""
    """Why this kernel and strategy were chosen."""
    layers: tuple[str, ...] = ()
    """The layers of the source model that its operators came from."""
    scalars: tuple[int, ...] = ()
    """Unsigned 32-bit words, in which dispatches that share their code differ."""
    shared_bytes: int = 0
    matrix_shape: MatrixShape | None = None
    work: int = 0
    """An estimate of its operations, in which a multiply-add counts as one."""
    loop_turns: int = 0
    """The most that one invocation takes, in all its loops together."""
    starts_submission: bool = False
    """The dispatches before it are submitted apart, so that no submission runs for too long.

    Such a dispatch also `waits`, so the host need not wait between submissions.
    """

    @property
    def full_subgroups(self) -> bool:
        """Its pipeline needs `VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT`."""
        return self.matrix_shape is not None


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
    """Members of `VkPhysicalDeviceVulkan12Properties` that must be true. The C runtime
    leaves the controls of f32 out of its kernels where they are not."""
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
    lanes_in_order: bool = False
    """As `DeviceProfile.has_lanes_in_order`."""
    loop_turns: int = 0
    """The most of any kernel."""


@dataclass(frozen=True, eq=False)
class Constants:
    """The constants that one variant brought to a program. Later variants refer to the same set.

    The runtime allocates its buffers, fills `uploads`, and runs `preparations` once.
    """

    buffer_sizes: Mapping[int, int]
    """By numbers that no other set of the program has."""
    uploads: tuple[tuple[Region, Array], ...]
    preparations: tuple[Dispatch, ...] = ()
    """The dispatches that depend on no input, such as those that dequantize weights."""
    sources: tuple["Constants", ...] = ()
    """The earlier sets that must be ready for those, oldest first."""


@dataclass(frozen=True, eq=False)
class Plan:
    """One variant: the dispatches for one set of input shapes, and the memory that they use.

    A region may be longer than the array in it. An output lies in its own buffer, unless it is also
    an input, a constant or an earlier output. No dispatch writes to an input or a constant.
    `inputs` and `outputs` are the graph's, in order, without those in `state`.
    """

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    dispatches: tuple[Dispatch, ...]
    scratch_sizes: tuple[int, ...] = ()
    constants: tuple[Constants, ...] = ()
    """Each set comes after its sources."""
    state: tuple[Port, ...] = ()
    """The tensors that each run leaves for the next. Equal types have equal regions."""
    state_sizes: tuple[int, ...] = ()
    needs: Needs = Needs()

    @property
    def uploads(self) -> tuple[tuple[Region, Array], ...]:
        return tuple(upload for each in self.constants for upload in each.uploads)

    @property
    def preparations(self) -> tuple[Dispatch, ...]:
        return tuple(dispatch for each in self.constants for dispatch in each.preparations)

    @property
    def buffer_sizes(self) -> tuple[int, ...]:
        """Of every kind: all that it would hold if it were the only variant."""
        ports = {port.region for port in (*self.inputs, *self.outputs)}
        own = [region.size for region in ports if region.kind in (Kind.INPUT, Kind.OUTPUT)]
        constants = [size for each in self.constants for size in each.buffer_sizes.values()]
        return *constants, *self.state_sizes, *self.scratch_sizes, *own


class Program(NamedTuple):
    """A model made ready for one kind of device. Its variants have the same state."""

    device: DeviceProfile
    variants: tuple[Plan, ...]

    @property
    def constants(self) -> tuple[Constants, ...]:
        """Each set once, after its sources."""
        return tuple(dict.fromkeys(each for plan in self.variants for each in plan.constants))

    @property
    def scratch_sizes(self) -> tuple[int, ...]:
        """Of the arena that serves them all."""
        return largest(plan.scratch_sizes for plan in self.variants)


def largest(sizes: Iterable[Sequence[int]]) -> tuple[int, ...]:
    """The buffers that would serve for any one of these lists of buffers."""
    return tuple(map(max, itertools.zip_longest(*sizes, fillvalue=0)))
