"""ONNX models. This needs the `onnx` package, so nothing imports it before it has one to read."""

from tosaspv.importers.onnx import contributed, operators
from tosaspv.importers.onnx.reader import inner_tensors, read_onnx

__all__ = ["contributed", "inner_tensors", "operators", "read_onnx"]
