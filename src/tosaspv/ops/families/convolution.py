"""Convolutions and MATMUL: the sums of products."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from tosaspv.ir import Array, Ints, Node, TensorType, Value
from tosaspv.ops.conditions import (
    expect,
    expect_at_least,
    expect_zero_points,
    require_length,
    require_rank,
    stop_unless,
)
from tosaspv.ops.declaration import Limit, operator
from tosaspv.ops.numerics import checked
from tosaspv.ops.parameters import FROM_ROW, ZERO, AccType, ConstantOperand, ResultType
from tosaspv.ops.traits import Trait
from tosaspv.ops.type_rows import BF16, E4M3, E5M2, FP, INT, INT4, INT16, Rows
from tosaspv.ops.windows import Window, output_sizes, windows

_ROWS = Rows(
    "input input_zp | weight weight_zp | output bias | acc_type",
    {
        INT: "i8 i8 i32 i32",
        INT4: "i8 i4 i32 i32",
        INT16: "i16 i8 i48 i48",
        FP: "f16 f16 f16 f32, f16 f16 f16 f16, f32 f32 f32 f32",
        BF16: "bf16 bf16 bf16 f32",
        E4M3: "fp8e4m3 fp8e4m3 f16 f16",
        E5M2: "fp8e5m2 fp8e5m2 f16 f16",
    },
)


def _limits(kernel: Ints, pad: Ints, stride: Ints, dilation: Ints) -> Iterator[Limit]:
    extents = (taps * step for taps, step in zip(kernel, dilation, strict=True))
    yield "kernel size times dilation", max(extents), "max_kernel"
    yield "pad", max(pad), "max_kernel"
    yield "stride", max(stride), "max_stride"


def _dense_products(node: Node, weight: Value) -> int:
    return node.output.type.size * math.prod(weight.shape[1:])


def _dense_limits(weight: Value, pad: Ints, stride: Ints, dilation: Ints) -> Iterator[Limit]:
    return _limits(weight.shape[1:-1], pad, stride, dilation)


def _layout_remedy(input: Value, weight: Value, axis: int) -> str:
    """For operands in another framework's layout, which would agree once they are transposed."""
    space = "DHW"[5 - input.rank :]
    is_dense = axis == weight.rank - 1
    images = f"N{space}C", f"NC{space}"
    weights = (f"O{space}I", f"OI{space}", f"{space}IO") if is_dense else ("HWIM", "IMHW", "MHWI")
    fitting = [
        (image, kernel)
        for image, kernel in itertools.product(images, weights)
        if input.shape[image.index("C")] == weight.shape[kernel.index("I")]
    ]
    if not fitting:
        return ""
    # With as many channels as taps several fit, and a square kernel tells them apart.
    found = min(fitting, key=lambda it: len({weight.shape[it[1].index(side)] for side in space}))
    layouts = zip(("input", "weight"), found, (images[0], weights[0]), strict=True)
    return "".join(
        f"; the {name} looks {own}, and must be {right}: transpose it by {[*map(own.index, right)]}"
        for name, own, right in layouts
        if own != right
    )


def _check_channels(input: Value, weight: Value, bias: Value, axis: int, writes: int) -> None:
    """`axis` is the weight's for the input channels."""
    if input.shape[-1] != weight.shape[axis]:
        statement = "input and weight must agree on the input channels"
        statement += _layout_remedy(input, weight, axis)
        expect(False, "channels", statement, input=input.type, weight=weight.type)
    if expect(bias.rank == 1, "rank", "bias must have rank 1", bias=bias.type):
        statement = "bias must have one element, or one for each output channel"
        expect(bias.shape[0] in (1, writes), "bias", statement, bias=bias.type, channels=writes)


def _dense_result(
    input: Value, weight: Value, bias: Value, pad: Ints, stride: Ints, dilation: Ints
) -> TensorType:
    _check_channels(input, weight, bias, weight.rank - 1, weight.shape[0])
    sizes = output_sizes(input.shape[1:-1], weight.shape[1:-1], pad, stride, dilation)
    return TensorType(bias.dtype, (input.shape[0], *sizes, weight.shape[0]))


