"""Operators that move or choose elements, and so can work at any scale."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tosaspv import ops
from tosaspv.decompose.quantized import scaling
from tosaspv.ir import Array, Node, Value
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.quantized_types import Encoding
from tosaspv.ops.traits import Trait
from tosaspv.passes.quantize.integer.fixed import (
    Fixed,
    Real,
    aligned,
    among,
    encoded,
    peak_of,
    uniform,
)
from tosaspv.passes.quantize.rounding_points import picks_elements


def is_view(node: Node) -> bool:
    """Whether it only moves its first operand's elements, and adds nothing but zeros."""
    return node.op is ops.identity or (operator_of(node).has(Trait.VIEW) and picks_elements(node))


def _keeps_channels(node: Node) -> bool:
    last = node.output.rank - 1
    if last < 0 or node.inputs[0].shape[-1:] != node.output.shape[-1:]:
        return False
    return node.attributes.get("axis") != last and node.attributes.get("perms", [last])[-1] == last


def viewed(node: Node, x: Real) -> Fixed:
    x = x if isinstance(x, Fixed) and _keeps_channels(node) else uniform(x)
    if node.op is not ops.pad:
        return x.holding(operator_of(node)(x.value, *node.inputs[1:], **node.attributes))
    value = ops.pad(x.value, node.inputs[1], x.zero_point)
    return replace(x, value=value, low=np.minimum(x.low, 0), high=np.maximum(x.high, 0))


def works_in(node: Node, encoding: Encoding) -> bool:
    """Whether rounding its operands to `encoding` gives the same as rounding its result."""
    if node.op is ops.clamp:
        return all(np.ptp(end) == 0 for end in _ends(node, encoding))
    moves = is_view(node) or node.op in (ops.concat, ops.scatter)
    return moves and (encoding.scale.ndim == 0 or _keeps_channels(node))


def _ends(node: Node, encoding: Encoding) -> list[Array]:
    return [
        encoding.encoded(node.attributes[end]).astype(np.int64) for end in ("min_val", "max_val")
    ]


def in_encoding(node: Node, operands: Sequence[Any], encoding: Encoding, peak: float) -> Fixed:
    """A node that `works_in` the encoding. Its operands are `Real`, or integers as they were."""
    x = encoded(operands[0], encoding)
    if node.op is ops.concat:
        parts = [x, *(encoded(other, encoding) for other in operands[1:])]
        return among(ops.concat([each.value for each in parts], **node.attributes), parts, peak)
    if node.op is ops.scatter:
        rows, updates = operands[1], encoded(operands[2], encoding)
        return among(ops.scatter(x.value, rows, updates.value), [x, updates], peak)
    if node.op is not ops.clamp:
        return viewed(node, x)
    low, high = (int(end.min()) for end in _ends(node, encoding))
    return Fixed.in_encoding(scaling.limited(x.value, low, high), encoding, peak)


def clamp(x: Fixed, low: float, high: float, peak: float) -> Fixed:
    ones = np.ones((1,) * x.value.rank)
    if low > (x.low * x.scale).min():
        x = greater_of(x, low * ones, peak)
    if high < (x.high * x.scale).max():
        x = lesser_of(x, high * ones, peak)
    return x


def greater_of(a: Real, b: Real, peak: float) -> Fixed:
    x, y = aligned([a, b], peak)
    value = ops.maximum(x.value, y.value)
    return Fixed.of(value, x.scale, max(x.low, y.low), max(x.high, y.high), peak)


def lesser_of(a: Real, b: Real, peak: float) -> Fixed:
    x, y = aligned([a, b], peak)
    value = ops.minimum(x.value, y.value)
    return Fixed.of(value, x.scale, min(x.low, y.low), min(x.high, y.high), peak)


def compared(node: Node, a: Real, b: Real) -> Value:
    """Where one operand is out of the other's range, it may saturate."""
    peaks = [peak_of(x) for x in (a, b) if isinstance(x, Fixed)]
    result: Value = operator_of(node)(*(x.value for x in aligned([a, b], max(peaks))))
    return result


def select(condition: Value, a: Real, b: Real, peak: float) -> Fixed:
    choices = aligned([a, b], peak)
    return among(ops.select(condition, *(x.value for x in choices)), choices, peak)


def concat(operands: Sequence[Real], axis: int, peak: float) -> Fixed:
    parts = aligned(operands, peak)
    return among(ops.concat([x.value for x in parts], axis), parts, peak)


def pad(x: Real, padding: Value, fill: Real, peak: float) -> Fixed:
    parts = aligned([x, fill], peak)
    return among(ops.pad(parts[0].value, padding, parts[1].value), parts, peak)


def gather(values: Real, indices: Value) -> Fixed:
    x = uniform(values)
    return x.holding(ops.gather(x.value, indices))


def scatter(values: Real, indices: Value, updates: Real, peak: float) -> Fixed:
    old, new = parts = aligned([values, updates], peak)
    return among(ops.scatter(old.value, indices, new.value), parts, peak)
