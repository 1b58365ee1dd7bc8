"""Elementary functions that meet TOSA's bounds on any device.

Vulkan's own are too loose, and say nothing of NaN, infinity or zero. These use only correctly
rounded sums and products, and refine what they take from division. Subnormal inputs may count as 0.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from tosaspv.codegen.shader.scalars import Float, Int, select

_SMALLEST_NORMAL = 2.0**-126
_ONE_BITS = 0x3F800000
_ROOT_OF_HALF_BITS = 0x3F3504F3
_ERF_SATURATES = 4.0
_LEAST_EXPONENT = math.log(_SMALLEST_NORMAL)


def _in_parts(number: float, count: int) -> list[float]:
    """Parts of 12 bits, so that their products with a small whole number are exact, and a rest."""
    parts = []
    for _ in range(count - 1):
        fraction, exponent = math.frexp(number)
        parts.append(math.ldexp(round(fraction * 2**12), exponent - 12))
        number -= parts[-1]
    return [*parts, number]


def _polynomial(x: Float, coefficients: Sequence[float]) -> Float:
    """The coefficients start at the constant term."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = x.like(coefficient).plus_product(total, x)
    return total


def _power_of_two(exponent: Int) -> Float:
    return ((exponent + 127) << 23).as_float()


def _times_power_of_two(x: Float, exponent: Int) -> Float:
    """In two steps, so that exponents near and past the ends of the range work."""
    half = exponent >> 1
    return x * _power_of_two(half) * _power_of_two(exponent - half)


def _keeping_nan(x: Float, result: Float) -> Float:
    return select(x.is_nan(), x, result)


def _high_half(x: Float) -> Float:
    return (x.as_int() & ~0xFFF).as_float()


def reciprocal(x: Float) -> Float:
    size = abs(x)
    mantissa = ((size.as_int() & 0x7FFFFF) | _ONE_BITS).as_float()
    guess = 1 / mantissa
    # Products of 12-bit halves are exact, and so is the residual of this Newton step.
    m, g = _high_half(mantissa), _high_half(guess)
    residual = 1 - m * g - m * (guess - g) - (mantissa - m) * guess
    result = _times_power_of_two(guess + guess * residual, 127 - (size.as_int() >> 23))
    result = select(size < _SMALLEST_NORMAL, x.like(math.inf), result)
    result = select(size.as_int().equals(0x7F800000), x.like(0), result)
    return _keeping_nan(x, result.with_sign_of(x))


def rsqrt(x: Float) -> Float:
    result = select(x < 0, x.like(math.nan), x.inverse_sqrt())
    result = select(abs(x) < _SMALLEST_NORMAL, x.like(math.inf).with_sign_of(x), result)
    return _keeping_nan(x, select(x.as_int().equals(0x7F800000), x.like(0), result))


def exp(x: Float) -> Float:
    # Past these ends the result is 0 or infinity.
    rest = select(x > -105, select(x < 89, x, 89), -105)
    twos = (rest * (1 / math.log(2))).round_to_even()
    for part in _in_parts(math.log(2), 2):
        rest -= twos * part
    series = _polynomial(rest, [1 / math.factorial(n) for n in range(2, 8)])
    return _keeping_nan(x, _times_power_of_two(series * rest * rest + rest + 1, twos.to_int()))


def decay(x: Float) -> Float:
    """`exp` of what is not above zero, in a few instructions."""
    return select(x >= _LEAST_EXPONENT, x.native_exp(), select(x < _LEAST_EXPONENT, x.like(0), x))


def log(x: Float) -> Float:
    # With x = m * 2**twos and m between the square roots of 1/2 and 2, log m = 2 atanh(s).
    twos = (x.as_int() - _ROOT_OF_HALF_BITS) >> 23
    mantissa = (x.as_int() - (twos << 23)).as_float()
    s = (mantissa - 1) * reciprocal(mantissa + 1)
    result = s * 2 + s * (s * s) * _polynomial(s * s, [2 / n for n in (3, 5, 7, 9)])
    for part in reversed(_in_parts(math.log(2), 2)):
        result += twos.to_float() * part
    result = select(x < 0, x.like(math.nan), result)
    result = select(abs(x) < _SMALLEST_NORMAL, x.like(-math.inf), result)
    return select(x.is_nan() | x.as_int().equals(0x7F800000), x, result)


def power(base: Float, exponent: Float) -> Float:
    """TOSA leaves a negative base undefined. Exporters square them, so whole powers work."""
    size = select(exponent.equals(0), base.like(1), exp(exponent * log(abs(base))))
    is_odd = (exponent - (exponent * 0.5).floor() * 2).equals(1)
    return select(is_odd, size.with_sign_of(base), size)


def sigmoid(x: Float) -> Float:
    return reciprocal(exp(-x) + 1)


def tanh(x: Float) -> Float:
    size, square = abs(x), x * x
    taylor = [-1 / 3, 2 / 15, -17 / 315, 62 / 2835, -1382 / 155925]
    near_zero = size + size * square * _polynomial(square, taylor)
    elsewhere = 1 - reciprocal(exp(size * 2) + 1) * 2
    return select(size < 0.35, near_zero, elsewhere).with_sign_of(x)


@functools.cache
def _log_erfc_past_one() -> list[float]:
    """A polynomial in x - 1, fitted to the standard library's function."""
    function = np.vectorize(lambda t: math.log(math.erfc(t + 1)))
    fit = np.polynomial.Chebyshev.interpolate(function, 9, (0, _ERF_SATURATES - 1))
    return [float(term) for term in fit.convert(kind=np.polynomial.Polynomial).coef]


def erf(x: Float) -> Float:
    size = select(abs(x) < _ERF_SATURATES, abs(x), _ERF_SATURATES)
    scale = 2 / math.sqrt(math.pi)
    taylor = [scale * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(11)]
    near_zero = size * _polynomial(size * size, taylor)
    elsewhere = 1 - exp(_polynomial(size - 1, _log_erfc_past_one()))
    return _keeping_nan(x, select(size < 1, near_zero, elsewhere).with_sign_of(x))


def _sine(x: Float, phase: float) -> Float:
    """sin(x + phase * pi)."""
    halves = (x * (1 / math.pi) + phase).round_to_even()
    rest = x
    for part in _in_parts(math.pi, 3):
        rest -= (halves - phase) * part
    # Far from zero, neighbouring floats are turns apart, and any sine is within the bound.
    rest = select(abs(rest) < 2, rest, 0)
    taylor = [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 7)]
    sine = rest + rest * (rest * rest) * _polynomial(rest * rest, taylor)
    sine = select((halves * 0.5).floor().equals(halves * 0.5), sine, -sine)
    return select(abs(x).as_int() < 0x7F800000, sine, math.nan)


def sin(x: Float) -> Float:
    return select(abs(x) < 2.0**-13, x, _sine(x, 0))


def cos(x: Float) -> Float:
    return select(abs(x) < 2.0**-13, x.like(1), _sine(x, 0.5))
