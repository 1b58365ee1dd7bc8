"""Element casts as TOSA, whose CAST knows no unsigned integers and rounds floats to nearest."""

from tosaspv import ops
from tosaspv.decompose.math.casts import truncate
from tosaspv.ir import DType, Node, Value
from tosaspv.ops import wide
from tosaspv.passes.matching import converted
from tosaspv.passes.rules import Context, Replacement, rule

SIGN_BIT = DType.INT32.range[0]


@rule(wide.extsi, wide.extui, wide.trunci, wide.index_cast, wide.index_castui)
def integer_cast_as_tosa(node: Node) -> Replacement:
    """Lower an integer cast to a CAST, with a mask where it zero-extends or keeps one bit.

    CAST extends the sign and drops high bits, but makes true 1, and anything but 0 true.
    """
    is_unsigned = node.op in (wide.extui, wide.index_castui)
    return resized(node.inputs[0], node.output.dtype, is_unsigned=is_unsigned)


@rule(wide.extf, wide.truncf)
def float_cast_as_tosa(node: Node) -> Replacement:
    """Lower `extf` or `truncf` to a CAST.

    Both round to nearest, with ties to even.
    """
    return ops.cast(node.inputs[0], node.output.dtype)


@rule(wide.sitofp, wide.uitofp)
def integer_to_float_as_tosa(node: Node) -> Replacement:
    """Lower `sitofp` or `uitofp` to a CAST. An unsigned i32 with its top bit set is halved first.

    Halving keeps the lowest bit, so it rounds as the whole would, and doubling is exact.
    """
    (value,) = node.inputs
    is_unsigned = node.op is wide.uitofp
    # An integer that f32 does not hold exactly is out of an 8-bit float's range either way.
    dtype = DType.FP32 if node.output.dtype.bits == 8 else node.output.dtype
    if value.dtype is DType.INT32 and is_unsigned:
        half = ops.bitwise_or(ops.logical_right_shift(value, 1), ops.bitwise_and(value, 1))
        large = ops.mul(ops.cast(half, dtype), 2)
        result = ops.select(ops.greater(0, value), large, ops.cast(value, dtype))
    elif value.dtype is DType.BOOL or is_unsigned:
        result = ops.cast(resized(value, DType.INT32, is_unsigned=is_unsigned), dtype)
    else:
        result = ops.cast(value, dtype)
    return converted(result, node.output.dtype)


@rule(wide.fptosi, wide.fptoui)
def float_to_integer_as_tosa(node: Node) -> Replacement:
    """Lower `fptosi` or `fptoui` to a FLOOR or CEIL, and then a CAST.

    CAST has nothing left to round. From 2 ** 31 on, taking 2 ** 32 away keeps the low bits.
    """
    whole = truncate(converted(node.inputs[0], DType.FP32))
    if node.op is wide.fptoui and node.output.dtype is DType.INT32:
        whole = ops.select(ops.greater_equal(whole, 2.0**31), ops.sub(whole, 2.0**32), whole)
    return resized(ops.cast(whole, DType.INT32), node.output.dtype)


@rule(wide.bitcast)
def drop_idle_bitcast(node: Node, context: Context) -> Replacement:
    """Drop a `bitcast` to the type that its operand has.

    The bits are the same.
    """
    if node.inputs[0].dtype is node.output.dtype:
        return node.inputs[0]
    context.explain("TOSA cannot read the bits of a run-time value as another type")
    return None


def resized(value: Value, dtype: DType, *, is_unsigned: bool = False) -> Value:
    """An integer, extended or truncated as MLIR does it."""
    if value.dtype is dtype:
        return value
    if dtype is DType.BOOL:
        return ops.cast(ops.bitwise_and(value, 1), dtype)
    result = ops.cast(value, dtype)
    if value.dtype is DType.BOOL:
        return result if is_unsigned else ops.negate(result)
    if is_unsigned and value.dtype.bits < dtype.bits:
        return ops.bitwise_and(result, (1 << value.dtype.bits) - 1)
    return result


RULES = (
    integer_cast_as_tosa,
    float_cast_as_tosa,
    integer_to_float_as_tosa,
    float_to_integer_as_tosa,
    drop_idle_bitcast,
)
