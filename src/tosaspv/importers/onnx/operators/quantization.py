"""Quantizing, dequantizing, and the operators that take integers with their zero points."""

from typing import Any, TypeGuard

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.layout.padding import pad_axis
from tosaspv.decompose.math import arithmetic, casts, logic, reductions
from tosaspv.decompose.quantized import zero_points
from tosaspv.decompose.quantized.bit_fields import held_in_bits
from tosaspv.decompose.quantized.forms import Scaled
from tosaspv.decompose.quantized.requantizing import Grid, quantized
from tosaspv.importers.onnx.calls import applied
from tosaspv.importers.onnx.integer_forms import dequantized
from tosaspv.importers.onnx.onnx_types import (
    FLOAT,
    INT32,
    UINT8,
    Element,
    element_of,
    is_integer,
    is_packed,
    range_of,
    storage_of,
)
from tosaspv.importers.onnx.operators.argument_checks import axis_in, resized
from tosaspv.importers.onnx.operators.elementwise import cast
from tosaspv.importers.onnx.operators.layout import expand, sliced_along, unsqueeze
from tosaspv.importers.onnx.operators.windows import WINDOW, image_of, window_over
from tosaspv.importers.onnx.tensors import OnnxTensor, are_evaluated
from tosaspv.importers.onnx.translators import translates
from tosaspv.ir import Array, DType, Ints, Quantization, UnsupportedError, Value
from tosaspv.ops.conditions import require
from tosaspv.support.integers import ceil_div


