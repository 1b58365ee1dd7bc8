"""A double is held in an f32, so a result has f32's precision or is an error."""

import numpy as np
import pytest
from support import tflite_models
from support.onnx_models import Model, runtime_results

import tosaspv
from tosaspv import GraphError, InputError, Session
from tosaspv.passes.reporting import open_checks

FLOAT, INT64, DOUBLE = 1, 7, 11
LEAST = np.finfo(np.float64).min
# Each has an input that it gets right, and then one that f32 would get wrong.
CASES = {
    "times": (lambda m, x: m.Sub(x, np.float64(1.7e9)), None, [1.7e9, 1.7e9 + 128]),
    "latitudes": (lambda m, x: m.Sub(x, np.float64(51.5074)), [3.1, 60], [51.5074123, 51.50741]),
    "sum": (lambda m, x: m.ReduceSum(x), [0.1, 0.2], [1e7 + 0.25, -1e7]),
    "whole numbers": (lambda m, x: m.Mul(x, x), [4095, 0.1], [4097, 1]),
    "overflow": (lambda m, x: m.Exp(x), [1, -3], [1, 100]),
    "compared": (lambda m, x: m.Equal(x, np.float64(2**24 + 1)), [0, 5], [2**24, 0]),
    "to integers": (lambda m, x: m.Cast(m.Add(x, x), to=INT64), [0.75, 8], [2**23, 0]),
}


def assert_right(session, model, y, **feeds):
    [found] = session.run(model.feeds | feeds).values()
    [wanted] = runtime_results(model.proto(y), model.feeds | feeds)
    assert found.dtype == wanted.dtype
    np.testing.assert_allclose(found.astype(float), wanted.astype(float), rtol=2e-6)


@pytest.mark.parametrize("backend", ["numpy", "compute"])
@pytest.mark.parametrize("name", CASES)
def test_what_f32_would_get_wrong_is_reported(name, backend):
    build, right, wrong = CASES[name]
    model = Model()
    y = build(model, model.input(np.float64(wrong), "x"))
    with Session(model.graph(y), backend) as session:
        with pytest.raises(GraphError, match=r"node \d \(\w+\).*64-bit floats.*\[precision\]"):
            session.run(model.feeds)
        if right:
            assert_right(session, model, y, x=np.float64(right))


def test_an_integer_is_not_rounded_on_its_way_through_doubles():
    model = Model()
    y = model.Cast(model.Cast(model.input(np.int64([2**24 - 1]), "x"), to=DOUBLE), to=INT64)
    with Session(model.graph(y), "compute") as session:
        assert_right(session, model, y)
        with pytest.raises(GraphError, match="precision"):
            session.run(np.int64([2**24 + 1]))


@pytest.mark.parametrize("numbers", [[1.7e9 + 1, 0], [1e-50, 0]])
def test_an_input_that_f32_cannot_hold_is_refused(numbers):
    model = Model()
    y = model.Identity(model.input(np.float64([1.7e9, 1e-50]), "x"))
    session = Session(model.graph(y), "numpy")
    assert session.run(model.feeds)[y][0] == 1.7e9
    with pytest.raises(InputError, match="does not fit f32"):
        session.run(np.float64(numbers))


@pytest.mark.parametrize("number", [1e50, 1e-50])
def test_a_constant_that_f32_cannot_hold_is_refused(number):
    model = Model()
    with pytest.raises(GraphError, match=r"\(Mul\).*within the range of f32"):
        model.graph(model.Mul(model.input(np.float64([1])), np.float64(number)))


@pytest.mark.parametrize("backend", ["numpy", "compute"])
def test_a_mask_may_be_filled_with_the_least_double(backend):
    model = Model()
    x, mask = model.input(np.float64([[0.5, 1, 2]])), model.input(np.float64([[0, 1, 0]]))
    masked = model.Add(x, model.Mul(mask, LEAST))
    for y in (model.Softmax(masked), model.Cast(masked, to=FLOAT)):
        assert_right(Session(model.graph(y), backend), model, y)
    with pytest.raises(GraphError, match="precision"):
        Session(model.graph(masked), backend).run(model.feeds)


def test_doubles_between_floats_have_no_check():
    model = Model()
    x = model.Cast(model.input(np.float32([1e5, 3e5, -2e5])), to=DOUBLE)
    centred = model.Sub(x, model.ReduceMean(x))
    variance = model.Cast(model.ReduceMean(model.Mul(centred, centred)), to=FLOAT)
    assert not open_checks(model.assert_agrees(variance))


def test_tflite(tmp_path):
    model = tflite_models.Model()
    model.apply("CAST", [model.input(np.int32([5]))], "float64")
    session = Session(tosaspv.load(model.saved(tmp_path)), "compute")
    assert [each.item() for each in session.run(np.int32([5])).values()] == [5]
    with pytest.raises(GraphError, match=r"\(CAST\).*precision"):
        session.run(np.int32([2**24 + 1]))


