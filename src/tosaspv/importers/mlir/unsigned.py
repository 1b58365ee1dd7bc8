"""TOSA operators on MLIR's unsigned tensors. TOSA reads its own integers as signed."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tosaspv import ops
from tosaspv.importers.mlir.syntax import Operation, Ssa
from tosaspv.ir import DType, Graph, Value
from tosaspv.ops.declaration import located_at

_BLIND_TO_SIGN = frozenset(
    {"CONCAT", "DIM", "IDENTITY", "PAD", "RESHAPE", "REVERSE", "SELECT", "SLICE", "TILE"}
    | {"TRANSPOSE", "EQUAL", "BITWISE_AND", "BITWISE_NOT", "BITWISE_OR", "BITWISE_XOR"}
    | {"GATHER", "SCATTER", "LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT"}
)


def with_signless_operands(
    name: str, operation: Operation, operands: Sequence[Value], attributes: dict[str, Any]
) -> Sequence[Value]:
    """Operands that give the unsigned result. RESCALE's `attributes` are updated instead."""
    inputs = [operand.type.is_unsigned for operand in operation.operands]
    outputs = [type.is_unsigned for type in operation.result_types]
    if name == "CAST" and operation.attributes.get("input_unsigned") is True:
        inputs = [True] * len(inputs)
    if name in _BLIND_TO_SIGN or not any(inputs + outputs):
        return operands
    if name == "RESCALE":
        attributes["input_unsigned"] |= any(inputs[:1])
        attributes["output_unsigned"] |= any(outputs)
        return operands
    if name == "CAST" and len(operands) == 1:
        (operand,) = operands
        if inputs[0] and operand.dtype in (DType.INT8, DType.INT16):
            with located_at(operation.location):
                return [_zero_extended(operand)]
        if not inputs[0] and not operand.dtype.is_float:
            return operands
    raise operation.unsupported("TOSA 1.0 has no unsigned form of it; rescale to a signed type")


def with_unsigned_interface(graph: Graph, inputs: Sequence[Ssa], outputs: Sequence[Ssa]) -> Graph:
    """The graph, with a record of the inputs and outputs that are unsigned to its caller."""
    if not any(value.type.is_unsigned for value in (*inputs, *outputs)):
        return graph
    origin = dataclasses.replace(
        graph.origin,
        unsigned_inputs=_unsigned_names((value.name for value in graph.inputs), inputs),
        unsigned_outputs=_unsigned_names(graph.outputs, outputs),
    )
    return Graph(graph.inputs, graph.outputs, graph.name, origin)


def _unsigned_names(names: Iterable[str], values: Sequence[Ssa]) -> frozenset[str]:
    pairs = zip(names, values, strict=True)
    return frozenset(name for name, value in pairs if value.type.is_unsigned)


def _zero_extended(value: Value) -> Value:
    mask = np.full((1,) * value.rank, 2**value.dtype.bits - 1, np.int32)
    return ops.bitwise_and(ops.cast(value, DType.INT32), ops.const(mask))
