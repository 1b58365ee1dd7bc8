"""Attention as one kernel, in the forms that exporters write, against numpy in float64."""

import math

import numpy as np
import pytest
from support.kernels import run_plan

from tosaspv import Graph, ops
from tosaspv.codegen import lower, steps
from tosaspv.codegen.kernel.elements import POINTWISE
from tosaspv.ops.parameters import ByName
from tosaspv.ops.reference import evaluate
from tosaspv.program.device_profile import FAMILIES
from tosaspv.runtime.vulkan.compute import ComputeExecutor

RANDOM = np.random.default_rng(0)
TRIED = ["cpu", "mali", "nvidia"]


def softmax(scores, axis=-1):
    axis %= scores.rank
    powers = ops.exp(ops.sub(scores, ops.reduce_max(scores, axis)))
    return ops.mul(ops.reciprocal(ops.reduce_sum(powers, axis)), powers)


def operands(queries, keys, depth, width, dtype="f32", batches=4):
    shapes = {"q": (queries, depth), "k": (keys, depth), "v": (keys, width)}
    q, k, v = (ops.input(name, (batches, *shape), dtype) for name, shape in shapes.items())
    return [q, k, v], ops.matmul(q, ops.transpose(k, (0, 2, 1)))


def arrays_for(inputs):
    return [RANDOM.standard_normal(each.shape).astype(each.dtype.numpy) for each in inputs]


def fused(graph, arrays, device, family):
    stand_in = device.masked(profile=device.profile.as_family(family))
    plan = lower(graph, stand_in.profile)
    [kernel] = [
        each for each in plan.dispatches if "MATMUL" in each.operators and each.multiply_adds
    ]
    assert kernel.name.startswith("attention") and "EXP" in kernel.operators
    return run_plan(plan, stand_in, arrays)[0]


@pytest.mark.parametrize("family", TRIED)
@pytest.mark.parametrize("sizes", [(37, 70, 16, 32), (1, 133, 8, 8), (17, 2, 3, 1)])
def test_scores_that_grow_along_the_keys(device, family, sizes):
    inputs, scores = operands(*sizes)
    ramp = np.linspace(-100, 100, sizes[1], dtype=np.float32).reshape(1, 1, -1)
    graph = Graph(inputs, ops.matmul(softmax(ops.add(scores, ramp)), inputs[2]))
    arrays = arrays_for(inputs)
    q, k, v = (array.astype(np.float64) for array in arrays)
    powers = np.exp(q @ k.swapaxes(1, 2) + ramp - 100)
    expected = powers / powers.sum(2, keepdims=True) @ v
    np.testing.assert_allclose(fused(graph, arrays, device, family), expected, rtol=0, atol=4e-5)


@pytest.mark.parametrize("family", TRIED)
@pytest.mark.parametrize("is_guarded", [False, True])
def test_rows_that_are_masked_or_undefined(device, family, is_guarded):
    inputs, scores = operands(18, 21, 4, 4)
    mask = ops.input("mask", (2, 1, 18, 21), "f32")
    weights = softmax(ops.add(ops.reshape(ops.mul(scores, 0.5), (2, 2, 18, 21)), mask))
    if is_guarded:
        weights = ops.select(ops.equal(weights, weights), weights, 0)
    graph = Graph([*inputs, mask], ops.matmul(ops.reshape(weights, scores.shape), inputs[2]))
    arrays = arrays_for(graph.inputs)
    rows = arrays[3][1, 0]
    rows[0], rows[1], rows[2, :20] = -math.inf, np.finfo(np.float32).min, -math.inf
    rows[3, 20], rows[4, 0], rows[5, 9] = math.nan, math.nan, math.inf
    [expected] = evaluate(graph, arrays)
    assert np.isnan(expected).any() != is_guarded
    np.testing.assert_allclose(fused(graph, arrays, device, family), expected, rtol=0, atol=2e-6)


@pytest.mark.parametrize("family", TRIED)
def test_halves_with_a_softmax_in_f32(device, family):
    inputs, scores = operands(16, 12, 8, 5, "f16")
    mask = np.zeros((1, 16, 12), np.float16)
    mask[0, :, 8:] = mask[0, 3] = np.finfo(np.float16).min
    weights = softmax(ops.cast(ops.add(ops.tanh(scores), mask), "f32"))
    graph = Graph(inputs, ops.matmul(ops.cast(weights, "f16"), inputs[2]))
    arrays = arrays_for(inputs)
    [expected] = evaluate(graph, arrays)
    np.testing.assert_allclose(fused(graph, arrays, device, family), expected, rtol=0, atol=3e-3)


