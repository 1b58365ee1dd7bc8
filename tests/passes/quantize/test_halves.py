"""Conversion to f16."""

import numpy as np
import pytest
from support.quantizing import drawn, graph_of, results, snr, types_in, weights

import tosaspv
from tosaspv import DType, ops
from tosaspv.decompose.nn import activations, normalization

ROWS = (1, 4, 32)


def halved(graph, samples, **options):
    return tosaspv.quantize(graph, samples, to="f16", **options)


def in_f32(graph):
    return {node.op for node in graph.nodes if node.inputs[0].dtype is DType.FP32} - {ops.cast}


def test_all_becomes_f16_but_the_interface():
    graph = graph_of(lambda x: ops.tanh(ops.matmul(x, weights(1, 32, 8) / 8)), ROWS)
    samples = drawn(graph, 8)
    converted = halved(graph, samples)
    assert not in_f32(converted)
    assert {value.dtype for value in converted.constants} == {DType.FP16}
    assert converted.inputs[0].dtype is converted.outputs["out"].dtype is DType.FP32
    assert 55 < snr(converted, graph, samples) < 90
    assert converted.report.outputs[0].snr == pytest.approx(
        snr(converted, graph, samples[7:]), 0.02
    )


@pytest.mark.parametrize("size", [1e-5, 300, 1e6])
def test_what_would_overflow_or_vanish_stays_in_f32(size):
    def build(x):
        return ops.tanh(normalization.layer_norm(ops.mul(x, size), [-1], None, None, 1e-12))

    graph = graph_of(build, ROWS)
    samples = drawn(graph, 8)
    converted = halved(graph, samples)
    assert ops.reduce_sum in in_f32(converted) and ops.tanh not in in_f32(converted)
    assert snr(converted, graph, samples) > 50
    assert "f32 in " in str(converted.report)


def test_an_epsilon_still_guards_a_row_of_zeros():
    graph = graph_of(lambda x: normalization.layer_norm(x, [-1], None, None, 1e-12), ROWS)
    converted = halved(graph, drawn(graph, 4))
    assert not results(converted, [[np.zeros(ROWS, np.float32)]]).any()


@pytest.mark.parametrize("mask", [-1e9, float(np.finfo(np.float32).min)])
def test_a_mask_that_no_sample_had_gives_no_nan(mask):
    def build(x, kept):
        return activations.softmax(ops.add(x, ops.mul(ops.sub(1.0, kept), mask)), -1)

    graph = graph_of(build, ROWS, ROWS)
    converted = halved(graph, [[x, np.ones(ROWS, np.float32)] for x, _ in drawn(graph, 4)])
    tests = [[x, (y > 0).astype(np.float32)] for x, y in drawn(graph, 2)]
    tests[0][1][0, 0] = 0
    assert snr(converted, graph, tests) > 50


def test_a_named_layer_stays_in_f32():
    graph = graph_of(lambda x: ops.exp(ops.tanh(x)), ROWS)
    assert in_f32(halved(graph, drawn(graph, 2), precise="exp_1")) == {ops.exp}


def test_a_fourier_transform_stays_in_f32():
    graph = graph_of(lambda x: ops.sin(ops.rfft2d(x)[0]), ROWS)
    converted = halved(graph, drawn(graph, 2))
    assert in_f32(converted) == {ops.rfft2d} and DType.FP16 in types_in(converted)


def test_windows_are_summed_in_f32():
    def build(x):
        return ops.avg_pool2d(ops.conv2d(x, weights(4, 3, 3, 8) / 8), kernel=(2, 2))

    graph = graph_of(build, (1, 6, 6, 8))
    converted = halved(graph, drawn(graph, 8))
    summing = [node for node in converted.nodes if "acc_type" in node.attributes]
    assert [(x.output.dtype, x.attributes["acc_type"]) for x in summing] == [
        (DType.FP16, DType.FP32)
    ] * 2
