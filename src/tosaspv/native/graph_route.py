"""The tables with which the library runs a graph's TOSA module through VK_ARM_data_graph."""

from tosaspv.ir import DType, Graph, TensorType
from tosaspv.native.c_source import Initializer, Tables, literal
from tosaspv.native.features import device_members
from tosaspv.native.ports import BoundTensor, Ports
from tosaspv.native.weights_file import Weights
from tosaspv.ops.target import Requirements
from tosaspv.program.plan import padded
from tosaspv.serializer import Module, serialize
from tosaspv.serializer.spelling import encoded_type
from tosaspv.serializer.vulkan_formats import FORMATS, UNSIGNED_FORMATS
from tosaspv.spirv import Capability, Op, read_instructions

_ENTRY_POINT = "main"
_EXTENSIONS = (
    "VK_KHR_maintenance5",
    "VK_KHR_deferred_host_operations",
    "VK_ARM_data_graph_instruction_set_tosa",
)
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
    return serialize(Graph(graph.inputs, graph.outputs, _ENTRY_POINT), replicate=False)


def graph_route(
    module: Module, needs: Requirements, ports: Ports, tables: Tables, weights: Weights
) -> Initializer:
    """A `tosaspv_route`."""
    tensors = [*ports.bound, *(tensor for pair in ports.states for tensor in pair)]
    types = [tensor.type for tensor in sorted(tensors, key=lambda tensor: tensor.position)]

    def inside(tensor: BoundTensor, size: int = 0) -> Initializer:
        return len(ports.bound) + tensor.position, 0, size or tensor.type.nbytes

    outside = {tensor: (number, 0, tensor.type.nbytes) for number, tensor in enumerate(ports.bound)}
    copies = [
        *((outside[input], inside(input)) for input in ports.inputs),
        *((inside(output), outside[output]) for output in ports.outputs),
        *((inside(output), inside(input)) for input, output in ports.states),
    ]
    states = [inside(input, padded(input.type.nbytes)) for input, _ in ports.states]
    plan = (
        *tables.counted("VkDeviceSize", "buffer_sizes", (padded(type.nbytes) for type in types)),
        *(0, "NULL"),
        len(ports.inputs),
        *tables.counted("tosaspv_copy", "copies", copies),
        ports.state_table(states, tables, weights),
        "NULL",
        _graph(module, needs, types, tables, weights),
    )
    return (
        literal("graph"),
        *device_members(tables, (1, 3), _EXTENSIONS, [*_FEATURES, *_features_of(module)]),
        "VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT",
        tables.structure("tosaspv_plan", "plan", plan),
    )


def _graph(
    module: Module, needs: Requirements, bound: list[TensorType], tables: Tables, weights: Weights
) -> str:
    def described(type: TensorType) -> Initializer:
        dtype, shape = encoded_type(type)
        formats = UNSIGNED_FORMATS.get(dtype, FORMATS[dtype]).number, FORMATS[dtype].number
        return formats, *tables.counted("int64_t", "shape", shape)

    stored = {id: TensorType(DType.of(a.dtype), a.shape) for id, a in module.constants.items()}
    constants = [(id, described(stored[id]), weights.add(module.constants[id])) for id in stored]
    # A module holds int4 as int8, so the instruction set has no EXT-INT4 for a device to name.
    names = [name for name in needs.profiles + needs.extensions if name != "EXT-INT4"]
    types = [encoded_type(type) for type in (*bound, *stored.values())]
    members = (
        weights.add(module.code),
        literal(_ENTRY_POINT),
        tables.array("tosaspv_graph_tensor", "bindings", map(described, bound)),
        *tables.counted("tosaspv_graph_constant", "constants", constants),
        *tables.counted("char *const", "tosa_names", map(literal, names)),
        needs.level == "8K",
        needs.max_rank,
        max(max(type.shape) for type in types),
        max(type.size for type in types),
        max(type.nbytes for type in types),
    )
    return tables.structure("tosaspv_graph", "graph", members)


def _features_of(module: Module) -> list[str]:
    instructions = read_instructions(module.code)
    declared = {each.operands[0] for each in instructions if each.opcode == Op.Capability}
    return [name for capability, name in _FEATURE_OF_CAPABILITY.items() if capability in declared]
