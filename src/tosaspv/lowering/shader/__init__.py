"""A small typed builder of compute shaders. It knows nothing of TOSA's operators."""

from tosaspv.lowering.shader.builder import Shader, Variables
from tosaspv.lowering.shader.indices import Index, Position, grid, ravel, unravel
from tosaspv.lowering.shader.scalars import Bool, Float, Int, Scalar, select
from tosaspv.lowering.shader.wide import Wide

__all__ = [
    "Bool",
    "Float",
    "Index",
    "Int",
    "Position",
    "Scalar",
    "Shader",
    "Variables",
    "Wide",
    "grid",
    "ravel",
    "select",
    "unravel",
]
