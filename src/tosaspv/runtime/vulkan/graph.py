"""Runs a serialized graph module through VK_ARM_data_graph."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tosaspv.ir import DeviceError, DType, Graph, TensorType
from tosaspv.ir.interface import Binding
from tosaspv.runtime.vulkan import arm, arm_tensors
from tosaspv.runtime.vulkan.api import Handle, attempting, ffi, vk
from tosaspv.runtime.vulkan.arm import Structure, constants
from tosaspv.runtime.vulkan.arm_tensors import IN_COPIES, IN_GRAPHS, LINEAR, ArmTensor
from tosaspv.runtime.vulkan.commands import ANYTHING, HOST, barrier
from tosaspv.runtime.vulkan.context import Scope, shared_context
from tosaspv.runtime.vulkan.graph_queries import open_for_graphs
from tosaspv.runtime.vulkan.graph_support import GraphSupport, TensorFormat
from tosaspv.runtime.vulkan.memory import FOR_READING, FOR_WRITING, ON_DEVICE, Memory, Placement
from tosaspv.runtime.vulkan.pipelines import pipeline_cache
from tosaspv.runtime.vulkan.recorded_work import Executor, Link, Submission, Turn
from tosaspv.serializer import Module
from tosaspv.spirv.words import storable

_TENSOR = constants.VK_DESCRIPTOR_TYPE_TENSOR_ARM
_BIND_POINT = constants.VK_PIPELINE_BIND_POINT_DATA_GRAPH_ARM


class _Layout(NamedTuple):
    of_sets: list[Handle]
    of_pipeline: Handle


class GraphExecutor(Executor):
    """A data graph pipeline and its session.

    A data graph queue may be unable to copy or to record a barrier, so those go to a compute
    queue, in submissions of their own. A graph may not write what it reads, so each part of the
    state has two tensors, which change places from one run to the next.
    """

    def __init__(
        self,
        graph: Graph,
        module: Module,
        support: GraphSupport,
        state: Mapping[str, str],
        cache: Path | None = None,
    ) -> None:
        context = shared_context(open_for_graphs, support.device, support.family)
        super().__init__(context)
        self._support = support
        scope = self._scope
        with self._preparing():
            inputs = {
                value.name: self._place(value.type, self._inputs, FOR_WRITING)
                if value.name not in state.values()
                else self._far_tensor(value.type, FOR_READING)
                for value in graph.inputs
            }
            outputs = {
                name: self._place(value.type, self._outputs, FOR_READING)
                if name not in state
                else self._far_tensor(value.type, FOR_READING)
                for name, value in graph.outputs.items()
            }

            def bound() -> dict[Binding, ArmTensor]:
                in_order = [*inputs.values(), *outputs.values()]
                return dict(zip(graph.interface.bindings(), in_order, strict=True))

            self._layout = _create_layout(scope, [*bound()])
            with pipeline_cache(scope, cache, [module.code]) as stored:
                source = _source(scope, module, graph.name, support.formats)
                self._pipeline = _create_pipeline(scope, source, self._layout, bound(), stored)
            self._session = _create_session(scope, self._pipeline)
            self._graph_runner = self._add_runner(context.queues[support.family])
            for _ in range(2 if state else 1):
                work = self._record(_bind(scope, self._layout, bound()))
                self._turns.append(Turn(work, [inputs[name] for name in state.values()]))
                for output, input in state.items():
                    inputs[input], outputs[output] = outputs[output], inputs[input]

    def _place(self, type: TensorType, links: list[Link], for_host: Placement) -> ArmTensor:
        """The graph's tensor for an input or an output, which joins `links`."""
        far = self._far_tensor(type, for_host)
        links.append(Link(far if far.memory.is_mapped else far.like(self._scope, for_host), far))
        return far

    def _far_tensor(self, type: TensorType, for_host: Placement) -> ArmTensor:
        """It is mapped where staging would be a waste, or cannot be done."""
        format = self._support.formats[type.dtype]
        if format.staged_tiling is None:
            tiling, usage, placement = LINEAR, IN_GRAPHS, for_host
        elif format.is_mappable and self._support.device.shares_memory:
            tiling, usage, placement = LINEAR, IN_GRAPHS | IN_COPIES, for_host
        else:
            tiling, usage, placement = format.staged_tiling, IN_GRAPHS | IN_COPIES, ON_DEVICE
        description = arm_tensors.describe(type.shape, format.number, tiling, usage)
        return ArmTensor(self._scope, type, description, placement)

    def _record(self, sets: list[Handle]) -> list[Submission]:
        layout, functions = self._layout.of_pipeline, arm_tensors.functions_of(self._scope)
        with self._graph_runner.recording() as dispatch:
            vk.vkCmdBindPipeline(dispatch, _BIND_POINT, self._pipeline)
            vk.vkCmdBindDescriptorSets(dispatch, _BIND_POINT, layout, 0, len(sets), sets, 0, None)
            functions.vkCmdDispatchDataGraphARM(dispatch, self._session, ffi.NULL)
        with self._runner.recording() as finish:
            barrier(finish, [ANYTHING], [ANYTHING, HOST])
        return [Submission(self._graph_runner, [dispatch]), Submission(self._runner, [finish])]


