"""Pooling and resizing."""

from tosaspv import ops
from tosaspv.decompose.litert import resize_kernels as litert
from tosaspv.decompose.math import arithmetic
from tosaspv.decompose.nn import pooling, resizing
from tosaspv.decompose.operands import has_row
from tosaspv.importers.tflite import options
from tosaspv.importers.tflite.calls import Call, translates
from tosaspv.importers.tflite.fused_activation import activated
from tosaspv.importers.tflite.operators.products import padded
from tosaspv.ir import UnsupportedError, Value
from tosaspv.ops.windows import Window
from tosaspv.support.flatbuffer_tables import Damage


@translates("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D")
def _pool(call: Call) -> Value:
    given, x = call.options(options.Pool2D), call.value(rank=4)
    if not has_row(ops.max_pool2d, input=x.dtype):
        raise UnsupportedError(f"it cannot take {call.record().type.name}")
    window = Window.of((given.filter_height, given.filter_width), (given.stride_h, given.stride_w))
    window = padded(window, given.padding, x.shape[1:3])
    if call.name == "MAX_POOL_2D":
        result = pooling.max_pool(x, window)
    elif call.name == "L2_POOL_2D":
        result = arithmetic.sqrt(pooling.average_pool(ops.mul(x, x), window))
    else:
        # LiteRT rounds the mean of the stored elements, whatever their zero point.
        stored_zero = x.dtype.range[0] if call.result.type.is_unsigned else 0
        result = pooling.average_pool(x, window, zero_point=stored_zero)
    return activated(call, result, given.fused_activation_function)


@translates("RESIZE_NEAREST_NEIGHBOR")
def _resize_nearest_neighbor(call: Call) -> Value:
    grids = _grids(call, call.options(options.ResizeNearestNeighbor))
    return litert.nearest(call.value(), grids)


@translates("RESIZE_BILINEAR")
def _resize_bilinear(call: Call) -> Value:
    given, x = call.options(options.ResizeBilinear), call.value()
    grids = _grids(call, given)
    if x.dtype.is_integer:
        blend = litert.bilinear_of_unsigned if call.result.type.is_unsigned else litert.bilinear
        return blend(x, grids)
    coordinates = "align_corners" if given.align_corners else "asymmetric"
    coordinates = "half_pixel" if given.half_pixel_centers else coordinates
    sizes = x.shape[0], *(grid.size for grid in grids), x.shape[3]
    return resizing.resize(x, sizes, "linear", coordinates)


def _grids(
    call: Call, given: options.ResizeBilinear | options.ResizeNearestNeighbor
) -> list[litert.Grid]:
    shape, sizes = call.value(rank=4).shape, call.result_shape(1, "size", slice(1, 3))
    if len(sizes) != 2 or min(sizes) < 1:
        raise Damage(f"an image cannot have the size {list(sizes)}")
    ways = given.align_corners, given.half_pixel_centers
    return [litert.Grid(axis, shape[axis], size, *ways) for axis, size in enumerate(sizes, 1)]
