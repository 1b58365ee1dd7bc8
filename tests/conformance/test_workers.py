import multiprocessing
import sys

import pytest

from tosaspv.conformance.arm_tools import data_library
from tosaspv.conformance.workers import Lost, run_isolated
from tosaspv.toolchain.processes import crash_of


def test_a_crash_a_hang_and_an_exception_each_cost_one_job():
    jobs = {
        "before": "1",
        "crash": "__import__('os').kill(__import__('os').getpid(), 9)",
        "exit": "__import__('os')._exit(3)",
        "exception": "1 / 0",
        "after": "2",
    }
    by_job = dict(run_isolated(eval, jobs.values(), workers=2, timeout=120))
    results = {name: by_job[job] for name, job in jobs.items()}
    assert (results["before"], results["after"]) == (1, 2)
    assert results["crash"].reason == "the process crashed: Killed"
    assert results["exit"].reason == "the process crashed: exit status 3"
    assert results["exception"].reason.startswith("ZeroDivisionError")

    hangs = ["__import__('time').sleep(1000)"] * 2
    lost = [result for _, result in run_isolated(eval, hangs, workers=1, timeout=0.3)]
    assert [isinstance(each, Lost) and "no result" in each.reason for each in lost] == [True] * 2
    assert not multiprocessing.active_children()


def test_a_crash_as_windows_reports_it():
    assert crash_of(0xC0000005) == "exception 0xC0000005"


@pytest.mark.parametrize(
    ("platform", "name"),
    [
        ("win32", "tosa_reference_generate_lib.dll"),
        ("darwin", "libtosa_reference_generate_lib.dylib"),
    ],
)
def test_arms_library_is_named_as_in_each_platforms_wheel(monkeypatch, platform, name):
    assert data_library().is_file()
    monkeypatch.setattr(sys, "platform", platform)
    assert data_library().name == name


def test_leaving_early_stops_the_workers():
    results = run_isolated(eval, ["1", "__import__('time').sleep(1000)"], workers=2, timeout=120)
    assert next(results) == ("1", 1)
    results.close()
    assert not multiprocessing.active_children()
