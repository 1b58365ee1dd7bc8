"""Fails a run in which a decision on doubles is too near to call in f32.

A decision is a comparison, a rounding or an arg max. Each double on the way to one gets a *doubt*:
an estimate of how far its f32 is from it. A tie is a close call only where there is doubt.

There is none about *plain* numbers, which are whole or small sixteenths. A double that is not plain
is never narrowed to one, and arithmetic from plain numbers to a plain number is exact.
"""

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math.casts import cast
from tosaspv.decompose.math.logic import where
from tosaspv.decompose.operands import filled
from tosaspv.ir import Array, DType, Location, Node, Value
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.declaration import Operator, current_location, operator_of
from tosaspv.ops.traits import Trait

_WHOLE_BELOW, _SIXTEENTHS_BELOW = 2.0**23, 2.0**7
_EXACT_RESULTS_BELOW = 2.0**19
"""A whole number times a sixteenth needs four more bits."""
_ROUNDING, _SEVERAL_ROUNDINGS, _MOST_MAGNIFIED = 2.0**-22, 2.0**-20, 2.0**-10
_TINY = 2.0**-60
_COMPARISONS = (ops.equal, ops.greater, ops.greater_equal)
_ROUNDINGS = (ops.floor, ops.ceil)
_SIGNS = (ops.abs, ops.negate)
_LINEAR = (ops.add, ops.sub, ops.mul, ops.reduce_sum, ops.matmul, ops.cast, *_SIGNS, *_ROUNDINGS)
_TRANSCENDENTAL = (ops.exp, ops.log, ops.erf, ops.sigmoid, ops.tanh, ops.sin, ops.cos)
_KEEPING_EACH = (ops.reshape, ops.transpose, ops.negate, ops.reduce_max, ops.reduce_min)


def _are_plain(numbers: Array) -> Array:
    steps = np.where(np.abs(numbers) < _SIXTEENTHS_BELOW, 16, 1) * numbers
    return np.asarray((np.abs(numbers) < _WHOLE_BELOW) & (np.floor(steps) == steps))


def _is_plain(x: Value, below: float = _WHOLE_BELOW) -> Value:
    steps = where(ops.greater(_SIXTEENTHS_BELOW, ops.abs(x)), ops.mul(x, 16), x)
    return _all([ops.greater(below, ops.abs(x)), ops.equal(ops.floor(steps), steps)])


def narrowed(doubles: Array) -> Array:
    """The nearest f32 or, if only that is plain, its neighbour on the double's side."""
    nearest = doubles.astype(np.float32)
    beyond = np.where(doubles > nearest, np.float32(np.inf), np.float32(-np.inf))
    least = np.copysign(np.finfo(np.float32).tiny, beyond)  # A device may take less for zero.
    neighbours = np.where(nearest == 0, least, np.nextafter(nearest, beyond))
    return np.where(_are_plain(nearest) & (nearest != doubles), neighbours, nearest)


def sums_products(node: Node) -> bool:
    return node.op is ops.matmul or operator_of(node).has(Trait.CONVOLVES)


def product_like(product: Node, left: Value, right: Value) -> Value:
    """The sums that `product` would make of these two, with no bias."""
    zeros = (filled(0, each.dtype, each.shape) for each in product.inputs[2:])
    return product.with_inputs([left, right, *zeros], current_location()).output


