"""What real networks do that defeats plain 8-bit rounding."""

import numpy as np
import pytest
from support.quantizing import (
    PLAIN,
    WITH_I16,
    decibels,
    drawn,
    graph_of,
    results,
    safely_quantized,
    snr,
    weights,
)

import tosaspv
from tosaspv import ops
from tosaspv.decompose.nn import activations, normalization
from tosaspv.passes.quantize import sensitivity

SCORES = (2, 8, 8)
MASKS = [-1e4, -1e6, -1e9, float(np.finfo(np.float32).min), -np.inf]


def attention(x, penalty):
    scores = ops.mul(ops.matmul(x, ops.transpose(x, (0, 2, 1))), 0.1)
    return ops.matmul(activations.softmax(penalty(scores), -1), x)


def kept(length):
    return (np.arange(8) < length).reshape(1, 1, 8)


def masked_samples(graph, lengths, mask_of):
    return [[x, mask_of(kept(n))] for (x, _), n in zip(drawn(graph, 99), lengths, strict=False)]


@pytest.mark.parametrize("calibrated", [[8] * 6, [8, 3, 5] * 2], ids=["unseen", "seen"])
@pytest.mark.parametrize("mask", [MASKS[0], *MASKS[-2:]])
@pytest.mark.parametrize("form", ["product", "select", "input"])
def test_a_mask_works_even_if_no_sample_had_one(form, mask, calibrated):
    def penalized(scores, given):
        if form == "product":
            return ops.add(scores, ops.mul(ops.sub(1.0, given), max(mask, -3e38)))
        if form == "select":
            return ops.select(ops.equal(given, 0.0), mask, scores)
        return ops.add(scores, given)

    def mask_of(is_kept):
        return np.where(is_kept, *((0, mask) if form == "input" else (1, 0))).astype(np.float32)

    graph = graph_of(lambda x, y: attention(x, lambda s: penalized(s, y)), SCORES, (1, 1, 8))
    quantized = safely_quantized(graph, masked_samples(graph, calibrated, mask_of), goal=0)
    assert snr(quantized, graph, masked_samples(graph, [2, 4, 8, 6], mask_of)) > 25


@pytest.mark.parametrize("mask", MASKS[1:])
def test_a_mask_before_a_maximum(mask):
    graph = graph_of(lambda x: ops.reduce_max(ops.select(kept(5), x, mask), 2), SCORES)
    samples = drawn(graph, 12)
    assert snr(safely_quantized(graph, samples), graph, samples) > 35


@pytest.mark.parametrize("factor", [1e-4, 1, 1e4])
def test_a_normalization_serves_rows_of_very_different_sizes(factor):
    sizes = np.array([1, 1000, 3, 0], np.float32).reshape(1, 4, 1) * factor
    graph = graph_of(
        lambda x: normalization.layer_norm(ops.mul(x, sizes), [-1], None, None, 1e-12), (1, 4, 384)
    )
    samples = drawn(graph, 8)
    assert snr(safely_quantized(graph, samples, goal=0), graph, samples) > 35


def test_a_long_softmax_keeps_its_small_shares():
    graph = graph_of(lambda x: ops.log(activations.softmax(x, -1)), (2, 3000))
    samples = drawn(graph, 4, low=-2, high=2)
    assert snr(safely_quantized(graph, samples), graph, samples) > 35


@pytest.mark.parametrize("guard", [lambda p: p, lambda p: ops.select(ops.equal(p, p), p, 0.0)])
def test_attention_that_is_spread_thinly_beside_one_that_is_not(guard):
    sharpness = np.array([0.3, 0.3, 0.3, 30], np.float32).reshape(1, 4, 1)
    values = weights(1, 2000, 8) + 3

    def build(x):
        return ops.matmul(guard(activations.softmax(ops.mul(x, sharpness), -1)), values)

    graph = graph_of(build, (1, 4, 2000))
    samples = drawn(graph, 4)
    quantized = safely_quantized(graph, samples, goal=0)
    assert snr(quantized, graph, samples) > 30
    assert ops.select not in {node.op for node in quantized.nodes}


