"""Quotients, roots, powers and remainders are exact where it shows, and cost nothing elsewhere."""

import numpy as np
import pytest
from support.conforming_device import run_inaccurately
from support.decomposing import SPECIALS, assert_same, graph_of

import tosaspv
from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import (
    angles,
    arithmetic,
    casts,
    elementary,
    logic,
    products,
    reductions,
)
from tosaspv.decompose.math.estimates import without_refinements
from tosaspv.decompose.math.exactness import with_exact_arithmetic
from tosaspv.decompose.nn import activations, normalization, pooling
from tosaspv.ir import DType
from tosaspv.ops.windows import Window

f32 = np.float32
LEAST, MOST = np.finfo(f32).smallest_normal, np.finfo(f32).max


@pytest.fixture
def rng():
    return np.random.default_rng(18)


@pytest.fixture(params=["numpy", "compute", "least accurate"])
def run(request, rng):
    def run(build, *arrays):
        graph = with_exact_arithmetic(graph_of(build, *arrays))
        if request.param == "least accurate":
            return run_inaccurately(tosaspv.fold(graph), arrays, rng)[0]
        with tosaspv.Session(graph, request.param) as session:
            return session.run(list(arrays))["output_0"]

    return run


def any_floats(rng, count, bits=24):
    """Of every normal magnitude, with so many significant bits."""
    digits = rng.integers(2 ** (bits - 1), 2**bits, count) * rng.choice((-1, 1), count)
    return np.ldexp(digits, rng.integers(-125, 129, count) - bits).astype(f32)


def around(numbers):
    """With their neighbours, whose quotients and roots lie almost halfway between two floats."""
    return np.concatenate([(f32(numbers).view(np.int32) + n).view(f32) for n in range(-2, 3)])


def pairs_of(numbers):
    return [each.ravel().astype(f32) for each in np.meshgrid(numbers, numbers)]


def assert_same_unless_subnormal(got, want):
    is_kept = ~((abs(want) < LEAST) & (want != 0))
    assert_same(got[is_kept], want[is_kept])
    is_number = is_kept & ~np.isnan(want)
    assert_same(np.signbit(got[is_number]), np.signbit(want[is_number]))


def divisions(rng):
    divisors = any_floats(rng, 20000, 12)
    groups = [
        pairs_of([*SPECIALS, LEAST, MOST, -MOST, 0.1, 7, 21, 41]),
        pairs_of(around([1, 2, 3, -7, 41, 255, 4096])),
        (divisors * any_floats(rng, 20000, 12), divisors),
        (any_floats(rng, 20000), any_floats(rng, 20000)),
    ]
    a, b = map(np.concatenate, zip(*groups, strict=True))
    return np.where(abs(a) < LEAST, a * 0, a), b


@np.errstate(all="ignore")
def test_a_quotient_is_ieees(run, rng):
    a, b = divisions(rng)
    assert_same_unless_subnormal(run(arithmetic.divide, a, b), a / b)


@np.errstate(all="ignore")
def test_a_remainder_is_cs(run, rng):
    a, b = divisions(rng)
    assert_same_unless_subnormal(run(arithmetic.truncated_mod, a, b), np.fmod(a, b))


@np.errstate(all="ignore")
def test_a_floored_quotient_is_that_of_the_true_one(run, rng):
    a, b = divisions(rng)
    want = np.floor(a.astype(np.float64) / b).astype(f32)
    is_kept = ~(abs(want) > 2**24)
    assert_same(run(arithmetic.floor_divide, a, b)[is_kept], want[is_kept])


@pytest.mark.parametrize(
    ("build", "oracle"),
    [
        (arithmetic.sqrt, np.sqrt),
        (arithmetic.reciprocal, np.reciprocal),
        (arithmetic.rsqrt, lambda x: 1 / np.sqrt(x)),
    ],
)
@np.errstate(all="ignore")
def test_roots_and_reciprocals_are_ieees(run, rng, build, oracle):
    squares = around(np.arange(1, 4097) ** 2)
    x = np.concatenate([SPECIALS, f32([LEAST, MOST]), squares, any_floats(rng, 20000)])
    assert_same_unless_subnormal(run(build, x), oracle(x))


@pytest.mark.parametrize(
    ("build", "oracle"),
    [
        (lambda x, y: activations.softsign(x), lambda x, y: x / (1 + abs(x))),
        (lambda x, y: elementary.acos(x), lambda x, y: np.arccos(x)),
        (elementary.atan2, np.arctan2),
    ],
)
@np.errstate(all="ignore")
def test_functions_of_the_greatest_floats(run, build, oracle):
    x, y = pairs_of([MOST, -MOST, 2e38, 0.5])
    np.testing.assert_allclose(run(build, x, y), oracle(x, y), atol=1e-5)


