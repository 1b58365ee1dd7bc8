"""Samples that leave something out: a mask that is never set, or any range at all."""

import numpy as np
import pytest
from support.quantizing import PLAIN, drawn, graph_of, safely_quantized, snr, weights

import tosaspv
from tosaspv import ops
from tosaspv.decompose.nn import activations

PENALTIES = {
    "log": ops.log,
    "log of a sum": lambda mask: ops.log(ops.add(mask, 1e-20)),
    "log of a square": lambda mask: ops.log(ops.mul(mask, mask)),
    "reciprocal": lambda mask: ops.sub(1.0, ops.reciprocal(mask)),
    "product": lambda mask: ops.mul(ops.sub(mask, 1.0), 1e9),
}


def masked_attention(penalty, dtype, is_inverted=False):
    x, given = ops.input("x", (2, 8, 8), "f32"), ops.input("mask", (1, 1, 8), dtype)
    mask = ops.select(given, np.ones((1, 1, 1), "f"), 0.0) if dtype == "bool" else given
    mask = ops.cast(mask, "f32") if dtype == "i32" else mask
    scores = ops.mul(ops.matmul(x, ops.transpose(x, (0, 2, 1))), 0.1)
    scores = ops.add(scores, penalty(ops.sub(1.0, mask) if is_inverted else mask))
    return tosaspv.Graph([x, given], {"out": ops.matmul(activations.softmax(scores, -1), x)})


def with_lengths(graph, lengths, is_inverted=False):
    dtype = graph.inputs[1].dtype.numpy
    masks = [((np.arange(8) < n) != is_inverted).reshape(1, 1, 8).astype(dtype) for n in lengths]
    return [[x, mask] for (x, _), mask in zip(drawn(graph, len(masks)), masks, strict=True)]


@pytest.mark.parametrize(
    ("form", "dtype", "is_inverted"),
    [(form, "i32", False) for form in PENALTIES]
    + [("log", "f32", False), ("log", "f32", True), ("log", "bool", True)],
)
@pytest.mark.parametrize("lengths", [[8] * 6, [8, 3, 5] * 2], ids=["unseen", "seen"])
def test_a_computed_mask_works(form, dtype, is_inverted, lengths):
    graph = masked_attention(PENALTIES[form], dtype, is_inverted)
    quantized = safely_quantized(graph, with_lengths(graph, lengths, is_inverted), goal=0)
    assert snr(quantized, graph, with_lengths(graph, [1, 3, 8, 6], is_inverted)) > 25
    assert not quantized.report.warning


def test_a_mask_that_does_not_work_is_told(monkeypatch):
    monkeypatch.setattr("tosaspv.passes.quantize.masks.infinite", lambda *_: set())
    graph = masked_attention(ops.log, "i32")
    report = tosaspv.quantize(graph, with_lengths(graph, [8] * 6), PLAIN).report
    assert report.outputs[0].snr > 25 and "no sample has the mask 'mask' set" in report.warning


def dense(x):
    return ops.matmul(x, weights(1, 8, 8))


@pytest.mark.parametrize("to", ["int8", "f16"])
@pytest.mark.parametrize("number", [0, 1, 0.5])
def test_samples_of_one_number_are_refused(number, to):
    with pytest.raises(tosaspv.InputError, match=f"no range.*'x' is {number} throughout"):
        tosaspv.quantize(graph_of(dense, (1, 2, 8)), np.full((16, 2, 8), number, "f"), to=to)


def test_an_input_that_never_varied_is_told():
    graph = graph_of(lambda x, y: ops.add(dense(x), dense(y)), (1, 2, 8), (1, 2, 8))
    samples = [[x, 0 * y] for x, y in drawn(graph, 8)]
    assert "'y' is 0 throughout" in tosaspv.quantize(graph, samples).report.warning


def test_a_layer_that_only_zeros_reached_is_told():
    graph = graph_of(lambda x: ops.add(dense(activations.relu(x)), x), (1, 2, 8))
    report = tosaspv.quantize(graph, drawn(graph, 8, high=-1)).report
    assert "only zeros reached matmul_1" in report.warning


def test_copies_of_one_sample_test_nothing():
    graph = graph_of(dense, (1, 2, 8))
    assert "one distinct sample" in tosaspv.quantize(graph, drawn(graph, 1) * 16).report.warning
