"""Convolutions of images [N, *spatial, C] with one to three spatial axes.

Integers give their raw sums: i32 from i8, and i48 from i16. Floats have `local_bound`, since no
framework lets a NaN or a large value spoil the results whose windows do not hold it.
"""

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.layout.padding import spread
from tosaspv.decompose.nn.windows import as_planar, without_crops
from tosaspv.decompose.operands import demand
from tosaspv.ir import Value
from tosaspv.ops.declaration import Operator
from tosaspv.ops.windows import Window


def convolve(
    x: Value,
    weight: Value,
    bias: Value | None,
    window: Window,
    groups: int = 1,
    input_zero_point: int = 0,
    weight_zero_point: int = 0,
) -> Value:
    """`weight` is [O, *kernel, C / groups]."""
    _check(x, weight, bias, window, groups)
    zero_points = input_zero_point, weight_zero_point
    if groups > 1 and weight.shape[-1] == 1 and x.rank < 5:
        filters = shapes.reshape(weight, (groups, -1, *window.kernel))
        filters = shapes.transpose(filters, (*range(2, x.rank), 0, 1))
        return convolve_depthwise(x, filters, bias, window, *zero_points)
    op = ops.conv3d if x.rank == 5 else ops.conv2d
    outputs = [weight.shape[0] // groups] * groups
    images = shapes.split(x, [weight.shape[-1]] * groups, -1)
    filters_of_groups = shapes.split(as_planar(weight), outputs, 0)
    is_shared = bias is None or bias.shape == (1,)
    biases = [bias] * groups if is_shared or bias is None else shapes.split(bias, outputs, 0)
    parts = zip(images, filters_of_groups, biases, strict=True)
    return shapes.concatenate([_slid(op, *part, window, *zero_points) for part in parts], -1)


def convolve_depthwise(
    x: Value,
    weight: Value,
    bias: Value | None,
    window: Window,
    input_zero_point: int = 0,
    weight_zero_point: int = 0,
) -> Value:
    """`weight` is [*kernel, C, M], for one or two spatial axes."""
    filters = shapes.with_rank(weight, 4)
    return _slid(
        ops.depthwise_conv2d, x, filters, bias, window, input_zero_point, weight_zero_point
    )


def _slid(
    op: Operator,
    x: Value,
    weight: Value,
    bias: Value | None,
    window: Window,
    input_zero_point: int,
    weight_zero_point: int,
) -> Value:
    counts = window.output_sizes(x.shape[1:-1])
    x, window = without_crops(x, window.fitted(x.shape[1:-1], counts), input_zero_point)
    window = window.planar()
    sums = op(
        as_planar(x),
        weight,
        0 if bias is None else bias,
        input_zero_point,
        weight_zero_point,
        window.flat_pads,
        window.stride,
        window.dilation,
        local_bound=x.dtype.is_float,
    )
    return shapes.reshape(sums, (x.shape[0], *counts, -1))


def convolve_transposed(
    x: Value,
    weight: Value,
    bias: Value | None,
    window: Window,
    groups: int = 1,
    input_zero_point: int = 0,
    weight_zero_point: int = 0,
) -> Value:
    """`weight` is [O, *kernel, C / groups]. Pads crop the result; negative ones extend it."""
    _check(x, weight, bias, window, groups)
    zero_points = input_zero_point, weight_zero_point
    per_axis = list(zip(window.pads, window.extents, strict=True))
    keeps_a_tap = all(max(crops) < extent for crops, extent in per_axis)
    if groups == 1 and x.rank < 5 and window.extents == window.kernel and keeps_a_tap:
        planar = window.planar()
        out_pad = [-amount for amount in planar.flat_pads]
        operands = as_planar(x), as_planar(weight), 0 if bias is None else bias
        sums = ops.transpose_conv2d(
            *operands, *zero_points, out_pad, planar.stride, local_bound=x.dtype.is_float
        )
        return shapes.squeeze(sums, 1) if x.rank == 3 else sums
    # It is the plain convolution of the spread input with the mirrored kernel.
    for axis, stride in enumerate(window.stride, 1):
        x = spread(x, axis, stride, input_zero_point)
    pads = [(extent - 1 - before, extent - 1 - after) for (before, after), extent in per_axis]
    plain = Window.of(window.kernel, None, window.dilation, pads)
    mirrored = shapes.flip(weight, range(1, x.rank - 1))
    return convolve(x, mirrored, bias, plain, groups, *zero_points)


def transposed_filters(weight: Value, groups: int) -> Value:
    """From [C, O / groups, *kernel], as ONNX and PyTorch hold them, to [O, *kernel, C / groups]."""
    fits = weight.rank >= 3 and groups > 0 and weight.shape[0] % groups == 0
    statement = "the groups must share out the weight"
    demand(fits, "channels", statement, weight=weight.type, group=groups)
    channels, outputs, *kernel = weight.shape
    grouped = shapes.reshape(weight, (groups, channels // groups, outputs, *kernel))
    return shapes.reshape(shapes.move_axis(grouped, 1, -1), (groups * outputs, *kernel, -1))


def _check(x: Value, weight: Value, bias: Value | None, window: Window, groups: int) -> None:
    found = {"input": x.type, "weight": weight.type}
    statement = "the input and the weight must have the same one to three spatial axes"
    demand(3 <= x.rank == weight.rank <= 5, "rank", statement, **found)
    statement = "the weight must have the kernel's shape"
    demand(weight.shape[1:-1] == window.kernel, "window", statement, **found, kernel=window.kernel)
    fits = x.shape[-1] == weight.shape[-1] * groups and weight.shape[0] % groups == 0
    statement = "the groups must share out the input's channels and the weight's filters"
    demand(fits, "channels", statement, **found, groups=groups)
    if bias is not None:
        statement = "bias must have one element, or one for each output channel"
        demand(bias.shape in ((1,), weight.shape[:1]), "bias", statement, **found, bias=bias.type)
