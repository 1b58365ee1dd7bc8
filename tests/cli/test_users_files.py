"""No command replaces a file that it read, or one that is the user's own and was not named."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.commands import EDGES, IMAGE, command, succeeding

import tosaspv
from tosaspv import ops
from tosaspv.api.case_folder import save_case

EXPORT = ("export", EDGES, "--gpu", "generic", "-o", ".")
KERNELS = ("show", EDGES, "--kernels", "--gpu", "mali", "--save", ".")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dense(seed=0):
    x = ops.input("x", (1, 4, 4, 3), "f32")
    weights = np.random.default_rng(seed).standard_normal((8, 3, 3, 3), np.float32)
    return tosaspv.Graph([x], ops.conv2d(x, weights))


def weights_of(graph):
    return max((constant.data for constant in graph.constants), key=np.size).tolist()


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        ("quantize", "m.spv", "--calibrate", "x.npy", "-o", "m.spv"),
        ("quantize", "m.spv", "--calibrate", "x.npy", "-o", "link.spv"),
        ("quantize", "m.spv", "--calibrate", "x.npy", "-o", "m.SPV"),
        ("bench", "m.spv", "-i", "x.npy", "--runs", "1", "--trace", "x.npy"),
    ],
)
def test_an_input_is_kept(words):
    tosaspv.save(dense(), "m.spv")
    Path("link.spv").symlink_to("m.spv")
    np.save("x.npy", np.linspace(-1, 1, 48, dtype=np.float32).reshape(1, 4, 4, 3))
    before = everything()
    assert "is an input of the command" in command(*words).error
    assert everything() == before


@pytest.mark.parametrize(
    ("mine", "words"),
    [
        ("runtime/memory.c", EXPORT),
        ("model.cmake", EXPORT),
        ("edges.weights", EXPORT),
        ("kernels.json", KERNELS),
        ("kernel_0.spv", KERNELS),
        ("m.scenario.json", ("compile", EDGES, "-o", "m.vgf", "--scenario")),
    ],
)
def test_a_file_in_the_way_is_kept_and_an_earlier_output_is_not(mine, words):
    Path(mine).parent.mkdir(exist_ok=True)
    Path(mine).write_text("mine")
    assert f"{mine}: this is in the way" in command(*words).error
    assert everything() == {Path(mine): b"mine"}
    Path(mine).unlink()
    succeeding(*words)
    first = everything()
    succeeding(*words, "--input-shape", "2x8x8x1")
    assert everything() != first


def test_an_exported_source_is_kept_once_it_is_edited():
    succeeding(*EXPORT)
    source = Path("program/run.c")
    source.write_bytes(source.read_bytes().replace(b"\n", b"\r\n"))
    succeeding(*EXPORT)
    source.write_text("/* mine */")
    assert "run.c: this is in the way" in command(*EXPORT).error


def test_a_saved_case_replaces_only_an_earlier_one():
    for name in ("input_224x224.npy", "input_7.npy", "input_0.npy"):
        np.save(name, IMAGE)
    with pytest.raises(tosaspv.FileError, match=r"input_0\.npy: this is in the way"):
        save_case(Path(), dense(), [IMAGE + 1], [IMAGE])
    Path("input_0.npy").unlink()
    save_case(Path(), dense(), [IMAGE, IMAGE], [IMAGE])
    save_case(Path(), dense(1), [IMAGE + 1], [IMAGE])
    names = sorted(path.stem for path in Path().glob("input_*"))
    assert names == ["input_0", "input_224x224", "input_7"]


@pytest.mark.parametrize("constants", ["none", "link", "file"])
def test_a_module_and_its_constants_go_through_a_link_together(constants):
    tosaspv.save(dense(), "store/v1.spv")
    Path("latest.spv").symlink_to("store/v1.spv")
    if constants == "link":
        Path("latest.constants.npz").symlink_to("store/v1.constants.npz")
    if constants == "file":
        Path("latest.constants.npz").write_bytes(Path("store/v1.constants.npz").read_bytes())
    tosaspv.save(dense(1), "latest.spv")
    for name in ("latest.spv", "store/v1.spv"):
        assert weights_of(tosaspv.load(name)) == weights_of(dense(1))


def test_constants_that_another_module_shares_by_a_link_are_kept():
    tosaspv.save(dense(), "v1.spv")
    Path("v2.constants.npz").symlink_to("v1.constants.npz")
    tosaspv.save(dense(1), "v2.spv")
    assert weights_of(tosaspv.load("v1.spv")) == weights_of(dense())


_ENDED_WHILE_WRITING = """
import pathlib, signal, sys
from tosaspv.support.atomic import write_files
write_files({pathlib.Path("a"): b"new", pathlib.Path("b"): lambda _: signal.raise_signal(%d)})
"""


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_leaves_no_draft(ending):
    Path("a").write_text("old")
    code = _ENDED_WHILE_WRITING % ending
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -ending
    if ending == signal.SIGKILL:
        assert len(everything()) == 3
        tosaspv.save(dense(), "m.vgf")
        Path("m.vgf").unlink()
    assert everything() == {Path("a"): b"old"}
