"""Chooses the encoding of a tensor, as the one that adds the least noise.

Each choice is fitted to one half of the samples and tried on the other, so a scale for each
channel, or a clipped range, wins only if it also suits data that it has not seen.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tosaspv.ir import Array, DType
from tosaspv.ops.quantized_types import Encoding
from tosaspv.passes.quantize.calibration import Distribution, Range
from tosaspv.passes.quantize.encodings import reaching, spanning
from tosaspv.passes.quantize.weight_rounding import Filter

_STRENGTHS = (0, 0.25, 0.5, 0.75, 1)
"""A channel's scale goes with this power of its range. The weights take the inverse."""
_CLEARLY_LESS = 0.9
"""A stronger power must leave at most this share of the noise."""
_QUIETEST_CHANNEL = 1 / 64
"""A channel's range counts as at least this share of the loudest: it may only have been idle."""
MARGINS = (1, 1.15, 1.3)
_SHARES = (*MARGINS, 0.9, 0.8, 0.65, 0.5, 0.35, 0.25)
"""How much of the range that was seen an encoding spans."""
_PRECISE_HEADROOM = 2


def least_noisy(
    distribution: Distribution,
    within: Range,
    filters: Sequence[Filter] = (),
    shares: Sequence[float] = _SHARES,
) -> Encoding:
    """Of i8. With `filters`, which are all that read it, each channel may have a scale."""
    halves = [
        rows._replace(data=rows.data.clip(within.low, within.high))
        for rows in distribution.halves()
    ]
    ends = [(rows.data.min(0), rows.data.max(0)) for rows in halves]
    gains = sum(each.gains for each in filters) if filters else 1
    _, variance = distribution.moments()

    def rounding_noise(strength: float, share: float) -> float:
        noise = 0.0
        for fitted, tried in zip(ends, halves[::-1], strict=True):
            error = _encoding(*fitted, strength, share).rounded(tried.data) - tried.data
            noise += float(np.sum(tried.mean(np.square(error, dtype=np.float64)) * gains)) / 2
        return noise

    def noise(strength: float) -> float:
        scale = _encoding(*ends[0], strength, 1).scale
        return rounding_noise(strength, 1) + sum(each.noise(scale, variance) for each in filters)

    strength = _best_strength(noise) if filters and distribution.samples > 1 else 0
    share = min(shares, key=lambda share: rounding_noise(strength, share))
    low, high = np.clip([distribution.low, distribution.high], within.low, within.high)
    return _encoding(low, high, strength, share)


def kindest_to_weights(
    distribution: Distribution, within: Range, filters: Sequence[Filter]
) -> Encoding:
    """An encoding of i16, whose own noise is negligible. `filters` are all that read it, or none.

    A loud channel with a coarser scale gets larger weights, which rounding disturbs less.
    """
    if not filters or distribution.samples < 2:
        return reaching(within.peak * _PRECISE_HEADROOM)
    peaks = np.minimum(np.maximum(-distribution.low, distribution.high), within.peak)
    _, variance = distribution.moments()

    def noise(factors: Array) -> float:
        return sum(each.noise(factors, variance) for each in filters)

    strength = _best_strength(lambda strength: noise(_factors(peaks, strength)))
    factors = _factors(peaks, strength)
    encoding = reaching(float((peaks / factors).max()) * _PRECISE_HEADROOM)
    return replace(encoding, scale=np.asarray(encoding.scale * factors))


def _best_strength(noise: Callable[[float], float]) -> float:
    noises = [noise(each) / _CLEARLY_LESS**rank for rank, each in enumerate(_STRENGTHS)]
    return _STRENGTHS[int(np.argmin(noises))]


def _factors(peaks: Array, strength: float) -> Array:
    """Of the channels' scales."""
    if not (strength and peaks.any()):
        return np.array(1.0)
    return np.asarray((peaks.astype(np.float64) / peaks.max() + _QUIETEST_CHANNEL) ** strength)


def _encoding(low: Array, high: Array, strength: float, share: float) -> Encoding:
    factors = _factors(np.maximum(-low, high), strength)
    ends = float((low / factors).min()), float((high / factors).max())
    encoding = spanning(ends[0] * share, ends[1] * share)
    return replace(encoding, scale=np.asarray(encoding.scale * factors))


def exact_for_whole_numbers(within: Range, is_precise: bool) -> Encoding:
    """The smallest type that holds the range, with a whole number of steps from 0 to 1."""
    low, high = min(within.low, 0), max(within.high, 1)
    if high - low <= 255 and not is_precise:
        steps = 255 // (high - low)
        return Encoding(np.array(1 / steps), int(-low * steps) - 128, dtype=DType.INT8)
    steps = DType.INT16.range[1] // max(-low, high)
    return (
        Encoding(np.array(1 / steps), dtype=DType.INT16)
        if steps
        else Encoding(np.array(1.0), dtype=DType.INT32)
    )
