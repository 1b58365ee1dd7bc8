"""Operators that move elements and do not change them."""

import builtins
import math
from collections.abc import Sequence

import numpy as np

from tosaspv.ir import Array, DType, Ints, Node, TensorType, Value
from tosaspv.ops.conditions import (
    expect,
    expect_at_least,
    expect_single,
    require,
    require_all,
    require_at_least,
    require_axis,
    require_length,
    require_rank,
    require_within,
    shape_values,
    stop_unless,
)
from tosaspv.ops.declaration import operator
from tosaspv.ops.parameters import ZERO, ConstantOperand, ShapeOperand
from tosaspv.ops.traits import MOVING, VIEW, Trait
from tosaspv.ops.type_rows import EITHER, FLOATS, FP8, INT, INT16, INTEGERS, Rows
from tosaspv.ops.values import CONST_TYPES

_MOVABLE = {EITHER: "bool", **INTEGERS, **FLOATS, **FP8}
_ROWS = Rows("input1 output", _MOVABLE)
_INDEXABLE = {**INTEGERS, **FLOATS, **FP8}


def _require_dimensions(input1: Value) -> None:
    require(input1.rank >= 1, "rank", "input1 must have rank 1 or more", input1=input1.type)


@operator(Rows("input1 output", CONST_TYPES), traits=MOVING)
def identity(input1: Value) -> TensorType:
    """The input, unchanged."""
    return input1.type


identity.reference(lambda input1: input1)


@operator(
    Rows("input1 output", {**_MOVABLE, INT: "i8, i32", INT16: "i16"}),
    limits=lambda input1: [("the number of inputs", len(input1), "max_tensor_list_size")],
    traits=MOVING,
)
def concat(input1: Sequence[Value], axis: int) -> TensorType:
    """Join a list of tensors along `axis`."""
    require(input1, "operand-count", "there must be at least one input")
    first = input1[0]
    require_axis(axis, first)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for other in input1[1:]:
        found = {"first": first.type, "other": other.type}
        require(other.dtype is first.dtype, "type", "the inputs must have one type", **found)
        require(other.rank == first.rank, "rank", "the inputs must have one rank", **found)
        agrees = (other.shape[:axis], other.shape[axis + 1 :]) == (before, after)
        statement = "the inputs must differ only along the axis"
        require(agrees, "operand-shape", statement, **found, axis=axis)
    return TensorType(first.dtype, (*before, sum(value.shape[axis] for value in input1), *after))


concat.reference(lambda input1, axis: np.concatenate(input1, axis))


@operator(Rows("input1 pad_const output", _MOVABLE), traits=VIEW)
def pad(input1: Value, padding: ShapeOperand, pad_const: ConstantOperand = ZERO) -> TensorType:
    """Surround with `pad_const`. `padding` lists the amounts before and after each dimension."""
    _require_dimensions(input1)
    expect_single("pad_const", pad_const)
    amounts = shape_values(padding)
    require_length(2 * input1.rank, padding=amounts)
    require_at_least(0, pad=amounts)
    sizes = map(sum, zip(amounts[::2], input1.shape, amounts[1::2], strict=True))
    return TensorType(input1.dtype, tuple(sizes))


@pad.reference
def _pad(input1: Array, padding: Array, pad_const: Array, output: TensorType) -> Array:
    padded = np.full(output.shape, pad_const[0], input1.dtype)
    padded[_box(padding[::2].tolist(), input1.shape)] = input1
    return padded


def _box(start: Sequence[int], size: Sequence[int]) -> tuple[builtins.slice, ...]:
    return tuple(np.s_[first : first + count] for first, count in zip(start, size, strict=True))


@operator(_ROWS, traits=VIEW)
def reshape(input1: Value, shape: ShapeOperand) -> TensorType:
    """The same elements, in the same order, in another shape."""
    sizes = shape_values(shape)
    statement = "the shape must hold as many elements as the input"
    found = {"input1": input1.type, "shape": sizes}
    require(min(sizes, default=1) >= 1, "dimension", "every size must be at least 1", **found)
    require(math.prod(sizes) == input1.type.size, "element-count", statement, **found)
    return TensorType(input1.dtype, sizes)


reshape.reference(lambda input1, output: input1.reshape(output.shape))


@operator(_ROWS, traits=VIEW)
def reverse(input1: Value, axis: int) -> TensorType:
    """Reverse the order along `axis`."""
    require_axis(axis, input1)
    return input1.type


