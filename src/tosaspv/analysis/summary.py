"""What a graph takes and gives, and how much it computes and holds."""

import math
from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from tosaspv.ir import DType, Graph, Node, Value


class Summary(NamedTuple):
    operators: Counter[str]
    weight_bytes: int
    multiply_adds: int
    """Of the convolutions and matrix products, linalg's too."""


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
        case "window_reduction", _:
            return _products_in_windows(node)
    return 0


def _products_in_windows(node: Node) -> int:
    indexing, body = node.attributes["indexing"], node.attributes["body"]
    if not indexing.reduced:
        return 0
    products = sum(step.op.name in ("arith.muli", "arith.mulf") for step in body.nodes)
    extents = indexing.extents([operand.shape for operand in node.inputs])
    return products * int(math.prod(extents.values()))


def input_types(graph: Graph) -> dict[str, str]:
    """Each input's type as the caller sees it, which may be unsigned or 64 bits wide."""
    wide, unsigned = graph.origin.int64_inputs, graph.origin.unsigned_inputs
    return {value.name: _outer_type(value.name, value, wide, unsigned) for value in graph.inputs}


def output_types(graph: Graph) -> dict[str, str]:
    wide, unsigned = graph.origin.int64_outputs, graph.origin.unsigned_outputs
    return {name: _outer_type(name, value, wide, unsigned) for name, value in graph.outputs.items()}


def _outer_type(name: str, value: Value, wide: Container[str], unsigned: Container[str]) -> str:
    text = str(value.type._replace(dtype=DType.INT64) if name in wide else value.type)
    return f"u{text}" if name in unsigned else text
