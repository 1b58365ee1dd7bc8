"""Making a graph report a fault of its data, and keeping a branch that is not taken from doing so.

Both are plain TOSA, so they hold in a written module too.
"""

import itertools
from collections.abc import Mapping

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math.casts import cast
from tosaspv.decompose.math.logic import computable, where
from tosaspv.decompose.operands import Operand, positions
from tosaspv.ir import DType, Graph, Node, Value
from tosaspv.ops.declaration import current_location, located_at, operator_of
from tosaspv.ops.ranges import Range, Ranges
from tosaspv.ops.traits import Trait
from tosaspv.support.errors import Requirement
from tosaspv.support.limits import MAX_NESTING

_ZERO_DIVISOR = "division-by-zero"
OVERFLOWING = (ops.abs, ops.add, ops.intdiv, ops.mul, ops.negate, ops.reduce_sum, ops.sub)
"""The operators whose exact result on i32 may not fit."""
_BRANCH = Requirement("branch", "branch", "only the branch that is taken may fail")
_KEEPING_ALL = (ops.reshape, ops.reverse, ops.tile, ops.transpose)

_Sides = tuple[tuple[Value, bool], ...]
"""Conditions, each with the value that it has in a branch."""


def required(x: Value, holds: Value, rule: str, statement: str, operator: str = "") -> Value:
    """`x`, but a run fails with this fault, on every backend, if an element of `holds` is false.

    `holds` must broadcast to `x`. TOSA has no assertion, so this divides by `holds`, as 1 or 0.
    """
    requirement = Requirement(_ZERO_DIVISOR, rule, statement, operator)
    plain = current_location()._replace(requirement=None)
    with located_at(plain):
        divisor = cast(shapes.with_rank(holds, x.rank), DType.INT32)
        with located_at(plain._replace(requirement=requirement)):
            checked: Value = ops.intdiv(x if x.dtype is DType.INT32 else divisor, divisor)
        if x.dtype is DType.INT32:
            return checked
        wide = computable(x)
        return cast(ops.mul(wide, cast(checked, wide.dtype)), x.dtype)


def is_assertion(node: Node) -> bool:
    """Whether `required` made the node, whose result is then its first operand, or a fault."""
    requirement = node.location.requirement
    return node.op is ops.intdiv and bool(requirement and requirement.condition == _ZERO_DIVISOR)


def either(condition: Value, if_true: Value, if_false: Value) -> Value:
    """The result of one of two branches, by a `condition` of one element. Both are computed.

    After `with_branches_guarded`, what only the other branch needs cannot fail.
    """
    with located_at(current_location()._replace(requirement=_BRANCH)):
        return where(condition, if_true, if_false)


def joins_branches(node: Node) -> bool:
    return node.location.requirement is _BRANCH


def with_branches_guarded(graph: Graph) -> Graph:
    """Each operator that may fail gets harmless operands whenever its result is not chosen."""
    if not any(map(joins_branches, graph.nodes)):
        return graph
    needed_if, ranges = _conditions_of_need(graph), Ranges()
    mapped: dict[Value, Value] = {}
    for node in graph.nodes:
        operands = [mapped.get(value, value) for value in node.inputs]
        plain = node.location._replace(requirement=None)
        harmless = _harmless_operands(node, ranges) if needed_if[node] else {}
        with located_at(plain):
            for (at, other), (old, side) in itertools.product(harmless.items(), needed_if[node]):
                choices = (operands[at], other) if side else (other, operands[at])
                operands[at] = where(shapes.reshape(mapped.get(old, old), ()), *choices)
        results = node.with_inputs(operands, plain if joins_branches(node) else None).outputs
        mapped.update(zip(node.outputs, results, strict=True))
    return graph.with_outputs(mapped.get(value, value) for value in graph.outputs.values())


def _conditions_of_need(graph: Graph) -> dict[Node, _Sides]:
    """For each node, the branches that every way from it to an output goes through."""
    found: dict[Node, _Sides] = {x.producer: () for x in graph.outputs.values() if x.producer}
    for node in reversed(graph.nodes):
        for position, operand in enumerate(node.inputs):
            sides = found[node]
            if position and node.op is ops.select and joins_branches(node):
                sides = (*sides[-MAX_NESTING:], (unmoved(node.inputs[0]), position == 1))
            if earlier := operand.producer:
                found[earlier] = tuple(each for each in found.get(earlier, sides) if each in sides)
    return found


def unmoved(value: Value) -> Value:
    """The first tensor that has the same elements."""
    while value.producer and value.producer.op in _KEEPING_ALL:
        value = value.producer.inputs[0]
    return value


def _harmless_operands(node: Node, ranges: Ranges) -> Mapping[int, Operand]:
    """By position, operands with which a node cannot fail. It needs none if it never does."""
    operator, dtype = operator_of(node), node.output.dtype
    varying = [at for at, operand in enumerate(node.inputs) if operand.known is None]
    if node.op is ops.scatter:
        return {1: positions(node.inputs[1].shape[1], 1, 2)} if 1 in varying else {}
    if node.op is ops.gather or operator.has(Trait.SHIFTS):
        count = node.inputs[0].shape[1] if node.op is ops.gather else dtype.bits
        return {} if ranges.of(node.inputs[1]).is_within(Range(0, count - 1)) else {1: 0}
    if node.op is ops.intdiv:
        return {1: 1} if ranges.of(node.inputs[1]).has(0) or ranges.may_overflow(node) else {}
    if node.op is ops.pow:
        return dict.fromkeys(varying, 1)
    if dtype is DType.INT32 and node.op in OVERFLOWING:
        return dict.fromkeys(varying, 0) if ranges.may_overflow(node) else {}
    return {}
