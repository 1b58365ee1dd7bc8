"""The tables with which the library runs a plan."""

from collections.abc import Iterator

from tosaspv.ir import DType
from tosaspv.native.c_source import Initializer, Tables, literal
from tosaspv.native.features import device_members
from tosaspv.native.ports import Ports
from tosaspv.native.weights_file import Weights
from tosaspv.program.device_profile import FAMILY_OF_VENDOR
from tosaspv.program.plan import Kind, Needs, Plan, Region

_COMPONENT_TYPES = {DType.FP16: 0, DType.FP32: 1, DType.INT8: 3, DType.INT32: 5}
"""As `VkComponentTypeKHR`."""
_AXES_LIMITED = {"maxComputeWorkGroupCount": 3, "maxComputeWorkGroupSize": 1}


class _Buffers:
    """Numbers a plan's buffers as the library does: inputs, outputs, and then its own."""

    def __init__(self, plan: Plan) -> None:
        self.own = {
            (Kind.CONSTANT, n): size
            for each in plan.constants
            for n, size in each.buffer_sizes.items()
        }
        self.own |= {(Kind.STATE, n): size for n, size in enumerate(plan.state_sizes)}
        self.own |= {(Kind.SCRATCH, n): size for n, size in enumerate(plan.scratch_sizes)}
        inputs = [(Kind.INPUT, n) for n in range(len(plan.inputs))]
        outputs = [(Kind.OUTPUT, n) for n in range(len(plan.outputs))]
        self._numbers = {key: n for n, key in enumerate([*inputs, *outputs, *self.own])}
        self.copies = [
            (self.region(region._replace(size=type.nbytes)), (self._numbers[key], 0, type.nbytes))
            for key, (type, region) in zip(outputs, plan.outputs, strict=True)
            if (region.kind, region.buffer) != key
        ]

    def region(self, region: Region) -> tuple[int, int, int]:
        return self._numbers[region.kind, region.buffer], region.offset, region.size


def compute_route(
    family: str, plan: Plan, ports: Ports, tables: Tables, weights: Weights
) -> Initializer:
    """A `tosaspv_route`."""
    buffers = _Buffers(plan)
    uploads = [
        (weights.add(data), region.buffer, region.offset)
        for region, data in sorted(plan.uploads, key=lambda upload: upload[0])
    ]
    states = [buffers.region(state.region) for state in plan.state]
    members = (
        *tables.counted("VkDeviceSize", "buffer_sizes", buffers.own.values()),
        *tables.counted("tosaspv_upload", "uploads", uploads),
        0,
        *tables.counted("tosaspv_copy", "copies", buffers.copies),
        ports.state_table(states, tables, weights),
        _compute(family, plan, buffers, tables, weights),
        "NULL",
    )
    usages = ["STORAGE_BUFFER"]
    if buffers.copies:
        usages += ["TRANSFER_SRC", "TRANSFER_DST"]
    if "bufferDeviceAddress" in plan.needs.features:
        usages.append("SHADER_DEVICE_ADDRESS")
    return (
        literal(family),
        *device_members(tables, plan.needs.api_version, plan.needs.extensions, plan.needs.features),
        " | ".join(f"VK_BUFFER_USAGE_{usage}_BIT" for usage in usages),
        tables.structure("tosaspv_plan", "plan", members),
    )


def _compute(family: str, plan: Plan, buffers: _Buffers, tables: Tables, weights: Weights) -> str:
    kernels: dict[Initializer, int] = {}
    dispatches: list[Initializer] = []
    arguments: list[Initializer] = []
    scalars: list[int] = []
    for dispatch in (*plan.preparations, *plan.dispatches):
        bound = [each.region for each in dispatch.arguments if not each.by_address]
        addressed = [each.region for each in dispatch.arguments if each.by_address]
        kernel = weights.add(dispatch.code), len(bound), dispatch.full_subgroups
        dispatches.append(
            (
                kernels.setdefault(kernel, len(kernels)),
                *(len(arguments), len(addressed)),
                *(len(scalars), len(dispatch.scalars)),
                dispatch.workgroups,
                dispatch.waits,
            )
        )
        arguments += map(buffers.region, bound + addressed)
        scalars += dispatch.scalars
    first = len(plan.preparations)
    later = [first + n for n, each in enumerate(plan.dispatches) if n and each.starts_submission]
    vendors = [vendor for vendor, name in FAMILY_OF_VENDOR.items() if name == family]
    members = (
        *tables.counted("uint32_t", "vendors", vendors),
        family == "cpu",
        _needs(plan.needs, tables),
        *tables.counted("tosaspv_kernel", "kernels", kernels),
        first,
        *tables.counted("tosaspv_dispatch", "dispatches", dispatches),
        1 + len(later),
        tables.array("uint32_t", "part_starts", [first, *later, len(dispatches)]),
        tables.array("tosaspv_region", "arguments", arguments),
        tables.array("uint32_t", "scalars", scalars),
    )
    return tables.structure("tosaspv_compute", "compute", members)


def _needs(needs: Needs, tables: Tables) -> Initializer:
    shapes = [
        (rows, columns, depth, _COMPONENT_TYPES[factors], _COMPONENT_TYPES[sums])
        for rows, columns, depth, factors, sums in needs.matrix_shapes
    ]
    properties = (f"TOSASPV_PROPERTY({name})" for name in needs.properties)
    return (
        *tables.counted("tosaspv_minimum", "limits", _limits(needs)),
        *tables.counted("tosaspv_minimum", "properties", properties),
        *tables.counted("tosaspv_matrix_shape", "matrix_shapes", shapes),
        needs.binding_alignment,
        needs.subgroup_operations,
        needs.subgroup_size,
    )


def _limits(needs: Needs) -> Iterator[str]:
    for name, least in needs.limits:
        members = [f"{name}[{axis}]" for axis in range(_AXES_LIMITED.get(name, 0))] or [name]
        yield from (f"TOSASPV_LIMIT({member}, {least})" for member in members)
