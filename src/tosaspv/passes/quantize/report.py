"""What quantizing did, and how near the result is to the original."""

import math
from typing import NamedTuple

from tosaspv.ir import Graph
from tosaspv.ir.labels import label_model
from tosaspv.support.wording import counted

_POOR_SNR = 15.0
_POOR_AGREEMENT = 0.9


class OutputError(NamedTuple):
    """Of one output, over all the samples tested. Only finite elements are compared."""

    name: str
    snr: float
    """The signal-to-noise ratio, in dB."""
    cosine: float
    largest_error: float
    snr_without_mean: float
    """With the mean of each long row, or else of the whole, taken from both."""
    agreement: float | None = None
    """The share of equal elements, for an output that was never a float."""
    top1: float | None = None
    """How often the same element is the greatest, for an output that has the shape of logits."""
    saturated: float = 0
    """The share of the samples in which the float result is outside the output's range."""

    @property
    def score(self) -> float:
        """In dB, as a goal is. For integers, the share that differ stands for the noise."""
        if self.agreement is None:
            return min(self.snr, self.snr_without_mean)
        return -10 * math.log10(1 - self.agreement) if self.agreement < 1 else math.inf

    @property
    def is_poor(self) -> bool:
        if self.agreement is not None:
            return self.agreement < _POOR_AGREEMENT
        return self.score < _POOR_SNR

    def __str__(self) -> str:
        if self.agreement is not None:
            return f"{self.agreement:.1%} of the elements are equal"
        snr = f"{self.snr:.1f} dB"
        if self.snr_without_mean < self.snr - 3:
            snr += f" ({self.snr_without_mean:.1f} without its mean)"
        parts = [snr, f"cosine {self.cosine:.4f}", f"largest error {self.largest_error:.3g}"]
        parts += [] if self.top1 is None else [f"top-1 agreement {self.top1:.1%}"]
        parts += [f"saturates in {self.saturated:.0%} of the samples"] if self.saturated else []
        return ", ".join(parts)


class LayerCost(NamedTuple):
    name: str
    kind: str
    """The operator, or "input" or "output"."""
    bits: int
    """Of its widest operand."""
    share: float
    """Of the noise that all layers add at the outputs."""


class Report(NamedTuple):
    outputs: tuple[OutputError, ...]
    calibrated: int
    tested: int
    """With none, the errors are those on the sample that was calibrated on."""
    layers: tuple[LayerCost, ...] = ()
    """The costliest first."""
    notes: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()
    """What the samples did not show, and so the errors here do not include."""
    goal: float | None = None
    score: float = math.inf
    """What the goal is set against: the mean of the metric, or else the worst output's dB."""
    has_metric: bool = False
    cost: float | None = None
    """The 8-bit multiply-adds of an integer graph, over the multiply-adds of the float one."""
    limit: str = ""
    """Why no more layers have 16 bits, if the goal is missed."""

    @property
    def meets_goal(self) -> bool:
        return self.goal is None or self.score >= self.goal

    @property
    def warning(self) -> str:
        """Empty unless the result is poor or short of its goal, or the samples cannot tell."""
        return "; ".join(filter(None, (self.missed_goal, self._poor_outputs, *self.gaps)))

    @property
    def missed_goal(self) -> str:
        if self.meets_goal:
            return ""
        found = f"the goal of {self.goal:g}{self._unit} is missed, at {self._score}"
        return f"{found}: {self.limit}" if self.limit else found

    @property
    def _unit(self) -> str:
        return "" if self.has_metric else " dB"

    @property
    def _score(self) -> str:
        return f"{self.score:.6g}" if self.has_metric else f"{self.score:.2f} dB"

    @property
    def _poor_outputs(self) -> str:
        poor = [f"{output.name!r} ({output})" for output in self.outputs if output.is_poor]
        if not poor or self.has_metric:
            return ""
        costly = ", ".join(repr(layer.name) for layer in self._costliest[:3])
        remedy = f", or name the costliest layers with precise= or --precise: {costly}"
        return (
            f"the result is poor for output {', '.join(poor)}; calibrate on samples that are "
            f"more like real inputs{remedy if costly else ''}"
        )

    @property
    def _costliest(self) -> list[LayerCost]:
        return [layer for layer in self.layers[:5] if layer.share >= 0.005]

    def __str__(self) -> str:
        tested = f"{self.tested:,} more" if self.tested else "the same, so this flatters it"
        lines = [f"calibrated on {counted(self.calibrated, 'sample')}, and tested on {tested}"]
        lines += [f"  {output.name}: {output}" for output in self.outputs]
        lines += [f"  the metric: {self._score}"] if self.has_metric else []
        if self.goal is not None:
            verdict = "met" if self.meets_goal else "MISSED"
            lines.append(f"the goal of {self.goal:g}{self._unit} is {verdict}")
        if self.cost is not None:
            lines.append(f"it takes {self.cost:.2f} times the float model's multiply-adds")
        lines += ["the layers that cost most"] if self._costliest else []
        lines += [
            f"  {layer.share:4.0%}  {layer.name} ({layer.kind}, {layer.bits} bits)"
            for layer in self._costliest
        ]
        return "\n".join([*lines, *self.notes, *self.gaps])


class QuantizedGraph(Graph):
    """A graph, with the `report` of its making."""

    def __init__(self, graph: Graph, report: Report) -> None:
        super().__init__(graph.inputs, graph.outputs, graph.name, graph.origin, graph.interface)
        label_model(self.ends)
        self.report = report
