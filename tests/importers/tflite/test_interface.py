"""Names, signatures, shapes, scales, cuts and state: what a caller sees of a TFLite model."""

import subprocess

import numpy as np
import pytest
from support.commands import succeeding
from support.tflite_models import Kind, Model, litert

import tosaspv
from tosaspv.importers.tflite import inner_tensors
from tosaspv.ops.reference import evaluate

X = np.float32([[1, -2, 3], [-4, 5, -6]])


def run(graph, inputs, **options):
    with tosaspv.Session(graph, backend="numpy", **options) as session:
        return session.run(inputs)


@pytest.fixture
def signed(tmp_path):
    """|b - a| for any batch, whose signature lists the inputs in another order, and -x."""
    model = Model()
    b, a = (
        model.input(X[:1], name=f"serving_default_{n}:0", shape_signature=[-1, 3]) for n in "ba"
    )
    difference = model.apply("SUB", [b, a], "float32")
    model.graph.tensors[difference].name = "net/sub"
    model.graph.tensors[model.apply("ABS", [difference], "float32")].name = "Call:0"
    model.sign("serving_default", ["b", "a"], ["distance"])
    model.file.signatureDefs[0].inputs.reverse()
    other = Model(model)
    other.apply("NEG", [other.input(X, name="negate_x:0")], "float32")
    other.sign("negate", ["x"], ["y"])
    model.file.signatureDefs.reverse()
    return model.saved(tmp_path)


@pytest.mark.parametrize("stored", [False, True])
def test_inputs_go_by_signature_names_tensor_names_and_positions(signed, stored):
    graph = tosaspv.load(signed, {"a": (2, 3), "serving_default_b:0": (2, 3)})
    if stored:
        tosaspv.save(graph, signed.with_suffix(".spv"))
        graph = tosaspv.load(signed.with_suffix(".spv"))
    assert graph.interface.names == (["serving_default_b:0", "serving_default_a:0"], ["Call:0"])
    assert graph.interface.outputs[0].aliases == ("distance",)
    for inputs in ({"a": X, "b": 3 * X}, {"serving_default_a:0": X, "b": 3 * X}, [3 * X, X]):
        np.testing.assert_array_equal(run(graph, inputs)["Call:0"], 2 * np.abs(X))


def test_a_signature_is_picked_by_its_key(signed):
    assert "'serving_default' is taken" in tosaspv.load(signed).origin.notes[0]
    (result,) = run(tosaspv.load(signed, signature="negate"), {"x": X}).values()
    np.testing.assert_array_equal(result, -X)
    with pytest.raises(tosaspv.InputError, match="no signature 'neg'; it has 'negate', 'serving"):
        tosaspv.load(signed, signature="neg")


def test_an_unknown_batch_is_one_and_can_change(signed):
    graph = tosaspv.load(signed)
    assert graph.inputs[0].shape == (1, 3)
    assert any("taken as 1" in note for note in graph.origin.notes)
    np.testing.assert_array_equal(run(graph, [X, 2 * X])["Call:0"], np.abs(X))
    with pytest.raises(tosaspv.InputError, match=r"cannot be \[1, 4\]"):
        tosaspv.load(signed, {"a": (1, 4)})


def test_shape_arithmetic_follows_the_height_and_width_given(tmp_path):
    model = Model()
    x = model.input(np.zeros((1, 1, 1, 4), np.float32), name="x", shape_signature=[1, -1, -1, 4])
    shape = model.apply("SHAPE", [x], "int32", table="Shape", out_type=2)
    size = model.apply("SLICE", [shape, model.constant([1]), model.constant([2])], "int32")
    twice = model.apply("MUL", [size, model.constant(2)], "int32")
    model.apply("RESIZE_NEAREST_NEIGHBOR", [x, twice], "float32", table="ResizeNearestNeighbor")
    image = np.random.default_rng(0).random((1, 5, 3, 4), np.float32)
    (result,) = evaluate(tosaspv.load(model.saved(tmp_path), {"x": image.shape}), [image])
    np.testing.assert_array_equal(result, image.repeat(2, 1).repeat(2, 2))
    with pytest.raises(tosaspv.InputError, match="--input-shape x=1xNxNx4"):
        tosaspv.load(model.saved(tmp_path))


