"""Models that PyTorch has quantized: its conversions, and the integer forms between them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tosaspv import ops
from tosaspv.decompose.layout import padding, shapes
from tosaspv.decompose.math import arithmetic
from tosaspv.decompose.math.casts import cast, widened
from tosaspv.decompose.nn import adaptive_pooling, pooling
from tosaspv.decompose.operands import axes_within
from tosaspv.decompose.quantized import on_integers
from tosaspv.decompose.quantized.forms import Scaled
from tosaspv.decompose.quantized.requantizing import Grid, from_form
from tosaspv.importers.pytorch.aten.aggregates import axes_of
from tosaspv.importers.pytorch.aten.image_layers import convolution_window, window_of
from tosaspv.importers.pytorch.aten.rearrangements import pads_of
from tosaspv.importers.pytorch.aten_calls import number_as_tensor
from tosaspv.importers.pytorch.aten_table import Nature, keeps_integers, translates
from tosaspv.importers.pytorch.torch_tensors import (
    TorchTensor,
    Wanted,
    array_of,
    element_of,
    offset_of,
    storage_of,
)
from tosaspv.ir import Array, DType, Ints, NanMode, UnsupportedError, Value

_Parameter = TorchTensor | float | None


class _Blocks:
    """A tensor's axes, each split into blocks and their elements. A block has one scale."""

    def __init__(self, shape: Ints, block: Sequence[int]) -> None:
        pairs = [
            (size // min(each, size), min(each, size))
            for size, each in zip(shape, block, strict=True)
        ]
        split = [
            (count, size) if min(count, size) > 1 else (count * size,) for count, size in pairs
        ]
        counts = [(count, 1) if min(count, size) > 1 else (count,) for count, size in pairs]
        self.shape = tuple(size for sizes in split for size in sizes)
        self._counts = tuple(count for each in counts for count in each)

    def known(self, parameter: _Parameter) -> Array | None:
        """A scale or a zero point that broadcasts to `shape`, if it does not depend on data."""
        tensor = self._as_tensor(parameter)
        return (
            None
            if tensor.data is None
            else array_of(tensor.data.double()).reshape(self._shape_of(tensor))
        )

    def value(self, parameter: _Parameter) -> Value:
        tensor = self._as_tensor(parameter)
        return shapes.reshape(tensor.converted(torch.float32).value, self._shape_of(tensor))

    def _shape_of(self, tensor: TorchTensor) -> Ints:
        return self._counts if tensor.size > 1 else (1,) * len(self.shape)

    @staticmethod
    def _as_tensor(parameter: _Parameter) -> TorchTensor:
        if isinstance(parameter, TorchTensor):
            return parameter if parameter.size else number_as_tensor(0)
        return number_as_tensor(parameter or 0)


def _quantized(
    x: TorchTensor,
    block: Sequence[int],
    scale: _Parameter,
    zero_point: _Parameter,
    limits: Sequence[_Parameter],
    dtype: Any,
    rounds_last: bool = False,
) -> TorchTensor | Value:
    """PyTorch multiplies by the scale's inverse, and may add the zero point before it rounds."""
    if dtype.is_floating_point or any(
        isinstance(each, TorchTensor) and each.data is None for each in limits
    ):
        raise UnsupportedError("it must give integers, between limits that do not depend on data")
    ends = zip(limits, (torch.iinfo(dtype).min, torch.iinfo(dtype).max), strict=True)
    low, high = (
        int(each.data if isinstance(each, TorchTensor) else end if each is None else each)
        for each, end in ends
    )
    blocks, offset = _Blocks(x.shape, block), offset_of(dtype)
    scales, zero_points = blocks.known(scale), blocks.known(zero_point)
    if x.form and scales is not None and zero_points is not None and scales.min() > 0:
        stored = zero_points.astype(np.int64) - offset
        grid = Grid(
            scales.astype(np.float32),
            stored,
            dtype=storage_of(dtype),
            low=low - offset,
            high=high - offset,
        )
        if integers := from_form(x.form, element_of(x.dtype), grid):
            return TorchTensor.stored_as(integers, dtype)
    inverse = (
        arithmetic.divide(1, blocks.value(scale), nearest=True)
        if scales is None
        else ops.const(1 / scales)
    )
    steps = ops.mul(shapes.reshape(widened(x.value), blocks.shape), inverse)
    if rounds_last:
        steps = ops.add(steps, blocks.value(zero_point))
    reach = 2.0 * min(high - low, 2**29)
    whole = ops.cast(ops.clamp(steps, -reach - 256, reach + 256, NanMode.IGNORE), DType.INT32)
    if not rounds_last:
        whole = ops.add(whole, cast(blocks.value(zero_point), DType.INT32))
    whole = arithmetic.clip(whole, low, high)
    whole = ops.sub(whole, offset) if offset else whole
    return TorchTensor.stored_as(cast(whole, storage_of(dtype)), dtype)


def _dequantized(
    x: TorchTensor, block: Sequence[int], scale: _Parameter, zero_point: _Parameter, dtype: Any
) -> TorchTensor | Value:
    blocks = _Blocks(x.shape, block)
    scales, zero_points = blocks.known(scale), blocks.known(zero_point)
    is_usable = scales is not None and scales.min() >= 0 and 0 < scales.max() < math.inf
    if (
        scales is None
        or zero_points is None
        or not is_usable
        or x.dtype.is_floating_point
        or (zero_points % 1).any()
    ):
        steps = shapes.reshape(cast(x.value, DType.FP32), blocks.shape)
        return ops.mul(ops.sub(steps, blocks.value(zero_point)), blocks.value(scale))
    scaled = Scaled.of(
        shapes.reshape(x.stored, blocks.shape), scales, zero_points - offset_of(x.dtype)
    )
    if blocks.shape == x.shape:
        return TorchTensor.dequantized(scaled, dtype)
    tensor = TorchTensor.holding(shapes.reshape(scaled.reals(), x.shape), dtype)
    if len(x.shape) == 2 and len(blocks.shape) == 3 and blocks.shape[0] == x.shape[0]:
        tensor.groups = scaled
    return tensor


def _channel(x: TorchTensor, axis: int) -> Ints:
    return shapes.with_size(x.shape, axis % len(x.shape), 1)


def _group(x: TorchTensor, size: int) -> Ints:
    return (*[1] * (len(x.shape) - 1), size)


@translates("quantized_decomposed.quantize_per_tensor")
def _quantize(
    x: TorchTensor,
    scale: _Parameter,
    zero_point: _Parameter,
    low: _Parameter,
    high: _Parameter,
    dtype: Any,
) -> TorchTensor | Value:
    return _quantized(x, x.shape, scale, zero_point, (low, high), dtype)


@translates("quantized_decomposed.quantize_per_channel")
def _quantize_channels(
    x: TorchTensor,
    scale: _Parameter,
    zero_point: _Parameter,
    axis: int,
    low: int,
    high: int,
    dtype: Any,
) -> TorchTensor | Value:
    return _quantized(x, _channel(x, axis), scale, zero_point, (low, high), dtype)


@translates(
    "quantized_decomposed.quantize_per_token quantized_decomposed.quantize_per_channel_group"
)
def _quantize_groups(
    x: TorchTensor,
    scale: _Parameter,
    zero_point: _Parameter,
    low: int,
    high: int,
    dtype: Any,
    size: int = 0,
) -> TorchTensor | Value:
    block = _group(x, size or x.shape[-1])
    return _quantized(x, block, scale, zero_point, (low, high), dtype, rounds_last=True)


@translates("torchao.quantize_affine", whole=True)
def _quantize_blocks(
    x: TorchTensor,
    block: Ints,
    scale: _Parameter,
    zero_point: _Parameter,
    dtype: Any,
    low: int | None,
    high: int | None,
) -> TorchTensor | Value:
    return _quantized(x, block, scale, zero_point, (low, high), dtype)


@translates("quantized_decomposed.dequantize_per_tensor", Nature.NEVER_EVALUATED)
def _dequantize(
    x: TorchTensor, scale: _Parameter, zero_point: _Parameter, *_: _Parameter, result: Wanted
) -> TorchTensor | Value:
    return _dequantized(x, x.shape, scale, zero_point, result.dtype)


@translates("quantized_decomposed.dequantize_per_channel", Nature.NEVER_EVALUATED)
def _dequantize_channels(
    x: TorchTensor, scale: _Parameter, zero_point: _Parameter, axis: int, *_: Any, result: Wanted
) -> TorchTensor | Value:
    return _dequantized(x, _channel(x, axis), scale, zero_point, result.dtype)


@translates("quantized_decomposed.dequantize_per_token", Nature.NEVER_EVALUATED)
def _dequantize_tokens(
    x: TorchTensor, scale: _Parameter, zero_point: _Parameter, *_: Any, result: Wanted
) -> TorchTensor | Value:
    return _dequantized(x, _group(x, x.shape[-1]), scale, zero_point, result.dtype)


@translates("quantized_decomposed.dequantize_per_channel_group", Nature.NEVER_EVALUATED)
def _dequantize_groups(
    x: TorchTensor,
    scale: _Parameter,
    zero_point: _Parameter,
    _low: int,
    _high: int,
    _dtype: Any,
    size: int,
    *,
    result: Wanted,
) -> TorchTensor | Value:
    return _dequantized(x, _group(x, size), scale, zero_point, result.dtype)


@translates("torchao.dequantize_affine", Nature.NEVER_EVALUATED, whole=True)
def _dequantize_blocks(
    x: TorchTensor, block: Ints, scale: _Parameter, zero_point: _Parameter, *_: Any, result: Wanted
) -> TorchTensor | Value:
    return _dequantized(x, block, scale, zero_point, result.dtype)


def _constant(x: TorchTensor | float | None) -> Array | None:
    """Its real numbers, if they are known. A bias may itself be dequantized."""
    if not isinstance(x, TorchTensor):
        return np.asarray(x or 0, np.float64)
    if x.data is not None:
        return array_of(x.data.double())
    scaled = x.scaled
    if scaled is None or scaled.integers.known is None or scaled.is_limited:
        return None
    return np.asarray((scaled.integers.known - scaled.zero_point) * scaled.scale)


@keeps_integers("convolution")
def _convolution(
    x: Scaled,
    weight: Scaled,
    bias: TorchTensor | None,
    stride: Ints,
    pads: Ints,
    dilation: Ints,
    transposed: bool,
    extra: Ints,
    groups: int,
) -> Scaled | None:
    if (added := _constant(bias)) is None or x.integers.rank != weight.integers.rank:
        return None
    window = convolution_window(
        weight.integers, stride, pads, dilation, extra if transposed else (0,)
    )
    return on_integers.convolve(x, weight, added, window, groups, transposed)


@keeps_integers("linear")
def _linear(x: Scaled, weight: TorchTensor, bias: TorchTensor | None) -> Scaled | None:
    if (added := _constant(bias)) is None or added.ndim > 1:
        return None
    if weight.groups:
        return on_integers.linear_in_groups(x, weight.groups, added)
    return weight.scaled and on_integers.linear(x, weight.scaled, added)


keeps_integers("matmul mm bmm")(on_integers.matmul)
keeps_integers("permute")(on_integers.transpose)


@keeps_integers("addmm")
def _add_product(
    bias: TorchTensor, a: Scaled, b: Scaled, *, beta: float, alpha: float
) -> Scaled | None:
    if (added := _constant(bias)) is None or not alpha == beta == 1:
        return None
    sums = on_integers.matmul(a, b)
    return sums and on_integers.add_bias(sums, added)


@keeps_integers("add")
def _add(a: TorchTensor, b: TorchTensor | float, *, alpha: float = 1) -> Scaled | None:
    other = b.scaled if isinstance(b, TorchTensor) else None
    if alpha != 1 or a.scaled is None:
        return None
    if other and (total := on_integers.add(a.scaled, other)):
        return total
    bias = _constant(b)
    return (
        None if bias is None or bias.ndim > len(a.shape) else on_integers.add_bias(a.scaled, bias)
    )


@keeps_integers("sub")
def _subtract(a: Scaled, b: Scaled | float, *, alpha: float = 1) -> Scaled | None:
    return on_integers.subtract(a, b) if isinstance(b, Scaled) and alpha == 1 else None


@keeps_integers("mul")
def _multiply(a: Scaled, b: Scaled | float) -> Scaled | None:
    return on_integers.multiply(a, b) if isinstance(b, Scaled) else on_integers.times(a, b)


@keeps_integers("relu clamp.default hardtanh")
def _clamp(x: Scaled, low: float | None = 0, high: float | None = None) -> Scaled | None:
    return on_integers.clip(
        x, -math.inf if low is None else low, math.inf if high is None else high
    )


@keeps_integers("cat")
def _join(parts: Sequence[Scaled], axis: int) -> Scaled | None:
    return on_integers.concatenate(parts, axis)


@keeps_integers("pad")
def _pad(x: Scaled, amounts: Ints, mode: str, fill: float | None) -> Scaled | None:
    if fill or mode != "constant" or not x.is_plain(most_bits=16):
        return None
    pads = pads_of(amounts, x.integers.rank)
    return replace(x, integers=padding.pad(x.integers, pads, fill=int(x.zero_point.item())))


@keeps_integers("constant_pad_nd")
def _constant_pad(x: Scaled, amounts: Ints, fill: float) -> Scaled | None:
    return _pad(x, amounts, "constant", fill)


@keeps_integers("mean")
def _mean(x: Scaled, dim: Ints | None = None, keep: bool = False) -> Scaled | None:
    return (
        on_integers.mean(x, axes_within(axes_of(dim), x.integers.rank), keep)
        if x.integers.rank
        else None
    )


def _batched(x: Scaled) -> Scaled:
    return x.with_integers(shapes.with_rank(x.integers, 4))


@keeps_integers("max_pool2d_with_indices")
def _max_pool(
    x: Scaled, kernel: Ints, stride: Ints, pads: Ints, dilation: Ints, ceil_mode: bool
) -> Scaled | None:
    if not x.is_uniform:
        return None
    image, window = (
        shapes.channels_last(_batched(x).integers),
        window_of(2, kernel, stride, pads, dilation),
    )
    return x.with_integers(shapes.channels_first(pooling.max_pool(image, window, ceil_mode)))


@keeps_integers("avg_pool2d")
def _average_pool(
    x: Scaled,
    kernel: Ints,
    stride: Ints,
    pads: Ints,
    ceil_mode: bool,
    count_padding: bool,
    divisor: int | None,
) -> Scaled | None:
    if divisor is not None or not x.is_uniform:
        return None
    return on_integers.average_pool(
        _batched(x), window_of(2, kernel, stride, pads), ceil_mode, count_padding
    )


@keeps_integers("_adaptive_avg_pool2d")
def _adaptive_average(x: Scaled, counts: Ints) -> Scaled | None:
    window = adaptive_pooling.even_window(x.integers.shape[-2:], counts)
    return (
        on_integers.average_pool(_batched(x), window, False, False)
        if window and x.is_uniform
        else None
    )