def _create_layout(scope: Scope, bindings: Sequence[Binding]) -> _Layout:
    of_sets = []
    for index in range(1 + max(binding.descriptor_set for binding in bindings)):
        members = [
            vk.VkDescriptorSetLayoutBinding(number, _TENSOR, 1, vk.VK_SHADER_STAGE_ALL)
            for descriptor_set, number in bindings
            if descriptor_set == index
        ]
        info = vk.VkDescriptorSetLayoutCreateInfo(pBindings=members or None)
        of_sets.append(scope.create("DescriptorSetLayout", info))
    info = vk.VkPipelineLayoutCreateInfo(pSetLayouts=of_sets)
    return _Layout(of_sets, scope.create("PipelineLayout", info))


def _bind(scope: Scope, layout: _Layout, bound: Mapping[Binding, ArmTensor]) -> list[Handle]:
    """The descriptor sets from 0 on, with a view of each tensor."""
    device = scope.context.handle
    sizes = [vk.VkDescriptorPoolSize(_TENSOR, len(bound))]
    info = vk.VkDescriptorPoolCreateInfo(maxSets=len(layout.of_sets), pPoolSizes=sizes)
    pool = scope.create("DescriptorPool", info)
    request = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layout.of_sets)
    sets = list(vk.vkAllocateDescriptorSets(device, request))
    for binding, tensor in bound.items():
        format = tensor.description.pointer.format
        view = arm_tensors.create(scope, "TensorView", tensor=tensor.handle, format=format)
        views = Structure("WriteDescriptorSetTensorARM", tensorViewCount=1, pTensorViews=[view])
        write = vk.VkWriteDescriptorSet(
            pNext=views.pointer,
            dstSet=sets[binding.descriptor_set],
            dstBinding=binding.number,
            descriptorCount=1,
            descriptorType=_TENSOR,
        )
        vk.vkUpdateDescriptorSets(device, 1, write, 0, None)
    return sets


def _source(
    scope: Scope, module: Module, entry_point: str, formats: Mapping[DType, TensorFormat]
) -> Structure:
    given = [
        Structure(
            "DataGraphPipelineConstantARM",
            pNext=arm_tensors.describe(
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
    scope: Scope,
    source: Structure,
    layout: _Layout,
    bound: Mapping[Binding, ArmTensor],
    cache: Handle,
) -> Handle:
    resources = [
        Structure(
            "DataGraphPipelineResourceInfoARM",
            pNext=tensor.description,
            descriptorSet=binding.descriptor_set,
            binding=binding.number,
        )
        for binding, tensor in bound.items()
    ]
    info = Structure(
        "DataGraphPipelineCreateInfoARM",
        pNext=source,
        layout=layout.of_pipeline,
        resourceInfoCount=len(resources),
        pResourceInfos=resources,
    )
    result = arm.ffi.new("void**")
    with attempting(f"compile the graph for {scope.context.device}"):
        arm_tensors.functions_of(scope).vkCreateDataGraphPipelinesARM(
            scope.context.handle, ffi.NULL, cache, 1, info, ffi.NULL, result
        )
    return scope.own(result[0], vk.vkDestroyPipeline)


def _create_session(scope: Scope, pipeline: Handle) -> Handle:
    device, functions = scope.context.handle, arm_tensors.functions_of(scope)
    session = arm_tensors.create(scope, "DataGraphPipelineSession", dataGraphPipeline=pipeline)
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
