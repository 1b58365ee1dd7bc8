"""Quantizing small graphs, and judging the results."""

import contextlib

import numpy as np
import pytest

import tosaspv
from tosaspv import ops
from tosaspv.ops.reference import steps
from tosaspv.passes.quantize.integer.fixed import BOUND, Fixed
from tosaspv.runtime.arguments import as_the_callers

PLAIN = tosaspv.Target("PRO-INT", "none", max_rank=4)
WITH_I16 = tosaspv.Target("PRO-INT", "INT16")


def graph_of(build, *shapes, dtype="f32"):
    inputs = [ops.input(name, shape, dtype) for name, shape in zip("xyz", shapes, strict=False)]
    return tosaspv.Graph(inputs, {"out": build(*inputs)})


def drawn(graph, count, seed=0, low=-3, high=3):
    random = np.random.default_rng(seed)
    return [
        [random.uniform(low, high, x.shape).astype(x.dtype.numpy) for x in graph.inputs]
        for _ in range(count)
    ]


def weights(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def results(graph, samples):
    """The first output for each sample, in real values."""
    session = tosaspv.Session(graph, "numpy", fold=False, real_values=True)
    return np.stack([next(iter(session.run(x).values())) for x in samples]).astype(np.float64)


def decibels(found, expected):
    return 10 * np.log10(np.sum(expected**2) / (np.sum((found - expected) ** 2) + 1e-300))


def snr(quantized, graph, samples):
    return decibels(results(quantized, samples), results(graph, samples))


def types_in(graph):
    return {value.dtype for node in graph.nodes for value in (*node.inputs, *node.outputs)}


def extremes(graph, random):
    """Inputs at the ends of their types: all alike, mixed, and one alone among real zeros."""

    def patterns(value, record):
        low, high = value.dtype.range if value.dtype.is_integer else (0, 1)
        zeros = np.full(value.shape, record.quantization.zero_point if record.quantization else 0)
        alone = np.arange(zeros.size).reshape(value.shape) == random.integers(zeros.size)
        arrays = [np.full(value.shape, low), np.full(value.shape, high), zeros]
        arrays += [np.where(alone, end, zeros) for end in (low, high, np.minimum(zeros + 1, high))]
        arrays += [random.choice([low, high], value.shape) for _ in range(2)]
        arrays += [random.integers(low, high, value.shape, endpoint=True)]
        return [np.asarray(array).astype(value.dtype.numpy) for array in arrays]

    columns = list(map(patterns, graph.inputs, graph.interface.inputs))
    crossed = [[column[random.integers(len(column))] for column in columns] for _ in range(6)]
    return [*map(list, zip(*columns, strict=True)), *(crossed if len(columns) > 1 else [])]


@contextlib.contextmanager
def tracked_bounds():
    """Yields a check that the graph being made keeps within every bound that was claimed of it.

    The references report an overflow, but not a product or a CAST that wraps.
    """
    from tosaspv.passes.quantize import quantizer

    claims, graphs = {}, []
    create, convert = Fixed.__init__, quantizer.integer_graph

    def recorded(fixed, *arguments, **keywords):
        create(fixed, *arguments, **keywords)
        claims.setdefault(fixed.value, []).append(fixed)

    def check(inputs):
        for graph in graphs:
            if [value.dtype.numpy for value in graph.inputs] == [x.dtype for x in inputs]:
                check_one(graph, inputs)

    def check_one(graph, inputs):
        live = dict(zip(graph.inputs, inputs, strict=True))
        for node in steps(graph, live):
            for fixed in claims.get(node.output, ()):
                found = live[node.output].astype(np.int64) - fixed.zero_point
                assert np.all((fixed.low <= found) & (found <= fixed.high)), node
            if node.op is ops.mul and node.output in claims:
                assert claims[node.output][0].magnitude <= BOUND + 1, node

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Fixed, "__init__", recorded)
        patch.setattr(
            quantizer, "integer_graph", lambda *given: graphs.append(convert(*given)) or graphs[-1]
        )
        yield check


def _legal_indices(graph):
    """By position, elements for the inputs that are indices, and so must be in range."""
    used = {node.inputs[1] for node in graph.nodes if node.op.name in ("GATHER", "SCATTER")}
    return {
        position: np.arange(value.type.size, dtype=np.int32).reshape(value.shape) % value.shape[1]
        for position, value in enumerate(graph.inputs)
        if value in used
    }


def safely_quantized(graph, samples, target=PLAIN, **options):
    """Quantized, and seen to have no float, and to take the most extreme inputs."""
    with tracked_bounds() as check:
        quantized = tosaspv.quantize(graph, samples, target, **options)
    assert not any(dtype.is_float for dtype in types_in(quantized))
    session = tosaspv.Session(quantized, "numpy", state={}, fold=False, target=target)
    indices = _legal_indices(quantized)
    for extreme in extremes(quantized, np.random.default_rng(0)):
        inputs = [indices.get(position, array) for position, array in enumerate(extreme)]
        check(inputs)
        session.run(map(as_the_callers, inputs, quantized.interface.inputs))
    return quantized
