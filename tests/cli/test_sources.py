"""`compare --against source`, with faults planted in the readers."""

import sys
from pathlib import Path

import numpy as np
import pytest
from support import onnx_models, tflite_models
from support.commands import command, succeeding

from tosaspv import ops
from tosaspv.inspect.sources import comparison

pytestmark = pytest.mark.usefixtures("samples")

X = np.random.default_rng(0).standard_normal((2, 5), np.float32)


def compare(model, *options, backend="numpy"):
    return command("compare", model, "--against", "source", "--backend", backend, *options)


@pytest.fixture
def onnx_file(samples):
    model = onnx_models.Model()
    x = model.input(X, "x", ["batch", 5])
    product = model.MatMul(x, np.tile(X.T, 200), name="dense")
    flat = model.Reshape(model.Relu(product), model.Shape(product))
    last = model.Exp(model.Tanh(flat, name="squash", outputs=["bent"]), outputs=["y"])
    np.save("x", X)
    return model.saved(Path(), last, save_as_external_data=True)


@pytest.fixture
def wrong_tanh(monkeypatch):
    monkeypatch.setattr(ops.tanh, "evaluate", lambda _, arrays: [np.tanh(arrays[0]) * 1.1])


def test_onnx_agrees_on_a_device(onnx_file):
    outcome = compare(onnx_file, "-i", "x.npy", backend="compute")
    assert outcome.status == 0
    assert "against ONNX Runtime: the outputs agree\n  y  largest error" in outcome.out
    assert "cosine 1.000000, signal-to-noise" in outcome.out


@pytest.mark.parametrize("bytes_at_once", [1, 2**20])
def test_the_first_wrong_layer_is_named(onnx_file, wrong_tanh, monkeypatch, bytes_at_once):
    monkeypatch.setattr(comparison, "_BYTES_AT_ONCE", bytes_at_once)
    outcome = compare(onnx_file, "-i", "x.npy", "--save", "case")
    assert outcome.status == 1
    assert "first to diverge: bent, tensor 4 of 5\n" in outcome.out
    assert "model.onnx: node 4 (Tanh): layer 'squash'" in outcome.out
    assert "signal-to-noise 20.0 dB" in outcome.out  # A tenth of the signal.

    again = command("run", "case/model.spv", "-i", "case", "--backend=numpy", "--check")
    assert "agrees with numpy" in again.out and "DIFFERS from case/expected_N.npy" in again.out
    assert compare(onnx_file, "-i", "x.npy", "--tolerance", "0.2").status == 0


def test_a_cut_is_compared_with_the_same_part(onnx_file, wrong_tanh):
    assert compare(onnx_file, "--cut-output", "relu1_0").status == 0
    assert compare(onnx_file, "--cut-input", "bent", "--input-shape", "3x400").status == 0


def test_what_the_framework_refuses_is_one_line():
    model = onnx_models.Model()
    path = model.saved(Path(), model.Cosh(model.input(np.float64([1]))))
    assert "ONNX Runtime cannot run it" in compare(path).error


def test_other_formats_have_no_source():
    assert "only an ONNX or a TFLite model" in compare("model.tosa").error


def test_a_missing_framework_is_named(onnx_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "pip install onnxruntime" in compare(onnx_file).error


def test_integers_are_litert_s_and_are_measured_as_reals():
    model, kind = tflite_models.Model(), tflite_models.Kind("uint8", 0.05, 120)
    x = model.input(np.zeros((2, 5), np.uint8), kind)
    model.apply("ADD", [x, x], tflite_models.Kind("uint8", 0.07, 3), table="Add")
    printed = succeeding("compare", model.saved(Path()), "--against=source", "--backend=numpy").out
    assert "against LiteRT: the outputs agree" in printed
    assert "largest error 0, cosine 1.000000, signal-to-noise inf dB" in printed


def test_the_first_wrong_layer_of_a_signature_is_named(wrong_tanh):
    model = tflite_models.Model()
    model.apply("ABS", [model.input(X)], "float32")
    model.sign("first", ["a"], ["b"])
    other = tflite_models.Model(model)
    bent = other.apply("TANH", [other.apply("NEG", [other.input(X)], "float32")], "float32")
    other.apply("EXP", [bent], "float32")
    other.sign("second", ["c"], ["d"])
    np.savez("named", c=X)
    outcome = compare(model.saved(Path()), "--signature", "second", "-i", "named.npz")
    assert "first to diverge: t2, tensor 2 of 3\n  model.tflite: " in outcome.out
    assert "operator 1 (TANH)" in outcome.out
