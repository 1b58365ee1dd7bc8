import functools

import numpy as np
import pytest
from support.commands import place_samples

import tosaspv
from tosaspv import ops


@pytest.fixture
def samples(tmp_path, monkeypatch):
    """Work in a folder that has `model.mlir`, `model.tosa` and `x.npy`."""
    place_samples(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def wrong_folding(monkeypatch):
    """Folding gains an unsound rule, which blanks the result of each RESCALE."""

    @tosaspv.rule(ops.rescale)
    def blank(node):
        return ops.const(np.zeros(node.output.shape), node.output.dtype)

    monkeypatch.setattr(tosaspv, "fold", functools.partial(tosaspv.fold, rules=[blank]))
