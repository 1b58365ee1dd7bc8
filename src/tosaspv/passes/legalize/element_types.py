"""Element types for which the target, or TOSA 1.0, has no row of an operator."""

import numpy as np

from tosaspv import ops
from tosaspv.decompose.operands import positions
from tosaspv.decompose.quantized.encoding import beside
from tosaspv.ir import Constant, DType, Node, Op, TensorType, Value
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.declaration import Operator, arguments_of, having, operator_of
from tosaspv.ops.parameters import Kind
from tosaspv.ops.target import Target
from tosaspv.ops.traits import Trait
from tosaspv.passes.fold.cast_chains import WIDER
from tosaspv.passes.legalize.legalization import legalization
from tosaspv.passes.matching import converted, rebuilt, uniform
from tosaspv.passes.rules import Replacement

_LOGICAL: dict[Op, Operator] = {
    ops.bitwise_and: ops.logical_and,
    ops.bitwise_not: ops.logical_not,
    ops.bitwise_or: ops.logical_or,
    ops.bitwise_xor: ops.logical_xor,
}


def _has(target: Target, op: Operator, **types: DType) -> bool:
    row = op.rows.find(types) if op.rows else None
    return row is not None and not target.lacks(row.needs)


def _lacks_row(node: Node, target: Target) -> bool:
    op = operator_of(node)
    types = op.row_types(arguments_of(node))
    return not _has(target, op, **{**types, "output": node.output.dtype})


def _widened(value: Value, dtype: DType) -> Value:
    """A constant stays one, as some operands must."""
    if value.known is None:
        return converted(value, dtype)
    data = without_repeats(value.known).astype(dtype.numpy)
    return Constant(TensorType(dtype, value.shape), np.broadcast_to(data, value.shape))


@legalization(ops.cast)
def cast_in_steps(node: Node, target: Target) -> Replacement:
    """Split a CAST that the target lacks: go through i8 from bool, and otherwise through f32.

    f32 holds every float, and every integer within an 8-bit float's range. True is not zero.
    """
    (source,), dtype = node.inputs, node.output.dtype
    if source.dtype is dtype:
        return source
    if not _lacks_row(node, target):
        return None
    if source.dtype is DType.BOOL:
        if _has(target, ops.cast, input=DType.BOOL):
            number = ops.cast(source, DType.INT8)
        else:
            number = ops.select(source, beside(source, 1, DType.FP32), 0)
        return converted(converted(number, DType.FP32) if dtype.bits == 8 else number, dtype)
    if source.dtype.is_integer and dtype.is_integer and dtype.bits < source.dtype.bits:
        return None  # This wraps, where a float would saturate.
    single = converted(source, DType.FP32)
    if dtype is DType.BOOL:
        return ops.logical_not(ops.equal(single, 0))
    return ops.cast(single, dtype)


@legalization(ops.clamp)
def clamp_as_maximum_and_minimum(node: Node, target: Target) -> Replacement:
    """Replace a CLAMP of i16 or i32 with a MAXIMUM and a MINIMUM of i32.

    The result lies between the bounds, so it fits the input's type.
    """
    (source,) = node.inputs
    if not source.dtype.is_integer or not _lacks_row(node, target):
        return None
    raised = ops.maximum(converted(source, DType.INT32), node.attributes["min_val"])
    return converted(ops.minimum(raised, node.attributes["max_val"]), source.dtype)


@legalization(*_LOGICAL)
def bitwise_as_logical(node: Node, target: Target) -> Replacement:
    """Replace a bitwise operator on bool with the logical one.

    A bool is one bit.
    """
    return _LOGICAL[node.op](*node.inputs) if node.output.dtype is DType.BOOL else None


@legalization(*having(Trait.CONVOLVES))
def widen_four_bit_weights(node: Node, target: Target) -> Replacement:
    """Store constant i4 weights as i8.

    They are the same numbers.
    """
    source, weight, bias, input_zp, weight_zp = node.inputs
    if weight.dtype is not DType.INT4 or weight.known is None or not _lacks_row(node, target):
        return None
    weight, weight_zp = _widened(weight, DType.INT8), _widened(weight_zp, DType.INT8)
    return rebuilt(node, source, weight, bias, input_zp, weight_zp)


