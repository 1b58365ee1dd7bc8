"""POW with a whole exponent, which exporters write whatever the sign of the base.

TOSA leaves the result for a negative base undefined, so no such POW may stay in a module.
"""

from collections.abc import Sequence

import numpy as np

from tosaspv import ops
from tosaspv.ir import Graph, Node, Value
from tosaspv.ir.mapping import copied, map_graph
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.declaration import located_at
from tosaspv.ops.numerics import is_whole, widened
from tosaspv.passes.fold.constants import with_constants_for
from tosaspv.passes.matching import made_by, rebuilt, uniform
from tosaspv.passes.rules import Replacement, rule


@rule(ops.pow)
def square_as_mul(node: Node) -> Replacement:
    """Replace `x ** 2` with a MUL, and `x ** 1` with `x`.

    The product is the power, correctly rounded. It also holds for negative `x`, which exporters
    rely on and POW leaves undefined.
    """
    return _as_one_mul(node)


def _as_one_mul(node: Node) -> Value | None:
    base = node.inputs[0]
    exponent = _exponent(node)
    if exponent == 1:
        return base
    return ops.mul(base, base) if exponent == 2 else None


@rule(ops.pow, changes_rounding=True)
def power_as_muls(node: Node) -> Replacement:
    """Replace `x ** 3` and `x ** 4` with two MULs.

    The square is rounded on the way. It overflows only where the power does.
    """
    base = node.inputs[0]
    exponent = _exponent(node)
    if exponent not in (3, 4):
        return None
    square = ops.mul(base, base)
    return ops.mul(square, base if exponent == 3 else square)


def _exponent(power: Node) -> float | None:
    base, exponent = power.inputs
    return uniform(exponent) if base.type == power.output.type else None


@rule(ops.pow)
def power_of_magnitude(node: Node) -> Replacement:
    """Raise `abs(x)` to any other whole power, and give an odd power the sign of `x`.

    Rounding is the same for both signs. An odd power of a zero is that zero.
    """
    return _of_magnitude(node) if _may_be_undefined(node) else None


def _of_magnitude(node: Node) -> Value:
    base, exponent = node.inputs
    assert exponent.known is not None
    is_odd = widened(without_repeats(exponent.known)) % 2 == 1
    power = rebuilt(node, ops.abs(base))
    if not is_odd.any():
        return power
    not_positive = ops.select(ops.greater(0, base), ops.negate(power), base)
    signed = ops.select(ops.greater(base, 0), power, not_positive)
    return signed if is_odd.all() else ops.select(ops.const(is_odd), signed, power)


def _may_be_undefined(node: Node) -> bool:
    if node.op is not ops.pow:
        return False
    base, exponent = node.inputs
    if exponent.known is None or not is_whole(exponent.known):
        return False
    while moved := made_by(base, ops.reshape, ops.transpose):  # These may sink below the ABS.
        base = moved.inputs[0]
    if base.known is not None:
        return bool(np.any(widened(without_repeats(base.known)) < 0))
    return not made_by(base, ops.abs, ops.exp, ops.sigmoid)


def with_defined_powers(graph: Graph) -> Graph:
    """The one rewrite that a graph needs even if it is written unfolded."""
    exponents = [node.inputs[1] for node in graph.nodes if node.op is ops.pow]
    graph = with_constants_for(graph, exponents)

    def convert(node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        if not _may_be_undefined(node):
            return copied(node, operands)
        node = node.with_inputs(operands)
        with located_at(node.location):
            return [_as_one_mul(node) or _of_magnitude(node)]

    return map_graph(graph, convert) if any(map(_may_be_undefined, graph.nodes)) else graph


RULES = (square_as_mul, power_as_muls, power_of_magnitude)
