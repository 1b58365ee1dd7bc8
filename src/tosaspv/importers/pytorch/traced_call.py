"""A call of a module as `torch.export` can take it, with all that it remembers made buffers."""

import contextlib
import copy
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tosaspv.importers.pytorch.argument_names import by_name, leaf_names, output_names
from tosaspv.importers.pytorch.data_attribute import TracingData
from tosaspv.importers.pytorch.eager_runs import aside, attributes_restored
from tosaspv.importers.pytorch.held_tensors import (
    attributes_of,
    changed_between,
    contents_of,
    holders_in,
    is_opaque,
    replace_holders,
    tensors_of,
)
from tosaspv.ir import UnsupportedError

ROOT = "module."
"""What a `Wrapper` puts before the paths of the module's parts."""

_TRIAL_CALLS = 3


class TracedCall:
    """The arguments of a call, as a flat list, and what tracing the call shows.

    PyTorch takes tensors and plain values. The tensors inside any other object, be it an argument
    or an attribute, become buffers of the `Wrapper`, and so state if `forward` writes them.
    """

    def __init__(self, module: Any, call: inspect.BoundArguments) -> None:
        self.module, self._signature = module, call.signature
        self.inputs = leaf_names(by_name(call))
        self.leaves, self._structure = pytree.tree_flatten(dict(call.arguments))
        self._allocate_caches()
        self._objects = {n: leaf for n, leaf in enumerate(self.leaves) if is_opaque(leaf)}
        holders = {self.inputs[n]: each for n, each in self._objects.items()} | holders_in(module)
        registered = {id(x): name for name, x in self._registered().items()}
        tensors = tensors_of(holders, "")
        self.held = {name: x for name, x in tensors.items() if id(x) not in registered}
        self._aliases = {id(x): registered[id(x)] for x in tensors.values() if id(x) in registered}
        self.outputs: list[str] = []
        self._changed: list[str] = []

    def plain_arguments(self, leaves: Sequence[Any]) -> Any:
        """By parameter, with copies of the tensors, and None for each object."""
        plain = [None if is_opaque(leaf) else _copied(leaf) for leaf in leaves]
        return pytree.tree_unflatten(plain, self._structure)

    def results(self, arguments: Any, held: Sequence[Any]) -> list[Any]:
        """A flat list. `held` stands for the tensors in `self.held`."""
        stand_ins = dict(zip(map(id, self.held.values()), held, strict=True))
        registered = self._registered()
        stand_ins |= {identity: registered[name] for identity, name in self._aliases.items()}
        with attributes_restored(self.module):
            replace_holders(self.module, stand_ins)
            return self._flat_results(arguments, stand_ins)

    def _flat_results(self, arguments: Any, stand_ins: dict[int, Any]) -> list[Any]:
        objects = {
            position: copy.deepcopy(holder, stand_ins) if _may_be_written(holder) else holder
            for position, holder in self._objects.items()
        }
        named = {self.inputs[position]: holder for position, holder in objects.items()}
        inside, buffers, attributes = contents_of(named, ""), self._buffers(), self._attributes()
        leaves = pytree.tree_leaves(arguments)
        with TracingData():
            returned = self._called([objects.get(n, leaf) for n, leaf in enumerate(leaves)])

        results: list[tuple[str, Any]] = []
        for name, leaf in zip(output_names(returned), pytree.tree_leaves(returned), strict=True):
            if leaf is not None and not any(leaf is holder for holder in objects.values()):
                results += tensors_of(leaf, name).items() if is_opaque(leaf) else [(name, leaf)]
        self.outputs = [name for name, _ in results]
        # One may be the very tensor that is written below.
        copies = [each.clone() if torch.is_tensor(each) else each for _, each in results]

        replaced, others = _replacements(inside, contents_of(named, ""))
        if others:
            raise UnsupportedError(
                f"forward changes {others[0]}, and only a tensor that keeps its shape can be state",
                remedy="give it a cache of a fixed size, such as the StaticCache of transformers",
            )
        # PyTorch notices the assignment of a buffer only in the outermost module.
        assigned, others = _replacements(buffers, self._buffers())
        self._changed = others + changed_between(attributes, self._attributes())
        for old, new in [(old, new.clone()) for old, new in replaced + assigned]:
            old.copy_(new)
        return copies

    def require_no_other_memory(self) -> None:
        """Most attributes that `forward` assigns are harmless. One that later calls read is not."""
        if not self._changed:
            return
        usual = self._fresh_leaves
        with aside(self.module):
            results = [self._trial(usual())]
            numbers = _numbers_in(self.module)
            results += [self._trial(usual()) for _ in range(_TRIAL_CALLS - 1)]
            counters = changed_between(numbers, _numbers_in(self.module))
            try:
                for path in counters:
                    owner, _, name = path.rpartition(".")
                    vars(self.module.get_submodule(owner))[name] = _Tally()
                results += [self._trial(usual())] if counters else []
            except Exception:  # Whatever uses a tally fails in its own way.
                raise _remembering(counters[0]) from None
        with aside(self.module):
            with contextlib.suppress(Exception):  # The module need not take other data.
                self._trial([*map(_varied, usual())])
            results.append(self._trial(usual()))
        try:
            torch.testing.assert_close(results[1:], results[:-1], rtol=0, atol=0, equal_nan=True)
        except (AssertionError, ValueError):
            raise _remembering(self._changed[0]) from None

    def _trial(self, leaves: Sequence[Any]) -> list[Any]:
        """The results of a call that leaves the buffers as they were, and nothing else."""
        first = {name: buffer.clone() for name, buffer in self._buffers().items()}
        try:
            return [each.clone() for each in tensors_of(self._called(leaves), "").values()]
        finally:
            for name, buffer in self._buffers().items():
                if _are_alike(buffer, first.get(name)):
                    owner, _, own_name = name.rpartition(".")
                    self.module.get_submodule(owner)._buffers[own_name] = first[name]

    def _called(self, leaves: Sequence[Any]) -> Any:
        call = inspect.BoundArguments(
            self._signature, pytree.tree_unflatten(leaves, self._structure)
        )
        if isinstance(self.module, torch.fx.GraphModule):
            # Its nodes remember the modules and lines that it was itself traced from.
            with torch.fx.traceback.preserve_node_meta():
                return torch.fx.Interpreter(self.module).run(*call.args, *call.kwargs.values())
        return self.module(*call.args, **call.kwargs)

    def _fresh_leaves(self) -> list[Any]:
        """Copies of all that a call might write."""
        copies = {id(x): _copied(x) for x in tensors_of(self.leaves, "").values()}
        return [copy.deepcopy(x, copies) if _may_be_written(x) else x for x in self.leaves]

    def _allocate_caches(self) -> None:
        """A cache may make its tensors when it is first used. So a copy is used, and then reset."""
        unused = [position for position, leaf in enumerate(self.leaves) if _is_unused_cache(leaf)]
        if unused:
            copies = self._fresh_leaves()
            with aside(self.module):
                self._called(copies)
            for position in unused:
                copies[position].reset()
                self.leaves[position] = copies[position]

    def _registered(self) -> dict[str, Any]:
        return dict(self.module.named_parameters()) | self._buffers()

    def _buffers(self) -> dict[str, Any]:
        return dict(self.module.named_buffers(remove_duplicate=False))

    def _attributes(self) -> dict[str, Any]:
        return contents_of(attributes_of(self.module), "")


