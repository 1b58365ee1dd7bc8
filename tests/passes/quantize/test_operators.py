"""Each float operator's integer form is near its reference, and takes any input."""

import numpy as np
import pytest
from support.quantizing import (
    PLAIN,
    WITH_I16,
    drawn,
    graph_of,
    results,
    safely_quantized,
    snr,
    types_in,
    weights,
)

import tosaspv
from tosaspv import DType, ops
from tosaspv.decompose.nn import activations, normalization
from tosaspv.ops.declaration import OPERATORS, multiply_adds

ROWS, IMAGE = (2, 6, 8), (1, 6, 6, 4)
ORDER = np.array([[5, 0, 3], [1, 2, 4]], np.int32)


def positive(x):
    return ops.add(ops.abs(x), 0.5)


def as_float(x):
    return ops.cast(x, "f32")


def where(compare):
    return lambda x, y: ops.select(compare(ops.floor(x), ops.floor(y)), x, 0.25)


UNARY = {
    **{
        name: getattr(ops, name)
        for name in ["abs", "cos", "erf", "exp", "identity", "negate", "sigmoid", "sin", "tanh"]
    },
    **{
        name: lambda x, name=name: getattr(ops, name)(x, 1)
        for name in ["reduce_max", "reduce_min", "reduce_product", "reduce_sum", "reverse"]
    },
    "log": lambda x: ops.log(positive(x)),
    "rsqrt": lambda x: ops.rsqrt(positive(x)),
    "reciprocal": lambda x: ops.reciprocal(positive(x)),
    "negative reciprocal": lambda x: ops.reciprocal(ops.sub(x, 4.0)),
    "reciprocal of a root": lambda x: ops.reciprocal(ops.pow(positive(x), 0.25)),
    "square root": lambda x: ops.reciprocal(ops.rsqrt(positive(x))),
    "root": lambda x: ops.pow(ops.abs(x), 0.5),
    "odd and even powers": lambda x: ops.pow(x, np.arange(1.0, 9).reshape(1, 1, 8) % 4 + 1),
    "power of a constant": lambda x: ops.pow(3.0, x),
    "sine of many turns": lambda x: ops.sin(ops.mul(x, 9.0)),
    "clamp": lambda x: ops.clamp(x, -1.25, 0.7),
    "square": lambda x: ops.mul(x, x),
    "signed factors": lambda x: ops.mul(x, weights(1, 1, 8)),
    "channel factors": lambda x: ops.add(ops.mul(x, weights(1, 1, 8) ** 2), weights(1, 1, 8)),
    "constant less": lambda x: ops.sub(weights(1, 6, 1), x),
    "pad": lambda x: ops.pad(x, [0, 0, 1, 2, 1, 0]),
    "pad with a number": lambda x: ops.pad(x, [0, 0, 1, 2, 1, 0], 7.5),
    "views": lambda x: ops.tile(ops.slice(ops.reshape(x, (8, 12)), (1, 2), (5, 7)), (2, 1)),
    "transpose": lambda x: ops.transpose(ops.mul(x, weights(1, 1, 8) ** 2), (2, 0, 1)),
    "gather": lambda x: ops.gather(x, ORDER),
    "scatter": lambda x: ops.scatter(x, ORDER, weights(2, 3, 8)),
    "through f16": lambda x: as_float(ops.tanh(ops.cast(x, "f16"))),
    "softmax": lambda x: activations.softmax(x, 1),
    "log softmax": lambda x: activations.log_softmax(x, -1),
    "gelu": activations.gelu,
    "softplus": activations.softplus,
    "mish": activations.mish,
    "layer norm": lambda x: normalization.layer_norm(x, [-1], None, None, 1e-5),
    "weights last": lambda x: ops.matmul(x, weights(2, 8, 5)),
    "weights first": lambda x: ops.matmul(weights(2, 5, 6), x),
}
BINARY = {
    **{name: getattr(ops, name) for name in ["add", "sub", "mul", "maximum", "minimum"]},
    "pow": lambda x, y: ops.pow(positive(x), y),
    "concat": lambda x, y: ops.concat([x, ops.exp(y), ops.const(weights(*ROWS))], 2),
    "matmul": lambda x, y: ops.matmul(x, ops.transpose(y, (0, 2, 1))),
}
SAME = {"pad": (1, 1, 1, 1)}
WINDOWS = {
    "conv2d": lambda x: ops.conv2d(x, weights(5, 3, 3, 4), weights(5), **SAME),
    "depthwise": lambda x: ops.depthwise_conv2d(ops.exp(x), weights(3, 3, 4, 2), weights(8)),
    "transposed": lambda x: ops.transpose_conv2d(x, weights(3, 2, 2, 4), weights(3), stride=(2, 2)),
    "conv3d": lambda x: ops.reshape(
        ops.conv3d(ops.reshape(x, (1, 2, 3, 6, 4)), weights(3, 2, 2, 2, 4)), (1, 2, 5, 3)
    ),
    "computed weights": lambda x: ops.conv2d(x, ops.reshape(ops.tanh(x), (4, 3, 3, 4)), weights(4)),
    "computed bias": lambda x: ops.conv2d(
        x, weights(4, 1, 1, 4), ops.slice(ops.reshape(x, [144]), [0], [4])
    ),
    "average": lambda x: ops.avg_pool2d(x, kernel=(3, 3), **SAME),
    "global average": lambda x: ops.avg_pool2d(positive(x), kernel=(6, 6)),
    "greatest": lambda x: ops.max_pool2d(ops.sin(x), kernel=(3, 3), **SAME),
    "nearest": lambda x: ops.resize(positive(x), (2, 1, 2, 1), border=(1, 1)),
    "bilinear": lambda x: ops.resize(positive(x), (4, 2, 3, 1), mode="BILINEAR"),
}
SMOOTH = {
    **{name: graph_of(build, ROWS) for name, build in UNARY.items()},
    **{name: graph_of(build, ROWS, ROWS) for name, build in BINARY.items()},
    **{name: graph_of(build, IMAGE) for name, build in WINDOWS.items()},
    "rfft2d": graph_of(lambda x: ops.concat(ops.rfft2d(x), 2), (2, 4, 8)),
    "fft2d": graph_of(lambda x, y: ops.concat(ops.fft2d(x, y), 2), (2, 1, 8), (2, 1, 8)),
    "inverse fft2d": graph_of(lambda x: ops.concat(ops.fft2d(x, ops.abs(x), True), 2), (1, 4, 4)),
    "rank 0": graph_of(lambda x, y: ops.rsqrt(positive(ops.mul(ops.tanh(x), y))), (), ()),
}
STEPPED = {
    "floor": graph_of(lambda x: ops.floor(ops.mul(x, 0.25)), ROWS),
    "ceil": graph_of(lambda x: ops.ceil(ops.mul(x, 0.25)), ROWS),
    "argmax": graph_of(lambda x: ops.argmax(x, 2), ROWS),
    "argmax of i32": graph_of(lambda x, y: ops.argmax(ops.add(x, y), 2), ROWS, ROWS),
    "cast": graph_of(lambda x: as_float(ops.cast(ops.mul(x, 3.0), "i16")), ROWS),
    "saturating cast": graph_of(lambda x: ops.cast(ops.mul(x, 30.0), "i8"), ROWS),
    **{
        name: graph_of(where(getattr(ops, name)), ROWS, ROWS)
        for name in ("equal", "greater", "greater_equal")
    },
}


