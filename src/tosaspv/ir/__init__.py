"""The graph representation. It knows no file format and no particular operator."""

from tosaspv.ir.graph import Graph, Origin
from tosaspv.ir.interface import Interface, InterfaceTensor, State
from tosaspv.ir.nodes import Constant, Input, Node, Op, Result, Value
from tosaspv.ir.scales import Quantization
from tosaspv.ir.types import (
    UNKNOWN,
    DType,
    NanMode,
    ResizeMode,
    RoundingMode,
    TensorType,
)
from tosaspv.support.aliases import Array, Ints
from tosaspv.support.errors import (
    NOWHERE,
    DeviceError,
    Fault,
    FileError,
    FormatError,
    GraphError,
    InputError,
    Location,
    ToolError,
    TosaError,
    UnsupportedError,
)

__all__ = [
    "NOWHERE",
    "UNKNOWN",
    "Array",
    "Constant",
    "DType",
    "DeviceError",
    "Fault",
    "FileError",
    "FormatError",
    "Graph",
    "GraphError",
    "Input",
    "InputError",
    "Interface",
    "InterfaceTensor",
    "Ints",
    "Location",
    "NanMode",
    "Node",
    "Op",
    "Origin",
    "Quantization",
    "ResizeMode",
    "Result",
    "RoundingMode",
    "State",
    "TensorType",
    "ToolError",
    "TosaError",
    "UnsupportedError",
    "Value",
]
