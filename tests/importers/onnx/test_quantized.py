"""Quantized models become integer graphs, and agree with ONNX Runtime to within one step."""

import logging

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from support.commands import command
from support.onnx_models import (
    Model,
    assert_close,
    floats,
    graph_of,
    integers,
    operators_in,
    runtime_results,
)

import tosaspv
from tosaspv.ir import Quantization

SHAPE = (2, 4, 6, 5)


class Quantized(Model):
    def __init__(self, seed, dtype=np.uint8):
        super().__init__()
        self.rng, self.dtype = np.random.default_rng(seed), dtype

    def zero_point(self):
        return self.dtype(integers(self.rng, self.dtype) // 2 + np.iinfo(self.dtype).max // 4)

    def x(self, *shape):
        given = self.input(integers(self.rng, self.dtype, *(shape or SHAPE)))
        return self.DequantizeLinear(given, self.rng.uniform(0.01, 0.03), self.zero_point())

    def weight(self, *shape, axis=None, has_zero_points=False):
        each = () if axis is None else (shape[axis],)
        scale = np.float32(self.rng.uniform(0.001, 0.004, each))
        zero_point = np.int8(self.rng.integers(-9, 9, each) * has_zero_points)
        data = integers(self.rng, np.int8, *shape)
        return self.DequantizeLinear(data, scale, zero_point, axis=axis)

    def y(self, reals):
        return self.QuantizeLinear(reals, self.rng.uniform(0.02, 0.04), self.zero_point())


PATTERNS = {
    "conv": lambda m: m.Conv(m.x(), m.weight(3, 4, 3, 3), pads=[1, 0, 1, 2]),
    "conv_per_channel_relu6": lambda m: m.Clip(
        m.Conv(m.x(), m.weight(3, 4, 3, 3, axis=0), floats(m.rng, 3)), 0.0, 1.5
    ),
    "conv_with_zero_points": lambda m: m.Relu(
        m.Conv(m.x(), m.weight(4, 2, 2, 2, axis=0, has_zero_points=True), group=2, pads=[1] * 4)
    ),
    "depthwise": lambda m: m.Conv(m.x(), m.weight(8, 1, 3, 3, axis=0), group=4, strides=[2, 2]),
    "conv_1d": lambda m: m.Conv(m.x(1, 4, 9), m.weight(3, 4, 3, axis=0), dilations=[2]),
    "conv_transpose": lambda m: m.ConvTranspose(m.x(), m.weight(4, 3, 2, 2, axis=1), group=2),
    "gemm": lambda m: m.Gemm(m.x(3, 8), m.weight(5, 8, axis=0), floats(m.rng, 5), transB=1),
    "matmul_add": lambda m: m.Add(
        m.MatMul(m.x(), m.weight(5, 7, axis=1, has_zero_points=True)), floats(m.rng, 7)
    ),
    "scores": lambda m: m.Div(m.MatMul(m.x(), m.Transpose(m.x(), perm=[0, 1, 3, 2])), 2.0),
    "add_relu": lambda m: m.Relu(m.Add(m.x(), m.x(4, 1, 1))),
    "add_weight": lambda m: m.Add(m.weight(5), m.x()),
    "sub": lambda m: m.Sub(m.x(), m.x()),
    "mul": lambda m: m.Mul(m.x(), m.x(5)),
    "concat": lambda m: m.Concat(m.x(), m.x(), axis=1),
    "average": lambda m: m.AveragePool(m.x(), kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2]),
    "global_average": lambda m: m.GlobalAveragePool(m.x()),
    "mean": lambda m: m.ReduceMean(m.x(), [-1], keepdims=0),
}
EXACT_PATTERNS = {
    "requantize": lambda m: m.x(),
    "max_pool": lambda m: m.Flatten(m.MaxPool(m.Relu(m.x()), kernel_shape=[2, 2])),
    "pad": lambda m: m.Pad(m.x(), [0, 0, 1, 2] * 2),
    "nearest": lambda m: m.Resize(m.x(), None, np.float32([1, 1, 2, 2])),
    "embedding": lambda m: m.Gather(m.weight(9, 4), m.input(np.int64([3, 8]))),
    "swish": lambda m: m.Mul(x := m.x(), m.Sigmoid(x)),
    "chain": lambda m: m.HardSwish(m.Add(m.LeakyRelu(m.x()), 0.3)),
}


