"""Tests of a rule are written as the value before folding and the value after."""

import numpy as np

from tosaspv import ops
from tosaspv.ir import Graph, Input, Value
from tosaspv.ir.nodes import nodes_behind
from tosaspv.ops.reference import evaluate
from tosaspv.passes import FoldLog
from tosaspv.passes.folding import fold

SPECIALS = [np.nan, np.inf, -np.inf, -0.0, 0.0]


def tensor(dtype, *shape, name="x"):
    return ops.input(name, shape, dtype)


def ramp(dtype, *shape):
    """A constant of small whole numbers, none of them zero."""
    return ops.const(np.arange(np.prod(shape)).reshape(shape) % 5 + 1, dtype)


def graph_of(outputs, inputs=None):
    outputs = [outputs] if isinstance(outputs, Value) else outputs
    used = [*outputs, *(value for node in nodes_behind(outputs) for value in node.inputs)]
    return Graph(inputs or list(dict.fromkeys(v for v in used if isinstance(v, Input))), outputs)


def assert_folds(rule, before, after, **options):
    """`rule` fires, the graph becomes `after`, and awkward inputs give the same results."""
    graph, log = graph_of(before), FoldLog()
    folded = fold(graph, log=log, **options)
    assert str(folded) == str(graph_of(after, graph.inputs))
    assert log.fired[rule]
    for specials in (False, True):
        arrays = [_awkward(value, specials) for value in graph.inputs]
        for found, wanted in zip(evaluate(folded, arrays), evaluate(graph, arrays), strict=True):
            found, wanted = found.astype(np.float64), wanted.astype(np.float64)
            np.testing.assert_array_equal(found, wanted)
            np.testing.assert_array_equal(
                np.signbit(found[wanted == 0]), np.signbit(wanted[wanted == 0])
            )


def assert_stays(before, **options):
    graph = graph_of(before)
    assert str(fold(graph, **options)) == str(graph)


def _awkward(value, specials):
    """Whole numbers, so that even a rule that changes rounding has nothing to round."""
    numbers = np.random.default_rng(0)
    if value.name == "indices":
        return numbers.integers(0, 2, value.shape).astype(np.int32)
    if not value.dtype.is_float:
        least = 0 if value.dtype.bits == 1 else -128
        return numbers.integers(least, 2 if least == 0 else 128, value.shape).astype(
            value.dtype.numpy
        )
    data = numbers.integers(-4, 5, value.shape).astype(np.float64)
    if specials:
        data.flat[: len(SPECIALS)] = SPECIALS
    return data.astype(value.dtype.numpy)