class CloseCalls:
    """Follows a pass over a graph. `doubles` are its nodes on doubles, in order.

    Only decisions among `visible` are judged. The caller's doubles are `inputs`.
    """

    def __init__(
        self, doubles: Sequence[Node], visible: Collection[Node], inputs: Collection[Value]
    ) -> None:
        self._inputs = inputs
        self._doubles = set(doubles)
        self._opaque = {node.location for node in doubles if not _is_linear(node)}
        """Source operators whose own steps say nothing of their error, as those of a quotient."""
        self._steps: dict[Location, list[Node]] = defaultdict(list)
        """Of each of those, the steps so far that a decision depends on."""
        users: dict[Value, list[Node]] = defaultdict(list)
        self._operators: dict[Location, list[Node]] = defaultdict(list)
        for node in doubles:
            self._operators[node.location].append(node)
            for operand in node.inputs:
                users[operand].append(node)
        self._decisions = {
            node
            for node in visible
            if node.location not in self._opaque and _decides(node, users[node.output])
        }
        self.decisive: set[Value] = set()
        """The doubles on which a decision depends."""
        for node in reversed(doubles):
            if node in self._decisions or node.output in self.decisive:
                self.decisive.update(_floats(node.inputs))
        self._new: dict[Value, Value] = {}
        self._doubts: dict[Value, Value] = {}

    def is_clear(self, node: Node, operands: Sequence[Value], result: Value) -> Value | None:
        """Hears what each of `doubles` has become. For a decision, gives whether it is safe."""
        if node not in self._decisions and node.output not in self.decisive:
            return None
        self._new.update(zip((*node.inputs, node.output), (*operands, result), strict=True))
        for operand in _floats(node.inputs):
            source = operand.producer
            is_inner = source and source.location == node.location
            if operand not in self._doubts and not (is_inner and node.location in self._opaque):
                self._doubts[operand] = self._first_doubt(operand)
        if node.location in self._opaque:
            self._steps[node.location].append(node)
        elif node.output in self.decisive:
            doubt = self._passed_on(node)
            self._doubts[node.output] = shapes.broadcast_to(doubt, result.shape)
        if node not in self._decisions:
            return None
        return ops.logical_not(_over_all(ops.reduce_any, self._are_close(node), result.rank))

    def _first_doubt(self, old: Value) -> Value:
        x = self._new[old]
        if old.known is not None:
            numbers = without_repeats(old.known)
            is_exact = _are_plain(numbers) | ~np.isfinite(numbers)
            doubts = np.where(is_exact, 0, np.abs(numbers) * _ROUNDING).astype(np.float32)
            return ops.const(np.broadcast_to(doubts, x.shape))
        if old in self._inputs:
            return where(_is_plain(x), 0, ops.mul(ops.abs(x), _ROUNDING))
        if old.producer in self._doubles:
            return self._of_opaque(self._steps[old.producer.location], x)
        return filled(0, x.dtype, x.shape)

    def _of_opaque(self, steps: Sequence[Node], y: Value) -> Value:
        """Its relative error is taken as the worst of its operands', and a few roundings."""
        made = {step.output for step in steps}
        taken = dict.fromkeys(x for step in steps for x in _floats(step.inputs) if x not in made)
        is_each_apart = all(map(_keeps_places, steps))
        may_be_exact = _may_be_exact(self._operators[steps[0].location])
        exact = [ops.logical_and(_is_plain(y, _EXACT_RESULTS_BELOW), may_be_exact)]
        share = filled(0, y.dtype, (1,) * y.rank)
        for old in (each for each in taken if each.known is None):
            if is_each_apart:
                size = ops.maximum(ops.abs(self._new[old]), _TINY)
                own = ops.mul(self._doubts[old], ops.reciprocal(size))
                share = ops.maximum(share, shapes.with_rank(own, y.rank))
            exact.append(self._is_exact(old, y.rank, is_each_apart))
        relative = ops.add(ops.minimum(share, _MOST_MAGNIFIED), _SEVERAL_ROUNDINGS)
        # The last term keeps the doubt of an operand that has cancelled to 0.
        return where(_all(exact), 0, ops.add(ops.mul(ops.abs(y), relative), ops.mul(share, _TINY)))

    def _is_exact(self, old: Value, rank: int, is_each_apart: bool) -> Value:
        each = _all([ops.equal(self._doubts[old], 0), _is_plain(self._new[old])])
        if is_each_apart:
            return shapes.with_rank(each, rank)
        return _over_all(ops.reduce_all, each, rank)

    def _passed_on(self, node: Node) -> Value:
        operator, y, floats = operator_of(node), self._new[node.output], _floats(node.inputs)
        xs, doubts = [self._new[old] for old in floats], [self._doubts[old] for old in floats]
        if not floats or node.op in _ROUNDINGS:
            return filled(0, y.dtype, y.shape)
        if node.op in _SIGNS:
            return doubts[0]
        assert y.producer
        if operator.has(Trait.MOVES_DATA) or node.op in (ops.select, ops.max_pool2d):
            moved = [self._doubts.get(old, self._new[old]) for old in node.inputs]
            return y.producer.with_inputs(moved, current_location()).output
        if operator.has(Trait.CHOOSES):
            rivals = (where(_are_within(x, y, e), e, 0) for x, e in zip(xs, doubts, strict=True))
            most: Value = functools.reduce(ops.maximum, rivals)
            is_reduced = operator.has(Trait.REDUCES)
            return ops.reduce_max(most, node.attributes["axis"]) if is_reduced else most
        inherited, size = _error_and_size(y.producer, doubts)
        exact = [self._is_exact(old, y.rank, operator.has(Trait.ELEMENTWISE)) for old in floats]
        exact.append(_is_plain(y, _EXACT_RESULTS_BELOW))
        return where(_all(exact), 0, ops.add(inherited, ops.mul(size, _ROUNDING)))

    def _are_close(self, decision: Node) -> Value:
        first, *others = decision.inputs
        x, doubt = self._new[first], self._doubts[first]
        if decision.op in _ROUNDINGS:
            return _are_within(x, ops.floor(ops.add(x, 0.5)), doubt)
        if decision.op is ops.cast:
            return _are_within(x, ops.add(ops.floor(x), 0.5), doubt)
        if decision.op is ops.argmax:
            axis = decision.attributes["axis"]
            best = ops.reduce_max(x, axis)
            own = ops.reduce_max(where(ops.equal(x, best), doubt, 0), axis)
            return _has_several(_are_within(x, best, ops.add(doubt, own)), [axis])
        [second] = others
        are_close = _are_within(x, self._new[second], ops.add(doubt, self._doubts[second]))
        axes = [axis for axis, size in enumerate(second.shape) if size < first.shape[axis]]
        # As in sorting, or in finding a maximum again, each element also meets itself.
        meets_itself = axes and _origin(first) is _origin(second)
        return _has_several(are_close, axes) if meets_itself else are_close


