"""A model gives the same results after `onnx` or ONNX Runtime has saved it again."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.quantization import quantize_dynamic
from support.onnx_cases import CASES, Drawing
from support.onnx_contributed_cases import CONTRIBUTED
from support.onnx_models import assert_close, runtime_results

import tosaspv

LEVELS = onnxruntime.GraphOptimizationLevel


def optimized(model, outputs, folder, level=LEVELS.ORT_ENABLE_EXTENDED):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = level, 4
    options.intra_op_num_threads = 1
    options.optimized_model_filepath = str(folder / "again.onnx")
    onnxruntime.InferenceSession(model.proto(outputs).SerializeToString(), options)
    return folder / "again.onnx"


def assert_agrees(path, feeds, steps=0):
    found = tosaspv.Session(tosaspv.load(path), "numpy").run(feeds).values()
    for pair in zip(found, runtime_results(onnx.load(path), feeds), strict=True):
        assert_close(*pair, steps)


def dense(m):
    return m.Add(m.MatMul(m.x([1, 8]), m.data([8, 1024])), m.data([1024]))


def test_external_data_that_was_taken_back_in(tmp_path):
    model = Drawing(0)
    path = model.saved(tmp_path, dense(model), save_as_external_data=True)
    onnx.save(onnx.load(path), tmp_path / "whole.onnx")
    assert_agrees(tmp_path / "whole.onnx", model.feeds)


def test_dynamically_quantized(tmp_path):
    model = Drawing(0)
    quantize_dynamic(model.saved(tmp_path, dense(model)), tmp_path / "q.onnx", reduce_range=True)
    assert_agrees(tmp_path / "q.onnx", model.feeds)


@pytest.mark.parametrize("build", [*CASES.values(), *CONTRIBUTED.values()])
def test_optimized_with_defaults_written_out(tmp_path, build):
    model = Drawing(0)
    model.since(17)
    path = optimized(model, build(model), tmp_path)
    assert_agrees(path, model.feeds, steps=int("quantized" in build.__name__))


@pytest.mark.parametrize(
    "activation",
    [
        "Relu",
        "Sigmoid",
        "Tanh",
        "Softplus",
        "Softsign",
        "Elu",
        "Selu",
        "LeakyRelu",
        "HardSigmoid",
        "ThresholdedRelu",
        "HardSwish",
    ],
)
def test_fused_activations(tmp_path, activation):
    m = Drawing(0)
    m.opset = 17
    sums = (
        m.Gemm(m.x([2, 4]), m.data([4, 3]), m.data([3])),
        m.Conv(m.x([1, 2, 3, 3]), m.data([2, 2, 2, 2])),
    )
    assert_agrees(optimized(m, [m.node(activation, each) for each in sums], tmp_path), m.feeds)


def test_quantized_with_channels_last(tmp_path):
    m = Drawing(0)
    m.opset, zero = 17, np.uint8(128)
    filters = m.weights([4, 3, 3, 3]), 0.002, np.int8(0)
    y = m.QLinearConv(m.x([1, 3, 8, 8], np.uint8), 0.02, zero, *filters, 0.05, zero)
    path = optimized(m, m.MaxPool(y, kernel_shape=[2, 2]), tmp_path, LEVELS.ORT_ENABLE_ALL)
    assert_agrees(path, m.feeds, steps=1)


def test_a_layout_for_one_processor_is_refused_with_the_way_out():
    model = Drawing(0)
    y = model.node("ReorderInput", model.x([1, 16, 2, 2]), domain="com.microsoft.nchwc")
    with pytest.raises(tosaspv.UnsupportedError, match="ORT_ENABLE_EXTENDED"):
        model.graph(y)