def assert_has_no_floats(graph):
    assert [node for node in graph.nodes if node.output.dtype.is_float] == []


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("name", PATTERNS | EXACT_PATTERNS)
def test_work_between_quantizers_stays_with_integers(name, dtype):
    for seed in range(3):
        model = Quantized(seed, dtype)
        y = model.y((PATTERNS | EXACT_PATTERNS)[name](model))
        graph = model.assert_agrees(y, steps=int(name in PATTERNS))
        assert_has_no_floats(graph)


@pytest.mark.parametrize("name", PATTERNS | EXACT_PATTERNS)
def test_a_result_that_is_not_quantized_again_is_not_rounded(name):
    model = Quantized(0)
    model.assert_agrees((PATTERNS | EXACT_PATTERNS)[name](model))


@pytest.mark.parametrize("name", ["conv", "add_relu", "concat", "mean", "swish"])
def test_sixteen_bits(name):
    model = Quantized(0, np.uint16)
    reals = (PATTERNS | EXACT_PATTERNS)[name](model)
    model.assert_agrees(model.QuantizeLinear(reals, 0.05, np.uint16(30000)), steps=1)


def test_halves_round_to_even_where_scales_are_powers_of_two():
    model, rng = Model(), np.random.default_rng(0)
    a, b = (
        model.DequantizeLinear(model.input(integers(rng, np.int8, 20, 20)), s) for s in (0.5, 1.0)
    )
    weight = model.DequantizeLinear(rng.integers(-2, 2, (20, 9), np.int8), 0.25)
    reals = model.Add(a, b), model.MatMul(a, weight)
    graph = model.assert_agrees([model.QuantizeLinear(each, 2.0, np.int8(3)) for each in reals])
    assert_has_no_floats(graph)


def test_qlinear_operators_are_a_product_and_a_rescale():
    model, rng, zero = Model(), np.random.default_rng(0), np.int8(0)
    x = model.input(integers(rng, np.int8, *SHAPE)), 0.02, np.int8(5)
    weight = (
        integers(rng, np.int8, 3, 4, 1, 1),
        np.float32([0.01, 0.02, 0.03]),
        np.zeros(3, np.int8),
    )
    y = model.QLinearConv(*x, *weight, 0.1, zero, np.int32([900, -70, 0]))
    z = model.QLinearMatMul(y, 0.1, zero, integers(rng, np.int8, 5, 2), 0.001, zero, 0.03, zero)
    graph = model.assert_agrees(z, "compute", steps=1)
    layouts = ("RESHAPE", "TRANSPOSE")
    arithmetic = [name for name in operators_in(graph) if name not in layouts]
    assert arithmetic == ["CONV2D", "RESCALE", "MATMUL", "RESCALE"]


def test_a_product_saturates():
    """The expected results in onnx 1.21's own tests wrap instead."""
    model, zero = Model(), np.int8(0)
    a, b = (model.input(np.int8([[-100]])), 1.0, zero), (np.int8([[100, -100]]), 1.0, zero)
    graph = model.assert_agrees(y := model.QLinearMatMul(*a, *b, 0.5, zero))
    assert tosaspv.Session(graph, "numpy").run(model.feeds)[y].tolist() == [[-128, 127]]


def test_the_interface_has_the_scales_and_the_callers_types(tmp_path):
    model = Model()
    x = model.Transpose(model.input(np.uint8([[0, 128, 255]])))
    y = model.QuantizeLinear(
        model.Neg(model.DequantizeLinear(x, 0.5, np.uint8(128))), 1.0, np.int8(2)
    )
    tosaspv.save(model.graph(model.Flatten(y, axis=0)), tmp_path / "model.spv")
    graph = tosaspv.load(tmp_path / "model.spv")
    (given,), (result,) = graph.interface
    assert (given.caller_dtype, given.quantization) == (np.uint8, Quantization(0.5, 128))
    assert (result.caller_dtype, result.quantization) == (None, Quantization(1.0, 2))
    (reals,) = (
        tosaspv.Session(graph, "numpy", real_values=True).run(np.float32([[-3, 0, 7]])).values()
    )
    assert reals.tolist() == [[3, 0, -7]]


