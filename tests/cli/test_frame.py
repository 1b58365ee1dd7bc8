import os
import pty
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
from support.commands import command, succeeding

import tosaspv
from tosaspv.cli import frame, terminal
from tosaspv.cli.frame import COMMANDS

pytestmark = pytest.mark.usefixtures("samples")

TOSASPV = [sys.executable, "-m", "tosaspv"]


def test_help_and_version():
    assert all(name in succeeding("--help").out for name in COMMANDS)
    assert succeeding("help", "run") == succeeding("run", "-h")
    assert succeeding("--version").out == f"tosaspv {tosaspv.__version__}\n"


@pytest.mark.parametrize(
    "line",
    [
        "",
        "frobnicate",
        "compile model.tosa",
        "compile model.tosa -o a.spv --input-shape 1xAx3",
        "compile model.tosa -o a.spv --input-shape a=1 --input-shape a=2",
        "compile model.tosa -o a.spv --profiles PRO-BIG",
        "compile model.tosa -o a.spv --level 4K",
        "compile model.tosa -o a.spv --no-fold --single-round",
        "run model.tosa --backend cuda",
        "run model.tosa --seed -1",
        "run model.tosa --random --tolerance nan",
        "show model.tosa --graph --dot",
        "compare model.tosa --backend numpy",
        "bench model.tosa --runs 0",
    ],
)
def test_wrong_usage(line):
    outcome = command(*line.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert "usage: tosaspv" in outcome.err


@pytest.mark.parametrize(
    "shape", ["image=2x8x8x1", " image = 2 X 8 x 8 x 1 ", "0=2,8,8,1", "[2, 8, 8, 1]", "2 8 8 1"]
)
def test_options_in_any_case_and_spacing(shape):
    printed = succeeding("SHOW", "--Input_Shape", shape, "model.mlir", "--LEVEL= None").out
    assert "i8[2, 8, 8, 1]" in printed


def test_notes_go_to_stderr_once():
    outcome = succeeding("compare", "model.mlir", "--backend", "numpy", "--against", "unfolded")
    assert "note" not in outcome.out
    assert outcome.err.count("note: model.mlir: ") == 1


@pytest.mark.parametrize(
    ("failure", "said"),
    [(MemoryError(), "out of memory"), (KeyError("k"), "a fault in tosaspv")],
)
def test_no_traceback_for_what_was_not_foreseen(monkeypatch, failure, said):
    def fail(*arguments, **keywords):
        raise failure

    monkeypatch.setattr(tosaspv, "load", fail)
    outcome = command("show", "model.tosa")
    assert outcome.status == 1
    assert said in outcome.err and "Traceback" not in outcome.err


def test_a_broken_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*TOSASPV, "show", "model.tosa"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_stdout_is_one_error():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        result = subprocess.run(
            [*TOSASPV, "show", "model.tosa"], stdout=full, stderr=subprocess.PIPE
        )
    assert (result.returncode, result.stderr) == (1, b"error: No space left on device\n")


def test_a_terminal_shows_progress_and_ctrl_c_ends_it():
    screen, attached = pty.openpty()
    endless = ["bench", "model.tosa", "-i", "x.npy", "--backend", "numpy", "--runs", "1000000000"]
    with subprocess.Popen(
        [*TOSASPV, *endless],
        stderr=attached,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(attached)
        shown = b""
        while b"measuring..." not in shown:
            shown += os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
        while b"interrupted" not in shown:
            shown += os.read(screen, 1000)
    os.close(screen)
    assert process.returncode == 130
    assert b"Traceback" not in shown


def test_ctrl_c_waits_for_a_command_to_load(monkeypatch):
    finished = []

    def interrupted_import(name):
        signal.raise_signal(signal.SIGINT)
        finished.append(name)

    monkeypatch.setattr(frame, "importlib", SimpleNamespace(import_module=interrupted_import))
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    outcome = command("doctor")
    signal.signal(signal.SIGINT, usual)
    assert (outcome, finished) == ((130, "", "interrupted\n"), ["tosaspv.cli.doctor"])


def test_closed_streams_do_not_stop_the_work(samples):
    line = ["sh", "-c", '"$@" >&- 2>&-', "sh", *TOSASPV, "compile", "model.mlir", "-o", "a.spv"]
    subprocess.run(line, check=True)
    assert tosaspv.validate("a.spv").ok


def test_a_name_prints_in_any_encoding(samples):
    result = subprocess.run(
        [*TOSASPV, "compile", "model.tosa", "-o", "é.spv"],
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
    )
    assert (result.returncode, result.stderr) == (0, b"")
    assert (samples / "é.spv").exists()


def test_figures_are_short():
    sizes = [terminal.size(count) for count in (0, 999, 1234, 45_600_000)]
    assert sizes == ["0 B", "999 B", "1.23 kB", "45.6 MB"]
    assert [terminal.duration(time) for time in (5e-7, 0.01234, 1234)] == [
        "0.5 us",
        "12.3 ms",
        "1234 s",
    ]