@pytest.mark.parametrize("is_shared", [False, True])
def test_scaled_queries_and_repeated_keys_take_no_kernel_of_their_own(device, is_shared):
    q, cache = ops.input("q", (3, 1, 8), "f32"), ops.input("cache", (1, 9, 8), "f32")
    repeated = ops.tile(cache, (3, 1, 1))
    keys = ops.mul(ops.tile(cache, (3, 1, 1)), 0.7)
    scores = ops.matmul(ops.mul(q, 0.6), ops.transpose(keys, (0, 2, 1)))
    graph = Graph([q, cache], ops.matmul(softmax(scores), keys if is_shared else repeated))
    assert len(lower(graph, FAMILIES["cpu"]).dispatches) == 1 + is_shared
    arrays = arrays_for(graph.inputs)
    [expected] = evaluate(graph, arrays)
    np.testing.assert_allclose(fused(graph, arrays, device, "cpu"), expected, rtol=0, atol=2e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_memory_does_not_grow_with_the_scores(family):
    inputs, scores = operands(4096, 4096, 64, 64, batches=1)
    plan = lower(Graph(inputs, ops.matmul(softmax(scores), inputs[2])), FAMILIES[family])
    assert sum(plan.buffer_sizes) < scores.type.nbytes / 8


def weights_are_an_output(scores):
    return [softmax(scores)] * 2


def scores_are_an_output(scores):
    return softmax(ops.mul(scores, 2)), scores


def along_the_queries(scores):
    return [softmax(scores, 1)]


def less_another_peak(scores):
    powers = ops.exp(ops.sub(scores, ops.reduce_max(ops.abs(scores), 2)))
    return [ops.mul(powers, ops.reciprocal(ops.reduce_sum(powers, 2)))]


def over_two_rows_at_once(scores):
    return [ops.reshape(softmax(ops.reshape(scores, (4, 3, 12))), scores.shape)]


def squared(scores):
    return [softmax(ops.mul(scores, scores))]


def guarded_by_ones(scores):
    weights = softmax(scores)
    return [ops.select(ops.equal(weights, weights), weights, 1)]


@pytest.mark.parametrize(
    "unlike",
    [
        weights_are_an_output,
        scores_are_an_output,
        along_the_queries,
        less_another_peak,
        over_two_rows_at_once,
        squared,
        guarded_by_ones,
    ],
)
def test_what_only_looks_like_attention(unlike):
    inputs, scores = operands(6, 6, 4, 4)
    weights, *others = unlike(scores)
    plan = lower(Graph(inputs, [ops.matmul(weights, inputs[2]), *others]), FAMILIES["cpu"])
    assert not any(each.name.startswith("attention") for each in plan.dispatches)


def cached(queries, keys, *, masks_values=True):
    inputs, scores = operands(queries, keys, 8, 8)
    is_seen, is_used = (
        ops.input("seen", (1, queries, keys), "bool"),
        ops.input("used", (4, keys, 1), "bool"),
    )
    values = ops.select(is_used, inputs[2], 0) if masks_values else inputs[2]
    result = ops.matmul(softmax(ops.select(is_seen, scores, -math.inf)), values)
    return Graph([*inputs, is_seen, is_used], result)


@pytest.mark.parametrize("family", TRIED)
@pytest.mark.parametrize("queries", [1, 16])
def test_a_cache_is_read_as_far_as_either_mask_allows(device, family, queries):
    graph, places = cached(queries, 203), np.arange(203)
    stand_in = device.masked(profile=device.profile.as_family(family))
    with ComputeExecutor(lower(graph, stand_in.profile), stand_in) as executor:
        for seen, used in [(1, 1), (33, 33), (201, 201), (203, 203), (150, 9), (9, 150), (0, 0)]:
            arrays = arrays_for(graph.inputs)
            arrays[3][:], arrays[4][:] = places < seen, places[:, None] < used
            arrays[2][0, 149, 0] = math.nan  # Where it is used, a weight of 0 does not hide it.
            [found], [expected] = executor.run(arrays), evaluate(graph, arrays)
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("family", TRIED)
def test_the_keys_past_that_are_never_read(device, family, monkeypatch):
    """If the masks' extent is made too short, the later keys no longer count."""
    graph = cached(1, 256)
    arrays = [*arrays_for(graph.inputs[:3]), np.ones((1, 1, 256), bool), np.ones((4, 256, 1), bool)]
    arrays[2][:, 200:] = math.nan
    assert np.isnan(fused(graph, arrays, device, family)).all()
    monkeypatch.setitem(POINTWISE, steps.count_if, ByName(lambda mask: mask.to_int()))
    assert np.isfinite(fused(graph, arrays, device, family)).all()


def test_without_a_mask_of_the_values_every_key_is_read(device):
    graph = cached(1, 256, masks_values=False)
    arrays = arrays_for(graph.inputs)
    arrays[3][:], arrays[2][:, 255] = np.arange(256) < 5, math.nan
    assert np.isnan(fused(graph, arrays, device, "cpu")).all()
