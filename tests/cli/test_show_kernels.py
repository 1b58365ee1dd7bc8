import json

import numpy as np
import pytest
from support.commands import command, succeeding

import tosaspv
from tosaspv import ops
from tosaspv.toolchain.tools import spirv_val


@pytest.fixture
def model(tmp_path):
    x = y = ops.input("x", (1, 8, 16), "f32")
    for seed in range(2):
        y = ops.matmul(y, np.random.default_rng(seed).random((1, 16, 16), np.float32))
    tosaspv.save(tosaspv.Graph([x], y), tmp_path / "model.spv")
    return str(tmp_path / "model.spv")


def test_a_familys_kernels_are_saved(model, tmp_path):
    printed = succeeding("show", model, "--kernels", "--gpu", "Mali", "--save", str(tmp_path / "k"))
    assert "for a typical mali device" in printed.out
    records = json.loads((tmp_path / "k" / "kernels.json").read_text())
    assert [(each["file"], each["multiply_adds"]) for each in records] == [
        ("kernel_0.spv", 2048)
    ] * 2
    assert sum(each["bytes"] for each in records) >= 2 * 2048 and "moves " in printed.out
    assert spirv_val((tmp_path / "k" / "kernel_0.spv").read_bytes(), "vulkan1.3") is None


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--kernels", "--gpu", "voodoo"], "name one of mali"), (["--gpu", "mali"], "with --kernels")],
)
def test_mistakes_are_named(model, options, message):
    assert message in command("show", model, *options).err
