"""Operators that only move elements, and so become index arithmetic."""

from collections.abc import Sequence

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.kernel.elements.element_functions import Source, indexed, pointwise
from tosaspv.codegen.kernel.storage import Element
from tosaspv.codegen.shader import Bool, Index, Position, Shader, ravel, select, unravel
from tosaspv.ir import Ints


def _moved(position: Position, axis: int, index: Index) -> Position:
    return (*position[:axis], index, *position[axis + 1 :])


def read_padded(
    source: Source, position: Sequence[Index], fill: Element, keep: Bool | bool = True
) -> Element:
    """The element at `position`, or `fill` where that lies outside or `keep` is false."""
    placed = list(zip(position, source.shape, strict=True))
    for index, size in placed:
        inside = index.within(size)
        if inside is False:
            return fill
        keep &= inside
    return select(keep, source.at([index.confined(size) for index, size in placed]), fill)


@indexed(ops.reshape)
def _reshape(input1: Source, shape: Ints, at: Position, shader: Shader) -> Element:
    return input1.at(unravel(ravel(shader, at, shape), input1.shape))


@indexed(ops.transpose)
def _transpose(input1: Source, perms: Ints, at: Position) -> Element:
    return input1.at([at[perms.index(axis)] for axis in range(len(perms))])


@indexed(ops.slice, offsets=1)
def _slice(input1: Source, start: Position, at: Position) -> Element:
    return input1.at([index + first for index, first in zip(at, start, strict=True)])


@indexed(ops.reverse)
def _reverse(input1: Source, axis: int, at: Position) -> Element:
    return input1.at(_moved(at, axis, input1.shape[axis] - 1 - at[axis]))


@indexed(ops.tile)
def _tile(input1: Source, at: Position) -> Element:
    return input1.at([index % size for index, size in zip(at, input1.shape, strict=True)])


@indexed(steps.repeat)
def _repeat(input: Source, counts: Ints, start: Ints, at: Position) -> Element:
    axes = zip(at, start, counts, strict=True)
    return input.at([(index + first) // count for index, first, count in axes])


@indexed(ops.pad, offsets=1)
def _pad(
    input1: Source, padding: Position, pad_const: Source, at: Position, shader: Shader
) -> Element:
    position = [index - before for index, before in zip(at, padding[::2], strict=True)]
    return read_padded(input1, position, pad_const.at([Index(shader, 0)]))


@indexed(ops.concat)
def _concat(input1: Sequence[Source], axis: int, at: Position) -> Element:
    index, element = at[axis], None
    for source in input1:
        size = source.shape[axis]
        inside = index.within(size)
        if inside is not False:
            candidate = source.at(_moved(at, axis, index.confined(size)))
            element = candidate if element is None else select(inside, candidate, element)
        index -= size
    return element


pointwise(ops.identity)(lambda input1: input1)
