"""The `linalg` dialect. Nearly all of it is a window reduction: indexing maps and a body."""

import functools
import math
from collections.abc import Mapping, Sequence

from tosaspv import ops
from tosaspv.decompose.layout.shapes import slice_axis
from tosaspv.importers.mlir.affine import AffineMap
from tosaspv.importers.mlir.dense_constants import Dense
from tosaspv.importers.mlir.function_scope import Build, Context
from tosaspv.importers.mlir.syntax import Operation
from tosaspv.importers.mlir.wide import arith
from tosaspv.importers.mlir.wide.bodies import as_result_type, implied_body, written_body
from tosaspv.importers.mlir.wide.building import builder, integers, must_fit_int32, require_operands
from tosaspv.importers.mlir.wide.named import NAMED
from tosaspv.importers.mlir.wide.tensor import splat
from tosaspv.ir import Value
from tosaspv.ops.conditions import require
from tosaspv.ops.wide.body import Body
from tosaspv.ops.wide.body_math import merged_shape
from tosaspv.ops.wide.bounds import MOST_INT32, magnitude
from tosaspv.ops.wide.indexing_maps import Index, Indexing, Map
from tosaspv.ops.wide.window_reduction import reduce_windows


def _generic(operation: Operation, operands: list[Value], context: Context) -> Value:
    indexing = _written_indexing(operation)
    kinds = operation.attributes.get("iterator_types")
    count = operation.attributes["indexing_maps"][0].dimensions
    wanted = ["parallel" if f"d{at}" in indexing.parallel else "reduction" for at in range(count)]
    if kinds != wanted:
        raise operation.unsupported(
            f"its iterator_types must be {wanted}, to match the result's map"
        )
    *inputs, initial = operands
    kept = [axis for axis, index in enumerate(indexing.result) if index.terms]
    if len(kept) == len(indexing.result) or len(indexing.result) != initial.rank:
        return _with_written_body(operation, operands, context, indexing)
    # Along an axis that a constant indexes, one row is computed and the others stay.
    rows = {axis: index.offset for axis, index in enumerate(indexing.result) if not index.terms}
    nested = [initial]
    for axis, row in rows.items():
        statement = "the result's map must index its destination"
        require(0 <= row < initial.shape[axis], "shape", statement, index=row, outs=initial.type)
        nested.append(slice_axis(nested[-1], axis, row, row + 1))
    indexing = indexing._replace(result=tuple(indexing.result[axis] for axis in kept))
    squeezed = ops.reshape(nested[-1], [initial.shape[axis] for axis in kept])
    computed = _with_written_body(operation, [*inputs, squeezed], context, indexing)
    result = ops.reshape(computed, nested.pop().shape)
    for axis, row in reversed(rows.items()):
        whole = nested.pop()
        before = [slice_axis(whole, axis, 0, row)] if row else []
        after = [slice_axis(whole, axis, row + 1, None)] if row + 1 < whole.shape[axis] else []
        result = ops.concat([*before, result, *after], axis) if before or after else result
    return result


def _named(operation: Operation, operands: list[Value], context: Context) -> Value:
    named = NAMED[operation.name]
    count = 5 if named.reduction == "quantized" else 3
    require_operands(operation, count, count)
    if "indexing_maps" in operation.attributes or not named.first:
        indexing = _written_indexing(operation)
    else:
        steps = [_steps(operation, name, len(named.spatial)) for name in ("strides", "dilations")]
        indexing = named.indexing(steps[0], steps[1])
    if operation.regions:
        return _with_written_body(operation, operands, context, indexing)
    body = implied_body(operation, operands, named.reduction)
    return _window(operation, operands, indexing, body, must_fit_int32(operation, context))


def _map(operation: Operation, operands: list[Value], context: Context) -> Value:
    require_operands(operation, 1)
    every = _loops(operands[-1].rank)
    indexing = Indexing((every,) * (len(operands) - 1), every)
    return _with_written_body(operation, operands, context, indexing)


def _reduce(operation: Operation, operands: list[Value], context: Context) -> Value:
    require_operands(operation, 2, 2)
    rank = operands[0].rank
    indexing = Indexing((_loops(rank),), _loops(rank, integers(operation, "dimensions")))
    return _with_written_body(operation, operands, context, indexing)


def _broadcast(operation: Operation, operands: list[Value], context: Context) -> Value:
    require_operands(operation, 2, 2)
    rank = operands[1].rank
    indexing = Indexing((_loops(rank, integers(operation, "dimensions")),), _loops(rank))
    body = Body.traced(lambda element, _: element, [operand.dtype for operand in operands])
    return _window(operation, operands, indexing, body, grows_in_int64=False)


