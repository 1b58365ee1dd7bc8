"""How large an integer can be, as far as a short look at its origin shows."""

from collections.abc import Mapping

from tosaspv import ops
from tosaspv.ir import DType, Value
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.wide.body_math import addi, muli, subi
from tosaspv.ops.wide.signed_casts import extsi, extui, index_cast, index_castui
from tosaspv.ops.wide.window_reduction import reduce_windows

MOST_INT32 = DType.INT32.range[1]

_DEPTH = 4
"""Enough for an accumulator plus a product of extensions less their zero points."""


def magnitude(value: Value, given: Mapping[Value, int] | None = None, depth: int = _DEPTH) -> int:
    """A bound on the absolute values in an integer tensor. `given` has those already known.

    It is the type's own bound, 2 ** (bits - 1), wherever arithmetic may have wrapped.
    """
    most = 1 << (value.dtype.bits - 1)
    if given and value in given:
        return given[value]
    if value.known is not None:
        data = without_repeats(value.known)
        return max(-int(data.min(initial=0)), int(data.max(initial=0)))
    if (node := value.producer) is None or depth == 0:
        return most
    source = node.inputs[0]
    if node.op in (extui, index_castui):
        return min(most, (1 << source.dtype.bits) - 1)
    if node.op in (extsi, index_cast, ops.cast) and not source.dtype.is_float:
        return min(most, magnitude(source, given, depth - 1))
    if node.op in (ops.reshape, ops.slice, ops.transpose):
        return magnitude(source, given, depth - 1)
    if node.op is reduce_windows and not node.attributes["indexing"].reduced:
        body = node.attributes["body"]
        arguments = zip(body.arguments, node.inputs, strict=True)
        inner = {
            argument: magnitude(operand, given, depth - 1)
            for argument, operand in arguments
            if operand.dtype.is_integer
        }
        return magnitude(body.result, inner)
    if node.op in (addi, subi, muli):
        lhs, rhs = (magnitude(operand, given, depth - 1) for operand in node.inputs)
        return min(most, lhs * rhs if node.op is muli else lhs + rhs)
    return most
