"""Quotients and remainders of f32 tensors of one rank, to the last bit.

TOSA has no float division. A product with a reciprocal may be a step or two off, which matters
to whatever rounds it to a whole number. Products of half-width numbers are exact, and find that.
"""

from tosaspv import ops
from tosaspv.decompose.math.logic import is_finite, where
from tosaspv.ir import Value

_SPLITTER = 2.0**12 + 1
_DIGIT_BITS = 11
"""How much of a quotient one step of long division finds: its products with halves are exact."""


def _halves(x: Value) -> tuple[Value, Value]:
    """Two numbers of 12 significant bits that add up to `x`, by Veltkamp's method."""
    spread = ops.mul(x, _SPLITTER)
    high = ops.sub(spread, ops.sub(spread, x))
    return high, ops.sub(x, high)


def _shortfall(a: Value, b: Value, quotient: Value) -> Value:
    """What `quotient` lacks of the true `a / b`, or 0 where that cannot be told."""
    b_halves, rest = _halves(b), a
    for part in _halves(quotient):
        for half in b_halves:
            rest = ops.sub(rest, ops.mul(part, half))
    shortfall = ops.mul(rest, ops.reciprocal(b))
    return where(is_finite(shortfall), shortfall, -0.0)


def nearest_quotient(a: Value, b: Value) -> Value:
    """`a / b` as IEEE division rounds it, but for a rare near-tie in the last place."""
    estimate = ops.mul(a, ops.reciprocal(b))
    return ops.add(estimate, _shortfall(a, b, estimate))


def floor_of_quotient(a: Value, b: Value) -> Value:
    """The floor of the true quotient, even where rounding would reach the next whole number."""
    quotient = nearest_quotient(a, b)
    whole = ops.floor(quotient)
    is_short = ops.greater(0, _shortfall(a, b, quotient))
    return where(ops.logical_and(ops.equal(whole, quotient), is_short), ops.sub(whole, 1), whole)


def remainder(a: Value, b: Value) -> Value:
    """C's `fmod`, by long division. It is NaN where `a / b` itself overflows."""
    dividend, divisor = ops.abs(a), ops.abs(b)
    # Near the top of the range, a product that was rounded up would overflow.
    scale = where(ops.greater(dividend, 2.0**100), ops.const(2.0**-16), 1)
    rest, modulus = ops.mul(dividend, scale), ops.mul(divisor, scale)
    inverse, halves = ops.reciprocal(modulus), _halves(modulus)
    for place in reversed(range(0, 128, _DIGIT_BITS)):
        digit = ops.floor(ops.add(ops.mul(ops.mul(rest, inverse), 2.0**-place), 0.5))
        multiple = ops.mul(digit, 2.0**place)
        for half in halves:
            rest = ops.sub(rest, ops.mul(multiple, half))
    rest = where(ops.greater(0, rest), ops.add(rest, modulus), rest)
    rest = where(ops.greater(divisor, dividend), dividend, ops.mul(rest, ops.reciprocal(scale)))
    return where(ops.greater(0, a), ops.negate(rest), rest)
