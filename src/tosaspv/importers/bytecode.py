"""MLIR bytecode, which Arm's `tosa-opt` prints as text."""

from tosaspv.importers.converters import converted, require_extra
from tosaspv.importers.mlir.reader import read_mlir
from tosaspv.ir import Graph
from tosaspv.ir.input_shapes import InputShapes

_PRINTING = ("--mlir-print-op-generic", "--mlir-print-debuginfo")


def read_bytecode(data: memoryview, file: str, input_shapes: InputShapes | None = None) -> Graph:
    folder = require_extra(file, "MLIR bytecode", "tosa-tools", "bytecode")
    command = [str(folder / "tosa_tools" / "bin" / "tosa-opt"), *_PRINTING]
    text = converted("tosa-opt", command, data, file)
    return read_mlir(text, f"{file} (as MLIR text)", input_shapes)
