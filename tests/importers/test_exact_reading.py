"""Each way into a graph keeps quotients exact: constants, doubles, other sizes and modules."""

import numpy as np
import pytest
from onnx import TensorProto
from support import onnx_models, tflite_models

import tosaspv

WHOLE = np.arange(1, 257, dtype=np.float32)


def result_of(graph, *arrays):
    [result] = tosaspv.Session(graph, "numpy").run(list(arrays)).values()
    return result


def test_a_mean_of_constants_that_is_evaluated_while_reading():
    m = onnx_models.Model()
    means = m.ReduceMean(np.tile(WHOLE[:64], (41, 1)), [0], keepdims=0)
    m.assert_agrees(m.Add(m.input(WHOLE[:64]), m.Floor(means)))


def test_a_tflite_quotient_of_constants():
    m = tflite_models.Model()
    operands = m.constant(WHOLE * 41), m.constant(np.float32(41))
    whole = m.apply("FLOOR", [m.apply("DIV", operands, "float32", table="Div")], "float32")
    m.apply("SUB", [m.input(WHOLE), whole], "float32", table="Sub")
    assert not tflite_models.ours(m)[0].any()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_cast_to_int64_at_another_size_and_from_a_module(dtype, tmp_path):
    m, x = onnx_models.Model(), (WHOLE[:49] * 41).astype(dtype)
    root = m.Sqrt(m.Pow(m.Div(m.input(x, shape=["n"]), dtype(41)), m.input(np.array([2], dtype))))
    path = m.saved(tmp_path, m.Cast(root, to=TensorProto.INT64))
    tosaspv.save(tosaspv.load(path, {"n": 45}), tmp_path / "model.spv")
    for graph in (tosaspv.load(path), tosaspv.load(tmp_path / "model.spv")):
        np.testing.assert_array_equal(result_of(graph, x[:45], m.feeds["x1"]), WHOLE[:45])


def test_a_pytorch_module():
    torch = pytest.importorskip("torch")

    class Steps(torch.nn.Module):
        def forward(self, x):
            return torch.ceil(x / 7) + torch.sqrt(x * x).long() + x % 41

    x = torch.from_numpy(WHOLE[:14] * 287)
    found = result_of(tosaspv.from_torch(Steps(), x), x.numpy())
    np.testing.assert_array_equal(found, Steps()(x).numpy())