NEARLY = 1 - 1e-12
D = np.float64
# Each has an input that it must get right, with ties, and then one that f32 would get wrong.
DECISIONS = {
    "equal": (lambda m, x: m.Equal(x, D(1)), [1, 0.3], [NEARLY, 0]),
    "near constant": (lambda m, x: m.Greater(x, D(NEARLY)), [2, 0.3], [1, 0]),
    "long constant": (lambda m, x: m.LessOrEqual(x, D(0.1)), [0, 0.3], [0.1 + 1e-12, 0]),
    "tiny": (lambda m, x: m.Greater(x, D(0)), [0, -0.3], [1e-50, 1]),
    "each other": (
        lambda m, x: m.Less(*m.Split(x, outputs=2, num_outputs=2)),
        [3, 3],
        [0.7 * NEARLY, 0.7],
    ),
    "floor": (lambda m, x: m.Floor(m.Transpose(x)), [3, 0.3], [3 * NEARLY, 0]),
    "ceil": (lambda m, x: m.Ceil(x), [1e6, -0.3], [3 / NEARLY, 0]),
    "round": (lambda m, x: m.Round(x), [2.5, 0.3], [2.5 / NEARLY, 0]),
    "cast": (lambda m, x: m.Cast(x, to=INT64), [-7, 0.3], [7 * NEARLY, 0]),
    "sign": (lambda m, x: m.Sign(m.Sub(x, D(0.1))), [0.3, 0], [0.1 + 1e-12, 5]),
    "cents": (lambda m, x: m.Floor(m.Mul(x, D(100))), [0.5, 0.123], [0.29, 0]),
    "absorbed": (lambda m, x: m.Equal(m.Add(x, D(1)), D(1)), [0, 0.3], [2**-30, 1]),
    "weeks": (lambda m, x: m.Ceil(m.Div(x, D(7))), [21, 0.3], [21 / NEARLY, 1]),
    "bins": (lambda m, x: m.Floor(m.Div(m.Sub(x, D(50.1)), D(0.1))), [3.33, 50.25], [50.4, 1.11]),
    "cube root": (lambda m, x: m.Floor(m.Pow(x, D(1 / 3))), [2, 30], [64, 1]),
    "long divisor": (lambda m, x: m.Ceil(m.Div(x, D(0.7))), [1, 0.3], [21, 1]),
    "remainder": (lambda m, x: m.Mod(x, D(3), fmod=1), [21, 0.3], [21 * NEARLY, 1]),
    "rectified": (lambda m, x: m.Greater(m.Max(x, D(0)), D(0)), [-0.3, 0.3], [1e-50, 1]),
    "distance": (lambda m, x: m.Less(m.Abs(m.Sub(x, D(0.1))), D(0.2)), [0.1, 5], [0.3, 5]),
    "saturated": (lambda m, x: m.Less(m.Tanh(x), D(1)), [0, 2], [12, 0]),
    "arg max": (lambda m, x: m.ArgMax(x), [2, 2], [0.7 * NEARLY, 0.7]),
    "top": (lambda m, x: m.TopK(x, [2], outputs=2)[1], [0.1, 0.7], [0.7 * NEARLY, 0.7]),
    "one hot": (lambda m, x: m.Equal(x, m.ReduceMax(x)), [0.1, 0.7], [0.7 * NEARLY, 0.7]),
    "product": (lambda m, x: m.MatMul(x, D([[1], [-1]])), [0.3, 0.1], [1000.00001, 1000]),
    "side": (lambda m, x: m.Less(m.MatMul(x, D([[1, 3], [1, -1]])), D(0)), [1, 3], [0.1, 0.3]),
}


@pytest.mark.parametrize("name", DECISIONS)
def test_a_decision_is_right_or_reported(name, tmp_path):
    build, right, close = DECISIONS[name]
    model = Model()
    y = build(model, model.input(np.float64(close), "x"))
    tosaspv.save(model.graph(y), tmp_path / "model.spv")
    backend = "compute" if name in ("floor", "weeks", "arg max", "side") else "numpy"
    with Session(tosaspv.load(tmp_path / "model.spv"), backend) as session:
        assert_right(session, model, y, x=np.float64(right))
        try:
            assert_right(session, model, y)
        except GraphError as error:
            assert "[precision]" in str(error)


def test_doubles_that_reach_no_decision_are_rounded_to_nearest():
    model = Model()
    y = model.Floor(model.Cast(model.input(np.float64([3 * NEARLY])), to=FLOAT))
    assert_right(Session(model.graph(y), "numpy"), model, y)


def test_an_ordinary_classifier_is_not_refused():
    model, random = Model(), np.random.default_rng(0)
    x = model.input(random.standard_normal((200, 32)))
    for width in (32, 32):
        x = model.Relu(model.Gemm(x, random.standard_normal((32, width)) / 6, random.random(width)))
    scores = model.Softmax(model.MatMul(x, random.standard_normal((32, 5))))
    model.assert_agrees([model.ArgMax(scores, axis=1), model.Greater(scores, D(0.5))])


def test_an_infinite_half_becomes_an_infinite_double():
    model = Model()
    model.assert_agrees(model.Cast(model.input(np.float16([np.inf, 1])), to=DOUBLE))
