"""Lowers a TOSA graph to compute shaders, as a program of plain data. It imports no Vulkan."""

from tosaspv.codegen.lowering import Planner, lower

__all__ = ["Planner", "lower"]
