"""Poolings and depthwise convolution, whose windows keep the channels apart."""

import math

import numpy as np

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.expand.expansions import expansion
from tosaspv.codegen.step_builder import Builder, constant, filled, number
from tosaspv.codegen.strategies.sums import centred, sum_type, with_bias, without_zero_point
from tosaspv.codegen.strategies.windows.problem import Join, WindowProblem
from tosaspv.ir import DType, Ints, NanMode, TensorType, Value
from tosaspv.ops.numerics import reciprocal_scale
from tosaspv.ops.windows import Window


@expansion(ops.depthwise_conv2d)
def _depthwise(
    build: Builder,
    input: Value,
    weight: Value,
    bias: Value,
    input_zp: Value,
    weight_zp: Value,
    pad: Ints,
    stride: Ints,
    dilation: Ints,
    output: TensorType,
) -> Value:
    pack, kernel, channels = build.packing, weight.shape[:2], output.shape[3]
    window = Window.stated(kernel, stride, pad, dilation)
    taps = centred(pack, pack.reshape(weight, (*kernel, channels)), number(weight_zp))
    result = TensorType(sum_type(output.dtype), output.shape)
    sums = build.solve(
        WindowProblem(Join.WEIGHTED_SUM, input.type, window, result), input, input_zp, taps
    )
    filters = pack.reshape(pack.transpose(taps, (2, 0, 1)), (1, channels, *kernel))
    sums = without_zero_point(build, sums, filters, number(input_zp), 0)
    return build.cast(with_bias(build, sums, bias), output.dtype)


@expansion(ops.max_pool2d)
def _max_pool(
    build: Builder,
    input: Value,
    kernel: Ints,
    stride: Ints,
    pad: Ints,
    nan_mode: NanMode,
    output: TensorType,
) -> Value:
    window = Window.stated(kernel, stride, pad)
    return build.solve(WindowProblem(Join.MAXIMUM, input.type, window, output, nan_mode), input)


@expansion(ops.avg_pool2d)
def _average_pool(
    build: Builder,
    input: Value,
    input_zp: Value,
    output_zp: Value,
    kernel: Ints,
    stride: Ints,
    pad: Ints,
    output: TensorType,
) -> Value:
    window = Window.stated(kernel, stride, pad)
    result = TensorType(DType.FP32 if input.dtype.is_float else DType.INT32, output.shape)
    sums = build.solve(WindowProblem(Join.SUM, input.type, window, result), input, input_zp)
    rows, columns = window.counts(input.shape[1:3], output.shape[1:3])
    counts = np.outer(*(each[:1] if np.ptp(each) == 0 else each for each in (rows, columns)))
    counts = counts[None, :, :, None]
    if input.dtype.is_float:
        means = build(steps.multiply, sums, constant(1 / counts, DType.FP32), shift=0)
        return build.cast(means, output.dtype)
    factors = (constant(part, DType.INT32) for part in reciprocal_scale(counts))
    zero_points = (
        filled(point, DType.INT32, 4)
        for point in (number(input_zp) * math.prod(kernel), number(output_zp))
    )
    return build(
        steps.rescale, sums, *factors, *zero_points, scaling=steps.Scaling(), out_type=output.dtype
    )