def exact_powers():
    """Each odd root whose power fits 24 bits, with every eighth as an exponent, and scaled."""
    cases = [
        (float(root**degree) * 2.0 ** (twos * degree), count / degree)
        for degree in (1, 2, 4, 8)
        for root in range(3, int(2 ** (24 / max(degree, 2))), 2)
        if root**degree < 2**24
        for count in range(1, int(24 / np.log2(root)) + 1)
        for twos in (0, -7, 3)
    ]
    cases += [(2.0**twos, n / twos) for twos in (1, -1, 2, 64, -32) for n in range(-126, 128)]
    return np.array(cases, f32).T


def test_a_power_that_is_a_float_is_found(run):
    x, y = exact_powers()
    x, y = np.append(x, -x[y % 1 == 0]), np.append(y, y[y % 1 == 0])
    assert_same(run(arithmetic.power, x, y), (x.astype(np.float64) ** y).astype(f32))


@np.errstate(all="ignore")
def test_other_powers_are_within_a_step(run, rng):
    x = np.append(abs(any_floats(rng, 10000)), rng.uniform(0, 3, 10000).astype(f32))
    y = (rng.uniform(-85, 85, x.size) / np.log(x)).astype(f32)
    specials = pairs_of([*SPECIALS, 1e30, -1e30, 300])
    x, y = np.append(x, specials[0]), np.append(y, specials[1])
    got, want = run(arithmetic.power, x, y), (x.astype(np.float64) ** y).astype(f32)
    np.testing.assert_allclose(got, want, rtol=2**-21, atol=LEAST)
    assert np.mean((got == want)[:10000]) > 0.95


@pytest.mark.parametrize("exponent", [-1, -2, -3])
def test_a_constant_negative_power(run, exponent):
    x = f32([10, -10, 2, 0.1, 5, 0.25, -4, np.inf])
    want = (x.astype(np.float64) ** exponent).astype(f32)
    assert_same(run(lambda x: arithmetic.power(x, exponent), x), want)


@pytest.mark.parametrize(("build", "oracle"), [(angles.sin, np.sin), (angles.cos, np.cos)])
@np.errstate(all="ignore")
def test_any_angle_is_as_good_as_a_small_one(run, rng, build, oracle, request):
    x = np.concatenate([SPECIALS, np.arange(0, 131072, 7, dtype=f32), any_floats(rng, 20000)])
    margin = 3e-3 if "least" in request.node.name else 2e-6
    np.testing.assert_allclose(run(build, x), oracle(x.astype(np.float64)), rtol=0, atol=margin)


WHOLE = np.arange(1, 257, dtype=f32).reshape(16, 16)
BETWEEN = {
    "nothing": lambda q: q,
    "moves": lambda q: shapes.flip(shapes.flip(shapes.reshape(q, (-1,)), 0), 0),
    "a choice": lambda q: logic.where(logic.is_nan(q), 0, q),
    "bounds": lambda q: arithmetic.minimum(arithmetic.clip(q, 0), 1000),
    "whole numbers": lambda q: arithmetic.subtract(arithmetic.multiply(q, 2), q),
    "signs": lambda q: arithmetic.absolute(arithmetic.negate(q)),
    "a root": lambda q: arithmetic.sqrt(arithmetic.square(q)),
    "a mean": lambda q: reductions.mean(shapes.stack([q] * 7, 0), 0),
    "a matrix": lambda q: products.matmul(q, ops.const(np.eye(16))),
}
DECISIONS = {
    "floor": arithmetic.floor,
    "ceil": arithmetic.ceil,
    "cast": lambda q: casts.cast(q, DType.INT32),
    "tie": lambda q: ops.mul(arithmetic.round_to_even(ops.add(ops.mul(q, 2), 0.5)), 0.5),
    "equal": lambda q: logic.where(logic.equal(q, ops.const(WHOLE)), ops.const(WHOLE), 0),
}


@pytest.mark.parametrize("between", BETWEEN)
@pytest.mark.parametrize("decision", DECISIONS)
def test_a_decision_sees_the_exact_quotient(between, decision, rng):
    def build(x):
        quotient = BETWEEN[between](arithmetic.divide(x, 41))
        return DECISIONS[decision](shapes.reshape(quotient, WHOLE.shape))

    graph = tosaspv.fold(with_exact_arithmetic(graph_of(build, WHOLE)))
    np.testing.assert_array_equal(run_inaccurately(graph, [WHOLE * 41], rng)[0], WHOLE)


def test_the_greatest_of_computed_scores_scales_to_the_top(run, rng):
    def build(x):
        scores = ops.sigmoid(x)
        scaled = arithmetic.divide(scores, reductions.greatest(scores, 1, keep=True))
        return reductions.greatest(casts.cast(ops.mul(scaled, 255), DType.INT32), 1)

    assert set(run(build, rng.standard_normal((200, 3), f32))) == {255}


def written_softmax(x):
    powers = ops.exp(ops.sub(x, reductions.greatest(x, 1, keep=True)))
    return arithmetic.divide(powers, reductions.total(powers, 1, keep=True))


def variance(x):
    return ops.add(reductions.mean(arithmetic.power(x, 2), 1, keep=True), 1e-5)


def deviation(x):
    return arithmetic.sqrt(variance(x))


def written_layer_norm(x):
    centred = ops.sub(x, reductions.mean(x, 1, keep=True))
    return arithmetic.divide(centred, deviation(centred))


