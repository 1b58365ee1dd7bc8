import runpy

import pytest
from support.commands import ROOT
from support.quantizing import PLAIN

import tosaspv


def test_resnet18_goes_from_floats_to_a_vgf(tmp_path, monkeypatch, capsys):
    for module in ("huggingface_hub", "safetensors", "skimage"):
        pytest.importorskip(module, reason="needs the examples extra, and downloads 47 MB")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "examples")
    runpy.run_path(str(ROOT / "examples" / "quantize_resnet18.py"))
    assert capsys.readouterr().out.endswith("The picture shows: espresso\n")
    assert tosaspv.validate("resnet18.vgf", target=PLAIN).ok
