"""int64, which a graph holds as i32. A result is right, or the run fails.

A reader builds an operator on int64 as it would on i32, at a location that has `FITS_INT32` as its
requirement. `with_int64_checked` then makes each step that may not fit a REQUIRE that is reported.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.decompose.guards import OVERFLOWING, required
from tosaspv.decompose.math.casts import widened
from tosaspv.decompose.math.exactness import with_exact_arithmetic
from tosaspv.decompose.math.logic import not_equal, paired, where
from tosaspv.decompose.operands import Operand, single
from tosaspv.ir import Array, Constant, DType, Graph, Node, TensorType, Value
from tosaspv.ir.mapping import map_graph
from tosaspv.ops.conditions import Violation, without_repeats
from tosaspv.ops.declaration import current_location, located_at, operator_of
from tosaspv.ops.ranges import Ranges
from tosaspv.ops.reference import evaluate
from tosaspv.ops.traits import Trait
from tosaspv.support.errors import Requirement

_LEAST, _MOST = DType.INT32.range
_NO_INT64 = "must fit i32, as TOSA 1.0 has no 64-bit integers"
FITS_INT32 = Requirement("overflow", "overflow", f"a 64-bit result {_NO_INT64}")

_Extremes = dict[int, int]
"""The numbers beyond i32 that its least and its greatest value stand for in a tensor."""


class _Saturated(Constant):
    """A mask's fill, such as the least int64. It can be chosen and compared, and nothing else."""

    __slots__ = ("extremes",)
    extremes: _Extremes


def unfit_constant(number: int) -> Violation:
    return Violation("overflow", f"a 64-bit constant {_NO_INT64}", {"value": number})


def constant(data: Array, name: str = "") -> Value:
    """Elements of int64. One number below i32's range and one above it may be among them."""
    distinct = without_repeats(data)
    type = TensorType(DType.INT32, data.shape)
    held = np.broadcast_to(np.clip(distinct, _LEAST, _MOST).astype(np.int32), data.shape)
    extremes = {}
    for end, beyond in (
        (_LEAST, distinct[distinct <= _LEAST]),
        (_MOST, distinct[distinct >= _MOST]),
    ):
        if (beyond != end).any():
            if beyond.min() != beyond.max():
                raise unfit_constant(int(beyond[beyond != end][0]))
            extremes[end] = int(beyond[0])
    if not extremes:
        return Constant(type, held, name)
    saturated = _Saturated(type, held, name)
    saturated.extremes = extremes
    hidden: Value = ops.identity(saturated)  # No decomposition may work with what it holds.
    return hidden


def to_int32(x: Value) -> Value:
    """A cast. It changes no bits, but it ends the life of a mask's fill."""
    with located_at(current_location()._replace(requirement=FITS_INT32)):
        return x if x.known is not None else ops.identity(x)


def from_float(x: Value) -> Value:
    """CAST, which rounds to even, and would saturate."""
    x = widened(x)
    fits = ops.logical_and(ops.greater_equal(x, _LEAST), ops.greater(-_LEAST, x))
    return _fitting(ops.cast(x, DType.INT32), fits, "CAST")


def shift_left(a: Operand, b: Operand) -> Value:
    x, amount = paired(a, b)
    within = ops.bitwise_and(amount, 31)
    shifted = ops.logical_left_shift(x, within)
    loses_nothing = ops.equal(ops.arithmetic_right_shift(shifted, within), x)
    fits = ops.logical_or(
        ops.logical_and(ops.equal(within, amount), loses_nothing), ops.equal(x, 0)
    )
    return _fitting(shifted, fits, "LOGICAL_LEFT_SHIFT")


def logical_shift_right(a: Operand, b: Operand) -> Value:
    """A negative number would bring its high bits down."""
    x, amount = paired(a, b)
    fits = ops.logical_or(ops.greater_equal(x, 0), ops.equal(amount, 0))
    return _fitting(arithmetic_shift_right(x, amount), fits, "LOGICAL_RIGHT_SHIFT")


def arithmetic_shift_right(a: Operand, b: Operand, round: bool = False) -> Value:
    x, amount = paired(a, b)
    shifted: Value = ops.arithmetic_right_shift(x, ops.minimum(amount, 31), round=round)
    return where(ops.greater(amount, 31), 0, shifted) if round else shifted


def leading_zeros(x: Value) -> Value:
    return where(ops.greater(0, x), 0, ops.add(ops.clz(x), 32))


def _fitting(x: Value, fits: Value, operator: str) -> Value:
    return required(x, fits, FITS_INT32.rule, FITS_INT32.statement, operator)


def with_int64_checked(graph: Graph) -> Graph:
    """Only what range analysis cannot prove to fit keeps its requirement."""
    if not any(_is_int64(node) or _fill_of(node) for node in graph.nodes):
        return graph
    narrowing = _Narrowing()
    converted = map_graph(graph, narrowing.convert)
    return converted.with_outputs(map(narrowing.as_number, converted.outputs.values()))


