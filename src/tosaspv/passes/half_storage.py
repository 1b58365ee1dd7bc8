"""`precision="f16"`: the weights and the operands of layers in f16, with no samples to go by.

Nothing is known of the ranges of activations, so all arithmetic stays f32: sums, norms, softmax
and masks. Its casts cost no kernel, since they join the kernels on either side.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from tosaspv import ops
from tosaspv.ir import Array, Constant, DType, Graph, InputError, Node, TensorType, Value
from tosaspv.ir.mapping import map_nodes
from tosaspv.ir.resizable import ResizableGraph, resizable_like
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.declaration import located_at, operator_of
from tosaspv.ops.traits import Trait
from tosaspv.passes.quantize.retyping import retyped

_SPELLINGS = ("f16", "fp16", "float16", "half")
_GREATEST = float(np.finfo(np.float16).max)
_LEAST_PEAK = 2.0**-10
"""Most of a smaller weight's elements would be subnormal, which a device may flush to zero."""
_GLANCE = 256
"""The elements that usually show a weight to be large enough."""
_LEAST_TABLE = 2**14
"""The elements of a table that is worth halving. Smaller ones often hold positions."""
_MAGNIFYING = (ops.floor, ops.ceil, ops.sin, ops.cos)
"""With a cast to integers, what makes a large change of a small one."""
_KEEPING_RANGE = (ops.clamp, ops.max_pool2d, ops.avg_pool2d, ops.resize)


def is_half(precision: object) -> bool:
    """Whether a caller's `precision` asks for f16. None is the model's own."""
    if precision is not None and str(precision).strip().lower() not in _SPELLINGS:
        problem = f"{precision!r} is not a precision"
        raise InputError(problem, remedy="use f16, or leave it out for the model's own types")
    return precision is not None


class HalfStorage:
    """Converts the variants of one model. A weight that they share is converted once."""

    def __init__(self) -> None:
        self._halves: dict[Hashable, tuple[Array, Array | None]] = {}
        """By where the elements lie. Each holds its source, so that no other can lie there."""

    def __call__(self, graph: Graph) -> Graph:
        """For a folded graph. The interface keeps its types."""
        places = {value: _place(value.known) for value in graph.constants if _is_f32_data(value)}
        earlier, self._halves = self._halves, {}
        weights: dict[Value, Value] = {}
        for value, place in places.items():
            assert value.known is not None
            found = self._halves.get(place) or earlier.get(place)
            _, half = self._halves[place] = found or (value.known, _halved(value.known))
            if half is not None:
                weights[value] = Constant(TensorType(DType.FP16, value.shape), half, value.name)
        if not isinstance(graph, ResizableGraph):
            self._halves.clear()
        return resizable_like(graph, _Conversion(graph, weights).result(), self)


def _is_f32_data(value: Value) -> bool:
    return value.dtype is DType.FP32 and value.known is not None


def _place(data: Array | None) -> Hashable:
    assert data is not None
    return data.ctypes.data, data.shape, data.strides


def _halved(data: Array) -> Array | None:
    """None if an element would overflow."""
    distinct = without_repeats(data)
    if _peak(distinct) > _GREATEST:
        return None
    return np.broadcast_to(distinct.astype(np.float16), data.shape)


def _peak(data: Array) -> float:
    """The largest finite magnitude."""
    peak = max(float(data.max()), -float(data.min()))
    return peak if np.isfinite(peak) else float(np.abs(data[np.isfinite(data)]).max(initial=0))


