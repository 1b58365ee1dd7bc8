"""`tosaspv quantize`, from files to a module that `show` and `run` take."""

from pathlib import Path

import numpy as np
import pytest
from support.commands import command, succeeding
from support.quantizing import decibels, drawn, graph_of, results, weights

import tosaspv
from tosaspv import ops

GRAPH = graph_of(lambda x, y: ops.mul(ops.matmul(x, weights(1, 8, 8)), y), (1, 2, 8), (1, 2, 8))
SAMPLES = drawn(GRAPH, 12)
QUANTIZE = "quantize", "float.spv", "--target", "plain-int"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tosaspv.save(GRAPH, "float.spv", validate=False)
    xs, ys = map(np.concatenate, zip(*SAMPLES, strict=True))
    np.savez("all.npz", x=xs, y=ys)
    np.save("xs.npy", np.asfortranarray(xs))
    np.save("ys.npy", ys)
    Path("each").mkdir()
    for number, (x, y) in enumerate(SAMPLES):
        np.savez(f"each/{number}.npz", x=x, y=y)


@pytest.mark.parametrize("module", ["out.spv", "out.vgf"])
def test_the_module_carries_its_scales(module):
    printed = succeeding(*QUANTIZE, "--calibrate", "all.npz", "-o", module, "--verbose").out
    assert "calibrated on 11 samples, and tested on 1 more" in printed and "matmul_1" in printed
    assert succeeding("show", module).out.count("zero point") == 3
    succeeding("validate", module, "--target", "plain-int")
    succeeding("run", module, "-i", "each/0.npz", "--real-values", "--backend", "numpy", "-o", ".")
    assert decibels(np.load("output_0.npy"), results(GRAPH, SAMPLES[:1])[0]) > 30


def test_every_layout_of_samples_gives_the_same_module():
    layouts = [["all.npz"], ["each"], ["xs.npy", "ys.npy"], ["y=ys.npy", "x=xs.npy"]]
    modules = set()
    for data in layouts:
        succeeding(*QUANTIZE, "--calibrate", *data, "-o", "out.spv")
        modules.add(Path("out.spv").read_bytes())
    assert len(modules) == 1


def test_the_options_reach_the_result():
    words = "--calibrate", "each", "-o", "out.spv"
    printed = succeeding(*QUANTIZE, *words, "--test", "each/3.npz", "--state", "out=y").out
    assert "calibrated on 12 samples" in printed
    interface = tosaspv.load("out.spv").interface
    assert interface.outputs[0].quantization == interface.inputs[1].quantization
    assert "in 1 of 4 layers: out" in succeeding(*QUANTIZE, *words, "--precise", "out").out
    assert "PRO-FP" in succeeding("quantize", "float.spv", *words, "--to", "FP16").out


@pytest.mark.parametrize(
    ("data", "complaint"),
    [("xs.npy", "'y' is not given"), ("none.npy", "none.npy"), ("each", "7.npz: input 'y' needs")],
)
def test_bad_samples_are_named_and_nothing_is_written(data, complaint):
    np.savez("each/7.npz", x=SAMPLES[0][0], y=np.zeros((1, 3, 8), np.float32))
    assert complaint in command(*QUANTIZE, "--calibrate", data, "-o", "out.spv").error
    assert not Path("out.spv").exists()


def scatter(x_names, y_names):
    """Each sample in two files of float64, named by these patterns."""
    for number, arrays in enumerate(SAMPLES):
        for pattern, array in zip((x_names, y_names), arrays, strict=True):
            Path(pattern).parent.mkdir(exist_ok=True, parents=True)
            np.save(pattern.format(number), array.astype(np.float64))


@pytest.mark.parametrize(
    ("x_names", "y_names", "data"),
    [
        ("p/{}.npy", "q/{}.npy", ["p", "q"]),
        ("p/{}.npy", "q/m{:03}.npy", ["y=q", "x=p"]),
        ("x/{}.npy", "y/{}.npy", ["y", "x"]),
        ("p/input_{}.npy", "q/input_{}.npy", ["p", "q"]),
        ("d/x/{}.npy", "d/y/{}.npy", ["d"]),
        ("d/x_{}.npy", "d/y_{}.npy", ["d"]),
        ("d/{}-x.npy", "d/{}-y.npy", ["d"]),
        ("p/{}.npy", "q/{}.npy", [f"{side}/{n}.npy" for side in "pq" for n in range(12)]),
        ("p/{}.npy", "q/{}.npy", [f"{side}/{n}.npy" for n in range(12) for side in "pq"]),
    ],
)
def test_files_for_each_input_are_paired(x_names, y_names, data):
    scatter(x_names, y_names)
    succeeding(*QUANTIZE, "--calibrate", *data, "-o", "found.spv")
    succeeding(*QUANTIZE, "--calibrate", "all.npz", "-o", "expected.spv")
    assert Path("found.spv").read_bytes() == Path("expected.spv").read_bytes()


@pytest.mark.parametrize(
    ("x_names", "y_names", "data", "complaint"),
    [
        ("d/p{}.npy", "d/q{}.npy", ["d"], "cannot tell which input"),
        ("p/{}.npy", "q/{}.npy", ["p"], "cannot tell which input"),
        ("p/{}.npy", "q/1{}.npy", ["p", "q"], "their names differ"),
        ("p/{}.npy", "q/one.npy", ["p", "q"], "12 for 'x', 1 for 'y'"),
    ],
)
def test_files_that_cannot_be_paired_are_refused(x_names, y_names, data, complaint):
    scatter(x_names, y_names)
    assert complaint in command(*QUANTIZE, "--calibrate", *data, "-o", "out.spv").error


def test_only_a_goal_that_was_asked_for_fails_the_command():
    Path("mine.py").write_text("def low(floats, quantized, inputs):\n    return 3\n")
    words = *QUANTIZE, "--calibrate", "all.npz", "-o", "out.spv", "--metric", "mine.py:low"
    assert "goal of 25 is missed, at 3" in succeeding(*words).err
    assert "misses the goal 4" in command(*words, "--goal", "4").error
    assert "goal of 3 is met" in succeeding(*words, "--goal", "3", "--budget", "1").out


@pytest.mark.parametrize(
    ("metric", "complaint"),
    [("mine.py:bad", "KeyError: 'z'"), ("mine.py:none", "no function"), ("bad", "no file")],
)
def test_a_bad_metric_is_told_as_the_users(metric, complaint):
    Path("mine.py").write_text("def bad(floats, quantized, inputs):\n    return inputs['z']\n")
    words = "--calibrate", "all.npz", "-o", "out.spv", "--metric", metric
    assert complaint in command(*QUANTIZE, *words).error
