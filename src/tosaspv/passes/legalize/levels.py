"""Lists, and convolutions' kernels, paddings and strides, that are above the target's level."""

import operator
from collections.abc import Iterable

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout.shapes import flip, picked, slice_axis, with_size
from tosaspv.decompose.operands import demand_table
from tosaspv.ir import DType, Node, Value
from tosaspv.ops.target import Target
from tosaspv.ops.windows import Window
from tosaspv.passes.legalize.legalization import legalization
from tosaspv.passes.matching import converted, rebuilt
from tosaspv.passes.rules import Replacement

_SLIDING = (ops.conv2d, ops.conv3d, ops.depthwise_conv2d)


@legalization(ops.concat)
def split_concat(node: Node, target: Target) -> Replacement:
    """Join a long list in parts that the level allows, with as few CONCATs as can be.

    The parts stay in order.
    """
    most, parts = target.limit("max_tensor_list_size"), list(node.inputs)
    if len(parts) <= most:
        return None
    joined: list[Value] = []
    while parts and len(joined) + len(parts) > most:
        joined.append(ops.concat(parts[:most], **node.attributes))
        del parts[:most]
    return ops.concat([*joined, *parts], **node.attributes)


def _kernel_axes(node: Node) -> range:
    """Those of a convolution's weight along which its taps lie."""
    first = 0 if node.op is ops.depthwise_conv2d else 1
    return range(first, first + node.output.rank - 2)


def _window(node: Node) -> Window:
    kernel = tuple(node.inputs[1].shape[axis] for axis in _kernel_axes(node))
    return Window.stated(kernel, *(node.attributes[name] for name in ("stride", "pad", "dilation")))


def _first_above(sizes: Iterable[int], most: int) -> int | None:
    """The number of a spatial axis, which counts from 0."""
    return next((number for number, size in enumerate(sizes) if size > most), None)


def _first_too_long(window: Window, target: Target) -> int | None:
    return _first_above(
        map(operator.mul, window.kernel, window.dilation), target.limit("max_kernel")
    )


@legalization(*_SLIDING)
def drop_idle_steps(node: Node, target: Target) -> Replacement:
    """Use 1 for a stride that has only one output, and for a dilation that has only one tap.

    Such a step is never taken.
    """
    window, outputs = _window(node), node.output.shape[1:-1]
    stride = tuple(by if count > 1 else 1 for by, count in zip(window.stride, outputs, strict=True))
    dilation = tuple(
        by if taps > 1 else 1 for by, taps in zip(window.dilation, window.kernel, strict=True)
    )
    if (stride, dilation) == (window.stride, window.dilation):
        return None
    return rebuilt(node, stride=stride, dilation=dilation)


def _exceeds(node: Node, target: Target) -> bool:
    window = _window(node)
    return (
        max(window.flat_pads) > target.limit("max_kernel")
        or max(window.stride) > target.limit("max_stride")
        or _first_too_long(window, target) is not None
    )


@legalization(*_SLIDING)
def pad_before_convolution(node: Node, target: Target) -> Replacement:
    """Give a convolution that is above the level its padding by a PAD.

    The input's zero point adds nothing to a sum.
    """
    pad = node.attributes["pad"]
    if not any(pad) or not _exceeds(node, target):
        return None
    padded = ops.pad(node.inputs[0], [0, 0, *pad, 0, 0], node.inputs[3])
    return rebuilt(node, padded, pad=(0,) * len(pad))


@legalization(*_SLIDING)
def split_kernel(node: Node, target: Target) -> Replacement:
    """Convolve with each half of a kernel that is too long, and add the results.

    Each product is in one of the sums, and the bias comes last. Floats are summed in f32.
    """
    window = _window(node)
    number = _first_too_long(window, target)
    if number is None or any(window.flat_pads):
        return None
    operands, attributes = list(node.inputs), {}
    if node.output.dtype.is_float:
        operands = [converted(operand, DType.FP32) for operand in operands[:3]]
        operands += [ops.const([0], DType.FP32)] * 2
        attributes = {"acc_type": DType.FP32}
    source, weight, bias, *zero_points = operands

    def part(first: int, end: int) -> Value:
        travel = (node.output.shape[1 + number] - 1) * window.stride[number]
        start, last = (tap * window.dilation[number] for tap in (first, end - 1))
        read = slice_axis(source, 1 + number, start, travel + last + 1)
        taps = slice_axis(weight, _kernel_axes(node)[number], first, end)
        return rebuilt(node, read, taps, ops.const([0], bias.dtype), *zero_points, **attributes)

    count = window.kernel[number]
    total = ops.add(part(0, count // 2), part(count // 2, count))
    total = ops.add(total, ops.reshape(bias, [*[1] * (total.rank - 1), bias.type.size]))
    return converted(total, node.output.dtype)


@legalization(*_SLIDING)
def gather_windows(node: Node, target: Target) -> Replacement:
    """Gather the windows of a convolution whose stride is too long, so that they touch.

    Each window holds the same elements, and what lay between them was not read.
    """
    most, window = target.limit("max_stride"), _window(node)
    number = _first_above(window.stride, most)
    if number is None or any(window.flat_pads) or window.extents[number] > most:
        return None
    outputs, extent = node.output.shape[1 + number], window.extents[number]
    demand_table(outputs * extent)
    places = np.add.outer(window.stride[number] * np.arange(outputs), np.arange(extent))
    windows = picked(node.inputs[0], 1 + number, places.ravel())
    stride = with_size(window.stride, number, extent)
    return rebuilt(node, windows, stride=stride)


@legalization(ops.transpose_conv2d)
def spread_then_convolve(node: Node, target: Target) -> Replacement:
    """Compute a TRANSPOSE_CONV2D above the level as a CONV2D: dilate the input, flip the kernel.

    Between the pixels lies the input's zero point, which adds nothing to a sum.
    """
    source, weight, bias, input_zp, weight_zp = node.inputs
    attributes = dict(node.attributes)
    out_pad, stride, kernel = attributes.pop("out_pad"), attributes.pop("stride"), weight.shape[1:3]
    most = target.limit("max_kernel")
    if max(*kernel, *out_pad) <= most and max(stride) <= target.limit("max_stride"):
        return None
    for axis, step in enumerate(stride, 1):
        shape, size = source.shape, source.shape[axis]
        rows = ops.reshape(source, [*shape[: axis + 1], 1, *shape[axis + 1 :]])
        rows = ops.pad(rows, with_size([0] * 10, 2 * axis + 3, step - 1), input_zp)
        source = ops.reshape(rows, with_size(shape, axis, size * step))
        source = slice_axis(source, axis, 0, (size - 1) * step + 1)
    pad = [kernel[side // 2] - 1 + amount for side, amount in enumerate(out_pad)]
    return ops.conv2d(source, flip(weight, (1, 2)), bias, input_zp, weight_zp, pad, **attributes)


LEGALIZATIONS = (
    split_concat,
    drop_idle_steps,
    pad_before_convolution,
    split_kernel,
    gather_windows,
    spread_then_convolve,
)
