"""The types, layout and normalization that a caller chooses for a quantized graph."""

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

MEAN, DEVIATION = np.float32([0.5, 0.4, 0.3]), np.float32([0.2, 0.25, 0.3])
PIXELS = np.random.default_rng(0).integers(0, 256, (12, 6, 8, 3), np.uint8)
CAMERA = {"x": ("uint8", 1 / 255, 0)}


def in_nchw(x):
    features = ops.conv2d(ops.transpose(x, (0, 2, 3, 1)), weights(4, 3, 3, 3), pad=(1, 1, 1, 1))
    return ops.transpose(features, (0, 3, 1, 2))


GRAPH = graph_of(in_nchw, (1, 3, 6, 8))


@pytest.mark.parametrize("target", [PLAIN, WITH_I16])
@pytest.mark.parametrize("options", [{"goal": 0}, {"precise": "*"}], ids=["8 bits", "16 bits"])
@pytest.mark.parametrize(
    ("given", "got"),
    [
        (("uint8", 1 / 40, 130), ("int8", 0.5, -3)),
        ((np.int8, 1 / 40, 0), " UINT8"),
        ("uint8", ("int16", 0.002, 0)),
        ("i16", ("uint8", 0.5, 128)),
    ],
)
def test_a_chosen_type_holds_whatever_the_precision(given, got, options, target):
    def build(x):
        return ops.matmul(x, ops.transpose(ops.matmul(x, weights(1, 8, 8) / 3), (0, 2, 1)))

    graph = graph_of(build, (1, 4, 8))
    samples, interface = drawn(graph, 16), {"x": given, "out": got}
    quantized = safely_quantized(graph, samples, target, interface=interface, **options)
    values = quantized.inputs[0], quantized.outputs["out"]
    for choice, record, value in zip(
        (given, got), quantized.interface.tensors, values, strict=True
    ):
        name = str(choice[0] if isinstance(choice, tuple) else choice).lower()
        assert (record.is_unsigned, value.dtype.bits) == ("uint" in name, 16 if "16" in name else 8)
        assert not isinstance(choice, tuple) or record.quantization == choice[1:]
    tested = [samples[7], samples[15]]
    assert quantized.report.outputs[0].snr == pytest.approx(snr(quantized, graph, tested), abs=0.01)
    assert quantized.report.outputs[0].snr > 25


@pytest.mark.parametrize(
    "samples", [PIXELS, PIXELS / 255, PIXELS.transpose(0, 3, 1, 2)], ids=["bytes", "floats", "NCHW"]
)
def test_a_cameras_bytes_go_in_as_they_are(samples, tmp_path):
    options = {"interface": CAMERA, "nhwc": True, "normalize": {"x": (MEAN, DEVIATION)}}
    quantized = tosaspv.quantize(GRAPH, samples, PLAIN, **options)
    assert ops.transpose not in {node.op for node in quantized.nodes}
    tosaspv.save(quantized, tmp_path / "q.vgf", validate=False)
    loaded = tosaspv.load(tmp_path / "q.vgf")
    found = tosaspv.Session(loaded, "numpy").run(PIXELS[:1])["out"]
    scale, zero_point = loaded.interface.outputs[0].quantization
    normal = ((PIXELS[:1] / np.float32(255) - MEAN) / DEVIATION).transpose(0, 3, 1, 2)
    expected = results(GRAPH, [normal])[0].transpose(0, 2, 3, 1)
    assert decibels((found - np.float64(zero_point)) * scale, expected) > 30


def test_samples_outside_the_chosen_range_are_told():
    report = tosaspv.quantize(GRAPH, drawn(GRAPH, 8), interface=CAMERA).report
    assert "its interface holds 0 to 1" in report.warning


def test_both_ends_of_a_state_take_the_choice_for_one():
    x, y = (ops.input(name, (1, 8), "f32") for name in "xy")
    new = ops.tanh(ops.add(x, y))
    graph = tosaspv.Graph([x, y], {"out": ops.negate(new), "next": new})
    graph = graph.with_state({"next": "y"}, {"y": np.full((1, 8), 0.5, np.float32)})
    samples = [[x] for x, _ in drawn(graph, 8)]
    quantized = tosaspv.quantize(graph, samples, interface={"next": ("uint8", 1 / 120, 128)})
    assert quantized.interface.inputs[1].quantization == (1 / 120, 128)
    assert snr(quantized, graph, samples) > 30


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"interface": {"y": "uint8"}}, "no float input or output 'y'"),
        ({"interface": {"x": "int4"}}, "uint8, int8 or int16"),
        ({"interface": {"x": ("uint8", 0.1)}}, "a scale and a zero point"),
        ({"interface": {"x": ("uint8", 0, 0)}}, "positive scale"),
        ({"interface": {"x": ("uint8", 1, -1)}}, "from 0 to 255"),
        ({"interface": {"x": ("int16", 1, 5)}}, "zero point of 0"),
        ({"interface": CAMERA, "to": "f16"}, "not for f16"),
        ({"nhwc": ["y"]}, "not an input or output of rank 4"),
        ({"normalize": {"x": (0, 0)}}, "positive deviation"),
        ({"normalize": {"x": ([1, 2], 1)}}, "has 2 channels"),
    ],
)
def test_refusals(options, complaint):
    with pytest.raises(tosaspv.InputError, match=complaint):
        tosaspv.quantize(GRAPH, drawn(GRAPH, 2), **options)
