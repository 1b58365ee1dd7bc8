"""What lowering needs to know of a device, and the families of devices that it writes for."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from tosaspv.ir import DType, UnsupportedError

SAFE_FAMILY = "generic"
"""Its typical device is the least that Vulkan allows, so its kernels run on any."""
SMALL_GPU_WORK = 2**31
"""A fraction of a second on a phone or a small integrated GPU. Drivers end a job in 0.5 to 2 s."""


class MatrixShape(NamedTuple):
    """A cooperative product of a `rows` by `depth` matrix and a `depth` by `columns` one."""

    rows: int
    columns: int
    depth: int
    factors: DType
    sums: DType


class Architecture(NamedTuple):
    """What makes a family's kernels fast. Strategies choose by it, and none is wrong without it."""

    lanes: int
    """Invocations in a workgroup that does not cooperate."""
    accumulators: int = 32
    """Words of sums that an invocation can keep in registers, beside its operands."""
    has_spare_registers: bool = True
    """Beyond those, it can keep several addresses and the next step's operands."""
    workgroups: int = 32
    """How many it takes to keep a large device busy."""
    shared_words: int = 0
    """What one load from shared memory moves, where that is on the chip. Elsewhere it is 0."""
    is_cpu: bool = False
    """Lanes share a vector register, so a load is cheap only where all have the same address."""

    def run(self, per_word: int) -> int:
        """The elements that an invocation moves at once. A gather gains nothing past a word."""
        return per_word if self.is_cpu else 4


_ARCHITECTURES = {
    "mali": Architecture(lanes=64, has_spare_registers=False),
    "adreno": Architecture(lanes=128, workgroups=16),
    "powervr": Architecture(lanes=128, workgroups=16),
    "radeon": Architecture(lanes=64, accumulators=128, workgroups=128, shared_words=2),
    "nvidia": Architecture(lanes=64, accumulators=64, workgroups=128, shared_words=4),
    "intel": Architecture(lanes=64, workgroups=64, shared_words=4),
    "apple": Architecture(lanes=64, workgroups=64, shared_words=4),
    "cpu": Architecture(lanes=8, accumulators=64, workgroups=1, is_cpu=True),
    "generic": Architecture(lanes=64),
}


@dataclass(frozen=True)
class DeviceProfile:
    """A device as kernels see it. The defaults are the least that Vulkan guarantees."""

    family: str = "generic"
    """Whose kernels it runs: a key of `FAMILIES`. It changes speed, and never what is allowed."""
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
    max_submission_work: int = SMALL_GPU_WORK
    """The `Dispatch.work` that the slowest device of its class does before a driver gives up."""
    buffer_addresses: bool = False
    """`bufferDeviceAddress` is enabled."""
    subgroup_arithmetic: bool = False
    """Compute shaders have basic and arithmetic subgroup operations."""
    dot_product: bool = False
    """`shaderIntegerDotProduct` is enabled."""
    fast_dot_product: bool = False
    """It is also one instruction, for packed signed bytes."""
    float16: bool = False
    """`shaderFloat16` is enabled, rounds to nearest, and keeps special and subnormal values."""
    matrix_shapes: tuple[MatrixShape, ...] = ()
    """`cooperativeMatrix` is enabled for these, with all that kernels on them need."""
    preserves_specials: bool = False
    """`shaderSignedZeroInfNanPreserveFloat32`."""
    rounds_to_nearest: bool = False
    """`shaderRoundingModeRTEFloat32`."""
    half_subnormals_on_request: bool = False
    """`shaderDenormPreserveFloat16`, without which only a CPU driver keeps them."""
    has_lanes_in_order: bool = False
    """A workgroup of `subgroup_size` is one subgroup, numbered alike. Vulkan does not say so."""
    cuts_long_loops: bool = False
    """It is an old lavapipe, and would end a kernel's loops after 65,535 turns in all."""

    @property
    def architecture(self) -> Architecture:
        return _ARCHITECTURES[self.family]

    def as_family(self, name: str) -> "DeviceProfile":
        """This device, running another family's kernels as far as its features allow."""
        typical = typical_device(name)
        return replace(
            self,
            family=typical.family,
            fast_dot_product=self.dot_product and typical.fast_dot_product,
            float16=self.float16 and typical.float16,
            matrix_shapes=self.matrix_shapes if typical.matrix_shapes else (),
            has_lanes_in_order=self.has_lanes_in_order and typical.architecture.is_cpu,
        )


_RECENT_GPU = DeviceProfile(
    max_workgroup_size=1024,
    max_shared_bytes=32768,
    max_bindings=24,
    buffer_addresses=True,
    subgroup_arithmetic=True,
    dot_product=True,
    fast_dot_product=True,
    float16=True,
    preserves_specials=True,
    rounds_to_nearest=True,
    half_subnormals_on_request=True,
)
_PHONE_GPU = replace(_RECENT_GPU, max_workgroup_size=256, max_shared_bytes=16384)
"""The limits that Android asks of recent phones."""
_HALF_MATRICES = MatrixShape(16, 16, 16, DType.FP16, DType.FP32)

FAMILIES = {
    "mali": replace(_PHONE_GPU, family="mali", subgroup_size=16),
    "adreno": replace(_PHONE_GPU, family="adreno", subgroup_size=128),
    "powervr": replace(_PHONE_GPU, family="powervr", subgroup_size=128),
    "radeon": replace(
        _RECENT_GPU,
        family="radeon",
        subgroup_size=64,
        max_binding_bytes=2**30,
        matrix_shapes=(_HALF_MATRICES, MatrixShape(16, 16, 16, DType.INT8, DType.INT32)),
    ),
    "nvidia": replace(
        _RECENT_GPU,
        family="nvidia",
        subgroup_size=32,
        max_shared_bytes=49152,
        max_binding_bytes=2**30,
        max_submission_work=2**33,
        matrix_shapes=(_HALF_MATRICES, MatrixShape(16, 16, 32, DType.INT8, DType.INT32)),
    ),
    "intel": replace(_RECENT_GPU, family="intel", subgroup_size=32, max_binding_bytes=2**29),
    "apple": replace(
        _RECENT_GPU,
        family="apple",
        subgroup_size=32,
        max_submission_work=2**33,
        fast_dot_product=False,
    ),
    "cpu": replace(
        _RECENT_GPU,
        family="cpu",
        subgroup_size=8,
        max_submission_work=2**62,  # It has no watchdog.
        fast_dot_product=False,
        half_subnormals_on_request=False,
        has_lanes_in_order=True,
    ),
    "generic": DeviceProfile(),
}
"""The best device of each family, for writing its kernels where there is no such device.

Its submissions are those of the family's slowest, so that every dispatch is short enough for all.
"""


def typical_device(family: str) -> DeviceProfile:
    profile = FAMILIES.get(str(family).strip().lower())
    if profile is None:
        raise UnsupportedError(
            f"there is no GPU family {family!r}", remedy=f"name one of {', '.join(FAMILIES)}"
        )
    return profile
