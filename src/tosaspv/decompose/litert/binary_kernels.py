"""Elementwise arithmetic on operands of one rank, and sums along axes."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tosaspv import ops
from tosaspv.decompose.guards import required
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.litert import fixed_arrays, fixed_values
from tosaspv.decompose.litert.unary_kernels import rescaled
from tosaspv.decompose.math import logic
from tosaspv.decompose.quantized import combining, lookups
from tosaspv.decompose.quantized.combining import enlarged, magnitude
from tosaspv.decompose.quantized.encoding import every_element, round_away
from tosaspv.decompose.quantized.scaling import (
    centred,
    narrowed,
    rescale_by,
    shifted_away,
)
from tosaspv.ir import DType, RoundingMode, Value
from tosaspv.ops.numerics import multiplier_and_shift
from tosaspv.ops.quantized_types import Encoding, Quantized

_SINGLE, _DOUBLE = RoundingMode.SINGLE_ROUND, RoundingMode.DOUBLE_ROUND


def add(a: Quantized, b: Quantized, result: Encoding, subtracts: bool = False) -> Value:
    """Most sums of i8 give the same for every pair of elements when each RESCALE rounds once.

    That form is then taken: it has a RESCALE fewer, and needs no extension.
    """
    combine = combining.subtract if subtracts else combining.add
    if result.dtype is not DType.INT8:
        return combine(a, b, result, _DOUBLE)
    every = every_element(DType.INT8)
    rows = a.holding(ops.const(every[:, None], DType.INT8))
    columns = b.holding(ops.const(every[None], DType.INT8))
    once, twice = (
        lookups.computed(combine(rows, columns, result, way)) for way in (_SINGLE, _DOUBLE)
    )
    return combine(a, b, result, _SINGLE if np.array_equal(once, twice) else _DOUBLE)


def add_by_shifts(a: Quantized, b: Quantized, result: Encoding, subtracts: bool) -> Value | None:
    """The older sum of i16, which rounds each operand. None unless the scales are powers of 2."""
    powers = np.log2([a.scale, b.scale, result.scale])
    whole = np.rint(powers).astype(int)
    shifts = whole[2] - whole[:2]
    if np.abs(powers - whole).max() >= 1e-3 or shifts.min() != 0 or shifts.max() > 31:
        return None
    terms = (shifted_away(centred(x.value), int(n)) for x, n in zip((a, b), shifts, strict=True))
    return narrowed((ops.sub if subtracts else ops.add)(*terms), DType.INT16)


def divide(a: Quantized, b: Quantized, result: Encoding) -> Value:
    above, below = centred(a.value, a.zero_point), centred(b.value, b.zero_point)
    below = required(
        below, logic.not_equal(below, 0), "division-by-zero", "a divisor must not be 0"
    )
    above = ops.select(ops.greater_equal(below, 0), above, ops.negate(above))
    divisor, zeros = fixed_values.normalized(ops.maximum(ops.abs(below), 1))
    room = ops.sub(ops.clz(ops.bitwise_xor(above, ops.arithmetic_right_shift(above, 31))), 1)
    reciprocal = fixed_values.half_reciprocal(divisor)
    quotient = fixed_values.product(ops.logical_left_shift(above, room), reciprocal)
    scale = a.scale / (b.scale * result.scale)
    multiplier, exponent = fixed_arrays.multiplier_and_exponent(scale)
    amount = ops.maximum(ops.add(ops.sub(room, zeros), 31 - exponent), 0)
    fine = ops.select(ops.greater(amount, 31), 0, fixed_values.product(quotient, multiplier))
    return narrowed(shifted_away(fine, ops.minimum(amount, 31)), result.dtype, result.zero_point)


def squared_difference(a: Quantized, b: Quantized, result: Encoding) -> Value:
    bits = 7 if a.value.dtype is DType.INT8 else 0
    common = 2 * max(a.scale, b.scale)
    difference = ops.sub(*(enlarged(x, bits, x.scale / common, _DOUBLE) for x in (a, b)))
    return rescaled(ops.mul(difference, difference), common**2 / (4**bits * result.scale), result)


def comparable(x: Quantized) -> Value:
    """The real numbers in 256ths, which is all that a comparison sees of them."""
    return enlarged(x, 8, x.scale, _DOUBLE)


def absolute(x: Quantized, result: Encoding) -> Value:
    scale, bound = x.scale / result.scale, magnitude(x)
    return lookups.as_table(
        lambda value: rescaled(ops.abs(centred(value, x.zero_point)), scale, result, bound), x.value
    )


def leaky_relu(x: Quantized, alpha: float, result: Encoding) -> Value:
    def below_zero(wide: Value) -> Value:
        scale = x.scale * abs(alpha) / result.scale
        if alpha >= 0:
            return rescaled(wide, scale, result, magnitude(x))
        mirrored = ops.negate(rescaled(wide, scale, Encoding(1, dtype=DType.INT32), magnitude(x)))
        return narrowed(mirrored, result.dtype, result.zero_point)

    return lookups.as_table(lambda value: _bent(x.holding(value), below_zero, result), x.value)


def prelu(x: Quantized, alpha: Quantized, result: Encoding) -> Value:
    scale = x.scale * alpha.scale / result.scale
    slopes, bound = centred(alpha.value, alpha.zero_point), magnitude(x) * magnitude(alpha)
    return _bent(x, lambda wide: rescaled(ops.mul(wide, slopes), scale, result, bound), result)


def recoded_for_joining(x: Quantized, result: Encoding) -> Value:
    """How CONCATENATION brings an operand that was unsigned to the encoding of its result."""
    scale = np.float32(x.scale) * (1 / np.float32(result.scale))
    real = np.arange(256, dtype=np.float32) * scale - np.float32(x.zero_point + 128) * scale
    entries = np.clip(round_away(real) + result.zero_point, *DType.INT8.range)
    return lookups.looked_up(x.value, entries, DType.INT8)


def total(x: Quantized, axes: Sequence[int], result: Encoding, averages: bool) -> Value:
    """The sum or the mean. The axes stay, with a size of 1."""
    sums = centred(x.value, x.zero_point)
    for axis in axes:
        sums = ops.reduce_sum(sums, axis)
    count = math.prod(x.value.shape[axis] for axis in axes)
    multiplier, shift = multiplier_and_shift(x.scale / result.scale)
    if averages:
        more = min(count.bit_length() - 1, 32, 62 - int(shift[0]))
        multiplier, shift = (multiplier << more) // count, shift + more
    factor, bound = (multiplier, shift), count * magnitude(x)
    return rescale_by(
        sums, factor, result.dtype, 0, result.zero_point, rounding=_DOUBLE, bound=bound
    )


def product(x: Quantized, axes: Sequence[int], result: Encoding) -> Value:
    """Scaled after each factor, by a 16-bit multiplier. The axes stay, with a size of 1."""
    shape = [1 if axis in axes else size for axis, size in enumerate(x.value.shape)]
    count = x.value.type.size // math.prod(shape)
    others = [axis for axis in range(x.value.rank) if axis not in axes]
    rows = shapes.reshape(shapes.transpose(x.value, (*axes, *others)), (count, -1))
    scale = x.scale / result.scale ** (1 / count)
    (multiplier,), (shift,) = (each.tolist() for each in multiplier_and_shift(scale, 16))
    running, *factors = shapes.unstack(centred(rows, x.zero_point), 0)
    for factor in [*factors, ops.const([1])]:
        # A step is limited to 2**30, so that it cannot overflow.
        reach = ops.intdiv(2**30, ops.add(ops.mul(ops.abs(factor), multiplier, shift), 1))
        running = ops.minimum(ops.maximum(running, ops.negate(reach)), reach)
        running = ops.mul(running, ops.mul(factor, multiplier), shift)
    return shapes.reshape(narrowed(running, result.dtype, result.zero_point, bound=2**30), shape)


def _bent(x: Quantized, below_zero: Callable[[Value], Value], result: Encoding) -> Value:
    wide = centred(x.value, x.zero_point)
    above_zero = rescaled(wide, x.scale / result.scale, result, magnitude(x))
    return ops.select(ops.greater_equal(wide, 0), above_zero, below_zero(wide))
