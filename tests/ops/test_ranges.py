"""Range analysis, against the reference on random chains of integer operators."""

import numpy as np
import pytest

from tosaspv import Graph, GraphError, ops
from tosaspv.decompose.layout import indexing
from tosaspv.decompose.math import arithmetic
from tosaspv.ops import reference
from tosaspv.ops.ranges import Range, Ranges

SHAPE = (1, 16)
BINARY = [
    *(ops.add, ops.sub, ops.mul, ops.intdiv, ops.maximum, ops.minimum),
    *(ops.bitwise_and, ops.bitwise_or, ops.bitwise_xor),
    *(arithmetic.floor_mod, arithmetic.truncated_mod, arithmetic.floor_divide),
    lambda a, b: ops.mul(a, b, shift=3),
    lambda a, b: ops.select(ops.greater(a, b), ops.negate(a), b),
    lambda a, b: ops.cast(ops.logical_or(ops.equal(a, b), ops.greater_equal(a, 3)), "i32"),
    lambda a, b: ops.cast(ops.logical_not(ops.cast(ops.sub(a, b), "bool")), "i32"),
    lambda a, b: ops.arithmetic_right_shift(a, ops.bitwise_and(b, 7), round=True),
    lambda a, b: ops.logical_right_shift(a, ops.bitwise_and(b, 31)),
    lambda a, b: ops.logical_left_shift(a, ops.bitwise_and(b, 3)),
    lambda a, b: ops.add(ops.reduce_sum(a, 1), ops.abs(b)),
    lambda a, b: ops.add(ops.bitwise_not(a), ops.clz(b)),
    lambda a, b: ops.slice(ops.pad(ops.concat([a, b], 1), (0, 0, 1, 0), 77), (0, 0), SHAPE),
    lambda a, _: ops.cast(ops.clamp(ops.cast(a, "i8"), -5, 100), "i32"),
    lambda a, _: ops.rescale(a, 2**30 + 5, 31, out_type="i32"),
    lambda a, _: ops.sub(ops.reduce_max(a, 1), a),
    lambda a, b: ops.sub(a, ops.mul(arithmetic.floor_divide(a, b), b)),
    lambda a, _: ops.cast(ops.floor(ops.clamp(ops.cast(a, "f32"), -2.5, 7.5, "IGNORE")), "i32"),
    lambda a, _: indexing.within(a, 100),
]


@pytest.mark.parametrize("seed", range(8))
def test_every_element_lies_within_its_range(seed):
    rng, compared = np.random.default_rng(seed), 0
    x = ops.input("x", SHAPE, "i8")
    for _ in range(40):
        numbers = rng.integers(-9, 10, 2)
        values = [ops.cast(x, "i32"), ops.cast(ops.reverse(x, 1), "i32")]
        values += [ops.const(np.full(SHAPE, number or 1, np.int32)) for number in numbers]
        for choice in rng.integers(len(BINARY), size=3):
            other = values[rng.integers(len(values))]
            values.insert(0, BINARY[choice](values[0], other))
        graph, ranges = Graph([x], values[0]), Ranges()
        live = {x: rng.choice(np.int8([-128, -127, -2, -1, 1, 2, 50, 126, 127]), SHAPE)}
        try:
            for node in reference.steps(graph, live):
                found = Range(int(live[node.output].min()), int(live[node.output].max()))
                assert found.is_within(ranges.of(node.output)), node
                compared += 1
        except GraphError:
            continue
    assert compared > 200


def test_a_remainder_and_an_index_from_the_end_are_understood():
    x, ranges = ops.input("x", SHAPE, "i32"), Ranges()
    assert ranges.of(arithmetic.floor_mod(x, 10)) == (0, 9)
    assert ranges.of(arithmetic.truncated_mod(x, 10)) == (-9, 9)
    assert ranges.of(indexing.within(arithmetic.truncated_mod(x, 10), 10)) == (0, 9)
    assert not ranges.may_overflow(indexing.within(x, 10).producer)
    assert ranges.may_overflow(ops.add(x, 1).producer)


def test_the_distance_below_a_maximum_is_not_negative():
    x = ops.cast(ops.input("x", SHAPE, "i8"), "i32")
    assert Ranges().of(ops.sub(ops.reduce_max(x, 1), x)) == (0, 255)


def test_a_long_chain_needs_no_recursion():
    total = one = ops.cast(ops.input("x", (1,), "bool"), "i32")
    for _ in range(3000):
        total = ops.add(total, one)
    assert Ranges().of(total) == (0, 3001)


def test_a_clamp_that_lets_nan_through_bounds_nothing():
    x = ops.input("x", SHAPE, "f32")
    assert Ranges().of(ops.cast(ops.clamp(x, 0, 7, "IGNORE"), "i32")) == (0, 7)
    assert Ranges().of(ops.cast(ops.clamp(x, 0, 7), "i32")) == (-(2**31), 2**31 - 1)
