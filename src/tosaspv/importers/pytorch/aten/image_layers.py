"""Convolutions, poolings and resizes. PyTorch has the channels first, and may have no batch."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from tosaspv.decompose.layout import patches, shapes
from tosaspv.decompose.math import arithmetic
from tosaspv.decompose.math.casts import cast, widened
from tosaspv.decompose.nn import adaptive_pooling, convolution, pooling, regions, resizing, sampling
from tosaspv.decompose.operands import along
from tosaspv.importers.pytorch.aten_table import Nature, translates
from tosaspv.importers.pytorch.torch_tensors import TorchTensor, Wanted
from tosaspv.ir import DType, Ints, UnsupportedError, Value
from tosaspv.ops.windows import Window

_Lazy = Callable[[], Value]
_Factors = Sequence[float | None]


def _image(x: Value, axes: int) -> Value:
    return shapes.channels_last(shapes.with_rank(x, axes + 2))


def window_of(
    axes: int, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints = (1,)
) -> Window:
    """One number serves for every axis, and a pooling's stride is its kernel unless it is given."""
    kernel, stride, padding, dilation = (
        np.broadcast_to(each, axes).tolist()
        for each in (kernel, stride or kernel, padding, dilation)
    )
    return Window.of(kernel, stride, dilation, [(each, each) for each in padding])


def convolution_window(
    weight: Value, stride: Ints, padding: Ints, dilation: Ints, extra: Ints
) -> Window:
    """`extra` is what a transposed convolution adds after its result."""
    window = window_of(weight.rank - 2, weight.shape[2:], stride, padding, dilation)
    added = zip(window.pads, np.broadcast_to(extra, weight.rank - 2).tolist(), strict=True)
    return window._replace(pads=tuple((before, after - more) for (before, after), more in added))


@translates("torchvision.roi_align", whole=True)
def _aligned_regions(
    x: Value, rows: Value, scale: float, height: int, width: int, samples: int, is_centred: bool
) -> Value:
    """Each of `rows` is an image's number and a box."""
    if samples < 1:
        raise UnsupportedError("without a sampling_ratio, its number of samples depends on data")
    images, boxes = shapes.split(widened(rows), (1, 4), 1)
    boxes = arithmetic.multiply(boxes, scale)
    pooled = regions.align_regions(
        _image(x, 2),
        arithmetic.subtract(boxes, 0.5) if is_centred else boxes,
        shapes.squeeze(cast(images, DType.INT32), 1),
        (height, width),
        samples,
        least_side=None if is_centred else 1,
        takes_greatest=False,
    )
    return shapes.channels_first(pooled)


@translates("torchvision.deform_conv2d", whole=True)
def _deformed_convolution(
    x: Value, weight: Value, offsets: Value, mask: TorchTensor, bias: Value, *numbers: int
) -> Value:
    stride, padding, dilation, (groups, _, has_mask) = (
        numbers[start:stop] for start, stop in ((0, 2), (2, 4), (4, 6), (6, 9))
    )
    window = window_of(2, weight.shape[2:], stride, padding, dilation)
    moves = _image(offsets, 2), _image(mask.value, 2) if has_mask else None
    return shapes.channels_first(
        regions.convolve_deformed(_image(x, 2), _image(weight, 2), bias, window, groups, *moves)
    )


@translates("convolution", Nature.PROMOTES)
def _convolution(
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    extra: Ints,
    groups: int,
) -> Value:
    if not x.dtype.is_float:
        raise UnsupportedError("it must have floats, or be quantized")
    window = convolution_window(weight, stride, padding, dilation, extra if transposed else (0,))
    image = _image(x, weight.rank - 2)
    if transposed:
        filters = convolution.transposed_filters(weight, groups)
        return shapes.channels_first(
            convolution.convolve_transposed(image, filters, bias, window, groups)
        )
    filters = shapes.channels_last(weight)
    return shapes.channels_first(convolution.convolve(image, filters, bias, window, groups))


def _with_places(axes: int) -> Callable[..., tuple[_Lazy, _Lazy]]:
    def translator(
        x: Value, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
    ) -> tuple[_Lazy, _Lazy]:
        arguments = _image(x, axes), window_of(axes, kernel, stride, padding, dilation), ceil_mode
        return (
            lambda: shapes.channels_first(pooling.max_pool(*arguments)),
            lambda: shapes.channels_first(pooling.max_pool_places(*arguments)),
        )

    return translator


def _average(axes: int) -> Callable[..., Value]:
    def translator(
        x: Value,
        kernel: Ints,
        stride: Ints,
        padding: Ints,
        ceil_mode: bool,
        count_padding: bool,
        divisor: int | None,
    ) -> Value:
        image, window = _image(x, axes), window_of(axes, kernel, stride, padding)
        if not x.dtype.is_float:
            raise UnsupportedError("it must have floats, or be quantized")
        if divisor is None:
            return shapes.channels_first(
                pooling.average_pool(image, window, ceil_mode, count_padding)
            )
        sums = pooling.window_sums(widened(image), window, ceil_mode)
        return shapes.channels_first(arithmetic.divide(sums, divisor))

    return translator


