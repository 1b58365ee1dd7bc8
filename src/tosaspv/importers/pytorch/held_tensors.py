"""The tensors inside objects that `torch.export` cannot take or give, such as a model's cache."""

import copy
import enum
import types
from collections.abc import Iterator, Mapping
from typing import Any

import torch

_CLOSED = (torch.Tensor, torch.nn.Module, type, enum.Enum, types.ModuleType)
_OWN_ATTRIBUTES = frozenset(vars(torch.nn.Module()))
_PLAIN = (bool, int, float, str, type(None))


def is_opaque(leaf: object) -> bool:
    """Of what PyTorch does not open as it opens lists and mappings."""
    return not isinstance(leaf, (torch.Tensor, *_PLAIN))


def contents_of(holder: object, name: str) -> dict[str, Any]:
    """Its tensors and plain values, named by the keys, positions and attributes on the way."""
    found, seen, waiting = {}, set(), [(name, holder)]
    while waiting:
        path, item = waiting.pop()
        if not is_opaque(item):
            found[path] = item
        elif id(item) not in seen:
            seen.add(id(item))
            parts = [(f"{path}_{key}" if path else str(key), part) for key, part in _parts_of(item)]
            waiting += reversed(parts)
    return found


def tensors_of(holder: object, name: str) -> dict[str, Any]:
    """Each once, under the first of its names."""
    found: dict[int, tuple[str, Any]] = {}
    for path, item in contents_of(holder, name).items():
        if torch.is_tensor(item):
            found.setdefault(id(item), (path, item))
    return dict(found.values())


def attributes_of(module: Any) -> dict[str, Any]:
    """Those of all its parts, by their paths, but for what PyTorch keeps in every module."""
    return {
        f"{path}.{name}".lstrip("."): value
        for path, part in module.named_modules()
        for name, value in vars(part).items()
        if name not in _OWN_ATTRIBUTES
    }


def holders_in(module: Any) -> dict[str, Any]:
    """The attributes that are objects with tensors inside."""
    return {
        path: value
        for path, value in attributes_of(module).items()
        if not isinstance(value, (*_CLOSED, Mapping, list, tuple)) and tensors_of(value, "")
    }


def replace_holders(module: Any, stand_ins: Mapping[int, Any]) -> None:
    """By copies, in which other tensors stand for their own. `stand_ins` goes by their `id`."""
    copies = {id(each): each for each in module.modules()} | dict(stand_ins)
    for path, holder in holders_in(module).items():
        owner, _, name = path.rpartition(".")
        vars(module.get_submodule(owner))[name] = copy.deepcopy(holder, copies)


def _parts_of(item: object) -> Iterator[tuple[object, object]]:
    if isinstance(item, Mapping):
        yield from item.items()
    elif isinstance(item, list | tuple):
        yield from enumerate(item)
    elif not isinstance(item, _CLOSED):
        yield from getattr(item, "__dict__", {}).items()


def changed_between(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """The names that have come, gone or been bound to something else."""

    def is_same(old: object, new: object) -> bool:
        return old is new or (isinstance(old, _PLAIN) and isinstance(new, _PLAIN) and old == new)

    both = before.keys() & after.keys()
    names = {**before, **after}
    return [name for name in names if name not in both or not is_same(before[name], after[name])]
