"""The operations that exist only between TOSA and kernels."""

from typing import NamedTuple

import numpy as np

from tosaspv.ir import DType, Ints, NanMode, TensorType, Value
from tosaspv.lowering.strategies import Tiling
from tosaspv.ops.declaration import operator
from tosaspv.ops.families.binary import broadcast_shape
from tosaspv.ops.windows import Axis


class Scaling(NamedTuple):
    input_zp: int
    output_zp: int
    scale32: bool = True
    rounds_twice: bool = False
    has_short_shift: bool = True
    """Some channel may shift by 32 or less."""
    input_unsigned: bool = False
    output_unsigned: bool = False


@operator(None)
def rescale(
    input: Value, multiplier: Value, shift: Value, scaling: Scaling, out_type: DType
) -> TensorType:
    """RESCALE with a multiplier and shift that broadcast, and all else decided."""
    return TensorType(out_type, input.shape)


@operator(None)
def multiply(input1: Value, input2: Value, shift: int) -> TensorType:
    """MUL with its shift decided."""
    dtype = input1.dtype if input1.dtype.is_float else DType.INT32
    return TensorType(dtype, broadcast_shape(input1, input2))


@operator(None)
def position_if_equal(input1: Value, input2: Value, axis: int) -> TensorType:
    """The position along `axis` where the two are equal or both NaN, or else the largest i32."""
    return TensorType(DType.INT32, input1.shape)


@operator(None)
def as_words(input: Value) -> TensorType:
    """Each four i8 of the last dimension as one i32."""
    return TensorType(DType.INT32, (*input.shape[:-1], input.shape[-1] // 4))


as_words.reference(lambda input: np.ascontiguousarray(input).view(np.int32))


@operator(None)
def fourier_pass(signal: Value, twiddles: Value, axis: int, done: int, radix: int) -> TensorType:
    """One pass along `axis` of a signal whose real and imaginary parts are stacked.

    `twiddles` holds, for each angle, the cosine and then the sine that each part needs.
    """
    return signal.type


@operator(None)
def product(
    input: Value,
    panels: Value,
    axes: tuple[Axis, ...],
    fill: int,
    tiling: Tiling,
    result: TensorType,
) -> TensorType:
    """Every convolution but the depthwise, and MATMUL: a matrix of windows times one of weights.

    A row is a pixel of `input` [N, ..., C], whose window is read along `axes`, with `fill` outside.
    `panels` holds the columns in the order that `tiling` reads them, for all N or for each. The
    `result` [splits, N, ..., columns] holds the sum of each split of the window.
    """
    return result


@operator(None)
def depthwise_sum(
    input: Value, weight: Value, axes: tuple[Axis, ...], fill: int, result: TensorType
) -> TensorType:
    """Each channel's window times its part of `weight` [KH, KW, channels]."""
    return result


@operator(None)
def window_sum(input: Value, axes: tuple[Axis, ...], fill: int, result: TensorType) -> TensorType:
    """The sum of each channel's window."""
    return result


@operator(None)
def window_max(input: Value, axes: tuple[Axis, ...], nan_mode: NanMode, shape: Ints) -> TensorType:
    """The greatest element of each channel's window."""
    return TensorType(input.dtype, shape)
