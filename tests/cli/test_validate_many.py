"""`validate` as a compiler's gate: folders, `--strict`, `--junit`, and models in memory."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from support.commands import command, succeeding

import tosaspv
from tosaspv import ops

X = ops.input("x", (1, 32), "i32")
GRAPH = tosaspv.Graph([X], ops.rescale(X, scale=np.linspace(0.1, 3, 32), out_type="i8"))
DATA = np.arange(32, dtype=np.int32).reshape(1, 32)


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("all/good/.cache", "all/bad", "empty"):
        Path(folder).mkdir(parents=True)
    tosaspv.save(GRAPH, "all/good/whole.spv", validate=False)
    code = Path("all/good/whole.spv").read_bytes()
    Path("all/good/bare.SPV").write_bytes(code)
    for name in ("all/bad/cut.spv", "all/good/.cache/cut.spv", "all/good/notes.txt"):
        Path(name).write_bytes(code[:-8])


def test_a_folder_fails_if_any_model_does():
    assert "2 of 2 models valid, 1 of them only as far" in succeeding("validate", "all/good").out
    outcome = command("validate", "all", "none.spv", "--json", "--junit", "out.xml")
    verdicts = {Path(each["file"]).name: each["ok"] for each in json.loads(outcome.out)}
    expected = {"cut.spv": False, "bare.SPV": True, "whole.spv": True, "none.spv": False}
    assert outcome.status == 1 and verdicts == expected
    cases = ElementTree.parse("out.xml").iter("testcase")
    assert {case.get("name"): case.find("failure") is None for case in cases} == expected


def test_a_folder_without_models_is_no_pass():
    assert "holds no file" in command("validate", "empty").error


def test_strict_fails_what_is_unchecked():
    succeeding("validate", "all/good/whole.spv", "--strict")
    outcome = command("validate", "all/good/bare.SPV", "--strict", "--json")
    assert outcome.status == 1 and json.loads(outcome.out)["faults"][0]["rule"] == "unchecked"


@pytest.mark.parametrize("format", ["spv", "vgf", "tosa"])
def test_a_model_goes_through_bytes(format):
    data = tosaspv.to_bytes(GRAPH, format)
    assert data == tosaspv.save(GRAPH, f"model.{format}").files[0].read_bytes()
    assert tosaspv.validate(data, strict=True).ok
    found, expected = (tosaspv.Session(g, "numpy").run(DATA) for g in (tosaspv.load(data), GRAPH))
    np.testing.assert_equal(found, expected)


def test_a_graph_does_not_follow_a_buffer_that_changes():
    buffer = bytearray(tosaspv.to_bytes(GRAPH, "vgf"))
    graph = tosaspv.load(buffer)
    buffer[:] = bytes(len(buffer))
    found, expected = (tosaspv.Session(g, "numpy").run(DATA) for g in (graph, GRAPH))
    np.testing.assert_equal(found, expected)


def test_bad_bytes_are_faults_and_refusals():
    code = bytes(tosaspv.to_bytes(GRAPH))
    assert tosaspv.validate(code).unchecked and not tosaspv.validate(code[:-8]).ok
    with pytest.raises(tosaspv.FileError, match="<bytes>: the data of 2 of its constants"):
        tosaspv.load(code)


def test_what_only_spirv_val_refuses_fails_in_a_folder_too():
    code = np.frombuffer(tosaspv.to_bytes(GRAPH), np.uint32).copy()
    code[3] = 2  # The bound of its ids.
    Path("all/good/bound.spv").write_bytes(code.tobytes())
    reports = json.loads(command("validate", "all/good", "--json").out)
    assert [each["spirv_val"]["status"] for each in reports] == ["passed", "failed", "passed"]
