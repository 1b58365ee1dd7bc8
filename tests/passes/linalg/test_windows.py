import re

import numpy as np
import pytest
from support.wide_graphs import Case, operators_in

from tosaspv import ops
from tosaspv.ir import DType, GraphError
from tosaspv.ops import wide
from tosaspv.ops.reference import evaluate
from tosaspv.passes import FoldLog
from tosaspv.passes.folding import fold
from tosaspv.passes.linalg.classifier import Convolution, Neither, Pooling, classify

NCHW = "n c y+i x+j, f c i j -> n f y x"
NHWC = "n y+i x+j c, f i j c -> n y x f"
MATMUL = "m k, k n -> m n"
POOL = "n 2*y+i 2*x+j c, i j -> n y x c"


def filled(shape, dtype, element=0):
    return ops.const(np.broadcast_to(element, shape), dtype)


def products(indexing, a, b, start):
    multiply, add = (wide.mulf, wide.addf) if a.dtype.is_float else (wide.muli, wide.addi)
    return wide.window_reduction(
        indexing, [a, b], start, lambda x, y, acc: add(acc, multiply(x, y))
    )


def total(element, _, accumulator):
    return wide.addf(accumulator, element)


def nchw_operands(case, dtype):
    return case.random(dtype, (2, 3, 5, 5)), case.random(dtype, (4, 3, 2, 2))


def only(graph, name):
    (node,) = (node for node in graph.nodes if node.op.name == name)
    return node


@pytest.mark.parametrize(
    ("extend", "zero_point"),
    [
        (wide.extsi, 0),
        (ops.cast, 0),
        (wide.extui, -128),
        (lambda x, dtype: ops.bitwise_and(ops.cast(x, dtype), 255), -128),
        (lambda x, dtype: wide.extsi(wide.extui(x, "i16"), dtype), -128),
    ],
)
def test_each_operand_keeps_its_own_extension(extend, zero_point):
    case, log = Case(), FoldLog()
    image, filter = nchw_operands(case, "i8")
    start = filled((2, 4, 4, 4), "i32")
    value = products(NCHW, extend(image, "i32"), wide.extsi(filter, "i32"), start)
    folded = case.folded(value, log=log)
    assert set(operators_in(folded)) <= {"CONV2D", "BITWISE_XOR"}
    assert [zp.known[0] for zp in only(folded, "CONV2D").inputs[3:]] == [zero_point, 0]
    assert log.fired["extension_into_window"] >= 2


def test_padding_and_bias_join_the_convolution():
    case = Case()
    image, filter = nchw_operands(case, "i8")
    padded = ops.pad(wide.extsi(image, "i32"), [0, 0, 0, 0, 1, 0, 1, 0])
    bias = np.arange(4).reshape(4, 1, 1) * np.ones((2, 1, 5, 5))
    folded = case.folded(products(NCHW, padded, wide.extsi(filter, "i32"), ops.const(bias, "i32")))
    assert operators_in(folded) == {"CONV2D": 1}


def test_padding_that_the_narrow_type_lacks_stays_wide():
    case = Case()
    image, filter = (wide.extui(x, "i32") for x in nchw_operands(case, "i8"))
    padded = ops.pad(image, [0, 0, 0, 0, 1, 0, 1, 0], -1)
    folded = case.folded(products(NCHW, padded, filter, filled((2, 4, 5, 5), "i32")))
    assert operators_in(folded)["CONV2D"] == 4


@pytest.mark.parametrize(
    ("weights", "convolutions"), [((-128, 128), 1), ((0, 256), 1), ((-300, 300), 2)]
)
def test_wide_constants_are_narrowed_by_their_values(weights, convolutions):
    case = Case()
    image = wide.extsi(case.random("i8", (2, 3, 5, 5)), "i32")
    filter = ops.const(case.rng.integers(*weights, (4, 3, 2, 2)))
    folded = case.folded(products(NCHW, image, filter, filled((2, 4, 4, 4), "i32")))
    assert operators_in(folded)["CONV2D"] == convolutions


@pytest.mark.parametrize(("narrow", "dtype"), [("f16", "f32"), ("bf16", "f32"), ("fp8e5m2", "f16")])
def test_float_matmul_accumulates_wide(narrow, dtype):
    case = Case()
    a, b = (wide.extf(case.random(narrow, shape), dtype) for shape in ((3, 4), (4, 5)))
    folded = case.folded(products(MATMUL, a, b, filled((3, 5), dtype)))
    assert operators_in(folded) == {"MATMUL": 1}


def test_f16_convolution_is_narrow_only_if_its_result_is():
    case = Case()
    image, filter = (wide.extf(x, "f32") for x in nchw_operands(case, "f16"))
    value = products(NCHW, image, filter, filled((2, 4, 4, 4), "f32"))
    assert operators_in(case.folded(value)) == {"CAST": 2, "CONV2D": 1}
    assert operators_in(case.folded(wide.truncf(value, "f16"))) == {"CONV2D": 1}


def test_i48_has_only_tosas_own_rows():
    case = Case()
    image, filter = case.random("i16", (1, 3, 3, 2)), case.random("i8", (4, 2, 2, 2))
    image, start = wide.extsi(image, "i48"), filled((1, 2, 2, 4), "i48")
    folded = case.folded(products(NHWC, image, wide.extsi(filter, "i48"), start))
    assert operators_in(folded) == {"CONV2D": 1}
    with pytest.raises(GraphError, match="fits signed i8; found unsigned i8"):
        fold(case.graph(products(NHWC, image, wide.extui(filter, "i48"), start)))