def _adaptive_average(axes: int) -> Callable[..., Value]:
    def translator(x: Value, _: Ints, *, result: Wanted) -> Value:
        return shapes.channels_first(
            adaptive_pooling.adaptive_average(_image(x, axes), result.shape[-axes:])
        )

    return translator


def _adaptive_max(axes: int) -> Callable[..., tuple[_Lazy, _Lazy]]:
    def translator(x: Value, _: Ints, *, result: Wanted) -> tuple[_Lazy, _Lazy]:
        arguments = _image(x, axes), result.shape[-axes:]
        return (
            lambda: shapes.channels_first(adaptive_pooling.adaptive_max(*arguments)),
            lambda: shapes.channels_first(adaptive_pooling.adaptive_max_places(*arguments)),
        )

    return translator


for _axes in (2, 3):
    translates(f"max_pool{_axes}d_with_indices")(_with_places(_axes))
    translates(f"avg_pool{_axes}d")(_average(_axes))
    translates(f"_adaptive_avg_pool{_axes}d")(_adaptive_average(_axes))
    translates(f"adaptive_max_pool{_axes}d")(_adaptive_max(_axes))


@translates("col2im.default", whole=True)
def _fold(
    x: Value, sizes: Ints, kernel: Ints, dilation: Ints, padding: Ints, stride: Ints
) -> Value:
    window = window_of(2, kernel, stride, padding, dilation)
    taps = shapes.reshape(widened(x), (-1, math.prod(window.kernel), x.shape[-1]))
    return patches.summed_patches(taps, window, sizes)


@translates("grid_sampler_2d.default grid_sampler_3d.default", whole=True)
def _grid_sample(x: Value, grid: Value, mode: int, padding: int, align_corners: bool) -> Value:
    choices = ("linear", "nearest", "cubic")[mode], ("zeros", "border", "reflection")[padding]
    return shapes.channels_first(
        sampling.grid_sample(shapes.channels_last(x), grid, *choices, align_corners)
    )


def _factors(given: Sequence[_Factors | float | None], axes: int) -> _Factors:
    """The overload `vec` has a list or None, and the other an argument for each axis."""
    return [*np.broadcast_to(np.array(given, object).reshape(-1), axes)]


def _nearest(resize: Callable[..., Any]) -> Callable[..., Value]:
    def translator(x: Value, *arguments: Any) -> Value:
        """PyTorch resizes an image of places, as its kernels differ in how they round them."""
        places = {}
        for axis in range(2, x.rank):
            row = torch.arange(x.shape[axis], dtype=torch.float32).reshape(along(axis, x.rank))
            resized = resize(row.expand(1, 1, *x.shape[2:]).contiguous(), *arguments)
            places[axis - 1] = resized.movedim(axis, -1).flatten(0, -2)[0].numpy()
        return shapes.channels_first(resizing.nearest(shapes.channels_last(x), places))

    return translator


def _interpolated(mode: str, antialias: bool = False) -> Callable[..., Value]:
    def translator(
        x: Value,
        _: Ints | None,
        align_corners: bool,
        *factors: _Factors | float | None,
        result: Wanted,
    ) -> Value:
        if not x.dtype.is_float or (antialias and align_corners):
            raise UnsupportedError(
                "it is not supported on integers, or antialiased with align_corners"
            )
        scales = []
        given = (None, None, *_factors(factors, x.rank - 2))
        for size, length, factor in zip(x.shape, result.shape, given, strict=True):
            is_copied = size == length and (mode == "linear" or antialias)
            scales.append(factor if factor and not (align_corners or is_copied) else length / size)
        resize = functools.partial(
            resizing.resize,
            x,
            result.shape,
            mode,
            "align_corners" if align_corners else "half_pixel",
            scales,
        )
        return (
            resize(cubic_coefficient=-0.5, exclude_outside=True, antialias=True)
            if antialias
            else resize()
        )

    return translator


def _resizes(names: str, translator: Callable[..., Value], nature: Nature = Nature.OTHER) -> None:
    overloads = " ".join(f"{name}.default {name}.vec" for name in names.split())
    translates(overloads, nature, whole=True)(translator)


for _name in (
    f"{kind}{n}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for n in "123"
):
    _resizes(_name, _nearest(getattr(torch.ops.aten, _name)), Nature.MOVES)
_resizes("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", _interpolated("linear"))
_resizes("upsample_bicubic2d", _interpolated("cubic"))
_resizes("_upsample_bilinear2d_aa", _interpolated("linear", antialias=True))
_resizes("_upsample_bicubic2d_aa", _interpolated("cubic", antialias=True))
