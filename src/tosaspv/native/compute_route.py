"""The tables with which the library runs a plan."""

import bisect
from collections.abc import Iterator

from tosaspv.ir import DType
from tosaspv.native.c_source import Initializer, Tables, literal
from tosaspv.native.features import device_members
from tosaspv.native.ports import Ports
from tosaspv.native.weights_file import Weights
from tosaspv.program.device_profile import FAMILY_OF_VENDOR
from tosaspv.program.plan import Needs, Plan, Region

_COMPONENT_TYPES = {DType.FP16: 0, DType.FP32: 1, DType.INT8: 3, DType.INT32: 5}
"""As `VkComponentTypeKHR`."""
_AXES_LIMITED = {"maxComputeWorkGroupCount": 3, "maxComputeWorkGroupSize": 1}


class _Buffers:
    """Renumbers a plan's regions, so that kernels work in the application's own buffers.

    An output that no dispatch of its own writes, such as an input or a constant, is copied there.
    """

    def __init__(self, plan: Plan) -> None:
        ports = (*plan.inputs, *plan.outputs)
        self._port_count = len(ports)
        self._numbers = {port.region: number for number, port in enumerate(plan.inputs)}
        written = sorted(
            each.region[:2]
            for step in plan.dispatches
            for each in step.arguments
            if each.is_written
        )
        taken = {*self._numbers, *(state.region for state in plan.state)}
        copied = []
        for number, port in enumerate(plan.outputs, start=len(plan.inputs)):
            buffer, offset, size = port.region
            first = bisect.bisect_left(written, (buffer, offset))
            is_computed = first < len(written) and written[first] < (buffer, offset + size)
            if is_computed and port.region not in taken:
                self._numbers[port.region] = number
                taken.add(port.region)
            else:
                copied.append((port.region._replace(size=port.type.nbytes), number))
        self._bound = sorted(self._numbers)
        self.copies = [(self.region(source), (number, 0, source.size)) for source, number in copied]

    def region(self, region: Region) -> Region:
        before = bisect.bisect_right(self._bound, region[:2], key=lambda port: port[:2])
        port = self._bound[before - 1] if before else None
        if port and port.buffer == region.buffer and region.offset < port.offset + port.size:
            return Region(self._numbers[port], region.offset - port.offset, region.size)
        return region._replace(buffer=self._port_count + region.buffer)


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
        *tables.counted("VkDeviceSize", "buffer_sizes", plan.buffer_sizes),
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
    arguments: list[Region] = []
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