reverse.reference(lambda input1, axis: np.flip(input1, axis))


@operator(_ROWS, traits=VIEW)
def slice(input1: Value, start: ShapeOperand, size: ShapeOperand) -> TensorType:
    """The box of `size` whose first element is at `start`."""
    _require_dimensions(input1)
    starts, sizes = shape_values(start), shape_values(size)
    require_length(input1.rank, start=starts, size=sizes)
    stop_unless(expect_at_least(0, start=starts), expect_at_least(1, size=sizes))
    inside = all(a + b <= end for a, b, end in zip(starts, sizes, input1.shape, strict=True))
    found = {"input1": input1.type, "start": starts, "size": sizes}
    require(inside, "bounds", "the slice must end within the input", **found)
    return TensorType(input1.dtype, sizes)


slice.reference(lambda input1, start, size: input1[_box(start.tolist(), size.tolist())])


@operator(_ROWS, traits=(*VIEW, Trait.REPEATS))
def tile(input1: Value, multiples: ShapeOperand) -> TensorType:
    """Repeat the whole tensor `multiples` times along each dimension."""
    _require_dimensions(input1)
    counts = shape_values(multiples)
    require_length(input1.rank, multiples=counts)
    require_at_least(1, multiples=counts)
    return TensorType(input1.dtype, tuple(map(math.prod, zip(input1.shape, counts, strict=True))))


tile.reference(lambda input1, multiples: np.tile(input1, multiples))


@operator(_ROWS, traits=VIEW)
def transpose(input1: Value, perms: Ints) -> TensorType:
    """Dimension `i` of the result is dimension `perms[i]` of the input."""
    _require_dimensions(input1)
    require_length(input1.rank, perms=perms)
    statement = "perms must name each dimension once"
    require(sorted(perms) == list(range(input1.rank)), "permutation", statement, perms=perms)
    return TensorType(input1.dtype, tuple(input1.shape[axis] for axis in perms))


transpose.reference(lambda input1, perms: input1.transpose(perms))


def check_indices(values: Value, indices: Value) -> None:
    require(indices.dtype is DType.INT32, "type", "indices must be i32", indices=indices.type)
    require_rank(3, values=values)
    require_rank(2, indices=indices)
    found = {"values": values.type, "indices": indices.type}
    expect(values.shape[0] == indices.shape[0], "batch", "the operands must agree on N", **found)


@operator(Rows("values output", _INDEXABLE), traits=(*MOVING, Trait.INDEXED, Trait.REPEATS))
def gather(values: Value, indices: Value) -> TensorType:
    """The rows of `values` [N, K, C] at `indices` [N, W], as [N, W, C]."""
    check_indices(values, indices)
    return TensorType(values.dtype, (*indices.shape, values.shape[2]))


@gather.reference
def _gather(values: Array, indices: Array) -> Array:
    return np.asarray(values[np.arange(len(values))[:, None], indices])


@operator(Rows("values_in input output", _INDEXABLE), traits=(*MOVING, Trait.INDEXED))
def scatter(values_in: Value, indices: Value, input: Value) -> TensorType:
    """Replace the rows of `values_in` [N, K, C] at `indices` [N, W] by `input` [N, W, C]."""
    check_indices(values_in, indices)
    found = {"values_in": values_in.type, "indices": indices.type, "input": input.type}
    agrees = input.shape == (*indices.shape, values_in.shape[2])
    expect(agrees, "operand-shape", "input must have shape [N, W, C]", **found)
    statement = "an index must not repeat, so W must not exceed K"
    require(indices.shape[1] <= values_in.shape[1], "repeated-index", statement, **found)
    return values_in.type


@gather.requires
@scatter.requires
def _indices_in_range(indices: Array, node: Node) -> None:
    require_within(indices, 0, node.inputs[0].shape[1] - 1, "index", "an index")


@scatter.requires
def _indices_distinct(indices: Array, node: Node) -> None:
    if indices.shape[1] < node.inputs[1].shape[1]:
        indices = indices.repeat(2, axis=1)  # One index fills each row, which two columns show.
    ordered = np.sort(indices, axis=1)
    later = ordered[:, 1:]
    require_all(later != ordered[:, :-1], "repeated-index", "an index must not repeat", index=later)


@scatter.reference
def _scatter(values_in: Array, indices: Array, input: Array) -> Array:
    result = values_in.copy()
    result[np.arange(len(result))[:, None], indices] = input
    return result
