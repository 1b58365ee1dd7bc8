"""MLIR bytecode, which Arm's `tosa-opt` prints as text."""

from tosaspv.importers.converters import converted, require_extra
from tosaspv.importers.mlir.reader import read_mlir
from tosaspv.importers.quantized_bytecode import without_quantized_types
from tosaspv.ir import Graph
from tosaspv.ir.input_shapes import InputShapes

_PRINTING = ("--mlir-print-op-generic", "--mlir-print-debuginfo")
_UNVERIFIED = ("--mlir-very-unsafe-disable-verifier-on-parsing", "--verify-each=false")
"""A constant's values may be signless where its result has become unsigned."""


def as_text(data: memoryview, file: str) -> tuple[memoryview, str]:
    """The text, and the name by which errors call it."""
    folder = require_extra(file, "MLIR bytecode", "tosa-tools", "bytecode")
    command = [str(folder / "tosa_tools" / "bin" / "tosa-opt"), *_PRINTING]
    if plain := without_quantized_types(data):
        data, command = plain, [*command, *_UNVERIFIED]
    return converted("tosa-opt", command, data, file), f"{file} (as MLIR text)"


def read_bytecode(data: memoryview, file: str, input_shapes: InputShapes | None = None) -> Graph:
    return read_mlir(*as_text(data, file), input_shapes)
