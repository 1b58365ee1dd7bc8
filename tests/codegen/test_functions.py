"""The kernels' own elementary functions and conversions, against numpy, ml_dtypes and `math`.

The bounds are the specification's.
"""

import math

import numpy as np
import pytest

from tosaspv import ops
from tosaspv.ir import DType
from tosaspv.ops.reference import evaluate

EPSILON, TINY = 2.0**-23, 2.0**-126


def ulps(count):
    return lambda _, y: count * EPSILON * 2 ** np.floor(np.log2(np.maximum(abs(y), TINY)))


FUNCTIONS = {
    ops.reciprocal: (lambda x: 1 / x, ulps(1)),
    ops.rsqrt: (lambda x: 1 / np.sqrt(x), ulps(2)),
    ops.erf: (np.vectorize(math.erf), ulps(5)),
    ops.ceil: (np.ceil, ulps(0)),
    ops.floor: (np.floor, ulps(0)),
    ops.exp: (np.exp, lambda x, y: EPSILON * (3 + 2 * abs(x)) * y),
    ops.log: (np.log, lambda _, y: EPSILON * np.maximum(5 * abs(y), 0.5)),
    ops.sigmoid: (lambda x: 1 / (1 + np.exp(-x)), lambda x, y: EPSILON * 2 * (1 + abs(x)) * y),
    ops.tanh: (np.tanh, lambda x, y: EPSILON * np.maximum(4 * (3 + 2 * abs(x)) * abs(y), 0.5)),
    ops.sin: (np.sin, lambda x, _: 2**-11 * 2 * abs(x)),
    ops.cos: (np.cos, lambda x, _: 2**-11 * (1 + abs(x))),
}


def floats(random):
    """Every magnitude, a dense sweep near zero, and the special values. None is subnormal."""
    anywhere = random.integers(0, 2**32, 100_000, np.uint32).view(np.float32)
    specials = np.float32([0, -0.0, np.inf, -np.inf, np.nan, TINY, 3.4028235e38, 88.72, -87.3])
    sweep = np.linspace(-6, 6, 200_001, dtype=np.float32)
    return np.concatenate([anywhere[abs(anywhere) >= TINY], sweep, specials])


@pytest.mark.parametrize("op", FUNCTIONS, ids=lambda op: op.name)
def test_functions_meet_their_bounds(draft, device, op):
    x = floats(draft.random)
    _, [found] = draft.run(op(draft.given(x)), device.masked(preserves_specials=False))
    function, bound = FUNCTIONS[op]
    with np.errstate(all="ignore"):
        x = x.astype(np.float64)
        exact = function(x)
        allowed, error = bound(x, exact), abs(found - exact)
        is_special = ~np.isfinite(exact.astype(np.float32)) | (exact == 0) | ~np.isfinite(x)
        np.testing.assert_array_equal(found[is_special], exact.astype(np.float32)[is_special])
    assert np.array_equal(np.signbit(found[exact == 0]), np.signbit(exact[exact == 0]))
    may_flush = (abs(exact) < TINY) & (abs(found) <= TINY)
    wrong = ~is_special & ~may_flush & ~(error <= allowed)
    assert not wrong.any(), f"{x[wrong][:3]} gave {found[wrong][:3]}, not {exact[wrong][:3]}"


@pytest.mark.parametrize("name", ["f16", "bf16", "fp8e4m3", "fp8e5m2"])
def test_every_small_float_and_every_tie_converts_exactly(draft, device, name):
    dtype = DType.of(name)
    every = np.arange(2**dtype.bits).astype(f"u{dtype.bits // 8}").view(dtype.numpy)
    with np.errstate(all="ignore"):
        ordered = np.sort(every.astype(np.float64))
        ties = ((ordered[1:] + ordered[:-1]) / 2).astype(np.float32)
        near = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
    wide = draft.given(np.concatenate([ties, *near, floats(draft.random)]))
    draft.check([ops.cast(wide, dtype), ops.cast(draft.given(every), "f32")], device)


