"""A session's shapes share their weights, their state and one scratch arena."""

import numpy as np
import pytest

from tosaspv import DeviceError, Graph, Session, ops
from tosaspv.ir.resizable import ResizableGraph
from tosaspv.ir.types import UNKNOWN
from tosaspv.runtime.executor import NumpyExecutor
from tosaspv.runtime.vulkan.api import vk
from tosaspv.runtime.vulkan.recorded_work import Executor

WIDTH = 384
WEIGHT = np.random.default_rng(0).integers(-2, 3, (1, WIDTH, WIDTH)).astype(np.float32)


def graph_for(shapes):
    """It adds each run's rows to a total, and has a constant that depends on their number."""
    x, total = ops.input("x", shapes[0], "f32"), ops.input("total", (1, 1, WIDTH), "f32")
    places = np.arange(x.shape[1], dtype=np.float32).reshape(1, -1, 1)
    y = ops.add(ops.matmul(x, WEIGHT.copy()), places)
    return Graph([x, total], {"y": ops.reverse(y, 1), "next": ops.add(total, ops.reduce_sum(y, 1))})


def opened(backend, **options):
    patterns = [(1, UNKNOWN, WIDTH), (1, 1, WIDTH)]
    graph = ResizableGraph(graph_for([(1, 1, WIDTH)]), patterns, graph_for)
    return Session(graph, backend, state={"next": "total"}, **options)


def run_rows(session, rows):
    """Checks the output, and gives what the run adds to the total."""
    x = np.random.default_rng(rows).integers(-2, 3, (1, rows, WIDTH)).astype(np.float32)
    y = x @ WEIGHT + np.arange(rows)[:, None]
    np.testing.assert_array_equal(session.run([x])["y"], y[:, ::-1])
    return y.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("backend", ["compute", "staged compute", "graph", "numpy"])
def test_a_change_of_shape_copies_no_state(device, backend, monkeypatch):
    options = {"device": device.masked(shares_memory=False)} if "staged" in backend else {}
    with opened(backend.split()[-1], **options) as session:
        with monkeypatch.context() as patch:
            for executor in (Executor, NumpyExecutor):
                patch.delattr(executor, "copy_state")
                patch.delattr(executor, "set_state")
            total = sum(run_rows(session, rows) for rows in (1, 9, 1, 1, 2, 9, 3, 4, 1, 9))
        np.testing.assert_array_equal(session.read_state()["total"], total)


def test_memory_is_that_of_the_largest_shape_in_use(monkeypatch):
    monkeypatch.setattr("tosaspv.runtime.session._MOST_VARIANTS", 4)
    with opened("compute") as session:
        least = session.memory_bytes
        run_rows(session, 32)
        most = session.memory_bytes
        assert most - least < WEIGHT.nbytes / 3
        for rows in (31, 30, 29):
            run_rows(session, rows)
        assert session.memory_bytes < most + 2048
        for rows in (2, 3, 2, 4, 1, 2):
            run_rows(session, rows)
        assert session.memory_bytes < least + (most - least) / 4


def test_a_cycle_of_shapes_is_prepared_once_and_the_host_holds_one_weight():
    with opened("compute") as session:
        plans, weights = set(), set()
        for rows in [1, 2, 3, 8, 9, 16] * 2:
            run_rows(session, rows)
            plans.add(session.plan)
            weights |= {
                x.data.ctypes.data for x in session.graph.constants if x.shape == WEIGHT.shape
            }
        assert (len(plans), len(weights)) == (6, 1)


@pytest.mark.parametrize("allocations", range(3))
def test_a_shape_that_finds_no_memory_leaves_the_session_as_it_was(monkeypatch, allocations):
    allocate, left = vk.vkAllocateMemory, iter(range(allocations))

    def allocate_a_few(*arguments):
        if next(left, None) is None:
            raise vk.VkErrorOutOfDeviceMemory
        return allocate(*arguments)

    with opened("compute") as session:
        total, before = run_rows(session, 1), session.memory_bytes
        with monkeypatch.context() as patch, pytest.raises(DeviceError, match="out of memory"):
            patch.setattr(vk, "vkAllocateMemory", allocate_a_few)
            run_rows(session, 9)
        total += run_rows(session, 1)
        assert session.memory_bytes == before
        total += run_rows(session, 9)
        np.testing.assert_array_equal(session.read_state()["total"], total)
