"""The program `run`, on exported models."""

import io
import shutil
import sys

import ml_dtypes
import numpy as np
import pytest
from support import libraries
from support.commands import ROOT
from support.interfaces import with_callers_types
from support.libraries import outputs_in

import tosaspv
from tosaspv import Graph, ops

HOSTILE = 'a"b\\c */ ??/ %s ${x};\n\u00e9'


@pytest.fixture(scope="module")
def awkward(build, tmp_path_factory):
    """Every kind of output that is not simply computed, and types that are not the caller's."""
    folder = tmp_path_factory.mktemp("awkward")
    ids, pixels = ops.input(HOSTILE, (2, 3, 5), "i32"), ops.input("pixels", (7,), "i8")
    half = ops.input("half", (3,), "f16")
    negated = ops.negate(ids)
    outputs = {
        "negated": negated,
        "again": negated,
        "reshaped": ops.reshape(pixels, (7, 1)),
        "constant": ops.const([1.5, 2.5]),
        "prepared": ops.tile(ops.const([1, 2, 3], "i16"), (30_000,)),
        "positive": ops.greater(half, 0),
    }
    types = {HOSTILE: "int64", "negated": "int64", "pixels": "uint8", "reshaped": "uint8"}
    graph = with_callers_types(Graph([ids, pixels, half], outputs), **types)
    tosaspv.save(graph, folder / "awkward.spv")
    arrays = [
        np.arange(-15, 15).reshape(2, 3, 5),
        np.uint8([0, 1, 127, 128, 200, 254, 255]),
        np.float16([-1, 0, 0.5]),
    ]
    for number, array in enumerate(arrays):
        np.save(folder / f"input_{number}.npy", array)
    program = build(libraries.export(folder / "awkward.spv", folder / "lib", "--gpu", "cpu"))
    return program, folder, list(tosaspv.Session(graph, "numpy").run(arrays).values())


@pytest.fixture
def inputs(awkward, tmp_path):
    (tmp_path / "in").mkdir()
    for path in awkward[1].glob("*.npy"):
        shutil.copy(path, tmp_path / "in")
    return tmp_path / "in"


def assert_same(folder, expected):
    for found, wanted in zip(outputs_in(folder), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("route", ["graph", "compute", "generic"])
def test_awkward_outputs(awkward, tmp_path, route):
    program, folder, expected = awkward
    words = (program, folder, tmp_path / "out", "--route", route, "--runs", "3")
    result = libraries.run(*words, emulated=route == "graph")
    assert result.returncode == 0 and "median of 3" in result.stdout, result
    assert_same(tmp_path / "out", expected)


def as_version_2(array):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version=(2, 0))
    return stream.getvalue()


def saved(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize(
    "spelling",
    [
        lambda array: saved(np.asfortranarray(array.astype(">i8"))),
        lambda array: as_version_2(array.astype(np.int32)),
    ],
)
def test_inputs_as_users_save_them(awkward, inputs, tmp_path, spelling):
    (inputs / "input_0.npy").write_bytes(spelling(np.load(inputs / "input_0.npy")))
    assert libraries.run(awkward[0], inputs, tmp_path / "out", validated=False).returncode == 0
    assert_same(tmp_path / "out", awkward[2])


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (saved(np.zeros((2, 3, 4), np.int64)), "needs i8 (2, 3, 5), and got i8 (2, 3, 4)"),
        (saved(np.zeros((2, 3, 5), ml_dtypes.bfloat16)), "and got V2"),
        (saved(np.full((2, 3, 5), 2**31)), "does not fit 32 bits"),
        (saved(np.zeros((2, 3, 5), np.int64))[:-1], "cut short"),
        (saved(np.zeros((2, 3, 5), np.int64))[:40], "not an array"),
        (saved(np.array([None])), "not an array"),
    ],
    ids=["shape", "type", "range", "data", "header", "pickle"],
)
def test_bad_inputs(awkward, inputs, tmp_path, content, complaint):
    (inputs / "input_0.npy").write_bytes(content)
    result = libraries.run(awkward[0], inputs, tmp_path / "out", validated=False)
    assert result.returncode == 1 and "input_0.npy" in result.stderr and complaint in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
        (lambda data: data[:21] + bytes([data[21] ^ 128]) + data[22:], "damaged"),
    ],
)
def test_damaged_weights_are_refused(awkward, tmp_path, damage, complaint):
    program, folder, _ = awkward
    (tmp_path / "w").write_bytes(damage((folder / "lib/awkward.weights").read_bytes()))
    result = libraries.run(program, folder, tmp_path / "out", "--weights", tmp_path / "w")
    assert result.returncode == 1 and complaint in result.stderr


def test_a_route_that_the_device_lacks_is_refused(awkward, tmp_path):
    for route, complaint in {"graph": "lacks an extension", "mali": "without that route"}.items():
        result = libraries.run(awkward[0], awkward[1], tmp_path, "--route", route, validated=False)
        assert result.returncode == 1 and complaint in result.stderr


def test_the_example_builds_with_cmake_and_writes_the_picture(tmp_path):
    example = ROOT / "examples" / "upscale"
    libraries.succeed([sys.executable, example / "make_model.py", tmp_path / "upscaler.spv"])
    library = libraries.export(tmp_path / "upscaler.spv", tmp_path / "a library", "--gpu", "cpu")
    program = libraries.cmake(example, tmp_path / "build", f"-DUPSCALER={library}") / "upscale"
    result = libraries.run(program, library / "upscaler.weights", tmp_path / "picture.ppm")
    assert result.returncode == 0, result
    header, pixels = (tmp_path / "picture.ppm").read_bytes().split(b"\n255\n", 1)
    assert header == b"P6\n320 240"
    picture = np.frombuffer(pixels, np.uint8).reshape(240, 320, 3)[8:-8, 8:-8].astype(float)
    red = 255 * (np.arange(8, 312) - 0.5) / 320  # The frame's gradient, between its pixels.
    assert np.abs(picture[..., 0] - red).max() < 1.5
    assert picture[112, 152, 2] == 40 and picture[112, 152 + 48, 2] == 230


def test_run_builds_with_cmake_and_finds_its_weights(pair, tmp_path):
    program = libraries.cmake(pair[0], tmp_path / "b") / "run"
    np.save(tmp_path / "input_0.npy", np.int32([[0, 1, 2], [3, 4, -5]]))
    assert libraries.run(program, tmp_path, tmp_path / "out").returncode == 0
    assert outputs_in(tmp_path / "out")[0].tolist() == [[1, 3, 5], [7, 9, -9]]
