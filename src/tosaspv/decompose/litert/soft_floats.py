"""Sums of products as f32 would round them, computed with integers alone.

LiteRT resizes unsigned images in floats, whose roundings decide which way each half goes.
"""

from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.decompose.quantized.encoding import beside
from tosaspv.ir import Array, DType, Value

_PRECISION = 24
_GUARD_BITS = 4
_EXPONENT_OF_ZERO = -1000


class SoftFloat(NamedTuple):
    """`mantissa * 2**exponent`. The magnitude of a mantissa is 0, or from 2**23 to 2**24."""

    mantissa: Value
    exponent: Value

    @staticmethod
    def of(whole: Value) -> "SoftFloat":
        """From i32 that are not negative, and have at most 24 bits."""
        shift = ops.sub(ops.clz(whole), 32 - _PRECISION)
        return SoftFloat(ops.logical_left_shift(whole, shift), ops.negate(shift))

    def times(self, factors: Array) -> "SoftFloat":
        """By constants, neither it nor they negative."""
        fractions, exponents = np.frexp(factors)
        mantissas = beside(self.mantissa, np.ldexp(fractions, _PRECISION))
        dropped = _PRECISION - _GUARD_BITS
        low = ops.bitwise_and(ops.mul(self.mantissa, mantissas), 2**dropped - 1)
        rounded_up = ops.logical_right_shift(low, dropped - 1)
        high = ops.sub(ops.mul(self.mantissa, mantissas, dropped), rounded_up)
        exponent = ops.add(self.exponent, beside(self.exponent, exponents - _GUARD_BITS))
        wide = ops.bitwise_or(high, ops.minimum(low, 1))
        return _rounded(wide, ops.select(ops.equal(wide, 0), _EXPONENT_OF_ZERO, exponent))

    def plus(self, other: "SoftFloat", signs: Array | int = 1) -> "SoftFloat":
        """`self + signs * other`, which must be at least a quarter of either."""
        exponent = ops.maximum(self.exponent, other.exponent)
        addend = ops.mul(other._aligned(exponent), beside(exponent, signs, DType.INT32))
        return _rounded(ops.add(self._aligned(exponent), addend), ops.sub(exponent, _GUARD_BITS))

    def truncated(self) -> Value:
        return ops.logical_right_shift(self.mantissa, ops.minimum(ops.negate(self.exponent), 31))

    def _aligned(self, exponent: Value) -> Value:
        """With guard bits, of which the last says whether any bit was lost."""
        wide = ops.logical_left_shift(self.mantissa, _GUARD_BITS)
        shift = ops.minimum(ops.sub(exponent, self.exponent), 31)
        kept = ops.logical_right_shift(wide, shift)
        lost = ops.sub(wide, ops.logical_left_shift(kept, shift))
        return ops.bitwise_or(kept, ops.minimum(lost, 1))


def _rounded(wide: Value, exponent: Value) -> SoftFloat:
    """To 24 bits, and halves to even."""
    extra = ops.maximum(ops.sub(32 - _PRECISION, ops.clz(wide)), 1)
    is_even = ops.bitwise_and(ops.bitwise_not(ops.logical_right_shift(wide, extra)), 1)
    mantissa = ops.arithmetic_right_shift(ops.sub(wide, is_even), extra, round=True)
    return SoftFloat(mantissa, ops.add(exponent, extra))
