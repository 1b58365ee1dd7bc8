"""Seeded random inputs that keep to TOSA's rules for indices, shifts and divisors."""

from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout.indexing import counted_from_start_by
from tosaspv.ir import UNKNOWN, Array, DType, Graph, InputError, Node, Value
from tosaspv.ops import wide
from tosaspv.ops.declaration import arguments_of, operator_of
from tosaspv.ops.traits import Trait
from tosaspv.ops.wide.tensor_ops import slice_by, spans_of
from tosaspv.support.limits import MAX_TENSOR_BYTES


class _Range(NamedTuple):
    least: int
    greatest: int
    is_distinct: bool = False
    """No two elements in a row may be equal."""

    def within(self, other: "_Range") -> "_Range":
        least = max(self.least, other.least)
        greatest = max(least, min(self.greatest, other.greatest))
        return _Range(least, greatest, self.is_distinct or other.is_distinct)


_ORDINARY = _Range(-128, 127)
"""Wider integers keep to this too, since TOSA makes it an error for their sums to overflow."""


def legal_inputs(graph: Graph, seed: int = 0) -> list[Array]:
    """An array for each input. Floats are normally distributed, and integers uniformly."""
    ranges = _legal_ranges(graph)
    arrays = []
    for position, value in enumerate(graph.inputs):
        if value.type.nbytes > MAX_TENSOR_BYTES:
            raise InputError(
                f"input {value.name!r} is {value.type}, "
                f"which takes more than the limit of {MAX_TENSOR_BYTES} bytes"
            )
        data = _draw(value, ranges.get(value), np.random.default_rng([seed, position]))
        arrays.append(np.asarray(data).astype(value.dtype.numpy, copy=False))
    return arrays


def _draw(value: Value, legal: _Range | None, random: np.random.Generator) -> Array:
    if value.dtype is DType.BOOL:
        return random.integers(2, size=value.shape, dtype=np.bool_)
    if value.dtype.is_float and legal is None:
        return random.standard_normal(value.shape, np.float32)
    legal = legal or _ORDINARY
    if value.dtype.is_integer:
        legal = legal.within(_Range(*value.dtype.range))
    if legal.is_distinct:
        choices = random.permutation(legal.greatest - legal.least + 1) + legal.least
        return np.resize(choices, value.shape)
    return random.integers(legal.least, legal.greatest, value.shape, np.int32, endpoint=True)


def _legal_ranges(graph: Graph) -> dict[Value, _Range]:
    """What the users of each value require of it, carried back towards the inputs."""
    ranges: dict[Value, _Range] = {}
    for node in reversed(graph.nodes):
        for value, legal in _required_by(node) + _inherited(node, ranges.get(node.output)):
            ranges[value] = legal.within(ranges.get(value, legal))
    return ranges


def _required_by(node: Node) -> list[tuple[Value, _Range]]:
    op = operator_of(node)
    if op.has(Trait.INDEXED):
        rows = node.inputs[0].shape[1]
        return [(arguments_of(node)["indices"], _Range(0, rows - 1, op is ops.scatter))]
    if op.has(Trait.SHIFTS):
        return [(node.inputs[1], _Range(0, node.output.dtype.bits - 1))]
    if op is ops.intdiv:
        return [(node.inputs[1], _Range(1, _ORDINARY.greatest))]
    if op is wide.extract:
        return [(index, _Range(0, 0)) for index in node.inputs[1:]]
    if op is slice_by:
        spans = spans_of(node.inputs[1:])
        offsets = [(span.offset, _Range(0, 0)) for span in spans]
        return offsets + [(span.stride, _Range(1, 1)) for span in spans]
    if op is wide.shape_cast:
        return _promised_sizes(node)
    return []


def _promised_sizes(cast: Node) -> list[tuple[Value, _Range]]:
    """A slice's run-time sizes must be those to which its result is cast."""
    slice = cast.inputs[0].producer
    if slice is None or slice.op is not slice_by:
        return []
    spans = enumerate(spans_of(slice.inputs[1:]))
    sizes = [span.size for axis, span in spans if axis not in slice.attributes["drop"]]
    promises = zip(sizes, cast.output.shape, strict=True)
    return [(size, _Range(count, count)) for size, count in promises if count != UNKNOWN]


def _inherited(node: Node, legal: _Range | None) -> list[tuple[Value, _Range]]:
    if legal is None:
        return []
    op = operator_of(node)
    if op.has(Trait.CONVERTS) or (op.has(Trait.MOVES_DATA) and not op.has(Trait.INDEXED)):
        return [(value, legal) for value in node.inputs]
    if op in (wide.extract, slice_by):
        return [(node.inputs[0], legal)]
    if indices := counted_from_start_by(node):
        return [(indices, legal)]
    # Arithmetic on an index makes offsets, which only the least index is sure to keep in range.
    least = _Range(legal.least, legal.least)
    return [(value, least) for value in node.inputs if value.dtype is DType.INT32]
