"""What rules share: looking at operands, and building near copies."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tosaspv import ops
from tosaspv.ir import Array, Constant, DType, Ints, Node, Op, TensorType, Value
from tosaspv.ops.conditions import shape_values, without_repeats
from tosaspv.ops.declaration import current_location, operator_of
from tosaspv.ops.parameters import Kind

SMALL_CONSTANT_BYTES = 2**16
"""By how much one rewrite may grow the constants."""

_REARRANGING = (ops.reshape, ops.transpose)
_OVERTAKEN_BY_SLICE = (ops.cast, ops.concat, ops.pad)
_LONGEST_OVERTAKING = 8


def made_by(value: Value, *operators: Op) -> Node | None:
    node = value.producer
    return node if node is not None and node.op in operators else None


def uniform(value: Value) -> float | None:
    """The one element that fills a constant, if there is one."""
    if value.known is None:
        return None
    data = without_repeats(value.known)
    bits = data.view(f"u{data.itemsize}")
    if bits.size > 1 and (bits.flat[0] != bits.flat[-1] or bits.min() != bits.max()):
        return None
    return float(data.flat[0]) if value.dtype.is_float else int(data.flat[0])


def data_operands(node: Node) -> tuple[Value, ...]:
    """The leading operands, whose axes are the result's. The others are parameters."""
    kinds = [kind for _, kind, _ in operator_of(node).operands]
    return node.inputs if Kind.TENSORS in kinds else node.inputs[: kinds.count(Kind.TENSOR)]


def is_per_channel(node: Node) -> bool:
    return bool(node.attributes.get("per_channel"))


def padding_of(pad: Node) -> list[Ints]:
    """Before and after, for each axis."""
    flat = shape_values(pad.inputs[1])
    return [flat[index : index + 2] for index in range(0, len(flat), 2)]


def may_overtake(node: Node) -> bool:
    """Whether a user may move ahead of `node`.

    Not into a long run of such nodes: every later user would go all the way, in quadratic time.
    """
    family = _REARRANGING if node.op in _REARRANGING else _OVERTAKEN_BY_SLICE
    for _ in range(_LONGEST_OVERTAKING):
        earlier = next(filter(None, (made_by(value, *family) for value in node.inputs)), None)
        if earlier is None:
            return True
        node = earlier
    return False


def rebuilt(node: Node, *leading: Value, **attributes: Any) -> Value:
    """`node` with other leading operands, or other attributes."""
    inputs = (*leading, *node.inputs[len(leading) :])
    return operator_of(node).build(inputs, {**node.attributes, **attributes}, node.location).output


def unchecked(
    op: Op, operands: Sequence[Value], attributes: Mapping[str, Any], type: TensorType
) -> Value:
    """The result of a node that may have no row, for another legalization to replace."""
    return Node(op, operands, attributes, [type], current_location()).output


def converted(value: Value, dtype: DType) -> Value:
    return value if value.dtype is dtype else ops.cast(value, dtype)


def constant(data: Array, like: Value) -> Constant:
    return Constant(TensorType(like.dtype, data.shape), data.astype(like.dtype.numpy, copy=False))


def filled(type: TensorType, element: float) -> Constant | None:
    """A constant of one element, unless it would take more room than the node that it saves."""
    if type.nbytes > SMALL_CONSTANT_BYTES:
        return None
    return Constant(type, np.broadcast_to(np.array(element, type.dtype.numpy), type.shape))
