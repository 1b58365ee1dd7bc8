"""Sets `from_torch` beside PyTorch itself. A test that imports this skips without PyTorch."""

import copy

import numpy as np
import pytest

import tosaspv


def needed(package):
    return pytest.importorskip(package, reason=f"needs {package}: run `make test TORCH=yes`")


torch = needed("torch")
_SHARES = {torch.float16: 4e-3, torch.bfloat16: 3e-2}


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed + sum(shape)))


def assert_results(found, expected):
    """Floats agree within a share of their largest magnitude, and all else exactly."""
    expected = [each for each in torch.utils._pytree.tree_leaves(expected) if each is not None]
    for (name, got), want in zip(found.items(), expected, strict=True):
        want = torch.view_as_real(want.resolve_conj()) if want.is_complex() else want.detach()
        assert (got.shape, f"torch.{got.dtype}") == (want.shape, str(want.dtype)), name
        if want.is_floating_point():
            largest = float(want.double().nan_to_num(0, 0, 0).abs().max())
            allowed = _SHARES.get(want.dtype, 1e-5) * largest
            np.testing.assert_allclose(got.astype(float), want.double(), 0, allowed, err_msg=name)
        else:
            np.testing.assert_array_equal(got, want, err_msg=name)


def assert_agrees(module, *inputs, backends=("numpy",), runs=1):
    """Gives the graph."""
    module = module.eval() if isinstance(module, torch.nn.Module) else Function(module)
    graph = tosaspv.from_torch(module, inputs)
    for backend in backends:
        theirs = copy.deepcopy(module)
        with tosaspv.Session(graph, backend) as session:
            for _ in range(runs):
                assert_results(session.run(inputs), theirs(*copy.deepcopy(inputs)))
    return graph


def operators_of(graph):
    return [node.op.name for node in graph.nodes]
