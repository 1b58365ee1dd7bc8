"""Builds the integer graph, node by node."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tosaspv import ops
from tosaspv.decompose.math.casts import flip_top_bit
from tosaspv.decompose.quantized.scaling import limited
from tosaspv.ir import (
    DType,
    Graph,
    Input,
    InterfaceTensor,
    Location,
    Node,
    Quantization,
    TensorType,
    Value,
)
from tosaspv.ops.declaration import located_at, operator_of
from tosaspv.ops.quantized_types import Encoding
from tosaspv.ops.reference import constant_data
from tosaspv.passes.quantize.integer import integer_layers, movement
from tosaspv.passes.quantize.integer.fixed import Fixed, Real, encoded
from tosaspv.passes.quantize.integer.operator_forms import FORMS, from_integers, masked_at_zero
from tosaspv.passes.quantize.preparing import refusal
from tosaspv.passes.quantize.rounding import Plan, Rounding
from tosaspv.passes.quantize.rounding_points import Layer, Precision, layer_results


def integer_graph(rounding: Rounding, plan: Plan, has_i16: bool) -> Graph:
    """`has_i16` says whether the target multiplies i16."""
    return _Converter(rounding, plan, has_i16).converted()


class _Converter:
    def __init__(self, rounding: Rounding, plan: Plan, has_i16: bool) -> None:
        self._rounding, self._plan, self._has_i16 = rounding, plan, has_i16
        self._graph = rounding.graph
        self._layers = {layer.node: layer for layer in plan if layer.node}
        self._encodings = {layer: rounding.encodings(layer, plan[layer]) for layer in plan}
        self._edges = {
            (layer.kind, layer.name): self._encodings[layer][0] for layer in plan if not layer.node
        }
        self._fixed: dict[Value, Fixed] = {}
        self._integers: dict[Value, Value] = {}
        self._from_floats: set[Value] = set()

    def converted(self) -> Graph:
        graph = self._graph
        inputs = [self._input(value) for value in graph.inputs]
        early = self._early_encodings()
        names = {node: name for name, node in layer_results(graph).items()}
        for node in graph.nodes:
            with located_at(node.location._replace(layer=names.get(node, node.location.layer))):
                result = self._result(node, early.get(node))
            if isinstance(result, Fixed):
                self._fixed[node.output] = replace(result, peak=self._rounding.peaks[node.output])
            else:
                self._integers[node.output] = result
                if any(each.dtype.is_float or each in self._from_floats for each in node.inputs):
                    self._from_floats.add(node.output)
        outputs = {name: self._output(name, value) for name, value in graph.outputs.items()}
        interface = graph.interface._replace(
            inputs=tuple(self._record("input", record) for record in graph.interface.inputs),
            outputs=tuple(self._record("output", record) for record in graph.interface.outputs),
        )
        origin = replace(graph.origin, scales=self._named_scales(names))
        return Graph(inputs, outputs, graph.name, origin, interface)

    def _named_scales(self, names: Mapping[Node, str]) -> dict[str, Quantization]:
        """Name the result of each layer after it. Folding keeps a name with its tensor."""
        scales = {}
        for node, name in names.items():
            if (x := self._fixed.get(node.output)) and x.value.producer and not x.value.name:
                x.value.name = name
                scales[name] = Quantization(x.scale, x.zero_point)
        return scales

    def _input(self, value: Value) -> Value:
        if (encoding := self._edges.get(("input", value.name))) is None:
            return value
        integers = Input(TensorType(encoding.dtype, value.shape), value.name)
        signed = self._flipped(value.name, integers)
        self._fixed[value] = from_integers(signed, encoding, self._rounding.peaks[value])
        return integers

    def _output(self, name: str, value: Value) -> Value:
        if (encoding := self._edges.get(("output", name))) is None:
            return self._integer(value)
        with located_at(value.producer.location if value.producer else Location()):
            return self._flipped(name, encoded(self._real(value), encoding).value)

    def _offset(self, name: str) -> int:
        choice = self._rounding.interface.get(name)
        return choice.offset if choice else 0

    def _flipped(self, name: str, value: Value) -> Value:
        """Between an unsigned input or output and the signed tensor in the same order."""
        with located_at(Location(layer=name)):
            return flip_top_bit(value) if self._offset(name) else value

    def _record(self, kind: str, record: InterfaceTensor) -> InterfaceTensor:
        if (encoding := self._edges.get((kind, record.name))) is None:
            return record
        offset = self._offset(record.name)
        quantization = Quantization(float(encoding.scale), encoding.zero_point + offset)
        unsigned = np.dtype(f"u{encoding.dtype.numpy.itemsize}") if offset else None
        if (state := record.state) and state.first is not None:
            state = replace(state, first=encoding.encoded(state.first.astype(np.float32)) ^ -offset)
        return record._replace(caller_dtype=unsigned, quantization=quantization, state=state)

    def _early_encodings(self) -> dict[Node, Encoding]:
        """The nodes that can work in the encoding that all their users want.

        So a ReLU, a view or a CONCAT between two layers takes 8 bits and not 32.
        """
        wanted: dict[Value, set[Encoding | None]] = defaultdict(set)
        for name, value in self._graph.outputs.items():
            wanted[value].add(self._edges.get(("output", name)))
        early = {}
        for node in reversed(self._graph.nodes):
            encoding, *others = wanted[node.output]
            if encoding and not others and movement.works_in(node, encoding):
                early[node] = encoding
            encodings = self._encodings[self._layers[node]] if node in self._layers else []
            for position, value in enumerate(node.inputs):
                wanted[value].add(
                    encodings[position] if position < len(encodings) else early.get(node)
                )
        return early

    def _real(self, value: Value) -> Real:
        if value in self._fixed:
            return self._fixed[value]
        return constant_data(value)

    def _integer(self, value: Value) -> Value:
        return self._integers.get(value, value)

    def _indices(self, node: Node) -> Value:
        """Those that come from floats saturate, since rounding may have moved them out of range."""
        rows, indices = node.inputs[0].shape[1], self._integer(node.inputs[1])
        return limited(indices, 0, rows - 1) if node.inputs[1] in self._from_floats else indices

    def _operands(self, node: Node) -> list[Any]:
        given = [(self._real if v.dtype.is_float else self._integer)(v) for v in node.inputs]
        if node.op in (ops.gather, ops.scatter):
            given[1] = self._indices(node)
        return given

    def _result(self, node: Node, encoding: Encoding | None) -> Fixed | Value:
        if not any(value.dtype.is_float for value in (*node.inputs, node.output)):
            return node.with_inputs(self._operands(node)).output
        peak = self._rounding.peaks.get(node.output, 0)
        if node in self._layers:
            return self._layer(self._layers[node], node, peak)
        given = self._operands(node)
        if encoding:
            return movement.in_encoding(node, given, encoding, peak)
        if movement.is_view(node):
            return movement.viewed(node, self._real(node.inputs[0]))
        if node.op not in FORMS:
            raise refusal(node, "this operator has no integer form", "convert to f16 instead")
        arguments = operator_of(node).bind(given, node.attributes)
        result = FORMS[node.op](arguments | {"node": node, "peak": peak})
        if node in self._rounding.infinite and isinstance(result, Fixed):
            return masked_at_zero(node, self._real(node.inputs[0]), result)
        return result

    def _layer(self, layer: Layer, node: Node, peak: float) -> Fixed:
        precision = self._plan[layer]
        if node.op is ops.gather:
            table, indices = node.inputs[0], self._indices(node)
            dtype = DType.INT16 if Precision.ACTIVATIONS in precision else DType.INT8
            return integer_layers.embedded(np.asarray(constant_data(table)), indices, dtype, peak)
        x, *others = map(encoded, map(self._real, layer.activations), self._encodings[layer])
        if layer.filter:
            weights = self._rounding.weights(layer, precision)
            return integer_layers.filtered(node, x, layer.filter, weights, self._has_i16, peak)
        if others:
            return integer_layers.multiplied(node, x, others[0], self._has_i16, peak)
        return (
            integer_layers.resized(node, x, peak)
            if node.op is ops.resize
            else integer_layers.max_pooled(node, x)
        )
