"""`spirv-dis` text is read through `spirv-as`."""

import numpy as np
import pytest
from support.model_files import content_of
from support.mutations import fuzz

import tosaspv
from tosaspv import FormatError, Graph, ops
from tosaspv.toolchain.tools import spirv_dis


@pytest.fixture
def text(tmp_path):
    """Of `a.spv`, which has `a.constants.npz`."""
    x = ops.input("x", [20], "i32")
    tosaspv.save(Graph([x], ops.sub(x, np.arange(20, dtype=np.int32))), tmp_path / "a.spv")
    return spirv_dis((tmp_path / "a.spv").read_bytes())


@pytest.mark.parametrize(
    ("name", "encoding", "ending"),
    [
        ("a.spvasm", "utf-8", "\n"),
        ("a.spvasm", "utf-8", "\r"),
        ("a.txt", "utf-8-sig", "\r\n"),
        ("a.spvasm", "utf-16", "\r\n"),
    ],
)
def test_it_is_the_same_module(tmp_path, text, name, encoding, ending):
    (tmp_path / name).write_text(text, encoding, newline=ending)
    assert content_of(tosaspv.load(tmp_path / name)) == content_of(tosaspv.load(tmp_path / "a.spv"))
    assert tosaspv.validate(tmp_path / name).ok


def test_a_mistake_has_its_line(tmp_path, text):
    (tmp_path / "a.spvasm").write_text(text.replace(" SUB ", " SUBTRACT "))
    with pytest.raises(FormatError, match=r"spirv-as refused it: \d+: .*SUBTRACT"):
        tosaspv.load(tmp_path / "a.spvasm")


def test_a_nul_does_not_hide_the_rest(tmp_path, text):
    (tmp_path / "a.spvasm").write_text(f"{text}\0OpNonsense")
    line = text.count("\n") + 1
    with pytest.raises(FormatError, match=f"spvasm:{line}: the text has a NUL"):
        tosaspv.load(tmp_path / "a.spvasm")


def test_damage_gives_a_graph_or_a_refusal(tmp_path, text):
    assert fuzz(tosaspv.load, tmp_path / "a.spvasm", text.encode(), 100, text=True) < 100
