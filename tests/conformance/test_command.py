import json
import shlex
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from support.cases import sample, sample_root

from tosaspv.api.loading import load
from tosaspv.cli import main
from tosaspv.conformance import case_runner


def conformance(*words):
    return main(["conformance", "--backend", "numpy", *map(str, words)])


def copy_of(kind, destination, **changes):
    case = next(case for case in sample(kind) if case.operator == "BITWISE_NOT")
    shutil.copytree(case.folder, destination)
    description = json.loads((destination / "desc.json").read_text()) | changes
    (destination / "desc.json").write_text(json.dumps(description))
    return destination


def test_each_kind_of_failure_is_reported_with_a_command_that_repeats_it(tmp_path, capsys):
    copy_of("positive", tmp_path / "right")
    reference = copy_of("positive", tmp_path / "it's <wrong>\x01") / "ref-result-0.npy"
    np.save(reference, ~np.load(reference))
    copy_of("positive", tmp_path / "accepted", expected_failure=True)
    mislabelled = {"ERRORIF": "AxisLargerRank"}
    invalid = copy_of("negative", tmp_path / "other rule", test_details=mislabelled)
    shutil.copy(invalid / "test.tosa", copy_of("positive", tmp_path / "refused"))
    copy_of("positive", tmp_path / "escapes", ofm_file=["../result.npy"])
    (copy_of("positive", tmp_path / "not json") / "desc.json").write_text("{")

    words = ["--junit", tmp_path / "out.xml", "--failures", tmp_path / "f", "--target", "all"]
    assert conformance(tmp_path, *words) == 1
    assert "1 passed and 6 failed, with numpy" in capsys.readouterr().out
    report = ElementTree.parse(tmp_path / "out.xml").getroot()
    assert (report.get("tests"), report.get("failures")) == ("7", "6")
    assert [suite.get("tests") for suite in report if "checker" in suite.get("name")] == ["2"]
    failures = {case.get("name"): case.find("failure") for case in report.iter("testcase")}
    for name, reason in {
        "it's <wrong>\ufffd": "elements are wrong",
        "accepted": "was accepted",
        "refused": "reading: ",
        "other rule": "not for [axis]",
        "escapes": "not the name of a file",
        "not json": "is not JSON",
    }.items():
        assert reason in failures[name].get("message")

    assert "--target=all" in failures["other rule"].text
    assert main(shlex.split(failures["other rule"].text)[1:]) == 1
    assert "0 passed and 1 failed" in capsys.readouterr().out


def test_filters_and_a_target_choose_the_cases(capsys):
    words = ["--op", "Clz, exp", "--only", "valid", "--profiles", "int", "-j", 1]
    assert conformance(sample_root(), *words) == 0
    output = capsys.readouterr().out
    count = sum(case.operator == "CLZ" for case in sample("positive"))
    assert ["CLZ", f"{count}/{count}", "0/0", "0", "0"] in map(str.split, output.splitlines())
    assert "skipped: it needs PRO-FP" in output
    assert conformance(sample_root(), "-k", "no such name") == 1
    assert "leave none" in capsys.readouterr().err


def test_generated_cases_depend_on_the_seed_alone_and_can_be_taken_away(tmp_path, capsys):
    generated, taken = tmp_path / "generated", tmp_path / "taken"
    words = ["--generate", "--op", "clz", "--count", 1, "--seed", 1, "-j", 1]
    assert conformance(generated, *words, "--modules", taken) == 0
    (module,) = taken.glob("positive/clz/*/test.spv")
    assert [node.op.name for node in load(module).nodes] == ["CLZ"]
    same = sample_root() / module.parent.relative_to(taken)
    for file in ("test.tosa", "input-0.npy", "ref-result-0.npy"):
        assert module.with_name(file).read_bytes() == (same / file).read_bytes()
    assert conformance(generated, *words) == 1
    assert "new or empty" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 1, "holds no cases"),
        (["--op", "conv4d"], 2, "not an operator"),
        (["--seed", 1], 2, "--generate"),
    ],
)
def test_wrong_usage_gets_one_message(tmp_path, capsys, words, status, message):
    assert conformance(tmp_path, *words) == status
    assert message in capsys.readouterr().err


def test_generated_cases_fit_the_target(tmp_path, capsys):
    words = ["--generate", "--op", "add,conv3d,exp,rescale", "--count", 4, "-j", 1]
    assert conformance(tmp_path, *words, "--profiles=int", "--extensions=none", "--max-rank=4") == 0
    lines = capsys.readouterr().out.splitlines()
    assert not any("skipped:" in line for line in lines)
    assert "device:  8/8 valid cases passed, with numpy" in lines


def test_an_interrupted_run_resumes_and_a_finished_one_does_not(tmp_path, monkeypatch, capsys):
    for name in "abc":
        copy_of("positive", tmp_path / name)
    ran = []

    def run_cases(cases, settings, workers, timeout):
        for case in cases:
            ran.append(case.name)
            if len(ran) == 3:
                raise KeyboardInterrupt
            yield case_runner.run_case(case, settings)

    monkeypatch.setattr(case_runner, "run_cases", run_cases)
    assert conformance(tmp_path) == 130
    printed = capsys.readouterr().out
    assert "2 passed and 0 failed" in printed and "1 case did not run" in printed
    (tmp_path / ran[0] / "notes.txt").write_text("a case that has changed runs again")
    assert conformance(tmp_path) == 0
    assert "3 passed" in capsys.readouterr().out
    assert conformance(tmp_path) == 0
    assert [sorted(ran[3:5]), sorted(ran[5:])] == [sorted([ran[0], ran[2]]), ["a", "b", "c"]]
