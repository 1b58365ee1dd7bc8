"""Quotients, roots and remainders of f32 tensors of one rank, to the last bit.

A product with a reciprocal may be a step or two off. Its residual is exact, and corrects it. Powers
of two first bring the operands to where no step overflows or underflows.
"""

from typing import NamedTuple

from tosaspv import ops
from tosaspv.decompose.math.error_free import HALF_BITS, halves, less_product
from tosaspv.decompose.math.estimates import preferred
from tosaspv.decompose.math.float64 import is_on_doubles, step_apart
from tosaspv.decompose.math.logic import is_finite, where
from tosaspv.decompose.operands import filled
from tosaspv.ir import Value

LARGEST_INVERTIBLE = 2.0**126
_MODERATE = 2.0**40
"""Operands beyond this, or below its inverse, are scaled by its square."""
_NUDGE = 2.0**-30
"""More than the error of a corrected estimate, and less than its last place."""
_JUST_UNDER_ONE = 1 - 2.0**-24
_DIGIT_BITS = HALF_BITS - 1
"""How much of a quotient one step of long division finds: its products with halves are exact."""
_QUOTIENT_BITS = 127
"""How much of a quotient one whole long division finds."""


def _either(condition: Value, number: float, otherwise: Value | float) -> Value:
    return where(condition, ops.const(number, "f32"), otherwise)


class _Moderated(NamedTuple):
    """A tensor, with its large elements made smaller and its small ones larger."""

    value: Value
    is_large: Value
    is_small: Value

    @staticmethod
    def of(x: Value) -> "_Moderated":
        size = ops.abs(x)
        classes = _Moderated(x, ops.greater(size, _MODERATE), ops.greater(1 / _MODERATE, size))
        return classes._replace(value=ops.mul(x, classes.scale(1)))

    def scale(self, exponent: float) -> Value:
        """A power of what each element was multiplied by."""
        step = _MODERATE ** (2 * exponent)
        return _either(self.is_large, 1 / step, _either(self.is_small, step, 1))


def _corrected(estimate: Value, lacking: Value) -> Value:
    """An infinite or zero operand leaves nothing to correct, and makes `lacking` NaN."""
    corrected: Value = ops.add(estimate, where(is_finite(lacking), lacking, -0.0))
    return corrected


def close_quotient(a: Value, b: Value) -> Value:
    """`nearest_quotient` at a third of its cost, but for extreme operands and a rare near-tie."""
    inverse = ops.reciprocal(b)
    estimate = ops.mul(a, inverse)
    return _corrected(estimate, ops.mul(less_product(a, estimate, b), inverse))


def _either_neighbour(estimate: Value, lacking: Value) -> tuple[Value, Value]:
    """Two neighbouring floats, of which one is nearest to the true value. The outer is first."""
    outer = _corrected(estimate, ops.add(lacking, ops.mul(estimate, _NUDGE)))
    return outer, ops.mul(outer, _JUST_UNDER_ONE)


def _moderate_quotient(a: Value, b: Value) -> Value:
    inverse = ops.reciprocal(b)
    estimate = ops.mul(a, inverse)
    outer, inner = _either_neighbour(estimate, ops.mul(less_product(a, estimate, b), inverse))
    # What is left of `a` by the point halfway between the two says which is nearer.
    half_step = ops.mul(ops.sub(outer, inner), 0.5)
    left = ops.add(less_product(a, outer, b), ops.mul(half_step, b))
    return where(ops.greater(0, where(ops.greater(0, a), ops.negate(left), left)), inner, outer)


def _restored(quotient: Value, a: _Moderated, b: _Moderated) -> Value:
    """In two steps, as the whole factor may not be an f32."""
    factor = ops.mul(a.scale(-0.5), b.scale(0.5))
    restored: Value = ops.mul(ops.mul(quotient, factor), factor)
    return restored


def nearest_quotient(a: Value, b: Value) -> Value:
    """`a / b` as IEEE division rounds it."""
    top, bottom = _Moderated.of(a), _Moderated.of(b)
    return _restored(_moderate_quotient(top.value, bottom.value), top, bottom)


