"""What the parser makes of MLIR text.

An attribute is a plain Python value where one fits: `bool`, `int`, `float`, `str` (a string, symbol
or enumeration case), `list` (also `array<i64: ...>`) or `dict`. Otherwise it is a `Type`,
`FunctionType`, `Dense`, `Binding` or `AffineMap`.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tosaspv.importers.stored_bytes import Storage
from tosaspv.ir import NOWHERE, UNKNOWN, DType, FormatError, Ints, Location, UnsupportedError
from tosaspv.ir.input_shapes import Declared

_INTEGERS = {dtype.label: dtype for dtype in DType if dtype.is_integer}
DTYPES = {
    **{sign + label: dtype for sign in ("", "s") for label, dtype in _INTEGERS.items()},
    **{f"u{label}": _INTEGERS[label] for label in ("i8", "i16", "i32")},
    "i1": DType.BOOL,
    "index": DType.INT32,
    "f8E4M3FN": DType.FP8E4M3,
    "f8E5M2": DType.FP8E5M2,
    "f16": DType.FP16,
    "bf16": DType.BF16,
    "f32": DType.FP32,
    "!tosa.shape": DType.SHAPE,
}
"""By MLIR's spelling. An unsigned integer is held as the signed one with the same bits."""
STORAGES = {
    **{element: Storage.of(dtype) for element, dtype in DTYPES.items()},
    "index": Storage.of(DType.INT64),
    "f64": Storage(np.dtype(np.float64), 64),
}


class Type(NamedTuple):
    """A scalar has the shape (). A quantized element is spelled as its storage type."""

    element: str
    shape: Ints | None = ()
    is_tensor: bool = False
    members: tuple["Type", ...] = ()
    """Of a SPIR-V struct, or what a SPIR-V pointer points to."""

    @property
    def is_unsigned(self) -> bool:
        return self.element.startswith("ui")

    def declared(self, location: Location) -> Declared:
        if self.element not in DTYPES:
            raise self.unsupported(location)
        return Declared(DTYPES[self.element], self.shape, self.is_unsigned)

    def unsupported(self, location: Location) -> UnsupportedError:
        return UnsupportedError(f"{location}: the type {self.element} is not in TOSA 1.0")

    def __str__(self) -> str:
        if self.shape is None:
            return f"tensor<*x{self.element}>"
        if not self.is_tensor:
            return self.element + "".join(f"<{size}>" for size in self.shape)
        sizes = "".join("?x" if size == UNKNOWN else f"{size}x" for size in self.shape)
        return f"tensor<{sizes}{self.element}>"


class FunctionType(NamedTuple):
    inputs: list[Type]
    results: list[Type]


@dataclass(eq=False, slots=True)
class Ssa:
    """A block argument or an operation's result. Every use refers to this one object."""

    name: str
    type: Type


class Region(NamedTuple):
    """A region of one block. The last operation is its terminator."""

    arguments: list[Ssa]
    operations: list["Operation"]


@dataclass(eq=False, slots=True)
class Operation:
    """An operation as the generic syntax gives it, whichever syntax it was written in.

    A custom syntax fills the first four fields, and the parser the rest.
    """

    operands: list[Ssa] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    result_types: list[Type] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    name: str = ""
    results: list[Ssa] = field(default_factory=list)
    location: Location = NOWHERE

    def malformed(self, message: str) -> FormatError:
        return FormatError(f"{self.location}: {self.name}: {message}")

    def unsupported(self, message: str) -> UnsupportedError:
        return UnsupportedError(f"{self.location}: {self.name}: {message}")
