"""The one description of the tables that the C runtime reads.

Each record is a C structure. From these come the structures themselves, the constant tables of an
exported library, the program file, and the C that reads that file. After a change here, run
`python tools/generate_program_tables.py`.

A list is a count and a pointer. `tosaspv.h` declares the records in `PUBLIC` by hand, in the same
order, and explains their members.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple, TypeAlias

U32: TypeAlias = Annotated[int, "uint32_t"]
U64: TypeAlias = Annotated[int, "uint64_t"]
I32: TypeAlias = Annotated[int, "int32_t"]
I64: TypeAlias = Annotated[int, "int64_t"]

REVISION = 5
"""Raise it when the meaning of a table changes. A change of form alters the version by itself."""

DEVICE_VALUES = {
    "basics": ("driverVersion",),
    "driver": ("driverID",),
    "limits": (
        "maxComputeWorkGroupCount[0]",
        "maxComputeWorkGroupCount[1]",
        "maxComputeWorkGroupCount[2]",
        "maxComputeWorkGroupInvocations",
        "maxComputeWorkGroupSize[0]",
        "maxComputeSharedMemorySize",
        "maxPerStageDescriptorStorageBuffers",
        "maxDescriptorSetStorageBuffers",
        "maxPerStageResources",
        "maxStorageBufferRange",
        "minStorageBufferOffsetAlignment",
    ),
    "subgroups": ("subgroupSize",),
    "floats": (
        "shaderSignedZeroInfNanPreserveFloat16",
        "shaderRoundingModeRTEFloat16",
        "shaderDenormPreserveFloat16",
        "denormBehaviorIndependence",
    ),
    "dots": (
        "integerDotProduct4x8BitPackedSignedAccelerated",
        "integerDotProduct4x8BitPackedMixedSignednessAccelerated",
    ),
}
"""What a `Bound` may name, by the structure in which the runtime finds it."""


class Blob(NamedTuple):
    """Bytes of the weights, or of their archive once it is unpacked."""

    offset: U64
    size: U64
    is_archived: bool = False


class Region(NamedTuple):
    """Bytes of a buffer. Each `tosaspv_kind` numbers its own buffers."""

    kind: U32
    buffer: U32
    offset: U64
    size: U64


class Upload(NamedTuple):
    """Goes into a constant buffer. Uploads come in the order of their buffers."""

    data: Blob
    buffer: U32
    offset: U64


class Copy(NamedTuple):
    """The two regions are of one size."""

    source: Region
    destination: Region


class State(NamedTuple):
    """It starts as the bytes of `first`, or if there are none, as `word` repeated."""

    region: Region
    word: U32
    first: Blob


class Kernel(NamedTuple):
    """A compute shader whose entry point is `main`, in compact form. The runtime leaves out those
    of its float controls for f32 that the device lacks."""

    name: str
    code: Blob
    binding_count: U32
    full_subgroups: bool


class Dispatch(NamedTuple):
    """Its arguments are the kernel's bindings, and then the regions that it takes by address. The
    push constants are those addresses, and then the scalars. It `waits` for those before it."""

    kernel: U32
    first_argument: U32
    address_count: U32
    first_scalar: U32
    scalar_count: U32
    x: U32
    y: U32
    z: U32
    waits: bool
    work: U64


class Bound(NamedTuple):
    """One of TOSASPV_DEVICE_VALUES, the range that it must lie in, and what to say if not."""

    name: str
    least: U64
    most: U64
    complaint: str
    only_for_driver: U32 = 0


class MatrixShape(NamedTuple):
    """A product of cooperative matrices. The types are `VkComponentTypeKHR`."""

    rows: U32
    columns: U32
    depth: U32
    factors: I32
    sums: I32


class Needs(NamedTuple):
    """What kernels need of a device, besides their route's extensions and features. Without
    `for_speed` they run, but on a device of their own family a later plan is faster."""

    bounds: Sequence[Bound]
    for_speed: Sequence[Bound]
    matrix_shapes: Sequence[MatrixShape]
    binding_alignment: U64
    subgroup_operations: U32


class FamilyRule(NamedTuple):
    """The first rule whose nonzero numbers are all a device's gives its family, and the work
    that one submission may hold."""

    family: str
    submission_work: U64
    device_type: U32 = 0
    driver: U32 = 0
    vendor: U32 = 0


class Compute(NamedTuple):
    """Kernels for the devices of `family`, or for all if that is "". The preparations are the
    first dispatches, and run once, after the upload."""

    family: str
    family_rules: Sequence[FamilyRule]
    needs: Needs
    kernels: Sequence[Kernel]
    preparation_count: U32
    dispatches: Annotated[Sequence[Dispatch], "dispatch_count"]
    arguments: Sequence[Region]
    scalars: Sequence[U32]


class GraphTensor(NamedTuple):
    """A module's integers have no sign, and devices differ in the `VkFormat` that they take."""

    preferred_format: I32
    other_format: I32
    element_bytes: U32
    shape: Annotated[Sequence[I64], "rank"]


