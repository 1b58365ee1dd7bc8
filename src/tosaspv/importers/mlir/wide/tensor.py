"""The `tensor` dialect."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tosaspv import ops
from tosaspv.importers.mlir.function_scope import Build, Context
from tosaspv.importers.mlir.syntax import Operation
from tosaspv.importers.mlir.wide import arith
from tosaspv.importers.mlir.wide.building import (
    builder,
    dtype_of,
    integers,
    require_operands,
    result_shape,
)
from tosaspv.importers.mlir.wide.tensor_syntax import BOUNDS, DYNAMIC, PADDING
from tosaspv.ir import UNKNOWN, Constant, Ints, TensorType, Value
from tosaspv.ops import wide
from tosaspv.ops.conditions import require, require_length
from tosaspv.ops.values import require_legal_type
from tosaspv.ops.wide.signed_casts import CASTS
from tosaspv.ops.wide.tensor_ops import bounds_of, known_index, require_indices, slice_by, spans_of
from tosaspv.support.limits import MAX_TENSOR_BYTES


def _indices(
    operation: Operation, names: Sequence[str], rest: Sequence[Value]
) -> list[list[Value]]:
    """Each named list of numbers, with the operands in `rest` filling its gaps."""
    lists = [integers(operation, name) for name in names]
    if sum(numbers.count(DYNAMIC) for numbers in lists) != len(rest):
        raise operation.malformed(f"its operands do not match {', '.join(names)}")
    require_indices(rest)
    waiting = iter(rest)
    return [[next(waiting) if n == DYNAMIC else ops.const(n) for n in each] for each in lists]


def _known(operation: Operation, indices: Sequence[Value], what: str) -> list[int]:
    numbers = [number for number in map(known_index, indices) if number is not None]
    if len(numbers) < len(indices):
        raise operation.unsupported(f"its {what} must be constant")
    return numbers


def splat(scalar: Value, shape: Ints) -> Value:
    require(scalar.rank == 0, "rank", "the value must be a scalar", value=scalar.type)
    type = TensorType(scalar.dtype, shape)
    require_legal_type(type, "the result")
    statement = f"a tensor must be at most {MAX_TENSOR_BYTES} bytes"
    require(type.nbytes <= MAX_TENSOR_BYTES, "limit", statement, type=type)
    if scalar.known is not None:
        return Constant(type, np.broadcast_to(scalar.known, shape))
    return ops.tile(ops.reshape(scalar, [1] * len(shape)), shape) if shape else scalar


def _empty(operation: Operation, operands: list[Value], context: Context) -> Value:
    """Zeros stand for undefined elements. One of unknown size serves only as a destination."""
    declared = result_shape(operation)
    require_operands(operation, declared.count(UNKNOWN), declared.count(UNKNOWN))
    require_indices(operands)
    given = (known_index(size) for size in operands)
    sizes = [next(given) if size == UNKNOWN else size for size in declared]
    shape = tuple(UNKNOWN if size is None else size for size in sizes)
    dtype = dtype_of(operation.result_types[0], operation.location)
    if None in sizes:
        return Constant(TensorType(dtype, shape), None)
    return splat(ops.const(0, dtype), shape)


def _splat(operation: Operation, operands: list[Value], context: Context) -> Value:
    require_operands(operation, 1, 1)
    return splat(operands[0], result_shape(operation))


def _cast(operation: Operation, operands: list[Value], context: Context) -> Value:
    """`builder` casts every result to its declared shape, where that tells something new."""
    require_operands(operation, 1, 1)
    return operands[0]


def _dim(operation: Operation, operands: list[Value], context: Context) -> Value:
    require_operands(operation, 2, 2)
    require_indices(operands[1:])
    source, (axis,) = operands[0], _known(operation, operands[1:], "axis")
    statement = "axis must be a dimension of the source"
    require(0 <= axis < source.rank, "axis", statement, axis=axis, source=source.type)
    if source.shape[axis] != UNKNOWN:
        return ops.const(source.shape[axis])
    while (node := source.producer) and node.op in (wide.shape_cast, *CASTS):
        source = node.inputs[0]
    if node is None or node.op is not slice_by:
        raise operation.unsupported("this size is known only at run time")
    spans = enumerate(spans_of(node.inputs[1:]))
    return [span.size for at, span in spans if at not in node.attributes["drop"]][axis]


def _extract(operation: Operation, operands: list[Value], context: Context) -> Value:
    require_operands(operation, 1)
    element: Value = wide.extract(operands[0], operands[1:])
    return element


def _from_elements(operation: Operation, operands: list[Value], context: Context) -> Value:
    tensor: Value = wide.from_elements(operands, result_shape(operation))
    return tensor


def _extract_slice(operation: Operation, operands: list[Value], context: Context) -> Value:
    require_operands(operation, 1)
    bounds = bounds_of(*_indices(operation, BOUNDS, operands[1:]))
    piece: Value = slice_by(operands[0], bounds, list(_dropped(operation)))
    return piece


def _dropped(operation: Operation) -> Iterator[int]:
    """The axes of size 1 that the result's type leaves out."""
    waiting = list(result_shape(operation))
    sizes = integers(operation, "static_sizes")
    for axis, size in enumerate(sizes):
        is_spare = len(sizes) - axis > len(waiting)
        if size == 1 and is_spare and waiting[:1] != [1]:
            yield axis
        else:
            del waiting[:1]


