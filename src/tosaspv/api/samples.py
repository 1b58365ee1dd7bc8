"""Samples of a model's inputs, from lists, stacked arrays and files."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tosaspv.api.adapting import TO_NCHW, TO_NHWC
from tosaspv.api.inputs import find_inputs, name_and_path, read_inputs, stored_by_position
from tosaspv.api.sample_files import sample_files
from tosaspv.ir import UNKNOWN, Array, DType, Graph, InputError, InterfaceTensor, Ints
from tosaspv.ir.input_shapes import Declared
from tosaspv.ops.reference import evaluate
from tosaspv.passes.quantize.request import Chosen
from tosaspv.runtime.arguments import (
    Inputs,
    Parameter,
    by_position,
    data_for,
    listed,
    parameters_of,
)
from tosaspv.runtime.conversion import dequantized
from tosaspv.runtime.executor import on_host


@dataclass(frozen=True)
class SampleFiles:
    """Each is `[NAME=]FILE` or `[NAME=]FOLDER`. Their data is read one sample at a time."""

    specifications: Sequence[str]

    def groups(self, inputs: Sequence[str], state: Collection[str] = ()) -> Iterator[list[str]]:
        """The files that go together. They leave out the state, unless one is named for it."""
        gives_state = any(name_and_path(each)[0] in state for each in self.specifications)
        names = [name for name in inputs if gives_state or name not in state]
        return sample_files(names, self.specifications)

    def shapes(self, inputs: Mapping[str, Declared]) -> dict[str, Ints]:
        """Of the first sample, for the inputs that have unknown dimensions."""
        found = find_inputs(next(self.groups([*inputs]), ()))
        stored = stored_by_position(list(map(InterfaceTensor, inputs)), found)
        return {
            name: fitting_shape(declared, _one_of(stored[at].shape, declared))
            for at, (name, declared) in enumerate(inputs.items())
            if at in stored and not declared.is_static
        }


def _one_of(stack: Ints, declared: Declared) -> Ints:
    if not declared.shape:
        return stack
    if len(stack) > len(declared.shape):
        return stack[1:]
    return (1 if declared.shape[0] == UNKNOWN else declared.shape[0], *stack[1:])


def in_layout_of(declared: Declared, array: Array) -> Array:
    """The array, or else the same picture in NCHW or NHWC, if only that fits."""
    others = [array.transpose(axes) for axes in (TO_NCHW, TO_NHWC) if array.ndim == len(axes)]
    return next((each for each in (array, *others) if declared.admits(each.shape)), array)


def fitting_shape(declared: Declared, shape: Ints) -> Ints:
    return tuple(in_layout_of(declared, np.broadcast_to(0, shape)).shape)


def _in_any_width(parameter: Parameter) -> Parameter:
    """Samples only teach ranges, so numpy's default types will do. A value must still fit."""
    own = parameter.conversion
    others = "efd" if own.dtype.is_float else "bhiq" if own.caller_dtype.kind == "i" else ""
    accepted = [*own.accepted, *map(np.dtype, others)]
    return parameter._replace(conversion=own._replace(accepted=accepted))


class SampleReader:
    """Gives each sample as an array for each input, in order, with floats as f32.

    One of `images` may also come in NCHW, and an input of `interface` as its integers.
    """

    def __init__(
        self, graph: Graph, images: Collection[str], interface: Mapping[str, Chosen]
    ) -> None:
        self._graph, self._images, self._interface = graph, images, interface
        self._parameters = list(map(_in_any_width, parameters_of(graph)))
        self.shapes: list[Ints] = []
        """Those of the first sample, and so of all."""

    def read(self, samples: Iterable[Inputs] | SampleFiles, noun: str) -> Iterator[list[Array]]:
        """The state may be left out."""
        for number, (files, sample) in enumerate(self._one_by_one(samples)):
            with _blaming(files or f"{noun} {number}"):
                arrays = self._checked(sample)
            yield arrays

    def _one_by_one(self, samples: Iterable[Inputs] | SampleFiles) -> Iterator[tuple[str, Inputs]]:
        """With its files. An array, or a mapping of arrays, has samples along its first axis."""
        graph = self._graph
        if isinstance(samples, SampleFiles):
            for files in samples.groups(graph.interface.names[0], graph.interface.state.values()):
                with _blaming(", ".join(files)):
                    stacked = _unstacked(graph, read_inputs(graph, find_inputs(files)))
                yield from ((", ".join(files), sample) for sample in stacked)
            return
        if isinstance(samples, Mapping):
            samples = _unstacked(graph, samples)
        elif hasattr(samples, "__array__"):
            samples = _unstacked(graph, {0: np.asarray(samples)})
        elif isinstance(samples, str | bytes) or not isinstance(samples, Iterable):
            raise InputError(f"the samples must be a list of inputs, not {samples!r}")
        yield from (("", sample) for sample in samples)

    def _checked(self, sample: Inputs) -> list[Array]:
        parameters = self._parameters
        given = sample if isinstance(sample, Mapping) else listed(sample)
        if len(given) < len(parameters):
            parameters = [each for each in parameters if not each.record.state]
        if isinstance(given, Mapping):
            found = by_position(parameters, given, "the graph").items()
            given = {at: self._adapted(parameters[at], array) for at, array in found}
        elif len(given) == len(parameters):
            given = list(map(self._adapted, parameters, given))
        arrays = []
        for each, data in zip(parameters, data_for(parameters, given), strict=True):
            arrays.append(_copied(on_host(data), each.conversion.dtype))
            if each.conversion.dtype.is_float and np.isnan(arrays[-1]).any():
                raise InputError(f"input {each.name!r} holds NaN, which has no range")
        shapes = [array.shape for array in arrays]
        self.shapes = self.shapes or shapes
        if shapes != self.shapes:
            problem = f"its shapes are {shapes}, and those before it were {self.shapes}"
            raise InputError(problem, remedy="a graph is quantized for one shape of each input")
        return arrays

    def _adapted(self, parameter: Parameter, given: Any) -> Any:
        if parameter.name in self._images:
            declared = Declared(parameter.conversion.dtype, parameter.pattern)
            given = in_layout_of(declared, np.asarray(given))
        choice = self._interface.get(parameter.name)
        if choice and choice.quantization and np.asarray(given).dtype == choice.caller_dtype:
            return dequantized(np.asarray(given), choice.quantization)
        is_double = isinstance(given, np.ndarray) and given.dtype == np.float64
        if is_double and parameter.conversion.dtype.is_float:
            # A session refuses to lose a double's low digits, which are nothing to a range.
            with contextlib.suppress(FloatingPointError), np.errstate(over="raise", under="ignore"):
                return given.astype(np.float32)
        return given


@contextlib.contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error.problem}", remedy=error.remedy) from None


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


def _copied(array: Array, dtype: DType) -> Array:
    """A generator may fill one buffer again and again."""
    return np.array(array, np.float32 if dtype.is_float else None, order="C")
