"""Building blocks of precise f32 arithmetic: sums and products with their rounding errors.

They rely only on ADD, SUB and MUL rounding to nearest, which TOSA requires. Magnitudes must stay
below 2**115, and an error is exact only while it is a normal number.
"""

import math
from collections.abc import Sequence

from tosaspv import ops
from tosaspv.ir import Value

HALF_BITS = 12
"""The product of two numbers of this many significant bits is exact."""
_F32_BITS = 24


def leading(x: Value, bits: int) -> Value:
    """`x` rounded to so many significant bits, by Veltkamp's method."""
    spread = ops.mul(x, 2.0 ** (_F32_BITS - bits) + 1)
    rounded: Value = ops.sub(spread, ops.sub(spread, x))
    return rounded


def halves(x: Value) -> tuple[Value, Value]:
    """Two numbers of `HALF_BITS` that add up to `x`."""
    high = leading(x, HALF_BITS)
    return high, ops.sub(x, high)


def high_half(number: float) -> float:
    fraction, exponent = math.frexp(number)
    return math.ldexp(round(fraction * 2**HALF_BITS), exponent - HALF_BITS)


def less_product(total: Value, a: Value, b: Value) -> Value:
    """`total - a * b` without the product's rounding, where the two nearly cancel."""
    a_halves = halves(a)
    b_halves = a_halves if b is a else halves(b)
    for part in a_halves:
        for other in b_halves:
            total = ops.sub(total, ops.mul(part, other))
    return total


def sum_and_error(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded sum, and what it lacks of the true one, by Knuth's method."""
    total = ops.add(a, b)
    from_b = ops.sub(total, a)
    return total, ops.add(ops.sub(a, ops.sub(total, from_b)), ops.sub(b, from_b))


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """With the constant term first."""
    *others, highest = coefficients
    total: Value | float = highest
    for coefficient in reversed(others):
        total = ops.add(ops.mul(total, x), coefficient)
    assert isinstance(total, Value)
    return total
