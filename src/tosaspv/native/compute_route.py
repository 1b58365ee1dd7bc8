"""The tables with which the library runs a program's kernels."""

from collections.abc import Iterable, Iterator, Sequence

from tosaspv.ir import DType
from tosaspv.native.features import FLOAT_CONTROLS, Usage, route_for
from tosaspv.native.ports import Ports
from tosaspv.native.weights_file import Weights
from tosaspv.program import tables
from tosaspv.program.device_profile import SAFE_FAMILY
from tosaspv.program.device_rules import FAMILY_RULES
from tosaspv.program.needs import bounds_for_speed, bounds_of, needs_of_program
from tosaspv.program.plan import Dispatch, Kind, Needs, Plan, Program, Region

_COMPONENT_TYPES = {DType.FP16: 0, DType.FP32: 1, DType.INT8: 3, DType.INT32: 5}
"""As `VkComponentTypeKHR`."""


class _Listing:
    """All the dispatches of a program, one after another."""

    def __init__(self, constant_buffers: Iterable[int], weights: Weights) -> None:
        self._weights = weights
        self._constants = {number: place for place, number in enumerate(constant_buffers)}
        self._kernel_numbers: dict[bytes, int] = {}
        self.kernels: list[tables.Kernel] = []
        self.dispatches: list[tables.Dispatch] = []
        self.arguments: list[tables.Region] = []
        self.scalars: list[int] = []

    def region(self, region: Region) -> tables.Region:
        is_constant = region.kind is Kind.CONSTANT
        buffer = self._constants[region.buffer] if is_constant else region.buffer
        return tables.Region(region.kind, buffer, region.offset, region.size)

    def add(self, dispatch: Dispatch, *, waits: bool = False) -> None:
        bound = [each.region for each in dispatch.arguments if not each.by_address]
        addressed = [each.region for each in dispatch.arguments if each.by_address]
        if dispatch.code not in self._kernel_numbers:
            self._kernel_numbers[dispatch.code] = len(self.kernels)
            code = self._weights.add_code(dispatch.code)
            kernel = tables.Kernel(dispatch.name, code, len(bound), dispatch.full_subgroups)
            self.kernels.append(kernel)
        x, y, z = dispatch.workgroups
        row = tables.Dispatch(
            kernel=self._kernel_numbers[dispatch.code],
            first_argument=len(self.arguments),
            address_count=len(addressed),
            first_scalar=len(self.scalars),
            scalar_count=len(dispatch.scalars),
            x=x,
            y=y,
            z=z,
            waits=waits or dispatch.waits,
            work=dispatch.work,
        )
        self.dispatches.append(row)
        self.arguments += map(self.region, bound + addressed)
        self.scalars += dispatch.scalars

    def plan(self, plan: Plan) -> tables.Plan:
        first = len(self.dispatches)
        for dispatch in plan.dispatches:
            self.add(dispatch)
        return tables.Plan((), first, len(self.dispatches), [*self._copies_out(plan)])

    def _copies_out(self, plan: Plan) -> Iterator[tables.Copy]:
        """Kernels write in the application's buffers. An output that lies elsewhere is copied."""
        for number, (type, region) in enumerate(plan.outputs):
            if (region.kind, region.buffer) != (Kind.OUTPUT, number):
                source = self.region(region._replace(size=type.nbytes))
                yield tables.Copy(source, tables.Region(Kind.OUTPUT, number, 0, type.nbytes))


def compute_routes(program: Program, ports: Ports, weights: Weights) -> list[tables.Route]:
    """One for each way in which a device may offer what the program needs.

    `ports` are those of any variant, for the state that they all share.
    """
    first, sets = program.variants[0], program.constants
    assert all(plan.state == first.state for plan in program.variants), "the states differ"
    sizes = {number: size for each in sets for number, size in each.buffer_sizes.items()}
    lasting = _constants_in_runs(program)
    sizes = {number: sizes[number] for number in sorted(sizes, key=lambda n: n not in lasting)}
    listing = _Listing(sizes, weights)
    uploads = [
        tables.Upload(weights.add(data), listing.region(region).buffer, region.offset)
        for each in sets
        for region, data in sorted(each.uploads, key=lambda upload: upload[0])
    ]
    uploads.sort(key=lambda upload: upload.buffer)
    for each in sets:
        for number, dispatch in enumerate(each.preparations):
            listing.add(dispatch, waits=number == 0 and bool(each.sources))
    preparation_count = len(listing.dispatches)
    plans = [listing.plan(plan) for plan in program.variants]
    needs, family = needs_of_program(program), program.device.family
    compute = tables.Compute(
        family="" if family == SAFE_FAMILY else family,
        family_rules=FAMILY_RULES,
        needs=_needs_table(needs, family),
        kernels=listing.kernels,
        preparation_count=preparation_count,
        dispatches=listing.dispatches,
        arguments=listing.arguments,
        scalars=listing.scalars,
    )
    table = tables.Program(
        constant_sizes=[*sizes.values()],
        lasting_buffer_count=len(lasting),
        state_sizes=first.state_sizes,
        scratch_sizes=program.scratch_sizes,
        uploads=uploads,
        states=ports.state_table([listing.region(port.region) for port in first.state], weights),
        plans=plans,
        compute=compute,
        graphs=(),
        archive_bytes=weights.archived_bytes,
    )
    usage, uses = _usage(plans, needs), ", ".join(_uses(needs))
    return [
        route_for(table, family, version, extensions, needs.features, usage)._replace(uses=uses)
        for version, extensions in _offers(needs)
    ]


def _constants_in_runs(program: Program) -> set[int]:
    """The numbers of their buffers."""
    plans = program.variants
    regions = [each.region for plan in plans for run in plan.dispatches for each in run.arguments]
    regions += [port.region for plan in plans for port in plan.outputs]
    return {region.buffer for region in regions if region.kind is Kind.CONSTANT}


def _offers(needs: Needs) -> Iterator[tuple[tuple[int, int], Sequence[str]]]:
    """Versions of Vulkan, newest first, with the extensions that no feature implies."""
    yield needs.api_version, needs.extensions
    if needs.matrix_shapes or needs.api_version == (1, 1):
        return
    if needs.api_version > (1, 2):
        yield (1, 2), ()
    if needs.properties:
        yield (1, 1), (FLOAT_CONTROLS,)
    if all(name.endswith("32") for name in needs.properties):
        yield (1, 1), ()


def _uses(needs: Needs) -> Iterator[str]:
    """What sets a plan apart from the others of its family."""
    optional = {
        "cooperative matrices": needs.matrix_shapes,
        "dot products": "shaderIntegerDotProduct" in needs.features,
        "f16 arithmetic": "shaderFloat16" in needs.features,
        "whole subgroups": needs.lanes_in_order,
    }
    return (name for name, is_used in optional.items() if is_used)


def _needs_table(needs: Needs, family: str) -> tables.Needs:
    shapes = [
        tables.MatrixShape(rows, columns, depth, _COMPONENT_TYPES[factors], _COMPONENT_TYPES[sums])
        for rows, columns, depth, factors, sums in needs.matrix_shapes
    ]
    bounds = [*bounds_of(needs)], [*bounds_for_speed(needs, family)]
    return tables.Needs(*bounds, shapes, needs.binding_alignment, needs.subgroup_operations)


def _usage(plans: Sequence[tables.Plan], needs: Needs) -> Usage:
    usage = Usage.STORAGE
    if any(plan.last_copies for plan in plans):
        usage |= Usage.COPIES
    return usage | Usage.ADDRESSES if "bufferDeviceAddress" in needs.features else usage
