"""LiteRT's fixed-point functions on numpy arrays, for filling tables.

A number of `bits` bits, `whole` of them before the point, is held as an int64. The steps and their
roundings are those of gemmlowp, since every one of them shows in the results.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from tosaspv.ir import Array
from tosaspv.ops.numerics import multiplier_and_shift

NEWTON_STEPS = 3
RECIPROCAL_START, RECIPROCAL_SLOPE = 48 / 17, -32 / 17
"""The line that is nearest to 1 / d, for d from 1/2 to 1."""


def fixed(real: float, whole: int = 0, bits: int = 32) -> int:
    in_32_bits = round(real * 2 ** (31 - whole))
    return int(shifted(in_32_bits, bits - 32, bits))


def multiplier_and_exponent(scale: float) -> tuple[int, int]:
    """`scale` is about `multiplier / 2**31 * 2**exponent`, however large it is."""
    fraction, exponent = math.frexp(scale)
    (multiplier,), (shift,) = multiplier_and_shift(fraction)
    return int(multiplier), exponent + 31 - int(shift)


def product(a: ArrayLike, b: ArrayLike, bits: int) -> Array:
    """The whole bits of the result are those of both operands."""
    return np.asarray((np.multiply(a, b, dtype=np.int64) + (1 << (bits - 2))) >> (bits - 1))


def shifted(x: ArrayLike, amount: int, bits: int) -> Array:
    """`x * 2**amount`, saturated, and with halves rounded away from zero."""
    wide = np.asarray(x, np.int64)
    if amount >= 0:
        return np.asarray(np.clip(wide << amount, -_one(bits) - 1, _one(bits)))
    return np.asarray((wide + (1 << (-amount - 1)) - (wide < 0)) >> -amount)


def exponential(x: Array, whole: int, bits: int) -> Array:
    """Of numbers that are not positive. The result has no whole bits."""
    fraction_bits = bits - 1 - whole
    quarter = 1 << (fraction_bits - 2)
    last_quarter = (x & (quarter - 1)) - quarter
    result = _exponential_of_quarter(shifted(last_quarter, whole, bits), bits)
    quarters = last_quarter - x
    for power in range(-2, min(whole, 5)):
        lessened = product(result, fixed(math.exp(-(2.0**power)), 0, bits), bits)
        result = np.where(quarters & (1 << (fraction_bits + power)), lessened, result)
    return np.select([x == 0, x < -32 << fraction_bits], [_one(bits), 0], result)


def logistic(x: Array, whole: int, bits: int) -> Array:
    twice_reciprocal = _twice_reciprocal(exponential(-np.abs(x), whole, bits), bits)
    positive = shifted(twice_reciprocal, 1, bits)
    return np.select([x > 0, x < 0], [positive, _one(bits) - positive], fixed(0.5, 0, bits))


def tanh(x: Array, whole: int, bits: int) -> Array:
    twice_reciprocal = _twice_reciprocal(exponential(-np.abs(x), whole + 1, bits), bits)
    return np.asarray(np.sign(x) * shifted(twice_reciprocal - fixed(1, 2, bits), 2, bits))


def _exponential_of_quarter(x: Array, bits: int) -> Array:
    """Taylor's series about -1/8, for x from -1/4 to 0."""
    first = x + fixed(1 / 8, 0, bits)
    second = product(first, first, bits)
    third, fourth = product(second, first, bits), product(second, second, bits)
    higher = product(shifted(fourth, -2, bits) + third, fixed(1 / 3, 0, bits), bits)
    series = first + shifted(higher + second, -1, bits)
    centre = fixed(math.exp(-1 / 8), 0, bits)
    return np.asarray(np.minimum(centre + product(centre, series, bits), _one(bits)))


def _twice_reciprocal(x: Array, bits: int) -> Array:
    """`2 / (1 + x)` with two whole bits, by Newton's method."""
    divisor = (x + _one(bits) + 1) >> 1
    slope = fixed(RECIPROCAL_SLOPE, 2, bits)
    estimate = fixed(RECIPROCAL_START, 2, bits) + product(divisor, slope, bits)
    for _ in range(NEWTON_STEPS):
        error = fixed(1, 2, bits) - product(divisor, estimate, bits)
        estimate = estimate + shifted(product(estimate, error, bits), 2, bits)
    return estimate


def _one(bits: int) -> int:
    """The greatest number, which stands in for 1 where there are no whole bits."""
    return (1 << (bits - 1)) - 1
