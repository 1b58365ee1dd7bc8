import numpy as np
import pytest
from support.interfaces import with_callers_types

from tosaspv import Graph, InputError, Session, ops
from tosaspv.decompose.layout import indexing
from tosaspv.inspect.random_inputs import random_inputs
from tosaspv.ops import wide

TABLE = np.zeros((1, 5, 2), np.float32)


def drawn(inputs, output, seed=0):
    """The random inputs, once the numpy backend has found that they break no rule."""
    graph = Graph(inputs, output)
    arrays = random_inputs(graph, seed)
    Session(graph, "numpy", fold=False).run(arrays)
    return arrays


@pytest.mark.parametrize(
    "dtype", ["bool", "i4", "i8", "i16", "i32", "i48", "fp8e4m3", "fp8e5m2", "f16", "bf16", "f32"]
)
def test_every_type_is_varied_and_seeded(dtype):
    x = ops.input("x", (64,), dtype)
    first, again, other = (drawn([x], x, seed)["x"] for seed in (1, 1, 2))
    assert first.dtype == x.dtype.numpy
    assert first.tobytes() == again.tobytes() != other.tobytes()


@pytest.mark.parametrize("dtype", ["i8", "i32", "f32"])
def test_indices_cover_their_table(dtype):
    ids = ops.input("ids", (100,), dtype)
    indices = ops.reshape(ids if dtype == "i32" else ops.cast(ids, "i32"), (1, 100))
    assert set(drawn([ids], ops.gather(TABLE, indices))["ids"]) == {0, 1, 2, 3, 4}


def test_an_offset_index_stays_in_range():
    start = ops.input("start", (1, 1), "i32")
    indices = ops.add(start, np.arange(5, dtype=np.int32)[None])
    assert drawn([start], ops.gather(TABLE, indices))["start"] == 0


def test_a_slice_gets_the_size_that_it_is_cast_to():
    first, count = ops.input("first", (), "i32"), ops.input("count", (), "i32")
    rows = wide.extract_slice(ops.const(TABLE), [0, first, 0], [1, count, 2], drop=[0])
    assert drawn([first, count], wide.shape_cast(rows, (4, 2)))["count"] == 4


def test_a_narrow_index_stays_in_range_behind_its_cast():
    ids = ops.input("ids", (50,), "i8")
    row = wide.index_cast(wide.extract(ids, [7]))
    assert not drawn([ids], wide.extract(ops.const(TABLE), [0, row, 0]))["ids"].any()


def test_scattered_indices_do_not_repeat():
    ids, rows = ops.input("ids", (3, 4), "i32"), ops.input("rows", (3, 4, 2), "f32")
    arrays = drawn([ids, rows], ops.scatter(TABLE.repeat(3, axis=0), ids, rows))
    assert [len(set(row)) for row in arrays["ids"]] == [4, 4, 4]


@pytest.mark.parametrize(
    "operator", [ops.intdiv, ops.logical_left_shift, ops.arithmetic_right_shift]
)
def test_divisors_and_shifts_are_legal(operator):
    a, b = ops.input("a", (2000,), "i32"), ops.input("b", (2000,), "i32")
    arrays = drawn([a, b], operator(a, b))
    assert arrays["a"].min() < 0 and len(set(arrays["b"])) >= 32


def test_an_input_that_is_unsigned_to_the_caller():
    x = ops.input("x", (8,), "i8")
    graph = with_callers_types(Graph([x], x), x="u1")
    arrays = random_inputs(graph)
    assert Session(graph, "numpy").run(arrays)["output_0"].tobytes() == arrays["x"].tobytes()


def test_a_huge_input_is_refused():
    x = ops.input("x", (2**20, 2**20), "f32")
    with pytest.raises(InputError, match="more than the limit"):
        random_inputs(Graph([x], x))


def test_indices_that_may_count_from_the_end_cover_their_table():
    ids = ops.input("ids", (100,), "i32")
    assert set(drawn([ids], indexing.take(ops.const(TABLE), ids, 1))["ids"]) == {0, 1, 2, 3, 4}
