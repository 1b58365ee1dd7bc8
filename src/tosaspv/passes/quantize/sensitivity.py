"""What rounding each layer costs at the outputs.

A trial runs the float graph with some layers' operands rounded, which is far quicker than running
the integer one.
"""

import functools
import itertools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.ir import Array, DType, GraphError, Node, Value
from tosaspv.passes.quantize.encodings import byte_scale
from tosaspv.passes.quantize.measuring import mean_score, score, without_means
from tosaspv.passes.quantize.observing import Change, Runner, Sample, computed, runs_within
from tosaspv.passes.quantize.request import Metric
from tosaspv.passes.quantize.rounding import Plan, Rounding
from tosaspv.passes.quantize.rounding_points import Layer, Precision
from tosaspv.passes.quantize.weight_rounding import row_scales
from tosaspv.support.progress import progress

_WORK_OF_A_TRIAL = 1e10
"""In multiply-adds. A trial takes as many samples as fit, and at least one."""
_WORK_OF_ALL_TRIALS = 64 * _WORK_OF_A_TRIAL
_FEWEST_TRIALS = 12
"""Where not every layer can have a trial, those with most noise in their own results do."""
_TIE_BREAK = 1e-3
"""The weight of plain noise beside a metric's, which may not move at all for one layer."""


def noise_of(score: float) -> float:
    """Of a score in dB, or of a metric. Near a metric's best value this too is linear."""
    return float(10 ** (-np.clip(score, -1000, 1000) / 10))


class _Outcome(NamedTuple):
    """Of one trial on one sample."""

    noises: list[float]
    """At each output."""
    score: float
    """By the metric, if there is one."""


def _output_noise(found: Array, expected: Array) -> float:
    """With or without the means, whichever is worse, or the share of integers that differ."""
    if expected.dtype.kind != "f":
        return float(np.mean(found != expected))
    return max(_noise(found, expected), _noise(*without_means(found, expected)))


def _noise(found: Array, expected: Array) -> float:
    """The power of the error over that of the signal."""
    is_finite = np.isfinite(expected)
    signal = expected[is_finite].astype(np.float64)
    error = found[is_finite] - signal
    noise, power = float(error @ error), float(signal @ signal)
    return noise / power if power and math.isfinite(noise) else float(noise != 0)


def _noise_of_rows(found: Array, expected: Array) -> float:
    """The mean of each row's, so that one huge row does not hide what the others suffer."""
    signal, error = (each.reshape(-1, each.shape[-1]) for each in (expected, found - expected))
    powers, noises = (np.einsum("rc,rc->r", each, each, dtype="f8") for each in (signal, error))
    usual = np.median(powers) or powers.mean() or 1
    return float(np.nan_to_num(np.mean(noises / np.maximum(powers, usual)), nan=1))