class _Conversion:
    def __init__(self, graph: Graph, weights: dict[Value, Value]) -> None:
        self._graph = graph
        self._halves = weights
        """The f16 form of each value that has one so far."""
        self._varying = {*graph.inputs}
        self._given = {*graph.inputs}
        """What is copied from an input or written into one, as a cache is."""
        self._stored = {value: value for value in weights}
        """The constant that each of these values is a view of."""
        for node in graph.nodes:
            if self._varying.intersection(node.inputs):
                self._varying.update(node.outputs)
                if node.op is not ops.gather and _moves(node) and self._given & {*node.inputs}:
                    self._given.add(node.output)
            elif node.op in (ops.reshape, ops.transpose) and node.inputs[0] in self._stored:
                self._stored[node.output] = self._stored[node.inputs[0]]
        self._delicate = _delicate(graph)
        self._layers = {node for node in graph.nodes if self._is_layer(node)}
        self._rounded = self._find_rounded()
        self._unrounded: dict[Value, Value] = {}

    def result(self) -> Graph:
        made = map_nodes(self._graph.nodes, self._converted)
        outputs = ((y, made.get(y, y)) for y in self._graph.outputs.values())
        return self._graph.with_outputs(
            self._as(self._unrounded.get(new, new), old.dtype) for old, new in outputs
        )

    def _is_layer(self, node: Node) -> bool:
        output = node.output
        if output.dtype is not DType.FP32 or output in self._delicate:
            return False
        if output not in self._varying or not (node.op is ops.gather or _multiplies(node)):
            return False
        if node.op is ops.gather:
            return node.inputs[0].type.size >= _LEAST_TABLE and self._is_weight(node.inputs[0])
        factors, others = node.inputs[:2], node.inputs[2:]
        fixed = [value for value in factors if value not in self._varying]
        if factors[0].dtype is not DType.FP32 or not self._all_fit(others):
            return False
        # Halving a cache would copy all of it in each run.
        return all(map(self._is_weight, fixed)) if fixed else not self._given & {*factors}

    def _is_weight(self, value: Value) -> bool:
        """One that the graph computes, as from 4 bits, is smaller as it is."""
        if value not in self._stored:
            return False
        data = self._stored[value].known
        assert data is not None
        parts = data.flat[:_GLANCE], without_repeats(data)
        return any(_peak(part) >= _LEAST_PEAK for part in parts)

    def _all_fit(self, operands: Sequence[Value]) -> bool:
        floats = (value for value in operands if value.dtype.is_float)
        return all(value in self._varying or value in self._stored for value in floats)

    def _find_rounded(self) -> set[Value]:
        """What a layer reads is rounded where it is made, so that it is stored only in f16."""
        wanted: set[Value] = set()
        read_whole: set[Value] = set()
        needed_in_f32 = {*self._graph.outputs.values()}
        rounded: set[Value] = set()
        for node in reversed(self._graph.nodes):
            output = node.output
            is_for_layers = output in read_whole and output in self._varying
            is_for_layers |= output in wanted and output not in needed_in_f32
            if is_for_layers and output.dtype is DType.FP32 and output not in self._delicate:
                rounded.add(output)
            is_copy = output in rounded and _moves(node) and self._all_fit(node.inputs)
            if node in self._layers or is_copy:
                wanted.update(node.inputs)
                is_part = is_copy and node.op in (ops.slice, ops.gather)
                read_whole.update(() if is_part else node.inputs)
            else:
                needed_in_f32.update(node.inputs)
        return rounded

    def _converted(self, node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        with located_at(node.location):
            if node in self._layers or self._stays_half(node, operands):
                halves = [self._as(value, DType.FP16) for value in operands]
                results = retyped(node, halves, DType.FP16)
            else:
                pairs = zip(operands, node.inputs, strict=True)
                results = node.with_inputs([self._as(new, old.dtype) for new, old in pairs]).outputs
            if node.output not in self._rounded or len(results) > 1:
                return results
            half = self._as(results[0], DType.FP16)
        self._unrounded[half] = results[0]
        return [half]

    def _stays_half(self, node: Node, operands: Sequence[Value]) -> bool:
        """Whether the node loses nothing in f16, as it only moves or chooses what is f16 now."""
        output = node.output
        if output.dtype is not DType.FP32 or not self._all_fit(node.inputs):
            return False
        if output in self._stored:
            return output in self._rounded
        if output in self._delicate or not (_moves(node) or node.op in _KEEPING_RANGE):
            return False
        pairs = [*zip(operands, node.inputs, strict=True)]
        if output in self._rounded or not _moves(node):  # Its constants may be rounded too.
            pairs = [(new, old) for new, old in pairs if old in self._varying]
        return {new.dtype for new, old in pairs if old.dtype.is_float} == {DType.FP16}

    def _as(self, value: Value, dtype: DType) -> Value:
        if value.dtype is dtype or not value.dtype.is_float:
            return value
        if dtype is DType.FP16 and value in self._halves:
            return self._halves[value]
        result: Value = ops.cast(value, dtype)
        if dtype is DType.FP16:  # Each user widens for itself, so that no f32 copy is stored.
            self._halves[value] = result
        return result


def _moves(node: Node) -> bool:
    return operator_of(node).has(Trait.MOVES_DATA)


def _multiplies(node: Node) -> bool:
    return node.op is ops.matmul or operator_of(node).has(Trait.CONVOLVES)


def _delicate(graph: Graph) -> set[Value]:
    """What becomes an index or an angle, with no product on the way, such as a position."""
    found: set[Value] = set()
    for node in reversed(graph.nodes):
        is_counted = node.op is ops.cast and node.output.dtype.is_integer
        is_passed_on = node.output in found and not _multiplies(node)
        if is_counted or is_passed_on or node.op in _MAGNIFYING:
            found.update(value for value in node.inputs if value.dtype.is_float)
    return found
