"""How each layer's activations and weights are rounded, at each precision."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from tosaspv import ops
from tosaspv.ir import DType, Graph, Input, Node, Value
from tosaspv.ops.declaration import multiply_adds
from tosaspv.ops.quantized_types import Encoding
from tosaspv.passes.quantize import masks
from tosaspv.passes.quantize.calibration import Calibration, Range
from tosaspv.passes.quantize.encodings import byte_scale, reaching, spanning
from tosaspv.passes.quantize.least_noise import (
    MARGINS,
    exact_for_whole_numbers,
    kindest_to_weights,
    least_noisy,
)
from tosaspv.passes.quantize.observing import Sample
from tosaspv.passes.quantize.request import Chosen
from tosaspv.passes.quantize.rounding_points import Layer, Precision, layers_of, picks_elements
from tosaspv.passes.quantize.weight_rounding import Weights

Plan: TypeAlias = Mapping[Layer, Precision]

_LIKELY_PROBABILITY = 0.1
"""An output from 0 to between this and 1 gets all of 0 to 1: a surer answer may yet come."""
_GREATEST_WHOLE = 2**24
_SLIGHT_EXCESS = 0.1


class Rounding:
    """Of a prepared graph. `calibrate` comes before all else.

    `state` names the input that an output is fed back as. The two get one encoding.
    `interface` fixes the types of inputs and outputs, whatever their layers' precision.
    """

    def __init__(
        self, graph: Graph, state: Mapping[str, str], interface: Mapping[str, Chosen]
    ) -> None:
        self.graph, self.interface = graph, interface
        self.layers = layers_of(graph)
        self._multiply_adds = {it: multiply_adds(it.node) for it in self.layers if it.node}
        self.peaks: dict[Value, float] = {}
        self.infinite: set[Node] = set()
        self._ranges: dict[Value, Range] = {}
        inputs = {value.name: value for value in graph.inputs}
        self._state = {output: inputs[name] for output, name in state.items()}
        self._rounded_before = _encoding_sources(graph, {})
        fed_back = {graph.outputs[output]: value for output, value in self._state.items()}
        self._sources = _encoding_sources(graph, fed_back)
        self._readers: dict[Value, list[Layer]] = defaultdict(list)
        for layer in self.layers:
            for value in layer.activations:
                self._readers[self._source(value, layer)].append(layer)
        filtered = [layer.activations[0] for layer in self.layers if layer.filter]
        rounded = [*dict.fromkeys([*self._readers, *filtered])]
        self._calibration = Calibration(graph, rounded, self._state)
        self._encodings: dict[tuple[Value, bool], Encoding] = {}
        self._weights: dict[tuple[Layer, Precision], list[Weights]] = {}

    def calibrate(self, samples: Iterable[Sample]) -> None:
        self._calibration.observe(samples)
        self._ranges = masks.without_masks(self.graph, self._calibration.ranges)
        self.infinite = masks.infinite(self.graph, self._calibration.ranges)
        self.peaks = masks.peaks(self.graph, self._ranges, self.infinite)

    def idle_layers(self) -> list[Layer]:
        """Those with a computed operand that was zero in every sample, and so has no range."""
        ranges = self._calibration.ranges
        return [
            layer
            for layer in self.layers
            if any(value.producer and not ranges[value].peak for value in layer.activations)
        ]

    def misfits(self) -> Iterator[str]:
        """A sentence for each input whose samples reach well outside the range chosen for it."""
        for value in self.graph.inputs:
            if (choice := self.interface.get(value.name)) and (encoding := choice.encoding):
                seen, (low, high) = self._ranges[value], np.multiply(encoding.steps, encoding.scale)
                if max(low - seen.low, seen.high - high) > _SLIGHT_EXCESS * (high - low):
                    yield (
                        f"the samples of {value.name!r} are from {seen.low:.3g} to "
                        f"{seen.high:.3g}, and its interface holds {low:.3g} to {high:.3g}"
                    )

    def _source(self, value: Value, layer: Layer) -> Value:
        """The tensor whose encoding `value` has as an operand of `layer`."""
        if layer.kind == "output" and layer.name in self._state:
            return self._state[layer.name]
        if layer.node and picks_elements(layer.node):
            value = layer.node.output
        return self._sources.get(value, value)

    def is_rounded_before(self, value: Value, layer: Layer) -> bool:
        """Whether an input or a pooling has already rounded this activation of `layer`."""
        is_fixed_here = layer.kind == "input" or (not layer.node and layer.name in self.interface)
        return not is_fixed_here and value in self._rounded_before

    def _choice(self, value: Value, layer: Layer) -> Chosen | None:
        """The part of the interface that fixes the type of this activation of `layer`."""
        if not layer.node and layer.name in self.interface:
            return self.interface[layer.name]
        source = self._source(value, layer)
        return self.interface.get(source.name) if isinstance(source, Input) else None

    def widths(self, layer: Layer, precision: Precision) -> list[int]:
        """The bytes of each activation's elements, and then of the weights' or the table's."""
        usual = 2 if Precision.ACTIVATIONS in precision else 1
        choices = [self._choice(value, layer) for value in layer.activations]
        widths = [each.dtype.bits // 8 if each else usual for each in choices] or [usual]
        return [*widths, 2 if Precision.WEIGHTS in precision else 1] if layer.filter else widths

    def cost(self, plan: Plan) -> float:
        """Its 8-bit multiply-adds, over the float graph's. Each pair of bytes is one."""
        total = sum(self._multiply_adds.values())
        parts = (n * math.prod(self.widths(it, plan[it])) for it, n in self._multiply_adds.items())
        return sum(parts) / total if total else 1

    def raised(self, plan: Plan, layers: Iterable[Layer], precision: Precision) -> Plan:
        """`plan` with these layers at least so precise.

        An input or a pooling shares its encoding with those that read it, so they all gain bits.
        """
        result = dict(plan)
        for layer in layers:
            result[layer] |= precision
            if Precision.ACTIVATIONS not in precision:
                continue
            free = [value for value in layer.activations if not self._choice(value, layer)]
            sources = {self._source(value, layer) for value in free}
            for source in sources & self._sources.keys():
                for other in self._readers[source]:
                    result[other] |= Precision.ACTIVATIONS
        return result

    def encodings(self, layer: Layer, precision: Precision) -> list[Encoding]:
        encodings = []
        for value, width in zip(layer.activations, self.widths(layer, precision), strict=False):
            choice, key = self._choice(value, layer), (self._source(value, layer), width > 1)
            encoding = (choice and choice.encoding) or self._encodings.get(key)
            encodings.append(encoding or self._encodings.setdefault(key, self._calibrated(*key)))
        return encodings

    def _calibrated(self, value: Value, is_precise: bool) -> Encoding:
        within, readers = self._ranges[value], self._readers[value]
        if value in self._calibration.whole_inputs:
            # A product or a pooling takes no more bits than its layer has.
            exact = exact_for_whole_numbers(within, is_precise)
            if exact.dtype is (DType.INT16 if is_precise else DType.INT8):
                return exact
            is_free = not any(layer.node or layer.name in self.interface for layer in readers)
            if within.peak <= _GREATEST_WHOLE and is_free:
                return exact
        is_output = any(layer.kind == "output" for layer in readers)
        if is_output and within.low >= 0 and _LIKELY_PROBABILITY < within.high <= 1:
            return reaching(1) if is_precise else spanning(0, 1)
        distribution = self._calibration.distributions[value]
        filters = [layer.filter for layer in readers if layer.filter]
        filters = filters if len(filters) == len(readers) else []
        if is_precise:
            return kindest_to_weights(distribution, within, filters)
        if within.low < distribution.low.min():  # A mask that was infinite.
            return spanning(within.low, within.high)
        if is_output:
            return least_noisy(distribution, within, shares=MARGINS)
        return _under_its_clamp(least_noisy(distribution, within, filters), value)

    def weights(self, layer: Layer, precision: Precision) -> list[Weights]:
        """One set, or two whose products add up. Their scales are for the operand's high byte."""
        if (layer, precision) not in self._weights:
            assert layer.filter is not None
            (encoding,), (value,) = self.encodings(layer, precision), layer.activations
            scale = byte_scale(encoding)
            if Precision.WEIGHTS in precision:
                first = layer.filter.rounded(scale, np.zeros(1))
                found = [first, layer.filter.remainder(first, scale)]
            else:
                mean, _ = self._calibration.distributions[value].moments()
                found = [layer.filter.rounded(scale, mean)]
            self._weights[layer, precision] = found
        return self._weights[layer, precision]


def _encoding_sources(graph: Graph, fed_back: Mapping[Value, Value]) -> dict[Value, Value]:
    """For each tensor that is already rounded, the input or pooling whose encoding it has.

    Rounding it again to another encoding would only add noise.
    """
    sources = {**fed_back, **{value: value for value in graph.inputs}}
    for node in filter(picks_elements, graph.nodes):
        if node.inputs[0] in sources:
            sources[node.output] = sources[node.inputs[0]]
        elif node.op in (ops.max_pool2d, ops.resize):
            sources.setdefault(node.output, node.output)
    return sources


def _under_its_clamp(encoding: Encoding, value: Value) -> Encoding:
    """With no channel reaching past the end of a ReLU6, saturation does that CLAMP's work."""
    node = value.producer
    if node is None or node.op is not ops.clamp or node.attributes["min_val"] != 0:
        return encoding
    coarsest = node.attributes["max_val"] / encoding.steps[1]
    scale = np.asarray(np.minimum(encoding.scale, coarsest))
    return replace(encoding, scale=scale) if coarsest else encoding
