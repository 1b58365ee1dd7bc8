"""Every convolution but the depthwise, and MATMUL: a matrix of windows times one of weights."""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass

from tosaspv.codegen.problem import Problem
from tosaspv.ir import Ints, TensorType, Value
from tosaspv.ops.windows import Window


class Weights(enum.Enum):
    FIXED = enum.auto()
    """No input affects them, so they are packed once."""
    VARYING = enum.auto()
    """Packing them takes a kernel."""
    TIED = enum.auto()
    """A constant that is on the device as it is, so packing would store it twice."""
    PACKED = enum.auto()
    """A `steps.unpack`, which is read in place. Neighbouring columns have neighbouring words."""


@dataclass(frozen=True)
class Product(Problem):
    """Its operands are the input, the filters, and the input's zero point.

    A *row* is a pixel of the result, whose window of `input` [N, ..., channels] is placed by
    `geometry`. `filters` is [batches, columns, taps, channels], and the batches share out N
    evenly. Costs are counted in multiply-adds.
    """

    input: TensorType
    filters: TensorType
    geometry: Window
    result: TensorType
    weights: Weights
    weight_zp: int = 0
    allows_half_sums: bool = False
    has_local_bound: bool = True
    """Each result's error is bounded by its own window, which rules out Winograd's algorithm."""
    taps_before: int = 0
    """Those of the depthwise convolution that makes the input, if nothing else needs that."""

    def weights_among(self, operands: Sequence[Value]) -> Value | None:
        return None if self.weights in (Weights.VARYING, Weights.PACKED) else operands[1]

    @property
    def batches(self) -> int:
        return self.filters.shape[0]

    @property
    def columns(self) -> int:
        return self.filters.shape[1]

    @property
    def rows(self) -> int:
        return self.result.size // (self.batches * self.columns)

    @property
    def window(self) -> Ints:
        """The taps along each axis, and the channels."""
        return (*self.geometry.kernel, self.filters.shape[3])

    @property
    def depth(self) -> int:
        return math.prod(self.window)

    @property
    def work(self) -> int:
        return self.result.size * self.depth

    @property
    def is_pointwise(self) -> bool:
        """Each row's window is the pixel at its own place, as in a MATMUL."""
        is_even = {*self.geometry.kernel, *self.geometry.stride, *self.geometry.gaps} == {1}
        return is_even and self.input.shape[:-1] == self.result.shape[:-1]

    @property
    def has_gaps(self) -> bool:
        """As a transposed convolution with a stride has."""
        return max(self.geometry.gaps) > 1

    @property
    def padding(self) -> list[tuple[int, int]]:
        """How far the windows reach before and after the input, along each axis without gaps."""
        window, amounts = self.geometry, []
        sizes = zip(self.input.shape[1:-1], self.result.shape[1:-1], strict=True)
        for axis, (size, steps) in enumerate(sizes):
            reach = (window.kernel[axis] - 1) * window.dilation[axis]
            first = min(reach, 0) - window.before[axis]
            last = max(reach, 0) - window.before[axis] + (steps - 1) * window.stride[axis]
            amounts.append((max(-first, 0), max(last + 1 - size, 0)))
        return amounts
