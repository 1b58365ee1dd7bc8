"""Folding for a graph whose unknown dimensions are to stay unknown."""

from collections.abc import Sequence

from tosaspv import ops
from tosaspv.ir import Node
from tosaspv.passes.rules import Replacement, Rule, rule

AT_EVERY_SIZE = frozenset(
    """fold_constants drop_copy drop_neutral_operand drop_decided_select cancel_pair drop_repeat
    drop_open_clamp drop_unit_rescale merge_clamps select_of_not drop_idle_double_round
    square_as_mul power_of_magnitude power_as_muls merge_concats merge_casts narrow_operands
    narrow_convolution narrow_biased_convolution pad_into_convolution pad_into_max_pool
    bias_into_convolution batch_norm_into_convolution merge_transposes sink_transposes
    """.split()  # noqa: SIM905
)
"""The rules that neither write a size into an operand, nor are sound only within some range."""


@rule(ops.reshape)
def reshape_as_transpose(node: Node) -> Replacement:
    """Replace a RESHAPE that moves only unit axes with a TRANSPOSE, if `keep_unknown=True`.

    Neither changes the order of the elements, and a TRANSPOSE names no size.
    """
    source, result = node.inputs[0], node.output
    if [size for size in source.shape if size > 1] != [size for size in result.shape if size > 1]:
        return None
    if source.rank != result.rank:
        return None
    axes = {
        is_unit: (axis for axis, size in enumerate(source.shape) if (size == 1) == is_unit)
        for is_unit in (False, True)
    }
    return ops.transpose(source, [next(axes[size == 1]) for size in result.shape])


def among(rules: Sequence[Rule]) -> list[Rule]:
    return [*(each for each in rules if each.name in AT_EVERY_SIZE), reshape_as_transpose]
