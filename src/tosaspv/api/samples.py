"""Samples of a model's inputs, from lists and stacked arrays."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tosaspv.api.inputs import find_inputs, name_and_path, read_inputs
from tosaspv.api.sample_files import sample_files
from tosaspv.ir import Array, DType, Graph, InputError, Ints
from tosaspv.ops.reference import evaluate
from tosaspv.runtime.arguments import (
    Inputs,
    Parameter,
    by_position,
    data_for,
    listed,
    parameters_of,
)
from tosaspv.runtime.conversion import Conversion
from tosaspv.runtime.executor import on_host


class _AnyWidth(Conversion):
    """Samples only teach ranges, so numpy's default types will do. A value must still fit."""

    @property
    def accepted(self) -> list[np.dtype[Any]]:
        others = "efd" if self.dtype.is_float else "bhiq" if self.caller_dtype.kind == "i" else ""
        return [*super().accepted, *map(np.dtype, others)]


def arrays_of(graph: Graph, sample: Inputs) -> list[Array]:
    """An array for each input, in order, of that input's type. The state may be left out."""
    return [array for _, array in _given(graph, sample)]


def _given(graph: Graph, sample: Inputs) -> list[tuple[Parameter, Array]]:
    parameters = [
        each._replace(conversion=_AnyWidth(*each.conversion)) for each in parameters_of(graph)
    ]
    sample = sample if isinstance(sample, Mapping) else listed(sample)
    if len(sample) < len(parameters):
        parameters = [each for each in parameters if not each.record.state]
    return [*zip(parameters, map(on_host, data_for(parameters, sample)), strict=True)]


def with_running_state(graph: Graph, samples: Iterable[list[Array]]) -> Iterator[list[Array]]:
    """Samples that leave out the state are one stream, and the graph gives them its own."""
    state = graph.first_state()
    for arrays in samples:
        if len(arrays) == len(graph.inputs):
            yield arrays
            continue
        rest = iter(arrays)
        given = [(x, state[x.name] if x.name in state else next(rest)) for x in graph.inputs]
        yield [_copied(array, value.dtype) for value, array in given]
        results = evaluate(graph, [array.astype(value.dtype.numpy) for value, array in given])
        named = dict(zip(graph.outputs, results, strict=True))
        state = {input: named[output] for output, input in graph.interface.state.items()}


def one_by_one(graph: Graph, samples: Iterable[Inputs]) -> Iterable[Inputs]:
    """An array, or a mapping of arrays, holds several samples along its first axis."""
    if isinstance(samples, Mapping):
        return _unstacked(graph, samples)
    if hasattr(samples, "__array__"):
        return _unstacked(graph, {0: np.asarray(samples)})
    if isinstance(samples, str | bytes) or not isinstance(samples, Iterable):
        raise InputError(f"the samples must be a list of inputs, not {samples!r}")
    return samples


def _unstacked(graph: Graph, stacks: Mapping[Any, ArrayLike]) -> list[Inputs]:
    given = by_position(parameters_of(graph), stacks, "the graph")
    parts = {n: _parts(np.asarray(stack), graph.inputs[n].shape) for n, stack in given.items()}
    if len({len(each) for each in parts.values()}) > 1:
        counts = ", ".join(f"{len(each)} of {graph.inputs[n].name!r}" for n, each in parts.items())
        raise InputError(f"each input needs as many samples as the others; found {counts}")
    names = [graph.inputs[n].name for n in parts]
    return [dict(zip(names, arrays, strict=True)) for arrays in zip(*parts.values(), strict=True)]


def _parts(stack: Array, shape: Ints) -> Sequence[Array]:
    """They lie along an extra first axis, or one after another along the input's own."""
    if stack.ndim == len(shape) + 1:
        return [stack[n, ...] for n in range(len(stack))]
    if shape and stack.ndim == len(shape) and len(stack) and len(stack) % shape[0] == 0:
        return np.split(stack, len(stack) // shape[0])
    return [stack]


def checked_samples(
    graph: Graph, samples: Iterable[Inputs], noun: str, shapes: Sequence[Ints] = ()
) -> Iterator[list[Array]]:
    """In the inputs' order, with floats as f32. All have the same shapes: `shapes`, if given."""
    for number, sample in enumerate(samples):
        try:
            arrays = _checked(graph, sample)
            found = [array.shape for array in arrays]
            if found != (shapes := shapes or found):
                problem = f"its shapes are {found}, and those before it were {shapes}"
                raise InputError(problem, remedy="a graph is quantized for one shape of each input")
        except InputError as error:
            raise InputError(f"{noun} {number}: {error.problem}", remedy=error.remedy) from None
        yield arrays


def _checked(graph: Graph, sample: Inputs) -> list[Array]:
    arrays = []
    for each, array in _given(graph, sample):
        arrays.append(_copied(array, each.conversion.dtype))
        if each.conversion.dtype.is_float and np.isnan(arrays[-1]).any():
            raise InputError(f"input {each.name!r} holds NaN, which has no range")
    return arrays


def _copied(array: Array, dtype: DType) -> Array:
    """A generator may fill one buffer again and again."""
    return np.array(array, np.float32 if dtype.is_float else None, order="C")


def stored_samples(graph: Graph, specifications: Iterable[str]) -> Iterator[Inputs]:
    """From `[NAME=]FILE` and `[NAME=]FOLDER`. Their data is read one sample at a time."""
    specifications, state = list(specifications), set(graph.interface.state.values())
    gives_state = any(name_and_path(each)[0] in state for each in specifications)
    names = [value.name for value in graph.inputs if gives_state or value.name not in state]
    for files in sample_files(names, specifications):
        try:
            for sample in one_by_one(graph, read_inputs(graph, find_inputs(files))):
                arrays_of(graph, sample)  # So that a refusal names the file.
                yield sample
        except InputError as error:
            raise InputError(f"{', '.join(files)}: {error.problem}", remedy=error.remedy) from None
