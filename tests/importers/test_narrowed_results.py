"""An int64 is held in an i32, so a result is right or is an error, on every backend."""

import numpy as np
import pytest
from support import onnx_models, tflite_models
from support.onnx_models import runtime_results

import tosaspv
from tosaspv import GraphError, Session
from tosaspv.passes.reporting import open_checks

LEAST, MOST = -(2**31), 2**31 - 1
LEAST_64, MOST_64 = np.int64(-(2**63)), np.int64(2**63 - 1)
OVERFLOW = r"model.onnx: node \d+ \(\w+\).*must fit i32.*\[overflow\]"
# Each has an input whose result only just fits, and then one whose result only just does not.
ONNX = {
    "Add": (lambda m, x: m.Add(x, np.int64([1, -1])), [MOST - 1, LEAST + 1], [0, LEAST]),
    "Sub": (lambda m, x: m.Sub(np.int64([-1, -2]), x), [LEAST, MOST - 1], [0, MOST]),
    "Neg": (lambda m, x: m.Neg(x), [MOST, LEAST + 1], [0, LEAST]),
    "Abs": (lambda m, x: m.Abs(x), [MOST, LEAST + 1], [0, LEAST]),
    "Div": (lambda m, x: m.Div(x, np.int64([1, -1])), [LEAST, MOST], [0, LEAST]),
    "Mul": (lambda m, x: m.Mul(x, x), [46340, -46340], [1, 65536]),
    "Mul by 2": (lambda m, x: m.Mul(x, np.int64(2)), [2**30 - 1, -(2**30)], [0, 2**30]),
    "Pow": (lambda m, x: m.Pow(x, np.int64(2)), [46340, 1], [46341, 1]),
    "Pow of 2": (lambda m, x: m.Pow(np.int64(2), x), [30, 0], [31, 0]),
    "MatMul": (lambda m, x: m.MatMul(x, x), [46340, 1], [40000, 40000]),
    "Einsum": (lambda m, x: m.Einsum(x, x, equation="i,i->i"), [46340, 1], [65536, 1]),
    "CumSum": (lambda m, x: m.CumSum(x, np.int64(0)), [MOST - 1, 1], [MOST, 1]),
    "ReduceSum": (lambda m, x: m.ReduceSum(x), [LEAST + 1, -1], [LEAST, -1]),
    "ReduceProd": (lambda m, x: m.ReduceProd(x), [65536, -32768], [65536, 32768]),
    "ReduceSumSquare": (lambda m, x: m.ReduceSumSquare(x), [46340, 1], [65536, 65536]),
    "Cast": (lambda m, x: m.Cast(m.Cast(x, to=1), to=7), [LEAST, 2**30], [0, MOST]),
}


def unseen(model, x):
    """The same numbers, by a way on which the host does not follow them."""
    order = model.ArgMax(model.input(np.eye(2, dtype=np.float32), "eye"), keepdims=0)
    return model.Gather(x, order)


def assert_right(session, model, y, **feeds):
    [found] = session.run(model.feeds | feeds).values()
    [wanted] = runtime_results(model.proto(y), model.feeds | feeds)
    np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("backend", ["numpy", "compute", "host"])
@pytest.mark.parametrize("name", ONNX)
def test_onnx(name, backend):
    build, fitting, too_large = ONNX[name]
    model = onnx_models.Model()
    x = model.input(np.int64(fitting), "x")
    y = build(model, x if backend == "host" else unseen(model, x))
    with Session(model.graph(y), backend.replace("host", "compute")) as session:
        with pytest.raises(GraphError, match=OVERFLOW):
            session.run(model.feeds | {"x": np.int64(too_large)})
        assert_right(session, model, y)


