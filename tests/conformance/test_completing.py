"""Cases as the official suite is distributed: without results, without data, or as JSON."""

import importlib.util
import json
import shutil
import subprocess
import sys

import pytest
from support.cases import sample

from tosaspv.conformance.arm_tools import data_library, tools_folder
from tosaspv.conformance.case_runner import Settings, Status, run_case
from tosaspv.conformance.cases import find_cases, read_case


@pytest.fixture
def folder(tmp_path):
    case = next(case for case in sample("positive") if case.operator == "EXP")
    copy = shutil.copytree(case.folder, tmp_path / "case")
    for file in case.result_files():
        (copy / file).unlink()
    return copy


def outcome_of(folder):
    before = sorted(folder.iterdir())
    outcome = run_case(read_case(folder), Settings("numpy"))
    assert sorted(folder.iterdir()) == before
    return outcome.status, outcome.reason


def test_missing_results_come_from_arms_reference_model(folder):
    assert outcome_of(folder) == (Status.PASSED, "")


def test_without_tosa_tools_the_extra_is_named(folder, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    status, reason = outcome_of(folder)
    assert status is Status.FAILED
    assert "pip install tosa-tools" in reason


def test_a_graph_may_be_json(folder):
    tools = tools_folder() / "bin"
    command = [tools / "flatc", "--json", "--strict-json", tools / "tosa.fbs", "--", "test.tosa"]
    subprocess.run(command, cwd=folder, check=True)
    (folder / "test.tosa").unlink()
    description = json.loads((folder / "desc.json").read_text()) | {"tosa_file": "test.json"}
    (folder / "desc.json").write_text(json.dumps(description))
    assert outcome_of(folder) == (Status.PASSED, "")


@pytest.mark.parametrize("options", [["--lazy-data-generation"], []])
def test_constants_are_filled_in_and_judged(tmp_path, options):
    command = [sys.executable, "-m", "tosa_tools.generator.tosa_verif_build_tests", "-o", tmp_path]
    command += [*options, "--generate-lib-path", data_library()]
    command += ["--tosa-version", "1.0.2", "--filter", "const$", "--no-special-tests"]
    command += ["--target-shape", "3,3", "--target-dtype", "int4", "int48", "bf16", "fp32", "int64"]
    subprocess.run(command, check=True, capture_output=True)
    assert not (options and list(tmp_path.rglob("*.npy")))
    assert {folder.name: outcome_of(folder) for folder in find_cases(tmp_path)} == {
        "const_3x3_bf16": (Status.PASSED, ""),
        "const_3x3_f32": (Status.PASSED, ""),
        "const_3x3_i4": (Status.PASSED, ""),
        "const_3x3_i48": (Status.PASSED, ""),
        "const_3x3_i64": (Status.SKIPPED, "it needs EXT-INT64"),
    }