class Wrapper(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, call: TracedCall) -> None:
        super().__init__()
        self.module, self.call = call.module, call
        self.names = {f"held_{number}": name for number, name in enumerate(call.held)}
        """Ours, for each of its own buffers."""
        for buffer, tensor in zip(self.names, call.held.values(), strict=True):
            self.register_buffer(buffer, tensor.detach())

    def forward(self, arguments: Any) -> list[Any]:
        return self.call.results(arguments, [getattr(self, buffer) for buffer in self.names])

    def eagerly(self, leaves: Sequence[Any]) -> list[Any]:
        """The results for a flat list of arguments, from the first state."""
        copies = {name: buffer.clone() for name, buffer in self.named_buffers()}
        with torch.no_grad():
            results: list[Any] = torch.func.functional_call(
                self, copies, (self.call.plain_arguments(leaves),)
            )
        return results


class _Tally:
    """Stands for a number that a module counts in. Any other use of it fails."""

    def __add__(self, _: object) -> "_Tally":
        return self

    def __bool__(self, _: object = None) -> bool:
        raise TypeError

    __sub__, __eq__, __hash__ = __add__, __bool__, None  # type: ignore[assignment]


def _numbers_in(module: Any) -> dict[str, Any]:
    return {path: x for path, x in attributes_of(module).items() if isinstance(x, int | float)}


def _remembering(attribute: str) -> UnsupportedError:
    return UnsupportedError(
        f"forward assigns its attribute {attribute!r}, and a later call reads it",
        remedy="keep what it remembers in a buffer of a fixed shape, with register_buffer",
    )


def _varied(leaf: Any) -> Any:
    """Other data, that is likely to be as valid."""
    if not torch.is_tensor(leaf):
        return leaf
    if leaf.is_floating_point() or leaf.is_complex():
        return leaf * 0.5 + 0.25
    return ~leaf if leaf.dtype == torch.bool else torch.where(leaf == 0, 1, leaf // 2)


def _copied(leaf: Any) -> Any:
    """`torch.export` takes a tensor that is given twice for one input."""
    is_tensor = torch.is_tensor(leaf)
    return leaf.detach().clone(memory_format=torch.contiguous_format) if is_tensor else leaf


def _may_be_written(leaf: Any) -> bool:
    """One that holds nothing, such as a function or a type, needs no copy."""
    return bool(contents_of(leaf, ""))


def _replacements(
    before: Mapping[str, Any], after: Mapping[str, Any]
) -> tuple[list[tuple[Any, Any]], list[str]]:
    """Each tensor with the like one that has taken its place, and the names of other changes."""
    replaced, others = [], []
    for name in changed_between(before, after):
        if _are_alike(before.get(name), after.get(name)):
            replaced.append((before[name], after[name]))
        else:
            others.append(name)
    return replaced, others


def _are_alike(old: Any, new: Any) -> bool:
    are_tensors = torch.is_tensor(old) and torch.is_tensor(new)
    return bool(are_tensors and (old.shape, old.dtype) == (new.shape, new.dtype))


def _is_unused_cache(leaf: Any) -> bool:
    """Such an object loses nothing by its `reset`."""
    can_reset = callable(getattr(leaf, "reset", None))
    return can_reset and not any(x.any() for x in tensors_of(leaf, "").values())
