"""Runs a serialized graph module through VK_ARM_data_graph."""

from collections.abc import Mapping
from pathlib import Path

from tosaspv.ir import DeviceError, DType, Graph, TensorType
from tosaspv.runtime.vulkan import arm, tensors
from tosaspv.runtime.vulkan.api import Handle, attempting, ffi, vk
from tosaspv.runtime.vulkan.arm import Structure, constants
from tosaspv.runtime.vulkan.commands import ANYTHING, HOST, Runner, barrier
from tosaspv.runtime.vulkan.context import Scope, compute_family, shared_context
from tosaspv.runtime.vulkan.executor import Executor
from tosaspv.runtime.vulkan.graph_queries import open_for_graphs
from tosaspv.runtime.vulkan.graph_support import GraphSupport, TensorFormat
from tosaspv.runtime.vulkan.memory import FOR_READING, FOR_WRITING, ON_DEVICE, Memory, Placement
from tosaspv.runtime.vulkan.pipelines import pipeline_cache
from tosaspv.runtime.vulkan.tensors import IN_COPIES, IN_GRAPHS, LINEAR, Tensor
from tosaspv.serializer import Module
from tosaspv.spirv.words import storable

_TENSOR = constants.VK_DESCRIPTOR_TYPE_TENSOR_ARM
_BIND_POINT = constants.VK_PIPELINE_BIND_POINT_DATA_GRAPH_ARM


class GraphExecutor(Executor):
    """A data graph pipeline and its session. Inputs, then outputs, are the bindings of set 0.

    A data graph queue may be unable to copy or to record a barrier, so those go to a compute
    queue, in submissions of their own.
    """

    def __init__(
        self, graph: Graph, module: Module, support: GraphSupport, cache: Path | None = None
    ) -> None:
        context = shared_context(open_for_graphs, support.device, support.family)
        super().__init__(context)
        self._support = support
        scope = self._scope
        with self._preparing():
            inputs = [self._place(value.type, FOR_WRITING) for value in graph.inputs]
            outputs = [self._place(value.type, FOR_READING) for value in graph.outputs.values()]
            self._inputs += [near.mapped() for near, _ in inputs]
            self._outputs += [near.mapped() for near, _ in outputs]
            bound = [far for _, far in inputs + outputs]
            layout, descriptors = _bind(scope, bound)
            with pipeline_cache(scope, cache, [module.code]) as stored:
                source = _source(scope, module, graph.name, support.formats)
                pipeline = _create_pipeline(scope, source, layout, bound, stored)
            session = _create_session(scope, pipeline)
            copier = self._add_runner(compute_family(support.device))
            if any(near is not far for near, far in inputs):
                self._record_copies(copier, inputs)
            self._record_dispatch(pipeline, session, layout, descriptors)
            self._record_copies(copier, [(far, near) for near, far in outputs])

    def _place(self, type: TensorType, for_host: Placement) -> tuple[Tensor, Tensor]:
        """The tensor that the host sees and the one that the graph does, which may be the same."""
        format = self._support.formats[type.dtype]

        def tensor(tiling: int, usage: int, placement: Placement) -> Tensor:
            description = tensors.describe(type.shape, format.number, tiling, usage)
            return Tensor(self._scope, type, description, placement)

        staging_is_waste = format.is_mappable and self._support.device.shares_memory
        if staging_is_waste or format.staged_tiling is None:
            shared = tensor(LINEAR, IN_GRAPHS, for_host)
            return shared, shared
        return (
            tensor(LINEAR, IN_COPIES, for_host),
            tensor(format.staged_tiling, IN_GRAPHS | IN_COPIES, ON_DEVICE),
        )

    def _record_copies(self, runner: Runner, copies: list[tuple[Tensor, Tensor]]) -> None:
        with runner.recording() as commands:
            for source, destination in copies:
                if source is not destination:
                    source.copy_to(destination, commands)
            barrier(commands, [ANYTHING], [ANYTHING, HOST])
        self._steps.append((runner, commands))

    def _record_dispatch(
        self, pipeline: Handle, session: Handle, layout: Handle, descriptors: Handle
    ) -> None:
        runner = self._add_runner(self._support.family)
        with runner.recording() as commands:
            vk.vkCmdBindPipeline(commands, _BIND_POINT, pipeline)
            vk.vkCmdBindDescriptorSets(commands, _BIND_POINT, layout, 0, 1, [descriptors], 0, None)
            tensors.functions_of(self._scope).vkCmdDispatchDataGraphARM(commands, session, ffi.NULL)
        self._steps.append((runner, commands))


