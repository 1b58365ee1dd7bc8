"""Finds a grouped convolution, which TOSA spells as a SLICE and a CONV2D for each group."""

from collections.abc import Hashable

from tosaspv import ops
from tosaspv.codegen.expand.expansions import Match, Users, pattern
from tosaspv.codegen.expand.to_products import product_of
from tosaspv.codegen.strategies.products.by_groups import Grouped
from tosaspv.codegen.strategies.products.problem import Weights
from tosaspv.ir import Node
from tosaspv.program.device_profile import DeviceProfile

_FEWEST_GROUPS = 3
"""Two write into their CONCAT in place, which takes no more kernels."""


@pattern(ops.concat)
def _grouped(joining: Node, users: Users, device: DeviceProfile) -> Match | None:
    convolutions = [node for part in joining.inputs if (node := part.producer)]
    if len(set(convolutions)) < max(len(joining.inputs), _FEWEST_GROUPS):
        return None
    if joining.attributes["axis"] != 3 or not all(_is_a_group(n, users) for n in convolutions):
        return None
    if len({_likeness(node, number) for number, node in enumerate(convolutions)}) > 1:
        return None
    slices = [cut for node in convolutions if (cut := node.inputs[0].producer)]
    (image, start, _), first = slices[0].inputs, convolutions[0]
    assert start.known is not None
    each = product_of(first, Weights.FIXED)
    problem = Grouped(each, len(slices), tuple(start.known.tolist()), first.output.dtype)
    constants = (node.inputs[number] for number in (1, 2) for node in convolutions)
    return Match((*slices, *convolutions, joining), problem, (image, first.inputs[3], *constants))


def _is_a_group(node: Node, users: Users) -> bool:
    part, *constants = node.inputs
    return (
        node.op is ops.conv2d
        and all(value.known is not None for value in constants)
        and part.producer is not None
        and part.producer.op is ops.slice
        and len(users[part]) == len(users[node.output]) == 1
    )


def _likeness(node: Node, number: int) -> Hashable:
    """All that the groups must share, with the place at which the first of them would start."""
    part, weight, _, *zero_points = node.inputs
    assert part.producer is not None
    image, start, _ = part.producer.inputs
    assert start.known is not None
    *corner, channel = start.known.tolist()
    points = (point.known.tobytes() for point in zero_points if point.known is not None)
    origin = (*corner, channel - number * part.shape[3])
    return image, origin, part.type, weight.type, repr(node.attributes), *points