@operator(_ROWS, limits=_dense_limits, traits=[Trait.CONVOLVES], multiply_adds=_dense_products)
def conv2d(
    input: Value,
    weight: Value,
    bias: Value = ZERO,
    input_zp: ConstantOperand = ZERO,
    weight_zp: ConstantOperand = ZERO,
    pad: Ints = (0, 0, 0, 0),
    stride: Ints = (1, 1),
    dilation: Ints = (1, 1),
    acc_type: AccType = FROM_ROW,
    local_bound: bool = False,
) -> TensorType:
    """Convolve `input` [N, H, W, IC] with `weight` [OC, KH, KW, IC], and add `bias`.

    `pad` is top, bottom, left, right. `local_bound` forbids fast algorithms whose error depends on
    the largest input of the whole tensor.
    """
    require_rank(4, input=input, weight=weight)
    expect_zero_points(input_zp=input_zp, weight_zp=weight_zp)
    return _dense_result(input, weight, bias, pad, stride, dilation)


@operator(_ROWS, limits=_dense_limits, traits=[Trait.CONVOLVES], multiply_adds=_dense_products)
def conv3d(
    input: Value,
    weight: Value,
    bias: Value = ZERO,
    input_zp: ConstantOperand = ZERO,
    weight_zp: ConstantOperand = ZERO,
    pad: Ints = (0, 0, 0, 0, 0, 0),
    stride: Ints = (1, 1, 1),
    dilation: Ints = (1, 1, 1),
    acc_type: AccType = FROM_ROW,
    local_bound: bool = False,
) -> TensorType:
    """Convolve `input` [N, D, H, W, IC] with `weight` [OC, KD, KH, KW, IC], plus `bias`."""
    require_rank(5, input=input, weight=weight)
    expect_zero_points(input_zp=input_zp, weight_zp=weight_zp)
    return _dense_result(input, weight, bias, pad, stride, dilation)


@operator(
    _ROWS,
    limits=lambda weight, pad, stride, dilation: _limits(weight.shape[:2], pad, stride, dilation),
    traits=[Trait.CONVOLVES],
    multiply_adds=lambda node, weight: node.output.type.size * math.prod(weight.shape[:2]),
)
def depthwise_conv2d(
    input: Value,
    weight: Value,
    bias: Value = ZERO,
    input_zp: ConstantOperand = ZERO,
    weight_zp: ConstantOperand = ZERO,
    pad: Ints = (0, 0, 0, 0),
    stride: Ints = (1, 1),
    dilation: Ints = (1, 1),
    acc_type: AccType = FROM_ROW,
    local_bound: bool = False,
) -> TensorType:
    """Convolve each channel of `input` [N, H, W, C] with M filters: `weight` [KH, KW, C, M]."""
    require_rank(4, input=input, weight=weight)
    expect_zero_points(input_zp=input_zp, weight_zp=weight_zp)
    channels = weight.shape[2] * weight.shape[3]
    _check_channels(input, weight, bias, 2, channels)
    sizes = output_sizes(input.shape[1:3], weight.shape[:2], pad, stride, dilation)
    return TensorType(bias.dtype, (input.shape[0], *sizes, channels))


