"""The references, against values worked out from MLIR's definitions."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.wide_graphs import Case, assert_same

from tosaspv import ops
from tosaspv.ir import UNKNOWN, DType, GraphError
from tosaspv.ops import wide
from tosaspv.ops.reference import evaluate
from tosaspv.ops.wide.indexing_maps import Indexing

NAN = float("nan")
CASTS = [
    (wide.extsi, "bool", [1, 0], "i32", [-1, 0]),
    (wide.extui, "bool", [1, 0], "i8", [1, 0]),
    (wide.extsi, "i8", [-128, -1], "i16", [-128, -1]),
    (wide.extui, "i8", [-128, -1], "i16", [128, 255]),
    (wide.trunci, "i32", [384, -129], "i8", [-128, 127]),
    (wide.trunci, "i8", [2, -1], "bool", [0, 1]),
    (wide.index_cast, "i16", [-2], "i32", [-2]),
    (wide.index_castui, "i16", [-2], "i32", [65534]),
    (wide.sitofp, "bool", [1, 0], "f16", [-1, 0]),
    (wide.uitofp, "i32", [-1, 5, -(2**31) + 129], "f32", [2**32, 5, 2**31 + 256]),
    # Just above a tie in bf16, which rounding to f32 first would make a tie.
    (wide.sitofp, "i32", [2**30 + 2**22 + 1], "bf16", [2**30 + 2**23]),
    (wide.uitofp, "i32", [-(2**31) + 2**23 + 1], "bf16", [2**31 + 2**24]),
    (wide.fptosi, "f32", [1.9, -1.9, 2.5, -0.7], "i8", [1, -1, 2, 0]),
    (wide.fptoui, "f16", [255.5, 0.5], "i8", [-1, 0]),
    (wide.fptoui, "f32", [2**32 - 256, 2**31, 7.9], "i32", [-256, -(2**31), 7]),
    (wide.truncf, "f32", [2049, 2051, 1e6], "f16", [2048, 2052, np.inf]),
]
ARITHMETIC = [
    (wide.addi, "i32", [2**31 - 1, -(2**31)], [1, -1], [-(2**31), 2**31 - 1]),
    (wide.subi, "i32", [0, -2], [-(2**31), 2**31 - 1], [-(2**31), 2**31 - 1]),
    (wide.muli, "i8", [16, -128], [17, -1], [16, -128]),
    (wide.addi, "bool", [1, 1], [1, 0], [0, 1]),
    (wide.maxsi, "bool", [1, 1], [1, 0], [1, 0]),
    (wide.maxui, "i8", [-1, 3], [1, 2], [-1, 3]),
    (wide.minui, "i32", [-1, 3], [1, 2], [1, 2]),
    (wide.maximumf, "f32", [NAN, 1], [0, 2], [NAN, 2]),
    (wide.minnumf, "bf16", [NAN, 1], [0, 2], [0, 1]),
    (wide.subf, "fp8e4m3", [3, 1], [1, 2], [2, -1]),
]


def array(numbers, dtype):
    return np.array(numbers).astype(DType.of(dtype).numpy)


def result_of(case, value):
    return evaluate(case.graph(value), case.arrays)[0]


@pytest.mark.parametrize(("cast", "source", "numbers", "target", "expected"), CASTS)
def test_casts_and_their_tosa(cast, source, numbers, target, expected):
    case = Case()
    value = cast(case.input(array(numbers, source)), target)
    assert_same(result_of(case, value), array(expected, target))
    case.folded(value)


@pytest.mark.parametrize(("op", "dtype", "lhs", "rhs", "expected"), ARITHMETIC)
def test_arithmetic_and_its_tosa(op, dtype, lhs, rhs, expected):
    case = Case()
    value = op(case.input(array(lhs, dtype)), case.input(array(rhs, dtype)))
    assert_same(result_of(case, value), array(expected, dtype))
    case.folded(value)


def test_casts_that_fold_only_on_constants():
    case = Case()
    bits, nibble = ops.const(0x3F800000), ops.const([-1], "i4")
    assert result_of(case, wide.bitcast(bits, "f32")) == 1.0
    assert result_of(case, wide.extui(nibble, "i8")) == [15]


def test_slice_with_run_time_bounds():
    case = Case()
    table, first, count = case.random("i16", (9, 7)), *(case.input(np.int32(n)) for n in (8, 3))
    piece = wide.extract_slice(table, [first, 2], [count, 1], [-3, 1], drop=[1])
    assert piece.shape == (UNKNOWN,)
    assert_same(result_of(case, piece), case.arrays[0][8::-3, 2])
    with pytest.raises(GraphError, match=r"tensor\.cast: the shapes must agree"):
        result_of(case, wide.shape_cast(piece, [4]))
    with pytest.raises(GraphError, match="first = 8, last = 10"):
        result_of(case, wide.extract_slice(table, [first, 0], [count, 7]))


def test_window_reduction_is_a_strided_dilated_convolution():
    case = Case()
    image, filter, start = (case.random("f32", shape) for shape in ((10, 3), (4, 3, 2), (4, 4)))
    value = wide.window_reduction(
        "2*y + i*3 c, f c i -> f y",
        [image, filter],
        start,
        lambda a, b, acc: wide.addf(acc, wide.mulf(a, b)),
    )
    windows = sliding_window_view(case.arrays[0], 4, axis=0)[::2, :, ::3]
    expected = case.arrays[2] + np.einsum("yci,fci->fy", windows, case.arrays[1])
    assert_same(result_of(case, value), expected)
    assert "t0: f32 = arith.mulf(in0, in1)" in str(case.graph(value))


def test_indexing_prints_as_it_is_written():
    text = "n 2*y-i+3 0, , i -> n y"
    assert str(Indexing.parse(text)) == f'"{text}"'


X = ops.input("x", [4, 6], "i8")
START = ops.const(np.zeros(4), "i8")


def reduction(indexing, body=lambda a, acc: wide.addi(a, acc)):
    return wide.window_reduction(indexing, [X], START, body)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: wide.extsi(X, "i8"), "must be wider than the input"),
        (lambda: wide.extf(X, "f32"), "the input must be one of fp8e4m3"),
        (lambda: wide.addi(X, START), r"shapes must agree; found first = \[4, 6\]"),
        (lambda: wide.shape_cast(X, [4, 5]), "shapes must agree"),
        (lambda: wide.extract(X, [4, 0]), "must lie within the source"),
        (lambda: wide.extract(X, [0]), "an index for each axis"),
        (lambda: wide.extract_slice(X, [0, 1], [4, 3], [1, 3]), "first = 1, last = 7"),
        (lambda: wide.extract_slice(X, [0, 0], [4]), "equally long"),
        (lambda: wide.extract_slice(X, [0, 0], [2, 2], drop=[0]), "only an axis of size 1"),
        (lambda: wide.from_elements([1, 2.0]), r"each element must be i32\[\]"),
        (lambda: reduction("y k"), "the indexing must be like"),
        (lambda: reduction("y k/2 -> y"), "an index must be a sum"),
        (lambda: reduction("k y -> y"), "must fit an axis of 6"),
        (lambda: reduction("y y+k -> y"), "loop k must index some axis alone"),
        (lambda: reduction("y k -> y", lambda a: a), "and then the accumulator"),
        (lambda: reduction("y k -> y", lambda a, acc: None), "must return the accumulator's next"),
        (lambda: reduction("y k -> y", lambda a, acc: ops.bitwise_not(a)), "BITWISE_NOT"),
        (lambda: reduction("y k -> y", lambda a, acc: wide.extsi(a, "i16")), "initial value's"),
    ],
)
def test_an_illegal_call_fails_at_that_call(build, message):
    with pytest.raises(GraphError, match=message) as refusal:
        build()
    assert refusal.value.faults[0].location.file == __file__
