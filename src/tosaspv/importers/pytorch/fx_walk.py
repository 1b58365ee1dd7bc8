"""Translating an FX graph node by node. It goes on past a refusal, to list them all at once."""

import functools
import operator
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.fx.node import map_arg

from tosaspv.decompose.guards import either, required
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import reductions
from tosaspv.importers.pytorch.aten_calls import (
    AtenCall,
    reason_for_lacking,
    sized_by_data,
    tensors_in,
)
from tosaspv.importers.pytorch.aten_table import TRANSLATORS, found_in, names_of
from tosaspv.importers.pytorch.symbolic_sizes import Sizes
from tosaspv.importers.pytorch.torch_tensors import TorchTensor, Wanted, storage_of
from tosaspv.ir import (
    GraphError,
    Input,
    InputError,
    Ints,
    Location,
    TensorType,
    UnsupportedError,
    Value,
)
from tosaspv.ops.conditions import Violation
from tosaspv.ops.declaration import current_location, located_at
from tosaspv.support.wording import counted, first_line

_MOST_LISTED = 200
_FRAME = re.compile(r'^\s*File "(.+)", line (\d+)', re.MULTILINE)
_PYTORCH, _OURS = (f"{Path(file).parent}{os.sep}" for file in (torch.__file__, __file__))
_IDLE = {"_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size", "_print"}


class _Unknown:
    """Stands for a result of a refused node, whose shape is not known either."""


class _Assertion(NamedTuple):
    """One that the program makes of its data."""

    holds: Value
    message: str
    location: Location


class Walk:
    def __init__(self, sizes: Sizes, root: str) -> None:
        """The paths of modules are given without the prefix `root`."""
        self._sizes = sizes
        self._root = root
        self._refusals: dict[str, None] = {}
        self._assertions: list[_Assertion] = []
        self.results: dict[Any, Any] = {}
        """By node."""

    def run(self, module: Any, operands: Sequence[Any]) -> list[Any]:
        """The outputs of a `GraphModule`."""
        results, waiting = self.results, iter(operands)
        outer, self._assertions = self._assertions, []
        for node in module.graph.nodes:
            if node.op == "placeholder":
                results[node] = next(waiting)
            elif node.op == "get_attr":
                results[node] = getattr(module, node.target)
            elif node.op == "call_function":
                results[node] = self._taken(node)
        outputs = [*map_arg(module.graph.output_node().args[0], results.get)]
        own, self._assertions = self._assertions, outer
        return _depending_on(own, outputs)

    def require_no_refusal(self, name: str) -> None:
        lines = [*self._refusals]
        remedy = "give from_torch a part of the module that leaves this out"
        if len(lines) == 1:
            raise UnsupportedError(f"{name}: {lines[0]}", remedy=remedy)
        if lines:
            more = [f"and {len(lines) - _MOST_LISTED:,} more"] * (len(lines) > _MOST_LISTED)
            heading = f"{name}: {counted(len(lines), 'operator')} cannot be part of a TOSA graph:"
            listing = "\n  ".join([heading, *lines[:_MOST_LISTED], *more])
            raise UnsupportedError(f"{listing}\nso it cannot be read as it is", remedy=remedy)

    def location_of(self, node: Any) -> Location:
        if node.target is operator.getitem:
            node = node.args[0]
        paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
        layer = f"{paths[-1]}.".removeprefix(self._root)[:-1] if paths else ""
        file, line = _source_line(node.meta.get("stack_trace") or "")
        return Location(file, line, place=_title(node.target), layer=layer)

    def _taken(self, node: Any) -> Any:
        args, kwargs = map_arg((node.args, node.kwargs), self.results.get)
        if node.target is operator.getitem:
            return args[0] if isinstance(args[0], _Unknown) else args[0][args[1]]
        example = node.meta.get("val")
        is_several = isinstance(example, list | tuple)
        examples = example if is_several else [example]
        wanted = [self._sizes.wanted(each) for each in examples]
        location = self.location_of(node)
        try:
            with located_at(location), np.errstate(all="ignore"):
                results = self._results(node, args, kwargs, wanted, is_several)
        except (UnsupportedError, GraphError, Violation) as error:
            self._refusals[f"{location}: {_reason(error)}"] = None
            results = None
        except (ArithmeticError, IndexError, RuntimeError, ValueError) as error:
            # Numpy and PyTorch are the judges of what does not fit a type or a shape.
            found = ", ".join(map(str, tensors_in(args)))
            self._refusals[f"{location}: it fails on ({found}): {first_line(error)}"] = None
            results = None
        if results is None:
            results = [_stand_in(each) for each in wanted]
        for each, result in zip(examples, results, strict=False):
            self._learn(each, result)
        return results if is_several else results[0]

    def _results(
        self, node: Any, args: Any, kwargs: Any, wanted: list[Wanted | None], is_several: bool
    ) -> list[Any] | None:
        """None if they wait on a refused node."""
        _, name = names_of(node.target)
        if name in _IDLE:
            return [None]
        is_own = name in _OWN
        if any(_is_unknown(self.results[source]) for source in node.all_input_nodes):
            is_plain = is_own or not hasattr(node.target, "tags")
            if is_plain or found_in(TRANSLATORS, node.target):
                return None
            raise reason_for_lacking(node.target)
        if is_own:
            return [*_OWN[name](self, *args, **kwargs)]
        taken = {user.args[1] for user in node.users if user.target is operator.getitem}
        used = [not is_several or position in taken for position in range(len(wanted))]
        memory = self._memory_of(node.args[0].meta["val"]) if name == "as_strided" else None
        return AtenCall(node.target, args, kwargs, wanted, used, memory).results()

    def _memory_of(self, example: Any) -> tuple[Ints, int]:
        *strides, offset = map(self._sizes.of, (*example.stride(), example.storage_offset()))
        if offset is None or None in strides:
            raise sized_by_data()
        return tuple(each or 0 for each in strides), offset

    def _learn(self, example: Any, result: Any) -> None:
        """The program does not know a size that depends on a constant's elements, but we do."""
        if isinstance(result, int):
            self._sizes.learn(example, result)
        elif isinstance(result, TorchTensor) and isinstance(example, torch.Tensor):
            for size, found in zip(example.shape, result.shape, strict=True):
                if self._sizes.of(size) is None:
                    self._sizes.learn(size, found)

    def _size(self, x: TorchTensor, axis: int) -> list[int]:
        return [x.shape[axis]]

    def _element_count(self, x: TorchTensor) -> list[int]:
        return [x.size]

    def _assertion(self, holds: Any, message: str = "an assertion", *_: object) -> list[None]:
        if isinstance(holds, TorchTensor) and holds.data is None:
            self._assertions.append(
                _Assertion(reductions.all_true(holds.value), message, current_location())
            )
        elif not (holds.data.all() if isinstance(holds, TorchTensor) else holds):
            raise InputError(f"the module does not take these shapes: {message}")
        return [None]

    def _choice(self, test: Any, if_true: Any, if_false: Any, operands: Any) -> list[Any]:
        if not isinstance(test, TorchTensor) or test.data is not None:
            is_true = test.data.item() if isinstance(test, TorchTensor) else test
            return self.run(if_true if is_true else if_false, operands)
        pairs = [*zip(self.run(if_true, operands), self.run(if_false, operands), strict=True)]
        if _is_unknown(pairs):
            return [_Unknown()] * len(pairs)
        if len([*tensors_in(pairs)]) < 2 * len(pairs) or any(
            a.shape != b.shape or a.dtype.is_complex for a, b in pairs
        ):
            raise UnsupportedError("its branches must give real tensors of the same shapes")
        holds = shapes.reshape(test.converted(torch.bool).stored, ())
        return [TorchTensor.stored_as(either(holds, a.stored, b.stored), a.dtype) for a, b in pairs]

    def _scan(self, body: Any, carried: Any, sequences: Any, others: Any) -> list[Any]:
        steps = []
        for time in range(sequences[0].shape[0]):
            now = [_step_of(each, time) for each in sequences]
            results = self.run(body, [*carried, *now, *others])
            if _is_unknown(results):
                return [_Unknown()] * len(results)
            carried = results[: len(carried)]
            steps.append(results[len(carried) :])
        stacked = [
            TorchTensor.stored_as(
                shapes.stack([each.stored for each in column], 0), column[0].dtype
            )
            for column in zip(*steps, strict=True)
        ]
        return [*carried, *stacked]

    def _map(self, body: Any, sequences: Any, others: Any) -> list[Any]:
        return self._scan(body, [], sequences, others)


