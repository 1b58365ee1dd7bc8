"""Nodes that change nothing, undo one another, or have a result that is known beforehand."""

import math

from tosaspv import ops
from tosaspv.ir import DType, NanMode, Node, Op, ResizeMode, Value
from tosaspv.ops.conditions import shape_values
from tosaspv.ops.declaration import having, operator_of
from tosaspv.ops.traits import Trait
from tosaspv.passes.matching import filled, made_by, uniform
from tosaspv.passes.rules import Replacement, rule

_NEUTRAL_UNLESS_ZERO: dict[Op, int] = {ops.intdiv: 1, ops.bitwise_and: -1, ops.logical_and: True}
_ABSORBING: dict[Op, int] = {
    ops.mul: 0,
    ops.intdiv: 0,
    ops.bitwise_and: 0,
    ops.bitwise_or: -1,
    ops.logical_and: False,
    ops.logical_or: True,
}


def _if_fits(value: Value, node: Node) -> Value | None:
    """`value`, unless the node also broadcasts or widens it."""
    return value if value.type == node.output.type else None


def _commutes(node: Node) -> bool:
    return operator_of(node).has(Trait.COMMUTES)


def _extremes(dtype: DType) -> tuple[float, float]:
    return (-math.inf, math.inf) if dtype.is_float else dtype.range


def _ignores_nan(node: Node) -> bool:
    return node.output.dtype.is_float and node.attributes["nan_mode"] == NanMode.IGNORE


@rule(ops.identity, ops.reshape, ops.slice, ops.pad, ops.tile, ops.concat)
def drop_copy(node: Node) -> Replacement:
    """Drop IDENTITY, and a RESHAPE, SLICE, PAD, TILE or CONCAT that keeps the shape.

    These keep the order of elements, so the same shape means the same tensor.
    """
    return _if_fits(node.inputs[0], node)


@rule(*having(Trait.COMMUTES), *having(Trait.SHIFTS), ops.sub, ops.intdiv)
def drop_neutral_operand(node: Node) -> Replacement:
    """Drop `x + 0`, `x * 1`, `x >> 0`, `x & -1`, `max(x, -inf)` and the like.

    Zeros go by their sign: `x + -0.0` is `x`, but `-0.0 + 0.0` is `0.0`. In a MUL with a shift,
    one is `1 << shift`.
    """
    left, right = node.inputs[:2]
    for kept, other in [(left, right), (right, left)] if _commutes(node) else [(left, right)]:
        element = uniform(other)
        if element is not None and _if_fits(kept, node) and _is_neutral(element, node):
            return kept
    return None


def _is_neutral(element: float, node: Node) -> bool:
    dtype = node.output.dtype
    if node.op in (ops.add, ops.sub) and dtype.is_float:
        return element == 0 and (math.copysign(1, element) < 0) == (node.op is ops.add)
    if node.op in (ops.maximum, ops.minimum):
        least, greatest = _extremes(dtype)
        return element == (least if node.op is ops.maximum else greatest) and not _ignores_nan(node)
    if node.op is ops.mul:
        shift = uniform(node.inputs[2])
        return shift is not None and element == 2**shift
    return element == _NEUTRAL_UNLESS_ZERO.get(node.op, 0)


@rule(*_ABSORBING)
def absorb_operand(node: Node) -> Replacement:
    """Replace integer `x * 0`, `0 / x`, `x & 0`, `x or true` and the like with constants.

    No integer changes the result. A float would: NaN, an infinity or a negative number.
    """
    element = _ABSORBING[node.op]
    operands = node.inputs[:2] if _commutes(node) else node.inputs[:1]
    if node.output.dtype.is_float or element not in map(uniform, operands):
        return None
    return filled(node.output.type, element)


@rule(ops.equal, ops.greater, ops.greater_equal)
def compare_with_itself(node: Node) -> Replacement:
    """Replace the comparison of an integer tensor with itself by a constant.

    Every integer equals itself, unlike NaN.
    """
    left, right = node.inputs
    if left is not right or left.dtype.is_float:
        return None
    return filled(node.output.type, node.op is not ops.greater)


