"""The elementary functions, from interpolated tables.

A bounded function is one table. The others go through `log2` and `exp2`, which look up only the
mantissa, and so keep their relative accuracy over many orders of magnitude.
"""

import math
from collections.abc import Callable

import numpy as np

from tosaspv import ops
from tosaspv.decompose.quantized.encoding import beside
from tosaspv.decompose.quantized.lookups import interpolated
from tosaspv.ir import Array, DType, Value
from tosaspv.passes.quantize.encodings import reaching
from tosaspv.passes.quantize.integer.fixed import (
    HEADROOM,
    LIMIT,
    Fixed,
    Real,
    among,
    clipped,
    encoded,
    plain,
    rescaled,
    uniform,
)
from tosaspv.passes.quantize.integer.fixed_math import absolute, add, multiply, negate, scaled

_KNOTS = np.arange(-32768, 32769, 128)
"""The i16 operand at each entry of a table."""
_FRACTIONS = np.linspace(0, 1, _KNOTS.size)
_ONE = 2**16
"""A whole turn, or a whole power of two, whose fraction fills an i16."""
_EXP_VANISHES = 12.0
"""Below minus this, exp is less than half a step of a table's entries."""
_GREATEST_EXPONENT = 128.0


def sigmoid(x: Fixed) -> Fixed:
    return _levelling(x, lambda real: 1 / (1 + np.exp(-real)), _EXP_VANISHES)


def tanh(x: Fixed) -> Fixed:
    return _levelling(x, np.tanh, _EXP_VANISHES / 2)


def erf(x: Fixed) -> Fixed:
    return _levelling(x, np.vectorize(math.erf), 4)


def _levelling(x: Fixed, function: Callable[[Array], Array], level_from: float) -> Fixed:
    """A function that no longer changes where the magnitude of `x` is past `level_from`."""
    encoding = reaching(min(level_from, x.reach, (x.peak or 1) * HEADROOM))
    return _looked_up(encoded(x, encoding).value, function(_KNOTS * encoding.scale))


def _looked_up(places: Value, reals: Array) -> Fixed:
    peak = float(np.abs(reals).max())
    encoding = reaching(peak)
    entries = encoding.encoded(reals)
    return Fixed.of(
        interpolated(places, entries), encoding.scale, entries.min(), entries.max(), peak
    )


def sin(x: Fixed) -> Fixed:
    return _periodic(x, np.sin)


def cos(x: Fixed) -> Fixed:
    return _periodic(x, np.cos)


def _periodic(x: Fixed, function: Callable[[Array], Array]) -> Fixed:
    step = 2 * math.pi / _ONE
    phase = ops.cast(rescaled(x, step).value, DType.INT16)  # Whole turns wrap away.
    return _looked_up(phase, function(_KNOTS * step))


def exp(x: Fixed, peak: float) -> Fixed:
    if x.high.max() <= 0 and peak > 0.5:  # As in a softmax.
        encoding = reaching(_EXP_VANISHES)
        return _looked_up(
            encoded(x, encoding).value, np.exp(np.minimum(_KNOTS, 0) * encoding.scale)
        )
    return _exp2(scaled(x, math.log2(math.e)), peak)


def log(x: Fixed) -> Fixed:
    return scaled(_log2(x), math.log(2))


def power(base: Real, exponent: Real, peak: float) -> Fixed:
    """A negative base counts as zero, unless the exponent is a constant of whole numbers."""
    x = uniform(base)
    if isinstance(exponent, Fixed) or x.low >= 0 or np.any(exponent % 1):
        return _exp2(multiply(_log2(x), exponent, _GREATEST_EXPONENT), peak)
    size = _exp2(multiply(_log2(absolute(x)), exponent, _GREATEST_EXPONENT), peak)
    is_odd = exponent % 2 == 1
    if not is_odd.any():
        return size
    signed = plain(x).value
    is_negative = ops.logical_and(ops.greater(beside(signed, 0), signed), ops.const(is_odd))
    choices = [negate(size), size]
    return among(ops.select(is_negative, *(each.value for each in choices)), choices, peak)


def _fraction(steps: Value) -> Value:
    """The low 16 bits, as the operand of a table over `_FRACTIONS`."""
    return ops.cast(ops.bitwise_xor(steps, beside(steps, _ONE // 2)), DType.INT16)


def _log2(x: Fixed) -> Fixed:
    """Zero, and anything less, counts as half a step."""
    x = plain(x)
    if x.magnitude < LIMIT // HEADROOM:
        x = rescaled(x, (x.reach or 1) / (LIMIT - 1))
    x = clipped(x, 0, DType.INT32.range[1])
    zeros = ops.clz(x.value)
    leading = ops.logical_left_shift(x.value, ops.sub(zeros, beside(zeros, 1)))  # Bit 30 is set.
    mantissa = _fraction(ops.arithmetic_right_shift(leading, beside(leading, 14)))
    # The entries are lowered by a half, to fit. TABLE gives them 7 more bits.
    entries = np.rint((np.log2(1 + _FRACTIONS) - 0.5) * 2**15)
    fraction, bits = ops.table(mantissa, ops.const(entries, DType.INT16)), 15 + 7
    whole = ops.mul(ops.sub(beside(zeros, 31), zeros), beside(zeros, 2**bits))
    low, high = (int(end).bit_length() for end in (x.low, x.high))
    bounds = (low - 1.5) * 2**bits, (high - 0.5) * 2**bits
    lowered = Fixed.of(ops.add(whole, fraction), 2.0**-bits, *bounds, peak=32)
    offset = math.log2(x.scale) + 0.5
    return add(lowered, np.full((1,) * x.value.rank, offset), abs(offset) + 32)


def _exp2(x: Fixed, peak: float) -> Fixed:
    x = rescaled(x, 1 / _ONE)
    reached = max(int(x.high) // _ONE + 1, -int(_GREATEST_EXPONENT))
    top = min(math.ceil(math.log2((peak or 1) * HEADROOM)), reached)
    x = clipped(x, (top - 31) * _ONE, top * _ONE - 1)
    one = DType.INT16.range[1] // 2
    entries = ops.const(np.rint(2**_FRACTIONS * one), DType.INT16)
    mantissa = ops.mul(ops.table(_fraction(x.value), entries), beside(x.value, 2**7))
    whole = ops.arithmetic_right_shift(x.value, beside(x.value, 16))
    below_top = ops.sub(beside(whole, top - 1), whole)
    value = ops.arithmetic_right_shift(mantissa, below_top, round=True)
    least = one << 14  # The mantissa's, which is at most twice that.
    low = least >> (top - 1 - int(x.low) // _ONE)
    return Fixed.of(value, 2.0 ** (top - 1) / least, low, 2 * least, peak)
