"""Faults of the data, in an exported library."""

import numpy as np
import pytest
from support import libraries, onnx_models

import tosaspv
from tosaspv import Graph, Session, ops
from tosaspv.native.report_state import with_report_states

TABLE = np.float32([[1, 2], [3, 4], [5, 6]])


@pytest.fixture(scope="module")
def program(build, tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("faults"), onnx_models.Model()
    x, real = model.input(np.int64([1])), model.input(np.float64([1]))
    outputs = [model.Gather(TABLE, model.Mul(x, x)), model.Identity(real), model.Floor(real)]
    return build(libraries.export(model.saved(folder, outputs), folder / "lib", "--gpu", "cpu"))


def run(program, folder, route, x, real=0.1):
    np.save(folder / "input_0.npy", np.int64([x]))
    np.save(folder / "input_1.npy", np.float64([real]))
    words = (program, folder, folder / "out", "--route", route)
    return libraries.run(*words, emulated=route == "graph")


@pytest.mark.parametrize("route", ["graph", "compute"])
def test_run_reports_a_fault_and_writes_nothing(program, route, tmp_path):
    messages = {
        2: "model.onnx: node 1 (Gather): layer 'gather1_0': GATHER: an index must be from 0 to 2 "
        "[index]; found value = 4",
        65536: "model.onnx: node 0 (Mul): layer 'mul0_0': MUL: a 64-bit result must fit i32",
    }
    for x, message in messages.items():
        result = run(program, tmp_path, route, x)
        assert result.returncode == 1 and f"error: {message}" in result.stderr, result
        assert not (tmp_path / "out").exists()
    assert run(program, tmp_path, route, -1).returncode == 0
    np.testing.assert_array_equal(libraries.outputs_in(tmp_path / "out")[0], TABLE[1:2])


@pytest.mark.parametrize("real", [2**24 + 1, 1e-50])
def test_run_refuses_the_doubles_that_a_session_does(program, real, tmp_path):
    result = run(program, tmp_path, "compute", 1, real)
    assert result.returncode == 1 and "32 bits" in result.stderr, result


def test_run_tells_a_whole_double_from_one_that_is_nearly_so(program, tmp_path):
    for real in (3 - 1e-12, -3 - 1e-12):
        result = run(program, tmp_path, "compute", 1, real)
        assert result.returncode == 1 and "a decision on doubles" in result.stderr, result
    assert run(program, tmp_path, "compute", 1, 3).returncode == 0
    assert libraries.outputs_in(tmp_path / "out")[2].tolist() == [3]


@pytest.mark.parametrize("has_state", [False, True])
def test_a_report_stays_only_beside_a_state(has_state):
    ids, total = ops.input("ids", (1, 1), "i32"), ops.input("total", (1, 1, 2), "f32")
    graph = Graph([ids, total], {"sum": ops.add(total, ops.gather(TABLE[None], ids))})
    [exported], [_] = with_report_states([graph.with_state({"sum": "total"} if has_state else {})])
    others = [] if has_state else [TABLE[None, :1]]
    with Session(exported, "compute") as session:
        reports = []
        for index in (0, 7, 1):
            session.run([np.int32([[index]]), *others])
            reports.append(session.read_state()["report"].tolist())
    assert reports == [[0, 0], [1, 7], [1, 7] if has_state else [0, 0]]


def test_the_checks_of_the_graph_route_keep_to_the_target(tmp_path):
    ids = ops.input("ids", (1, 2), "i32")
    rows = ops.gather(TABLE[None].astype(np.int8), ids)
    tosaspv.save(Graph([ids], rows), tmp_path / "rows.spv")
    libraries.export(tmp_path / "rows.spv", tmp_path / "lib", "--gpu=cpu", "--target=plain-int")
    assert "an index must be from 0 to 2" in (tmp_path / "lib/rows_model.c").read_text()