def test_a_stated_shape_stands_in_for_one_that_is_an_input(tmp_path):
    model = Model()
    operands = model.input(X), model.input(np.int32([3, 2]), name="size")
    model.graph.tensors[model.apply("RESHAPE", operands, "float32")].shape = [3, 2]
    graph = tosaspv.load(model.saved(tmp_path))
    np.testing.assert_array_equal(*evaluate(graph, model.arrays), X.reshape(3, 2))
    session = tosaspv.Session(graph, "numpy")
    session.run([X, np.int32([-1, 2])])
    with pytest.raises(tosaspv.TosaError, match=r"'size' must hold the shape .* \[3, 2\]"):
        session.run([X, np.int32([2, 3])])


def test_an_input_of_no_stated_rank_is_a_scalar_unless_given_a_shape(tmp_path):
    model = Model()
    model.apply("NEG", [model.input(np.zeros((), np.float32))], "float32")
    assert tosaspv.load(model.saved(tmp_path)).inputs[0].shape == ()
    assert tosaspv.load(model.saved(tmp_path), {0: X.shape}).inputs[0].shape == X.shape


@pytest.mark.parametrize("suffix", [".spv", ".vgf"])
def test_scales_and_zero_points_are_those_of_the_file(tmp_path, suffix):
    model = Model()
    x = model.input(np.zeros((2, 3), np.uint8), Kind("uint8", 0.25, 130))
    model.apply("QUANTIZE", [x], Kind("int8", 0.5, -3))
    tosaspv.save(tosaspv.load(model.saved(tmp_path)), tmp_path / f"model{suffix}")
    graph = tosaspv.load(tmp_path / f"model{suffix}")
    assert [each.quantization for each in graph.interface.tensors] == [(0.25, 130), (0.5, -3)]
    np.testing.assert_array_equal(*run(graph, [X], real_values=True).values(), X)


def test_a_model_is_cut_at_named_tensors(signed):
    head = tosaspv.load(signed, outputs=["net/sub", "distance"])
    assert list(head.outputs) == ["net/sub", "Call:0"]
    np.testing.assert_array_equal(run(head, [X, 2 * X])["net/sub"], -X)
    tail = tosaspv.load(signed, {"net/sub": X.shape}, inputs="net/sub")
    np.testing.assert_array_equal(run(tail, [X])["Call:0"], np.abs(X))
    with pytest.raises(tosaspv.InputError, match="no tensors named 'sub'"):
        tosaspv.load(signed, outputs=["sub"])
    with pytest.raises(tosaspv.InputError, match="also needs the input 'serving_default_b:0'"):
        tosaspv.load(signed, inputs=["a"])


def test_operators_know_their_layers(signed):
    assert [node.location.layer for node in tosaspv.load(signed).nodes] == ["net/sub", "Call:0"]


def test_inner_tensors_come_with_their_numbers_in_the_file(signed):
    graph, numbers = inner_tensors(memoryview(signed.read_bytes()), "model.tflite")
    assert list(graph.outputs) == ["net/sub", "Call:0"]
    assert numbers == (0, (0, 1), (3,), {"net/sub": 2, "Call:0": 3})


def test_reading_starts_no_process(signed, monkeypatch):
    monkeypatch.delattr(subprocess, "Popen")
    assert tosaspv.load(signed).nodes


def with_a_variable_tensor():
    model, rng = Model(), np.random.default_rng(0)
    x = model.input(X, name="x")
    weights = [model.constant(rng.normal(size=s).astype(np.float32)) for s in [(4, 3), (4, 5), 4]]
    memory = model.tensor("float32", [2, 20], name="memory", is_variable=True)
    model.apply("SVDF", [x, *weights, memory], "float32", table="SVDF", rank=1)
    return model


def with_a_resource_variable():
    model = Model()
    start = Model(model)

    def handle(graph):
        return graph.apply("VAR_HANDLE", [], "resource", table="VarHandle", shared_name="total")

    start.apply("ASSIGN_VARIABLE", [handle(start), start.constant(np.zeros_like(X))])
    model.apply("CALL_ONCE", [], table="CallOnce", init_subgraph_index=start.number)
    variable = handle(model)
    before = model.apply("READ_VARIABLE", [variable], "float32")
    model.graph.tensors[before].shape = X.shape
    after = model.apply("ADD", [before, model.input(X, name="x")], "float32")
    model.apply("ASSIGN_VARIABLE", [variable, after])
    model.apply("NEG", [model.apply("READ_VARIABLE", [variable], "float32")], "float32")
    return model


