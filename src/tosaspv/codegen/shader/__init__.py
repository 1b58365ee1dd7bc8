"""A small typed builder of compute shaders. It knows nothing of TOSA's operators."""

from tosaspv.codegen.shader.builder import Shader, Variables
from tosaspv.codegen.shader.indices import Index, Position, grid, ravel, unravel
from tosaspv.codegen.shader.long import Long
from tosaspv.codegen.shader.scalars import Bool, Float, Half, Int, Scalar, select
from tosaspv.codegen.shader.vectors import Matrix, Vector

__all__ = [
    "Bool",
    "Float",
    "Half",
    "Index",
    "Int",
    "Long",
    "Matrix",
    "Position",
    "Scalar",
    "Shader",
    "Variables",
    "Vector",
    "grid",
    "ravel",
    "select",
    "unravel",
]
