import runpy
import sys

import numpy as np
import pytest
from support.commands import ROOT

import tosaspv

EXAMPLES = ROOT / "examples"


@pytest.fixture
def printed_by(tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_first_graph(printed_by, tmp_path):
    assert printed_by("first_graph.py") == "[[[0 0 1 1 0]]]\n"
    assert tosaspv.validate(tmp_path / "slope.spv").ok


def test_custom_rule(printed_by):
    before, after, log = printed_by("custom_rule.py").split("\n\n")
    assert "ABS" in before and "ABS" not in after
    assert log.split() == ["1", "abs_of_sigmoid"]


def test_demo_reads_every_digit(printed_by, device):
    printed = printed_by("demo.py", "9081726354")
    assert "The network reads 9081726354." in printed
    assert device.name in printed and "PAD" not in printed


def test_resnet18_names_what_is_in_the_picture(printed_by):
    for module in ("huggingface_hub", "safetensors", "skimage"):
        pytest.importorskip(module, reason="needs the examples extra, and downloads 47 MB")
    assert printed_by("resnet18.py", "--backend", "numpy").splitlines()[1].endswith("espresso")


def test_search_finds_the_sentence_that_means_the_same(printed_by):
    for module in ("huggingface_hub", "tokenizers"):
        pytest.importorskip(module, reason="needs the examples extra, and downloads 90 MB")
    best = printed_by("search_sentences.py", "Fixing a puncture on a bike").splitlines()[0]
    assert "bicycle tyre" in best


@pytest.mark.parametrize(("size", "kernel", "stride"), [(8, 7, 2), (8, 3, 1), (8, 3, 2), (8, 1, 2)])
def test_resnet18_convolves_as_pytorch_defines_it(size, kernel, stride):
    random = np.random.default_rng(0)
    image = random.integers(-9, 9, (1, size, size, 2)).astype(np.float32)
    weight = random.integers(-9, 9, (3, 2, kernel, kernel)).astype(np.float32)
    padded = np.pad(image[0], [(kernel // 2,) * 2] * 2 + [(0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (kernel, kernel), axis=(0, 1))
    expected = np.einsum("hwcij,ocij->hwo", windows[::stride, ::stride], weight)

    convolution = runpy.run_path(str(EXAMPLES / "resnet18.py"))["convolution"]
    x = tosaspv.ops.input("x", image.shape, "f32")
    graph = tosaspv.Graph([x], {"y": convolution(x, weight, stride)})
    np.testing.assert_array_equal(tosaspv.Session(graph, "numpy").run([image])["y"][0], expected)