def _pad(operation: Operation, operands: list[Value], context: Context) -> Value:
    require_operands(operation, 1)
    lists = _indices(operation, PADDING, operands[1:])
    low, high = (_known(operation, amounts, "padding") for amounts in lists)
    require_length(operands[0].rank, low=low, high=high)
    padding = [amount for pair in zip(low, high, strict=True) for amount in pair]
    return ops.pad(operands[0], padding, ops.const(_filling(operation, context), operands[0].dtype))


def _filling(pad: Operation, context: Context) -> list[float]:
    steps = [step for region in pad.regions for step in region.operations]
    if not steps or steps[-1].name != "tensor.yield" or len(steps[-1].operands) != 1:
        raise pad.malformed("its region must end by yielding one value")
    (yielded,) = steps[-1].operands
    value = context.values.get(yielded)
    for step in steps:
        if step.name == "arith.constant" and yielded in step.results:
            (value,) = arith.BUILDERS[step.name](step, context)
    if value is None or value.known is None or value.rank:
        raise pad.unsupported("it must pad with a constant")
    return [value.known.item()]


def _groups(operation: Operation, rank: int) -> list[list[int]]:
    groups = operation.attributes.get("reassociation")
    if not isinstance(groups, list) or not all(isinstance(group, list) for group in groups):
        raise operation.malformed("its reassociation must be a list of lists")
    axes = [axis for group in groups for axis in group]
    if groups and (axes != list(range(rank)) or not all(type(axis) is int for axis in axes)):
        raise operation.malformed(f"its reassociation must list the {rank} axes in order")
    return groups


def _collapse_shape(operation: Operation, operands: list[Value], context: Context) -> Value:
    require_operands(operation, 1, 1)
    (source,) = operands
    groups = _groups(operation, source.rank)
    return ops.reshape(source, [math.prod(source.shape[at] for at in group) for group in groups])


def _expand_shape(operation: Operation, operands: list[Value], context: Context) -> Value:
    """One unknown size in a group follows from the others, as older MLIR leaves it to."""
    require_operands(operation, 1)
    source, shape = operands[0], list(result_shape(operation))
    for size, group in zip(source.shape, _groups(operation, len(shape)), strict=False):
        unknown = [axis for axis in group if shape[axis] == UNKNOWN]
        if len(unknown) == 1:
            shape[unknown[0]] = size // max(1, -math.prod(shape[axis] for axis in group))
    if UNKNOWN in shape:
        (sizes,) = _indices(operation, ["static_output_shape"], operands[1:])
        shape = _known(operation, sizes, "sizes")
    return ops.reshape(source, shape)


BUILDERS: Mapping[str, Build] = {
    "tensor.cast": builder(_cast),
    "tensor.collapse_shape": builder(_collapse_shape),
    "tensor.dim": builder(_dim),
    "tensor.empty": builder(_empty),
    "tensor.expand_shape": builder(_expand_shape),
    "tensor.extract": builder(_extract),
    "tensor.extract_slice": builder(_extract_slice),
    "tensor.from_elements": builder(_from_elements),
    "tensor.pad": builder(_pad),
    "tensor.splat": builder(_splat),
}
