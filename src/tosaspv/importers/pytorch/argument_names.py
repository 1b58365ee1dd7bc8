"""Names for the tensors that a module takes and gives, however they are nested."""

import inspect
from dataclasses import fields
from typing import Any

from torch.utils import _pytree as pytree


def by_name(call: inspect.BoundArguments) -> dict[str, Any]:
    """With each of `**keywords` as an argument of its own."""
    return {**call.signature.bind_partial(*call.args).arguments, **call.kwargs}


def leaf_names(tree: Any) -> list[str]:
    """The keys, fields and positions that lead to each leaf, as `past_0_key`."""
    return [
        "_".join(str(getattr(step, field.name)) for step in path for field in fields(step))
        for path, _ in pytree.tree_leaves_with_path(tree)
    ]


def output_names(returned: Any) -> list[str]:
    """One that has no key or field is `output_0` and so on."""
    paths = leaf_names(returned)
    return [path if path and not path[0].isdigit() else f"output_{path or 0}" for path in paths]
