"""Weights of 2 or 4 bits. The graph holds their bytes, and unpacks them with shifts."""

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.ir import Value

LARGEST_WHOLE_TABLE = 2**28
"""Up to this many weights, rows are taken from the dequantized table, which a product can share.

As floats, a larger one would pass TOSA's limit on a tensor, so its rows are taken first.
"""
_WORTH_PACKING = 2**16


def fields_of(bytes: Value, bits: int, *, is_signed: bool = False) -> Value:
    """The numbers in each i8, along a new last axis. The low bits come first."""
    lower = ops.arithmetic_right_shift if is_signed else ops.logical_right_shift
    raised = [ops.logical_left_shift(bytes, by) for by in range(8 - bits, 0, -bits)]
    return shapes.stack([lower(each, 8 - bits) for each in (*raised, bytes)], bytes.rank)


def held_in_bits(numbers: Value, bits: int, *, is_signed: bool) -> Value:
    """The same i8 numbers, which fit `bits`. A large constant no longer takes a byte for each."""
    data, per_byte = numbers.known, 8 // bits
    if data is None or data.size < _WORTH_PACKING or data.size % per_byte:
        return numbers
    fields = data.reshape(-1) & 2**bits - 1
    bytes = np.bitwise_or.reduce([fields[n::per_byte] << n * bits for n in range(per_byte)])
    return shapes.reshape(fields_of(ops.const(bytes), bits, is_signed=is_signed), numbers.shape)
