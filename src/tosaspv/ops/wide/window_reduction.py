"""The window reduction, of which convolutions, poolings and matrix products are special cases."""

import inspect
import math
from collections.abc import Callable, Sequence

import numpy as np

from tosaspv.ir import Array, Node, TensorType, Value
from tosaspv.ops.conditions import require
from tosaspv.ops.declaration import operator
from tosaspv.ops.values import require_legal_type
from tosaspv.ops.wide.body import Body
from tosaspv.ops.wide.indexing_maps import Extents, Indexing, Map
from tosaspv.ops.wide.tensor_ops import calling_line


def window_reduction(
    indexing: str, operands: Sequence[Value], initial: Value, body: Callable[..., Value]
) -> Value:
    """MLIR's `linalg.generic`: start from `initial`, and run `body` for each step of the loops.

    `indexing` names the loops that index each operand and the result, as in
    `"n 2*y+i c, i c f -> n y f"`. `body` takes one element of each operand and then the
    accumulator, and builds the accumulator's next value from the casts and arithmetic of this
    package. The order of the steps is not defined.
    """
    location = calling_line()
    inputs = [*operands, initial]
    with reduce_windows.refusing_at(location):
        statement = "the operands and the initial value must be tensors; see ops.const"
        require(all(isinstance(each, Value) for each in inputs), "argument", statement)
        statement = "the body must take an element of each operand, and then the accumulator"
        require(_takes(body, len(inputs)), "body", statement, operands=len(operands))
        attributes = {
            "indexing": Indexing.parse(indexing),
            "body": Body.traced(body, [each.dtype for each in inputs]),
        }
    return reduce_windows.build(inputs, attributes, location).output


def _products(node: Node) -> int:
    indexing, body = node.attributes["indexing"], node.attributes["body"]
    if not indexing.reduced:
        return 0
    products = sum(step.op.name in ("arith.muli", "arith.mulf") for step in body.nodes)
    extents = indexing.extents([operand.shape for operand in node.inputs])
    return products * int(math.prod(extents.values()))


@operator(None, name="window_reduction", multiply_adds=_products)
def reduce_windows(operands: Sequence[Value], indexing: Indexing, body: Body) -> TensorType:
    """`window_reduction`, with the initial value as the last operand."""
    statement = "the indexing must have a map for each operand"
    fits = len(operands) == len(indexing.operands) + 1
    require(fits, "operand-count", statement, indexing=indexing, operands=len(operands) - 1)
    for operand in operands:
        require_legal_type(operand.type, "an operand")
    indexing.extents([operand.shape for operand in operands])
    taken = tuple(argument.dtype for argument in body.arguments)
    given = tuple(operand.dtype for operand in operands)
    statement = "the body must take the operands' types"
    require(taken == given, "type", statement, body=taken, operands=given)
    statement = "the body must give a scalar of the initial value's type"
    fits = body.result.type == body.accumulator.type
    require(fits, "type", statement, body=body.result.type, initial=operands[-1].type)
    return operands[-1].type


@reduce_windows.reference
def _reduce_windows(operands: Sequence[Array], indexing: Indexing, body: Body) -> Array:
    """The definition itself: one step for each place in the window, over all windows at once."""
    extents = indexing.extents([operand.shape for operand in operands])
    loops = [*indexing.reduced, *indexing.parallel]
    *inputs, accumulator = operands
    pairs = zip(inputs, indexing.operands, strict=True)
    views = [_by_loops(data, map, loops, extents) for data, map in pairs]
    for place in np.ndindex(*(extents[loop] for loop in indexing.reduced)):
        accumulator = body.evaluate([*(view[(*place, ...)] for view in views), accumulator])
    return np.broadcast_to(accumulator, operands[-1].shape)


def extents_of(node: Node) -> Extents:
    indexing: Indexing = node.attributes["indexing"]
    return indexing.extents([operand.shape for operand in node.inputs])


def _by_loops(data: Array, map: Map, loops: Sequence[str], extents: Extents) -> Array:
    """A view with an axis for each loop. The maps were checked, so it stays within `data`."""
    strides = dict.fromkeys(loops, 0)
    for index, stride in zip(map, data.strides, strict=True):
        for loop, factor in index.terms:
            strides[loop] += factor * stride if extents[loop] > 1 else 0
    start = np.asarray(data[tuple(slice(index.offset, None) for index in map)])
    # as_strided does not know the small floats, so it is given their bits.
    bits = start.view(f"u{data.itemsize}")
    shape = [extents[loop] for loop in loops]
    view = np.lib.stride_tricks.as_strided(bits, shape, list(strides.values()), writeable=False)
    return view.view(data.dtype)


def _takes(function: Callable[..., Value], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True