@operator(
    _ROWS,
    limits=lambda weight, out_pad, stride: _limits(weight.shape[1:3], out_pad, stride, (1, 1)),
    traits=[Trait.CONVOLVES],
    multiply_adds=lambda input, weight: input.type.size * math.prod(weight.shape[:3]),
)
def transpose_conv2d(
    input: Value,
    weight: Value,
    bias: Value = ZERO,
    input_zp: ConstantOperand = ZERO,
    weight_zp: ConstantOperand = ZERO,
    out_pad: Ints = (0, 0, 0, 0),
    stride: Ints = (1, 1),
    acc_type: AccType = FROM_ROW,
    local_bound: bool = False,
) -> TensorType:
    """Spread each pixel of `input` [N, H, W, IC] through `weight` [OC, KH, KW, IC].

    A negative `out_pad` crops the result.
    """
    require_rank(4, input=input, weight=weight)
    expect_zero_points(input_zp=input_zp, weight_zp=weight_zp)
    _check_channels(input, weight, bias, 3, weight.shape[0])
    require_length(4, out_pad=out_pad)
    require_length(2, stride=stride)
    kernel = weight.shape[1:3]
    keeps_a_tap = all(amount > -kernel[side // 2] for side, amount in enumerate(out_pad))
    statement = "out_pad must crop less than the kernel's size"
    stop_unless(
        expect(keeps_a_tap, "pad-within-kernel", statement, out_pad=out_pad, kernel=kernel),
        expect_at_least(1, stride=stride),
    )
    sizes = (
        (size - 1) * stride[axis] + sum(out_pad[2 * axis : 2 * axis + 2]) + kernel[axis]
        for axis, size in enumerate(input.shape[1:3])
    )
    return TensorType(bias.dtype, (input.shape[0], *sizes, weight.shape[0]))


@operator(
    Rows(
        "a a_zp b b_zp | output",
        {
            INT: "i8 i32",
            INT16: "i16 i48",
            FP: "f16 f16, f16 f32, f32 f32",
            BF16: "bf16 f32",
            E4M3: "fp8e4m3 f16",
            E5M2: "fp8e5m2 f16",
        },
    ),
    multiply_adds=lambda node, a: node.output.type.size * a.shape[2],
)
def matmul(
    a: Value,
    b: Value,
    a_zp: ConstantOperand = ZERO,
    b_zp: ConstantOperand = ZERO,
    out_type: ResultType = FROM_ROW,
) -> TensorType:
    """Multiply the matrices of `a` [N, H, C] by those of `b` [N, C, W]."""
    require_rank(3, a=a, b=b)
    expect_zero_points(a_zp=a_zp, b_zp=b_zp)
    expect(a.shape[0] == b.shape[0], "batch", "a and b must agree on N", a=a.type, b=b.type)
    expect(a.shape[2] == b.shape[1], "channels", "a and b must agree on C", a=a.type, b=b.type)
    return TensorType(out_type, (*a.shape[:2], b.shape[2]))


def _centred(data: Array, zero_point: Array) -> Array:
    """As float64, which holds every legal integer sum exactly and which BLAS multiplies fast."""
    centred = data.astype(np.float64, order="C")
    if zero_point[0]:
        centred -= float(zero_point[0])
    return centred


def _biased(sums: Sequence[Array], bias: Array, output: TensorType) -> Array:
    total = checked(np.concatenate(sums).reshape(output.shape), output.dtype)
    total += bias.astype(np.float64)
    return checked(total, output.dtype)


def _convolve(image: Array, filters: Array, window: Window, shape: Ints) -> list[Array]:
    columns = filters.reshape(len(filters), -1).T
    return [block.reshape(len(block), -1) @ columns for block in windows(image, window, shape)]


@conv2d.reference
@conv3d.reference
def _dense(
    input: Array,
    weight: Array,
    bias: Array,
    input_zp: Array,
    weight_zp: Array,
    pad: Ints,
    stride: Ints,
    dilation: Ints,
    output: TensorType,
) -> Array:
    window = Window.stated(weight.shape[1:-1], stride, pad, dilation)
    sums = _convolve(_centred(input, input_zp), _centred(weight, weight_zp), window, output.shape)
    return _biased(sums, bias, output)


@depthwise_conv2d.reference
def _depthwise(
    input: Array,
    weight: Array,
    bias: Array,
    input_zp: Array,
    weight_zp: Array,
    pad: Ints,
    stride: Ints,
    dilation: Ints,
    output: TensorType,
) -> Array:
    window = Window.stated(weight.shape[:2], stride, pad, dilation)
    filters = _centred(weight, weight_zp).reshape(-1, *weight.shape[2:])
    blocks = windows(_centred(input, input_zp), window, output.shape)
    return _biased([np.einsum("ptc,tcm->pcm", block, filters) for block in blocks], bias, output)


@transpose_conv2d.reference
def _transposed(
    input: Array,
    weight: Array,
    bias: Array,
    input_zp: Array,
    weight_zp: Array,
    out_pad: Ints,
    stride: Ints,
    output: TensorType,
) -> Array:
    window = Window.transposed(weight.shape[1:3], stride, out_pad)
    sums = _convolve(_centred(input, input_zp), _centred(weight, weight_zp), window, output.shape)
    return _biased(sums, bias, output)


@matmul.reference
def _matmul(a: Array, b: Array, a_zp: Array, b_zp: Array, output: TensorType) -> Array:
    return checked(_centred(a, a_zp) @ _centred(b, b_zp), output.dtype)
