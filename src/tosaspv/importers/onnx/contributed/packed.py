"""Weights of a few bits each, in blocks that have their own scales."""

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.quantized.bit_fields import LARGEST_WHOLE_TABLE, fields_of
from tosaspv.importers.onnx.calls import applied
from tosaspv.importers.onnx.contributed.fused import contributed, plus
from tosaspv.importers.onnx.onnx_types import UINT8
from tosaspv.importers.onnx.operators.argument_checks import axis_in, require_one_of
from tosaspv.importers.onnx.operators.elementwise import cast
from tosaspv.importers.onnx.operators.layout import sliced_along
from tosaspv.importers.onnx.operators.quantization import dequantize, spread
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.ir import Array, Ints, UnsupportedError
from tosaspv.ops.conditions import require
from tosaspv.support.integers import ceil_div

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
    packed: OnnxTensor,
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
    blocks = ceil_div(K, block_size)
    integers = _unpacked(packed, (N, blocks), bits, block_size)
    if zero_points is None:
        zero_points = OnnxTensor.of(2 ** (bits - 1))
    elif zero_points.element == UINT8:
        zero_points = _unpacked(zero_points, (N,), bits, blocks)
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
    require(packed.dtype == UINT8, "type", "packed numbers must be uint8", type=packed.dtype)
    pairs = np.stack([packed >> 4, packed & 15], -1).view(np.int8)
    codes = OnnxTensor.of(pairs.reshape(-1)[: N * K])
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
    require_one_of((2, 4, 8), bits=bits)
    taken, blocked = axis_in(table.rank, gather_axis), axis_in(table.rank, quantize_axis)
    if taken >= blocked:
        raise UnsupportedError("its table must have its blocks within each row")
    if table.element == UINT8:
        table = _unpacked(table, table.shape[:-1], bits, table.shape[-1] * 8 // bits)
        if zero_points is None:
            zero_points = OnnxTensor.of(2 ** (bits - 1), table.element)
        else:
            zero_points = _unpacked(zero_points, scales.shape[:-1], bits, scales.shape[-1])
    if table.size <= LARGEST_WHOLE_TABLE:
        reals = dequantize(table, scales, zero_points, axis=blocked, block_size=block_size)
        return applied("Gather", reals, indices, axis=taken)
    rows, scales = (applied("Gather", each, indices, axis=taken) for each in (table, scales))
    if zero_points and zero_points.rank:
        zero_points = applied("Gather", zero_points, indices, axis=taken)
    axis = blocked + indices.rank - 1
    return dequantize(rows, scales, zero_points, axis=axis, block_size=block_size)


def _unpacked(packed: OnnxTensor, rows: Ints, bits: int, count: int) -> OnnxTensor:
    """The first `count` numbers of each of the `rows`. The low bits of a byte come first."""
    require(packed.element == UINT8, "type", "packed numbers must be uint8", found=str(packed))
    numbers = packed
    if bits < 8:
        bytes = ops.bitwise_xor(packed.stored, -(2**7))  # The graph holds them as signed.
        numbers = OnnxTensor.stored_as(fields_of(bytes, bits), np.dtype(np.int8))
    by_row = OnnxTensor.stored_as(shapes.reshape(numbers.stored, (*rows, -1)), numbers.element)
    statement = f"each row must hold {count} numbers of {bits} bits"
    require(by_row.shape[-1] >= count, "operand-shape", statement, found=str(packed))
    return sliced_along(by_row, len(rows), slice(count))
