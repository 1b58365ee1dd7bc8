"""What is known while a function's operations become nodes."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from tosaspv.decompose.math import float64
from tosaspv.importers.building import GraphBuilder, refusing
from tosaspv.importers.mlir.dense_constants import Dense
from tosaspv.importers.mlir.syntax import Operation, Ssa, Type
from tosaspv.importers.narrowing import as_int32
from tosaspv.ir import Constant, DType, Ints, Location, TensorType, Value
from tosaspv.ir.input_shapes import Declared

Build: TypeAlias = Callable[[Operation, "Context"], Sequence[Value]]
"""Makes the value of each of an operation's results."""

_F64_NOTE = "f64 tensors are computed in f32, as TOSA has no 64-bit floats"


class Uses(NamedTuple):
    """What later operations tell about a value."""

    shapes: Mapping[Ssa, Ints] = {}
    """As shape casts promise them."""
    wrapping: Container[Ssa] = ()
    """The i64 values of which only the low 32 bits are used."""
    indices: Container[Ssa] = ()
    """The i64 values that only become an `index`, and so must fit 32 bits."""

    def type_of(self, value: Ssa) -> Type:
        return value.type._replace(shape=self.shapes.get(value, value.type.shape))


class Context:
    """A scalar is a tensor of rank 0. Inputs have static shapes, and i64 ones are already i32."""

    def __init__(self, builder: GraphBuilder, uses: Uses) -> None:
        self.builder = builder
        self.uses = uses
        self.values: dict[Ssa, Value] = {}

    def operands(self, operation: Operation) -> list[Value]:
        for operand in operation.operands:
            if operand not in self.values:
                raise operation.malformed(f"{operand.name} is defined outside the function")
        return [self.values[operand] for operand in operation.operands]

    def declared(self, type: Type, location: Location) -> Declared:
        """The type of a value inside the function. torch-mlir computes variances in f64."""
        if type.element != "f64":
            return type.declared(location)
        self.builder.note(_F64_NOTE)
        return Declared(DType.FP32, type.shape)

    def constant(self, dense: Dense, name: str = "") -> Value:
        """An `index` constant is i32. An i64 one stays so until a TOSA operator uses it."""
        dtype = self.declared(dense.type, dense.location).dtype
        data, shape = dense.array, dense.array.shape
        if dense.type.element == "index":
            with refusing("", dense.location):
                return as_int32(Constant(TensorType(DType.INT64, shape), data, name))
        if dense.type.element == "f64":
            with refusing("", dense.location):
                return float64.constant(data, name)
        return Constant(TensorType(dtype, shape), data, name)
