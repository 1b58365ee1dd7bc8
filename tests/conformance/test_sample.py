"""Arm's generator and reference model against the whole path, on each backend."""

import itertools
import random
import tarfile

from support.cases import sample

from tosaspv.conformance.case_runner import Settings, Status, run_case, run_cases
from tosaspv.conformance.cases import find_cases, read_case
from tosaspv.conformance.expected_refusals import rules_for
from tosaspv.conformance.generating import GENERATED_OPERATORS

SMALL_FLOATS = {"EXT-BF16", "EXT-FP8E4M3", "EXT-FP8E5M2"}


def failures(cases, backend):
    outcomes = [run_case(case, Settings(backend)) for case in cases]
    assert outcomes
    return {each.folder.name: each.reason for each in outcomes if each.status is not Status.PASSED}


def test_valid_cases_pass_on_numpy():
    assert {case.operator for case in sample("positive")} == set(GENERATED_OPERATORS)
    assert failures(sample("positive"), "numpy") == {}


def one_of_each_operator():
    groups = itertools.groupby(sample("positive"), lambda case: case.operator)
    return [random.Random(operator).choice([*cases]) for operator, cases in groups]


def test_a_valid_case_of_each_operator_passes_on_compute():
    assert failures(one_of_each_operator(), "compute") == {}


def test_valid_cases_pass_on_graph():
    cases = one_of_each_operator()[::2]
    # The validation layer does not know these tensor formats yet, and workers run without it.
    newer = [case for case in cases if SMALL_FLOATS & {*case.extensions}]
    assert failures([case for case in cases if case not in newer], "graph") == {}
    outcomes = run_cases(newer, Settings("graph"), workers=1, timeout=300)
    assert {(each.status, each.reason) for each in outcomes} == {(Status.PASSED, "")}


def test_invalid_cases_are_refused_for_the_rule_that_they_break():
    assert all(rules_for(case.error) for case in sample("negative"))
    assert failures(sample("negative"), "numpy") == {}


def test_the_shared_corpus_passes_on_numpy(shared, tmp_path):
    with tarfile.open(shared / "conformance/cases.tar.xz") as archive:
        archive.extractall(tmp_path)
    cases = [read_case(folder) for folder in find_cases(tmp_path)]
    assert all(rules_for(case.error) for case in cases if not case.is_valid)
    assert failures(cases, "numpy") == {}
