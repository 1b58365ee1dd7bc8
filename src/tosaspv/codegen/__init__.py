"""Lowers a TOSA graph to compute shaders, as a plan of plain data. It imports no Vulkan."""

from tosaspv.codegen.lowering import lower

__all__ = ["lower"]
