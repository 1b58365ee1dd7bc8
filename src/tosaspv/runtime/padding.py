"""`pad=True`: inputs grow to the shapes of a variant that is ready, and outputs are trimmed."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import ml_dtypes
import numpy as np

from tosaspv.ir import Array, DType, Graph, InputError, Ints
from tosaspv.runtime.arguments import Parameter
from tosaspv.runtime.executor import Data, on_host
from tosaspv.runtime.output_shapes import OutputShapes
from tosaspv.runtime.shape_lists import Shapes

_TOLERANCE = 1e-4
"""As a share of a tensor's largest magnitude. Other shapes may sum in another order."""
_LAST_PLACES = 4
"""The tolerance of a graph that has narrower floats than f32."""


class Padding:
    """`names` are those of all the inputs, and `given` are the ones that are not state."""

    def __init__(
        self,
        names: Sequence[str],
        given: Sequence[Parameter],
        graphs: Mapping[Shapes, Graph],
        resized: Callable[[Shapes], Graph],
    ) -> None:
        self._names = names
        self._fills = {each.name: _zero_of(each) for each in given}
        self._holders = sorted(graphs, key=lambda shapes: sum(map(math.prod, shapes)))
        self.outputs = OutputShapes(resized)
        for shapes, graph in graphs.items():
            self.outputs.note(shapes, graph)
        self._harmless: set[tuple[str, int]] = set()
        """The inputs and axes whose padding a run has shown to change nothing."""
        self._refusals: dict[frozenset[tuple[str, int]], str] = {}

    def holder_of(self, shapes: Shapes) -> Shapes | None:
        """The least variant that holds these inputs, unless they are its own."""
        holder = next((each for each in self._holders if self._holds(each, shapes)), None)
        return None if holder == shapes else holder

    def is_proven(self, shapes: Shapes, holder: Shapes) -> bool:
        """It raises if this padding has been found to change the results."""
        axes = self._axes(shapes, holder)
        for refused, problem in self._refusals.items():
            if refused <= axes:
                raise _refusal(problem)
        return axes <= self._harmless

    def is_telling(self, data: Mapping[str, Data], holder: Shapes) -> bool:
        """Inputs that are all zeros, as for a warm-up, look the same with any padding."""
        wanted = dict(zip(self._names, holder, strict=True))
        shorter = (name for name, each in data.items() if each.shape != wanted[name])
        return any((on_host(data[name]) != self._fills[name]).any() for name in shorter)

    def padded(self, data: Mapping[str, Data], holder: Shapes) -> dict[str, Data]:
        grown = dict(data)
        for name, shape in zip(self._names, holder, strict=True):
            if name in data and data[name].shape != shape:
                grown[name] = whole = np.full(shape, self._fills[name])
                whole[_corner(data[name].shape)] = on_host(data[name])
        return grown

    def trimmed(self, outputs: Mapping[str, Data], shapes: Mapping[str, Ints]) -> dict[str, Data]:
        return {
            name: each if each.shape == shapes[name] else _cut(on_host(each), shapes[name])
            for name, each in outputs.items()
            if name in shapes
        }

    def judge(
        self,
        shapes: Shapes,
        holder: Shapes,
        graph: Graph,
        exact: Mapping[str, Data],
        padded: Mapping[str, Data],
    ) -> None:
        """Raise unless a padded run gave what an exact one did. Both have outputs and state."""
        if change := next(_changes(exact, padded, _tolerance_of(graph)), None):
            grown = zip(self._names, shapes, holder, strict=True)
            name, small, large = next(each for each in grown if each[1] != each[2])
            problem = f"padding input {name!r} from {list(small)} to {list(large)} {change}"
            self._refusals[self._axes(shapes, holder)] = problem
            raise _refusal(problem)
        self._harmless |= self._axes(shapes, holder)

    def _holds(self, holder: Shapes, shapes: Shapes) -> bool:
        """State is never padded, and nor is an input that has no elements."""
        return all(
            large == small
            or (name in self._fills and 0 not in small and all(map(int.__le__, small, large)))
            for name, small, large in zip(self._names, shapes, holder, strict=True)
        )

    def _axes(self, shapes: Shapes, holder: Shapes) -> frozenset[tuple[str, int]]:
        return frozenset(
            (name, axis)
            for name, small, large in zip(self._names, shapes, holder, strict=True)
            for axis in range(len(small))
            if small[axis] != large[axis]
        )


def _zero_of(input: Parameter) -> Array:
    """In the graph's type. A quantized zero is the zero point."""
    dtype, quantization = input.conversion.dtype, input.record.quantization
    zero = quantization.zero_point if quantization and dtype.is_integer else 0
    return np.array(zero).astype(dtype.numpy)


def _corner(shape: Ints) -> tuple[slice, ...]:
    return tuple(map(slice, shape))


def _cut(array: Array, shape: Ints) -> Array:
    return array[_corner(shape)].copy() if array.ndim == len(shape) else array


def _tolerance_of(graph: Graph) -> float:
    types = {value.dtype for node in graph.nodes for value in node.inputs} | {DType.FP32}
    place = max(float(ml_dtypes.finfo(each.numpy).eps) for each in types if each.is_float)
    return max(_TOLERANCE, _LAST_PLACES * place)


def _changes(
    exact: Mapping[str, Data], padded: Mapping[str, Data], tolerance: float
) -> Iterator[str]:
    for name, each in exact.items():
        if name not in padded or padded[name].shape != each.shape:
            yield f"changes the shape of {name!r}"
            continue
        right, found = (on_host(side).astype(np.float64) for side in (each, padded[name]))
        largest = np.abs(right[np.isfinite(right)]).max(initial=0)
        allowed = 0 if on_host(each).dtype.kind in "biu" else tolerance * largest
        is_wrong = ~np.isclose(found, right, rtol=0, atol=allowed, equal_nan=True)
        if is_wrong.any():
            first = f"the first from {right[is_wrong][0]:.6g} to {found[is_wrong][0]:.6g}"
            yield f"changes {is_wrong.sum()} of {right.size} elements of {name!r}, {first}"


def _refusal(problem: str) -> InputError:
    return InputError(problem, remedy="the model does not mask its padding, so leave out pad=True")
