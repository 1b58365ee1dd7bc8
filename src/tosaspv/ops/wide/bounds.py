"""The ranges of the operations outside TOSA, and how large that lets an integer be."""

from collections.abc import Callable, Mapping

from tosaspv.ir import DType, Node, Op, Value
from tosaspv.ops.ranges import Range, RangeOf, Ranges, range_rule
from tosaspv.ops.wide.body_math import addi, muli, subi
from tosaspv.ops.wide.signed_casts import extsi, extui, index_cast, index_castui
from tosaspv.ops.wide.window_reduction import reduce_windows

MOST_INT32 = DType.INT32.range[1]

_DEPTH = 4
"""Enough for an accumulator plus a product of extensions less their zero points."""
_ARITHMETIC: Mapping[Op, Callable[[Range, Range], Range]] = {
    addi: Range.plus,
    subi: Range.minus,
    muli: Range.times,
}


def magnitude(value: Value, given: Mapping[Value, int] | None = None) -> int:
    """A bound on the absolute values in an integer tensor. `given` has those already known.

    It is the type's own bound, 2 ** (bits - 1), wherever arithmetic may have wrapped.
    """
    ranges = {each: Range(-most, most) for each, most in (given or {}).items()}
    return Ranges(ranges, _DEPTH).of(value).magnitude


@range_rule(extsi, index_cast)
def _sign_extended(node: Node, of: RangeOf) -> Range:
    [source] = node.inputs
    return Range(-1, 0) if source.dtype is DType.BOOL else of(source)


@range_rule(extui, index_castui)
def _zero_extended(node: Node, of: RangeOf) -> Range:
    return Range(0, (1 << node.inputs[0].dtype.bits) - 1)


@range_rule(*_ARITHMETIC)
def _combined(node: Node, of: RangeOf) -> Range:
    return _ARITHMETIC[node.op](*map(of, node.inputs))


@range_rule(reduce_windows)
def _of_body(node: Node, of: RangeOf) -> Range | None:
    if node.attributes["indexing"].reduced:
        return None
    body = node.attributes["body"]
    arguments = zip(body.arguments, node.inputs, strict=True)
    given = {argument: of(operand) for argument, operand in arguments if operand.dtype.is_integer}
    return Ranges(given, _DEPTH).of(body.result)
