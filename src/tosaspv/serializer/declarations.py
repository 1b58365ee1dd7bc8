"""What a module's types and constants are, once read."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tosaspv.ir import Array, Constant, DType, TensorType, Value
from tosaspv.ir.input_shapes import Declared


@dataclass(frozen=True)
class ScalarType:
    dtype: DType | None
    """None for a type that TOSA lacks."""
    bits: int
    is_integer: bool = False
    is_signed: bool = False

    def __str__(self) -> str:
        if self.is_signed:
            return f"a {self.bits}-bit integer of signedness 1"
        kind = "integer" if self.is_integer else "float"
        return str(self.dtype or f"a {self.bits}-bit {kind}")


@dataclass(frozen=True)
class ArrayType:
    element: "Type"
    length: int | None
    """None for a runtime array."""


@dataclass(frozen=True)
class StructType:
    members: tuple[Declared, ...]


@dataclass(frozen=True)
class GraphType:
    inputs: tuple["Type", ...]
    outputs: tuple["Type", ...]


@dataclass(frozen=True, slots=True)
class Scalar:
    type: ScalarType
    pattern: int

    def __str__(self) -> str:
        return str(self.number(self.type.dtype) if self.type.dtype else self.pattern)

    def number(self, dtype: DType) -> Any:
        """The Python number that these bits are in `dtype`."""
        data = np.array(self.pattern, f"u{dtype.numpy.itemsize}").view(dtype.numpy)
        return float(data) if dtype.is_float else data.item()


class GraphConstant(Constant):
    """A constant that an application gives by number. It keeps the number when written again."""

    __slots__ = ("number",)

    def __init__(self, type: TensorType, data: Array | None, number: int) -> None:
        super().__init__(type, data)
        self.number = number


Type: TypeAlias = ScalarType | Declared | ArrayType | StructType | GraphType
"""`Declared` is a tensor type."""

Item: TypeAlias = Scalar | Value | list["Item"]
"""What an id may stand for in a graph. A list is an array or a struct."""


def describe(item: Item) -> str:
    if isinstance(item, Scalar):
        return f"a scalar ({item.type})"
    return "an array or struct" if isinstance(item, list) else str(item.type)