def worked_out(value: Value) -> Array | None:
    """The elements of a value that comes from constants, unless it needs a mask's fill."""
    graph = with_exact_arithmetic(Graph([], [value]))
    return None if any(map(_fill_of, graph.nodes)) else evaluate(with_int64_checked(graph), [])[0]


def _is_int64(node: Node) -> bool:
    return node.location.requirement is FITS_INT32


def _fill_of(node: Node) -> _Saturated | None:
    source = node.inputs[0] if node.op is ops.identity and node.inputs else None
    return source if isinstance(source, _Saturated) else None


class _Masked(NamedTuple):
    extremes: _Extremes
    is_certain: bool
    """Whether it holds one of them whatever the inputs are."""


class _Narrowing:
    def __init__(self) -> None:
        self._ranges = Ranges()
        self._masked: dict[Value, _Masked] = {}

    def convert(self, node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        is_masked = any(operand in self._masked for operand in operands)
        if not (_is_int64(node) or is_masked or _fill_of(node)):
            return (
                node.outputs
                if tuple(operands) == node.inputs
                else node.with_inputs(operands).outputs
            )
        plain = node.location._replace(requirement=None) if _is_int64(node) else node.location
        moved = node.with_inputs(operands, plain)
        if fill := _fill_of(node):
            moved = moved.with_inputs([Constant(fill.type, fill.data, fill.name)])
            self._masked[moved.output] = _Masked(fill.extremes, is_certain=True)
            return moved.outputs
        with located_at(plain):
            if is_masked and (chosen := self._with_masks(moved)):
                return [chosen]
            if is_masked:
                moved = moved.with_inputs([self.as_number(each, moved) for each in operands])
            if not _is_int64(node):
                return moved.outputs
            result = self._checked(moved)
        if result is not moved.inputs[0]:
            result.name = result.name or node.output.name
        return [result, *moved.outputs[1:]]

    def as_number(self, value: Value, user: Node | None = None) -> Value:
        """A value that must not hold a mask's fill."""
        if value not in self._masked:
            return value
        node = user or value.producer
        assert node is not None
        extremes, is_certain = self._masked[value]
        if is_certain:
            raise unfit_constant(next(iter(extremes.values()))).error(node.op.name, node.location)
        with located_at(node.location):
            return self._without(value, [*extremes], node)

    def _without(self, value: Value, ends: Sequence[int], node: Node) -> Value:
        for end in ends:
            if self._ranges.of(value).has(end):
                value = _fitting(value, not_equal(value, end), node.op.name)
        return value

    def _with_masks(self, node: Node) -> Value | None:
        """The result, if the node is right where the ends of i32 stand for numbers beyond them."""
        operator, first = operator_of(node), self._masked.get(node.inputs[0])
        if first and node.op is ops.cast and node.output.dtype in (DType.FP32, DType.BF16):
            result: Value = node.output
            for end, number in first.extremes.items():
                result = where(ops.equal(node.inputs[0], end), float(number), result)
            return result
        if first and node.op is ops.bitwise_not:
            inverted = {~end: ~number for end, number in first.extremes.items()}
            self._masked[node.output] = first._replace(extremes=inverted)
            return node.output
        if node.op is ops.identity or not any(map(operator.has, (Trait.CHOOSES, Trait.MOVES_DATA))):
            return None
        operands, extremes = list(node.inputs), _Extremes()
        numbers = [at for at, each in enumerate(operands) if each.dtype is DType.INT32]
        if operator.has(Trait.INDEXED):
            operands[1] = self.as_number(operands[1], node)
            numbers.remove(1)
        held = {
            at: self._masked[operands[at]].extremes
            for at in numbers
            if operands[at] in self._masked
        }
        for end, number in (pair for each in held.values() for pair in each.items()):
            if extremes.setdefault(end, number) != number:
                return None
        for at in numbers:
            ordinary = [end for end in extremes if end not in held.get(at, ())]
            operands[at] = self._without(operands[at], ordinary, node)
        result = node.with_inputs(operands).output
        if extremes and result.dtype is DType.INT32 and node.op is not ops.argmax:
            keeps_all = node.op in (ops.reshape, ops.tile, ops.transpose)
            self._masked[result] = _Masked(extremes, bool(keeps_all and first and first.is_certain))
        return result

    def _checked(self, node: Node) -> Value:
        if node.op is ops.identity:
            return node.inputs[0]
        is_arithmetic = node.op in OVERFLOWING and node.output.dtype is DType.INT32
        if not (is_arithmetic and self._ranges.may_overflow(node)):
            return node.output
        reported = node.location._replace(requirement=FITS_INT32)
        if node.op is not ops.mul or single(node.inputs[2]):
            return node.with_inputs(node.inputs, reported).output
        x, y = sorted(node.inputs[:2], key=lambda operand: operand.known is not None)
        if y.known is not None and self._ranges.of(y).magnitude < 2**30:
            with located_at(reported):  # MUL wraps unless it shifts.
                halved: Value = ops.mul(x, ops.const(2 * y.known), shift=1)
            return halved
        return _fitting(node.output, ops.equal(ops.mul(x, y, shift=32), 0), "MUL")
