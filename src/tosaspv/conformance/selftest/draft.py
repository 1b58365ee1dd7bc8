"""Seeded operands for a probe, and the results that are allowed for what it builds of them."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from tosaspv import ops
from tosaspv.conformance.graphs.intervals import Interval, exactly, propagate
from tosaspv.conformance.graphs.random_samples import Sample
from tosaspv.inspect.difference import default_tolerances
from tosaspv.ir import Array, DType, Graph, Ints, Value
from tosaspv.ops.reference import constant_data, evaluate

Probe: TypeAlias = Callable[["Draft"], Sequence[Value]]


class Draft:
    def __init__(self, *, has_specials: bool) -> None:
        self.random = np.random.default_rng(0)
        self.has_specials = has_specials
        """Whether the device promises to keep NaN, infinity and the sign of zero."""
        self._arrays: dict[Value, Array] = {}

    def given(self, array: Array) -> Value:
        value = ops.input(f"x{len(self._arrays)}", array.shape, array.dtype)
        self._arrays[value] = array
        return value

    def input(self, shape: Ints, dtype: DType) -> Value:
        return self.given(self._elements(shape, dtype))

    def weight(self, shape: Ints, dtype: DType) -> Value:
        return ops.const(self._elements(shape, dtype))

    def within_bounds(self, outputs: Sequence[Value]) -> Sample:
        """Judged by the specification's bound for each operator."""
        graph = Graph([*self._arrays], outputs)
        allowed: dict[Value, Interval] = {x: exactly(array) for x, array in self._arrays.items()}
        allowed |= {value: exactly(constant_data(value)) for value in graph.constants}
        for node in graph.nodes:
            results = propagate(node, [allowed[value] for value in node.inputs])
            allowed.update(zip(node.outputs, results, strict=True))
        return Sample(graph, [*self._arrays.values()], [allowed[value] for value in outputs])

    def within_tolerance(self, outputs: Sequence[Value]) -> Sample:
        """Judged as `compare` does. The specification's bound on a long sum would let much by."""
        graph, arrays = Graph([*self._arrays], outputs), [*self._arrays.values()]
        tolerances, allowed = default_tolerances(graph), []
        for value, result in zip(outputs, evaluate(graph, arrays), strict=True):
            if value.dtype.is_float:
                error = np.abs(result).max() * result.dtype.type(tolerances[value])
                allowed.append(Interval(result - error, result + error))
            else:
                allowed.append(exactly(result))
        return Sample(graph, arrays, allowed)

    def _elements(self, shape: Ints, dtype: DType) -> Array:
        if dtype.is_float:
            # None is so small as to be subnormal in f16, which a device may take as zero.
            numbers = self.random.standard_normal(shape)
            return np.asarray(numbers + np.copysign(2**-10, numbers)).astype(dtype.numpy)
        reach = 2 ** (min(dtype.bits, 16) - 1)
        return self.random.integers(-reach, reach, shape).astype(dtype.numpy)
