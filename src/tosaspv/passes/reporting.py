"""Has a device report the REQUIREs that a framework would, in ordinary TOSA.

Those are an index out of range, a divisor of 0, and whatever a node's location has a requirement
for. Range analysis removes most. Each that is left becomes a comparison and a reduction, and the
first to fail gives its number, and a value at fault, in one more output.
"""

from collections.abc import Container, Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.decompose.guards import OVERFLOWING, is_assertion, unmoved
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math.logic import bitwise_and, bitwise_or, equal, not_equal, where
from tosaspv.decompose.operands import single
from tosaspv.ir import DType, Graph, GraphError, InterfaceTensor, Node, TensorType, Value
from tosaspv.ir.input_shapes import unique
from tosaspv.ir.mapping import map_nodes
from tosaspv.ops import checker
from tosaspv.ops.conditions import Violation
from tosaspv.ops.declaration import Operator, located_at, operator_of
from tosaspv.ops.ranges import Range, Ranges
from tosaspv.ops.target import Target
from tosaspv.ops.traits import Trait
from tosaspv.passes.folding import fold
from tosaspv.support.errors import Location

REPORT = TensorType(DType.INT32, (2,))
"""The number of the check that failed, from 1, and for an index the value. 0 is no failure."""

_LEAST, _MOST = DType.INT32.range
_INDEX, _ZERO_DIVISOR, _OVERFLOW = "index", "division-by-zero", "overflow"


class Check(NamedTuple):
    """A condition of a node, which may not hold."""

    node: Node
    condition: str

    @property
    def operands(self) -> Sequence[Value]:
        """Those on which it depends."""
        return self.node.inputs if self.condition == _OVERFLOW else self.node.inputs[1:2]

    @property
    def has_value(self) -> bool:
        """Whether a report of it has the value at fault."""
        return self.condition == _INDEX

    def error(self, value: int | None = None) -> GraphError:
        statement = "a divisor must not be 0"
        if self.condition == _INDEX:
            statement = f"an index must be from 0 to {self.node.inputs[0].shape[1] - 1}"
        found = {"value": value} if self.has_value and value is not None else {}
        return Violation(self.condition, statement, found).error(
            self.node.op.name, self.node.location
        )


def open_checks(graph: Graph) -> list[Check]:
    """Those that range analysis cannot exclude, in the graph's order."""
    ranges = Ranges()
    return [Check(node, each) for node in graph.nodes for each in _doubts(node, ranges)]


def _doubts(node: Node, ranges: Ranges) -> Iterator[str]:
    if operator_of(node).has(Trait.INDEXED):
        if not ranges.of(node.inputs[1]).is_within(Range(0, node.inputs[0].shape[1] - 1)):
            yield _INDEX
    elif node.op is ops.intdiv and ranges.of(node.inputs[1]).has(0):
        yield _ZERO_DIVISOR
    requirement = node.location.requirement
    is_asked = requirement and requirement.condition == _OVERFLOW and node.op in OVERFLOWING
    if is_asked and node.output.dtype is DType.INT32 and ranges.may_overflow(node):
        yield _OVERFLOW


class Reporting(NamedTuple):
    graph: Graph
    checks: Sequence[Check]
    """In the order of their numbers. If there are any, the graph's last output is the report."""


def with_report(graph: Graph, checks: Sequence[Check], first_number: int = 1) -> Reporting:
    """The graph, which also makes these checks. Any others are the caller's to make.

    An index or a divisor that fails is replaced, since TOSA promises nothing of a run that has one.
    """
    if not checks and not any(map(is_assertion, graph.nodes)):
        return Reporting(graph, ())
    reporter = _Reporter(checks)
    mapped = map_nodes(graph.nodes, reporter.convert)
    outputs = [mapped.get(value, value) for value in graph.outputs.values()]
    if not checks:
        return Reporting(graph.with_outputs(outputs), ())
    names = unique([*graph.outputs, "report"])
    named = dict(zip(names, [*outputs, reporter.report(first_number)], strict=True))
    interface = graph.interface._replace(
        outputs=(*graph.interface.outputs, InterfaceTensor(names[-1]))
    )
    reporting = Graph(graph.inputs, named, graph.name, graph.origin, interface)
    return Reporting(reporting, [check for check, _, _ in reporter.failures.values()])


def legalized(graph: Graph, target: Target | None) -> Graph:
    """A graph that met `target` until it was given a report, which may need other operators."""
    return fold(graph, target=target) if target and checker.check(graph, target).faults else graph


