"""What lowering needs to know of a device, and the plain data that it hands to the runtime."""

from dataclasses import dataclass
from typing import NamedTuple

from tosaspv.ir import Array, TensorType


@dataclass(frozen=True)
class DeviceProfile:
    """A device as kernels see it. The defaults are the least that Vulkan guarantees.

    Kernels compute and store with 32-bit types alone, so they need no 8- or 16-bit storage, 64-bit
    integers or f16.
    """

    is_cpu: bool = False
    subgroup_size: int = 1
    max_workgroup_count: int = 65535
    """The smallest of the three axes' limits."""
    max_workgroup_size: int = 128
    """The smaller of the limits on invocations and on the x axis."""
    max_shared_bytes: int = 16384
    max_bindings: int = 4
    """Storage buffers in one compute shader."""
    max_binding_bytes: int = 2**27
    max_buffer_bytes: int = 2**30
    """The smaller of the limits on a buffer and on an allocation."""
    binding_alignment: int = 256
    buffer_addresses: bool = False
    """`bufferDeviceAddress` is enabled."""
    subgroup_arithmetic: bool = False
    """Compute shaders have basic and arithmetic subgroup operations."""
    fast_dot_product: bool = False
    """`shaderIntegerDotProduct` is enabled, and accelerated for packed signed bytes."""
    preserves_specials: bool = False
    """`shaderSignedZeroInfNanPreserveFloat32`."""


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
    The others are 64-bit device addresses in the push constants, in order.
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


class Port(NamedTuple):
    """Where a graph's input or output lies: the bytes of a C-order array of `type`."""

    type: TensorType
    region: Region


@dataclass(frozen=True)
class Plan:
    """All that the runtime does: fill `uploads` and run `preparations` once, and then for each
    call copy in, run `dispatches` and copy out.

    A region may be longer than the array in it. The regions of outputs may repeat, or be those of
    inputs or uploads. No dispatch writes to an input or an upload.
    """

    buffer_sizes: tuple[int, ...]
    uploads: tuple[tuple[Region, Array], ...]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    dispatches: tuple[Dispatch, ...]
    preparations: tuple[Dispatch, ...] = ()
    """The dispatches that depend on no input, such as those that dequantize weights."""
