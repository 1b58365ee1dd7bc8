"""Gathers, scatters, scans and sorting, against numpy."""

import numpy as np
import pytest
from support.decomposing import assert_close, assert_same, normal, run

from tosaspv import ops
from tosaspv.decompose.layout import indexing, scattering
from tosaspv.decompose.math import scans, sorting
from tosaspv.ir import GraphError


def run_both_ways(function, x, indices, *others):
    """With the indices as an input, and as a constant."""
    indices = np.asarray(indices, "i4")
    yield run(function, x, indices, *others)
    yield run(lambda x, *others: function(x, ops.const(indices), *others), x, *others)


@pytest.mark.parametrize("shape", [(), (2,), (3, 4)])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_take(shape, axis):
    rng = np.random.default_rng(0)
    x, indices = normal(rng, 4, 5, 4), rng.integers(-4, 4, shape)
    for each in (x, x > 0):
        for got in run_both_ways(lambda x, i: indexing.take(x, i, axis), each, indices):
            assert_same(got, each.take(indices, axis))


def test_batched_gathers():
    rng = np.random.default_rng(1)
    x, indices = normal(rng, 2, 3, 4, 5), rng.integers(-3, 3, (2, 6, 2))
    for got in run_both_ways(lambda x, i: indexing.take(x, i, 2, batch_dims=1), x, indices):
        assert_same(got, np.stack([x[n].take(indices[n], 1) for n in range(2)]))
    for got in run_both_ways(lambda x, i: indexing.gather_nd(x, i, batch_dims=1), x, indices):
        assert_same(got, np.stack([x[n][*indices[n].T] for n in range(2)]))
    for got in run_both_ways(lambda x, i: indexing.take_along_axis(x, i, 1), x[0], indices):
        assert_same(got, np.take_along_axis(x[0, :2, :, :2], indices, 1))


@pytest.mark.parametrize("wrong", [[0, 3], [1, -4], [2, 0], [-3, 0]])
def test_a_coordinate_out_of_range_is_an_error(wrong):
    x, indices = np.zeros((2, 3), "f4"), np.int32([wrong, [0, 0]])
    with pytest.raises(GraphError, match="index"):
        run(indexing.gather_nd, x, indices)
    with pytest.raises(GraphError, match="index"):
        run(scattering.scatter_nd, x, indices, np.float32([1, 2]))


UFUNCS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum, None: None}


@pytest.mark.parametrize("reduction", UFUNCS)
@pytest.mark.parametrize("count", [1, 2, 19])
def test_scatters_with_repeated_indices(reduction, count):
    def written(x, places, updates):
        x = x.copy()
        UFUNCS[reduction].at(x, places, updates) if reduction else x.__setitem__(places, updates)
        return x

    rng = np.random.default_rng(count)
    x, indices, updates = (
        normal(rng, 3, 3, 4),
        rng.integers(-3, 3, (count, 2)),
        normal(rng, count, 4),
    )
    for got in run_both_ways(lambda *a: scattering.scatter_nd(*a, reduction), x, indices, updates):
        assert_close(got, written(x, tuple(indices.T), updates))
    x, updates = x[0], updates[:, :2]
    for got in run_both_ways(
        lambda *a: scattering.scatter_along_axis(*a, 0, reduction), x, indices, updates
    ):
        assert_close(got, written(x, (indices, np.arange(2)), updates))


def test_masks():
    got = run(lambda i: indexing.one_hot(i, 3, 0, ops.const(5), 2), np.int32([1, -1, 3]))
    assert_same(got, np.int32([[2, 2, 2], [5, 2, 2], [2, 5, 2]]))
    x = normal(np.random.default_rng(2), 2, 3, 4)
    assert_same(run(indexing.triangle, x, np.int32(1)), np.triu(x, 1))
    assert_same(run(lambda x: indexing.triangle(x, -1, upper=False), x), np.tril(x, -1))
    want = np.stack([x[0][:, [2, 1, 0, 3]], x[1]])
    assert_same(run(lambda *a: indexing.reverse_sequences(*a, 2, 0), x, np.int32([3, 0])), want)


@pytest.mark.parametrize("size", [1, 2, 8, 13])
def test_scans(size):
    x = normal(np.random.default_rng(size), size, 3)
    assert_close(run(lambda x: scans.cumulative_sum(x, 0), x), x.cumsum(0))
    later = np.concatenate([x[1:], np.ones((1, 3))])[::-1].cumprod(0)[::-1]
    assert_close(run(lambda x: scans.cumulative_product(x, 0, True, True), x), later)


@pytest.mark.parametrize(("size", "k"), [(1, 1), (9, 1), (9, 9), (40, 3), (1500, 5), (1500, 1500)])
@pytest.mark.parametrize("dtype", ["i1", "i4", "f4"])
def test_top_k_is_a_stable_sort(size, k, dtype):
    x = (9 * normal(np.random.default_rng(3), size, 3)).round(1).astype(dtype)
    x[::4] = -np.inf if dtype == "f4" else np.iinfo(dtype).min
    for largest in (True, False):
        elements, places = run(lambda x, largest=largest: sorting.top_k(x, k, 0, largest), x)
        want = np.argsort(x * (-1.0 if largest else 1.0), 0, kind="stable")[:k]
        assert_same(places, want.astype("i4"))
        assert_same(elements, np.take_along_axis(x, want, 0))


def test_top_k_puts_nan_above_numbers():
    x = np.float32([1, np.nan, 3, np.nan])
    assert_same(run(lambda x: sorting.top_k(x, 4)[1], x), np.int32([1, 3, 2, 0]))


@pytest.mark.parametrize(("size", "k"), [(5, 1), (5, 5), (2100, 2100)])
def test_top_k_puts_nan_above_infinity(size, k):
    x = np.resize(np.float32([np.inf, np.nan]), size)
    for row, largest in [(x, True), (np.roll(x, -1), False)]:
        places = run(lambda x, largest=largest: sorting.top_k(x, k, 0, largest)[1], row)
        want = np.argsort(np.isnan(row) != largest, kind="stable")[:k]
        assert_same(places, want.astype("i4"))


@pytest.mark.parametrize(
    ("dtype", "means"), [(np.float32, [110, 7, -1.5]), (np.int8, [110, 7, -2])]
)
def test_a_scattered_mean_takes_in_the_original(dtype, means):
    arrays = dtype([100, 7, -1]), np.int32([0, 2, 0]), dtype([120, -2, 110])
    assert_close(run(lambda *a: scattering.scatter_along_axis(*a, 0, "mean"), *arrays), means)
