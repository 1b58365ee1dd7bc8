"""`compare`, `bench`, `doctor` and `setup`."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.commands import command, succeeding

import tosaspv
from tosaspv.inspect import timing
from tosaspv.runtime.profiling import KernelTime
from tosaspv.toolchain import cache

pytestmark = pytest.mark.usefixtures("samples")


@pytest.mark.parametrize("against", ["numpy", "unfolded"])
def test_compare_finds_agreement(against):
    printed = succeeding("compare", "model.mlir", "--against", against, "--save", "case").out
    assert "the outputs agree" in printed
    assert not Path("case").exists()


def test_compare_runs_what_is_not_tosa_unfolded_on_numpy():
    Path("wide.mlir").write_text("""func.func @main(%x: i8) -> i32 {
        %r = arith.extui %x : i8 to i32
        return %r : i32 }""")
    printed = succeeding("compare", "wide.mlir", "--backend=compute", "--against=unfolded").out
    assert "folded against unfolded on numpy: the outputs agree" in printed


def test_compare_names_the_operator_and_saves_a_case(wrong_folding):
    sides = ["--backend", "numpy", "--against", "unfolded"]
    outcome = command("compare", "model.mlir", *sides, "--save", "case")
    assert outcome.status == 1
    assert "first to diverge: RESCALE, step 3 of 5\n  model.mlir:" in outcome.out
    assert [node.op.name for node in tosaspv.load("case/model.spv").nodes] == ["RESCALE"]

    succeeding("run", "case/model.spv", "-i", "case", "-o", "out", "--backend=numpy", "--no-fold")
    np.testing.assert_array_equal(np.load("out/output_0.npy"), np.load("case/expected_0.npy"))
    assert "step 1 of 1" in command("compare", "case/model.spv", "-i", "case", *sides).out


def test_bench_lists_kernels_and_traces_them():
    line = "bench model.tosa --backend compute --runs 3 --trace trace.json --tune"
    printed = succeeding(*line.split()).out
    for part in ("first run", "median of 3;", "on the device", "CONV2D RESCALE"):
        assert part in printed
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert sum(event["args"]["multiply_adds"] for event in slices) == 8 * 8 * 4 * 9
    assert all(event["name"] in printed and event["dur"] > 0 for event in slices)
    ends = [event["ts"] + event["dur"] for event in slices]
    assert [event["ts"] for event in slices] == pytest.approx([0, *ends[:-1]])


def test_bench_groups_like_kernels_and_puts_the_slowest_first(monkeypatch):
    blocks = [KernelTime("rows", ("EXP",), 0, 1e-3, (f"block{n}",)) for n in range(12)]
    various = [KernelTime("product", ("MATMUL",), 1000 * n, 1e-5 * n) for n in range(1, 31)]
    head = KernelTime("window", ("CONV2D",), 10**7, 5e-3, ("head" * 30,))
    monkeypatch.setattr(timing, "kernel_times", lambda *_: [*various, head, *blocks])

    def table(*options, part=1):
        printed = succeeding("bench", "model.tosa", "--backend=compute", "--runs=1", *options).out
        return [" ".join(line.split()) for line in printed.split("\n\n")[part].splitlines()]

    rows = table()
    assert rows[1] == "12 12 ms 55.4% rows EXP block0 and 11 more"
    assert rows[2] == f"1 5 ms 23.1% 2.00 window CONV2D {'head' * 7}he...ad{'head' * 7}"
    assert rows[20].startswith("13 910 us 4.2% 0.10 the others")
    assert rows[21].startswith("43 21.") and rows[21].endswith("in all")
    rows = table(part=2)
    assert rows[1].startswith("1 5 ms 23.1% 2.00 head") and len(rows) == 1 + 14
    assert rows[2] == "30 4.65 ms 21.5% 0.10 (in no layer)"
    rows = table("--all-kernels")
    assert len(rows) == 1 + 43 + 1 and rows[31].endswith("head" * 30)


def test_numpy_has_latency_but_no_trace():
    line = ["bench", "model.tosa", "--backend", "numpy", "--runs", "2"]
    assert "steady run" in succeeding(*line).out
    assert "--backend compute" in command(*line, "--trace", "trace.json").error


def test_doctor_lists_the_device(device):
    printed = succeeding("doctor").out
    assert device.name in printed and "spirv-val" in printed and "MISSING" not in printed


def test_without_spirv_val_nothing_claims_that_it_passed(samples, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(cache, "cache_root", lambda: samples / "empty")
    doctor = command("doctor")
    assert doctor.status == 1
    assert "MISSING" in doctor.out and "remedy: run `tosaspv setup`" in doctor.out
    compiled = succeeding("compile", "model.tosa", "-o", "a.spv")
    assert "tosaspv setup" in compiled.out + compiled.err


def test_setup_says_where_things_are():
    assert str(cache.SPIRV_TOOLS.prefix) in succeeding("setup").out
