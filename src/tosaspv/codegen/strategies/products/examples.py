"""Small products with sizes that fill no tile, which the strategies for products share."""

from collections.abc import Callable, Sequence

import numpy as np

from tosaspv import ops
from tosaspv.codegen.strategy import Draft
from tosaspv.ir import DType, Ints, Value

F32, F16, I8, I16 = DType.FP32, DType.FP16, DType.INT8, DType.INT16


def float_convolution(draft: Draft) -> list[Value]:
    x, weight = draft.input((2, 7, 9, 8), F32), draft.weight((20, 3, 3, 8), F32)
    return [ops.conv2d(x, weight, draft.weight((20,), F32), pad=(1, 1, 1, 1))]


def quantized_convolution(draft: Draft) -> list[Value]:
    x, weight = draft.input((1, 9, 8, 16), I8), draft.weight((72, 3, 3, 16), I8)
    sums = ops.conv2d(x, weight, input_zp=-7, pad=(1, 1, 1, 0), stride=(1, 2))
    return [ops.rescale(sums, 2**30, 40, out_type=I8)]


def ragged_convolution(draft: Draft) -> list[Value]:
    x, weight = draft.input((1, 7, 6, 3), I8), draft.input((5, 2, 3, 3), I8)
    sums = ops.conv2d(x, weight, input_zp=5, pad=(2, 0, 1, 1), dilation=(2, 1))
    return [ops.rescale(sums, 2**30, 39, out_type=I8)]


def volume_in_48_bits(draft: Draft) -> list[Value]:
    x, weight = draft.input((1, 3, 4, 4, 5), I16), draft.weight((6, 2, 2, 2, 5), I8)
    return [ops.conv3d(x, weight, weight_zp=-9, pad=(1, 0, 0, 1, 1, 1))]


def half_matmul(draft: Draft) -> list[Value]:
    return [ops.matmul(draft.input((3, 37, 24), F16), draft.input((3, 24, 34), F16), out_type=F32)]


def half_convolution(draft: Draft) -> list[Value]:
    x, weight = draft.input((1, 6, 5, 6), F16), draft.weight((10, 2, 2, 6), F16)
    return [ops.conv2d(x, weight, pad=(1, 0, 0, 1), acc_type=F16)]


def one_row(draft: Draft) -> list[Value]:
    return [ops.matmul(draft.input((1, 1, 70), F32), draft.weight((1, 70, 37), F32))]


def tied_embedding(draft: Draft) -> list[Value]:
    table = draft.weight((1, 22, 18), F32)
    tokens = ops.gather(table, draft.given(np.array([[3, 21, 0]], np.int32)))
    return [ops.matmul(tokens, ops.transpose(table, (0, 2, 1)))]


def last_layer(draft: Draft) -> list[Value]:
    x, weight = draft.input((2, 2, 2, 20), I8), draft.weight((12, 2, 2, 20), I8)
    return [ops.rescale(ops.conv2d(x, weight, input_zp=-128), 2**30, 40, out_type=I8)]


def long_matmul(draft: Draft) -> list[Value]:
    return [ops.matmul(draft.input((1, 2, 20_003), I8), draft.input((1, 20_003, 3), I8), 3, -4)]


def transposed_convolution(draft: Draft) -> list[Value]:
    x, weight = draft.input((1, 4, 3, 6), F32), draft.weight((4, 3, 2, 6), F32)
    return [ops.transpose_conv2d(x, weight, out_pad=(-1, 1, 0, 2), stride=(2, 3))]


def _dequantized(draft: Draft, shape: Ints, bits: int, dtype: DType, zeros: Value | float) -> Value:
    """[columns, depth], for a `shape` of columns, blocks, and the weights in a block."""
    codes = ops.logical_right_shift(draft.weight(shape, I8), 8 - bits)
    levels = ops.sub(ops.cast(codes, dtype), zeros)
    weights = ops.mul(levels, draft.weight((*shape[:2], 1), dtype))
    return ops.reshape(weights, (1, shape[0], shape[1] * shape[2]))


def tied_in_4_bits(draft: Draft) -> list[Value]:
    table = _dequantized(draft, (70, 3, 32), 4, F32, 8)
    token = ops.gather(table, draft.given(np.array([[69]], np.int32)))
    return [token, ops.matmul(draft.input((1, 1, 96), F32), ops.transpose(table, (0, 2, 1)))]


def rows_by_4_bits(draft: Draft) -> list[Value]:
    zeros = ops.cast(ops.logical_right_shift(draft.weight((37, 5, 1), I8), 4), F32)
    weights = ops.slice(_dequantized(draft, (37, 5, 16), 4, F32, zeros), (0, 0, 0), (1, 37, 75))
    return [ops.conv2d(draft.input((1, 3, 7, 75), F32), ops.reshape(weights, (37, 1, 1, 75)))]


def halves_by_8_bits(draft: Draft) -> list[Value]:
    weights = ops.transpose(_dequantized(draft, (32, 2, 24), 8, F16, -3), (0, 2, 1))
    return [ops.matmul(draft.input((1, rows, 48), F16), weights, out_type=F32) for rows in (3, 18)]


PACKED = (tied_in_4_bits, rows_by_4_bits, halves_by_8_bits)
EVERY_KIND: Sequence[Callable[[Draft], Sequence[Value]]] = (
    float_convolution,
    quantized_convolution,
    ragged_convolution,
    volume_in_48_bits,
    half_matmul,
    half_convolution,
    tied_embedding,
    long_matmul,
    transposed_convolution,
    rows_by_4_bits,
    halves_by_8_bits,
)
FEW_ROWS = (one_row, tied_embedding, last_layer, long_matmul, tied_in_4_bits, halves_by_8_bits)
