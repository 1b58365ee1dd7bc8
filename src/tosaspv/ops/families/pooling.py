"""Average and maximum pooling."""

from collections.abc import Iterator

import numpy as np

from tosaspv.ir import Array, Ints, NanMode, TensorType, Value
from tosaspv.ops.declaration import Limit, operator
from tosaspv.ops.numerics import checked, greater_of, is_float, reciprocal_scale
from tosaspv.ops.parameters import FROM_ROW, ZERO, AccType, ConstantOperand
from tosaspv.ops.rows import BF16, E4M3, E5M2, FLOATS, FP, FP8, INT, INT16, Rows
from tosaspv.ops.rules import (
    require,
    require_at_least,
    require_length,
    require_rank,
    require_zero_points,
)
from tosaspv.ops.windows import output_sizes, sliding_axes, windows


def _limits(kernel: Ints, stride: Ints) -> Iterator[Limit]:
    yield "kernel size", max(kernel), "max_kernel"
    yield "stride", max(stride), "max_stride"


def _pooled(input: Value, kernel: Ints, stride: Ints, pad: Ints) -> TensorType:
    require_rank(4, input=input)
    require_length(2, kernel=kernel, stride=stride)
    require_length(4, pad=pad)
    require_at_least(1, kernel=kernel, stride=stride)
    require_at_least(0, pad=pad)
    sees_input = all(amount < kernel[side // 2] for side, amount in enumerate(pad))
    require(sees_input, "pad-within-kernel", "pad must be less than kernel", pad=pad, kernel=kernel)
    sizes = output_sizes(input.shape[1:3], kernel, pad, stride, (1, 1))
    return TensorType(input.dtype, (input.shape[0], *sizes, input.shape[3]))


@operator(
    Rows(
        "input input_zp output_zp output | acc_type",
        {
            INT: "i8 i32",
            INT16: "i16 i32",
            FP: "f16 f32, f16 f16, f32 f32",
            BF16: "bf16 f32",
            E4M3: "fp8e4m3 f16",
            E5M2: "fp8e5m2 f16",
        },
    ),
    limits=_limits,
)
def avg_pool2d(
    input: Value,
    input_zp: ConstantOperand = ZERO,
    output_zp: ConstantOperand = ZERO,
    *,
    kernel: Ints,
    stride: Ints = (1, 1),
    pad: Ints = (0, 0, 0, 0),
    acc_type: AccType = FROM_ROW,
) -> TensorType:
    """The mean of each window of `input` [N, H, W, C]. Padding does not count toward it."""
    require_zero_points(input_zp=input_zp, output_zp=output_zp)
    return _pooled(input, kernel, stride, pad)


@avg_pool2d.reference
def _average(
    input: Array,
    input_zp: Array,
    output_zp: Array,
    kernel: Ints,
    stride: Ints,
    pad: Ints,
    acc_type: AccType,
    output: TensorType,
) -> Array:
    axes = sliding_axes(input.shape[1:3], kernel, pad, stride, (1, 1))
    wide = input.astype(np.float64) if is_float(input) else input.astype(np.int64) - input_zp[0]
    sums = np.concatenate([block.sum(axis=1) for block in windows(wide, axes, output.shape)])
    rows, columns = (
        axis.sources(np.arange(size))[1].sum(axis=1)
        for axis, size in zip(axes, output.shape[1:3], strict=True)
    )
    sums, counts = sums.reshape(output.shape), np.outer(rows, columns)[:, :, None]
    if is_float(input):
        return np.asarray(sums / counts)
    multiplier, shift = reciprocal_scale(counts)
    mean = (checked(sums, acc_type) * multiplier + (1 << shift - 1)) >> shift
    return np.asarray(np.clip(mean + output_zp[0], *output.dtype.range))


@operator(Rows("input output", {INT: "i8", INT16: "i16", **FLOATS, **FP8}), limits=_limits)
def max_pool2d(
    input: Value,
    kernel: Ints,
    stride: Ints = (1, 1),
    pad: Ints = (0, 0, 0, 0),
    nan_mode: NanMode = NanMode.PROPAGATE,
) -> TensorType:
    """The greatest element of each window of `input` [N, H, W, C]."""
    return _pooled(input, kernel, stride, pad)


@max_pool2d.reference
def _greatest(
    input: Array, kernel: Ints, stride: Ints, pad: Ints, nan_mode: NanMode, output: TensorType
) -> Array:
    axes = sliding_axes(input.shape[1:3], kernel, pad, stride, (1, 1))
    if is_float(input):
        neutral = -np.inf if nan_mode is NanMode.PROPAGATE else np.nan
        blocks = windows(input.astype(np.float32), axes, output.shape, neutral)
    else:
        blocks = windows(input, axes, output.shape, output.dtype.range[0])
    greatest = [greater_of(nan_mode).reduce(block, axis=1) for block in blocks]
    return np.concatenate(greatest).reshape(output.shape)
