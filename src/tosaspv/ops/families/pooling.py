"""Average and maximum pooling."""

from collections.abc import Iterator

import numpy as np

from tosaspv.ir import Array, Ints, NanMode, TensorType, Value
from tosaspv.ops.conditions import (
    expect_at_least,
    expect_zero_points,
    require,
    require_length,
    require_rank,
    stop_unless,
)
from tosaspv.ops.declaration import Limit, operator
from tosaspv.ops.numerics import checked, comparable, greater_of, is_float, reciprocal_scale
from tosaspv.ops.parameters import FROM_ROW, ZERO, AccType, ConstantOperand
from tosaspv.ops.traits import Trait
from tosaspv.ops.type_rows import BF16, E4M3, E5M2, FLOATS, FP, FP8, INT, INT16, Rows
from tosaspv.ops.windows import Window, output_sizes


def _limits(kernel: Ints, stride: Ints) -> Iterator[Limit]:
    yield "kernel size", max(kernel), "max_kernel"
    yield "stride", max(stride), "max_stride"


def pooled(input: Value, kernel: Ints, stride: Ints, pad: Ints) -> TensorType:
    require_rank(4, input=input)
    require_length(2, kernel=kernel, stride=stride)
    require_length(4, pad=pad)
    stop_unless(expect_at_least(1, kernel=kernel, stride=stride), expect_at_least(0, pad=pad))
    sees_input = all(amount < kernel[side // 2] for side, amount in enumerate(pad))
    require(sees_input, "pad-within-kernel", "pad must be less than kernel", pad=pad, kernel=kernel)
    sizes = output_sizes(input.shape[1:3], kernel, pad, stride, (1, 1))
    return TensorType(input.dtype, (input.shape[0], *sizes, input.shape[3]))


def _reduce_windows(
    combine: np.ufunc, image: Array, kernel: Ints, stride: Ints, pad: Ints, shape: Ints
) -> tuple[Array, Array]:
    """Each window combined, and the count of its elements. Padding is never visited."""
    rows, columns = Window.stated(kernel, stride, pad).counts(image.shape[1:3], shape[1:3])
    counts = rows[:, None, None], columns[:, None]
    for axis, count, step, before in zip((1, 2), counts, stride, pad[::2], strict=True):
        first = np.maximum(np.arange(shape[axis]) * step - before, 0)
        reduced = image.take(first, axis)
        for tap in range(1, count.max()):
            elements = image.take(first + tap, axis, mode="clip")
            combine(reduced, elements, out=reduced, where=tap < count)
        image = reduced
    return image, counts[0] * counts[1]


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
    expect_zero_points(input_zp=input_zp, output_zp=output_zp)
    return pooled(input, kernel, stride, pad)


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
    centred = input.astype(np.float64) if is_float(input) else input.astype(np.int64) - input_zp[0]
    sums, counts = _reduce_windows(np.add, centred, kernel, stride, pad, output.shape)
    if is_float(input):
        return np.asarray(sums / counts)
    multiplier, shift = reciprocal_scale(counts)
    half = 1 << (shift - 1)
    mean = (checked(sums, acc_type) * multiplier + half) >> shift
    return np.asarray(np.clip(mean + output_zp[0], *output.dtype.range))


@operator(
    Rows("input output", {INT: "i8", INT16: "i16", **FLOATS, **FP8}),
    limits=_limits,
    traits=[Trait.CHOOSES],
)
def max_pool2d(
    input: Value,
    kernel: Ints,
    stride: Ints = (1, 1),
    pad: Ints = (0, 0, 0, 0),
    nan_mode: NanMode = NanMode.PROPAGATE,
) -> TensorType:
    """The greatest element of each window of `input` [N, H, W, C]."""
    return pooled(input, kernel, stride, pad)


@max_pool2d.reference
def _greatest(
    input: Array, kernel: Ints, stride: Ints, pad: Ints, nan_mode: NanMode, output: TensorType
) -> Array:
    image = comparable(input)
    return _reduce_windows(greater_of(nan_mode), image, kernel, stride, pad, output.shape)[0]
