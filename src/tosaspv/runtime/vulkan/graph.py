"""Runs a serialized graph module through VK_ARM_data_graph."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tosaspv.ir import DeviceError, DType, Graph, Node, TensorType, UnsupportedError
from tosaspv.ir.interface import Binding
from tosaspv.runtime.vulkan import arm, arm_tensors, graph_profile
from tosaspv.runtime.vulkan.api import Handle, attempting, ffi, vk
from tosaspv.runtime.vulkan.arm import Structure, constants
from tosaspv.runtime.vulkan.arm_tensors import IN_COPIES, IN_GRAPHS, LINEAR, ArmTensor
from tosaspv.runtime.vulkan.commands import ANYTHING, HOST, barrier
from tosaspv.runtime.vulkan.context import Scope, shared_context
from tosaspv.runtime.vulkan.graph_queries import open_for_graphs
from tosaspv.runtime.vulkan.graph_support import GraphSupport, TensorFormat
from tosaspv.runtime.vulkan.memory import FOR_READING, FOR_WRITING, ON_DEVICE, Memory, Placement
from tosaspv.runtime.vulkan.pipelines import pipeline_cache
from tosaspv.runtime.vulkan.recorded_work import Executor, Link, Recorded, Submission, Turn
from tosaspv.serializer import Module
from tosaspv.spirv.words import storable

_TENSOR = constants.VK_DESCRIPTOR_TYPE_TENSOR_ARM
_BIND_POINT = constants.VK_PIPELINE_BIND_POINT_DATA_GRAPH_ARM


class _Layout(NamedTuple):
    of_sets: list[Handle]
    of_pipeline: Handle


class _State(NamedTuple):
    scope: Scope
    sides: Sequence[Sequence[ArmTensor]]


class _Compiled(NamedTuple):
    layout: _Layout
    pipeline: Handle
    session: Handle


class GraphExecutor(Executor):
    """A data graph pipeline and its session, for each variant.

    A data graph queue may be unable to copy or to record a barrier, so those go to a compute
    queue, in submissions of their own. A graph may not write what it reads, so each part of the
    state has two tensors, which change places from one run to the next. Variants share them.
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
        self._support, self._pairs, self._cache = support, state, cache
        self._variants: dict[Hashable, Recorded] = {}
        self._pipelines: dict[Hashable, Handle] = {}
        self._states: dict[tuple[TensorType, ...], _State] = {}
        with self._preparing():
            self._graph_runner = self._add_runner(context.queues[support.family])
            self.add(graph, module)
            self.switch_to(graph)

    def add(self, graph: Graph, module: Module) -> None:
        with self._idle(self._preparation), self._scope.inner() as scope:
            self._variants[graph] = self._recorded(scope, graph, module)

    def switch_to(self, key: Hashable) -> None:
        with self._idle():
            self._take_up(self._variants[key])

    def drop(self, key: Hashable) -> None:
        with self._idle():
            self._variants.pop(key).scope.close()
            del self._pipelines[key]
            used = [each.turns[0].state for each in self._variants.values()]
            for types, state in [*self._states.items()]:
                if state.sides[0] not in used:
                    self._states.pop(types).scope.close()

    def operator_seconds(self, graph: Graph) -> list[tuple[str, Node | None, float]]:
        """Of the latest run of that variant, on Arm's emulation layer."""
        if not self._support.is_emulated:
            raise UnsupportedError("a device's own VK_ARM_data_graph does not time operators")
        with self._idle():
            return graph_profile.operator_seconds(self._scope, self._pipelines[graph], graph.nodes)

    def _recorded(self, scope: Scope, graph: Graph, module: Module) -> Recorded:
        pairs, fed = self._pairs, {*self._pairs.values()}
        taken = {value.name: value.type for value in graph.inputs if value.name not in fed}
        given = {name: value.type for name, value in graph.outputs.items() if name not in pairs}
        inputs = {name: self._link(scope, type, FOR_WRITING) for name, type in taken.items()}
        outputs = {name: self._link(scope, type, FOR_READING) for name, type in given.items()}
        sides = self._state_for(tuple(graph.outputs[name].type for name in pairs)).sides

        def bound(old: Sequence[ArmTensor], new: Sequence[ArmTensor]) -> dict[Binding, ArmTensor]:
            read = {name: far for name, (_, far) in inputs.items()}
            written = {name: far for name, (_, far) in outputs.items()}
            read |= zip(pairs.values(), old, strict=True)
            written |= zip(pairs, new, strict=True)
            in_order = [
                *(read[x.name] for x in graph.inputs),
                *map(written.__getitem__, graph.outputs),
            ]
            return dict(zip(graph.interface.bindings(), in_order, strict=True))

        tensors = bound(*sides)
        layout = _create_layout(scope, [*tensors])
        with pipeline_cache(scope, self._cache, [module.code]) as stored:
            source = _source(scope, module, graph.name, self._support.formats)
            pipeline = _create_pipeline(scope, source, layout, tensors, stored)
        self._pipelines[graph] = pipeline
        compiled = _Compiled(layout, pipeline, _create_session(scope, pipeline))
        turns = [
            Turn(self._record(scope, compiled, bound(old, new)), old)
            for old, new in ([sides, sides[::-1]] if pairs else [sides])
        ]
        links_in, links_out = (
            [Link(*each) for each in side.values()] for side in (inputs, outputs)
        )
        return Recorded(scope, links_in, links_out, turns)

    def _state_for(self, types: tuple[TensorType, ...]) -> _State:
        if types not in self._states:
            with self._scope.inner() as scope:
                sides = [[self._far_tensor(scope, t, FOR_READING) for t in types] for _ in range(2)]
            self._states[types] = _State(scope, sides)
        return self._states[types]

    def _link(
        self, scope: Scope, type: TensorType, for_host: Placement
    ) -> tuple[ArmTensor, ArmTensor]:
        """For an input or an output: the tensor that the host sees, and the graph's."""
        far = self._far_tensor(scope, type, for_host)
        return far if far.memory.is_mapped else far.like(scope, for_host), far

    def _far_tensor(self, scope: Scope, type: TensorType, for_host: Placement) -> ArmTensor:
        """It is mapped where staging would be a waste, or cannot be done."""
        format = self._support.formats[type.dtype]
        if format.staged_tiling is None:
            tiling, usage, placement = LINEAR, IN_GRAPHS, for_host
        elif format.is_mappable and self._support.device.shares_memory:
            tiling, usage, placement = LINEAR, IN_GRAPHS | IN_COPIES, for_host
        else:
            tiling, usage, placement = format.staged_tiling, IN_GRAPHS | IN_COPIES, ON_DEVICE
        description = arm_tensors.describe(type.shape, format.number, tiling, usage)
        return ArmTensor(scope, type, description, placement)

    def _record(
        self, scope: Scope, compiled: _Compiled, bound: Mapping[Binding, ArmTensor]
    ) -> list[Submission]:
        layout, functions = compiled.layout.of_pipeline, arm_tensors.functions_of(scope)
        sets = _bind(scope, compiled.layout, bound)
        with self._graph_runner.recording(self._graph_runner.allocate(scope)) as dispatch:
            vk.vkCmdBindPipeline(dispatch, _BIND_POINT, compiled.pipeline)
            vk.vkCmdBindDescriptorSets(dispatch, _BIND_POINT, layout, 0, len(sets), sets, 0, None)
            functions.vkCmdDispatchDataGraphARM(dispatch, compiled.session, ffi.NULL)
        with self._runner.recording(self._runner.allocate(scope)) as finish:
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
    if not result[0]:  # Some drivers fail with a null pipeline and no error.
        raise DeviceError(f"the driver of {scope.context.device} cannot compile the graph")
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