def with_a_branch_that_assigns():
    model = Model()
    start, taken, other = Model(model), Model(model), Model(model)

    def handle(graph):
        return graph.apply("VAR_HANDLE", [], "resource", table="VarHandle", shared_name="latest")

    start.apply("ASSIGN_VARIABLE", [handle(start), start.constant(X * 5)])
    model.apply("CALL_ONCE", [], table="CallOnce", init_subgraph_index=start.number)
    for branch in (taken, other):
        kept = branch.input(X)
        if branch is taken:
            branch.apply("ASSIGN_VARIABLE", [handle(branch), kept])
        branch.apply("NEG", [kept], "float32")
    x = model.input(X, name="x")
    before = model.apply("READ_VARIABLE", [handle(model)], "float32")
    model.graph.tensors[before].shape = X.shape
    total = model.apply("SUM", [x, model.constant(np.int32([0, 1]))], "float32", table="Reducer")
    is_more = model.apply("GREATER", [total, model.constant(X.sum())], "bool")
    branches = {"then_subgraph_index": taken.number, "else_subgraph_index": other.number}
    negated = model.apply("IF", [is_more, x], "float32", table="If", **branches)
    model.apply("ADD", [negated, before], "float32")
    return model


STREAM = (X, X + 1, X - 1, X * X)


@pytest.mark.parametrize("suffix", [".spv", ".vgf"])
@pytest.mark.parametrize(
    "build", [with_a_variable_tensor, with_a_resource_variable, with_a_branch_that_assigns]
)
def test_state_is_kept_as_litert_keeps_it(tmp_path, build, suffix):
    model = build()
    tosaspv.save(tosaspv.load(model.saved(tmp_path)), tmp_path / f"model{suffix}")
    theirs = litert(bytes(model))
    with tosaspv.Session(tosaspv.load(tmp_path / f"model{suffix}"), "numpy") as session:
        for x in STREAM:
            np.testing.assert_allclose(*session.run([x]).values(), *theirs([x]), 0, 1e-4)


def test_a_cut_at_a_variable_leaves_the_state_to_the_caller(tmp_path):
    model = with_a_variable_tensor()
    output = tosaspv.load(model.saved(tmp_path)).interface.outputs[0].name
    graph = tosaspv.load(model.saved(tmp_path), inputs=["x", "memory"], outputs=[output, "memory"])
    assert not graph.interface.state
    theirs = litert(bytes(model))
    with tosaspv.Session(graph, "numpy", state={"memory": "memory"}) as session:
        for x in STREAM:
            np.testing.assert_allclose(session.run([x])[output], *theirs([x]), 0, 1e-4)


def test_an_unused_state_takes_the_batch_of_the_inputs(tmp_path):
    model = with_a_variable_tensor()
    model.graph.tensors[0].shapeSignature = [-1, 3]
    with tosaspv.Session(tosaspv.load(model.saved(tmp_path)), "numpy") as session:
        session.run([np.tile(X, (2, 1))])
        assert session.read_state()["memory"].shape == (4, 20)
        with pytest.raises(tosaspv.InputError, match="change the shape of the state 'memory'"):
            session.run([X])
        session.reset_state()
        np.testing.assert_allclose(*session.run([X]).values(), *litert(bytes(model))([X]), 0, 1e-4)


@pytest.mark.parametrize(
    "words",
    [("run", "--random", "--check"), ("compare",), ("compare", "--against", "source"), ("show",)],
)
def test_commands_ask_for_no_state(tmp_path, words):
    printed = succeeding(words[0], with_a_variable_tensor().saved(tmp_path), *words[1:]).out
    assert "agree" in printed or "fed by output" in printed


@pytest.mark.parametrize("name", ["memory=", ""])
def test_run_takes_a_state_to_start_from(tmp_path, name):
    path = with_a_variable_tensor().saved(tmp_path)
    with tosaspv.Session(tosaspv.load(path), "numpy") as session:
        session.run([X])
        np.save(tmp_path / "memory.npy", session.read_state()["memory"])
        [second] = session.run([X]).values()
    np.save(tmp_path / "x.npy", X)
    inputs = "-i", tmp_path / "x.npy", "-i", f"{name}{tmp_path / 'memory.npy'}"
    succeeding("run", path, *inputs, "--backend", "numpy", "-o", tmp_path / "out")
    np.testing.assert_allclose(np.load(tmp_path / "out/output_0.npy"), second, 0, 1e-6)
    with pytest.raises(tosaspv.InputError, match=r"'memory' is f32.*cannot be"):
        tosaspv.load(path, {"memory": (1, 1)})
