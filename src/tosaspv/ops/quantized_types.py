"""A scale and a zero point, together with an element type or with a tensor."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tosaspv.ir import Array, DType, Quantization, Value


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoding(Quantization):
    """How the signed integers of `dtype` stand for real numbers."""

    dtype: DType

    @property
    def steps(self) -> tuple[int, int]:
        """The least and the greatest `q - zero_point`."""
        least, greatest = self.dtype.range
        return least - self.zero_point, greatest - self.zero_point

    def encoded(self, reals: ArrayLike) -> Array:
        """The nearest elements, saturated."""
        return self.nearest(reals, *self.dtype.range).astype(self.dtype.numpy)

    def rounded(self, reals: Array) -> Array:
        """What the nearest elements stand for, in f32."""
        with np.errstate(all="ignore"):
            steps = self.in_steps(reals).clip(*self.steps)
            return np.asarray(np.multiply(steps, self.scale, dtype=np.float32))


@dataclass(frozen=True, eq=False, kw_only=True)
class Quantized(Quantization):
    """A tensor of a graph, whose integers stand for real numbers."""

    value: Value

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.scale, self.zero_point, dtype=self.value.dtype)

    def holding(self, value: Value) -> Self:
        """Another tensor, whose elements are among this one's."""
        return replace(self, value=value)