def test_a_sum_too_long_for_i32_wraps():
    case, length = Case(), 70_000
    a, b = (case.input(np.full(length, -1, np.int8)) for _ in range(2))
    value = products("k, k ->", wide.extui(a, "i32"), wide.extui(b, "i32"), ops.const(0))
    (found,) = evaluate(fold(case.graph(value)), case.arrays)
    assert found == length * 255 * 255 - 2**32


def test_transposes_between_layers_cancel():
    case = Case()
    image, _ = nchw_operands(case, "f32")
    first = products(NCHW, image, ops.const(case.arrays[1]), filled((2, 4, 4, 4), "f32"))
    pooled = wide.window_reduction(
        "n c 2*y+i 2*x+j, i j -> n c y x",
        [wide.maximumf(first, 0), filled((2, 2), "f32")],
        filled((2, 4, 2, 2), "f32", -np.inf),
        lambda a, _, acc: wide.maximumf(acc, a),
    )
    assert operators_in(case.folded(pooled), ignoring=())["TRANSPOSE"] == 2


def pooling(case, dtype, start, body):
    image = case.random(dtype, (1, 4, 4, 2))
    return wide.window_reduction(POOL, [image, filled((2, 2), dtype)], start, body)


@pytest.mark.parametrize(
    ("combine", "neutral"),
    [(wide.maxsi, -128), (wide.minsi, 127), (wide.maxui, 0), (wide.minui, -1)],
)
def test_a_neutral_initial_value_costs_nothing(combine, neutral):
    case = Case()
    value = pooling(case, "i8", filled((1, 2, 2, 2), "i8", neutral), lambda a, _, s: combine(s, a))
    assert set(operators_in(case.folded(value))) <= {"MAX_POOL2D", "BITWISE_XOR"}


@pytest.mark.parametrize(
    ("combine", "start", "expected"),
    [
        (wide.maximumf, -np.inf, [np.nan, np.nan]),
        (wide.maxnumf, -np.inf, [-np.inf, 3]),
        (wide.maxnumf, np.nan, [np.nan, 3]),
        (wide.minnumf, 2, [2, 1]),
    ],
)
def test_nan_rules(combine, start, expected):
    case = Case()
    row = case.input(np.array([np.nan, np.nan, np.nan, 1, np.nan, 3], np.float32))
    operands, initial = [row, filled([3], "f32")], filled([2], "f32", start)
    value = wide.window_reduction("3*y+i, i -> y", operands, initial, lambda a, _, s: combine(s, a))
    np.testing.assert_array_equal(evaluate(case.folded(value), case.arrays)[0], expected)


def widened(x):
    return wide.extsi(x, "i32")


@pytest.mark.parametrize(
    ("kind", "body", "words"),
    [
        (Convolution, lambda a, b, s: wide.addi(wide.muli(widened(b), widened(a)), s), "times"),
        (Pooling, lambda a, b, s: wide.minui(s, wide.extui(a, "i32")), r"minui of extui\(i8\)"),
        (Neither, lambda a, b, s: wide.subi(s, widened(a)), r"subi at line \d+ is not a sum"),
        (Neither, lambda a, b, s: wide.ori(s, widened(a)), r"ori at line \d+ is not a sum"),
        (Neither, lambda a, b, s: wide.addi(s, widened(wide.subi(a, b))), "subi .* not a product"),
        (Neither, lambda a, b, s: wide.addi(s, widened(wide.muli(a, b))), "muli .* not a product"),
        (Neither, lambda a, b, s: wide.addi(s, wide.andi(widened(a), widened(b))), "andi"),
        (Neither, lambda a, b, s: wide.maxsi(s, wide.muli(widened(a), widened(b))), "not sum them"),
        (Neither, lambda a, b, s: wide.addi(s, widened(wide.extui(a, "i16"))), "second extension"),
        (Neither, lambda a, b, s: wide.addi(s, wide.muli(s, widened(a))), "the accumulator stands"),
        (Neither, lambda a, b, s: wide.addi(widened(a), widened(b)), "not take the accumulator"),
        (Neither, lambda a, b, s: s, "does not combine"),
    ],
)
def test_classification_is_logged_with_its_reason(kind, body, words):
    case, log = Case(), FoldLog()
    value = pooling(case, "i8", filled((1, 2, 2, 2), DType.INT32), body)
    found = classify(value.producer)
    assert isinstance(found, kind)
    if kind is Neither:
        with pytest.raises(GraphError, match=words):
            fold(case.graph(value), log=log)
    else:
        case.folded(value, log=log)
    (decision,) = (each for each in log.decisions if each.rule == "window_as_tosa")
    assert (decision.applied, decision.reason) == (kind is not Neither, f"it is {found}")
    assert re.search(words, decision.reason)


def test_many_loops_stay_within_the_rank_of_level_8k():
    case = Case()
    a, b = case.random("f32", (2,) * 6), case.random("f32", (2,) * 4)
    case.folded(products("m i n j o k, l p k i -> p o n m", a, b, filled((2,) * 4, "f32")))
    operands, start = [a, filled((1, 2, 2), "f32")], filled((2,) * 6, "f32")
    indexing = "y+i c d e f g, i j k -> y c d e f g"
    case.folded(wide.window_reduction(indexing, operands, start, total))
