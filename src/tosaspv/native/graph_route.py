"""The tables with which the library runs a graph's TOSA module through VK_ARM_data_graph."""

from collections.abc import Sequence

from tosaspv.ir import DType, Graph, TensorType
from tosaspv.native.features import Usage, route_for
from tosaspv.native.ports import BoundTensor, Ports
from tosaspv.native.weights_file import Weights
from tosaspv.ops.target import Requirements
from tosaspv.program import tables
from tosaspv.program.plan import Kind, largest, padded
from tosaspv.program.tosa_rules import RULES, UNNAMED_EXTENSION, tosa_name
from tosaspv.serializer import Module, serialize
from tosaspv.serializer.spelling import encoded_type
from tosaspv.serializer.vulkan_formats import FORMATS, UNSIGNED_FORMATS
from tosaspv.spirv import Capability, Op, read_instructions

_ENTRY_POINT = "main"
_EXTENSIONS = ("VK_KHR_maintenance5", "VK_KHR_deferred_host_operations")
_FEATURES = ("dataGraph", "dataGraphShaderModule", "tensors", "synchronization2")
_FEATURE_OF_CAPABILITY = {
    Capability.VulkanMemoryModel: "vulkanMemoryModel",
    Capability.TensorsARM: "shaderTensorAccess",
    Capability.Int8: "shaderInt8",
    Capability.Int16: "shaderInt16",
    Capability.Int64: "shaderInt64",
    Capability.Float16: "shaderFloat16",
    Capability.BFloat16TypeKHR: "shaderBFloat16Type",
    Capability.Float8EXT: "shaderFloat8",
}


def module_of(graph: Graph) -> Module:
    """The library makes the descriptor set, so the interface's own bindings are left out."""
    return serialize(Graph.bare(graph.inputs, graph.outputs, _ENTRY_POINT), replicate=False)


def graph_routes(
    modules: Sequence[tuple[Module, Requirements]], ports: Sequence[Ports], weights: Weights
) -> list[tables.Route]:
    """For a module of each variant. A device that has the extension for asking about TOSA must
    enable it. So if one that lacks it is assumed to run the modules, a second route goes without.
    """
    programs = [
        _program(module, needs, each, weights)
        for (module, needs), each in zip(modules, ports, strict=True)
    ]
    program = programs[0]._replace(
        scratch_sizes=largest(each.scratch_sizes for each in programs),
        plans=[plan for each in programs for plan in each.plans],
        graphs=[graph for each in programs for graph in each.graphs],
        archive_bytes=weights.archived_bytes,
    )
    own = dict.fromkeys(name for module, _ in modules for name in _features_of(module))
    features = [*_FEATURES, *own]
    choices: list[Sequence[str]] = [(*_EXTENSIONS, RULES.query_extension)]
    if all({*_names(x)} <= {RULES.assumed_profile} and x.level == "8K" for _, x in modules):
        choices.append(_EXTENSIONS)
    return [route_for(program, "graph", (1, 3), each, features, Usage.COPIES) for each in choices]


def _names(needs: Requirements) -> list[str]:
    return [name for name in needs.profiles + needs.extensions if name != UNNAMED_EXTENSION]


def _program(module: Module, needs: Requirements, ports: Ports, weights: Weights) -> tables.Program:
    """For one variant."""
    state = [input for input, _ in ports.states]
    scratch = [*ports.inputs, *ports.outputs, *(output for _, output in ports.states)]
    inside = _regions(Kind.STATE, state) | _regions(Kind.SCRATCH, scratch)
    outside = _regions(Kind.INPUT, ports.inputs) | _regions(Kind.OUTPUT, ports.outputs)
    first_copies = [tables.Copy(outside[x.position], inside[x.position]) for x in ports.inputs]
    last_copies = [
        *(tables.Copy(inside[y.position], outside[y.position]) for y in ports.outputs),
        *(tables.Copy(inside[y.position], inside[x.position]) for x, y in ports.states),
    ]
    bound = sorted([*state, *scratch], key=lambda tensor: tensor.position)
    bindings = [
        tables.GraphBinding(*inside[each.position][:2], _described(each.type)) for each in bound
    ]
    stored = {id: TensorType(DType.of(a.dtype), a.shape) for id, a in module.constants.items()}
    types = [encoded_type(type) for type in (*(each.type for each in bound), *stored.values())]
    graph = tables.Graph(
        code=weights.add_code(module.code),
        entry_point=_ENTRY_POINT,
        bindings=bindings,
        constants=[
            tables.GraphConstant(id, _described(type), weights.add(module.constants[id]))
            for id, type in stored.items()
        ],
        rules=RULES,
        names=[*map(tosa_name, _names(needs))],
        fits_level_8k=needs.level == "8K",
        most_rank=needs.max_rank,
        most_dimension=max(max(type.shape) for type in types),
        most_elements=max(type.size for type in types),
        most_bytes=max(type.nbytes for type in types),
    )
    whole_states = [inside[x.position]._replace(size=padded(x.type.nbytes)) for x in state]
    return tables.Program(
        constant_sizes=(),
        lasting_buffer_count=0,
        state_sizes=[region.size for region in whole_states],
        scratch_sizes=[padded(each.type.nbytes) for each in scratch],
        uploads=(),
        states=ports.state_table(whole_states, weights),
        plans=[tables.Plan(first_copies, 0, 0, last_copies)],
        compute=None,
        graphs=[graph],
        archive_bytes=weights.archived_bytes,
    )


def _regions(kind: Kind, tensors: Sequence[BoundTensor]) -> dict[int, tables.Region]:
    """A buffer for each, by its position in the graph's interface."""
    return {x.position: tables.Region(kind, n, 0, x.type.nbytes) for n, x in enumerate(tensors)}


def _described(type: TensorType) -> tables.GraphTensor:
    dtype, shape = encoded_type(type)
    preferred = UNSIGNED_FORMATS.get(dtype, FORMATS[dtype])
    return tables.GraphTensor(preferred.number, FORMATS[dtype].number, dtype.numpy.itemsize, shape)


def _features_of(module: Module) -> list[str]:
    instructions = read_instructions(module.code)
    declared = {each.operands[0] for each in instructions if each.opcode == Op.Capability}
    return [name for capability, name in _FEATURE_OF_CAPABILITY.items() if capability in declared]
