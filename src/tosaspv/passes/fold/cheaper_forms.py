"""Cheaper forms of elementwise operators."""

import math

import numpy as np

from tosaspv import ops
from tosaspv.ir import NanMode, Node, RoundingMode
from tosaspv.ops.declaration import having
from tosaspv.ops.families.conversion import LAST_SHIFT_ROUNDED_ONCE
from tosaspv.ops.traits import Trait
from tosaspv.passes.matching import data_operands, made_by, rebuilt
from tosaspv.passes.rules import Context, Replacement, rule


@rule(ops.clamp)
def merge_clamps(node: Node) -> Replacement:
    """Merge two CLAMPs into one, whose bounds are the first's clamped by the second.

    Clamping keeps order. A NaN becomes the lower bound of the first CLAMP that ignores it, so if
    only the second does, that bound must be the merged one. Bounds of 0.0 and -0.0 do not mix.
    """
    inner = made_by(node.inputs[0], ops.clamp)
    if inner is None:
        return None
    least, greatest = node.attributes["min_val"], node.attributes["max_val"]
    low = min(greatest, max(inner.attributes["min_val"], least))
    high = min(greatest, max(inner.attributes["max_val"], least))
    nan_mode = inner.attributes["nan_mode"]
    if node.output.dtype.is_float:
        bounds = least, greatest, inner.attributes["min_val"], inner.attributes["max_val"]
        if len({math.copysign(1, bound) for bound in bounds if bound == 0}) > 1:
            return None
        if nan_mode == NanMode.PROPAGATE and node.attributes["nan_mode"] == NanMode.IGNORE:
            if low != least:
                return None
            nan_mode = NanMode.IGNORE
    return rebuilt(node, inner.inputs[0], min_val=low, max_val=high, nan_mode=nan_mode)


@rule(ops.select)
def select_of_not(node: Node) -> Replacement:
    """Select by `c` in place of `not c`.

    The two choices swap.
    """
    condition, if_true, if_false = node.inputs
    negation = made_by(condition, ops.logical_not)
    return rebuilt(node, negation.inputs[0], if_false, if_true) if negation else None


@rule(*having(Trait.BROADCASTS))
def tile_into_broadcast(node: Node) -> Replacement:
    """Drop a TILE that only repeats axes of one element, where its user broadcasts them.

    Broadcasting repeats them in the same way. Another operand must still give the result its size.
    """
    operands = data_operands(node)
    for index, operand in enumerate(operands):
        tile = made_by(operand, ops.tile)
        if tile is None:
            continue
        source = tile.inputs[0]
        untiled = (*operands[:index], source, *operands[index + 1 :])
        if (
            all(size in (1, tiled) for size, tiled in zip(source.shape, operand.shape, strict=True))
            and np.broadcast_shapes(*(value.shape for value in untiled)) == node.output.shape
        ):
            return rebuilt(node, *untiled)
    return None


@rule(ops.rescale)
def drop_idle_double_round(node: Node) -> Replacement:
    """Use SINGLE_ROUND for DOUBLE_ROUND where no shift is above 31.

    The second rounding is made only for larger shifts.
    """
    shifts = node.inputs[2].known
    if not _rounds_twice(node) or shifts is None or shifts.max() > LAST_SHIFT_ROUNDED_ONCE:
        return None
    return rebuilt(node, rounding_mode=RoundingMode.SINGLE_ROUND)


@rule(ops.rescale)
def force_single_round(node: Node, context: Context) -> Replacement:
    """Use SINGLE_ROUND for every DOUBLE_ROUND. Only with `single_round=True`.

    This one changes integers: the RESCALE's result may differ by 1.
    """
    if not _rounds_twice(node):
        return None
    context.explain("DOUBLE_ROUND became SINGLE_ROUND as asked, so a result may differ by 1")
    return rebuilt(node, rounding_mode=RoundingMode.SINGLE_ROUND)


def _rounds_twice(rescale: Node) -> bool:
    return bool(rescale.attributes["rounding_mode"] == RoundingMode.DOUBLE_ROUND)


RULES = (
    merge_clamps,
    select_of_not,
    tile_into_broadcast,
    drop_idle_double_round,
)
