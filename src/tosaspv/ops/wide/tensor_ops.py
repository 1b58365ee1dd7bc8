"""Shape casts, slices whose bounds are known only at run time, and single elements."""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from tosaspv.ir import UNKNOWN, Array, DType, Ints, Location, TensorType, Value
from tosaspv.ops.conditions import require
from tosaspv.ops.declaration import located_at, operator
from tosaspv.ops.parameters import derived
from tosaspv.ops.wide.body_math import merged_shape

T = TypeVar("T")


class Span(NamedTuple):
    """What a slice takes of one axis, as three indices."""

    offset: Value
    size: Value
    stride: Value


@operator(None, name="tensor.cast")
def shape_cast(source: Value, shape: Ints) -> TensorType:
    """Promise the sizes in `shape` that are not `UNKNOWN` (-1). A known size stays known."""
    legal = all(size >= 1 or size == UNKNOWN for size in shape)
    require(legal, "dimension", "every size must be at least 1, or unknown", shape=shape)
    return TensorType(source.dtype, merged_shape(source.shape, shape))


@shape_cast.reference
def _shape_cast(source: Array, shape: Ints) -> Array:
    merged_shape(source.shape, shape)
    return source


def extract_slice(
    source: Value,
    offsets: Sequence[int | Value],
    sizes: Sequence[int | Value],
    strides: Sequence[int | Value] | None = None,
    drop: Sequence[int] = (),
) -> Value:
    """Every `strides`-th element from `offsets` on, `sizes` of them. Any may be a run-time index.

    A run-time size leaves its dimension unknown until a `shape_cast` gives it. The axes in `drop`
    have size 1, and are left out of the result.
    """
    location = calling_line()
    strides = [1] * len(offsets) if strides is None else strides
    with slice_by.refusing_at(location):
        bounds = bounds_of(offsets, sizes, strides)
    with located_at(location):
        result: Value = slice_by(source, bounds, drop)
    return result


@operator(None, name="tensor.extract_slice")
def slice_by(source: Value, bounds: Sequence[Value], drop: Ints = ()) -> TensorType:
    """`extract_slice`, with the offset, size and stride of each axis in one list."""
    statement = "there must be an offset, a size and a stride for each axis"
    require(len(bounds) == 3 * source.rank, "length", statement, source=source.type)
    require_indices(bounds)
    sizes = []
    for axis, span in enumerate(spans_of(bounds)):
        offset, size, stride = map(known_index, span)
        _require_inside(source.shape, axis, offset, size, stride)
        sizes.append(UNKNOWN if size is None else size)
    ones = {axis for axis, size in enumerate(sizes) if size == 1}
    statement = "only an axis of size 1 can be dropped"
    require(set(drop) <= ones, "drop", statement, drop=drop, sizes=tuple(sizes))
    return TensorType(source.dtype, tuple(s for axis, s in enumerate(sizes) if axis not in drop))


@slice_by.reference
def _slice_by(source: Array, bounds: Sequence[Array], drop: Ints) -> Array:
    for axis, span in enumerate(_in_threes(bounds)):
        offset, size, stride = map(int, span)
        _require_inside(source.shape, axis, offset, size, stride)
        taken = np.moveaxis(source, axis, 0)[offset :: stride or source.shape[axis]][:size]
        source = np.moveaxis(np.broadcast_to(taken, (size, *taken.shape[1:])), 0, axis)
    return source.squeeze(tuple(set(drop)))


@operator(None, name="tensor.extract")
def extract(source: Value, indices: Sequence[Value] = ()) -> TensorType:
    """One element, as a scalar. There is an index for each axis."""
    statement = "there must be an index for each axis"
    require(len(indices) == source.rank, "length", statement, source=source.type)
    require_indices(indices)
    for axis, index in enumerate(indices):
        _require_inside(source.shape, axis, known_index(index), 1, 1)
    return TensorType(source.dtype, ())


@extract.reference
def _extract(source: Array, indices: Sequence[Array]) -> Array:
    for axis, index in enumerate(indices):
        _require_inside(source.shape, axis, int(index), 1, 1)
    return np.asarray(source[tuple(map(int, indices))])


_IN_A_ROW = derived(lambda elements: (len(elements),))


@operator(None, name="tensor.from_elements")
def from_elements(elements: Sequence[Value], shape: Ints = _IN_A_ROW) -> TensorType:
    """A tensor of these scalars, in row-major order."""
    fits = min(shape, default=1) >= 1 and math.prod(shape) == len(elements)
    statement = "the shape must hold the elements, and at least one"
    require(fits, "element-count", statement, shape=shape, elements=len(elements))
    scalar = TensorType(elements[0].dtype, ())
    for element in elements:
        require(element.type == scalar, "type", f"each element must be {scalar}", it=element.type)
    return TensorType(scalar.dtype, shape)


from_elements.reference(lambda elements, shape: np.stack(elements).reshape(shape))


def bounds_of(offsets: Sequence[T], sizes: Sequence[T], strides: Sequence[T]) -> list[T]:
    lengths = {"offsets": len(offsets), "sizes": len(sizes), "strides": len(strides)}
    require(len(set(lengths.values())) == 1, "length", "the lists must be equally long", **lengths)
    return [index for span in zip(offsets, sizes, strides, strict=True) for index in span]


def spans_of(bounds: Sequence[Value]) -> list[Span]:
    return [Span(*span) for span in _in_threes(bounds)]


def known_index(index: Value) -> int | None:
    return None if index.known is None else int(index.known)


def calling_line() -> Location:
    """Where the builder that calls this was called."""
    caller = sys._getframe(2)
    return Location(caller.f_code.co_filename, caller.f_lineno)


def _in_threes(items: Sequence[T]) -> list[Sequence[T]]:
    return [items[start : start + 3] for start in range(0, len(items), 3)]


def require_indices(indices: Sequence[Value]) -> None:
    for index in indices:
        is_index = index.type == TensorType(DType.INT32, ())
        require(is_index, "type", "an index must be an i32 scalar", index=index.type)


def _require_inside(
    shape: Ints, axis: int, offset: int | None, size: int | None, stride: int | None
) -> None:
    """None stands for a bound that is not known yet, and is given the benefit of the doubt."""
    require(size is None or size >= 1, "dimension", "every size must be at least 1", size=size)
    reach = 0 if size is None or stride is None else (size - 1) * stride
    first = max(0, -reach) if offset is None else offset
    low, high = sorted((first, first + reach))
    inside = low >= 0 and (high < shape[axis] or shape[axis] == UNKNOWN)
    statement = "the elements must lie within the source"
    require(inside, "bounds", statement, source=shape, axis=axis, first=first, last=first + reach)