def test_every_float_operator_has_a_case():
    used = {node.op for graph in (SMOOTH | STEPPED).values() for node in graph.nodes}
    rows = {op: [row.types.values() for row in op.rows] for op in OPERATORS.values()}
    floats = {op for op in rows if any(DType.FP32 in types for types in rows[op])}
    assert floats <= used


def samples_and_tests(graph):
    # The tests lie a little within the samples, so that nothing saturates.
    return drawn(graph, 24), drawn(graph, 4, seed=1, low=-2.7, high=2.7)


@pytest.mark.parametrize("name", SMOOTH)
def test_8_bits(name):
    graph = SMOOTH[name]
    samples, tests = samples_and_tests(graph)
    quantized = safely_quantized(graph, samples, WITH_I16, goal=0)
    assert {layer.bits for layer in quantized.report.layers} == {8}
    assert snr(quantized, graph, tests) > 17


@pytest.mark.parametrize("name", SMOOTH)
def test_16_bits(name):
    graph = SMOOTH[name]
    samples, tests = samples_and_tests(graph)
    has_product = any(multiply_adds(node) for node in graph.nodes)
    for target in [PLAIN, WITH_I16] if has_product else [PLAIN]:
        quantized = safely_quantized(graph, samples, target, precise="*")
        assert snr(quantized, graph, tests) > 56


@pytest.mark.parametrize("name", STEPPED)
def test_whole_numbers_stay_exact(name):
    graph = STEPPED[name]
    samples = [[np.rint(x) for x in sample] for sample in drawn(graph, 12, low=-9, high=9)]
    quantized = safely_quantized(graph, samples, precise="*")
    np.testing.assert_allclose(results(quantized, samples), results(graph, samples), atol=2e-3)


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_a_source_in_another_float_type(dtype):
    kernel = ops.const(weights(5, 3, 3, 4), dtype)
    graph = graph_of(lambda x: ops.clamp(ops.conv2d(x, kernel), 0, 6), IMAGE, dtype=dtype)
    samples = drawn(graph, 16)
    quantized = safely_quantized(graph, samples)
    found = results(quantized, [[x.astype(np.float32) for x in sample] for sample in samples])
    assert np.abs(found - results(graph, samples)).max() < 0.5


def test_a_product_takes_i16_only_where_the_target_has_it():
    graph = SMOOTH["conv2d"]
    for target in (PLAIN, WITH_I16):
        quantized = tosaspv.quantize(graph, drawn(graph, 4), target, precise="conv2d_1")
        assert (DType.INT48 in types_in(quantized)) == (target is WITH_I16)


def test_an_infinite_weight_is_refused():
    graph = graph_of(lambda x: ops.matmul(x, np.full((2, 8, 3), np.inf)), ROWS)
    with pytest.raises(tosaspv.UnsupportedError, match="MATMUL: a weight is infinite"):
        tosaspv.quantize(graph, drawn(graph, 2))
