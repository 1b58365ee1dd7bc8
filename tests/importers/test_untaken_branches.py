"""Both branches are computed, and only the one that is taken may fail."""

import numpy as np
import pytest
from onnx import helper
from support import tflite_models
from support.onnx_models import Model, runtime_results, subgraph

import tosaspv
from tosaspv import GraphError, Session

TABLE = np.float32([[1, 2], [3, 4], [5, 6]])
# Each gives floats [1, 2] from int64 [1]. It is right for 1, and fails for the number beside it.
FALLIBLE = {
    "index": (lambda m, x: m.Gather(TABLE, x), 9),
    "scatter": (
        lambda m, x: m.ReduceSum(m.ScatterND(TABLE, m.Unsqueeze(x, [0]), TABLE[:1]), [0]),
        9,
    ),
    "divisor": (lambda m, x: m.Cast(m.Div(np.int64([[6, 8]]), x), to=1), 0),
    "product": (lambda m, x: m.Cast(m.Mul(m.Mul(x, x), np.int64([[1, 2]])), to=1), 2**20),
    "double": (lambda m, x: m.Cast(m.Mul(m.Cast(x, to=11), np.float64([[1, 2]])), to=1), 2**23),
}


def branch(model, build):
    first = len(model.nodes)
    result = build()
    nodes, model.nodes[first:] = model.nodes[first:], []
    for node in nodes:  # Names go by the count of nodes, so each leaves an unused one behind.
        model.nodes.append(helper.make_node("Constant", [], [f"{node.output[0]}_gap"], value_int=0))
    return subgraph(nodes, [], [result])


def either(model, condition, if_true, if_false):
    branches = {"then_branch": branch(model, if_true), "else_branch": branch(model, if_false)}
    return model.If(condition, **branches)


@pytest.mark.parametrize("backend", ["numpy", "compute"])
@pytest.mark.parametrize("name", FALLIBLE)
def test_onnx(name, backend, tmp_path):
    build, wrong = FALLIBLE[name]
    model = Model()
    x, outer, inner = model.input([wrong], "x"), model.input(True, "a"), model.input(True, "b")

    def zeros():
        return model.Identity(np.zeros((1, 2), np.float32))

    y = either(model, outer, lambda: either(model, inner, zeros, lambda: build(model, x)), zeros)
    tosaspv.save(model.graph(y), tmp_path / "saved.spv")
    with Session(tosaspv.load(tmp_path / "saved.spv"), backend) as session:
        for number, a, b in [(wrong, True, True), (wrong, False, False), (1, True, False)]:
            feeds = {"x": np.int64([number]), "a": np.array(a), "b": np.array(b)}
            np.testing.assert_array_equal(
                [*session.run(feeds).values()], runtime_results(model.proto(y), feeds)
            )
        with pytest.raises(GraphError):
            session.run(model.feeds | {"b": np.array(False)})


def test_what_is_also_needed_outside_a_branch_still_fails():
    model = Model()
    row, condition = model.Gather(TABLE, model.input([9])), model.input(False)
    y = either(model, condition, lambda: model.Neg(row), lambda: model.Identity(TABLE[:1]))
    for outputs in ([y, row], [y, model.Abs(row)], [model.Abs(row), y]):
        with pytest.raises(GraphError, match="index"):
            Session(model.graph(outputs), "compute").run(model.feeds)


@pytest.mark.parametrize("backend", ["numpy", "compute"])
def test_tflite(backend, tmp_path):
    model, index = tflite_models.Model(), np.int32([9])
    looks_up, gives_first = tflite_models.Model(model), tflite_models.Model(model)
    looks_up.apply(
        "GATHER", [looks_up.constant(TABLE), looks_up.input(index)], "float32", table="Gather"
    )
    gives_first.input(index)
    gives_first.apply("ABS", [gives_first.constant(TABLE[:1])], "float32")
    numbers = {"then_subgraph_index": looks_up.number, "else_subgraph_index": gives_first.number}
    operands = [model.input(np.array([False])), model.input(index)]
    model.apply("IF", operands, "float32", table="If", **numbers)
    with Session(tosaspv.load(model.saved(tmp_path)), backend) as session:
        np.testing.assert_array_equal([*session.run(model.arrays).values()], [TABLE[:1]])
        with pytest.raises(GraphError, match=r"\(GATHER\).*value = 9"):
            session.run([np.array([True]), index])
