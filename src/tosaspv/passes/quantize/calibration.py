"""What the float tensors of a graph hold, on samples that are seen once and not kept."""

import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.ir import Array, Graph, Value
from tosaspv.ops.reference import data_of
from tosaspv.passes.quantize.observing import Runner, Sample

_ELEMENTS_OF_A_SAMPLE = 2**13
_FEWEST_ROWS = 16
_MOST_DRAWS = 32
"""How many samples' worth of rows a tensor keeps."""
_LARGE_ROW = 4
"""Times the median norm."""


class Range(NamedTuple):
    low: float = math.inf
    high: float = -math.inf
    """These two are of the finite elements."""
    has_minus_infinity: bool = False

    @property
    def peak(self) -> float:
        return max(-self.low, self.high, 0)

    def including(self, data: Array) -> "Range":
        low, high = float(data.min()), float(data.max())
        has_minus_infinity = self.has_minus_infinity or low == -math.inf
        if not (math.isfinite(low) and math.isfinite(high)):
            is_finite = np.isfinite(data)
            low = float(data.min(where=is_finite, initial=math.inf))
            high = float(data.max(where=is_finite, initial=-math.inf))
        return Range(min(self.low, low), max(self.high, high), has_minus_infinity)


class Rows(NamedTuple):
    """Rows along a tensor's last axis, each of which stands for `counts` of its rows."""

    data: Array
    counts: Array

    def mean(self, terms: Array) -> Array:
        """For each channel, of a term for each element."""
        return np.asarray(self.counts @ terms / self.counts.sum())


class Distribution:
    """A bounded number of rows that stand for all of a tensor's.

    Random rows would miss the rare large elements. So each sample also gives two rows that count
    once: the least and the greatest element of each channel.
    """

    def __init__(self, random: np.random.Generator) -> None:
        self.low = self.high = np.zeros(1, np.float32)
        """Of each channel, and reaching zero."""
        self._random = random
        self._draws: list[Rows] = []
        self.samples = 0

    def include(self, data: Array) -> None:
        rows = data.reshape(-1, data.shape[-1] if data.ndim else 1)
        extremes = np.stack([rows.min(0), rows.max(0)])
        if not np.isfinite(extremes).all():
            self.include(np.nan_to_num(data, posinf=0, neginf=0))
            return
        self.low, self.high = np.minimum(self.low, extremes[0]), np.maximum(self.high, extremes[1])
        wanted = max(_FEWEST_ROWS, _ELEMENTS_OF_A_SAMPLE // rows.shape[1])
        if len(rows) <= wanted:
            draw = Rows(rows.copy(), np.ones(len(rows)))
        else:
            drawn = rows[self._random.choice(len(rows), wanted, replace=False)]
            counts = np.r_[1, 1, np.full(wanted, len(rows) / wanted)]
            draw = Rows(np.vstack([extremes, drawn]), counts)
        self.samples += 1
        room = _MOST_DRAWS * max(1, wanted // len(rows))
        if len(self._draws) < room:
            self._draws.append(draw)
        elif (place := self._random.integers(self.samples)) < room:
            self._draws[place] = draw

    def halves(self) -> tuple[Rows, Rows]:
        """From different samples, unless there was only one."""
        return _joined(self._draws[::2]), _joined(self._draws[1::2] or self._draws)

    def moments(self) -> tuple[Array, Array]:
        """The mean and the variance of each channel, in which a huge row counts as a large one.

        Some tokens of a transformer are a hundred times the rest, and must not speak for them.
        """
        data, counts = _joined(self._draws)
        powers = np.square(data, dtype=np.float64).sum(1)
        fence = _LARGE_ROW**2 * np.median(powers[powers > 0]) if powers.any() else 1
        rows = Rows(data, counts * fence / np.maximum(powers, fence))
        mean = rows.mean(data)
        return mean, rows.mean(np.square(data - mean))


def _joined(draws: Iterable[Rows]) -> Rows:
    return Rows(*(np.concatenate(parts) for parts in zip(*draws, strict=True)))


class Calibration:
    """The range of each float tensor, and the distributions of those that will be `rounded`.

    An input of `state` is taken to hold, too, what the output of that name gives.
    """

    def __init__(
        self, graph: Graph, rounded: Collection[Value], state: Mapping[str, Value]
    ) -> None:
        self.ranges: dict[Value, Range] = {}
        random = np.random.default_rng(0)
        self.distributions = {value: Distribution(random) for value in rounded}
        self.whole_inputs = set(graph.inputs)
        """Those that have held only whole numbers, as masks and token numbers do."""
        self._runner = Runner(graph)
        self._fed_from = {value: graph.outputs[name] for name, value in state.items()}
        for value in rounded:
            if value.known is not None:
                self._observe(value, value.known)

    def observe(self, samples: Iterable[Sample]) -> None:
        for sample in samples:
            live = self._runner.started(sample)
            for value, data in live.items():
                self._observe(value, data)
            for node in self._runner.steps(live, {}):
                for value in live.keys() & node.outputs:
                    self._observe(value, live[value])
            for value, output in self._fed_from.items():
                self._observe(value, data_of(output, live))

    def _observe(self, value: Value, data: Array) -> None:
        node = value.producer
        if node and node.op in (ops.reshape, ops.transpose) and node.inputs[0] in self.ranges:
            self.ranges[value] = self.ranges[node.inputs[0]]
        elif value.dtype.is_float:
            self.ranges[value] = self.ranges.get(value, Range()).including(data)
            if value in self.whole_inputs and np.any(data != np.rint(data)):
                self.whole_inputs.discard(value)
        if value in self.distributions:
            self.distributions[value].include(data)