def test_four_bit_weights_in_blocks():
    model, rng = Model(), np.random.default_rng(0)
    numbers = rng.integers(-8, 8, 64 * 160).tolist()
    model.initializers.append(onnx.helper.make_tensor("w", TensorProto.INT4, (64, 160), numbers))
    weight = model.DequantizeLinear("w", np.abs(floats(rng, 4, 160)), axis=0, block_size=16)
    model.assert_agrees(model.MatMul(model.input(floats(rng, 3, 64)), weight))


def network(rng):
    model = Model(17)
    x = model.input(floats(rng, 1, 3, 12, 12), "x")
    a = model.Relu(model.Conv(x, floats(rng, 8, 3, 3, 3) / 4, floats(rng, 8), pads=[1] * 4))
    b = model.LeakyRelu(model.Conv(a, floats(rng, 8, 1, 3, 3) / 3, group=8, pads=[1] * 4))
    c = model.Concat(model.Add(a, b), model.Mul(a, model.Sigmoid(b)), axis=1)
    d = model.AveragePool(model.MaxPool(c, kernel_shape=[2, 2]), kernel_shape=[3, 3])
    e = model.Flatten(model.GlobalAveragePool(d))
    f = model.Gemm(e, floats(rng, 12, 16) / 4, floats(rng, 12), transB=1)
    proto = model.proto(model.MatMul(f, floats(rng, 12, 5) / 3))
    proto.graph.output[0].type.tensor_type.elem_type = TensorProto.FLOAT
    return proto, model.feeds


class Samples(quantization.CalibrationDataReader):
    def __init__(self, *feeds):
        self.waiting = iter(feeds)

    def get_next(self):
        return next(self.waiting, None)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("form", "activations"),
    [
        (QuantFormat.QDQ, QuantType.QInt8),
        (QuantFormat.QDQ, QuantType.QUInt8),
        (QuantFormat.QOperator, QuantType.QUInt8),
    ],
)
def test_what_onnx_runtimes_quantizer_writes(tmp_path, caplog, form, activations, per_channel):
    caplog.set_level(logging.ERROR)
    proto, feeds = network(np.random.default_rng(0))
    path = tmp_path / "quantized.onnx"
    options = {"per_channel": per_channel, "activation_type": activations}
    quantization.quantize_static(proto, path, Samples(feeds), form, **options)
    graph = graph_of(onnx.load(path))
    products = [node for node in graph.nodes if node.op.name.endswith(("CONV2D", "MATMUL"))]
    assert [str(node.inputs[0].dtype) for node in products] == ["i8"] * 5  # AveragePool is one.
    floats_within = graph.nodes[graph.nodes.index(products[0]) : -3]
    assert not any(node.output.dtype.is_float for node in floats_within)
    (result,) = tosaspv.Session(graph, "numpy").run(feeds).values()
    (expected,) = runtime_results(onnx.load(path), feeds)
    assert np.abs(result - expected).max() <= 1.01 * np.ptp([0, *expected.flat]) / 255
    np.savez(tmp_path / "inputs.npz", **feeds)
    options = "-i", tmp_path / "inputs.npz", "--against", "source", "--backend", "numpy"
    assert "DIFFER" not in command("compare", path, *options).out


def test_dynamic_quantization(tmp_path, caplog):
    caplog.set_level(logging.ERROR)
    proto, feeds = network(np.random.default_rng(0))
    path = tmp_path / "quantized.onnx"
    quantization.quantize_dynamic(proto, path, weight_type=QuantType.QUInt8)
    graph = graph_of(onnx.load(path))
    assert {str(n.inputs[0].dtype) for n in graph.nodes if n.op.name in ("CONV2D", "MATMUL")} == {
        "i8"
    }
    (result,) = tosaspv.Session(graph, "compute").run(feeds).values()
    assert_close(result, *runtime_results(onnx.load(path), feeds))
