"""What is dropped is freed at once, and does not wait for the cycle collector."""

import copy
import gc
import weakref

import numpy as np
import pytest

import tosaspv
from tosaspv import ops


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def network():
    x = ops.input("x", (1, 8, 8, 4), "f32")
    weights = np.random.default_rng(0).standard_normal((8, 3, 3, 4), np.float32)
    return tosaspv.Graph([x], ops.mul(ops.conv2d(x, weights), 2.0))


def weights_of(graph):
    return weakref.ref(max(graph.constants, key=lambda constant: constant.type.size))


@pytest.mark.parametrize("backend", ["numpy", "compute"])
def test_weights_go_with_their_graph_and_their_session(no_collector, backend, tmp_path):
    tosaspv.save(network(), tmp_path / "m.spv", fold=False, validate=False)
    graph = tosaspv.load(tmp_path / "m.spv")
    session = tosaspv.Session(graph, backend)
    session.run(np.ones((1, 8, 8, 4), np.float32))
    own, folded = weights_of(graph), weights_of(session.graph)
    assert own() is not folded()
    del graph, session
    assert (own(), folded()) == (None, None)


def test_a_long_chain_is_freed_without_recursion():
    value = first = ops.input("x", (1,), "i32")
    for _ in range(100_000):
        value = tosaspv.ir.Node(ops.abs, [value], {}, [first.type]).output
    first = weakref.ref(first)
    del value
    assert first() is None


def test_a_copy_has_results_of_its_own():
    graph = copy.deepcopy(network())
    assert graph.nodes[-1].output is graph.outputs["output_0"]
