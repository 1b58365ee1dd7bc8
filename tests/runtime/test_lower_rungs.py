"""A session, on a lavapipe that is made to answer and fail as other drivers do."""

import numpy as np
import pytest
from support.kernels import Draft

from tosaspv import DeviceError, Graph, Session, ops
from tosaspv.ir import UNKNOWN
from tosaspv.ir.resizable import ResizableGraph
from tosaspv.ops.reference import evaluate
from tosaspv.runtime.vulkan import memory, pipelines, profile
from tosaspv.runtime.vulkan.api import ffi, vk
from tosaspv.runtime.vulkan.instance import VULKAN_1_1
from tosaspv.spirv import Capability, Op, read_instructions


def product(draft):
    return ops.matmul(draft.input((1, 32, 64), "i8"), draft.const((1, 64, 64), "i8"))


def checked_plan(device, output_of=product, **options):
    draft = Draft()
    graph, inputs = draft.graph(output_of(draft)), [*draft.arrays.values()]
    with Session(graph, "compute", device=device, **options) as session:
        np.testing.assert_equal([*session.run(inputs).values()], evaluate(graph, inputs))
        return session.plan


def fail_on(monkeypatch, capability, error=None):
    """Kernels that declare it get a null pipeline."""
    usual, create = pipelines._create_pipeline, vk.vkCreateComputePipelines

    def null(*_):
        if error:
            raise error
        return [ffi.NULL]

    def choosy(scope, kernel, *rest):
        declared = [x.operands[0] for x in read_instructions(kernel.code) if x[0] == Op.Capability]
        vk.vkCreateComputePipelines = null if capability in declared else create
        return usual(scope, kernel, *rest)

    monkeypatch.setattr(pipelines.os, "cpu_count", lambda: 1)
    monkeypatch.setattr(vk, "vkCreateComputePipelines", create)
    monkeypatch.setattr(pipelines, "_create_pipeline", choosy)


@pytest.mark.parametrize("error", [None, vk.VkIncomplete, vk.VkErrorUnknown])
def test_a_null_pipeline_leads_to_the_next_plan(device, monkeypatch, caplog, error):
    assert checked_plan(device, gpu="mali").needs.features == ("shaderIntegerDotProduct",)
    fail_on(monkeypatch, Capability.DotProduct, error)
    assert checked_plan(device, gpu="mali").needs.features == ()
    assert "cannot compile the kernel product" in caplog.text


def test_a_later_variant_takes_a_lower_rung_beside_the_first(device, monkeypatch):
    weight = Draft().data((1, 64, 64), "i8")

    def graph_for(shapes):
        x = ops.input("x", shapes[0], "i8")
        return Graph([x], ops.matmul(x, weight))

    graph = ResizableGraph(graph_for([(1, 32, 64)]), [(1, UNKNOWN, 64)], graph_for)
    with Session(graph, gpu="mali", device=device) as session:
        fail_on(monkeypatch, Capability.DotProduct)
        for rows in (32, 1, 32):
            given = Draft().data((1, rows, 64), "i8")
            [found] = session.run([given]).values()
            np.testing.assert_array_equal(found, given.astype(np.int32) @ weight)
            assert bool(session.plan.needs.features) == (rows == 32)


def test_with_no_plan_left_the_kernel_is_named(device, monkeypatch):
    fail_on(monkeypatch, Capability.Shader)
    with pytest.raises(DeviceError, match="cannot compile the kernel product"):
        checked_plan(device)


def test_an_old_lavapipe_gets_no_plan_whose_loops_it_would_cut(device, caplog):
    def sums_of(count):
        """Sums of i48 are not split."""
        shapes = (1, 1, count), (1, count, 2)
        return lambda draft: ops.matmul(*(draft.input(shape, "i16") for shape in shapes))

    old = device.masked(cuts_long_loops=True)
    assert checked_plan(old, sums_of(2**18)).needs.loop_turns >= 2**15
    assert not caplog.text
    assert checked_plan(old, sums_of(2**20)).needs.loop_turns < 2**16
    assert "ends loops after 65,535" in caplog.text
    with pytest.raises(DeviceError, match=r"ends loops after 65,535.*tosaspv setup"):
        checked_plan(old, sums_of(2**23))


@pytest.mark.parametrize("is_full", [False, True], ids=["small", "full"])
@pytest.mark.parametrize("is_unified", [False, True])
def test_memory_comes_from_another_heap(device, monkeypatch, is_full, is_unified):
    mappable = memory.VISIBLE | memory.COHERENT | memory.CACHED
    choose, allocate = memory.choose_type, vk.vkAllocateMemory

    def from_the_second(handle, info, allocator):
        if info.memoryTypeIndex == 0:
            assert is_full
            raise vk.VkErrorOutOfDeviceMemory
        info.memoryTypeIndex = 0
        return allocate(handle, info, allocator)

    flags = [memory.LOCAL | is_unified * mappable, mappable]
    monkeypatch.setattr(memory, "memory_flags", lambda context: flags)
    monkeypatch.setattr(memory, "choose_type", lambda flags, _, place: choose(flags, 3, place))
    monkeypatch.setattr(memory, "_heap_size", lambda _, index: 2**33 if index or is_full else 1)
    monkeypatch.setattr(vk, "vkAllocateMemory", from_the_second)
    checked_plan(device)


def test_vulkan_1_1_has_the_same_features_as_extensions(device, monkeypatch):
    usual = vk.vkGetPhysicalDeviceProperties

    def older(handle):
        found = usual(handle)
        found.obj.apiVersion = VULKAN_1_1
        return found

    with monkeypatch.context() as patch:
        patch.setattr(vk, "vkGetPhysicalDeviceProperties", older)
        bare = profile.profile_of(device.instance, device.handle, frozenset())
        extended = profile.profile_of(device.instance, device.handle, device.extensions)
    assert not (bare.preserves_specials or bare.dot_product or bare.buffer_addresses)
    assert extended == device.masked(matrix_shapes=()).profile
    assert len(profile.enabling(extended, VULKAN_1_1)[1]) == 4
    plan = checked_plan(device.masked(profile=extended, api_version=VULKAN_1_1))
    assert "bufferDeviceAddress" in plan.needs.features
