"""No input overflows a sum or breaks a rule, whatever the graph and however it was calibrated."""

import numpy as np
import pytest
from support.quantizing import PLAIN, WITH_I16, drawn, graph_of, safely_quantized, snr, weights

import tosaspv
from tosaspv import ops
from tosaspv.decompose.nn import activations, normalization

SHAPE = (2, 4, 4)


def number(random):
    """A constant of any magnitude, for all elements, for each channel, or for each row."""
    shape = [(1, 1, 1), (1, 1, 4), (2, 4, 1)][random.integers(3)]
    data = random.normal(size=shape) * 10.0 ** random.choice([-30, -6, -2, 0, 0, 0, 2, 6])
    return ops.const([data, np.abs(data), data * 0][random.choice(3, p=[0.5, 0.45, 0.05])])


def convolved(x, random):
    kernel = weights(4, 3, 3, 4) * 10.0 ** random.integers(-8, 5, (4, 1, 1, 1))
    bias = weights(4) * 10.0 ** random.integers(-4, 4)
    image = ops.reshape(x, (1, *SHAPE))
    return ops.reshape(ops.conv2d(image, kernel, bias, pad=(1, 1, 1, 1)), SHAPE)


def pooled(x, random):
    pool = random.choice([ops.max_pool2d, ops.avg_pool2d])
    return ops.reshape(pool(ops.reshape(x, (1, *SHAPE)), kernel=(2, 2), pad=(1, 0, 0, 1)), SHAPE)


UNARY = [ops.abs, ops.ceil, ops.cos, ops.erf, ops.exp, ops.floor, ops.negate, ops.reciprocal]
UNARY += [ops.sigmoid, ops.tanh, ops.log, ops.rsqrt, activations.gelu, activations.relu]
BINARY = [ops.add, ops.sub, ops.mul, ops.mul, ops.maximum, ops.minimum]
REDUCTIONS = [ops.reduce_max, ops.reduce_min, ops.reduce_sum, ops.reduce_product]
STEPS = [
    *[lambda x, y, random: random.choice(UNARY)(x)] * 4,
    *[lambda x, y, random: random.choice(BINARY)(x, y)] * 3,
    *[lambda x, y, random: random.choice(BINARY)(x, number(random))] * 3,
    lambda x, y, random: random.choice(BINARY)(x, random.choice(REDUCTIONS)(y, random.integers(3))),
    lambda x, y, random: ops.pow(ops.abs(x), random.choice([0.5, 2.5, 7])),
    lambda x, y, random: ops.select(ops.greater(x, y), x, random.choice([-np.inf, -3e38, 1e-9])),
    lambda x, y, random: ops.clamp(x, *np.sort(random.normal(size=2) * 10).tolist()),
    lambda x, y, random: ops.matmul(x, y),
    lambda x, y, random: ops.matmul(x, weights(*SHAPE)),
    lambda x, y, random: convolved(x, random),
    lambda x, y, random: pooled(x, random),
    lambda x, y, random: ops.transpose(x, (0, 2, 1)),
    lambda x, y, random: ops.slice(ops.concat([x, y], 2), (0, 0, 2), SHAPE),
    lambda x, y, random: ops.cast(ops.cast(x, random.choice(["i8", "i32"])), "f32"),
    lambda x, y, random: activations.softmax(x, -1),
    lambda x, y, random: normalization.layer_norm(x, [-1], None, None, 1e-12),
]


def random_graph(random):
    def build(*inputs):
        values = list(inputs)
        for _ in range(random.integers(2, 9)):
            step = STEPS[random.integers(len(STEPS))]
            values.append(step(values[-1], values[random.integers(len(values))], random))
        return values[-1]

    return graph_of(build, SHAPE, SHAPE)


def check_random_graph(seed):
    random = np.random.default_rng(seed)
    graph = random_graph(random)
    size = random.choice([0, 1e-20, 1e-3, 1, 1, 1, 50, 1e6, 1e20])
    samples = drawn(graph, 3, seed, low=random.choice([-size, 0, size / 2]), high=size)
    if not size:  # Samples of nothing but zeros are refused.
        samples[0][1].flat[0] = 1
    target = PLAIN if seed % 3 else WITH_I16
    safely_quantized(graph, samples, target, precise="*" if seed % 2 else (), goal=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
def test_random_graphs_with_any_magnitudes(seed):
    check_random_graph(seed)


LONG = 70_000


@pytest.mark.parametrize(
    "build",
    [
        lambda x: ops.matmul(x, np.ones((1, LONG, 2), np.float32)),
        lambda x: ops.matmul(x, ops.reshape(x, (1, LONG, 1))),
        lambda x: ops.conv2d(ops.reshape(x, (1, 1, 1, LONG)), np.ones((2, 1, 1, LONG)), [9, -1e5]),
        lambda x: ops.reduce_sum(ops.mul(ops.exp(x), x), 2),
    ],
    ids=["weights", "activations", "convolution", "sum"],
)
def test_a_sum_too_long_for_i32_at_full_scale(build):
    graph = graph_of(build, (1, 1, LONG))
    samples = drawn(graph, 2, low=0, high=1)
    assert snr(safely_quantized(graph, samples), graph, samples) > 25


def test_a_long_convolution_of_two_activations_is_refused():
    graph = graph_of(lambda x: ops.conv2d(x, x), (1, 1, 1, LONG))
    with pytest.raises(tosaspv.UnsupportedError, match=r"70,000 products.*split it"):
        tosaspv.quantize(graph, drawn(graph, 2))


def test_an_index_that_is_given_out_of_range_is_still_an_error():
    table = weights(1, 300, 64)
    ids = ops.input("ids", (1, 2), "i32")
    graph = tosaspv.Graph([ids], ops.gather(table, ids))
    quantized = tosaspv.quantize(graph, [[np.array([[n, 299 - n]], np.int32)] for n in range(64)])
    session = tosaspv.Session(quantized, "numpy", real_values=True)
    (rows,) = session.run(np.int32([[0, 299]])).values()
    np.testing.assert_allclose(rows, table[:, [0, 299]], atol=0.05)
    with pytest.raises(tosaspv.GraphError, match="from 0 to 299; found value = 300"):
        session.run(np.int32([[0, 300]]))


def test_indices_that_come_from_floats_saturate():
    x = ops.input("x", (1, 2), "f32")
    graph = tosaspv.Graph([x], ops.gather(weights(1, 10, 64), ops.cast(ops.mul(x, 9.4), "i32")))
    safely_quantized(graph, [[np.float32([[n / 63, 1 - n / 63]])] for n in range(64)])


@pytest.mark.parametrize("build", [lambda x, y: ops.add(x, y), lambda x, y: ops.mul(x, ops.exp(y))])
def test_values_outside_the_calibrated_range_saturate(build):
    graph = graph_of(lambda x: build(ops.reduce_sum(x, 1), ops.reduce_sum(ops.abs(x), 1)), (1, 64))
    samples = [[np.eye(64, dtype=np.float32)[[n]] * (-1) ** n] for n in range(7)]
    session = tosaspv.Session(safely_quantized(graph, samples, goal=0), "numpy")
    assert session.run([np.full((1, 64), 127, np.int8)])["out"] == 127
