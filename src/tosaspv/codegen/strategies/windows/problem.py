"""A window that slides over each channel of an image."""

import enum
import math
from dataclasses import dataclass

from tosaspv.codegen.problem import Problem
from tosaspv.ir import NanMode, TensorType
from tosaspv.ops.windows import Window


class Join(enum.Enum):
    """How a window's elements become one. Each names the problem's operands."""

    MAXIMUM = enum.auto()
    """The image."""
    SUM = enum.auto()
    """The image, and the scalar that its padding reads as."""
    WEIGHTED_SUM = enum.auto()
    """Those two, and weights [KH, KW, channels] in the result's type."""


@dataclass(frozen=True)
class WindowProblem(Problem):
    """Its cost is counted in elements read."""

    join: Join
    image: TensorType
    geometry: Window
    result: TensorType
    nan_mode: NanMode = NanMode.PROPAGATE

    @property
    def work(self) -> int:
        return self.result.size * math.prod(self.geometry.kernel)
