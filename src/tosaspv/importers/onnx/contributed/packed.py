"""Weights of a few bits each, in blocks that have their own scales."""

import numpy as np

from tosaspv.importers.onnx.calls import applied
from tosaspv.importers.onnx.contributed.fused import contributed, plus
from tosaspv.importers.onnx.onnx_types import UINT8
from tosaspv.importers.onnx.operators.argument_checks import axis_in, require_one_of
from tosaspv.importers.onnx.operators.elementwise import cast
from tosaspv.importers.onnx.operators.layout import sliced_along
from tosaspv.importers.onnx.operators.quantization import dequantize, spread
from tosaspv.importers.onnx.tensors import OnnxTensor, data_of
from tosaspv.ir import Array, UnsupportedError
from tosaspv.ops.conditions import require

# fmt: off
_FP4 = np.array([0, 1 / 16, 8, 12, 4, 6, 2, 3]) / 12
_NF4 = (
    -1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0.0,
    0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0,
)
# fmt: on
_CODE_BOOKS = {0: np.concatenate([_FP4, -_FP4]), 1: np.array(_NF4)}
"""What the sixteen codes of bitsandbytes stand for, by `quant_type`."""


@contributed("MatMulNBits", ignores=["accuracy_level"], assumes={"weight_prepacked": 0})
def _matmul_few_bits(
    a: OnnxTensor,
    packed: Array,
    scales: OnnxTensor,
    zero_points: OnnxTensor | None = None,
    order: OnnxTensor | None = None,
    bias: OnnxTensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
) -> OnnxTensor:
    """Each of N columns is stored in blocks, with a scale and a zero point for each."""
    require_one_of((2, 4, 8), bits=bits)
    require(order is None, "argument", "the blocks must be in order, with no g_idx")
    blocks = -(-K // block_size)
    integers = _unpacked(packed.reshape(N, blocks, -1), bits, block_size)
    if zero_points is None:
        zero_points = OnnxTensor.of(2 ** (bits - 1))
    elif zero_points.element == UINT8 and zero_points.data is not None:
        zero_points = _unpacked(zero_points.data.reshape(N, -1), bits, blocks)
    each_block = (N, blocks, 1) if zero_points.rank else ()
    steps = applied(
        "Sub", cast(integers, a.element), cast(zero_points.reshaped(each_block), a.element)
    )
    columns = applied("Mul", steps, scales.reshaped((N, blocks, 1))).reshaped(
        (N, blocks * block_size)
    )
    weights = applied("Transpose", sliced_along(columns, 1, slice(K)))
    return plus(applied("MatMul", a, weights), bias)


@contributed("MatMulBnb4", ignores=["training_mode"])
def _matmul_coded(
    a: OnnxTensor,
    packed: Array,
    scales: OnnxTensor,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    transB: bool = True,
) -> OnnxTensor:
    """The blocks run on from one column to the next. The high bits of a byte come first."""
    require_one_of(_CODE_BOOKS, quant_type=quant_type)
    pairs = data_of(_unpacked(packed.reshape(-1, 1), 4, 2))
    codes = OnnxTensor.of(pairs[:, ::-1].reshape(-1)[: N * K])
    numbers = applied("Gather", OnnxTensor.of(_CODE_BOOKS[quant_type], a.element), codes)
    columns = applied("Mul", numbers, spread(scales, numbers, 0, block_size)).reshaped((N, K))
    return applied("MatMul", a, applied("Transpose", columns) if transB else columns)


@contributed("GatherBlockQuantized")
def _gather_few_bits(
    table: OnnxTensor,
    indices: OnnxTensor,
    scales: OnnxTensor,
    zero_points: OnnxTensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> OnnxTensor:
    """Only the rows that are taken are dequantized."""
    require_one_of((2, 4, 8), bits=bits)
    taken, blocked = axis_in(table.rank, gather_axis), axis_in(table.rank, quantize_axis)
    if taken >= blocked or table.data is None or (zero_points and zero_points.data is None):
        raise UnsupportedError("its table must be a constant, with blocks within each row")
    if table.element == UINT8:
        table = _unpacked(table.data, bits, table.shape[-1] * 8 // bits)
        if zero_points is None:
            zero_points = OnnxTensor.of(
                np.broadcast_to(2 ** (bits - 1), scales.shape), table.element
            )
        else:
            zero_points = _unpacked(data_of(zero_points), bits, scales.shape[-1])
    rows, scales = (applied("Gather", each, indices, axis=taken) for each in (table, scales))
    zero_points = zero_points and applied("Gather", zero_points, indices, axis=taken)
    axis = blocked + indices.rank - 1
    return dequantize(rows, scales, zero_points, axis=axis, block_size=block_size)


def _unpacked(packed: Array, bits: int, count: int) -> OnnxTensor:
    """The first `count` numbers along the last axis. The low bits of a byte come first."""
    require(packed.dtype == UINT8, "type", "packed numbers must be uint8", type=packed.dtype)
    numbers = packed[..., None] >> np.arange(0, 8, bits, dtype=UINT8) & (2**bits - 1)
    rows = numbers.reshape(*packed.shape[:-1], -1)[..., :count]
    return OnnxTensor.of(rows if bits == 8 else rows.view(np.int8))
