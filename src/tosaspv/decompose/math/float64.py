"""float64, which a graph holds as f32, and so only where f32's 24 bits are known to be enough.

A reader builds an operator on doubles as it would on f32, at a location that has `FITS_FLOAT32` as
its requirement. `with_float64_checked` then has a run fail where a double outgrows f32's whole
numbers, where a sum cancels so far that mostly rounding is left, or where a decision is too near to
call. Doubles that only lie between narrower floats go unchecked: they are as precise as the model's
own numbers.
"""

import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np

from tosaspv import ops
from tosaspv.decompose.guards import joins_branches, required
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math.close_calls import CloseCalls, narrowed, product_like, sums_products
from tosaspv.decompose.math.logic import where
from tosaspv.ir import Array, Constant, DType, Graph, Node, TensorType, Value
from tosaspv.ir.mapping import map_graph
from tosaspv.ops.conditions import require, without_repeats
from tosaspv.ops.declaration import current_location, located_at, operator_of
from tosaspv.ops.traits import Trait
from tosaspv.support.errors import Requirement

_NO_FLOAT64 = "as TOSA has no 64-bit floats"
FITS_FLOAT32 = Requirement(
    "precision", "precision", f"a double must be less than 2^24 in magnitude, {_NO_FLOAT64}"
)
_KEEPS_DIGITS = f"a sum of doubles must not cancel to under 2^-10 of its terms, {_NO_FLOAT64}"
_IS_CLEAR = f"a decision on doubles must not hang on their digits after the 24th bit, {_NO_FLOAT64}"
_STEP_APART = FITS_FLOAT32._replace(condition="step")
_WHOLE_BELOW = 2.0**24
_LEAST_SHARE = 2.0**-10
_FLOAT32 = np.finfo(np.float32)
_FILL = float(np.nextafter(_FLOAT32.max, np.float32(0)))
"""Stands for a mask's fill beyond f32. It is not the greatest f32, which is a fill of its own."""
_LEAST_FILL = 1e300
_SUMS = (ops.add, ops.sub, ops.reduce_sum)
_MAY_GIVE_INFINITY = (ops.add, ops.sub, ops.log, ops.cast)
"""From operands that have passed their checks, these do so only where doubles would."""


def constant(data: Array, name: str = "") -> Value:
    """Elements of float64. A mask's fill, such as the least double, may be among them."""
    distinct = without_repeats(data)
    sizes = np.abs(np.where(np.isfinite(distinct), distinct, 0))
    is_fill = sizes >= _LEAST_FILL
    largest = np.where(is_fill, 0, sizes).max(initial=0)
    fits = largest == 0 or _FLOAT32.tiny <= largest <= _FLOAT32.max
    statement = f"a constant of doubles must be within the range of f32, {_NO_FLOAT64}"
    require(fits, "precision", statement, magnitude=float(largest))
    held = narrowed(np.where(is_fill, np.copysign(_FILL, distinct), distinct))
    return Constant(TensorType(DType.FP32, data.shape), np.broadcast_to(held, data.shape), name)


def is_on_doubles() -> bool:
    """Whether the operator that is being built works on doubles."""
    return current_location().requirement is FITS_FLOAT32


def step_apart() -> AbstractContextManager[None]:
    """On doubles, this block is checked as an operator of its own, as a rounding must be."""
    location = current_location()
    return located_at(location._replace(requirement=_STEP_APART) if is_on_doubles() else location)


def with_float64_checked(graph: Graph) -> Graph:
    if not any(map(_is_float64, graph.nodes)):
        return graph
    is_double = [record.caller_dtype == np.float64 for record in graph.interface.outputs]
    narrowing = _Narrowing(graph)
    converted = map_graph(graph, narrowing.convert)
    outputs = zip(graph.outputs.values(), converted.outputs.values(), is_double, strict=True)
    checked = converted.with_outputs(narrowing.output(*each) for each in outputs)
    inputs = tuple(
        record._replace(is_decisive=True) if value in narrowing.decisive_inputs else record
        for value, record in zip(graph.inputs, graph.interface.inputs, strict=True)
    )
    return checked.with_interface(graph.interface._replace(inputs=inputs))


def _is_float64(node: Node) -> bool:
    return node.location.requirement in (FITS_FLOAT32, _STEP_APART)


def _may_give_doubles(node: Node) -> bool:
    return _is_float64(node) or joins_branches(node)


def _computes(node: Node) -> bool:
    return not any(map(operator_of(node).has, (Trait.MOVES_DATA, Trait.CHOOSES)))


def _doubles_at(graph: Graph) -> tuple[set[Value], set[Value]]:
    """The inputs and the outputs that are doubles to the caller."""
    sides = zip((graph.inputs, graph.outputs.values()), graph.interface, strict=True)
    inputs, outputs = (
        {value for value, record in zip(*side, strict=True) if record.caller_dtype == np.float64}
        for side in sides
    )
    return inputs, outputs


def _visible(graph: Graph) -> set[Node]:
    """The nodes on doubles that come from, or go to, a caller's doubles or integers."""
    doubles = [node for node in graph.nodes if _may_give_doubles(node)]
    earlier, later = _doubles_at(graph)
    found = set()
    for node in doubles:
        source = node.inputs[0]
        is_from_integers = node.op is ops.cast and source.dtype.is_integer and source.known is None
        if is_from_integers or not earlier.isdisjoint(node.inputs):
            earlier.update(node.outputs)
            found.add(node)
    for node in reversed(doubles):
        if (node.op is ops.cast and node.output.dtype.is_integer) or node.output in later:
            later.update(node.inputs)
            found.add(node)
    return found