def test_dividing_by_a_square_root_takes_one_power():
    graph = graph_of(lambda x: ops.reciprocal(ops.reciprocal(ops.rsqrt(x))), (1, 8))
    quantized = tosaspv.quantize(graph, drawn(graph, 4, low=1), WITH_I16)
    assert [node.op for node in quantized.nodes].count(ops.table) == 2


def dense(x, outputs=16, seed=0):
    return ops.conv2d(x, weights(outputs, 1, 1, x.shape[-1], seed=seed), weights(outputs))


@pytest.mark.parametrize("spoiled", [[0], [5, 20], [40]])
def test_outliers_among_the_samples_cost_little(spoiled):
    graph = graph_of(lambda x: dense(activations.relu(dense(x))), (1, 4, 4, 16))
    samples, tests = drawn(graph, 48), drawn(graph, 8, seed=1)
    clean = snr(tosaspv.quantize(graph, samples, PLAIN), graph, tests)
    for number in spoiled:
        samples[number][0][0, 1, 2, 3] = 1e6
    quantized = tosaspv.quantize(graph, samples, PLAIN)
    assert snr(quantized, graph, tests) > clean - 1 > 30
    assert f"clipped {len(spoiled)} sample" in str(quantized.report)


def test_a_loud_channel_does_not_drown_the_others():
    gains = np.where(np.arange(16) == 3, 60, 1).astype(np.float32)

    def build(x):
        loud = ops.conv2d(x, weights(16, 1, 1, 16) * gains.reshape(-1, 1, 1, 1))
        return ops.conv2d(activations.relu(loud), weights(16, 1, 1, 16, seed=1) / gains)

    graph = graph_of(build, (1, 4, 4, 16))
    quantized = safely_quantized(graph, drawn(graph, 32), goal=0)
    assert snr(quantized, graph, drawn(graph, 8, seed=1)) > 30


def test_16_bit_activations_spare_the_small_weights_of_a_loud_channel():
    gains = np.where(np.arange(16) == 3, 500, 1).astype(np.float32).reshape(1, 1, 1, 16)
    kernel = weights(16, 1, 1, 16) / gains
    graph = graph_of(lambda x: ops.conv2d(ops.mul(ops.sin(x), gains), kernel), (1, 4, 4, 16))
    for target in (PLAIN, WITH_I16):
        quantized = safely_quantized(graph, drawn(graph, 16), target, goal=99)
        assert snr(quantized, graph, drawn(graph, 4, seed=1)) > 35


def test_each_output_channel_has_its_own_scale():
    gains = np.logspace(-3, 3, 8, dtype=np.float32)
    kernel = weights(8, 1, 1, 16) * gains.reshape(-1, 1, 1, 1)
    graph = graph_of(lambda x: ops.conv2d(x, kernel), (1, 4, 4, 16))
    quantized = tosaspv.quantize(graph, drawn(graph, 8), PLAIN, goal=0)
    (rounded,) = (node.inputs[1].known for node in quantized.nodes if node.op is ops.conv2d)
    assert rounded.dtype == np.int8 and np.all(np.abs(rounded).max((1, 2, 3)) == 127)


def with_a_fragile_layer():
    """The operand of the second product has one row 300 times as large as the others."""
    sizes = np.where(np.arange(16) == 0, 300, 1).astype(np.float32).reshape(1, 4, 4, 1)

    def build(x):
        return dense(ops.mul(dense(ops.mul(dense(x), sizes), seed=1), 1 / sizes), seed=2)

    return graph_of(build, (1, 4, 4, 16))


def test_a_poor_result_is_warned_of_and_its_layer_named(caplog):
    graph = with_a_fragile_layer()
    report = tosaspv.quantize(graph, drawn(graph, 16), PLAIN, goal=0).report
    assert report.layers[0].name == "conv2d_2" and report.layers[0].share > 0.9
    assert "poor for output 'out'" in caplog.text and "'conv2d_2'" in caplog.text


