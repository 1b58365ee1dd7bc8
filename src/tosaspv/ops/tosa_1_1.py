"""The operators that TOSA 1.1 adds, with constant shapes. Only legalizing makes them runnable."""

from tosaspv.ir import DType, Ints, NanMode, TensorType, Value
from tosaspv.ops.conditions import (
    expect,
    expect_single,
    expect_zero_points,
    require,
    require_axis,
    require_rank,
    shape_values,
)
from tosaspv.ops.declaration import operator
from tosaspv.ops.families.conversion import cast
from tosaspv.ops.families.convolution import matmul
from tosaspv.ops.families.layout import check_indices, gather
from tosaspv.ops.families.pooling import avg_pool2d, max_pool2d, pooled
from tosaspv.ops.families.reduction import argmax
from tosaspv.ops.parameters import (
    FROM_ROW,
    ZERO,
    AccType,
    ConstantOperand,
    ResultType,
    ShapeOperand,
)
from tosaspv.ops.traits import MOVING

_TOSA_1_1 = (1, 1)


def window_of(kernel: Value, stride: Value, pad: Value) -> dict[str, Ints]:
    """An adaptive pooling's operands, as the attributes of a plain one."""
    return {
        "kernel": shape_values(kernel),
        "stride": shape_values(stride),
        "pad": shape_values(pad),
    }


@operator(avg_pool2d.rows, version=_TOSA_1_1)
def avg_pool2d_adaptive(
    input: Value,
    input_zp: ConstantOperand,
    output_zp: ConstantOperand,
    kernel: ShapeOperand,
    stride: ShapeOperand,
    pad: ShapeOperand,
    acc_type: AccType = FROM_ROW,
) -> TensorType:
    """AVG_POOL2D, with its window given by shape operands."""
    expect_zero_points(input_zp=input_zp, output_zp=output_zp)
    return pooled(input, **window_of(kernel, stride, pad))


@operator(max_pool2d.rows, version=_TOSA_1_1)
def max_pool2d_adaptive(
    input: Value,
    kernel: ShapeOperand,
    stride: ShapeOperand,
    pad: ShapeOperand,
    nan_mode: NanMode = NanMode.PROPAGATE,
) -> TensorType:
    """MAX_POOL2D, with its window given by shape operands."""
    return pooled(input, **window_of(kernel, stride, pad))


@operator(matmul.rows, version=_TOSA_1_1)
def matmul_t(
    a: Value,
    b: Value,
    a_zp: ConstantOperand = ZERO,
    b_zp: ConstantOperand = ZERO,
    out_type: ResultType = FROM_ROW,
) -> TensorType:
    """Multiply `a` [N, H, C] by the transposes of `b` [N, W, C], or of one matrix [1, W, C]."""
    require_rank(3, a=a, b=b)
    expect_zero_points(a_zp=a_zp, b_zp=b_zp)
    expect(b.shape[0] in (1, a.shape[0]), "batch", "b must have 1 matrix, or N", a=a.type, b=b.type)
    expect(a.shape[2] == b.shape[2], "channels", "a and b must agree on C", a=a.type, b=b.type)
    return TensorType(out_type, (*a.shape[:2], b.shape[1]))


@operator(
    gather.rows, version=_TOSA_1_1, traits=MOVING, other_types=lambda: {"row_count": DType.INT32}
)
def row_gather(values: Value, indices: Value, row_count: ConstantOperand) -> TensorType:
    """`row_count` rows of `values` [N, K, C] from each of `indices` [N, W] on."""
    check_indices(values, indices)
    expect_single("row_count", row_count)
    count, *_ = shape_values(row_count)
    require(count >= 1, "size", "row_count must be at least 1", row_count=count)
    return TensorType(values.dtype, (values.shape[0], indices.shape[1] * count, values.shape[2]))


@operator(argmax.rows, version=_TOSA_1_1)
def argmin(input: Value, axis: int, nan_mode: NanMode = NanMode.PROPAGATE) -> TensorType:
    """The position of the first least element along `axis`, which is dropped."""
    require_axis(axis, input)
    return TensorType(DType.INT32, input.shape[:axis] + input.shape[axis + 1 :])


@operator(cast.rows, version=_TOSA_1_1)
def unsigned_cast(input: Value, out_type: ResultType) -> TensorType:
    """CAST with its `input_unsigned` attribute set."""
    require(input.dtype.is_integer, "type", "only an integer is unsigned", input=input.type)
    return TensorType(out_type, input.shape)


LATER_OPERATORS = {
    op.name: op
    for op in (
        argmin,
        avg_pool2d_adaptive,
        matmul_t,
        max_pool2d_adaptive,
        row_gather,
        unsigned_cast,
    )
}
