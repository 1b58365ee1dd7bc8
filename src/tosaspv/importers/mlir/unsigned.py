"""TOSA operators on MLIR's unsigned tensors. TOSA reads its own integers as signed."""

from collections.abc import Sequence
from typing import Any

from tosaspv.decompose.math.casts import from_unsigned
from tosaspv.importers.mlir.syntax import Operation
from tosaspv.ir import DType, Value
from tosaspv.ops.declaration import OPERATORS, located_at
from tosaspv.ops.tosa_1_1 import LATER_OPERATORS
from tosaspv.ops.traits import Trait

_GIVE_NO_ELEMENT = ("ARGMAX", "ARGMIN", "GREATER", "GREATER_EQUAL")


def compares_unsigned(name: str, operation: Operation) -> bool:
    """Whether the operator needs only the order of its elements, and all of them are unsigned."""
    operator = OPERATORS.get(name) or LATER_OPERATORS.get(name)
    types = [each.type for each in operation.operands if each.type.is_tensor]
    if operator is None or operator.has(Trait.SIGNLESS) or not types:
        return False
    types += [type for type in operation.result_types if name not in _GIVE_NO_ELEMENT]
    chooses = operator.has(Trait.CHOOSES) or name in ("ARGMIN", "MAX_POOL2D_ADAPTIVE")
    return chooses and all(type.is_unsigned for type in types)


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
    """Shape operators are in neither table, and read no element."""
    operator = OPERATORS.get(name) or LATER_OPERATORS.get(name)
    return operator is None or operator.has(Trait.SIGNLESS)
