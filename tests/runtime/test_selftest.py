"""`tosaspv doctor --test`."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.commands import command, succeeding

from tosaspv.codegen.strategies import STRATEGIES
from tosaspv.conformance.selftest import element_probes, layer_probes, probe_runner
from tosaspv.conformance.workers import Lost
from tosaspv.runtime.vulkan.compute import ComputeExecutor


@pytest.mark.parametrize("name", [*element_probes.PROBES, *layer_probes.PROBES])
def test_each_probe_passes(name):
    verdict = probe_runner.run_probe(None, None, name)
    assert verdict.kernels and not verdict.faults


def test_each_candidate_of_each_strategy_is_probed():
    assert {recipe.strategy for recipe in probe_runner.PROBES.values()} == {None, *STRATEGIES}
    verdict = probe_runner.run_probe(None, "radeon", "rows 0")
    assert len([name for name in verdict.kernels if name.startswith("rows")]) > 1
    assert not verdict.faults


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("RECIPROCAL", lambda y: y * np.float32(1 + 2**-21)),
        ("scatter 0", lambda y: y[::-1, ::-1]),
        ("MATMUL tiny f32", lambda y: y * np.float32(1.001)),
        ("MATMUL tiny i8", lambda y: y + (y == y.max())),
    ],
)
def test_a_slightly_wrong_device_fails(monkeypatch, name, damage):
    run = ComputeExecutor.run
    monkeypatch.setattr(ComputeExecutor, "run", lambda *given: [*map(damage, run(*given))])
    assert "are wrong" in probe_runner.run_probe(None, None, name).faults[0]


@pytest.fixture
def two_probes(monkeypatch, tmp_path):
    monkeypatch.setattr(
        probe_runner, "PROBES", {name: probe_runner.PROBES[name] for name in ("EXP", "LOG")}
    )
    monkeypatch.chdir(tmp_path)


def test_the_report(two_probes, device):
    assert "2 of 2 probes pass" in succeeding("doctor", "--test", "--gpu", "Mali").out
    report = json.loads(Path("tosaspv-report.json").read_text())
    assert (report["device"], report["profile"]["family"]) == (device.name, "mali")
    assert [(each["probe"], each["faults"]) for each in report["probes"]] == [
        ("EXP", []),
        ("LOG", []),
    ]


def test_a_driver_that_crashes_is_reported(two_probes, monkeypatch):
    lost = Lost("the process crashed: Aborted", 1)
    monkeypatch.setattr(
        probe_runner, "run_isolated", lambda _, jobs, *__: ((job, lost) for job in jobs)
    )
    outcome = command("doctor", "--test", "--report", "sent.json")
    assert outcome.status == 1 and "FAILED  EXP  the process crashed: Aborted" in outcome.out
    assert "Aborted" in Path("sent.json").read_text()