@legalization(ops.matmul, *having(Trait.CONVOLVES))
def multiply_in_f32(node: Node, target: Target) -> Replacement:
    """Compute a MATMUL or convolution of other float types in f32, and round its result.

    The factors are the same numbers, and f32 is as precise as any accumulator.
    """
    if not all(value.dtype.is_float for value in node.inputs) or not _lacks_row(node, target):
        return None
    operands = [_widened(value, DType.FP32) for value in node.inputs]
    attribute = "out_type" if node.op is ops.matmul else "acc_type"
    return converted(rebuilt(node, *operands, **{attribute: DType.FP32}), node.output.dtype)


@legalization(ops.matmul)
def multiply_by_bytes(node: Node, target: Target) -> Replacement:
    """Replace a MATMUL of wider integers into i32 with a sum of MATMULs of their bytes.

    The sums are linear in the bytes. A result that does not fit wraps.
    """
    # Few graphs need these, and they take long to import.
    from tosaspv.ops.wide.indexing_maps import Index
    from tosaspv.passes.linalg.loops import Loops
    from tosaspv.passes.linalg.window_products import Operand, integer_products

    a, b, *zero_points = node.inputs
    is_wide = {a.dtype, b.dtype} <= {DType.INT16, DType.INT32}
    if not is_wide or node.output.dtype is not DType.INT32 or any(map(uniform, zero_points)):
        return None
    loops = Loops(["n", "h", "w"], ["c"], dict(zip("nhcw", (*a.shape, b.shape[2]), strict=True)))
    left, right = (tuple(map(Index.of, axes)) for axes in ("nhc", "ncw"))
    a, b = (converted(each, DType.INT32) for each in (a, b))  # The sums have the operands' bits.
    return integer_products(Operand(a, left), Operand(b, right), loops).value


@legalization(
    *having(Trait.MOVES_DATA),
    *having(Trait.CHOOSES),
    *(ops.abs, ops.add, ops.intdiv, ops.mul, ops.reduce_sum, ops.sub),
)
def compute_in_wider_type(node: Node, target: Target) -> Replacement:
    """Move, compare, add or multiply in a wider type that has a row, between CASTs.

    The wider type holds every value. Integer arithmetic stays integer, and narrowing it wraps.
    """
    op, arguments = operator_of(node), arguments_of(node)
    assert op.rows
    column = op.rows.columns[0]
    narrow = op.row_types(arguments)[column[0]]
    if not _lacks_row(node, target):
        return None
    keeps_values = op.has(Trait.MOVES_DATA) or op.has(Trait.CHOOSES)
    candidates = [
        dtype
        for dtype in WIDER.get(narrow, ())
        if (keeps_values or dtype.is_float == narrow.is_float)
        and _has(target, op, **{column[0]: dtype})
        and _has(target, ops.cast, input=narrow, output=dtype)
    ]
    if not candidates or node.output.dtype not in (narrow, DType.BOOL, DType.INT32):
        return None
    wider = candidates[0]
    names = [name for name, _, _ in op.operands]
    names += names[-1:] * (len(node.inputs) - len(names))
    operands = []
    for name, value in zip(names, node.inputs, strict=True):
        if name in column and value.dtype is not narrow:
            return None
        operands.append(_widened(value, wider) if name in column else value)
    bounds = {
        name: float(arguments[name])
        for name, kind, _ in op.attributes
        if kind is Kind.SCALAR and wider.is_float
    }
    return converted(rebuilt(node, *operands, **bounds), node.output.dtype)


@legalization(ops.argmax)
def argmax_as_reductions(node: Node, target: Target) -> Replacement:
    """Compute an ARGMAX of i16 or i32 as the lowest position that holds the maximum.

    ARGMAX gives the first of several.
    """
    (source,), axis = node.inputs, node.attributes["axis"]
    if not source.dtype.is_integer or not _lacks_row(node, target):
        return None
    source, length = converted(source, DType.INT32), source.shape[axis]
    places = positions(length, axis, source.rank)
    found = ops.select(ops.equal(source, ops.reduce_max(source, axis)), places, length)
    return ops.reshape(ops.reduce_min(found, axis), node.output.shape)


LEGALIZATIONS = (
    cast_in_steps,
    clamp_as_maximum_and_minimum,
    bitwise_as_logical,
    widen_four_bit_weights,
    multiply_in_f32,
    multiply_by_bytes,
    compute_in_wider_type,
    argmax_as_reductions,
)
