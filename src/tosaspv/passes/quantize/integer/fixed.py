"""Fixed-point tensors, whose integers have bounds that hold for every input.

Each function here derives the bounds of its result from those of its operands, and saturates
wherever they would not otherwise fit. That is why nothing overflows. Calibration only chooses
scales: a wrong `peak` costs accuracy, and never safety.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tosaspv import ops
from tosaspv.decompose.quantized import scaling
from tosaspv.decompose.quantized.encoding import beside
from tosaspv.ir import Array, DType, Value
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.numerics import multiplier_and_shift
from tosaspv.ops.quantized_types import Encoding, Quantized

LIMIT = 2**29 - 1
"""Where a rescaled tensor saturates. RESCALE allows no more for every multiplier."""
BOUND = 2**30 - 1
"""No fixed-point tensor exceeds this, so any two can be added."""
HEADROOM = 16
"""How many times its calibrated peak a tensor holds, at least, before it saturates."""
ENOUGH_STEPS = 2**20
"""A scale that leaves the peak this many steps is fine enough to be worth not saturating."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Fixed(Quantized):
    """A tensor whose `q - zero_point` is always from `low` to `high`.

    These and `scale` have rank 0, or one element for each channel of the last axis. `peak` is the
    greatest real magnitude that is expected.
    """

    low: Array
    high: Array
    peak: float

    @staticmethod
    def of(
        value: Value,
        scale: ArrayLike,
        low: ArrayLike,
        high: ArrayLike,
        peak: float,
        zero_point: int = 0,
    ) -> "Fixed":
        low, high = np.asarray(low, np.int64), np.asarray(high, np.int64)
        scale = np.asarray(scale, np.float64)
        return Fixed(scale, zero_point, value=value, low=low, high=high, peak=peak)

    @staticmethod
    def in_encoding(value: Value, encoding: Encoding, peak: float) -> "Fixed":
        return Fixed.of(value, encoding.scale, *encoding.steps, peak, encoding.zero_point)

    @property
    def magnitude(self) -> int:
        """The greatest `|q - zero_point|`."""
        return int(np.maximum(-self.low, self.high).max())

    @property
    def reach(self) -> float:
        """The greatest real magnitude."""
        return float((np.maximum(-self.low, self.high) * self.scale).max())


Real: TypeAlias = Fixed | Array
"""What a float operand has become. A constant waits for the scale that its user needs."""


def peak_of(x: Real) -> float:
    if isinstance(x, Fixed):
        return x.peak
    magnitudes = np.abs(without_repeats(x))
    return float(np.max(magnitudes, where=np.isfinite(magnitudes), initial=0))


def reach_of(x: Real) -> float:
    return x.reach if isinstance(x, Fixed) else float(np.abs(without_repeats(x)).max())


def scale_for(peak: float, reach: float) -> float:
    """For a tensor that is expected within `peak`, and is certain to be within `reach`."""
    peak = peak or 1
    is_affordable = 0 < reach <= peak * LIMIT / ENOUGH_STEPS
    return (reach if is_affordable else peak * HEADROOM) / (LIMIT - 1)


def constant(data: Array, scale: float | Array) -> Fixed:
    """As i32, saturated. Only zero becomes zero, since an epsilon guards a division."""
    real = np.nan_to_num(without_repeats(data).astype(np.float64), posinf=np.inf, neginf=-np.inf)
    steps = np.clip(np.rint(real / scale), -LIMIT, LIMIT)
    steps = np.where(steps == 0, np.sign(real), steps).astype(np.int32)
    value = ops.const(np.broadcast_to(steps, np.broadcast_shapes(data.shape, steps.shape)))
    return Fixed.of(value, scale, steps.min(), steps.max(), peak_of(data))


def centred(x: Fixed) -> Fixed:
    """As i32, with no zero point."""
    return replace(x, value=scaling.centred(x.value, x.zero_point), zero_point=0)


def clipped(x: Fixed, low: ArrayLike, high: ArrayLike) -> Fixed:
    """Saturated at these numbers of steps, on each side where it could pass them."""
    cuts_low, cuts_high = np.any(x.low < low), np.any(x.high > high)
    if not (cuts_low or cuts_high):
        return x
    least, greatest = DType.INT32.range
    x = centred(x)
    value = scaling.limited(x.value, low if cuts_low else least, high if cuts_high else greatest)
    return Fixed.of(value, x.scale, np.clip(x.low, low, high), np.clip(x.high, low, high), x.peak)