class Trials:
    def __init__(
        self, rounding: Rounding, samples: Sequence[Sample], metric: Metric | None
    ) -> None:
        self._rounding, self._metric = rounding, metric
        self._runner = Runner(rounding.graph)
        self._samples = samples[: runs_within(_WORK_OF_A_TRIAL, rounding.graph)]
        self._expected = [
            self._runner.outputs(self._runner.started(sample), {}) for sample in self._samples
        ]
        exact = [self._outcome(outputs, number) for number, outputs in enumerate(self._expected)]
        self.floor = self._noise(exact)
        """The noise of an exact result: 0, unless the metric's best is finite."""

    def noise(self, plan: Plan) -> float:
        """By the metric or at the noisiest output, with the layers of `plan` rounded."""
        started = map(self._runner.started, self._samples)
        return self._noise([self._run(plan, live, 0, n) for n, live in enumerate(started)])

    def _noise(self, outcomes: Sequence[_Outcome]) -> float:
        if self._metric:
            return noise_of(mean_score(each.score for each in outcomes))
        return float(np.mean([each.noises for each in outcomes], axis=0).max())

    def _cost(self, outcomes: Sequence[_Outcome]) -> float:
        plain = float(np.mean([each.noises for each in outcomes]))
        if self._metric:
            return max(self._noise(outcomes) - self.floor, 0) + _TIE_BREAK * plain
        return plain

    def costs(self, plan: Plan) -> dict[Layer, float]:
        """The noise at the outputs that each layer adds by itself, the greatest first."""
        runs = runs_within(_WORK_OF_ALL_TRIALS, self._rounding.graph) // len(self._samples)
        count = max(_FEWEST_TRIALS, runs)
        if len(plan) <= count:
            costs = self._tried(plan)
        else:
            own = self._own_noises(plan)
            suspects = sorted(plan, key=lambda layer: -own.get(layer, math.inf))[:count]
            costs = self._tried({layer: plan[layer] for layer in suspects})
            gains = [cost / own[layer] for layer, cost in costs.items() if own.get(layer)]
            usual = statistics.median(gains or [0])
            costs = {layer: own.get(layer, 0) * usual for layer in plan} | costs
        return dict(sorted(costs.items(), key=lambda item: -item[1]))

    def _tried(self, plan: Plan) -> dict[Layer, float]:
        """Each trial starts from the exact run, at its layer."""
        nodes = self._rounding.graph.nodes
        positions = {node: position for position, node in enumerate(nodes)}
        starting: dict[int, list[Layer]] = {}
        for layer in plan:
            edge = 0 if layer.kind == "input" else len(nodes)
            starting.setdefault(positions[layer.node] if layer.node else edge, []).append(layer)
        outcomes: dict[Layer, list[_Outcome]] = {layer: [] for layer in plan}

        def try_those_at(position: int, live: dict[Value, Array], number: int) -> None:
            for layer in starting.get(position, ()):
                alone = {layer: plan[layer]}
                outcomes[layer].append(self._run(alone, dict(live), position, number))

        last = max(starting, default=0)
        for number, sample in enumerate(self._samples):
            live = self._runner.started(sample)
            try_those_at(0, live, number)
            steps = itertools.islice(self._runner.steps(live, {}), last)
            for node in progress(steps, "weighing layers", last):
                try_those_at(positions[node] + 1, live, number)
        return {layer: self._cost(each) for layer, each in outcomes.items()}

    def _own_noises(self, plan: Plan) -> dict[Layer, float]:
        """In the result of each layer that has a node, from one run."""
        own = {}

        def compared(layer: Layer, node: Node, operands: list[Array]) -> Array:
            exact, found = (
                computed(node, operands),
                self._rounded(layer, plan[layer], node, operands),
            )
            own[layer] = _noise_of_rows(found, exact)
            return exact

        changes = {each.node: functools.partial(compared, each) for each in plan if each.node}
        self._runner.outputs(self._runner.started(self._samples[0]), changes)
        return own

    def _run(self, plan: Plan, live: dict[Value, Array], start: int, number: int) -> _Outcome:
        """On the sample of that number, from the node at `start`."""
        changes: dict[Node, Change] = {}
        encodings = {}
        for layer, precision in plan.items():
            if layer.node:
                changes[layer.node] = functools.partial(self._rounded, layer, precision)
                continue
            (encoding,), (value,) = self._rounding.encodings(layer, precision), layer.activations
            if layer.kind == "input":
                live[value] = encoding.rounded(live[value])
            elif not self._rounding.is_rounded_before(value, layer):
                encodings[layer.name] = encoding
        try:
            outputs = self._runner.outputs(live, changes, start)
        except GraphError:  # Rounding moved an index out of range.
            return _Outcome([1.0] * len(self._expected[number]), 0)
        named = zip(self._runner.graph.outputs, outputs, strict=True)
        return self._outcome(
            [encodings[n].rounded(x) if n in encodings else x for n, x in named], number
        )

    def _outcome(self, found: Sequence[Array], number: int) -> _Outcome:
        expected, sample = self._expected[number], self._samples[number]
        noises = list(map(_output_noise, found, expected))
        if self._metric is None:
            return _Outcome(noises, math.nan)
        return _Outcome(noises, score(self._metric, self._runner.graph, expected, found, sample))

    def _rounded(self, layer: Layer, precision: Precision, node: Node, given: list[Array]) -> Array:
        if node.op is ops.gather:
            rows = computed(node, given)
            scales = row_scales(
                rows, DType.INT16 if Precision.ACTIVATIONS in precision else DType.INT8
            )
            return np.asarray(np.rint(rows / scales) * scales)
        encodings = self._rounding.encodings(layer, precision)
        operands = list(given)
        for position, value in enumerate(layer.activations):
            if not self._rounding.is_rounded_before(value, layer):
                operands[position] = encodings[position].rounded(given[position])
        if layer.filter is None or Precision.WEIGHTS in precision:
            return computed(node, operands)
        (weights,) = self._rounding.weights(layer, precision)
        steps = weights.elements * weights.scale.astype(np.float32)
        operands[1] = steps / layer.filter.along_channels(byte_scale(encodings[0]))
        if node.op is not ops.matmul:
            operands[2] = np.zeros(1, np.float32)
        return computed(node, operands) + weights.bias.astype(np.float32)
