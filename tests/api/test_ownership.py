"""A graph owns its weights: nothing that later happens to a file or an array changes it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import onnx_models, tflite_models

import tosaspv
from tosaspv import Graph, ops
from tosaspv.support.file_contents import contents_of, discard

SIDE = 600
WEIGHT = np.random.default_rng(0).standard_normal((1, SIDE, SIDE), np.float32)


def write_onnx(folder, **options):
    model = onnx_models.Model()
    x = model.input(WEIGHT, shape=["n", SIDE, SIDE])
    return model.saved(folder, model.Add(x, WEIGHT), **options)


def write_external(folder):
    return write_onnx(folder, save_as_external_data=True)


def write_tflite(folder):
    model = tflite_models.Model()
    x = model.input(WEIGHT, shape_signature=[-1, SIDE, SIDE])
    model.apply("ADD", [x, model.constant(WEIGHT)], "float32")
    return model.saved(folder)


def write_mlir(folder, weight=WEIGHT):
    fixed, free = (f"tensor<{n}x{weight.shape[1]}x{weight.shape[2]}xf32>" for n in (1, "?"))
    (folder / "m.mlir").write_text(f"""func.func @main(%x: {free}) -> {free} {{
      %w = "tosa.const"() <{{values = dense<"0x{weight.tobytes().hex()}"> : {fixed}}}>
        : () -> {fixed}
      %y = tosa.add %x, %w : ({free}, {fixed}) -> {free}
      return %y : {free} }}""")
    return folder / "m.mlir"


def writer_of(suffix):
    def write(folder):
        x = ops.input("x", WEIGHT.shape, "f32")
        tosaspv.save(Graph([x], ops.add(x, WEIGHT)), folder / f"m{suffix}", validate=False)
        return folder / f"m{suffix}"

    return pytest.param(write, 1, id=suffix)


def overwrite(folder):
    for path in folder.iterdir():
        with path.open("r+b") as file:
            file.write(bytes(path.stat().st_size))


def open_files_in(folder):
    links = (os.path.realpath(link) for link in Path("/proc/self/fd").glob("*"))
    return [link for link in links if link.startswith(str(folder))]


@pytest.mark.parametrize(
    ("write", "batch"),
    [
        *((write, 2) for write in (write_onnx, write_external, write_tflite, write_mlir)),
        *map(writer_of, (".spv", ".vgf", ".tosa")),
    ],
)
def test_a_model_outlives_its_files(tmp_path, write, batch):
    graph = tosaspv.load(write(tmp_path))
    assert not open_files_in(tmp_path)
    overwrite(tmp_path)
    session = tosaspv.Session(graph, "numpy")
    for rows in (1, batch):
        [y] = session.run(np.zeros((rows, SIDE, SIDE), np.float32)).values()
        np.testing.assert_array_equal(y, WEIGHT.repeat(rows, 0))


def test_a_branch_that_another_shape_takes_has_its_weights_too(tmp_path):
    model = onnx_models.Model()
    x = model.input(WEIGHT[0, :1], shape=["n", SIDE])
    branches = {}
    for name, row in ("then_branch", 0), ("else_branch", 1):
        nodes = [helper.make_node("Add", [x, f"w{row}"], [name])]
        branches[name] = onnx_models.subgraph(nodes, [], [name])
        branches[name].initializer.append(numpy_helper.from_array(WEIGHT[0, row], f"w{row}"))
    y = model.If(model.Equal(model.Size(x), np.int64(SIDE)), **branches)
    options = {"save_as_external_data": True, "all_tensors_to_one_file": False}
    onnx.save(model.proto(y), tmp_path / "m.onnx", **options)
    session = tosaspv.Session(tosaspv.load(tmp_path / "m.onnx"), "numpy")
    for path in tmp_path.iterdir():
        path.unlink()
    np.testing.assert_array_equal(session.run(np.zeros((2, SIDE), "f4"))[y][0], WEIGHT[0, 1])


def test_a_builder_copies_an_array_that_only_looks_read_only(tmp_path):
    np.save(tmp_path / "w.npy", WEIGHT)
    plain = WEIGHT.copy()
    views = np.load(tmp_path / "w.npy", mmap_mode="r"), np.broadcast_to(plain, plain.shape)
    constants = [ops.const(view) for view in views]
    overwrite(tmp_path)
    plain[:] = 0
    for constant in constants:
        np.testing.assert_array_equal(constant.known, WEIGHT)


def test_a_first_state_is_copied():
    x, first = ops.input("x", (2,), "f32"), np.float32([1, 2])
    graph = Graph([x], {"y": ops.abs(x)}).with_state({"y": "x"}, {"x": first})
    first[:] = 0
    assert graph.first_state()["x"].tolist() == [1, 2]


@pytest.mark.parametrize(("start", "end"), [(100, 200), (5000, 500_000), (2**16, 2**17)])
def test_discarding_bytes_keeps_their_neighbours(tmp_path, start, end):
    (tmp_path / "file").write_bytes(b"x" * 2**21)
    contents = contents_of(tmp_path / "file")
    discard(contents[start:end])
    assert bytes(contents[:start]) + bytes(contents[end:]) == b"x" * (2**21 - end + start)


PEAK = """
import re, sys, tosaspv, tosaspv.importers.onnx
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
before = peak()
tosaspv.load(sys.argv[1])
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("is_external", [False, True])
def test_unsigned_weights_are_held_once(tmp_path, is_external):
    model, weight = onnx_models.Model(), np.ones((2048, 2048), np.uint8)
    y = model.input(np.ones((1, 2048), np.float32))
    for _ in range(16):
        y = model.MatMul(y, model.DequantizeLinear(weight, 0.01, np.uint8(120)))
    path = model.saved(tmp_path, y, save_as_external_data=is_external)
    assert int(subprocess.check_output([sys.executable, "-c", PEAK, path])) < 1.5 * 16 * weight.size
