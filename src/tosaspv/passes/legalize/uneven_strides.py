"""Windows whose stride leaves rows over. Frameworks drop those rows, and TOSA refuses."""

from collections.abc import Mapping
from typing import Any

from tosaspv import ops
from tosaspv.ir import Ints, Node, Op
from tosaspv.ops.declaration import arguments_of
from tosaspv.ops.target import Target
from tosaspv.passes.legalize.legalization import legalization
from tosaspv.passes.matching import unchecked
from tosaspv.passes.rules import Replacement

SLIDING = (ops.avg_pool2d, ops.conv2d, ops.conv3d, ops.depthwise_conv2d, ops.max_pool2d)


def without_leftovers(op: Op, arguments: Mapping[str, Any]) -> tuple[Ints, Ints]:
    """The input's shape and the padding, less what no window reaches."""
    shape, pad = list(arguments["input"].shape), list(arguments["pad"])
    kernel = arguments.get("kernel") or arguments["weight"].shape[op is not ops.depthwise_conv2d :]
    steps = zip(arguments["stride"], arguments.get("dilation", (1, 1)), kernel, strict=False)
    for axis, (stride, dilation, taps) in enumerate(steps):
        before, after = pad[2 * axis : 2 * axis + 2]
        leftover = (before + shape[axis + 1] + after - (taps - 1) * dilation - 1) % stride
        shape[axis + 1] -= max(leftover - after, 0)
        pad[2 * axis + 1] = max(after - leftover, 0)
    return tuple(shape), tuple(pad)


@legalization(*SLIDING)
def drop_leftover_rows(node: Node, target: Target) -> Replacement:
    """Drop the padding, and then the rows and columns, that a stride leaves over.

    No window reaches them.
    """
    source, *others = node.inputs
    shape, pad = without_leftovers(node.op, arguments_of(node))
    if (shape, pad) == (source.shape, node.attributes["pad"]):
        return None
    if shape != source.shape:
        source = ops.slice(source, [0] * source.rank, shape)
    return unchecked(node.op, [source, *others], {**node.attributes, "pad": pad}, node.output.type)


LEGALIZATIONS = (drop_leftover_rows,)
