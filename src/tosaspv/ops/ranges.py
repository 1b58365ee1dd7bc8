"""Range analysis: the least and the greatest element that an integer or bool tensor can have."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeAlias

from tosaspv import ops
from tosaspv.ir import DType, NanMode, Node, Op, Value
from tosaspv.ops.conditions import without_repeats


class Range(NamedTuple):
    """Both ends belong to it. A bool is 0 or 1."""

    low: int
    high: int

    @staticmethod
    def of_type(dtype: DType) -> "Range":
        return _EITHER if dtype is DType.BOOL else Range(*dtype.range)

    @staticmethod
    def spanning(numbers: Iterable[int]) -> "Range":
        listed = list(numbers)
        return Range(min(listed), max(listed))

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def has(self, number: int) -> bool:
        return self.low <= number <= self.high

    def is_within(self, other: "Range") -> bool:
        return other.low <= self.low and self.high <= other.high

    def plus(self, other: "Range") -> "Range":
        return Range(self.low + other.low, self.high + other.high)

    def minus(self, other: "Range") -> "Range":
        return Range(self.low - other.high, self.high - other.low)

    def times(self, other: "Range") -> "Range":
        return Range.spanning(a * b for a in self for b in other)


FALSE, TRUE, _EITHER = Range(0, 0), Range(1, 1), Range(0, 1)

RangeOf: TypeAlias = Callable[[Value], Range]
RangeRule: TypeAlias = Callable[[Node, RangeOf], Range | None]
"""A node's results in unbounded integers, from its operands' ranges. None if nothing is known."""
_RULES: dict[Op, RangeRule] = {}


def range_rule(*operators: Op) -> Callable[[RangeRule], RangeRule]:
    def register(function: RangeRule) -> RangeRule:
        _RULES.update(dict.fromkeys(operators, function))
        return function

    return register


class Ranges:
    """Works out only what it is asked, each value once. A float ends the search.

    `given` has ranges that are known already. It looks back through `depth` nodes at most.
    """

    def __init__(self, given: Mapping[Value, Range] | None = None, depth: float = math.inf) -> None:
        self._found = dict(given or {})
        self._depth = depth

    def of(self, value: Value) -> Range:
        waiting = [(value, 0)]
        while waiting:
            latest, depth = waiting[-1]
            node = latest.producer
            if latest in self._found or node is None:
                waiting.pop()
            elif node.op not in _RULES or depth >= self._depth:
                self._found[latest] = Range.of_type(latest.dtype)
            elif missing := [each for each in node.inputs if self._is_missing(each)]:
                waiting += [(each, depth + 1) for each in missing]
            else:
                self._found[latest] = self._fitting(node) or Range.of_type(latest.dtype)
        return self._lookup(value)

    def may_overflow(self, node: Node) -> bool:
        """Whether the exact result of a node on integers may lie outside its type."""
        for operand in filter(self._is_missing, node.inputs):
            self.of(operand)
        return self._fitting(node) is None

    def _is_missing(self, value: Value) -> bool:
        return not (value in self._found or value.producer is None or value.dtype.is_float)

    def _fitting(self, node: Node) -> Range | None:
        exact = _RULES[node.op](node, self._lookup)
        return exact if exact and exact.is_within(Range.of_type(node.output.dtype)) else None

    def _lookup(self, value: Value) -> Range:
        if value not in self._found:
            if value.known is None or not value.known.size:
                return Range.of_type(value.dtype)
            data = without_repeats(value.known)
            self._found[value] = Range(int(data.min()), int(data.max()))
        return self._found[value]


def _union(*ranges: Range) -> Range:
    return Range.spanning(end for each in ranges for end in each)


def _made_by(value: Value, op: Op) -> Node | None:
    node = value.producer
    return node if node and node.op is op else None


@range_rule(ops.identity, ops.reshape, ops.reverse, ops.slice, ops.tile, ops.transpose)
@range_rule(ops.gather, ops.max_pool2d, ops.reduce_max, ops.reduce_min)
@range_rule(ops.reduce_all, ops.reduce_any)
def _some_of_the_first(node: Node, of: RangeOf) -> Range:
    return of(node.inputs[0])


range_rule(ops.concat)(lambda node, of: _union(*map(of, node.inputs)))
range_rule(ops.pad, ops.scatter)(lambda node, of: _union(*map(of, node.inputs[::2])))
range_rule(ops.bitwise_not)(lambda node, of: Range(-1, -1).minus(of(node.inputs[0])))
range_rule(ops.logical_not)(lambda node, of: TRUE.minus(of(node.inputs[0])))
range_rule(ops.clz)(lambda node, of: Range(0, 32))
range_rule(ops.argmax)(lambda node, of: Range(0, max(_length(node) - 1, 0)))


def _length(node: Node) -> int:
    """Of the reduced axis. One that is unknown may be as long as any."""
    length: int = node.inputs[0].shape[node.attributes["axis"]]
    return length if length >= 0 else DType.INT32.range[1]


@range_rule(ops.negate)
def _negated(node: Node, of: RangeOf) -> Range:
    x, input_zero_point, zero_point = map(of, node.inputs)
    return zero_point.plus(input_zero_point).minus(x)


@range_rule(ops.cast)
def _converted(node: Node, of: RangeOf) -> Range | None:
    if node.inputs[0].dtype.is_float:
        return _whole_numbers_around(node.inputs[0])
    x = of(node.inputs[0])
    return _truth(not x.has(0), x == FALSE) if node.output.dtype is DType.BOOL else x


def _whole_numbers_around(x: Value) -> Range | None:
    """Of floats, only those that a CLAMP has rid of NaN have a range."""
    while x.producer and x.producer.op in (ops.ceil, ops.floor, ops.reshape, ops.transpose):
        x = x.producer.inputs[0]
    clamp = _made_by(x, ops.clamp)
    if clamp is None or clamp.attributes["nan_mode"] != NanMode.IGNORE:
        return None
    least, most = clamp.attributes["min_val"], clamp.attributes["max_val"]
    return Range(math.floor(least), math.ceil(most)) if math.isfinite(most - least) else None


@range_rule(ops.table)
def _entries(node: Node, of: RangeOf) -> Range:
    entries = of(node.inputs[1])
    return entries if node.output.dtype is DType.INT8 else entries.times(Range(128, 128))


@range_rule(ops.rescale)
def _rescaled(node: Node, of: RangeOf) -> Range | None:
    if node.attributes["input_unsigned"] or node.attributes["output_unsigned"]:
        return None
    x, multiplier, shift, input_zero_point, zero_point = map(of, node.inputs)
    scaled = _shifted_right(x.minus(input_zero_point).times(multiplier), shift)
    return scaled and Range(scaled.low - 1, scaled.high + 2).plus(zero_point)  # For the roundings.


@range_rule(ops.clamp)
def _clamped(node: Node, of: RangeOf) -> Range:
    least, most = int(node.attributes["min_val"]), int(node.attributes["max_val"])
    return Range(*(min(max(end, least), most) for end in of(node.inputs[0])))


@range_rule(ops.maximum, ops.logical_or)
def _greater_of(node: Node, of: RangeOf) -> Range:
    a, b = map(of, node.inputs)
    return Range(max(a.low, b.low), max(a.high, b.high))


@range_rule(ops.minimum, ops.logical_and)
def _lesser_of(node: Node, of: RangeOf) -> Range:
    a, b = map(of, node.inputs)
    return Range(min(a.low, b.low), min(a.high, b.high))


@range_rule(ops.abs)
def _absolute(node: Node, of: RangeOf) -> Range:
    x = of(node.inputs[0])
    return Range(max(x.low, -x.high, 0), x.magnitude)


def _truth(always: bool, never: bool) -> Range:
    return TRUE if always else FALSE if never else _EITHER


@range_rule(ops.equal, ops.greater, ops.greater_equal)
def _compared(node: Node, of: RangeOf) -> Range | None:
    if node.inputs[0].dtype.is_float:
        return None
    gap = of(node.inputs[0]).minus(of(node.inputs[1]))
    if node.op is ops.equal:
        return _truth(gap == Range(0, 0), not gap.has(0))
    least = int(node.op is ops.greater)
    return _truth(gap.low >= least, gap.high < least)


@range_rule(ops.select)
def _selected(node: Node, of: RangeOf) -> Range:
    condition, if_true, if_false = map(of, node.inputs)
    return {TRUE: if_true, FALSE: if_false}.get(condition, _union(if_true, if_false))


@range_rule(ops.add)
def _sum(node: Node, of: RangeOf) -> Range:
    """In `x + (size if x < 0 else 0)`, which counts from the end, each sign has its own term."""
    x, term = node.inputs
    choice = _made_by(term, ops.select)
    if not (choice and of(x).low < 0 <= of(x).high and _asks_if_negative(choice.inputs[0], x, of)):
        return of(x).plus(of(term))
    _, if_negative, otherwise = map(of, choice.inputs)
    return _union(Range(of(x).low, -1).plus(if_negative), Range(0, of(x).high).plus(otherwise))


def _asks_if_negative(condition: Value, x: Value, of: RangeOf) -> bool:
    if (choice := _made_by(condition, ops.select)) and of(choice.inputs[0]) == FALSE:
        condition = choice.inputs[2]
    test = _made_by(condition, ops.greater)
    return test is not None and test.inputs[1] is x and of(test.inputs[0]) == Range(0, 0)


@range_rule(ops.sub)
def _difference(node: Node, of: RangeOf) -> Range:
    """`x - x / y * y` is a remainder, which has the sign of `x` and is smaller than `y`."""
    x, subtracted = node.inputs
    if (greatest := _made_by(x, ops.reduce_max)) and greatest.inputs[0] is subtracted:
        return Range(0, of(x).high - of(x).low)  # As in a softmax.
    division = _division_undone(subtracted.producer, of)
    if division is None or division.inputs[0] is not x:
        return of(x).minus(of(subtracted))
    most = max(of(division.inputs[1]).magnitude - 1, 0)
    return Range(max(min(of(x).low, 0), -most), min(max(of(x).high, 0), most))


def _division_undone(node: Node | None, of: RangeOf) -> Node | None:
    """The INTDIV, if the node is `x / y * y`."""
    if node is None or node.op is not ops.mul or of(node.inputs[2]) != Range(0, 0):
        return None
    quotient = node.inputs[0]
    if (floored := _made_by(quotient, ops.sub)) and of(floored.inputs[1]) == Range(0, 0):
        quotient = floored.inputs[0]
    division = _made_by(quotient, ops.intdiv)
    return division if division and division.inputs[1] is node.inputs[1] else None


@range_rule(ops.mul)
def _product(node: Node, of: RangeOf) -> Range | None:
    if division := _division_undone(node, of):
        return _union(of(division.inputs[0]), Range(0, 0))
    a, b, shift = map(of, node.inputs)
    if shift.low != shift.high:
        return None
    half = (1 << shift.low) >> 1
    return _shifted_right(a.times(b).plus(Range(half, half)), shift)


@range_rule(ops.intdiv)
def _quotient(node: Node, of: RangeOf) -> Range | None:
    x, y = map(of, node.inputs)
    divisors = [each for each in (*y, -1, 1) if each and y.has(each)]
    quotients = [abs(a) // abs(b) * (1 if a * b > 0 else -1) for a in x for b in divisors]
    return Range.spanning(quotients) if quotients else None


@range_rule(ops.reduce_sum)
def _total(node: Node, of: RangeOf) -> Range:
    """It has every partial sum."""
    return of(node.inputs[0]).times(Range(1, _length(node)))


def _shifted_right(x: Range, amount: Range) -> Range | None:
    if not amount.is_within(Range(0, 63)):
        return None
    return Range.spanning(a >> b for a in x for b in amount)


@range_rule(ops.arithmetic_right_shift, ops.logical_right_shift)
def _right_shift(node: Node, of: RangeOf) -> Range | None:
    x, amount = map(of, node.inputs)
    bits = node.output.dtype.bits
    if node.op is ops.logical_right_shift and x.low < 0:
        x = Range(0, 2**bits - 1)
    shifted = _shifted_right(x, amount) if amount.high < bits else None
    return shifted and shifted.plus(Range(0, int(node.attributes.get("round", False))))


@range_rule(ops.logical_left_shift)
def _left_shift(node: Node, of: RangeOf) -> Range | None:
    x, amount = map(of, node.inputs)
    is_defined = amount.is_within(Range(0, node.output.dtype.bits - 1))
    return x.times(Range(1 << amount.low, 1 << amount.high)) if is_defined else None


@range_rule(ops.bitwise_and)
def _common_bits(node: Node, of: RangeOf) -> Range | None:
    masks = [each.high for each in map(of, node.inputs) if each.low >= 0]
    return Range(0, min(masks)) if masks else None


@range_rule(ops.bitwise_or, ops.bitwise_xor)
def _any_bits(node: Node, of: RangeOf) -> Range:
    both = _union(*map(of, node.inputs))
    limit = 1 << max(both.high, ~both.low, 0).bit_length()
    return Range(-limit if both.low < 0 else 0, limit - 1)
