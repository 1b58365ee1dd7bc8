import importlib
import os

import pytest

from tosaspv.cli import main

PATIENCE = "OPENBLAS_THREAD_TIMEOUT"


@pytest.mark.parametrize(("given", "expected"), [(None, "16"), ("25", "25")])
def test_blas_is_told_not_to_spin_only_while_a_command_loads(monkeypatch, given, expected):
    monkeypatch.delenv(PATIENCE, raising=False)
    if given:
        monkeypatch.setenv(PATIENCE, given)
    seen, import_module = {}, importlib.import_module

    def watched(name):
        seen[name] = os.environ.get(PATIENCE)
        return import_module(name)

    monkeypatch.setattr(importlib, "import_module", watched)
    assert main(["compile", "--help"]) == 0
    assert seen["tosaspv.cli.compile"] == expected
    assert os.environ.get(PATIENCE) == given
