"""What the samples did not show: inputs that never varied, and masks that were never set.

Held-back samples share these gaps, so the error measured on them would hide the harm.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from tosaspv.ir import Array, Graph, GraphError, InputError, Value
from tosaspv.passes.quantize import masks
from tosaspv.passes.quantize.calibration import Range
from tosaspv.passes.quantize.observing import Runner, Sample


class Coverage:
    """Passes the samples on, and then one more in which the masks that they never set are set."""

    def __init__(self, graph: Graph, samples: Iterable[Sample]) -> None:
        self._graph, self._samples = graph, samples
        self.gaps: list[str] = []
        """A sentence for each."""
        self.unset_masks: list[str] = []
        self.masked: Sample | None = None
        """The first sample, with the second half of each of those masks set."""

    def __iter__(self) -> Iterator[Sample]:
        inputs = self._graph.inputs
        ranges = dict.fromkeys(inputs, Range())
        first: Sample = ()
        has_varied = False
        for sample in self._samples:
            first = first or sample
            has_varied = has_varied or not all(map(np.array_equal, first, sample))
            for value, data in zip(inputs, sample, strict=True):
                ranges[value] = ranges[value].including(data)
            yield sample
        constants = {
            value: seen.high
            for value, seen in ranges.items()
            if seen.low == seen.high and not seen.has_minus_infinity
        }
        if inputs and len(constants) == len(inputs):
            found = ", and ".join(_only(*each) for each in constants.items())
            problem = f"the samples give no range to calibrate on: {found}"
            raise InputError(problem, remedy="use real inputs, such as the model will be given")
        if inputs and not has_varied:
            self.gaps.append("there is only one distinct sample, so nothing new was tested")
        yield from self._with_masks_set(first, constants)

    def _with_masks_set(self, first: Sample, constants: dict[Value, float]) -> Iterator[Sample]:
        exponents, sources = masks.exponents(self._graph), masks.sources(self._graph)
        arrays = dict(zip(self._graph.inputs, first, strict=True))
        unset = []
        for value, number in constants.items():
            if number == 0 and value in exponents:
                continue  # It is added to scores, and `masks` keeps room for whatever it holds.
            if value.type.size > 1 and (number == 1 or (number == 0 and value in sources)):
                arrays[value] = _half_flipped(arrays[value])
                unset.append(value.name)
            elif value.dtype.is_float:
                self.gaps.append(f"{_only(value, number)}, so its other values may saturate")
        if not unset:
            return
        try:
            Runner(self._graph).outputs(dict(arrays), {})
        except GraphError:  # Those were indices, and no masks.
            return
        self.unset_masks, self.masked = unset, [*arrays.values()]
        yield self.masked


def _only(value: Value, number: float) -> str:
    return f"input {value.name!r} is {number + 0:g} throughout every sample"


def _half_flipped(mask: Array) -> Array:
    """Ones become zeros, or zeros ones, at the end of its last axis that has a length."""
    flipped = mask.copy()
    rows = flipped.squeeze()
    rows[..., (rows.shape[-1] + 1) // 2 :] = not mask.flat[0]
    return flipped