@pytest.mark.parametrize("target", [PLAIN, WITH_I16])
@pytest.mark.parametrize("options", [{}, {"precise": ["conv2d_2"], "goal": 0}])
def test_only_the_layer_that_needs_them_gets_16_bits(target, options, caplog):
    graph = with_a_fragile_layer()
    quantized = safely_quantized(graph, drawn(graph, 16), target, **options)
    assert [layer.name for layer in quantized.report.layers if layer.bits == 16] == ["conv2d_2"]
    assert snr(quantized, graph, drawn(graph, 4, seed=1)) > 28
    assert not caplog.text


def test_an_offset_does_not_hide_the_error_of_logits(caplog):
    offsets = np.array([-300, -2000], np.float32).reshape(1, 2, 1)
    graph = graph_of(lambda x: ops.add(ops.matmul(x, weights(1, 4, 64) / 2), offsets), (1, 2, 4))
    (error,) = tosaspv.quantize(graph, drawn(graph, 16), PLAIN, goal=-9).report.outputs
    assert error.snr > 45 and error.snr_without_mean < 5 and "without its mean" in caplog.text
    (error,) = tosaspv.quantize(graph, drawn(graph, 16), PLAIN).report.outputs
    assert error.snr_without_mean > 25


def test_a_fragile_layer_is_found_among_more_than_can_be_tried(monkeypatch):
    monkeypatch.setattr(sensitivity, "_WORK_OF_ALL_TRIALS", 0)
    monkeypatch.setattr(sensitivity, "_FEWEST_TRIALS", 3)
    sizes = np.where(np.arange(16) == 3, 300, 1).astype(np.float32).reshape(1, 4, 4, 1)

    def build(x):
        narrowed = ops.tanh(ops.mul(dense(x), 0.1))
        return dense(ops.mul(dense(ops.mul(narrowed, sizes), seed=1), 1 / sizes), seed=2)

    graph = graph_of(build, (1, 4, 4, 16))
    report = tosaspv.quantize(graph, drawn(graph, 8), PLAIN).report
    assert [layer.name for layer in report.layers if layer.bits == 16] == ["conv2d_2"]
    assert all(layer.share for layer in report.layers)


def test_the_report_is_of_samples_that_were_not_calibrated_on():
    graph = graph_of(dense, (1, 4, 4, 16))
    samples = drawn(graph, 16)
    samples[7], samples[15] = drawn(graph, 2, low=-6, high=6)
    quantized = tosaspv.quantize(graph, samples, PLAIN)
    held_back, (error,) = [samples[7], samples[15]], quantized.report.outputs
    assert (quantized.report.calibrated, quantized.report.tested) == (14, 2)
    assert quantized.interface.inputs[0].quantization.scale < 7 / 255
    found, expected = results(quantized, held_back), results(graph, held_back)
    assert error.snr == pytest.approx(decibels(found, expected), abs=0.01)
    assert error.largest_error == pytest.approx(np.abs(found - expected).max(), rel=1e-3)
    assert error.cosine == pytest.approx(
        np.vdot(found, expected) / np.linalg.norm(found) / np.linalg.norm(expected)
    )


def test_a_kernels_errors_cancel_on_smooth_pictures():
    """Rounding each of 49 taps alone leaves an error in their sum of two steps."""
    kernel = weights(16, 7, 7, 3)
    graph = graph_of(lambda x: ops.conv2d(x, kernel), (1, 8, 8, 3))
    quantized = tosaspv.quantize(graph, drawn(graph, 8), PLAIN, goal=0)
    (rounded,) = (node.inputs[1].known for node in quantized.nodes if node.op is ops.conv2d)
    steps = kernel / np.abs(kernel).max((1, 2, 3), keepdims=True) * 127
    assert np.abs(rounded - steps).max() < 1 and np.abs((rounded - steps).sum((1, 2))).max() < 0.501
