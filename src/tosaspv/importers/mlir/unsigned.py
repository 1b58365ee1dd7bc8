"""TOSA operators on MLIR's unsigned tensors. TOSA reads its own integers as signed."""

from collections.abc import Sequence
from typing import Any

from tosaspv.decompose.math.casts import from_unsigned
from tosaspv.importers.mlir.syntax import Operation
from tosaspv.ir import DType, Value
from tosaspv.ops.declaration import OPERATORS, located_at
from tosaspv.ops.traits import Trait


def with_signless_operands(
    name: str, operation: Operation, operands: Sequence[Value], attributes: dict[str, Any]
) -> Sequence[Value]:
    """Operands that give the unsigned result. RESCALE's `attributes` are updated instead."""
    inputs = [operand.type.is_unsigned for operand in operation.operands]
    outputs = [type.is_unsigned for type in operation.result_types]
    if name == "CAST" and attributes["input_unsigned"]:
        inputs = [True] * len(inputs)
    if _is_blind_to_sign(name) or not any(inputs + outputs):
        return operands
    if name == "RESCALE":
        attributes["input_unsigned"] |= any(inputs[:1])
        attributes["output_unsigned"] |= any(outputs)
        return operands
    if name == "CAST" and len(operands) == 1:
        (operand,) = operands
        if inputs[0] and operand.dtype in (DType.INT8, DType.INT16):
            with located_at(operation.location):
                return [from_unsigned(operand)]
        if not inputs[0] and not operand.dtype.is_float:
            return operands
    raise operation.unsupported("TOSA 1.0 has no unsigned form of it; rescale to a signed type")


def _is_blind_to_sign(name: str) -> bool:
    """Shape operators are not in `OPERATORS`, and read no element."""
    return name not in OPERATORS or OPERATORS[name].has(Trait.SIGNLESS)
