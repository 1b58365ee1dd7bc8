"""Unsound rewrite rules stand for a wrong kernel and for a wrong fusion."""

import numpy as np
import pytest

from tosaspv import Graph, Session, ops, rule
from tosaspv.inspect.divergence import Comparison
from tosaspv.passes.driver import Driver

INPUTS = {"x": np.arange(-4, 4, dtype=np.int32), "y": np.full(8, 3, np.int32)}


def reference(graph, inputs):
    return Session(graph, "numpy", fold=False).run(inputs)


def faulty(mistake):
    def run(graph, inputs):
        driver = Driver(graph, None, False, None)
        driver.settle([mistake])
        return reference(driver.result(), inputs)

    return run


@rule(ops.maximum)
def wrong_kernel(node):
    return ops.minimum(*node.inputs)


@rule(ops.maximum)
def wrong_fusion(node, context):
    first, second = node.inputs
    if first.producer and first.producer.op is ops.abs and not context.has_other_users(first):
        return ops.minimum(first, second)
    return None


def chain(before, after):
    x, y = ops.input("x", (8,), "i32"), ops.input("y", (8,), "i32")
    value = x
    for _ in range(before):
        value = ops.bitwise_not(value)
    value = ops.maximum(ops.abs(value), y)
    for _ in range(after):
        value = ops.add(value, x)
    return Graph([x, y], {"other": ops.sub(x, y), "result": value})


@pytest.mark.parametrize(("before", "after"), [(0, 0), (0, 9), (9, 0), (6, 13)])
@pytest.mark.parametrize(
    ("mistake", "needed"), [(wrong_kernel, ["MAXIMUM"]), (wrong_fusion, ["ABS", "MAXIMUM"])]
)
def test_the_fault_is_found_and_isolated(before, after, mistake, needed):
    comparison = Comparison(faulty(mistake), reference)
    whole = comparison.trial(chain(before, after), INPUTS)
    assert [found.wrong > 0 for found in whole.differences.values()] == [False, True]

    position, node, difference = comparison.first_divergence(whole)
    assert (position, node.op.name, difference.largest) == (before + 2, "MAXIMUM", 3)

    case = comparison.isolate(whole, position)
    assert case.diverges
    assert [node.op.name for node in case.graph.nodes] == needed


def test_equal_runs_have_no_divergence():
    comparison = Comparison(reference, reference)
    whole = comparison.trial(chain(2, 2), INPUTS)
    assert not whole.diverges
    assert comparison.first_divergence(whole) is None
