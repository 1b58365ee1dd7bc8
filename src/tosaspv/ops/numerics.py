"""Arithmetic that several references share."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tosaspv.ir import Array, DType, NanMode, UnsupportedError
from tosaspv.ops.conditions import require_within, without_repeats

_LEAST_SHIFT, _GREATEST_SHIFT = 2, 62


def is_float(data: Array) -> bool:
    return data.dtype.kind not in "biu"


def is_whole(data: Array) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(np.all(widened(without_repeats(data)) % 1 == 0))


def widened(data: Array) -> Array:
    """int64, or float32, in which one operation on a narrower float rounds as it would there."""
    return data.astype(np.float32 if is_float(data) else np.int64, copy=False)


def checked(result: Array, dtype: DType) -> Array:
    """TOSA leaves an integer overflow undefined, so the reference reports it."""
    if dtype.is_integer:
        require_within(result, *dtype.range, "overflow", f"a result of {dtype}")
    return result


def comparable(data: Array) -> Array:
    """Integers as they are, and floats with every NaN quiet: `fmax` ignores no other kind."""
    return np.asarray(widened(data) * np.float32(1)) if is_float(data) else data


def greater_of(nan_mode: NanMode) -> np.ufunc:
    return np.maximum if nan_mode is NanMode.PROPAGATE else np.fmax


def lesser_of(nan_mode: NanMode) -> np.ufunc:
    return np.minimum if nan_mode is NanMode.PROPAGATE else np.fmin


def to_float32_rounding_to_odd(data: Array) -> Array:
    """Narrow to float32 so that rounding again, to a shorter float, is as good as rounding once."""
    exact = data.astype(np.float64)
    near = exact.astype(np.float32)
    is_even_and_inexact = (near != exact) & (near.view(np.int32) & 1 == 0)
    toward: Any = np.where(exact > near, np.inf, -np.inf).astype(np.float32)
    return np.where(is_even_and_inexact, np.nextafter(near, toward), near)


def multiplier_and_shift(scale: ArrayLike, bits: int = 32) -> tuple[Array, Array]:
    """The `multiplier / 2**shift` nearest to each scale, for a multiplier of i32 or i16.

    The multiplier of i16 is that of i32, rounded. A scale too small for any shift becomes 0.
    """
    scales = np.atleast_1d(np.asarray(scale, np.float64))
    fraction, exponent = np.frexp(scales)
    greatest = 2.0 ** (bits - 1 - _LEAST_SHIFT) * (1 - 2.0**-32)
    if (wrong := scales[~((scales >= 0) & (scales < greatest))]).size:
        raise UnsupportedError(
            f"integers can be scaled by 0 to {greatest:.3g}, and not by {wrong[0]:g}"
        )
    multiplier = np.floor(fraction * 2**31 + 0.5).astype(np.int64)
    carry = multiplier >> 31
    multiplier, shift = multiplier >> carry, 31 - exponent - carry
    multiplier[shift > _GREATEST_SHIFT] = 0
    shift = np.minimum(shift, _GREATEST_SHIFT)
    if bits == 16:
        return np.minimum((multiplier + 2**15) >> 16, 2**15 - 1), shift - 16
    return multiplier, shift


def reciprocal_scale(count: Array) -> tuple[Array, Array]:
    """The multiplier and shift with which an integer average divides by `count`."""
    bits = np.frexp(count - 1)[1].astype(np.int64)
    return ((2**30 + 1) << bits) // count, 30 + bits