def unflushed_quotient(a: Value, b: Value) -> Value:
    """An estimate for a divisor whose reciprocal is subnormal, which a device may take for zero."""
    scale = _either(ops.greater(ops.abs(b), LARGEST_INVERTIBLE), 0.25, 1)
    quotient: Value = ops.mul(ops.mul(a, ops.reciprocal(ops.mul(b, scale))), scale)
    return quotient


def nearest_reciprocal(x: Value) -> Value:
    return nearest_quotient(filled(1, x.dtype, (1,) * x.rank), x)


def nearest_root(x: Value) -> Value:
    """The square root as IEEE rounds it. Tuckerman's test decides the last place."""
    square = _Moderated.of(x)
    inverse = ops.rsqrt(square.value)
    estimate = ops.reciprocal(inverse)
    lacking = ops.mul(less_product(square.value, estimate, estimate), ops.mul(inverse, 0.5))
    outer, inner = _either_neighbour(estimate, lacking)
    root = where(ops.greater_equal(0, less_product(square.value, outer, inner)), inner, outer)
    restored: Value = ops.mul(root, square.scale(-0.5))
    return restored


def floor_of_quotient(a: Value, b: Value) -> Value:
    """The floor of the true quotient, even where rounding would reach the next whole number."""
    top, bottom = _Moderated.of(a), _Moderated.of(b)
    moderate = _moderate_quotient(top.value, bottom.value)
    quotient = preferred(_restored(moderate, top, bottom), ops.mul(a, ops.reciprocal(b)))
    with step_apart():
        whole = ops.floor(quotient)
    lacking = ops.mul(less_product(top.value, moderate, bottom.value), ops.reciprocal(bottom.value))
    is_short = ops.greater(0, where(ops.equal(quotient, 0), moderate, lacking))
    return where(ops.logical_and(ops.equal(whole, quotient), is_short), ops.sub(whole, 1), whole)


def remainder(a: Value, b: Value) -> Value:
    """C's `fmod`, by long division."""
    rest, divisor = ops.abs(a), ops.abs(b)
    if b.known is None or abs(b.known).min() < 1:
        # The quotient may be beyond f32, so a large multiple of the divisor goes first.
        multiple = ops.mul(divisor, _either(ops.greater(1, divisor), 2.0**_QUOTIENT_BITS, 1))
        rest = _long_division(rest, multiple)
    rest = _long_division(rest, divisor)
    if is_on_doubles():
        # This changes nothing, but has the quotient's floor checked as a decision on doubles.
        rest = where(ops.equal(floor_of_quotient(ops.abs(a), divisor), 0), ops.abs(a), rest)
    # A zero keeps its sign, unless the remainder is NaN.
    signed = where(ops.greater(0, a), ops.negate(rest), ops.mul(a, rest))
    return where(ops.greater(a, 0), rest, signed)


def _long_division(dividend: Value, divisor: Value) -> Value:
    """The remainder of numbers that are not negative, and whose quotient is within f32."""
    # A product that was rounded up must not overflow, nor a half of the divisor underflow.
    is_large, is_small = ops.greater(dividend, 2.0**100), ops.greater(2.0**-90, divisor)
    scale = _either(is_large, 2.0**-16, _either(is_small, 2.0**40, 1))
    rest, modulus = ops.mul(dividend, scale), ops.mul(divisor, scale)
    inverse, parts = ops.reciprocal(modulus), halves(modulus)
    for place in reversed(range(0, _QUOTIENT_BITS, _DIGIT_BITS)):
        digit = ops.floor(ops.add(ops.mul(ops.mul(rest, 2.0**-place), inverse), 0.5))
        for part in parts:
            rest = ops.sub(rest, ops.mul(ops.mul(digit, part), 2.0**place))
    rest = where(ops.greater(0, rest), ops.add(rest, modulus), rest)
    rest = ops.mul(rest, _either(is_large, 2.0**16, _either(is_small, 2.0**-40, 1)))
    return where(ops.greater(divisor, dividend), dividend, rest)