_OWN: dict[str, Any] = {
    "sym_size": Walk._size,
    "sym_numel": Walk._element_count,
    "_assert_scalar": Walk._assertion,
    "_assert_async": Walk._assertion,
    "python.cond": Walk._choice,
    "python.scan": Walk._scan,
    "python.map_impl": Walk._map,
}
"""The operators that concern the walk itself."""


def _depending_on(assertions: Sequence[_Assertion], outputs: list[Any]) -> list[Any]:
    """A graph computes only what its outputs need, so the smallest is made to need these."""
    tensors = [each for each in tensors_in(outputs) if each.size and not each.dtype.is_complex]
    if not (assertions and tensors):
        return outputs
    smallest = min(tensors, key=lambda each: each.size)
    stored = smallest.stored
    for holds, message, location in assertions:
        with located_at(location):
            stored = required(stored, holds, "assertion", message)
    checked = TorchTensor.stored_as(stored, smallest.dtype)
    return [checked if each is smallest else each for each in outputs]


def _step_of(sequence: TorchTensor, time: int) -> TorchTensor:
    wanted = Wanted(sequence.dtype, sequence.shape[1:])
    call = AtenCall(torch.ops.aten.select.int, [sequence, 0, time], {}, [wanted], [True])
    step: TorchTensor = call.results()[0]
    return step


def _is_unknown(result: Any) -> bool:
    if isinstance(result, list | tuple):
        return any(map(_is_unknown, result))
    return isinstance(result, _Unknown)


def _stand_in(wanted: Wanted | None) -> TorchTensor | _Unknown:
    if wanted is None or not (wanted.shape and wanted.size):
        return _Unknown()
    try:
        value = Input(TensorType(storage_of(wanted.dtype), wanted.shape))
    except UnsupportedError:
        return _Unknown()
    return TorchTensor.stored_as(value, wanted.dtype)


def _reason(error: Exception) -> str:
    if isinstance(error, Violation):
        error = error.error()
    return error.faults[0].message if isinstance(error, GraphError) else str(error)


def _title(target: Any) -> str:
    return str(getattr(target, "overloadpacket", target.__name__))


@functools.lru_cache(maxsize=1024)
def _source_line(stack: str) -> tuple[str, int]:
    """The innermost line that is the model's own, or else the innermost."""
    frames = [(file, int(line)) for file, line in _FRAME.findall(stack)]
    frames = [frame for frame in frames if not frame[0].startswith((_OURS, "<eval_with_key>"))]
    own = [frame for frame in frames if not frame[0].startswith(_PYTORCH)]
    return (own or frames or [("", 0)])[-1]
