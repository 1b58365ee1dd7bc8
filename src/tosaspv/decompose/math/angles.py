"""Sines and cosines of any angle. TOSA lets the error of SIN and COS grow with their operand."""

import math
from fractions import Fraction

from tosaspv import ops
from tosaspv.decompose.math.casts import in_f32
from tosaspv.decompose.math.error_free import halves, high_half
from tosaspv.decompose.math.estimates import preferred
from tosaspv.decompose.math.logic import where
from tosaspv.ir import Value

_TURNS_PER_RADIAN = Fraction(0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E410, 2**192)
_SMALL_ANGLE = 4
"""Smaller angles stay as they are, so that the sine of a tiny one keeps its precision."""
_HUGE_BITS = 76
_SHIFT = _HUGE_BITS - 24
"""An f32 of `_HUGE_BITS` is still a whole number when divided by 2 to this power."""
_PARTS = 6
"""So many parts of 13 bits, counting their signs, leave less than a turn of an angle."""
_NOT_ZERO = 2.0**-100


def _parts(turns: Fraction) -> list[float]:
    """Numbers whose products with halves are exact, and a rest. Whole turns are left out."""
    rest, parts = turns - round(turns), []
    for _ in range(_PARTS):
        parts.append(high_half(float(rest)))
        rest -= Fraction(parts[-1])
    return [*parts, float(rest)]


def _fraction(turns: Value) -> Value:
    fraction: Value = ops.sub(turns, ops.floor(ops.add(turns, 0.5)))
    return fraction


def reduced(angle: Value) -> Value:
    """The same direction, within half a turn of zero, by Payne and Hanek's method.

    The angle in turns is a sum of exact products, and each gives up its whole turns.
    """
    size = ops.abs(angle)
    is_huge = ops.greater(size, 2.0**_HUGE_BITS)
    x = where(is_huge, ops.mul(angle, 2.0**-_SHIFT), angle)
    *parts, rest = (
        where(is_huge, ops.const(huge), plain)
        for huge, plain in zip(
            _parts(_TURNS_PER_RADIAN * 2**_SHIFT), _parts(_TURNS_PER_RADIAN), strict=True
        )
    )
    turns, x_halves = ops.mul(x, rest), halves(x)
    for part in reversed(parts):
        for half in reversed(x_halves):
            turns = ops.add(turns, _fraction(ops.mul(half, part)))
    radians = ops.add(ops.mul(_fraction(turns), math.tau), _NOT_ZERO)
    return preferred(where(ops.greater(size, _SMALL_ANGLE), radians, angle), angle)


@in_f32
def sin(x: Value) -> Value:
    sine: Value = ops.sin(reduced(x))
    return sine


@in_f32
def cos(x: Value) -> Value:
    cosine: Value = ops.cos(reduced(x))
    return cosine
