"""`compare --against source`, for a module that a script builds."""

import numpy as np
import pytest
from support.commands import command, succeeding
from support.torch_modules import needed

needed("torch")

SCRIPT = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Tanh(), torch.nn.ReLU())
        self.register_buffer("total", torch.ones(3))

    def forward(self, x):
        self.total += x
        return self.body(self.total) + 1

def build():
    torch.manual_seed(0)
    return Net(), torch.randn(3)

def broken():
    return 1 / 0
"""


@pytest.fixture
def script(tmp_path):
    (tmp_path / "net.py").write_text(SCRIPT)
    return tmp_path / "net.py"


def test_a_module_agrees_on_other_inputs(script, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([5, -2, 0]))
    words = "--against", "source", "-i", tmp_path / "x.npy"
    outcome = succeeding("compare", f"{script}:build", *words)
    assert "against PyTorch: the outputs agree" in outcome.out


def test_the_first_layer_that_diverges_is_named(script, monkeypatch):
    from tosaspv.importers.pytorch import aten, aten_table  # noqa: F401  (It fills the table.)

    monkeypatch.setitem(aten_table.TRANSLATORS, "tanh", aten_table.TRANSLATORS["sigmoid"])
    outcome = command("compare", f"{script}:build", "--against", "source", "--backend", "numpy")
    assert outcome.status == 1
    assert "first to diverge: tanh" in outcome.out.replace('"', "")
    assert "net.py:12: aten.tanh: layer 'body.1'" in outcome.out


@pytest.mark.parametrize(
    ("suffix", "message"),
    [("", "name a function"), (":absent", "absent must be a"), (":broken", "ZeroDivision")],
)
def test_a_script_that_builds_nothing_gets_one_line(script, suffix, message):
    assert message in command("compare", f"{script}{suffix}", "--against", "source").error
