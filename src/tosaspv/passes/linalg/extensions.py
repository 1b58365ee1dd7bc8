"""Finding the narrow tensor behind an extended one."""

from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.ir import DType, Node, Value
from tosaspv.ops import wide
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.declaration import Operator
from tosaspv.ops.wide.signless import unsigned, wrapped
from tosaspv.passes.linalg.element_casts import resized
from tosaspv.passes.matching import made_by, rebuilt, uniform

_ZERO_EXTENSIONS = (wide.extui, wide.index_castui)
_MOVES = (ops.pad, ops.reshape, ops.slice, ops.transpose)
_MOST_MOVES = 8


class Extension(NamedTuple):
    op: Operator
    """`extsi`, `extui` or `extf`."""
    source: Value


class Narrow(NamedTuple):
    """An integer tensor of at least 8 bits, and how to read its top bit."""

    value: Value
    is_unsigned: bool


def extension_of(value: Value) -> Extension | None:
    """The extension that makes `value`, whether it is written in MLIR's way or in TOSA's."""
    if (node := value.producer) is None:
        return None
    source = node.inputs[0]
    if source.dtype.bits < value.dtype.bits and source.dtype.is_float == value.dtype.is_float:
        if node.op is wide.extf or (node.op is ops.cast and source.dtype.is_float):
            return Extension(wide.extf, source)
        if node.op in _ZERO_EXTENSIONS or (node.op is ops.cast and source.dtype is DType.BOOL):
            return Extension(wide.extui, source)
        if node.op in (wide.extsi, wide.index_cast, ops.cast):
            return Extension(wide.extsi, source)
    if node.op is ops.bitwise_and and (cast := made_by(source, ops.cast)):
        (narrow,) = cast.inputs
        masks = uniform(node.inputs[1]) == (1 << narrow.dtype.bits) - 1
        if masks and narrow.dtype.is_integer and narrow.shape == value.shape:
            return Extension(wide.extui, narrow)
    return None


def extension_behind(value: Value) -> Extension | None:
    """The same, also from before operators that only move elements, which it makes narrow."""
    moves: list[Node] = []
    while (move := made_by(value, *_MOVES)) and len(moves) < _MOST_MOVES:
        moves.append(move)
        value = move.inputs[0]
    if (extension := extension_of(value)) is None:
        return None
    op, narrow = extension
    for move in reversed(moves):
        if move.op is not ops.pad:
            narrow = rebuilt(move, narrow)
        elif filling := exactly_as(move.inputs[2], narrow.dtype, is_unsigned=op is wide.extui):
            narrow = rebuilt(move, narrow, move.inputs[1], filling)
        else:
            return None
    return Extension(op, narrow)


def narrowest_integer(value: Value) -> Narrow:
    """A bool that no extension gives a sign counts as 0 or 1."""
    is_unsigned = value.dtype is DType.BOOL
    # Zeros above an extended sign are neither kind of extension.
    while (found := extension_of(value)) and not (is_unsigned and found.op is wide.extsi):
        value, is_unsigned = found.source, is_unsigned or found.op is wide.extui
    if value.dtype is DType.BOOL:
        return Narrow(resized(value, DType.INT8, is_unsigned=is_unsigned), is_unsigned=False)
    if value.known is None or value.dtype is DType.INT8:
        return Narrow(value, is_unsigned)
    if is_unsigned:
        numbers = unsigned(without_repeats(value.known), value.dtype.bits)
        value = ops.const(np.broadcast_to(numbers, value.shape), DType.INT48)
    for dtype in (DType.INT8, DType.INT16, DType.INT32):
        for is_unsigned in (False, True):
            if narrow := exactly_as(value, dtype, is_unsigned=is_unsigned):
                return Narrow(narrow, is_unsigned)
    return Narrow(value, is_unsigned=False)


def narrowest_float(value: Value) -> Value:
    while found := extension_of(value):
        value = found.source
    return value


def exactly_as(value: Value, dtype: DType, *, is_unsigned: bool = False) -> Value | None:
    """A constant in a narrower type, if extending that gives the same numbers."""
    if value.known is None:
        return None
    data = without_repeats(value.known)
    if dtype.is_float:
        with np.errstate(all="ignore"):
            narrow = data.astype(np.float32).astype(dtype.numpy)
        fits = np.array_equal(narrow.astype(np.float32), data.astype(np.float32))
    else:
        low, high = (0, (1 << dtype.bits) - 1) if is_unsigned else dtype.range
        fits = low <= int(data.min()) and int(data.max()) <= high
        narrow = wrapped(data, dtype).astype(dtype.numpy) if fits else data
    return ops.const(np.broadcast_to(narrow, value.shape), dtype) if fits else None