class _Failure(NamedTuple):
    check: Check
    has_failed: Value
    value: Value | None


class _Reporter:
    def __init__(self, checks: Sequence[Check]) -> None:
        self._checks: Container[Check] = set(checks)
        self.failures: dict[Hashable, _Failure] = {}

    def convert(self, node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        safe = list(operands)
        with located_at(node.location._replace(requirement=None)):
            if (check := Check(node, _INDEX)) in self._checks:
                last = node.inputs[0].shape[1] - 1
                self._watch_index(check, unmoved(operands[1]), last)
                safe[1] = ops.minimum(ops.maximum(operands[1], 0), last)
            if (check := Check(node, _ZERO_DIVISOR)) in self._checks:
                divisor = unmoved(operands[1])
                self._watch(check, (divisor,), ops.equal(divisor, 0))
                safe[1] = where(ops.equal(operands[1], 0), 1, operands[1])
            if (check := Check(node, _OVERFLOW)) in self._checks:
                self._watch(check, node, _overflows(node, operands))
        if is_assertion(node) and operands[0].type == node.output.type:
            return operands[:1]
        return node.outputs if tuple(safe) == node.inputs else node.with_inputs(safe).outputs

    def _watch(self, check: Check, subject: Hashable, fails: Value) -> None:
        self.failures.setdefault(subject, _Failure(check, _reduced(ops.reduce_any, fails), None))

    def _watch_index(self, check: Check, indices: Value, last: int) -> None:
        """Each layer of a language model scatters at the same indices, and one check serves all."""
        fails = ops.logical_or(ops.greater(0, indices), ops.greater(indices, last))
        # One reduction finds an index at fault. Flipped so, 0 is the least, and means none.
        greatest = _reduced(ops.reduce_max, ops.bitwise_xor(where(fails, indices, 0), _LEAST))
        value = ops.bitwise_xor(greatest, _LEAST)
        self.failures.setdefault((indices, last), _Failure(check, not_equal(value, 0), value))

    def report(self, first_number: int) -> Value:
        report = ops.const(np.zeros(REPORT.shape, np.int32))
        is_number = ops.const([True, False])
        for number, failure in reversed([*enumerate(self.failures.values(), first_number)]):
            with located_at(Location(layer="report")):
                own = ops.const([number, 0])
                own = ops.select(is_number, own, failure.value) if failure.value else own
                report = ops.select(failure.has_failed, own, report)
        return report


def _reduced(reduce: Operator, x: Value) -> Value:
    flat = shapes.reshape(x, (-1,))
    return flat if x.type.size == 1 else reduce(flat, 0)


def _overflows(node: Node, operands: Sequence[Value]) -> Value:
    """Where the exact result does not fit i32. None of these steps overflows."""
    x, *others = operands
    if node.op is ops.reduce_sum:
        return _sum_overflows(x, node.attributes["axis"])
    if node.op in (ops.abs, ops.negate):
        return equal(x, _LEAST)
    y = others[0]
    if node.op is ops.intdiv:
        return bitwise_and(equal(x, _LEAST), equal(y, -1))
    if node.op is ops.mul:
        shift = int(single(others[1]) or 0)
        return not_equal(ops.mul(x, y, shift=min(shift + 32, 63)), 0)
    up, down = ops.maximum(y, 0), ops.minimum(y, 0)
    if node.op is ops.add:
        least, most = ops.sub(_LEAST, down), ops.sub(_MOST, up)
    else:
        least, most = ops.add(_LEAST, up), ops.add(_MOST, down)
    return bitwise_or(ops.greater(least, x), ops.greater(x, most))


def _sum_overflows(x: Value, axis: int) -> Value:
    """Sums the terms by digits so short that their sums fit, and carries from each to the next."""
    bits = max(31 - x.shape[axis].bit_length(), 1)
    places = range(0, 31, bits)
    carry: Value | int = 0
    for place in places[:-1]:
        digits = ops.bitwise_and(ops.arithmetic_right_shift(x, place), 2**bits - 1)
        carry = ops.arithmetic_right_shift(ops.add(ops.reduce_sum(digits, axis), carry), bits)
    top = ops.add(ops.reduce_sum(ops.arithmetic_right_shift(x, places[-1]), axis), carry)
    least, most = _LEAST >> places[-1], _MOST >> places[-1]
    return bitwise_or(ops.greater(least, top), ops.greater(top, most))