def _floats(values: Iterable[Value]) -> list[Value]:
    return [value for value in values if value.dtype is DType.FP32]


def _is_linear(node: Node) -> bool:
    traits = (Trait.MOVES_DATA, Trait.CHOOSES, Trait.CONVOLVES)
    is_listed = node.op in _LINEAR or any(map(operator_of(node).has, traits))
    return is_listed or not _floats(node.outputs)


def _keeps_places(node: Node) -> bool:
    if node.op is ops.reshape:
        return node.output.shape[node.output.rank - node.inputs[0].rank :] == node.inputs[0].shape
    return operator_of(node).has(Trait.ELEMENTWISE)


def _may_be_exact(steps: Sequence[Node]) -> bool:
    """Whether an operator is a quotient, a root or a power, and its own constants are plain."""
    if any(step.op is ops.pow for step in steps):
        takers = [step for step in steps if step.op is ops.abs]  # Others take coefficients too.
    elif any(step.op in _TRANSCENDENTAL for step in steps):
        return False
    else:
        takers = [step for step in steps if step.op is not ops.mul]  # That takes a reciprocal.
    constants = (x.known for step in takers for x in _floats(step.inputs))
    return all(_is_benign(each) for each in constants if each is not None)


def _is_benign(constant: Array) -> bool:
    """Exact quotients and roots work with powers of two, and with the f32 just under 1."""
    numbers = without_repeats(constant)
    is_own = np.isin(np.abs(np.frexp(numbers)[0]), (0.5, 1 - 2.0**-24, np.inf))
    return bool((_are_plain(numbers) | is_own).all())


def _decides(node: Node, users: Sequence[Node]) -> bool:
    if not _floats(node.inputs[:1]):
        return False
    if node.op not in _COMPARISONS:
        is_to_integers = node.op is ops.cast and node.output.dtype.is_integer
        return is_to_integers or node.op in (*_ROUNDINGS, ops.argmax)
    # An operator that picks between two functions of its operand, as a leaky ReLU, does not jump.
    joins_pieces = users and all(
        user.op is ops.select
        and user.location == node.location
        and all(each.known is None for each in user.inputs)
        for user in users
    )
    return not (joins_pieces or node.inputs[0] is node.inputs[1])


def _origin(value: Value) -> Value:
    while node := value.producer:
        varying = [each for each in _floats(node.inputs) if each.known is None]
        if node.op not in (*_KEEPING_EACH, ops.select) or len(varying) != 1:
            break
        [value] = varying
    return value


def _error_and_size(node: Node, doubts: Sequence[Value]) -> tuple[Value, Value]:
    """Of a sum or a product: what its operands' doubts come to, and the size that it rounds at."""
    sizes = [ops.abs(x) for x in _floats(node.inputs)]
    if node.op in (ops.add, ops.sub):
        return ops.add(*doubts), ops.abs(node.output)
    if node.op is ops.reduce_sum:
        axis = node.attributes["axis"]
        return ops.reduce_sum(doubts[0], axis), ops.reduce_sum(sizes[0], axis)
    times = ops.mul if node.op is ops.mul else functools.partial(product_like, node)
    return ops.add(times(sizes[0], doubts[1]), times(doubts[0], sizes[1])), times(*sizes[:2])


def _are_within(a: Value, b: Value, margin: Value) -> Value:
    """Nothing is within a margin of 0."""
    within: Value = ops.greater(margin, ops.abs(ops.sub(a, b)))
    return within


def _has_several(flags: Value, axes: Sequence[int]) -> Value:
    several: Value = ops.greater(
        functools.reduce(ops.reduce_sum, axes, cast(flags, DType.INT32)), 1
    )
    return several


def _all(conditions: Sequence[Value]) -> Value:
    return functools.reduce(ops.logical_and, conditions)


def _over_all(reduce: Operator, flags: Value, rank: int) -> Value:
    return shapes.reshape(reduce(shapes.reshape(flags, (-1,)), 0), (1,) * rank)