@pytest.mark.parametrize("length", [3, 70_000])
def test_a_long_sum_is_judged_exactly(length):
    model = onnx_models.Model()
    x = model.input(np.zeros(length, np.int32), "x")
    y = model.ReduceSum(model.Cast(x, to=7))
    with Session(model.graph(y), "compute") as session:
        for total, step in ((MOST, 1), (LEAST, -1)):
            terms = np.full(length, total // length, np.int32)
            terms[0] += total % length
            assert_right(session, model, y, x=terms)
            terms[-1] += step
            with pytest.raises(GraphError, match=OVERFLOW):
                session.run(terms)


@pytest.mark.parametrize(
    ("suffix", "backend"), [(".spv", "compute"), (".vgf", "graph"), (".tosa", "compute")]
)
@pytest.mark.parametrize("name", ["Add", "Mul"])
def test_a_file_keeps_its_checks_and_its_interface(name, suffix, backend, tmp_path):
    build, fitting, too_large = ONNX[name]
    model = onnx_models.Model()
    y = build(model, unseen(model, model.input(np.int64(fitting), "x")))
    source, path = model.graph(y), tmp_path / f"saved{suffix}"
    tosaspv.save(source, path)
    first = path.read_bytes()
    graph = tosaspv.load(path)
    assert graph.interface.names == source.interface.names
    with Session(graph, backend) as session:
        assert_right(session, model, y)
        with pytest.raises(GraphError, match=rf"saved{suffix}.*node 2 \({name}\).*must fit i32"):
            session.run(model.feeds | {"x": np.int64(too_large)})
    tosaspv.save(graph, path)
    assert path.read_bytes() == first


def test_arithmetic_that_must_fit_has_no_check():
    model = onnx_models.Model()
    is_token = model.Cast(model.input(np.ones((1, 8), bool)), to=7)
    places = model.Add(model.Mul(model.CumSum(is_token, np.int64(1)), is_token), np.int64(1))
    graph = model.assert_agrees(model.Gather(np.ones((10, 2), np.float32), places))
    assert not open_checks(tosaspv.fold(graph))
    assert not any(node.location.requirement for node in graph.nodes)


def test_a_true_i32_still_wraps():
    model = onnx_models.Model()
    x = model.input(np.int32([65537, 65537]))
    model.assert_agrees([model.Mul(x, x), model.Cast(model.Mul(x, x), to=7)], "compute")


def test_constants_that_outgrow_i32_are_refused():
    model = onnx_models.Model()
    square = model.ReduceSumSquare(np.int64([65536]))
    with pytest.raises(GraphError, match=OVERFLOW):
        model.graph(model.Add(model.input(np.int64([0])), square))
    with pytest.raises(GraphError, match=r"constant must fit i32.* 1099511627776"):
        model.graph(model.Add("x0", np.int64(2**40)))


MASKED = {
    "greatest": lambda m, x, k: m.ReduceMax(m.Where(k, x, LEAST_64)),
    "least": lambda m, x, k: m.ReduceMin(m.Where(k, x, MOST_64)),
    "place of the least": lambda m, x, k: m.ArgMin(m.Where(k, x, MOST_64)),
    "compared": lambda m, x, k: m.Equal(m.Where(k, x, LEAST_64), LEAST_64),
    "as floats": lambda m, x, k: m.Cast(m.Where(k, x, LEAST_64), to=1),
}


@pytest.mark.parametrize("backend", ["numpy", "compute"])
@pytest.mark.parametrize("name", MASKED)
def test_a_mask_may_be_filled_with_an_extreme_int64(name, backend):
    model = onnx_models.Model()
    x, keeps = model.input(np.int64([-5, 7, -9]), "x"), model.input([True, False, True], "keeps")
    y = MASKED[name](model, x, keeps)
    with Session(model.graph(y), backend) as session:
        assert_right(session, model, y)
        with pytest.raises(GraphError, match=OVERFLOW):  # These could not be told from the fill.
            session.run(model.feeds | {"x": np.int64([LEAST, 0, MOST])})


@pytest.mark.parametrize(
    "use", [lambda m, x: x, lambda m, x: m.Div(x, np.int64(4)), lambda m, x: m.Cast(x, to=6)]
)
def test_a_fill_is_never_taken_for_a_number(use):
    model = onnx_models.Model()
    x, keeps = model.input(np.int64([-5, 7]), "x"), model.input([True, True], "keeps")
    y = use(model, model.Where(keeps, x, LEAST_64))
    with Session(model.graph(y), "compute") as session:
        assert_right(session, model, y)
        with pytest.raises(GraphError, match=OVERFLOW):
            session.run(model.feeds | {"keeps": np.array([True, False])})


@pytest.mark.parametrize("backend", ["numpy", "compute"])
@pytest.mark.parametrize(
    ("name", "table", "fitting", "too_large"),
    [
        ("MUL", "Mul", np.int64([46340, 1]), np.int64([65536, 65536])),
        ("ADD", "Add", np.int64([-(2**30), 1]), np.int64([2**30, 1])),
        ("REDUCE_PROD", "Reducer", np.int64([46340, 1]), np.int64([65536, 65536])),
        ("CAST", None, np.float32([-2.5, 2**30]), np.float32([0, 2**31])),
    ],
)
def test_tflite(name, table, fitting, too_large, backend, tmp_path):
    model = tflite_models.Model()
    x = model.input(fitting)
    others = {"CAST": [], "REDUCE_PROD": [model.constant([0])]}.get(name, [x])
    model.apply(name, [x, *others], "int64", table=table)
    with Session(tosaspv.load(model.saved(tmp_path)), backend) as session:
        wanted = tflite_models.litert_results(bytes(model), [fitting])
        np.testing.assert_array_equal([*session.run(fitting).values()], wanted)
        with pytest.raises(GraphError, match=rf"operator 0 \({name}\).*overflow"):
            session.run(too_large)


def test_a_uint32_is_not_divided_as_if_it_were_negative(tmp_path):
    model = tflite_models.Model()
    model.apply(
        "FLOOR_DIV", [model.input(np.uint32([7])), model.constant(np.uint32([2]))], "uint32"
    )
    with Session(tosaspv.load(model.saved(tmp_path)), "compute") as session:
        assert [each.item() for each in session.run(np.uint32([7])).values()] == [3]
        with pytest.raises(GraphError, match="uint32 operand must be less than"):
            session.run(np.uint32([2**31]))


def test_a_check_is_not_lost_to_a_twin_on_int32():
    model = onnx_models.Model()
    x = unseen(model, model.input(np.int32([1, 2]), "x"))
    wide = model.Cast(x, to=7)
    graph = model.graph([model.Add(x, x), model.Add(wide, wide)])
    with Session(graph, "compute") as session, pytest.raises(GraphError, match=OVERFLOW):
        session.run(model.feeds | {"x": np.int32([MOST, 0])})


@pytest.mark.parametrize("length", [-1, 4])
def test_a_length_outside_its_sequence_is_reported(length):
    model, weights = onnx_models.Model(), np.full((1, 2, 2), 0.5, np.float32)
    steps, lengths = np.ones((3, 2, 2), np.float32), np.int32([3, 0])
    inputs = model.input(steps), weights, weights, None, model.input(lengths)
    graph = model.assert_agrees(model.RNN(*inputs, hidden_size=2))
    with pytest.raises(GraphError, match="length must be from 0 to 3"):
        Session(graph, "compute").run([steps, np.int32([1, length])])