def guarded_softmax(x):
    weights = activations.softmax(arithmetic.divide(x, 3))
    return logic.where(logic.is_nan(weights), 0, weights)


FREE = {
    "softmax": written_softmax,
    "scaled softmax": guarded_softmax,
    "layer norm": written_layer_norm,
    "whole layer norm": lambda x: normalization.layer_norm(x, 1, None, None, 1e-5),
    "rms norm": lambda x: ops.mul(x, arithmetic.reciprocal(deviation(x))),
    "rms norm by a power": lambda x: ops.mul(x, arithmetic.power(variance(x), -0.5)),
    "gelu": lambda x: ops.mul(x, ops.add(ops.erf(arithmetic.divide(x, 2**0.5)), 1)),
    "weights": lambda x: products.matmul(arithmetic.divide(x, 255), ops.const(np.eye(6) / 3)),
    "a power of two": lambda x: arithmetic.divide(x, 8),
}


@pytest.mark.parametrize("name", FREE)
@pytest.mark.parametrize("last", [lambda y: y, lambda y: reductions.argmax(y, 1), ops.floor])
def test_networks_do_not_pay(name, last):
    graph = graph_of(lambda x: last(FREE[name](x)), np.zeros((4, 6), f32))
    assert with_exact_arithmetic(graph) is graph


@pytest.mark.parametrize(
    "build",
    [
        lambda x: normalization.lp_normalize(x, 1, 1),
        lambda x: normalization.lp_normalize(x, 1, 2),
        lambda x: activations.log_softmax(arithmetic.divide(x, 3)),
    ],
)
def test_what_is_only_returned_does_not_pay(build):
    graph = graph_of(build, np.zeros((4, 6), f32))
    assert with_exact_arithmetic(graph) is graph


def test_a_rounded_unit_vector_is_exact(run):
    x = np.stack([WHOLE.ravel(), 0 * WHOLE.ravel()], 1)
    assert_same(run(lambda x: ops.floor(normalization.lp_normalize(x, 1)), x), np.sign(x))


@pytest.mark.parametrize("dilation", [1, 2])
def test_a_rounded_average_is_exact(run, dilation):
    x = np.broadcast_to(WHOLE.ravel(), (1, 7, 7, 256)).copy()
    window = Window.of((3, 3), None, (dilation,) * 2, [(dilation,) * 2] * 2)

    def build(x):
        means = pooling.average_pool(x, window)
        return ops.add(ops.floor(means), ops.ceil(means))

    assert_same(run(build, x), 2 * x)


def test_refinements_are_found_again_after_folding():
    def build(x):
        quotient = arithmetic.divide(shapes.transpose(x, (1, 0)), 7)
        return angles.sin(shapes.transpose(arithmetic.sqrt(quotient), (1, 0)))

    exact = tosaspv.fold(with_exact_arithmetic(graph_of(build, WHOLE)))
    names = [node.op.name for node in tosaspv.fold(without_refinements(exact)).nodes]
    assert names == ["MUL", "RSQRT", "RECIPROCAL", "SIN"]


@pytest.mark.parametrize(("number", "dtype"), [(1e5, "f16"), (-1e39, "f32"), (500, "fp8e4m3")])
def test_a_finite_constant_must_fit_its_type(number, dtype):
    with pytest.raises(tosaspv.GraphError, match="a finite constant must fit"):
        ops.const([1, number], dtype)
    assert np.isnan(ops.const(np.nan, dtype).known)


def test_a_quotient_that_need_not_be_exact_still_takes_the_largest_divisors(run):
    a, b = f32([3e38, 1e38, -1e36, 7, 1]), f32([3e38, -2e38, 9e37, 2, np.inf])
    found = run(lambda x, y: ops.add(arithmetic.divide(x, y), 1), a, b)
    np.testing.assert_allclose(found, a / b + 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "at_zero"), [(arithmetic.sqrt, 0), (ops.log, -np.inf), (ops.reciprocal, np.inf)]
)
def test_a_difference_does_not_miss_a_singular_zero(function, at_zero):
    def build(a, b):
        return function(ops.sub(3.0, arithmetic.divide(a, b)))

    graph = with_exact_arithmetic(graph_of(build, 3 * WHOLE, WHOLE))
    found = tosaspv.Session(graph, "numpy").run([3 * WHOLE, WHOLE])["output_0"]
    assert (found == at_zero).all()


def test_a_state_that_a_later_run_rounds_is_exact():
    x, total, late = (ops.input(name, WHOLE.shape, "f32") for name in ("x", "total", "late"))
    outputs = {"y": ops.ceil(late), "sum": ops.add(total, arithmetic.divide(x, 7)), "old": total}
    graph = tosaspv.Graph([x, total, late], outputs).with_state({"sum": "total", "old": "late"})
    with tosaspv.Session(with_exact_arithmetic(graph), "numpy") as session:
        for times in (0, 0, 1, 2):
            assert_same(session.run(7 * WHOLE)["y"], times * WHOLE)
