"""Sets a graph's results against those of the framework that its file is for."""

import importlib.util
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from tosaspv.inspect.difference import Difference, default_tolerances, difference
from tosaspv.inspect.divergence import Arrays, Runner
from tosaspv.ir import Array, Graph, InterfaceTensor, Location, ToolError
from tosaspv.runtime.conversion import dequantized
from tosaspv.support.likeness import likeness

_BYTES_AT_ONCE = 2**28
"""Of inner tensors, on each side. All those of a large model would not fit a device together."""


class Source(Protocol):
    """Arrays go by the names in our graphs, and have the caller's types."""

    framework: str
    inner: Graph
    """Its outputs are the results of the file's operators, in the order in which they run."""

    def outputs(self, inputs: Arrays, names: Sequence[str]) -> Sequence[Array]: ...

    def inner_tensors(self, inputs: Arrays, names: Sequence[str]) -> Sequence[Array]: ...

    def location_of(self, name: str) -> Location:
        """Of the operator that gives an inner tensor."""


class Verdict(NamedTuple):
    """On one tensor. There is no `difference` between two of different shapes."""

    difference: Difference | None
    measures: str

    @property
    def diverges(self) -> bool:
        return self.difference is None or self.difference.wrong > 0

    @property
    def is_by_one_step(self) -> bool:
        found = self.difference
        return found is not None and found.expected.dtype.kind in "iu" and found.largest == 1


class DivergingLayer(NamedTuple):
    tensor: str
    verdict: Verdict
    expected: Array


@dataclass(frozen=True)
class SourceComparison:
    subject: Runner
    source: Source
    inputs: Arrays
    tolerance: float | None = None
    """It holds for integers too, as frameworks round them in ways of their own."""

    def of_outputs(self, graph: Graph) -> dict[str, Verdict]:
        state = graph.interface.state
        names = [name for name in graph.outputs if name not in state]
        return self._verdicts(graph, self.source.outputs(self.inputs, names))

    def first_divergence(self) -> DivergingLayer | None:
        for names in _batches(self.source.inner):
            expected = self.source.inner_tensors(self.inputs, names)
            verdicts = self._verdicts(giving_only(self.source.inner, names), expected)
            for name, array in zip(names, expected, strict=True):
                if verdicts[name].diverges:
                    return DivergingLayer(name, verdicts[name], array)
        return None

    def _verdicts(self, graph: Graph, expected: Sequence[Array]) -> dict[str, Verdict]:
        found, defaults = self.subject(graph, self.inputs), default_tolerances(graph)
        verdicts = {}
        state = graph.interface.state
        records = [record for record in graph.interface.outputs if record.name not in state]
        for record, wanted in zip(records, expected, strict=True):
            value = graph.outputs[record.name]
            default = defaults.get(value, 0) if value.dtype.is_float else 0
            tolerance = default if self.tolerance is None else self.tolerance
            verdicts[record.name] = _verdict(record, found[record.name], wanted, tolerance)
        return verdicts


def giving_only(graph: Graph, names: Sequence[str]) -> Graph:
    records = {record.name: record for record in graph.interface.outputs}
    interface = graph.interface._replace(outputs=tuple(records[name] for name in names))
    return Graph(graph.inputs, {name: graph.outputs[name] for name in names}, interface=interface)


def require_framework(framework: str, package: str) -> None:
    if importlib.util.find_spec(package.replace("-", "_")) is None:
        problem = f"comparing with the source needs {framework}"
        raise ToolError(problem, remedy=f"run `pip install {package}`")


def _verdict(record: InterfaceTensor, found: Array, expected: Array, tolerance: float) -> Verdict:
    if found.shape != expected.shape:
        return Verdict(None, f"shape {list(found.shape)} against {list(expected.shape)}")
    found_against_expected = difference(found, expected, tolerance)
    if not np.isfinite(expected).any():
        return Verdict(found_against_expected, "no element is finite; give real inputs with -i")
    reals = [
        dequantized(array, record.quantization) if record.quantization else np.asarray(array)
        for array in (found, expected)
    ]
    return Verdict(found_against_expected, str(likeness(*reals)))


def _batches(graph: Graph) -> Iterator[list[str]]:
    names: list[str] = []
    nbytes = 0
    for name, value in graph.outputs.items():
        if names and nbytes + value.type.nbytes > _BYTES_AT_ONCE:
            yield names
            names, nbytes = [], 0
        names.append(name)
        nbytes += value.type.nbytes
    yield names