def _last_steps(graph: Graph) -> set[Node]:
    """The nodes that give their source operator's results, and not steps on the way to those."""
    wanted = set(graph.outputs.values())
    last = set()
    for node in reversed(graph.nodes):
        if node.output in wanted and _computes(node):
            last.add(node)
        is_passed_on = node.output in wanted and not _computes(node)
        wanted.update(
            operand
            for operand in node.inputs
            if operand.producer and (is_passed_on or operand.producer.location != node.location)
        )
    return last


class _Narrowing:
    def __init__(self, graph: Graph) -> None:
        self._inputs = _doubles_at(graph)[0]
        """The caller's doubles, which may have been moved, and which nothing has checked."""
        self._visible = _visible(graph)
        self._checked = self._visible & _last_steps(graph)
        doubles = [*filter(_may_give_doubles, graph.nodes)]
        self._calls = CloseCalls(doubles, self._visible, frozenset(self._inputs))
        self.decisive_inputs = self._inputs & self._calls.decisive
        self._filled: set[Value] = set()
        """The doubles that may hold a mask's fill."""

    def convert(self, node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        if not _may_give_doubles(node):
            with located_at(node.location._replace(requirement=None)):
                return node.with_inputs([*map(self._as_float32, node.inputs, operands)]).outputs
        if any(map(self._has_fill, node.inputs)):
            self._filled.update(each for each in node.outputs if each.dtype is DType.FP32)
        plain = node.location._replace(requirement=None)
        with located_at(plain):
            if operator_of(node).has(Trait.MOVES_DATA):
                self._inputs.update(() if self._inputs.isdisjoint(node.inputs) else node.outputs)
            else:
                operands = [
                    _small(new, node.op.name, may_be_infinite=True) if old in self._inputs else new
                    for old, new in zip(node.inputs, operands, strict=True)
                ]
            moved = node.with_inputs(operands, plain if _is_float64(node) else None)
            return [self._checked_result(node, moved), *moved.outputs[1:]]

    def _checked_result(self, node: Node, moved: Node) -> Value:
        result: Value = moved.output
        name = node.op.name
        if is_clear := self._calls.is_clear(node, moved.inputs, result):
            result = required(result, is_clear, FITS_FLOAT32.rule, _IS_CLEAR, name)
        if result.dtype is not DType.FP32:
            return result
        if node in self._checked:
            result = _small(result, name, node.op in _MAY_GIVE_INFINITY)
        is_sum = node.op in _SUMS and node in self._checked
        is_product = sums_products(node) and node in self._visible
        return _uncancelled(result, moved) if is_sum or is_product else result

    def output(self, old: Value, new: Value, is_double: bool) -> Value:
        if old.producer is None or not _may_give_doubles(old.producer):
            return new
        with located_at(old.producer.location._replace(requirement=None)):
            if not is_double:
                return self._as_float32(old, new)
            if old.producer in self._checked and not self._has_fill(old):
                return new
            size = ops.abs(new)
            is_large = ops.logical_and(
                ops.greater_equal(size, _WHOLE_BELOW), ops.greater(np.inf, size)
            )
            return required(
                new, ops.logical_not(is_large), FITS_FLOAT32.rule, FITS_FLOAT32.statement, "output"
            )

    def _has_fill(self, value: Value) -> bool:
        if value.known is None or value.dtype is not DType.FP32:
            return value in self._filled
        return bool((np.abs(without_repeats(value.known)) == _FILL).any())

    def _as_float32(self, old: Value, new: Value) -> Value:
        """A fill becomes infinite where a double is cast to a narrower float."""
        if old not in self._filled:
            return new
        return where(ops.equal(ops.abs(new), _FILL), ops.mul(new, 2.0), new)


def _small(x: Value, operator: str, may_be_infinite: bool) -> Value:
    """NaN and a mask's fill pass."""
    size = ops.abs(x)
    is_large = ops.logical_and(ops.greater_equal(size, _WHOLE_BELOW), ops.greater(_FILL, size))
    if not may_be_infinite:
        is_large = ops.logical_or(is_large, ops.equal(size, np.inf))
    return required(
        x, ops.logical_not(is_large), FITS_FLOAT32.rule, FITS_FLOAT32.statement, operator
    )


def _uncancelled(result: Value, total: Node) -> Value:
    """The largest result is held against the largest term, as some elements cancel by chance."""

    def largest(x: Value) -> Value:
        size = ops.abs(x)
        found: Value = ops.reduce_max(
            shapes.reshape(where(ops.greater(_FILL, size), size, 0), (-1,)), 0
        )
        return found

    if sums_products(total):
        # The root of a sum of squares is what terms of random signs come to.
        squares = product_like(total, *(ops.mul(x, x) for x in total.inputs[:2]))
        term = ops.reciprocal(ops.rsqrt(largest(squares)))
    else:
        term = functools.reduce(ops.minimum, map(largest, total.inputs))
    sizes = shapes.reshape(ops.abs(total.output), (-1,))
    has_cancelled = ops.reduce_all(ops.greater(ops.mul(term, _LEAST_SHARE), sizes), 0)
    holds = shapes.reshape(ops.logical_not(has_cancelled), (1,) * result.rank)
    return required(result, holds, FITS_FLOAT32.rule, _KEEPS_DIGITS, total.op.name)