def shifted(x: Fixed, bits: int) -> Fixed:
    """With so many low bits of i32 rounded away."""
    if not bits:
        return x
    value = ops.arithmetic_right_shift(x.value, beside(x.value, bits), round=True)
    low, high = ((end + (1 << (bits - 1))) >> bits for end in (x.low, x.high))
    return Fixed.of(value, x.scale * 2**bits, low, high, x.peak)


def rescaled(x: Real, scale: float) -> Fixed:
    """As i32 at one scale, within `LIMIT`."""
    if not isinstance(x, Fixed):
        return constant(x, scale)
    if x.scale.ndim == 0 and x.scale == scale:
        return _with_one_bound(clipped(centred(x), -LIMIT, LIMIT))
    return _with_one_bound(_converted(x, Encoding(np.array(scale), dtype=DType.INT32)))


def encoded(x: Real, encoding: Encoding) -> Fixed:
    """Rounded to an encoding, and saturated."""
    if not isinstance(x, Fixed):
        return Fixed.in_encoding(
            ops.const(encoding.encoded(x.astype(np.float64)), encoding.dtype), encoding, peak_of(x)
        )
    return x if x.encoding == encoding else _converted(x, encoding)


def _converted(x: Fixed, encoding: Encoding) -> Fixed:
    # With a greater ratio a single step saturates, as it does with this one.
    ratio = np.minimum(x.scale / encoding.scale, LIMIT // 2)
    most = ((LIMIT - 1) / np.maximum(ratio, 1 / 8)).astype(np.int64)
    most = np.minimum(most, DType.INT32.range[1])
    x = clipped(x, -most, most) if np.any(np.maximum(-x.low, x.high) * ratio >= LIMIT) else x
    # No channel reaches the operand that RESCALE forbids, so it has nothing more to limit.
    value = scaling.rescale(
        x.value, ratio, encoding.dtype, x.zero_point, encoding.zero_point, bound=0
    )
    multiplier, shift = (part.reshape(ratio.shape) for part in multiplier_and_shift(ratio))
    low, high = ((end * multiplier + (1 << (shift - 1))) >> shift for end in (x.low, x.high))
    bounds = np.clip(low, *encoding.steps).min(), np.clip(high, *encoding.steps).max()
    return Fixed.of(value, encoding.scale, *bounds, x.peak, encoding.zero_point)


def _with_one_bound(x: Fixed) -> Fixed:
    return replace(x, low=np.asarray(x.low.min()), high=np.asarray(x.high.max()))


def uniform(x: Real) -> Fixed:
    """With one scale for all channels, in any integer type."""
    if isinstance(x, Fixed) and x.scale.ndim == 0:
        return _with_one_bound(x)
    return rescaled(x, scale_for(peak_of(x), reach_of(x)))


def plain(x: Real) -> Fixed:
    """As i32, with one scale and no zero point."""
    return centred(uniform(x))


def aligned(operands: Sequence[Real], peak: float) -> list[Fixed]:
    """As i32 at one scale, which suits magnitudes up to `peak`."""
    reach = max(map(reach_of, operands))
    wanted = scale_for(peak, reach)
    scales = [float(x.scale) for x in operands if isinstance(x, Fixed) and x.scale.ndim == 0]
    coarsest = max(wanted * 2, peak / ENOUGH_STEPS)
    scale = next((scale for scale in scales if wanted * 0.999 <= scale <= coarsest), wanted)
    if scales and scale not in scales:
        # A power of two keeps that operand exact, so that a mask's `1 - x` is exactly zero.
        scale = scales[0] * 2.0 ** math.ceil(math.log2(wanted / scales[0]))
    return [rescaled(x, scale) for x in operands]


def among(value: Value, operands: Sequence[Fixed], peak: float) -> Fixed:
    """`value`, each of whose elements is taken from one of `operands`, which are alike."""
    low, high = min(x.low.min() for x in operands), max(x.high.max() for x in operands)
    first = operands[0]
    return Fixed.of(value, first.scale, low, high, peak, first.zero_point)
