"""The goal, the metric and the budget, and what the report says of them."""

import numpy as np
import pytest
from support.quantizing import PLAIN, decibels, drawn, graph_of, results, snr, weights
from threadpoolctl import threadpool_info, threadpool_limits

import tosaspv
from tosaspv import ops
from tosaspv.inspect.summary import summarize


def dense(x, seed):
    return ops.matmul(x, weights(1, 16, 16, seed=seed) / 4)


def fragile(x, row, seed):
    """One row is so small beside the others that 8 bits leave little of it."""
    sizes = np.where(np.arange(4) == row, 1 / 30, 1).astype(np.float32).reshape(1, 4, 1)
    return ops.mul(dense(ops.mul(x, sizes), seed), 1 / sizes)


GRAPH = graph_of(lambda x: dense(fragile(fragile(dense(x, 0), 0, 1), 3, 2), 3), (1, 4, 16))
SAMPLES = drawn(GRAPH, 24)


def wide(report):
    return {layer.name for layer in report.layers if layer.bits == 16}


def first_rows_snr(floats, quantized, inputs):
    assert inputs["x"].shape == (1, 4, 16)
    return decibels(quantized["out"][0, :3], floats["out"][0, :3])


def first_rows_cosine(floats, quantized, inputs):
    a, b = floats["out"][0, :3], quantized["out"][0, :3]
    return np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.mark.parametrize(("metric", "goal"), [(first_rows_snr, None), (first_rows_cosine, 0.998)])
def test_a_metric_decides_which_layers_matter(metric, goal):
    assert wide(tosaspv.quantize(GRAPH, SAMPLES, PLAIN).report) == {"matmul_2", "matmul_3"}
    quantized = tosaspv.quantize(GRAPH, SAMPLES, PLAIN, metric=metric, goal=goal)
    report, tested = quantized.report, SAMPLES[7::8]
    assert wide(report) == {"matmul_2"} and report.meets_goal and not report.warning
    runs = zip(results(GRAPH, tested), results(quantized, tested), tested, strict=True)
    scores = [metric({"out": old}, {"out": new}, {"x": x}) for old, new, (x,) in runs]
    assert report.score == pytest.approx(np.mean(scores), rel=1e-5)


@pytest.mark.parametrize("goal", [30, 40, 50])
def test_a_goal_that_is_asked_for_also_widens_weights(goal):
    quantized = tosaspv.quantize(GRAPH, SAMPLES, PLAIN, goal=goal)
    assert goal <= snr(quantized, GRAPH, SAMPLES[7::8]) and not quantized.report.warning


def test_a_missed_goal_is_told(caplog):
    report = tosaspv.quantize(GRAPH, SAMPLES, PLAIN, goal=140).report
    assert not report.meets_goal and "goal of 140 dB is missed" in caplog.text
    assert "MISSED" in str(report)


@pytest.mark.parametrize("budget", [1, 1.25, 2.6])
def test_the_budget_bounds_the_multiply_adds_that_the_report_gives(budget):
    quantized = tosaspv.quantize(GRAPH, SAMPLES, PLAIN, goal=99, budget=budget)
    cost = summarize(quantized).multiply_adds / summarize(GRAPH).multiply_adds
    assert budget - 0.5 < cost == quantized.report.cost <= budget
    assert f"the budget of {budget}" in quantized.report.warning


def test_ordinary_rows_keep_16_bit_weights_beside_an_outlier():
    """Their activations lie wholly in the low byte, which both halves of the weights multiply."""
    numbers = np.random.default_rng(0).integers(-100, 100, (8, 1, 4, 16)).astype(np.float32)
    numbers[:, 0, 0, 0] = 32000  # So every whole number is exact in 16 bits.
    graph = graph_of(lambda x: ops.slice(dense(x, 0), (0, 1, 0), (1, 3, 16)), (1, 4, 16))
    assert snr(tosaspv.quantize(graph, numbers, PLAIN, precise="*"), graph, numbers) > 65


def test_logits_have_their_agreement_and_their_saturation():
    graph = graph_of(lambda x: ops.reshape(dense(x, 0), (1, 16)), (1, 1, 16))
    tests = drawn(graph, 30, seed=1) + drawn(graph, 10, seed=2, low=-30, high=30)
    options = {"test_samples": tests, "interface": {"out": ("int8", 0.1, 0)}, "goal": 0}
    quantized = tosaspv.quantize(graph, drawn(graph, 16), PLAIN, **options)
    (error,), expected = quantized.report.outputs, results(graph, tests)
    assert error.top1 == np.mean(results(quantized, tests).argmax(2) == expected.argmax(2)) < 1
    assert error.saturated == 0.25
    assert "top-1" in str(error) and "saturates in 25%" in str(error)


def test_blas_has_one_thread_meanwhile():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def samples():
        assert threads() <= {1}
        yield from SAMPLES[:2]

    with threadpool_limits(2, "blas"):
        before = threads()
        tosaspv.quantize(GRAPH, samples())
        assert threads() == before


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"budget": 0.5}, "1 or more"),
        ({"budget": 1.2, "precise": "matmul_1"}, "take 1.75 times"),
        ({"metric": "snr"}, "must be a function"),
        ({"metric": lambda *_: None}, "must return one number"),
    ],
)
def test_refusals(options, complaint):
    with pytest.raises(tosaspv.InputError, match=complaint):
        tosaspv.quantize(GRAPH, SAMPLES, **options)