def _transpose(operation: Operation, operands: list[Value], context: Context) -> Value:
    require_operands(operation, 2, 2)
    order = integers(operation, "permutation")
    result = ops.transpose(operands[0], order) if order else operands[0]
    merged_shape(result.shape, operands[1].shape)
    return result


def _copy(operation: Operation, operands: list[Value], context: Context) -> Value:
    require_operands(operation, 2, 2)
    merged_shape(operands[0].shape, operands[1].shape)
    is_unsigned = operation.attributes.get("cast") == "cast_unsigned"
    return as_result_type(operation, 0, operands[0], is_unsigned)


def _fill(operation: Operation, operands: list[Value], context: Context) -> Value:
    require_operands(operation, 2, 2)
    dtypes = [operand.dtype for operand in operands]
    body = Body.traced(lambda value, _: as_result_type(operation, 0, value, False), dtypes)
    return splat(body.apply(operands), operands[1].shape)


def _loops(rank: int, without: Sequence[int] = ()) -> Map:
    return tuple(Index.of(f"d{axis}") for axis in range(rank) if axis not in without)


def _steps(operation: Operation, name: str, count: int) -> list[int]:
    found = operation.attributes.get(name)
    if found is None:
        return [1] * count
    if isinstance(found, Dense) and found.type.shape == (count,) and found.array.dtype.kind == "i":
        steps: list[int] = found.array.tolist()
        if min(steps, default=1) >= 1:
            return steps
    raise operation.malformed(f"{name} must be a dense tensor of {count} positive integers")


def _written_indexing(operation: Operation) -> Indexing:
    require_operands(operation, 1)
    maps = operation.attributes.get("indexing_maps")
    if not isinstance(maps, list) or not all(isinstance(each, AffineMap) for each in maps):
        raise operation.malformed("its indexing_maps must be a list of affine maps")
    if len(maps) != len(operation.operands) or len({each.dimensions for each in maps}) != 1:
        raise operation.malformed("it needs an indexing map for each operand, on the same loops")
    *operands, result = (_indices(operation, each) for each in maps)
    return Indexing(tuple(operands), result)


def _indices(operation: Operation, map: AffineMap) -> Map:
    indices = []
    for linear in map.results:
        if linear is None:
            raise operation.unsupported("an indexing map must only add multiples of its loops")
        factors = enumerate(linear.coefficients)
        terms = tuple((f"d{loop}", factor) for loop, factor in factors if factor)
        indices.append(Index(terms, linear.offset))
    return tuple(indices)


def _with_written_body(
    operation: Operation, operands: list[Value], context: Context, indexing: Indexing
) -> Value:
    body, captured = written_body(operation, operands, context)
    indexing = indexing._replace(operands=(*indexing.operands, *[()] * len(captured)))
    grows = any(map(arith.grows_in_int64, operation.regions[0].operations))
    return _window(operation, [*operands[:-1], *captured, operands[-1]], indexing, body, grows)


def _window(
    operation: Operation,
    operands: Sequence[Value],
    indexing: Indexing,
    body: Body,
    grows_in_int64: bool,
) -> Value:
    if grows_in_int64 and _largest(operands, indexing, body) > MOST_INT32:
        raise arith.outgrows_int32(operation)
    if not all(operand.type.is_static for operand in operands) and _is_elementwise(indexing):
        functools.reduce(merged_shape, (operand.shape for operand in operands if operand.rank))
        return body.apply(operands)
    result: Value = reduce_windows(operands, indexing, body)
    return result


def _is_elementwise(indexing: Indexing) -> bool:
    """Such an operation needs no sizes, so it can wait for a shape cast further on."""
    return not indexing.reduced and all(map in (indexing.result, ()) for map in indexing.operands)


def _largest(operands: Sequence[Value], indexing: Indexing, body: Body) -> int:
    """A bound on every sum and product, if each step adds as much as the first could."""
    extents = indexing.extents([operand.shape for operand in operands])
    given = dict(zip(body.arguments, map(magnitude, operands), strict=True))
    results = [node.output for node in body.nodes if node.op in arith.GROWING]
    most = max((magnitude(result, given) for result in results), default=0)
    return most * math.prod(extents[loop] for loop in indexing.reduced)


BUILDERS: Mapping[str, Build] = {
    **dict.fromkeys(NAMED, builder(_named)),
    "linalg.broadcast": builder(_broadcast),
    "linalg.copy": builder(_copy),
    "linalg.fill": builder(_fill),
    "linalg.generic": builder(_generic),
    "linalg.map": builder(_map),
    "linalg.reduce": builder(_reduce),
    "linalg.transpose": builder(_transpose),
}
