"""What is known while a function's operations become nodes."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tosaspv.importers.building import GraphBuilder, as_int32, refusing
from tosaspv.importers.mlir.dense import Dense
from tosaspv.importers.mlir.syntax import Operation, Ssa
from tosaspv.ir import Constant, DType, TensorType, Value

Build: TypeAlias = Callable[[Operation, "Context"], Sequence[Value]]
"""Makes the value of each of an operation's results."""


class Context:
    """A scalar is a tensor of rank 0. Inputs have static shapes, and i64 ones are already i32."""

    def __init__(self, builder: GraphBuilder) -> None:
        self.builder = builder
        self.values: dict[Ssa, Value] = {}

    def operands(self, operation: Operation) -> list[Value]:
        for operand in operation.operands:
            if operand not in self.values:
                raise operation.malformed(f"{operand.name} is defined outside the function")
        return [self.values[operand] for operand in operation.operands]

    def constant(self, dense: Dense, name: str = "") -> Value:
        """An `index` constant is i32. An i64 one stays so until a TOSA operator uses it."""
        dtype = dense.type.declared(dense.location).dtype
        if dense.type.element != "index":
            return Constant(TensorType(dtype, dense.array.shape), dense.array, name)
        with refusing("", dense.location):
            type = TensorType(DType.INT64, dense.array.shape)
            return as_int32(Constant(type, dense.array, name))
