import numpy as np
import pytest

from tosaspv import DType, Graph, ops
from tosaspv.inspect.difference import difference, differences, tolerance_of

NAN, INF = np.nan, np.inf


def test_it_gives_the_worst_element():
    found = difference(np.array([[1, 2], [9, 5]]), np.array([[1, 2], [3, 4]]), 0)
    assert str(found) == "2 of 4 elements differ, by up to 6: 9 against 3 at [1, 0]"


@pytest.mark.parametrize(
    ("found", "expected", "wrong"),
    [(NAN, NAN, 0), (INF, INF, 0), (NAN, 1, 1), (1, NAN, 1), (INF, -INF, 1), (3e38, INF, 1)],
)
def test_nan_and_infinity_match_only_their_like(found, expected, wrong):
    assert difference(np.float32([found]), np.float32([expected]), 0.5).wrong == wrong


@pytest.mark.parametrize("dtype", [dtype for dtype in DType if dtype.bits <= 48])
@pytest.mark.parametrize("shape", [(), (3, 2)])
def test_every_type_and_a_scalar(dtype, shape):
    zeros, ones = np.zeros(shape, dtype.numpy), np.ones(shape, dtype.numpy)
    assert str(difference(ones, ones, tolerance_of(dtype))) == "equal"
    found = difference(zeros, ones, tolerance_of(dtype))
    assert (found.wrong, found.largest) == (ones.size, 1)


def test_an_infinity_does_not_widen_the_allowance():
    assert difference(np.float32([INF, 2]), np.float32([INF, 1]), 0.1).wrong == 1


def test_wide_and_extreme_integers_are_compared_exactly():
    assert difference(np.int64([2**47 - 1]), np.int64([2**47 - 2]), 0).wrong == 1
    assert difference(np.int8([127]), np.int8([-128]), 0).largest == 255


def test_the_allowance_follows_the_coarsest_rounding_on_the_way():
    x = ops.input("x", (1,), "f32")
    halved = ops.cast(ops.cast(x, "f16"), "f32")
    graph = Graph([x], {"copy": x, "f32": ops.exp(x), "f16": halved, "int": ops.cast(x, "i8")})
    results = dict.fromkeys(graph.outputs, np.float32([8])) | {"int": np.int8([8])}

    def allowed(tolerance):
        return [each.allowed for each in differences(graph, results, results, tolerance).values()]

    assert allowed(None) == pytest.approx([0, 8 * 2**-11.5, 8 * 2**-5, 0])
    assert allowed(0.5) == [4, 4, 4, 0]
