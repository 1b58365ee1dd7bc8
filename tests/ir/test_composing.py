"""Graphs that are built on a loaded model's tensors, or that call it."""

import numpy as np
import pytest
from support.commands import EDGES
from support.interfaces import with_callers_types

import tosaspv
from tosaspv import Graph, GraphError, ops
from tosaspv.ir import Quantization

SCORES = np.uint8([[3, 200, 90, 0]])


def loaded(graph, folder):
    tosaspv.save(graph, folder / "m.spv")
    return tosaspv.load(folder / "m.spv")


def reversing(folder, scale=0.5):
    """From uint8 to uint8, with a scale."""
    x = ops.input("x", (1, 4), "i8")
    graph = with_callers_types(Graph([x], {"y": ops.reverse(x, axis=1)}), x="uint8", y="uint8")
    records = (r._replace(quantization=Quantization(scale, 2)) for r in graph.interface.tensors)
    return loaded(graph.with_interface(graph.interface.with_tensors(records)), folder)


def summing(folder):
    x, total = ops.input("x", (1,), "i32"), ops.input("total", (1,), "i32")
    graph = Graph([x, total], {"y": ops.negate(total), "next": ops.add(total, x)})
    return loaded(graph.with_state({"next": "total"}, {"total": np.int32([100])}), folder)


def results(graph, *inputs, **options):
    with tosaspv.Session(graph, "numpy", **options) as session:
        return [[each.tolist() for each in session.run([x]).values()] for x in inputs]


@pytest.mark.parametrize("prepared", [lambda graph: graph, tosaspv.fold])
def test_a_graph_on_a_models_tensors_has_its_interface(tmp_path, prepared):
    for model in (prepared(reversing(tmp_path)), prepared(summing(tmp_path))):
        assert Graph(model.inputs, model.outputs).interface == model.interface


def test_moved_elements_keep_their_sign_and_scale(tmp_path):
    model = reversing(tmp_path)
    graph = Graph(model.inputs, ops.reshape(model.outputs["y"], (4,)))
    assert results(graph, SCORES) == [[[0, 90, 200, 3]]]
    assert results(graph, np.float32([[0, 1, 2, 99]]), real_values=True) == [[[99, 2, 1, 0]]]


@pytest.mark.parametrize(
    "misreading",
    [
        lambda x, y: ops.argmax(y, axis=1),
        lambda x, y: ops.argmax(ops.reshape(y, (4,)), axis=0),
        lambda x, y: ops.cast(ops.bitwise_and(y, -16), "f32"),
        lambda x, y: ops.cast(x, "i32"),
        lambda x, y: ops.concat([y, ops.input("other", (1, 4), "i8")], axis=0),
    ],
)
def test_unsigned_bits_are_not_read_as_signed(tmp_path, misreading):
    model = reversing(tmp_path)
    with pytest.raises(GraphError, match="an operand is uint8 in its model"):
        Graph(model.inputs, misreading(*model.inputs, *model.outputs.values()))


def test_the_remedy_gives_the_right_class(tmp_path):
    x = ops.input("flat", (4,), "i8")
    y = reversing(tmp_path)(ops.reshape(x, (1, 4)))["y"]
    wide = ops.rescale(y, scale=1, input_unsigned=True, out_type="i16")
    graph = Graph([x], {"best": ops.argmax(wide, axis=1), "scores": y})
    assert results(graph, SCORES[0]) == [[[2], [[0, 90, 200, 3]]]]
    assert [each.quantization for each in graph.interface.tensors] == [(0.5, 2), None, (0.5, 2)]


def test_a_call_refuses_what_does_not_fit(tmp_path):
    model, x = reversing(tmp_path), ops.input("x", (1, 4), "i8")
    for arguments, complaint in [
        ([], "'x' is not given"),
        ([x, x], "got 2 values"),
        ([SCORES], "ops.const makes one"),
        ([ops.input("z", (4,), "i8")], r"needs i8\[1, 4\]"),
        ([ops.negate(x)], "is unsigned, and got a value that is signed"),
        ([reversing(tmp_path, scale=2.0).outputs["y"]], "has the scale and zero point"),
    ]:
        with pytest.raises(GraphError, match=complaint):
            model(*arguments)


def test_each_call_has_a_state_of_its_own(tmp_path):
    model, x = summing(tmp_path), ops.input("x", (1,), "i32")
    graph = Graph([x], [model(x)["y"], model(x=ops.add(x, x))["y"]])
    ones = [np.int32([1])] * 3
    assert results(loaded(graph, tmp_path), *ones) == [
        [[-100 - n], [-100 - 2 * n]] for n in range(3)
    ]


def test_a_state_that_is_given_is_the_callers(tmp_path):
    x = ops.input("x", (1,), "i32")
    graph = Graph([x], summing(tmp_path)(x, total=x))
    assert results(graph, np.int32([4])) == [[[-4], [8]]]


def test_a_step_added_to_a_model_keeps_its_state(tmp_path):
    model = summing(tmp_path)
    graph = Graph(model.inputs, ops.abs(model.outputs["y"]))
    assert results(graph, np.int32([1]), np.int32([1])) == [[[100]], [[101]]]


def test_a_call_fixes_unknown_dimensions():
    image = ops.input("image", (3, 8, 8, 1), "i8")
    assert [value.shape[0] for value in tosaspv.load(EDGES)(image).values()] == [3]
