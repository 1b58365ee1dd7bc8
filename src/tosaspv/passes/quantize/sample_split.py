"""Sorts a stream of samples into those to calibrate on and those to test on."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from tosaspv.ir import Array, Graph, InputError
from tosaspv.passes.quantize.observing import Sample, runs_within

_ONE_TESTED_IN = 8
_MOST_TESTED = 16
_WORK_OF_TESTS = 4e10
"""In multiply-adds of the float graph. The exact integer references take ten times as long."""
_MOST_KEPT = 8
_LOOKAHEAD = 32
"""A sample is compared with this many before it, or after it at the start."""
_OUTLYING = 4
"""How many times the upper quartile of the samples' peaks an outlier is."""
_FEWEST_TO_JUDGE = 4


class Samples:
    """Iterating gives the samples to calibrate on, once. That fills the other fields.

    Without any that are `tested` from the start, a few of those given are held back for it.
    """

    def __init__(
        self, graph: Graph, given: Iterable[Sample], tested: Iterable[Sample], clips: bool
    ) -> None:
        self._given, self._clips = iter(given), clips
        self._most_tested = min(_MOST_TESTED, runs_within(_WORK_OF_TESTS, graph))
        self.calibrated = 0
        self.outliers = 0
        """How many of those were clipped."""
        self.kept: list[Sample] = []
        """The first few of them, for trials."""
        self.tested: list[Sample] = list(tested)

    def __iter__(self) -> Iterator[Sample]:
        first = list(itertools.islice(self._given, _LOOKAHEAD))
        if not first:
            raise InputError("there are no samples to calibrate on")
        peaks = deque(map(_peaks, first), _LOOKAHEAD)
        # Fewer samples than make up one turn still give their last.
        turn = min(_ONE_TESTED_IN, len(first)) if len(first) > 1 and not self.tested else math.inf
        for count, sample in enumerate(itertools.chain(first, self._given), 1):
            if count > _LOOKAHEAD:
                peaks.append(_peaks(sample))
            if count % turn == 0 and len(self.tested) < self._most_tested:
                self.tested.append(sample)
                continue
            usual = zip(*peaks, strict=True)
            clipped = list(map(_without_outliers, sample, usual)) if self._clips else sample
            self.outliers += any(new is not old for new, old in zip(clipped, sample, strict=True))
            self.calibrated += 1
            if len(self.kept) < _MOST_KEPT:
                self.kept.append(clipped)
            yield clipped


def _peak(data: Array) -> float:
    if data.dtype.kind != "f":
        return 0
    return float(np.abs(data).max(where=np.isfinite(data), initial=0))


def _peaks(sample: Sample) -> list[float]:
    return list(map(_peak, sample))


def _without_outliers(data: Array, peaks: Iterable[float]) -> Array:
    """Clipped to the usual range, if it is far outside it.

    The integer graph saturates such an input, so the tensors inside it should not see it either.
    """
    known = np.array([peak for peak in peaks if peak])
    if len(known) < _FEWEST_TO_JUDGE:
        return data
    fence = _OUTLYING * np.quantile(known, 0.75, method="lower")
    if _peak(data) <= fence:
        return data
    usual = known[known <= fence].max()
    return np.asarray(np.clip(data, -usual, usual), data.dtype)
