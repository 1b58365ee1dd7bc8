"""A failing graph, cut down until no smaller part of it fails.

Every trial is a case of its own, run in a worker, so a graph that crashes the driver shrinks too.
"""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import ml_dtypes
import numpy as np

from tosaspv.api.loading import load
from tosaspv.conformance.case_runner import Outcome, Settings, Status, run_cases
from tosaspv.conformance.cases import Case, read_case
from tosaspv.conformance.graphs.as_cases import write_sample
from tosaspv.conformance.graphs.intervals import Interval, Unjudgeable, exactly, propagate
from tosaspv.conformance.graphs.random_samples import Sample
from tosaspv.conformance.modules import CaseModule
from tosaspv.ir import Array, Graph, GraphError, Input, Value
from tosaspv.ir.mapping import map_nodes
from tosaspv.ir.nodes import nodes_behind
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.reference import constant_data


def shrunk(case: Case, settings: Settings, timeout: float) -> Outcome | None:
    """The failure of the smallest graph, which is saved as a case. None if no smaller one fails."""
    path = case.folder / case.graph_file
    graph = load(path)
    inputs = CaseModule.read(path, case, graph).input_arrays()
    trying = settings._replace(modules=None, failures=None)
    smallest = None
    while smaller := _first_failing(_smaller(graph, inputs), trying, timeout):
        smallest, (graph, inputs, _) = smaller, smaller
    if smallest is None or settings.failures is None:
        return None
    folder = settings.place_of(case, settings.failures) / "shrunk"
    write_sample(smallest, folder)
    saving = trying._replace(root=folder.parent, failures=folder.parent)
    [outcome] = run_cases([read_case(folder)], saving, 1, timeout)
    return outcome


def _first_failing(samples: Sequence[Sample], settings: Settings, timeout: float) -> Sample | None:
    with tempfile.TemporaryDirectory(prefix="tosaspv-") as scratch:
        folders = {Path(scratch, str(number)): sample for number, sample in enumerate(samples)}
        for folder, sample in folders.items():
            write_sample(sample, folder)
        trials = run_cases([read_case(folder) for folder in folders], settings, 1, timeout)
        with contextlib.closing(trials):
            return next(
                (folders[each.folder] for each in trials if each.status is Status.FAILED), None
            )


def _smaller(graph: Graph, inputs: Sequence[Array]) -> list[Sample]:
    """The parts of a graph that can be judged, smallest first."""
    data: dict[Value, Array] = dict(zip(graph.inputs, inputs, strict=True))
    data |= {constant: constant_data(constant) for constant in graph.constants}
    for node in graph.nodes:
        results = operator_of(node).evaluate(node, [data[value] for value in node.inputs])
        data.update(zip(node.outputs, results, strict=True))
    samples = []
    for outputs, cut in _parts(graph):
        with contextlib.suppress(Unjudgeable, GraphError):
            samples.append(_part(outputs, cut, data))
    smaller = (each for each in samples if each.graph.nodes and _size(each.graph) < _size(graph))
    return sorted(smaller, key=lambda each: _size(each.graph))


def _size(graph: Graph) -> tuple[int, int]:
    return len(graph.nodes), len(graph.outputs)


def _parts(graph: Graph) -> Iterator[tuple[Sequence[Value], Sequence[Value]]]:
    """The outputs of each part, and the results that become its inputs."""
    outputs = list(graph.outputs.values())
    for node in graph.nodes:
        producers = dict.fromkeys(value.producer for value in node.inputs if value.producer)
        yield node.outputs, [value for producer in producers for value in producer.outputs]
        yield node.outputs, []
        if others := [value for value in outputs if value.producer is not node]:
            yield others, node.outputs
    for position in range(len(outputs) if len(outputs) > 1 else 0):
        yield outputs[:position] + outputs[position + 1 :], []


def _part(outputs: Sequence[Value], cut: Sequence[Value], data: Mapping[Value, Array]) -> Sample:
    nodes = nodes_behind(outputs)
    given = [*(value for value in data if isinstance(value, Input)), *cut]
    inputs: dict[Value, Value] = {
        value: Input(value.type, f"x{at}") for at, value in enumerate(given)
    }
    mapped = map_nodes((node for node in nodes if node.output not in inputs), replaced=inputs)
    results = [mapped.get(value, value) for value in outputs]
    known: dict[Value, Interval] = {
        new: exactly(_flushed(data[old])) for old, new in inputs.items()
    }
    used = set(results)
    for node in nodes_behind(results):
        used.update(node.inputs)
        operands = [known.get(value) or exactly(data[value]) for value in node.inputs]
        known.update(zip(node.outputs, propagate(node, operands), strict=True))
    graph = Graph([value for value in inputs.values() if value in used], results)
    allowed = [known.get(value) or exactly(data[value]) for value in results]
    return Sample(graph, [known[value].low for value in graph.inputs], allowed)


def _flushed(array: Array) -> Array:
    """Without subnormals, which a device may or may not take as zero."""
    if array.dtype.kind in "bi" or array.itemsize == 1:
        return array
    with np.errstate(invalid="ignore"):  # bf16 warns when it compares a NaN.
        is_tiny = np.abs(array) < ml_dtypes.finfo(array.dtype).smallest_normal
    return np.where(is_tiny, np.copysign(np.zeros_like(array), array), array)
