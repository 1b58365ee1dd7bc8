"""How much a graph computes and holds."""

import math
from collections import Counter
from typing import NamedTuple

from tosaspv.ir import DType, Graph, Node


class Summary(NamedTuple):
    operators: Counter[str]
    weight_bytes: int
    multiply_adds: int
    """Of the convolutions and MATMUL."""


def summarize(graph: Graph) -> Summary:
    weights = (constant for constant in graph.constants if constant.dtype is not DType.SHAPE)
    return Summary(
        Counter(node.op.name for node in graph.nodes),
        sum(constant.type.nbytes for constant in weights),
        sum(multiply_adds(node) for node in graph.nodes),
    )


def multiply_adds(node: Node) -> int:
    match node.op.name, node.inputs:
        case "CONV2D" | "CONV3D", (_, weight, *_):
            return node.output.type.size * math.prod(weight.shape[1:])
        case "DEPTHWISE_CONV2D", (_, weight, *_):
            return node.output.type.size * math.prod(weight.shape[:2])
        case "TRANSPOSE_CONV2D", (input, weight, *_):
            return input.type.size * math.prod(weight.shape[:3])
        case "MATMUL", (a, *_):
            return node.output.type.size * a.shape[2]
    return 0
