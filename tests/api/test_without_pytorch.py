"""The parts of `from_torch` that need no PyTorch: its refusal of files."""

import pickle

import numpy as np
import pytest

import tosaspv
from tosaspv import from_torch


@pytest.mark.parametrize("given", ["model.pt", pickle.dumps([]), {"weight": np.ones(1)}])
def test_only_a_live_module_is_taken(given):
    with pytest.raises(tosaspv.InputError, match="pickled files are never loaded"):
        from_torch(given, ())
