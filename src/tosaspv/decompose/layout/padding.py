"""Padding with a value or with a tensor's own elements, and spreading elements apart."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.operands import Operand, demand, demand_table, single
from tosaspv.ir import Array, Value

Pads: TypeAlias = Sequence[tuple[int, int]]
"""For each axis, the amounts before and after."""

_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def pad(x: Value, pads: Pads, mode: str = "constant", fill: Operand = 0) -> Value:
    """As `numpy.pad`. A negative amount crops."""
    demand(mode in _MODES, "value", f"the mode must be one of {', '.join(_MODES)}", mode=mode)
    statement = "there must be two amounts for each axis"
    demand(len(pads) == x.rank, "length", statement, input=x.type, pads=tuple(pads))
    added = [(max(before, 0), max(after, 0)) for before, after in pads]
    kept = [slice(max(-before, 0), after if after < 0 else None) for before, after in pads]
    if mode == "constant":
        return shapes.sliced(_surrounded(x, added, fill), kept)
    x = shapes.sliced(x, kept)
    for axis, (before, after) in enumerate(added):
        if before or after:
            size = x.shape[axis]
            demand_table(before + size + after)
            places = _sources(np.arange(-before, size + after), size, mode)
            sides = places[:before], places[before + size :]
            first, last = ([shapes.picked(x, axis, side)] if len(side) else [] for side in sides)
            x = shapes.concatenate([*first, x, *last], axis)
    return x


def _sources(places: Array, size: int, mode: str) -> Array:
    """The element that each place, within an axis or beyond it, repeats."""
    if mode == "edge" or size == 1:
        return np.asarray(np.clip(places, 0, size - 1))
    if mode == "wrap":
        return places % size
    if mode == "reflect":
        return np.asarray(np.minimum(places % (2 * size - 2), -places % (2 * size - 2)))
    return np.asarray(np.minimum(places % (2 * size), (-1 - places) % (2 * size)))


def _surrounded(x: Value, pads: Pads, fill: Operand) -> Value:
    if not any(map(any, pads)):
        return x
    if (number := single(fill)) is not None:
        return ops.pad(x, [amount for pair in pads for amount in pair], number)
    assert isinstance(fill, Value)
    for axis, amounts in enumerate(pads):
        sides = (shapes.with_size(x.shape, axis, amount) for amount in amounts)
        first, last = (
            [shapes.broadcast_to(shapes.reshape(fill, ()), side)] if side[axis] else []
            for side in sides
        )
        x = shapes.concatenate([*first, x, *last], axis)
    return x


def pad_axis(x: Value, axis: int, before: int, after: int, fill: Operand = 0) -> Value:
    pads = [(before, after) if each == axis else (0, 0) for each in range(x.rank)]
    return pad(x, pads, fill=fill)


def spread(x: Value, axis: int, step: int, fill: Operand = 0) -> Value:
    """With `fill` between the elements along an axis, which then lie `step` apart."""
    before, size, after = shapes.around(x.shape, axis)
    if step == 1 or size == 1:
        return x
    gapped = pad_axis(shapes.reshape(x, (before, size, 1, after)), 2, 0, step - 1, fill)
    whole = shapes.reshape(gapped, shapes.with_size(x.shape, axis, size * step))
    return shapes.slice_axis(whole, axis, 0, (size - 1) * step + 1)