@rule(ops.select)
def drop_decided_select(node: Node) -> Replacement:
    """Drop a SELECT with a uniform condition, or with one value on both sides.

    Every element comes from the same operand, which must have the result's shape already.
    """
    condition, if_true, if_false = node.inputs
    choice = True if if_true is if_false else uniform(condition)
    if choice is None:
        return None
    return _if_fits(if_true if choice else if_false, node)


@rule(ops.logical_not, ops.bitwise_not, ops.negate, ops.reverse)
def cancel_pair(node: Node) -> Replacement:
    """Drop two NOTs, two NEGATEs, or two REVERSEs of one axis.

    Each is its own inverse. NEGATE of i8 and i16 saturates, so it is not, and stays.
    """
    inner = made_by(node.inputs[0], node.op)
    if inner is None or inner.attributes != node.attributes:
        return None
    if node.op is ops.negate and node.output.dtype in (DType.INT8, DType.INT16):
        return None
    return inner.inputs[0]


@rule(ops.abs, ops.ceil, ops.floor)
def drop_repeat(node: Node) -> Replacement:
    """Drop an ABS, CEIL or FLOOR of the same operator's result.

    Each leaves its own results as they are.
    """
    return node.inputs[0] if made_by(node.inputs[0], node.op) else None


@rule(ops.clamp)
def drop_open_clamp(node: Node) -> Replacement:
    """Drop a CLAMP to the whole range of its type.

    For floats that is from -inf to inf, and NaN must propagate, or it would become the lower bound.
    """
    bounds = node.attributes["min_val"], node.attributes["max_val"]
    if bounds != _extremes(node.output.dtype) or _ignores_nan(node):
        return None
    return node.inputs[0]


@rule(*having(Trait.REDUCES), ops.reverse, ops.argmax)
def drop_unit_axis(node: Node) -> Replacement:
    """Drop a reduction or REVERSE along an axis of one element. ARGMAX along it is 0.

    There is nothing to combine. A float sum stays, as it starts from 0.0 and so loses a -0.0.
    """
    source = node.inputs[0]
    if source.shape[node.attributes["axis"]] != 1:
        return None
    if node.op is ops.argmax:
        return filled(node.output.type, 0)
    return None if node.op is ops.reduce_sum and source.dtype.is_float else source


@rule(ops.max_pool2d, ops.avg_pool2d)
def drop_unit_pool(node: Node) -> Replacement:
    """Drop a pooling whose every window holds only the element at its own place.

    That element is the maximum, and the integer average if the zero points agree.
    """
    source = node.inputs[0]
    axes = zip(source.shape[1:3], node.attributes["kernel"], strict=True)
    if not all(size == 1 or kernel == 1 for size, kernel in axes):
        return None
    if node.op is ops.avg_pool2d and (
        source.dtype.is_float or node.inputs[1] is not node.inputs[2]
    ):
        return None
    return _if_fits(source, node)


@rule(ops.resize)
def drop_unit_resize(node: Node) -> Replacement:
    """Drop a nearest-neighbour RESIZE by 1 with no offset.

    Each element is its own nearest. BILINEAR stays: it takes 0 times a neighbour that may be NaN.
    """
    source, scale, offset, _ = node.inputs
    y_up, y_down, x_up, x_down = shape_values(scale)
    if node.attributes["mode"] == ResizeMode.BILINEAR or any(shape_values(offset)):
        return None
    return _if_fits(source, node) if (y_up, x_up) == (y_down, x_down) else None


@rule(ops.rescale)
def drop_unit_rescale(node: Node) -> Replacement:
    """Drop a RESCALE by 1 that keeps the type, the signedness and the zero point.

    Multiplying by `1 << shift` leaves nothing to round, and the result is in range.
    """
    source, multiplier, shift, input_zp, output_zp = node.inputs
    if input_zp is not output_zp or not _if_fits(source, node):
        return None
    if node.attributes["input_unsigned"] or node.attributes["output_unsigned"]:
        return None
    bits = uniform(shift)
    return source if bits is not None and uniform(multiplier) == 2**bits else None


RULES = (
    drop_copy,
    drop_neutral_operand,
    absorb_operand,
    compare_with_itself,
    drop_decided_select,
    cancel_pair,
    drop_repeat,
    drop_open_clamp,
    drop_unit_axis,
    drop_unit_pool,
    drop_unit_resize,
    drop_unit_rescale,
)
