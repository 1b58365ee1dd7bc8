"""A cache that is empty at the first step may be passed, as to ONNX Runtime, or left out."""

import numpy as np
import pytest
from support.onnx_models import Model

import tosaspv
from tosaspv.cli import main

X = np.float32([[[1, 2]]])
EMPTY = X[:, :0]


@pytest.fixture
def path(tmp_path):
    model = Model()
    past, x = model.input(EMPTY, "past", [1, "p", 2]), model.input(X, "x")
    model.Concat(past, x, axis=1, outputs=["present"])
    return model.saved(tmp_path, [model.Neg(past, outputs=["old"]), "present"])


@pytest.mark.parametrize("backend", ["numpy", "compute", "graph"])
@pytest.mark.parametrize("loaded_length", [0, 5])
def test_a_cache_grows_from_nothing(path, backend, loaded_length):
    session = tosaspv.Session(tosaspv.load(path, {"p": loaded_length}), backend)
    first = session.run({"past": EMPTY, "x": X})
    second = session.run([first["present"], 2 * X])
    assert list(first) == ["present"]
    assert second["present"].tolist() == [[[1, 2], [2, 4]]]
    assert second["old"].tolist() == [[[-1, -2]]]
    assert session.run([EMPTY, 3 * X])["present"].tolist() == [[[3, 6]]]


@pytest.mark.parametrize("inputs", [X, [X], [EMPTY, X], {"x": X}, {"past": EMPTY, "x": X}])
def test_it_may_be_given_or_not_even_to_a_saved_module(path, inputs):
    graph = tosaspv.load(path, {"p": 0})
    tosaspv.save(graph, path.with_suffix(".spv"), validate=False)
    for each in graph, tosaspv.load(path.with_suffix(".spv")):
        assert tosaspv.Session(each, "numpy").run(inputs)["present"].tolist() == X.tolist()


def test_an_empty_array_cannot_stand_for_a_fixed_size(path):
    session = tosaspv.Session(tosaspv.load(path, {"p": 0}), "numpy")
    with pytest.raises(tosaspv.InputError, match=r"input 'x' needs float32 \[1, 1, 2\]"):
        session.run({"x": EMPTY})


def test_a_command_takes_it_from_a_folder(path, capsys):
    for name, array in ("input_0", EMPTY), ("input_1", X), ("expected_0", X):
        np.save(path.with_name(name), array)
    assert main(["run", str(path), "-i", str(path.parent), "--backend", "numpy", "--check"]) == 0
    assert "expected_N.npy" in capsys.readouterr().out
