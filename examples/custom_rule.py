"""Add a rewrite rule of your own to folding."""

import tosaspv
from tosaspv import ops


@tosaspv.rule(ops.abs)
def abs_of_sigmoid(node: tosaspv.Node) -> tosaspv.Value | None:
    """ABS of SIGMOID is the SIGMOID.

    A sigmoid is never negative, and NaN stays NaN.
    """
    (operand,) = node.inputs
    if operand.producer is None or operand.producer.op is not ops.sigmoid:
        return None
    return operand


x = ops.input("x", (4,), "f32")
graph = tosaspv.Graph([x], {"y": ops.abs(ops.sigmoid(x))})

log = tosaspv.FoldLog()
folded = tosaspv.fold(graph, rules=[abs_of_sigmoid], log=log)
print(graph, folded, log, sep="\n\n")
