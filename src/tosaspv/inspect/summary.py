"""What a graph takes and gives, and how much it computes and holds."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from tosaspv.ir import DType, Graph, InterfaceTensor, Value
from tosaspv.ops.declaration import multiply_adds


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


def input_types(graph: Graph) -> dict[str, str]:
    """Each input's type as the caller sees it, which may be unsigned, wider or of higher rank."""
    return _callers_types(graph.interface.inputs, graph.inputs)


def output_types(graph: Graph) -> dict[str, str]:
    return _callers_types(graph.interface.outputs, graph.outputs.values())


def _callers_types(records: Iterable[InterfaceTensor], values: Iterable[Value]) -> dict[str, str]:
    pairs = zip(records, values, strict=True)
    return {record.name: _callers_type(record, value) for record, value in pairs}


def _callers_type(record: InterfaceTensor, value: Value) -> str:
    shape = list(record.caller_shape or value.shape)
    if record.caller_dtype is None:
        return f"{value.dtype}{shape}" if record.caller_shape else str(value.type)
    kind = "ui" if record.is_unsigned else record.caller_dtype.kind
    return f"{kind}{8 * record.caller_dtype.itemsize}{shape}"