@pytest.mark.parametrize("infinity", [-np.inf, np.inf])
def test_an_infinite_constant_before_a_function(draft, device, infinity):
    x = draft.given(np.float32([-2, -1, 0, 1, 2]))
    draft.check([ops.tanh(combine(x, infinity)) for combine in (ops.add, ops.mul)], device)


@pytest.mark.parametrize("exponent", [2, 3, 5])
def test_a_whole_power_has_the_sign_that_it_should(draft, device, exponent):
    x = np.float32([-2, -0.0, 0, 1.5])
    _, [found] = draft.run(ops.pow(draft.given(x), exponent), device)
    np.testing.assert_allclose(found, x**exponent, rtol=1e-6)
    np.testing.assert_array_equal(np.signbit(found), np.signbit(x**exponent))


def test_casts_between_integers_and_floats(draft, device):
    x = draft.given(np.concatenate([floats(draft.random), np.float32([2**31, -(2**31), 2.5])]))
    # Just past a tie of bf16, by less than f32 can hold.
    edges = np.int32([2**30 + 2**22 + 1, -(2**30) - 2**22 - 1, 2**31 - 1, -(2**31), 65520])
    n = draft.given(np.concatenate([draft.random.integers(-(2**31), 2**31, 9999, np.int32), edges]))
    results = [ops.cast(x, name) for name in ("i8", "i16", "i32")]
    draft.check(results + [ops.cast(n, name) for name in ("f16", "bf16", "f32", "i8")], device)


@pytest.mark.parametrize("rounding", ["SINGLE_ROUND", "DOUBLE_ROUND"])
@pytest.mark.parametrize("least_shift", [2, 33])
def test_rescale_at_every_shift(draft, device, rounding, least_shift):
    shifts = np.arange(least_shift, 63)
    reach = 2 ** np.minimum(shifts - 1, 31)
    values = draft.random.integers(-reach, reach, (2000, len(shifts)))
    values[:2] = -reach, reach - 1
    values[2:500] //= 2**10
    multipliers = draft.random.integers(0, 2**31, len(shifts))
    multipliers[::3] = 2**30  # These make ties.
    x = draft.given(values.astype(np.int32))
    draft.check(ops.rescale(x, multipliers, shifts, rounding_mode=rounding, out_type="i32"), device)


def test_64_bit_arithmetic(draft, device):
    shifts = np.arange(31, 63)
    x = draft.given(draft.random.integers(-(2**47), 2**47, (500, len(shifts))))
    multipliers = draft.random.integers(0, 2**15, len(shifts))
    a, b = (draft.given(draft.random.integers(-(2**31), 2**31, 999, np.int32)) for _ in range(2))
    products = [ops.mul(a, b, shift) for shift in (0, 31, 32, 33, 63)]
    draft.check([ops.rescale(x, multipliers, shifts, out_type="i32"), *products], device)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_identities_that_fail_on_special_values_are_not_assumed(draft, any_device, dtype):
    numbers = np.tile(dtype([np.nan, np.inf, -np.inf, 0, -0.0, 1.5, -2, 3]), (2, 1))
    x = draft.given(numbers)
    same, zero = ops.slice(ops.tile(x, (2, 1)), (2, 0), (2, 8)), dtype(0)
    outputs = [
        *(ops.sub(x, other) for other in (x, same, zero)),
        *(ops.add(x, other) for other in (ops.negate(x), zero)),
        *(ops.mul(x, other) for other in (zero, dtype(-1))),
        ops.sub(zero, x),
        ops.equal(x, same),
        ops.logical_not(ops.greater(x, zero)),
        *(ops.greater_equal(*pair) for pair in [(x, x), (ops.mul(x, x), zero), (ops.abs(x), zero)]),
        ops.greater(ops.sub(x, dtype(1)), zero),
    ]
    _, results = draft.run(outputs, any_device)
    for found, wanted in zip(results, evaluate(draft.graph(outputs), [numbers]), strict=True):
        np.testing.assert_array_equal(found, wanted)
        assert (np.signbit(found) == np.signbit(wanted))[wanted == 0].all()
