"""From a float model to a file that Arm's runner takes, and its worst layers, by commands alone."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from support.arm_sdk import run_scenario
from support.commands import command, succeeding
from support.quantizing import decibels, weights

import tosaspv

PIXELS = np.random.default_rng(0).integers(0, 256, (16, 12, 10, 3), np.uint8)
NORMALIZE = "--normalize", "image=0.5,0.4,0.3:0.25"
CAMERA = "--interface", "image=uint8,1/255,0", "--nhwc", *NORMALIZE
QUANTIZE = "quantize", "model.onnx", "--target", "plain-int", "--calibrate", "pixels.npy"


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    """The middle layer has a weight so large that its others round to little."""
    monkeypatch.chdir(tmp_path)
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 18]>
        g (float[n,3,height,width] image) => (float[n,4,height,width] y) {
            first = Conv<pads=[1,1,1,1]>(image, k) relu = Relu(first)
            coarse = Conv<pads=[2,2,2,2]>(relu, l) y = Conv(coarse, m) }"""
    )
    arrays = {"k": weights(8, 3, 3, 3), "l": weights(64, 8, 5, 5), "m": weights(4, 64, 1, 1)}
    arrays["k"][0], arrays["l"][:, 0] = 0, 1e4
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, arrays.values(), arrays))
    onnx.save(model, "model.onnx")
    np.save("pixels.npy", PIXELS)
    np.save("picture.npy", PIXELS[:1])


def test_a_cameras_picture_runs_under_arms_runner():
    printed = succeeding(*QUANTIZE, *CAMERA, "--goal", "30", "--scenario", "-o", "q.vgf").out
    assert "image  ui8[1, 12, 10, 3]" in printed and "times the float model's" in printed
    np.save("real.npy", PIXELS[:1] / 255)
    words = "-i", "real.npy", "--real-values", "--backend", "numpy", "--save-inputs", "."
    succeeding("run", "q.vgf", *words)
    np.testing.assert_array_equal(np.load("input_0.npy"), PIXELS[:1], strict=True)
    run_scenario(Path("q.scenario.json").resolve())
    normal = np.float32((PIXELS[:1] / 255 - (0.5, 0.4, 0.3)) / 0.25).transpose(0, 3, 1, 2)
    (expected,) = onnxruntime.InferenceSession("model.onnx").run(None, {"image": normal})
    scale, zero_point = tosaspv.load("q.vgf").interface.outputs[0].quantization
    found = (np.load("output_0.npy") - np.float64(zero_point)) * scale
    assert decibels(found, expected.transpose(0, 2, 3, 1)) > 28


@pytest.mark.parametrize("module", ["q.vgf", "q.spv"])
def test_the_least_accurate_layer_is_named(module):
    succeeding(*QUANTIZE, *CAMERA, "--goal", "0", "-o", module)
    words = "compare", module, "--against", "model.onnx", "-i", "picture.npy", *NORMALIZE
    printed = succeeding(*words, "--backend", "numpy").out
    rows = {
        line.split()[4]: float(line.split()[0]) for line in printed.splitlines() if "dB " in line
    }
    assert rows["first"] > 35 and rows["relu"] > 35 and rows["coarse"] < 25
    assert "adds most noise: coarse" in printed and "fitted" not in printed
    assert "tolerance" in command(*words, "--backend", "numpy", "--tolerance", "1e-3").error


def test_a_model_agrees_with_its_compiled_module_in_every_layer():
    succeeding("compile", "model.onnx", "--input-shape", "2x3x4x5", "--debug-names", "-o", "f.spv")
    words = "compare", "f.spv", "--against", "model.onnx", "--tolerance", "1e-5"
    assert succeeding(*words, "--backend", "compute").out.count("1.000000") == 5


def test_integers_without_a_stored_scale_get_a_fitted_one():
    succeeding(*QUANTIZE, *CAMERA, "--precise", "*", "-o", "q.spv")
    graph = tosaspv.load("q.spv")
    bare = tosaspv.Graph(graph.inputs, graph.outputs, interface=graph.interface)
    tosaspv.save(bare, "bare.spv", debug_names=True)
    words = "--against", "model.onnx", "-i", "picture.npy", "--backend", "numpy", *NORMALIZE
    printed = succeeding("compare", "bare.spv", *words).out
    (row,) = (line.split() for line in printed.splitlines() if "dB " in line and "image" in line)
    assert float(row[0]) > 35 and row[-1] == "fitted"


@pytest.mark.parametrize("backend", ["compute", "graph"])
def test_bench_totals_by_layer(backend):
    """In a process of its own, as Arm's layer must be asked to profile before a device opens."""
    succeeding(*QUANTIZE, *CAMERA, "--goal", "0", "-o", "q.vgf")
    words = [sys.executable, "-m", "tosaspv", "bench", "q.vgf", "--runs", "1", "--backend", backend]
    printed = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    heading, *rows = (line.split() for line in printed.split("\n\n")[-1].splitlines())
    assert heading[-1] == "layer" and {"first", "coarse", "y"} <= {row[-1] for row in rows}
    assert sum(float(row[3].rstrip("%")) for row in rows) == pytest.approx(100, abs=1)


def test_samples_fill_in_the_dimensions_of_mlir():
    type = "tensor<?x?x3xf32>"
    Path("abs.mlir").write_text(
        f"func.func @main(%x: {type}) -> {type} {{\n"
        f"  %y = tosa.abs %x : ({type}) -> {type}\n  return %y : {type}\n}}"
    )
    np.save("rows.npy", weights(8, 2, 5, 3))
    assert (
        "[2, 5, 3]"
        in succeeding("quantize", "abs.mlir", "--calibrate", "rows.npy", "-o", "q.spv").out
    )


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["-o", "q.vfg"], "must end in .spv, .vgf or .tosa"),
        (["-o", "q.spv", "--scenario"], "must end in .vgf"),
        (["-o", "q.tosa", "--bind", "image=0:1"], "without bindings"),
        (["-o", "folder.vgf"], "is a folder"),
    ],
)
def test_a_bad_output_is_told_before_any_work(words, problem):
    Path("folder.vgf").mkdir()
    Path("model.onnx").write_bytes(b"It is never read.")
    for start in (QUANTIZE, ("compile", "model.onnx")):
        assert problem in command(*start, *words).err


def test_a_metrics_file_is_an_input_that_is_kept():
    Path("metric.py").write_text(text := "def score(*_): return 30.0")
    Path("q.spv").symlink_to("metric.py")
    assert "an input" in command(*QUANTIZE, "--metric", "metric.py:score", "-o", "q.spv").err
    assert Path("metric.py").read_text() == text
