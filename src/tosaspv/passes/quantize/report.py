"""What quantizing did, and how near the result is to the original."""

from typing import NamedTuple

from tosaspv.ir import Graph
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

    @property
    def is_poor(self) -> bool:
        if self.agreement is not None:
            return self.agreement < _POOR_AGREEMENT
        return min(self.snr, self.snr_without_mean) < _POOR_SNR

    def __str__(self) -> str:
        if self.agreement is not None:
            return f"{self.agreement:.1%} of the elements are equal"
        snr = f"{self.snr:.1f} dB"
        if self.snr_without_mean < self.snr - 3:
            snr += f" ({self.snr_without_mean:.1f} without its mean)"
        return f"{snr}, cosine {self.cosine:.4f}, largest error {self.largest_error:.3g}"


class LayerCost(NamedTuple):
    name: str
    kind: str
    """The operator, or "input" or "output"."""
    bits: int
    """Of its activations."""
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

    @property
    def warning(self) -> str:
        """Empty unless the result is poor, or the samples cannot show that it is good."""
        return "; ".join(filter(None, (self._poor_outputs, *self.gaps)))

    @property
    def _poor_outputs(self) -> str:
        poor = [f"{output.name!r} ({output})" for output in self.outputs if output.is_poor]
        if not poor:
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
        self.report = report
