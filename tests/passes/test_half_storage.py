"""`precision="f16"` halves the weights, and keeps in f32 what f16 would ruin."""

import numpy as np
import pytest
from support.commands import command, succeeding
from support.onnx_models import Model, floats, graph_of, runtime_results

import tosaspv
from tosaspv import DType, InputError, Session, ops

RNG = np.random.default_rng(0)


def transformer():
    """Its stream is too large to square in f16, and its mask too large to hold."""
    model = Model()
    ids = model.input(RNG.integers(0, 512, (1, 6)), "ids", [1, "n"])
    mask = model.input(np.float32([[1, 1, 1, 1, 0, 0]]), "mask", [1, "n"])
    x = model.Mul(model.Gather(floats(RNG, 512, 64), ids), 3e5)
    y = model.LayerNormalization(x, np.ones(64, np.float32), epsilon=1e-12)
    q, k, v = (model.MatMul(y, floats(RNG, 64, 64) / 16) for _ in range(3))
    scores = model.MatMul(q, model.Transpose(k, perm=[0, 2, 1]))
    weights = model.Softmax(model.Add(scores, model.Mul(model.Sub(1.0, mask), -3e38)))
    return model, model.MatMul(weights, v)


def convolutions():
    model = Model()
    x = model.input(floats(RNG, 1, 32, 6, 6))
    for _ in range(2):
        y = model.Conv(x, floats(RNG, 32, 32, 3, 3) / 16, floats(RNG, 32), pads=[1] * 4)
        x = model.MaxPool(model.Relu(model.Add(x, y)), kernel_shape=[2, 2])
    return model, x


def assert_near(results, model, output, share=4e-3):
    [found], [expected] = results.values(), runtime_results(model.proto(output), model.feeds)
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, rtol=0, atol=share * np.abs(expected).max())


@pytest.mark.parametrize("backend", ["compute", "graph", "numpy"])
@pytest.mark.parametrize("network", [transformer, convolutions])
def test_weights_are_halved_and_results_stay_near(network, backend):
    model, output = network()
    graph = graph_of(model.proto(output), {0: next(iter(model.feeds.values())).shape})
    with Session(graph, backend, precision=" FP16") as session:
        assert_near(session.run(model.feeds), model, output)
        assert {x.dtype for x in session.graph.constants if x.type.size > 1024} == {DType.FP16}
        sums = {node.attributes.get("acc_type") for node in session.graph.nodes}
        assert sums <= {None, DType.FP32}


def test_another_shape_converts_no_weight_again():
    model, output = transformer()
    session = Session(graph_of(model.proto(output), {"n": 3}), "numpy", precision="f16")
    before = session.graph
    assert_near(session.run(model.feeds), model, output)
    tables = [x.data for g in (before, session.graph) for x in g.constants if 512 in x.shape]
    assert session.graph is not before and np.shares_memory(*tables)


@pytest.mark.parametrize("scale", [1e6, 1e-7])
def test_weights_beyond_its_range_stay_as_they_are(scale):
    model = Model()
    output = model.MatMul(model.input(floats(RNG, 3, 40)), floats(RNG, 40, 40) * scale)
    results = Session(model.graph(output), "numpy", precision="f16").run(model.feeds)
    assert_near(results, model, output, 1e-6)


def test_angles_keep_their_precision():
    model = Model()
    positions = model.input(np.float32([[4097], [30001]]))
    output = model.Sin(model.MatMul(positions, np.float32([[1, 0.1, 0.01]])))
    results = Session(model.graph(output), "numpy", precision="f16").run(model.feeds)
    assert_near(results, model, output, 1e-3)


def test_a_cache_is_not_copied():
    cache, row = ops.input("cache", (1, 64, 8), "f32"), ops.input("row", (1, 1, 8), "f32")
    written = ops.scatter(cache, np.int32([[3]]), row)
    scores = ops.matmul(ops.abs(row), ops.transpose(written, (0, 2, 1)))
    graph = tosaspv.Graph([cache, row], [scores, written])
    assert ops.cast not in {n.op for n in Session(graph, "numpy", precision="f16").graph.nodes}


def test_commands_take_it(tmp_path):
    model, output = convolutions()
    path = model.saved(tmp_path, output)
    checked = succeeding("run", path, "--random", "--check", "--precision", "F16").out
    assert "agrees with numpy" in checked
    succeeding("compile", path, "-o", tmp_path / "a.spv", "--precision", "f16")
    assert DType.FP16 in {each.dtype for each in tosaspv.load(tmp_path / "a.spv").constants}
    assert "'i8' is not a precision" in command("run", path, "--precision", "i8").err
    with pytest.raises(InputError, match="use f16"):
        Session(model.graph(output), precision="bf16")