class GraphBinding(NamedTuple):
    """A tensor that shares its memory with a state or scratch buffer. Each buffer has one."""

    kind: U32
    buffer: U32
    tensor: GraphTensor


class GraphConstant(NamedTuple):
    """The data for one GraphConstantID."""

    id: U32
    tensor: GraphTensor
    data: Blob


class TosaName(NamedTuple):
    """A profile or an extension. Devices spell it in several ways, which all end in `word`."""

    name: str
    word: str


class TosaRules(NamedTuple):
    """How to read what a device says of TOSA. A device that lacks `query_extension`, or names none
    of `profiles`, is taken to have `assumed_profile`. One that names `emulation_profile` has
    everything. Anything else counts only with all the flags of `quality`."""

    instruction_set: str
    query_extension: str
    profiles: Sequence[TosaName]
    assumed_profile: str
    emulation_profile: str
    quality: U32


class Graph(NamedTuple):
    """A TOSA module in compact form, and the profiles, extensions and limits that it needs."""

    code: Blob
    entry_point: str
    bindings: Sequence[GraphBinding]
    constants: Sequence[GraphConstant]
    rules: TosaRules
    names: Sequence[TosaName]
    fits_level_8k: bool
    most_rank: U32
    most_dimension: U64
    most_elements: U64
    most_bytes: U64


class Plan(NamedTuple):
    """A variant makes its first copies, runs the graph or its dispatches, and makes the last ones.
    Its dispatches stop before `end_dispatch`."""

    first_copies: Annotated[Sequence[Copy], "first_copy_count"]
    first_dispatch: U32
    end_dispatch: U32
    last_copies: Annotated[Sequence[Copy], "last_copy_count"]


class Program(NamedTuple):
    """A plan for each of the model's variants, and the buffers that they share. It has
    `compute`, or else a graph for each plan. The constant buffers after the first
    `lasting_buffer_count` serve only preparations. Of the archive it uses only the first
    `archive_bytes`."""

    constant_sizes: Annotated[Sequence[U64], "constant_buffer_count"]
    lasting_buffer_count: U32
    state_sizes: Annotated[Sequence[U64], "state_buffer_count"]
    scratch_sizes: Annotated[Sequence[U64], "scratch_buffer_count"]
    uploads: Sequence[Upload]
    states: Sequence[State]
    plans: Sequence[Plan]
    compute: Compute | None
    graphs: Sequence[Graph]
    archive_bytes: U64


class Tensor(NamedTuple):
    name: str
    element: str
    source_element: str
    shape: Annotated[Sequence[I64], "rank"]
    bytes: U64
    padded_bytes: U64
    scale: float
    zero_point: I32
    source_shape: Annotated[Sequence[I64], "source_rank"]
    bits: U32
    accepted: str
    is_decisive: U32


class Variant(NamedTuple):
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


class Feature(NamedTuple):
    name: str
    structure: U32
    index: U32  # type: ignore[assignment]


class Route(NamedTuple):
    name: str
    api_version: U32
    extensions: Sequence[str]
    features: Sequence[Feature]
    buffer_usage: U32
    program: Program | None
    rung: U32
    uses: str


class Fault(NamedTuple):
    message: str
    place: str
    has_value: bool


class Model(NamedTuple):
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    states: Sequence[Tensor]
    routes: Sequence[Route]
    weights_bytes: U64
    weights_checksum: U32
    variants: Sequence[Variant]
    faults: Sequence[Fault]
    archive_offset: U64


PUBLIC = (Tensor, Variant, Feature, Route, Fault, Model)