@translates("DequantizeLinear")
def dequantize(
    x: OnnxTensor,
    scale: OnnxTensor,
    zero_point: OnnxTensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> OnnxTensor:
    element = element_of(output_dtype) if output_dtype else scale.element
    zero_point = zero_point or OnnxTensor.of(0, x.element)
    if block_size > 0 and scale.size > 1 and not are_evaluated(x.shape, scale):
        return cast(_by_blocks(x, scale, zero_point, axis_in(x.rank, axis), block_size), element)
    scale, zero_point = (spread(each, x, axis, block_size) for each in (scale, zero_point))
    _note_quantization(x, scale, zero_point)
    if is_integer(x.element) and _is_usable(scale.data) and zero_point.data is not None:
        stored_zero_point = zero_point.data.astype(np.int64) - storage_of(x.element).offset
        return dequantized(Scaled.of(x.stored, scale.data, stored_zero_point), element)
    steps = applied("Sub", cast(x, FLOAT), cast(zero_point, FLOAT))
    return cast(applied("Mul", steps, cast(scale, FLOAT)), element)


def _by_blocks(
    x: OnnxTensor, scale: OnnxTensor, zero_point: OnnxTensor, axis: int, block_size: int
) -> OnnxTensor:
    """Each block has an axis of its own, so that no scale is repeated."""
    length = x.shape[axis]
    block_size = min(block_size, length)
    blocks = ceil_div(length, block_size)

    def one_a_block(parameter: OnnxTensor) -> OnnxTensor:
        if parameter.size == 1:
            return cast(parameter.reshaped(()), FLOAT)
        _require_shape(parameter, resized(x.shape, axis, blocks))
        return cast(unsqueeze(parameter, (axis + 1,)), FLOAT)

    stored = x.stored
    if is_packed(x.element) and is_integer(x.element):
        stored = held_in_bits(stored, 4, is_signed=range_of(x.element)[0] < 0)
    whole = pad_axis(stored, axis, 0, -length % block_size, 0)
    split = OnnxTensor.stored_as(whole, x.element).reshaped(
        resized(x.shape, axis, blocks, block_size)
    )
    steps = applied("Sub", cast(split, FLOAT), one_a_block(zero_point))
    reals = applied("Mul", steps, one_a_block(scale)).reshaped(whole.shape)
    return sliced_along(reals, axis, slice(length))


@translates("QuantizeLinear")
def quantize(
    x: OnnxTensor,
    scale: OnnxTensor,
    zero_point: OnnxTensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: bool = True,
    precision: int = 0,
) -> OnnxTensor:
    if precision and element_of(precision) not in (FLOAT, scale.element):
        raise UnsupportedError("its attribute 'precision' must be float, or the type of its scale")
    zero_point = zero_point or OnnxTensor.of(0, element_of(output_dtype) if output_dtype else UINT8)
    scale, zero_point = (spread(each, x, axis, block_size) for each in (scale, zero_point))
    element = zero_point.element
    if not is_integer(element):
        steps = applied("Div", cast(x, FLOAT), cast(scale, FLOAT))
        return cast(applied("Add", steps, cast(zero_point, FLOAT)), element, saturate)
    if scale.data is None or zero_point.data is None or not (scale.data > 0).all():
        return _quantized_by_data(cast(x, FLOAT).value, cast(scale, FLOAT).value, zero_point)
    result = _quantized(x, scale.data.astype(FLOAT), zero_point.data.astype(np.int64), element)
    _note_quantization(result, scale, zero_point)
    return result


def _quantized(x: OnnxTensor, scale: Array, zero_point: Array, element: Element) -> OnnxTensor:
    dtype, offset = storage_of(element)
    low, high = range_of(element)
    grid = Grid(scale, zero_point - offset, dtype=dtype, low=low - offset, high=high - offset)
    if x.data is not None:
        return OnnxTensor.of((grid.elements(x.data) + offset).astype(np.int32), element)
    integers = quantized(cast(x, FLOAT).value, x.form, x.element, grid)
    return OnnxTensor.stored_as(integers, element)


def _quantized_by_data(x: Value, scale: Value, zero_point: OnnxTensor) -> OnnxTensor:
    dtype, offset = storage_of(zero_point.element)
    low, high = range_of(zero_point.element)
    quotient = arithmetic.clip(arithmetic.divide(x, scale, nearest=True), low - high, high - low)
    steps = ops.cast(quotient, DType.INT32)  # It rounds to even.
    shifted = arithmetic.add(steps, casts.cast(zero_point.stored, DType.INT32))
    stored = ops.cast(arithmetic.clip(shifted, low - offset, high - offset), dtype)
    return OnnxTensor.stored_as(stored, zero_point.element)


def _is_usable(scale: Array | None) -> TypeGuard[Array]:
    """A channel of zeros may have the scale 0."""
    return scale is not None and bool(scale.min() >= 0 and 0 < scale.max() < np.inf)


def spread(parameter: OnnxTensor, x: OnnxTensor, axis: int, block_size: int) -> OnnxTensor:
    """A scale or a zero point with the rank of `x`, to which it broadcasts."""
    ones = (1,) * x.rank
    if parameter.size == 1:
        return parameter.reshaped(ones)
    axis = axis_in(x.rank, axis)
    length = x.shape[axis]
    blocks = ceil_div(length, block_size) if block_size > 0 else length
    wanted = resized(x.shape, axis, blocks) if block_size > 0 else (length,)
    _require_shape(parameter, wanted)
    if block_size <= 0:
        return parameter.reshaped(resized(ones, axis, length))
    repeated = expand(unsqueeze(parameter, (axis + 1,)), resized(x.shape, axis, blocks, block_size))
    rows = repeated.reshaped(resized(x.shape, axis, blocks * block_size))
    return sliced_along(rows, axis, slice(length))


def _require_shape(parameter: OnnxTensor, wanted: Ints) -> None:
    statement = f"a scale or a zero point must be one number, or have shape {list(wanted)}"
    require(parameter.shape == wanted, "operand-shape", statement, found=str(parameter))


def _note_quantization(integers: OnnxTensor, scale: OnnxTensor, zero_point: OnnxTensor) -> None:
    if scale.data is None or zero_point.data is None or not is_integer(integers.element):
        return
    if scale.size == zero_point.size == 1 and 0 < scale.data.item() < np.inf:
        integers.quantizations.add(Quantization(scale.data.item(), zero_point.data.item()))


@translates("DynamicQuantizeLinear")
def quantize_dynamically(x: Value) -> tuple[OnnxTensor, OnnxTensor, OnnxTensor]:
    least = arithmetic.minimum(reductions.least(x, None), 0)
    greatest = arithmetic.maximum(reductions.greatest(x, None), 0)
    span = arithmetic.subtract(greatest, least)
    scale = logic.where(logic.equal(span, 0), 1, arithmetic.divide(span, 255, nearest=True))
    zero_point = _quantized_by_data(arithmetic.negate(least), scale, OnnxTensor.of(0, UINT8))
    return _quantized_by_data(x, scale, zero_point), OnnxTensor.stored_as(scale, FLOAT), zero_point


@translates("MatMulInteger")
def matmul_integers(
    a: OnnxTensor,
    b: OnnxTensor,
    a_zero_point: OnnxTensor | None = None,
    b_zero_point: OnnxTensor | None = None,
) -> OnnxTensor:
    of_rows, of_columns = _zero_point_of(a, a_zero_point), _zero_point_of(b, b_zero_point)
    of_rows = shapes.unsqueeze(of_rows, 1) if of_rows.rank == 1 else of_rows
    return OnnxTensor.stored_as(zero_points.matmul(a.stored, b.stored, of_rows, of_columns), INT32)


@translates("ConvInteger", passes=WINDOW)
def _conv_integers(
    x: OnnxTensor,
    weight: OnnxTensor,
    x_zero_point: OnnxTensor | None = None,
    weight_zero_point: OnnxTensor | None = None,
    *,
    group: int,
    **window: Any,
) -> OnnxTensor:
    image, filters = image_of(x.stored), image_of(weight.stored)
    placed = window_over(x.shape[2:], weight.shape[2:], **window)
    of_image = shapes.reshape(_zero_point_of(x, x_zero_point), ())
    of_filters = _zero_point_of(weight, weight_zero_point)
    sums = zero_points.convolve(image, filters, None, placed, group, of_image, of_filters)
    return OnnxTensor.stored_as(shapes.channels_first(sums), INT32)


def _zero_point_of(x: OnnxTensor, given: OnnxTensor | None) -> Value:
    zero_point = given or OnnxTensor.of(0, x.element)
    return (zero_point.reshaped(()) if zero_point.size == 1 else zero_point).stored


@translates("QLinearMatMul")
def _qlinear_matmul(
    a: OnnxTensor,
    a_scale: OnnxTensor,
    a_zero_point: OnnxTensor,
    b: OnnxTensor,
    b_scale: OnnxTensor,
    b_zero_point: OnnxTensor,
    y_scale: OnnxTensor,
    y_zero_point: OnnxTensor,
) -> OnnxTensor:
    left = dequantize(a, cast(a_scale, FLOAT), a_zero_point, axis=-2)
    right = dequantize(b, cast(b_scale, FLOAT), b_zero_point, axis=-1)
    return quantize(applied("MatMul", left, right), y_scale, y_zero_point, axis=-2)


@translates("QLinearConv", passes=(*WINDOW, "group"))
def _qlinear_conv(
    x: OnnxTensor,
    x_scale: OnnxTensor,
    x_zero_point: OnnxTensor,
    weight: OnnxTensor,
    weight_scale: OnnxTensor,
    weight_zero_point: OnnxTensor,
    y_scale: OnnxTensor,
    y_zero_point: OnnxTensor,
    bias: OnnxTensor | None = None,
    **attributes: Any,
) -> OnnxTensor:
    image = dequantize(x, x_scale, x_zero_point)
    filters = dequantize(weight, weight_scale, weight_zero_point, axis=0)
    if bias is not None:
        bias = applied("DequantizeLinear", bias, applied("Mul", x_scale, weight_scale), axis=0)
    return quantize(applied("Conv", image, filters, bias, **attributes), y_scale, y_zero_point)
