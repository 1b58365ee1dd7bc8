"""On a CPU, variants that differ in their number of rows run the same kernels."""

import numpy as np
import pytest
from support.kernels import Draft, run_plan

from tosaspv import Graph, Session, ops
from tosaspv.codegen import Planner
from tosaspv.conformance.graphs.random_samples import random_case
from tosaspv.ir import UNKNOWN
from tosaspv.ir.resizable import ResizableGraph
from tosaspv.ops.reference import evaluate
from tosaspv.runtime.vulkan import pipelines

HEADS, DEPTH, WIDTH = 3, 4, 12


def real(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def encoder(length, batch=1, keys=None):
    """A norm, attention with a mask for each query, and products. `keys` is a cache's size."""
    x = ops.input("x", (batch, length, WIDTH), "f32")
    mask = ops.input("mask", (batch, 1, length, keys or length), "f32")
    placed = ops.add(x, real(0, 1, 64, WIDTH)[:, :length])
    y = ops.mul(placed, ops.rsqrt(ops.reduce_sum(ops.mul(placed, placed), 2)))

    def product(value, seed):
        rows = ops.reshape(value, (1, batch * length, WIDTH))
        return ops.reshape(ops.matmul(rows, real(seed, 1, WIDTH, WIDTH)), x.shape)

    def heads(value):
        split = ops.transpose(ops.reshape(value, (batch, length, HEADS, DEPTH)), (0, 2, 1, 3))
        return ops.reshape(split, (batch * HEADS, length, DEPTH))

    q, k, v = (heads(product(y, seed)) for seed in range(3))
    if keys:
        k, v = (ops.const(real(seed, batch * HEADS, keys, DEPTH)) for seed in range(2))
    scores = ops.matmul(q, ops.transpose(k, (0, 2, 1)))
    scores = ops.add(ops.reshape(scores, (batch, HEADS, length, keys or length)), mask)
    powers = ops.exp(ops.sub(scores, ops.reduce_max(scores, 3)))
    weights = ops.mul(powers, ops.reciprocal(ops.reduce_sum(powers, 3)))
    mixed = ops.matmul(ops.reshape(weights, (batch * HEADS, length, keys or length)), v)
    joined = ops.transpose(ops.reshape(mixed, (batch, HEADS, length, DEPTH)), (0, 2, 1, 3))
    return Graph([x, mask], ops.add(product(joined, 3), x))


def codes_of(plan):
    return {dispatch.code for dispatch in plan.dispatches}


@pytest.fixture
def cpu(device):
    return device.as_family("cpu")


@pytest.mark.parametrize(("batch", "keys", "own"), [(1, None, 0), (1, 10, 0), (2, None, 3)])
def test_lengths_share_their_kernels(cpu, batch, keys, own):
    """Some lengths are other sizes of the model too. In a batch, three kernels are rigid."""
    planner, plans = Planner(cpu.profile), []
    for length in (16, 5, 4, 12, 33):
        graph = encoder(length, batch, keys)
        plans.append(planner.plan(graph, stretches=True))
        inputs = [real(length, *value.shape) for value in graph.inputs]
        [found], [expected] = run_plan(plans[-1], cpu, inputs), evaluate(graph, inputs)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
        assert len(codes_of(plans[-1]) - codes_of(plans[0])) <= own
    assert any(each.name.startswith("attention") for each in plans[0].dispatches)


@pytest.mark.parametrize("rows", [2, 9, 4097])
@pytest.mark.parametrize("dtype", ["i8", "f16"])
def test_narrow_types_and_more_rows_than_the_least_capacity(cpu, rows, dtype):
    draft = Draft()
    x, odd = draft.input((1, rows, 8), dtype), draft.input((rows, 3), dtype)
    outputs = [ops.matmul(x, draft.const((1, 8, 12), dtype)), ops.reverse(odd, 0)]
    outputs += [ops.reduce_max(x, 2), ops.clamp(odd, 0, 2), ops.argmax(odd, 0), ops.argmax(odd, 1)]
    draft.check(outputs, cpu, lambda graph, profile: Planner(profile).plan(graph, stretches=True))


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs(cpu, seed):
    sample = random_case(seed)
    plan = Planner(cpu.profile).plan(sample.graph, stretches=True)
    assert sample.mismatch(run_plan(plan, cpu, sample.inputs)) is None


def test_a_session_compiles_nothing_for_a_new_length(monkeypatch):
    patterns = [(1, UNKNOWN, WIDTH), (1, 1, UNKNOWN, UNKNOWN)]
    graph = ResizableGraph(encoder(8), patterns, lambda shapes: encoder(shapes[0][1]))
    monkeypatch.setattr("tosaspv.runtime.session._MOST_VARIANTS", 1)
    with Session(graph, gpu="cpu") as session:
        monkeypatch.delattr(pipelines, "create_pipelines")
        for length in (7, 20, 9):
            inputs = [real(0, 1, length, WIDTH), real(1, 1, 1, length, length)]
            [found], [expected] = session.run(inputs).values(), evaluate(encoder(length), inputs)
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
