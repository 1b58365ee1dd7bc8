"""Convolutions and poolings. ONNX has the channels first, and TOSA has them last."""

import math
from typing import Any

import numpy as np

from tosaspv.decompose.layout import patches, shapes
from tosaspv.decompose.math import arithmetic, casts, reductions
from tosaspv.decompose.nn import convolution, pooling, regions
from tosaspv.importers.onnx.calls import applied
from tosaspv.importers.onnx.onnx_types import INT64
from tosaspv.importers.onnx.operators.argument_checks import require_one_of
from tosaspv.importers.onnx.operators.constants import require_writable
from tosaspv.importers.onnx.operators.layout import expand
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.importers.onnx.translators import Nature, translates
from tosaspv.ir import Ints, Value
from tosaspv.ops.conditions import require, require_at_least, require_length, require_rank
from tosaspv.ops.windows import Window

WINDOW = ("auto_pad", "dilations", "kernel_shape", "pads", "strides")
TRANSPOSED_WINDOW = (*WINDOW, "output_padding", "output_shape")
"""The attributes that describe a window. A translator takes them together, as `**window`."""

_SAME = ("SAME_UPPER", "SAME_LOWER")


def _stated(
    kernel: Ints | None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Window:
    require_one_of(("NOTSET", "VALID", *_SAME), auto_pad=auto_pad)
    kernel = kernel_shape or kernel or ()
    pads = pads if pads and auto_pad == "NOTSET" else (0,) * (2 * len(kernel))
    require_length(2 * len(kernel), pads=pads)
    require_at_least(0, pad=pads)
    pairs = list(zip(pads[: len(kernel)], pads[len(kernel) :], strict=True))
    return Window.of(kernel, strides, dilations, pairs)


def window_over(sizes: Ints, kernel: Ints | None = None, **attributes: Any) -> Window:
    """`sizes` are the image's spatial ones. `kernel` serves if no attribute gives it."""
    window, auto_pad = _stated(kernel, **attributes), attributes.get("auto_pad")
    return window.same(sizes, extra_first=auto_pad == "SAME_LOWER") if auto_pad in _SAME else window


def transposed_window_over(
    sizes: Ints,
    kernel: Ints,
    output_padding: Ints = (),
    output_shape: Ints = (),
    **attributes: Any,
) -> Window:
    window, auto_pad = _stated(kernel, **attributes), attributes.get("auto_pad")
    extra = output_padding or (0,) * len(sizes)
    require_length(len(sizes), kernel=window.kernel, output_padding=extra)
    wanted = output_shape[-len(sizes) :]
    if not wanted and auto_pad in _SAME:
        wanted = tuple(size * stride for size, stride in zip(sizes, window.stride, strict=True))
    crops = list(window.pads)
    for axis, size in enumerate(wanted):
        whole = (sizes[axis] - 1) * window.stride[axis] + window.extents[axis] + extra[axis]
        total = whole - size
        before = max(total // 2 if auto_pad == "SAME_UPPER" else total - total // 2, 0)
        crops[axis] = before, total - before
    pads = tuple((before, after - more) for (before, after), more in zip(crops, extra, strict=True))
    return window._replace(pads=pads)


def image_of(x: Value) -> Value:
    require(x.rank >= 3, "rank", "an image or a kernel must have rank 3 or more", found=x.type)
    return shapes.channels_last(x)


@translates("Conv", passes=WINDOW)
def _conv(
    x: Value, weight: Value, bias: Value | None = None, *, group: int, **window: Any
) -> Value:
    image, filters = image_of(x), image_of(weight)
    placed = window_over(x.shape[2:], weight.shape[2:], **window)
    return shapes.channels_first(convolution.convolve(image, filters, bias, placed, group))


@translates("ConvTranspose", passes=TRANSPOSED_WINDOW)
def _conv_transpose(
    x: Value, weight: Value, bias: Value | None = None, *, group: int, **window: Any
) -> Value:
    image, filters = image_of(x), convolution.transposed_filters(weight, group)
    placed = transposed_window_over(x.shape[2:], weight.shape[2:], **window)
    spread = convolution.convolve_transposed(image, filters, bias, placed, group)
    return shapes.channels_first(spread)


@translates("DeformConv", passes=WINDOW, ignores=["offset_group"])
def _deform_conv(
    x: Value,
    weight: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    group: int,
    **window: Any,
) -> Value:
    image, filters = image_of(x), image_of(weight)
    placed = window_over(x.shape[2:], weight.shape[2:], **window)
    moves = image_of(offsets), mask and image_of(mask)
    return shapes.channels_first(
        regions.convolve_deformed(image, filters, bias, placed, group, *moves)
    )


@translates("Col2Im", passes=WINDOW)
def _col2im(x: Value, image_shape: Ints, block_shape: Ints, **window: Any) -> Value:
    require_rank(3, input=x)
    placed = window_over(image_shape, block_shape, **window)
    planes = shapes.reshape(x, (-1, math.prod(block_shape), x.shape[2]))
    summed = patches.summed_patches(planes, placed, image_shape)
    return shapes.reshape(summed, (x.shape[0], -1, *image_shape))


@translates("MaxPool", nature=Nature.MOVES, passes=WINDOW)
def _max_pool(
    x: OnnxTensor,
    *,
    storage_order: bool = False,
    ceil_mode: bool = False,
    result_count: int,
    **window: Any,
) -> tuple[OnnxTensor, ...]:
    image, placed = image_of(x.stored), window_over(x.shape[2:], **window)
    greatest = shapes.channels_first(pooling.max_pool(image, placed, ceil_mode))
    if result_count == 1:
        return (OnnxTensor.stored_as(greatest, x.element),)
    places = shapes.channels_first(pooling.max_pool_places(image, placed, ceil_mode, storage_order))
    require_writable(math.prod(x.shape[:2]))
    planes = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * (x.rank - 2))
    places = arithmetic.add(places, OnnxTensor.of(planes * math.prod(x.shape[2:])).value)
    return OnnxTensor.stored_as(greatest, x.element), OnnxTensor.stored_as(places, INT64)


@translates("AveragePool", passes=WINDOW)
def _average_pool(
    x: Value, *, count_include_pad: bool, ceil_mode: bool = False, **window: Any
) -> Value:
    image, placed = image_of(x), window_over(x.shape[2:], **window)
    return shapes.channels_first(pooling.average_pool(image, placed, ceil_mode, count_include_pad))


@translates("LpPool", passes=WINDOW)
def _lp_pool(x: Value, *, p: int, ceil_mode: bool = False, **window: Any) -> Value:
    image, placed = image_of(x), window_over(x.shape[2:], **window)
    return shapes.channels_first(pooling.lp_pool(image, placed, p, ceil_mode))


@translates("GlobalAveragePool")
def _global_average_pool(x: Value) -> Value:
    return shapes.channels_first(reductions.mean(image_of(x), range(1, x.rank - 1), keep=True))


@translates("GlobalMaxPool", nature=Nature.MOVES)
def _global_max_pool(x: Value) -> Value:
    return shapes.channels_first(reductions.greatest(image_of(x), range(1, x.rank - 1), keep=True))


@translates("GlobalLpPool")
def _global_lp_pool(x: Value, *, p: int) -> Value:
    require(p > 0, "value", "p must be positive", p=p)
    powers = arithmetic.power(arithmetic.absolute(casts.widened(x)), p)
    return arithmetic.power(reductions.total(powers, range(2, x.rank), keep=True), 1 / p)


@translates("MaxUnpool", passes=WINDOW)
def _max_unpool(
    x: OnnxTensor, places: OnnxTensor, output_shape: Ints = (), **window: Any
) -> OnnxTensor:
    placed = _stated(None, **window)
    per_axis = zip(x.shape[2:], placed.stride, placed.extents, placed.pads, strict=True)
    sizes = [(size - 1) * stride + extent - sum(pads) for size, stride, extent, pads in per_axis]
    shape = output_shape or (*x.shape[:2], *sizes)
    require_length(x.rank, output_shape=shape)
    zeros = expand(OnnxTensor.of(0, x.element), (math.prod(shape),))
    flat = applied("ScatterElements", zeros, places.reshaped((x.size,)), x.reshaped((x.size,)))
    return flat.reshaped(shape)
