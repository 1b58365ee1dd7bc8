"""What `tosaspv export` writes and refuses, with no C compiler."""

from pathlib import Path

import numpy as np
import pytest
from support.commands import EDGES, command, succeeding

import tosaspv
from tosaspv import Graph, ops
from tosaspv.native.channels_last import transposed_at_the_boundary, with_channels_last
from tosaspv.native.library import name_after


def from_pytorch():
    """NCHW in and out, with arithmetic on both sides of the TRANSPOSEs, and a mask in NHWC."""
    image, mask = ops.input("image", (1, 3, 4, 5), "f32"), ops.input("mask", (1, 4, 5, 2), "f32")
    weights = np.random.default_rng(0).standard_normal((2, 1, 1, 3), np.float32)
    features = ops.mul(ops.conv2d(ops.transpose(ops.abs(image), (0, 2, 3, 1)), weights), mask)
    outputs = {"picture": ops.tanh(ops.transpose(features, (0, 3, 1, 2))), "features": features}
    return Graph([image, mask], outputs)


def test_channels_last_drops_the_transposes_and_keeps_the_results():
    graph = from_pytorch()
    names = transposed_at_the_boundary(tosaspv.fold(graph))
    assert names == ["image", "picture"]
    turned = tosaspv.fold(with_channels_last(graph, names))
    assert ops.transpose not in {node.op for node in turned.nodes}
    random = np.random.default_rng(1)
    image, mask = (random.standard_normal(each.shape, np.float32) for each in graph.inputs)
    before = tosaspv.Session(graph, "numpy").run([image, mask])
    after = tosaspv.Session(turned, "numpy").run([image.transpose(0, 2, 3, 1), mask])
    np.testing.assert_array_equal(after["picture"], before["picture"].transpose(0, 2, 3, 1))
    np.testing.assert_array_equal(after["features"], before["features"])


def test_the_options_for_nhwc(tmp_path):
    tosaspv.save(from_pytorch(), tmp_path / "a.spv")
    words = ("export", tmp_path / "a.spv", "-o", tmp_path / "a", "--gpu", "generic")
    assert "picture f32[1, 4, 5, 2]" in succeeding(*words, "--nhwc").out
    printed = succeeding(*words, "--nhwc-tensor", "image").out
    assert "image f32[1, 4, 5, 3]" in printed and "picture f32[1, 2, 4, 5]" in printed
    assert "'x' is not an input or output of rank 4" in command(*words, "--nhwc-tensor", "x").error


def test_every_family_by_default_and_the_same_bytes_each_time(tmp_path):
    def contents(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.[a-z]*")}

    printed = succeeding("export", EDGES, "-o", tmp_path / "a").out
    succeeding("export", EDGES, "-o", tmp_path / "b")
    assert all(name in printed for name in ("graph", "mali", "nvidia", "cpu", "generic"))
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--name", 'a")\nmessage('], "cannot name a C library"),
        (["--gpu", "voodoo"], "there is no GPU family 'voodoo'"),
        (["--state", "nothing=image"], "has no output 'nothing'"),
        (["--profiles", "PRO-FP"], "it needs PRO-INT"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, options, complaint):
    assert complaint in command("export", EDGES, "-o", tmp_path / "a", *options).error
    assert not (tmp_path / "a").exists()


def test_an_applications_own_cmake_file_is_not_overwritten(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("project(game)")
    assert "CMakeLists.txt: this is in the way" in command("export", EDGES, "-o", tmp_path).error
    assert [path.read_text() for path in tmp_path.iterdir()] == ["project(game)"]


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/a/kws_int8/model.v1.tosa", "kws_int8"),
        ("my net (2).onnx", "my_net_2"),
        ("3d.spv", "network_3d"),
        ("/model.spv", "network"),
        ("\u6a21\u578b.vgf", "network"),
    ],
)
def test_names_after_files(path, name):
    assert name_after(Path(path)) == name
