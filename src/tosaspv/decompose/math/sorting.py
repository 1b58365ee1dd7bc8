"""The greatest or least elements along an axis, in order."""

import math
from typing import NamedTuple

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.layout.indexing import take_along_axis
from tosaspv.decompose.layout.padding import pad_axis
from tosaspv.decompose.math import logic, reductions
from tosaspv.decompose.math.casts import cast, widened
from tosaspv.decompose.math.scans import doublings
from tosaspv.decompose.operands import axis_within, demand, filled, lowest, positions
from tosaspv.ir import DType, Value
from tosaspv.ops.ranges import Ranges

_MOST_PAIRS = 2**22
"""Comparing every pair takes a dozen operators, and a sorting network hundreds but less work."""


class _Entries(NamedTuple):
    """Keys, and the places that they came from."""

    keys: Value
    places: Value

    def precede(self, others: "_Entries") -> Value:
        is_tied = ops.equal(self.keys, others.keys)
        wins_tie = ops.logical_and(is_tied, ops.greater(others.places, self.places))
        return ops.logical_or(ops.greater(self.keys, others.keys), wins_tie)


def top_k(x: Value, k: int, axis: int = -1, largest: bool = True) -> tuple[Value, Value]:
    """The elements, and their places as i32. Equal ones keep their order. NaN is the greatest."""
    axis = axis_within(axis, x.rank)
    size = x.shape[axis]
    demand(1 <= k <= size, "value", "k must be from 1 to the axis's size", k=k, size=size)
    last = shapes.move_axis(x, axis, -1)
    keys = shapes.reshape(widened(last), (-1, size))
    is_nan = logic.is_nan(keys) if x.dtype.is_float else None
    if is_nan:
        keys = logic.where(is_nan, math.inf, keys)
    if not largest:
        keys = reductions.in_reverse_order(keys)
    # NaN ties with infinity, so its place is moved to where it wins or loses that tie.
    width = 1 << (size - 1).bit_length()
    ties = positions(size, 1, 2)
    if is_nan:
        ties = logic.where(is_nan, ops.add(ties, -width if largest else width), ties)
    if k == 1:
        is_best = ops.equal(keys, ops.reduce_max(keys, 1))
        order = ops.reduce_min(logic.where(is_best, ties, 2 * width), 1)
    elif keys.type.size * size <= _MOST_PAIRS:
        order = _by_counting(_Entries(keys, ties))
    else:
        order = _by_merging(_Entries(keys, ties), k)
    order = ops.bitwise_and(order, width - 1)
    places = shapes.reshape(_below(shapes.slice_axis(order, 1, 0, k), size), (*last.shape[:-1], k))
    elements = take_along_axis(last, places, -1, from_end=False)
    return shapes.move_axis(elements, -1, axis), shapes.move_axis(places, -1, axis)


def _below(places: Value, size: int) -> Value:
    """This changes none of them, but shows range analysis that they need no check."""
    return places if Ranges().of(places).high < size else ops.minimum(places, size - 1)


def _by_counting(entries: _Entries) -> Value:
    """An element belongs after as many others as precede it."""
    rows, size = entries.keys.shape
    these, others = (_Entries(*(shapes.unsqueeze(x, axis) for x in entries)) for axis in (2, 1))
    ranks = _below(reductions.total(cast(others.precede(these), DType.INT32), 2), size)
    places = shapes.broadcast_to(these.places, (rows, size, 1))
    return shapes.squeeze(ops.scatter(filled(0, DType.INT32, places.shape), ranks, places), 2)


def _by_merging(given: _Entries, k: int) -> Value:
    """A bitonic sorting network. Once its runs hold `k`, each merge drops its worse half."""
    rows, size = given.keys.shape
    width = 1 << (size - 1).bit_length()
    keys = pad_axis(given.keys, 1, 0, width - size, lowest(given.keys.dtype))
    places = pad_axis(
        shapes.broadcast_to(given.places, (rows, size)), 1, 0, width - size, 2 * width
    )
    entries, run = _Entries(keys, places), 1
    for _ in doublings(width):
        entries, worse = _exchanged(entries, run, mirrored=True)
        distances = reversed([*doublings(run)])
        if run < k:
            entries, run = _joined(entries, worse), 2 * run
        for distance in distances:
            entries = _joined(*_exchanged(entries, distance))
    return shapes.reshape(entries.places, (rows, run))


def _exchanged(entries: _Entries, run: int, mirrored: bool = False) -> tuple[_Entries, _Entries]:
    """Pair each run with the next, and give the better and the worse of every two elements."""
    halves = [shapes.split(shapes.reshape(x, (-1, 2 * run)), (run, run), 1) for x in entries]
    first = _Entries(*(left for left, _ in halves))
    second = _Entries(*(shapes.flip(right, 1) if mirrored else right for _, right in halves))
    in_order = [first.precede(second)] * 2
    better, worse = (
        map(ops.select, in_order, first, second),
        map(ops.select, in_order, second, first),
    )
    return _Entries(*better), _Entries(*worse)


def _joined(first: _Entries, second: _Entries) -> _Entries:
    return _Entries(*(ops.concat(pair, 1) for pair in zip(first, second, strict=True)))