def _bind(scope: Scope, bound: list[Tensor]) -> tuple[Handle, Handle]:
    """A pipeline layout, and a descriptor set with a view of each tensor."""
    device = scope.context.handle
    bindings = [
        vk.VkDescriptorSetLayoutBinding(index, _TENSOR, 1, vk.VK_SHADER_STAGE_ALL)
        for index in range(len(bound))
    ]
    of_set = scope.create(
        "DescriptorSetLayout", vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
    )
    layout = scope.create("PipelineLayout", vk.VkPipelineLayoutCreateInfo(pSetLayouts=[of_set]))
    sizes = [vk.VkDescriptorPoolSize(_TENSOR, len(bound))]
    pool = scope.create(
        "DescriptorPool", vk.VkDescriptorPoolCreateInfo(maxSets=1, pPoolSizes=sizes)
    )
    request = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=[of_set])
    [descriptors] = vk.vkAllocateDescriptorSets(device, request)
    for index, tensor in enumerate(bound):
        format = tensor.description.pointer.format
        view = tensors.create(scope, "TensorView", tensor=tensor.handle, format=format)
        views = Structure("WriteDescriptorSetTensorARM", tensorViewCount=1, pTensorViews=[view])
        write = vk.VkWriteDescriptorSet(
            pNext=views.pointer,
            dstSet=descriptors,
            dstBinding=index,
            descriptorCount=1,
            descriptorType=_TENSOR,
        )
        vk.vkUpdateDescriptorSets(device, 1, write, 0, None)
    return layout, descriptors


def _source(
    scope: Scope, module: Module, entry_point: str, formats: Mapping[DType, TensorFormat]
) -> Structure:
    given = [
        Structure(
            "DataGraphPipelineConstantARM",
            pNext=tensors.describe(
                array.shape, formats[DType.of(array.dtype)].number, LINEAR, IN_GRAPHS
            ),
            id=id,
            pConstantData=arm.ffi.from_buffer(array.reshape(-1).view("u1")),
        )
        for id, array in module.constants.items()
    ]
    info = vk.VkShaderModuleCreateInfo(codeSize=len(module.code), pCode=module.code)
    return Structure(
        "DataGraphPipelineShaderModuleCreateInfoARM",
        module=scope.create("ShaderModule", info),
        pName=storable(entry_point).encode(),
        constantCount=len(given),
        pConstants=given,
    )


def _create_pipeline(
    scope: Scope, source: Structure, layout: Handle, bound: list[Tensor], cache: Handle
) -> Handle:
    resources = [
        Structure("DataGraphPipelineResourceInfoARM", pNext=tensor.description, binding=index)
        for index, tensor in enumerate(bound)
    ]
    info = Structure(
        "DataGraphPipelineCreateInfoARM",
        pNext=source,
        layout=layout,
        resourceInfoCount=len(resources),
        pResourceInfos=resources,
    )
    result = arm.ffi.new("void**")
    with attempting(f"compile the graph for {scope.context.device}"):
        tensors.functions_of(scope).vkCreateDataGraphPipelinesARM(
            scope.context.handle, ffi.NULL, cache, 1, info, ffi.NULL, result
        )
    return scope.own(result[0], vk.vkDestroyPipeline)


def _create_session(scope: Scope, pipeline: Handle) -> Handle:
    device, functions = scope.context.handle, tensors.functions_of(scope)
    session = tensors.create(scope, "DataGraphPipelineSession", dataGraphPipeline=pipeline)
    points = arm.list_of(
        "DataGraphPipelineSessionBindPointRequirementARM",
        functions.vkGetDataGraphPipelineSessionBindPointRequirementsARM,
        device,
        Structure("DataGraphPipelineSessionBindPointRequirementsInfoARM", session=session),
    )
    for point in points:
        if (
            point.bindPointType
            != constants.VK_DATA_GRAPH_PIPELINE_SESSION_BIND_POINT_TYPE_MEMORY_ARM
        ):
            raise DeviceError(f"the driver asks for a bind point of type {point.bindPointType}")
        for index in range(point.numObjects):
            place = {"session": session, "bindPoint": point.bindPoint, "objectIndex": index}
            needs = vk.VkMemoryRequirements2()
            question = Structure("DataGraphPipelineSessionMemoryRequirementsInfoARM", **place)
            functions.vkGetDataGraphPipelineSessionMemoryRequirementsARM(
                device, question, ffi.addressof(needs)
            )
            # Every bind point must be bound, and no allocation may be empty.
            needs.memoryRequirements.size = max(needs.memoryRequirements.size, 1)
            memory = Memory(scope, needs.memoryRequirements, ON_DEVICE).handle
            binding = Structure("BindDataGraphPipelineSessionMemoryInfoARM", memory=memory, **place)
            functions.vkBindDataGraphPipelineSessionMemoryARM(device, 1, binding)
    return session
