"""Steps of random graphs that pool, convolve or multiply, with what comes before and after."""

import math
from collections.abc import Callable
from typing import Any

from tosaspv import ops
from tosaspv.conformance.graphs.generator import (
    BF16,
    E4M3,
    E5M2,
    F16,
    F32,
    FLOATS,
    FP8,
    I8,
    I16,
    I32,
    I48,
    Generator,
    step,
)
from tosaspv.conformance.graphs.simple_steps import modes_for, rescale, rows_for
from tosaspv.ir import DType, Value
from tosaspv.ops.declaration import OPERATORS

WINDOWED = (I8, I16, *FLOATS, *FP8)


def _windows(
    g: Generator, x: Value, fill: float, dilates: bool
) -> tuple[Value, list[int], dict[str, Any]]:
    """`x`, perhaps after a PAD, with kernel sizes and the attributes that fit them."""
    if g.chance(0.3):
        x = ops.pad(x, [0, 0, *(g.pick(0, 1) for _ in range(2 * x.rank - 4)), 0, 0], fill)
    elif g.chance(0.1):
        x = ops.pad(x, [0, 0, 0, 0, *(g.pick(0, 1) for _ in range(2 * x.rank - 4))], fill)
        x = ops.transpose(x, [0, *range(2, x.rank), 1])
    kernel, pad, stride, dilation = [], [], [], []
    square = g.pick(1, 3, 3, None)
    for size in x.shape[1:-1]:
        kernel.append(square or g.pick(1, 2, 3, size))
        dilation.append(g.pick(1, 1, 1, 2) if dilates else 1)
        reach = (kernel[-1] - 1) * dilation[-1] + 1
        before = g.pick(0, reach // 2)
        after = max(g.pick(0, reach // 2), reach - size - before)
        pad += [before, after]
        stride.append(g.pick(1, 1, 2) if (size + before + after - reach) % 2 == 0 else 1)
    return x, kernel, {"pad": pad, "stride": stride} | ({"dilation": dilation} if dilates else {})


@step(WINDOWED, 2)
def pool(g: Generator, x: Value) -> Value:
    least = x.dtype.range[0] if x.dtype.is_integer else -math.inf
    x, kernel, attributes = _windows(g, g.with_rank(x, 4), g.pick(least, least, 0), dilates=False)
    if g.chance(0.5):
        return ops.max_pool2d(x, kernel, **attributes, **modes_for(g, ops.max_pool2d))
    zero_points = [g.zero_point(x.dtype) for _ in range(2)]
    return ops.avg_pool2d(x, *zero_points, kernel=kernel, **attributes)


@step(WINDOWED, 7)
def convolve(g: Generator, x: Value) -> Value:
    op = g.pick(*[ops.conv2d] * 4, *[ops.depthwise_conv2d] * 2, ops.conv3d, ops.transpose_conv2d)
    x = g.with_rank(x, 5 if op is ops.conv3d else 4)
    narrow, zero_point = x.dtype, g.zero_point(x.dtype)
    x, kernel, attributes = _windows(g, x, g.pick(zero_point, zero_point, 0), dilates=True)
    x, widened = _perhaps_widened(g, x)
    channels, count = x.shape[-1], g.pick(1, 3, 4, 8, 16, 17)
    shape = (count, *kernel, channels)
    if op is ops.depthwise_conv2d:
        shape = (*kernel, channels, g.pick(1, 1, 2))
        count = channels * shape[-1]
    if op is ops.transpose_conv2d:
        attributes = {
            "out_pad": [g.pick(0, 0, 1) for _ in range(4)],
            "stride": attributes["stride"],
        }
    types = g.pick(*rows_for(op, x.dtype))
    weight = widened(g.weights(shape, narrow if narrow.is_float else types["weight"]))
    bias = g.pick(0, *[g.weights([g.pick(count, count, 1)], types["bias"])] * 3)
    zero_points = zero_point if x.dtype is I8 else 0, g.zero_point(weight.dtype) * g.chance(0.3)
    attributes |= {"acc_type": types["acc_type"], "local_bound": g.chance(0.4)}
    return _epilogue(g, op(x, weight, bias, *zero_points, **attributes), narrow)


@step(WINDOWED, 3)
def matmul(g: Generator, x: Value) -> Value:
    narrow = x.dtype
    x, widened = _perhaps_widened(g, g.with_rank(x, 3))
    batch, _, depth = x.shape
    columns = g.pick(1, 4, 5, 16)
    if g.chance(0.3):
        b = ops.transpose(widened(g.operand((batch, columns, depth), narrow)), [0, 2, 1])
    else:
        b = widened(g.weights((batch, depth, columns), narrow))
    b = b if b.dtype is x.dtype else ops.cast(b, x.dtype)
    out_type = g.pick(*(row["output"] for row in rows_for(ops.matmul, x.dtype)))
    product = ops.matmul(x, b, g.zero_point(x.dtype), g.zero_point(x.dtype), out_type)
    return _epilogue(g, product, narrow)


def _perhaps_widened(g: Generator, x: Value) -> tuple[Value, Callable[[Value], Value]]:
    """`x` or its CAST to a wider type, and a function that does the same to a float."""
    wide = {I8: I16, F16: F32, BF16: F32, E4M3: F16, E5M2: F16}.get(x.dtype)
    if wide is None or g.chance(0.75):
        return x, lambda value: value
    return ops.cast(x, wide), lambda value: ops.cast(value, wide) if wide.is_float else value


def _epilogue(g: Generator, x: Value, narrow: DType) -> Value:
    if x.dtype.is_integer:
        if x.dtype is I32 and g.chance(0.2):
            x = g.pick(ops.add, ops.sub)(x, g.per_channel(x))
        if x.dtype is I48 or g.chance(0.8):
            x = rescale(g, x, g.pick(narrow, narrow, I32))
    elif x.dtype is not narrow and g.chance(0.6):
        return ops.cast(x, narrow)
    elif g.chance(0.5):
        for name in g.pick("ADD", "MUL", "MUL ADD", "SUB MUL ADD").split():
            x = OPERATORS[name](x, g.per_channel(x))
    if x.dtype in (I32, *FLOATS) and g.chance(0.3):
        x = ops.add(x, g.operand(x.shape, x.dtype))
    return (
        ops.clamp(x, 0, 6 if x.dtype.is_float else 99)
        if x.dtype is not I32 and g.chance(0.5)
        else x
    )


@step((I8, I16))
def widened_product(g: Generator, x: Value) -> Value:
    return ops.mul(ops.cast(x, I32), ops.cast(g.partner(x), I32))
