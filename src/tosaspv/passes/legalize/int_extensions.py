"""Rounding and tables that need an extension, in PRO-INT's own i32 arithmetic."""

import numpy as np

from tosaspv import ops
from tosaspv.decompose.quantized.encoding import beside
from tosaspv.ir import Array, DType, Node, RoundingMode, Value
from tosaspv.ops.families.conversion import LAST_SHIFT_ROUNDED_ONCE, zero_point_of
from tosaspv.ops.target import Target
from tosaspv.ops.type_rows import DOUBLE_ROUND, INEXACT_ROUND, INT16
from tosaspv.passes.legalize.legalization import legalization
from tosaspv.passes.matching import rebuilt
from tosaspv.passes.rules import Replacement

_FRACTION_BITS = 7
"""The low bits of an i16, by which TABLE interpolates between two entries."""


@legalization(ops.rescale)
def inexact_as_single_round(node: Node, target: Target) -> Replacement:
    """Use SINGLE_ROUND for INEXACT_ROUND.

    The correctly rounded result is among those that INEXACT_ROUND allows.
    """
    is_inexact = node.attributes["rounding_mode"] == RoundingMode.INEXACT_ROUND
    if not (is_inexact and target.lacks(INEXACT_ROUND)):
        return None
    return rebuilt(node, rounding_mode=RoundingMode.SINGLE_ROUND)


@legalization(ops.rescale)
def round_twice(node: Node, target: Target) -> Replacement:
    """Replace DOUBLE_ROUND with a MUL that shifts by 31, minus 1 if negative, and then a RESCALE.

    DOUBLE_ROUND adds 2 ** 30 to the product, as that MUL does, or else takes it away, which is 1
    less after the shift. A channel that shifts by 31 or less is shifted left to suit the MUL.
    """
    is_double = node.attributes["rounding_mode"] == RoundingMode.DOUBLE_ROUND
    multipliers, shifts = node.inputs[1].known, node.inputs[2].known
    if not (is_double and target.lacks(DOUBLE_ROUND)) or multipliers is None or shifts is None:
        return None
    value = _centred(node)
    if not value.rank:
        multipliers, shifts = multipliers[0], shifts[0]
    excess = shifts.astype(np.int32) - LAST_SHIFT_ROUNDED_ONCE
    correction = ops.arithmetic_right_shift(value, 31)
    if excess.min() <= 0:
        correction = ops.bitwise_and(correction, beside(value, np.where(excess > 0, -1, 0)))
    if excess.min() < 0:
        value = ops.logical_left_shift(value, beside(value, np.maximum(-excess, 0)))
    high = ops.add(ops.mul(value, beside(value, multipliers), 31), correction)
    return shifted_into_result(high, np.maximum(excess, 0).reshape(-1), node)


def _centred(rescale: Node) -> Value:
    """The input less its zero point, as i32."""
    source, zero_point = rescale.inputs[0], rescale.inputs[3].known
    assert zero_point is not None
    if source.dtype is DType.INT32:
        return source
    value = ops.cast(source, DType.INT32)
    if is_unsigned := rescale.attributes["input_unsigned"]:
        value = ops.bitwise_and(value, 2**source.dtype.bits - 1)
    offset = zero_point_of(zero_point, is_unsigned)
    return ops.sub(value, offset) if offset else value


def shifted_into_result(value: Value, shifts: Array, rescale: Node) -> Value:
    """`value` shifted right with rounding, and given the RESCALE's zero point and saturation."""
    zero_point, dtype = rescale.inputs[4], rescale.output.dtype
    # A 16-bit multiplier puts no bound on the input, and 4 allows for the least shift, of 2.
    scale = ops.const(np.full(shifts.shape, 4), DType.INT16), ops.const(shifts + 2, DType.INT8)
    if not rescale.attributes["output_unsigned"]:
        return ops.rescale(value, *scale, output_zp=zero_point, out_type=dtype)
    assert zero_point.known is not None
    value = ops.rescale(value, *scale, out_type=DType.INT32)  # From i32, it cannot give unsigned.
    value = ops.add(value, zero_point_of(zero_point.known, is_unsigned=True))
    return ops.cast(ops.minimum(ops.maximum(value, 0), 2**dtype.bits - 1), dtype)


@legalization(ops.table)
def table_as_lines(node: Node, target: Target) -> Replacement:
    """Replace an i16 TABLE with two GATHERs, for each element's slope and intercept.

    Between two entries the result is linear in the input, and neither term can overflow.
    """
    source, table = node.inputs
    if source.dtype is not DType.INT16 or not target.lacks(INT16) or table.known is None:
        return None
    entries = table.known.astype(np.int64)
    # TOSA leaves the result undefined where a slope does not fit i16.
    slopes = np.clip(np.diff(entries), *DType.INT16.range)
    starts = np.arange(*DType.INT16.range, 2**_FRACTION_BITS)
    intercepts = (entries[:-1] << _FRACTION_BITS) - slopes * starts
    value = ops.cast(ops.reshape(source, [1, source.type.size]), DType.INT32)
    line = ops.add(ops.arithmetic_right_shift(value, _FRACTION_BITS), len(slopes) // 2)

    def looked_up(data: Array) -> Value:
        rows = ops.gather(ops.const(data.reshape(1, -1, 1), DType.INT32), line)
        return ops.reshape(rows, value.shape)

    result = ops.add(ops.mul(looked_up(slopes), value), looked_up(intercepts))
    return ops.reshape(result, source.shape)


LEGALIZATIONS = (inexact_as_single_round, round_twice, table_as_lines)
