"""A second try at a module, by `torch.export`'s strict tracer, which follows calls of numpy too."""

import inspect
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tosaspv.importers.pytorch.eager_runs import aside
from tosaspv.importers.pytorch.held_tensors import attributes_of, changed_between, contents_of

_TRIAL_CALLS = 3
_TOLERANCE = 1e-3


def strictly_exported(module: Any, call: inspect.BoundArguments, dynamic_shapes: Any) -> Any:
    """The program, or None. This tracer forgets in silence what `forward` keeps outside buffers.

    So the module may assign no attribute, and the program must agree with it on several calls.
    """

    def copies() -> Any:
        return pytree.tree_map_only(torch.Tensor, torch.clone, (call.args, call.kwargs))

    try:
        with aside(module):
            program = torch.export.export(
                module, *copies(), dynamic_shapes=dynamic_shapes, strict=True
            )
        traced = program.module()
        with aside(module), aside(traced):
            attributes = contents_of(attributes_of(module), "")
            for _ in range(_TRIAL_CALLS):
                found, expected = (
                    pytree.tree_leaves(each(*args, **kwargs))
                    for each, (args, kwargs) in ((traced, copies()), (module, copies()))
                )
                torch.testing.assert_close(
                    found, expected, rtol=_TOLERANCE, atol=_TOLERANCE**2, equal_nan=True
                )
            if changed_between(attributes, contents_of(attributes_of(module), "")):
                return None
    except Exception:  # The first tracer's failure is the one to tell.
        return None
    return program
