"""Arithmetic, casts and functions of one element, against numpy and the standard library."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from support.decomposing import SPECIALS, assert_same, folded_names, graph_of, normal, run

import tosaspv
from tosaspv.decompose.math import arithmetic, casts, elementary, logic
from tosaspv.decompose.nn import activations
from tosaspv.decompose.source_checks import computing_in, with_source_checks
from tosaspv.ir import DType, GraphError
from tosaspv.ops.reference import evaluate

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def integers(rng, dtype, *shape, bits=None):
    half = 2 ** ((bits or np.iinfo(dtype).bits) - 1)
    return rng.integers(-half, half, shape).astype(dtype)


def of_every_size(rng, count, decades):
    return (rng.choice([-1, 1], count) * 10 ** rng.uniform(-decades, decades, count)).astype("f4")


EXACT = {
    arithmetic.add: np.add,
    arithmetic.subtract: np.subtract,
    arithmetic.multiply: np.multiply,
    arithmetic.maximum: np.maximum,
    arithmetic.minimum: np.minimum,
    arithmetic.floor_mod: np.mod,
    arithmetic.truncated_mod: np.fmod,
    arithmetic.floor_divide: np.floor_divide,
    logic.equal: np.equal,
    logic.not_equal: np.not_equal,
    logic.less: np.less,
    logic.less_equal: np.less_equal,
    logic.greater: np.greater,
    logic.greater_equal: np.greater_equal,
}


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "f2", "f4"])
@pytest.mark.parametrize("function", EXACT, ids=lambda function: function.__name__)
def test_operands_broadcast_and_results_are_exact(function, dtype):
    rng = np.random.default_rng(0)
    for shapes in [((), ()), ((3, 1, 9), (7, 1)), ((), (5,))]:
        if dtype[0] == "i":
            a, b = (integers(rng, dtype, *s, bits=30 if dtype == "i4" else None) for s in shapes)
            b = np.where(b == 0, b + 1, b).astype(dtype)
        else:
            a, b = (normal(rng, *shape).astype(dtype) for shape in shapes)
        assert_same(run(function, a, b), np.asarray(EXACT[function](a, b)))


def test_a_remainder_is_exact_however_large_the_quotient():
    rng = np.random.default_rng(1)
    a, b = of_every_size(rng, 20000, 18), of_every_size(rng, 20000, 18)
    a[:2], b[:2] = np.finfo("f4").max, (3, 1e38)
    assert_same(run(arithmetic.truncated_mod, a, b), np.fmod(a, b))
    assert_same(run(arithmetic.floor_mod, a, b), np.mod(a, b))
    a, b = SPECIALS[:, None], SPECIALS
    assert_same(run(arithmetic.truncated_mod, a, b), np.fmod(a, b))


def test_the_least_integer_has_a_remainder():
    least = np.int32([-(2**31)] * 3)
    assert_same(run(arithmetic.floor_mod, least, np.int32([-1, 3, -(2**31)])), np.int32([0, 1, 0]))


def test_quotients_near_whole_numbers_fall_on_the_right_side():
    rng = np.random.default_rng(2)
    b = of_every_size(rng, 20000, 5)
    a = b * rng.integers(-999, 999, b.shape).astype("f4")
    assert_same(run(lambda a, b: arithmetic.divide(a, b, nearest=True), a, b), a / b)
    assert_same(run(arithmetic.floor_divide, a, b), np.floor(a.astype("f8") / b).astype("f4"))
    a, b = SPECIALS[:, None], SPECIALS
    assert_same(run(lambda a, b: arithmetic.divide(a, b, nearest=True), a, b), a / b)


def test_a_power_takes_any_base():
    values = np.concatenate([SPECIALS, 3 * normal(np.random.default_rng(3), 9)])
    a, b = values[:, None], values
    np.testing.assert_allclose(run(arithmetic.power, a, b), a.astype("f8") ** b, rtol=1e-6)
    for exponent in [0, 1, 2, 3, 7, 9, -1, -4, 0.5, -0.5, 1.5]:
        got = run(lambda x, exponent=exponent: arithmetic.power(x, exponent), values[12:])
        np.testing.assert_allclose(got, values[12:].astype("f8") ** exponent, rtol=1e-6)


def test_integer_powers():
    a, b = np.arange(-5, 6, dtype="i4")[:, None], np.arange(40, dtype="i4")
    assert_same(run(arithmetic.power, a, b), a**b)
    assert_same(run(arithmetic.power, np.int32([1, -1, 2]), np.int32([-3])), np.int32([1, -1, 0]))


def on_int64(build, count):
    with computing_in(np.dtype(np.int64)):
        return with_source_checks(graph_of(build, *[np.int32(0)] * count))


def test_a_product_of_int64_is_exact_or_an_error():
    numbers = [0, 1, -1, 2, -2, 3, 46340, -46341, 2**30, -(2**30), 2**31 - 1, -(2**31)]
    for a, b in itertools.product(numbers, repeat=2):
        for build in (arithmetic.multiply, lambda x, _, b=b: arithmetic.multiply(x, b)):
            graph, operands = on_int64(build, 2), [np.array(each, np.int32) for each in (a, b)]
            if -(2**31) <= a * b < 2**31:
                assert evaluate(graph, operands) == [a * b]
            else:
                with pytest.raises(GraphError, match="overflow"):
                    evaluate(graph, operands)


@pytest.mark.parametrize("base", [0, 1, -1, 2, -2, 3, 46340, 46341])
def test_a_narrowed_power_is_exact_or_an_error(base):
    graph = on_int64(arithmetic.power, 2)
    for exponent in (-3, 0, 1, 2, 19, 20, 30, 31, 32):
        operands = [np.array(each, np.int32) for each in (base, exponent)]
        wanted = int(base**exponent) if base or exponent >= 0 else 0
        if -(2**31) <= wanted < 2**31:
            assert evaluate(graph, operands) == [wanted]
        else:
            with pytest.raises(GraphError, match="overflow"):
                evaluate(graph, operands)


def test_roundings():
    near_ties = [0.49999997, -0.49999997, 1.5, 2.5, -2.5, 2**23 + 1, 2**22 + 0.5, 3e9, -1e30]
    x = np.concatenate([SPECIALS, np.float32(near_ties), 9 * normal(np.random.default_rng(4), 99)])
    assert_same(run(arithmetic.round_to_even, x), np.rint(x))
    assert_same(run(arithmetic.truncate, x), np.trunc(x))
    assert_same(run(arithmetic.sign, x), np.sign(x))
    away = np.trunc(x.astype("f8") + np.copysign(0.5, x)).astype("f4")
    assert_same(run(arithmetic.round_away, x), away)


TYPES = ["?", "i1", "i2", "i4", "f2", "f4", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]


@pytest.mark.parametrize("source", TYPES)
def test_casts_are_those_of_c(source):
    x = np.float32([0, 0.75, -0.75, 1.5, -1.5, 2.5, 96, -112]).astype(source)
    for result in TYPES:
        got = run(lambda x, result=result: casts.cast(x, DType.of(np.dtype(result))), x)
        assert_same(got, x.astype("f4").astype(result))


def test_unsigned_integers():
    bits = np.arange(256, dtype="u1")
    assert_same(run(casts.from_unsigned, bits.view("i1")), bits.astype("i4"))
    assert_same(run(casts.flip_top_bit, bits.view("i1")), np.arange(-128, 128, dtype="i1"))
    got = run(lambda x: casts.to_unsigned(x, DType.INT8), np.float32([-3, 1.9, 200.7, 300]))
    assert_same(got.view("u1"), np.uint8([0, 1, 200, 255]))


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4"])
def test_shifts_past_the_width_fail_no_require(dtype):
    x, amount = integers(np.random.default_rng(5), dtype, 9, 1), np.arange(40, dtype=dtype)
    assert_same(run(logic.shift_left, x, amount), x << amount)
    assert_same(run(logic.shift_right, x, amount), x >> amount)
    unsigned = x.view(f"u{dtype[1]}") >> amount.view(f"u{dtype[1]}")
    assert_same(run(lambda a, b: logic.shift_right(a, b, True), x, amount), unsigned.view(dtype))


@pytest.mark.parametrize("dtype", ["i1", "i4", "f4"])
def test_clip(dtype):
    x = np.arange(-9, 9).astype(dtype)
    for low, high in [(-2, 3), (None, 1), (1, None), (4, -4)]:
        got = run(lambda x, bounds=(low, high): arithmetic.clip(x, *bounds), x)
        assert_same(got, np.clip(x, low, high))
    assert_same(run(arithmetic.clip, x, x[3], x[7]), np.clip(x, x[3], x[7]))


def softplus(x):
    return np.logaddexp(x, 0)


FUNCTIONS = {
    arithmetic.sqrt: np.sqrt,
    elementary.expm1: np.expm1,
    elementary.log1p: np.log1p,
    elementary.atan: np.arctan,
    elementary.asin: np.arcsin,
    elementary.acos: np.arccos,
    elementary.sinh: np.sinh,
    elementary.cosh: np.cosh,
    elementary.asinh: np.arcsinh,
    elementary.acosh: np.arccosh,
    elementary.atanh: np.arctanh,
    activations.softplus: softplus,
    activations.elu: lambda x: np.where(x > 0, x, np.expm1(x)),
    activations.mish: lambda x: x * np.tanh(softplus(x)),
}


@pytest.mark.parametrize("backend", ["numpy", "compute"])
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.__name__)
def test_functions_keep_their_relative_accuracy(function, backend):
    rng = np.random.default_rng(6)
    near_one = np.float32(1 + 10 ** rng.uniform(-7, 0, 99) * rng.choice([-1, 1], 99))
    x = np.concatenate(
        [SPECIALS, of_every_size(rng, 999, 30), near_one, -near_one, [np.float32(89)]]
    )
    with tosaspv.Session(graph_of(function, x), backend) as session:
        (got,) = session.run([x]).values()
    want = FUNCTIONS[function](x.astype("f8")).astype("f4")
    np.testing.assert_allclose(got, want, rtol=2e-5 if backend == "compute" else 1e-6, atol=1e-35)


def test_angles():
    x = np.concatenate([SPECIALS, normal(np.random.default_rng(7), 30)])
    np.testing.assert_allclose(run(elementary.tan, x), np.tan(x), rtol=1e-6)
    got = run(elementary.atan2, x[:, None], x)
    np.testing.assert_allclose(got, np.arctan2(x[:, None], x), rtol=1e-6)


erf = np.vectorize(math.erf)
ACTIVATIONS = [
    (activations.gelu, (), lambda x: x * (1 + erf(x / 2**0.5)) / 2),
    (activations.gelu, (True,), lambda x: x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x**3))) / 2),
    (activations.leaky_relu, (3,), lambda x: np.where(x < 0, 3 * x, x)),
    (activations.celu, (2,), lambda x: np.maximum(x, 0) + np.minimum(2 * np.expm1(x / 2), 0)),
    (activations.selu, (2, 3), lambda x: 3 * np.where(x > 0, x, 2 * np.expm1(x))),
    (activations.hard_swish, (), lambda x: x * np.clip(x + 3, 0, 6) / 6),
    (activations.swish, (2,), lambda x: x / (1 + np.exp(-2 * x))),
    (activations.softsign, (), lambda x: x / (1 + abs(x))),
    (activations.shrink, (1, 0.5), lambda x: (abs(x) > 1) * (x - np.sign(x) / 2)),
    (activations.thresholded_relu, (1,), lambda x: x * (x > 1)),
    (activations.softmax, (0, -2), lambda x: np.exp(-2 * x - np.logaddexp.reduce(-2 * x, 0))),
    (activations.log_softmax, (0,), lambda x: x - np.logaddexp.reduce(x, 0)),
    (activations.hardmax, (0,), lambda x: 1.0 * (x == x.max(0))),
]


@pytest.mark.parametrize(("function", "arguments", "oracle"), ACTIVATIONS)
def test_activations_hold_for_large_inputs(function, arguments, oracle):
    x = normal(np.random.default_rng(8), 9, 3) * np.float32([1, 4, 1000])
    got = run(lambda x: function(x, *arguments), x)
    np.testing.assert_allclose(got, oracle(x.astype("f8")), rtol=1e-5, atol=1e-6)


def test_the_common_cases_fold_to_one_operator():
    x = np.zeros((2, 3), "f4")
    assert folded_names(lambda x: arithmetic.divide(x, 3), x) == ["MUL"]
    assert folded_names(lambda x: arithmetic.power(x, 2), x) == ["MUL"]
    assert folded_names(activations.relu, x) == ["CLAMP"]


def test_log_softmax_keeps_a_small_loss():
    x = np.float32([[0, -18, -18], [3, 3, -20], [0, -np.inf, -9]])
    want = x - np.logaddexp.reduce(np.float64(x), 1, keepdims=True)
    np.testing.assert_allclose(run(activations.log_softmax, x), want, rtol=1e-5)
