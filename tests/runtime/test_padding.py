"""`shapes=` makes variants ready at once, and `pad=True` runs other inputs on them."""

import numpy as np
import pytest
from support.onnx_models import Model, assert_close, floats, graph_of, runtime_results

from tosaspv import Graph, InputError, Session, ops
from tosaspv.runtime import session as sessions
from tosaspv.runtime.output_shapes import OutputShapes

LENGTHS = [{"n": 8}, {"n": 16}]


def encoder(*, masks=True):
    """Each token, the mean of the tokens, and every second token."""
    model, rng = Model(), np.random.default_rng(0)
    x = model.input(floats(rng, 1, 4, 6), "x", ["b", "n", 6])
    mask = model.input(floats(rng, 1, 4, 1), "mask", ["b", "n", 1])
    y = model.Add(model.MatMul(x, floats(rng, 6, 5)), 1.0, outputs=["y"])
    total = model.ReduceSum(model.Mul(y, mask) if masks else y, [1])
    mean = model.Div(total, model.Max(model.ReduceSum(mask, [1]), 1.0), outputs=["mean"])
    return model.proto([y, mean, model.Slice(y, [0], [2**30], [1], [2], outputs=["even"])])


def accumulator():
    """Its state gains the sum of the rows, each plus `step`."""
    model = Model()
    x = model.input(np.zeros((1, 4), np.float32), "x", [1, "n"])
    step, total = (model.input(np.zeros((1, 1), np.float32), name) for name in ("step", "total"))
    more = model.Add(total, model.ReduceSum(model.Add(x, step), [1]), outputs=["more"])
    return graph_of(model.proto([model.Neg(x, outputs=["y"]), more]), {"n": 4})


def feeds(length, batch=1):
    x = floats(np.random.default_rng(length), batch, length, 6)
    return {"x": x, "mask": np.ones((batch, length, 1), np.float32)}


def assert_right(session, proto, given, run=Session.run):
    results = map(np.asarray, run(session, given).values())
    for found, expected in zip(results, runtime_results(proto, given), strict=True):
        assert_close(found, expected)


@pytest.fixture
def prepared(monkeypatch):
    """The first input's shape in each graph that a session has prepared."""
    shapes, require_legal = [], sessions.require_legal

    def noting(graph, options):
        shapes.append(graph.inputs[0].shape)
        require_legal(graph, options)

    monkeypatch.setattr(sessions, "require_legal", noting)
    return shapes


def test_listed_shapes_are_ready_at_once_and_outlast_the_others(prepared):
    proto = encoder()
    session = Session(graph_of(proto, {"n": 3}), "numpy", shapes=[{"x": (1, 8, 6)}, *LENGTHS])
    assert prepared == [(1, 8, 6), (1, 16, 6)]
    for length in (1, 2, 3, 4, 5, 6, 7, 8, 16):
        assert_right(session, proto, feeds(length))
    assert [length for _, length, _ in prepared[2:]] == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("backend", ["compute", "graph", "numpy"])
def test_after_one_exact_run_nothing_is_prepared(prepared, backend):
    proto = encoder()
    with Session(graph_of(proto, {"n": 8}), backend, shapes=LENGTHS[::-1], pad=True) as session:
        for length in (5, 1, 8, 9, 15, 2, 5):
            assert_right(session, proto, feeds(length))
            assert session.graph.inputs[0].shape[1] == (8 if length <= 8 else 16)
        assert_right(session, proto, feeds(11), Session.run_on_device)
        assert prepared[2:] == [(1, 5, 6)]
        assert_right(session, proto, feeds(17))


def test_a_model_that_does_not_mask_is_refused_even_after_zeros():
    proto = encoder(masks=False)
    session = Session(graph_of(proto, {"n": 8}), "numpy", shapes=LENGTHS, pad=True)
    assert_right(session, proto, {name: 0 * array for name, array in feeds(5).items()})
    for length in (5, 12):
        with pytest.raises(InputError, match=r"'x' from \[1, 5, 6\] to \[1, 8, 6\].* of 'mean'"):
            session.run(feeds(length))
    assert_right(session, proto, feeds(8))


def test_each_padded_axis_is_tried():
    proto = encoder(masks=False)
    session = Session(graph_of(proto, {"n": 8}), "numpy", shapes=[{"b": 4, "n": 8}], pad=True)
    assert_right(session, proto, feeds(8, batch=3))
    with pytest.raises(InputError, match="does not mask"):
        session.run(feeds(7, batch=3))


def test_inputs_that_disagree_are_not_padded_into_agreement():
    session = Session(graph_of(encoder(), {"n": 8}), "numpy", shapes=LENGTHS, pad=True)
    session.run(feeds(3))
    with pytest.raises(Exception, match="broadcast"):
        session.run(feeds(5) | {"mask": feeds(6)["mask"]})


@pytest.mark.parametrize("backend", ["compute", "graph", "numpy"])
@pytest.mark.parametrize("step", [0, 1])
def test_trying_leaves_no_mark_on_the_state(backend, step):
    options = {"state": {"more": "total"}, "shapes": LENGTHS, "pad": True}
    with Session(accumulator(), backend, **options) as session:
        step = np.float32([[step]])
        session.run([np.ones((1, 16), np.float32), 0 * step])
        if step:
            with pytest.raises(InputError, match="1 of 1 elements of 'more'"):
                session.run([np.float32([[1, 2, 3]]), step])
        else:
            assert session.run([np.float32([[1, 2, 3]]), step])["y"].tolist() == [[-1, -2, -3]]
        assert session.read_state()["total"].item() == (16 if step else 22)


@pytest.mark.parametrize(
    "rule", [lambda n: n, lambda n: 7, lambda n: min(n, 10), lambda n: n + n % 2, lambda n: 2 * n]
)
def test_the_shapes_of_outputs_are_the_models_own(rule):
    readings = []

    def resized(shapes):
        readings.append(shapes)
        y = ops.input("y", (rule(shapes[0][0]),), "f32")
        return Graph([y], {"y": y})

    outputs = OutputShapes(resized)
    for length in (64, 16, 32, 20, 21, *range(1, 64)):
        assert outputs.at(((length,),)) == {"y": (rule(length),)}
    if all(rule(n) == n for n in range(64)):
        assert len(readings) < 8


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"pad": True}, "needs shapes"),
        ({"shapes": {"n": 8}}, "must be a list of what load takes"),
        ({"shapes": [(1, 8, 6)]}, "must be a list of what load takes"),
        ({"shapes": [{"m": 8}]}, "has no input 'm'"),
        ({"shapes": [{"x": (1, 8, 7)}]}, "its shape cannot be"),
        ({"shapes": LENGTHS, "state": {"y": "x"}}, "cannot be fed back"),
    ],
)
def test_refusals(options, complaint):
    with pytest.raises(InputError, match=complaint):
        Session(graph_of(encoder(), {"n": 8}), "numpy", **options)


def test_variants_must_agree_on_the_state_and_a_fixed_graph_has_one():
    with pytest.raises(InputError, match=r"share the state 'x', and these make it \[1, 8\] and"):
        Session(accumulator(), "numpy", shapes=LENGTHS, state={"y": "x"})
    x = ops.input("x", (2,), "f32")
    Session(Graph([x], ops.abs(x)), "numpy", shapes=[{"x": (2,)}], pad=True)
    with pytest.raises(InputError, match="has no unknown dimension"):
        Session(Graph([x], ops.abs(x)), "numpy", shapes=[{"x": (3,)}])
