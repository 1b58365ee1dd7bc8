"""How a tensor is rounded to 8 or 16 bits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tosaspv.ir import Array, DType


@dataclass(frozen=True, eq=False)
class Code:
    """An element `q` of `dtype` stands for `(q - zero_point) * scale`.

    `scale` has rank 0, or one element for each channel of the last axis.
    """

    dtype: DType
    scale: Array
    zero_point: int = 0

    @staticmethod
    def spanning(low: float, high: float) -> "Code":
        """The finest code of i8 that holds this range, and holds zero exactly."""
        low, high = min(low, 0), max(high, 0)
        scale = (high - low or 1) / 255
        return Code(DType.INT8, np.array(scale), round(-low / scale) - 128)

    @staticmethod
    def reaching(peak: float) -> "Code":
        """The finest code of i16 that holds magnitudes up to `peak`."""
        return Code(DType.INT16, np.array((peak or 1) / DType.INT16.range[1]))

    @property
    def steps(self) -> tuple[int, int]:
        """The least and the greatest `q - zero_point`."""
        least, greatest = self.dtype.range
        return least - self.zero_point, greatest - self.zero_point

    @property
    def byte_scale(self) -> Array:
        """The scale of an element's highest byte."""
        return np.asarray(self.scale * 2 ** (self.dtype.bits - 8))

    def encoded(self, real: ArrayLike) -> Array:
        """The nearest elements, saturated."""
        steps = np.clip(np.rint(np.asarray(real, np.float64) / self.scale), *self.steps)
        return np.asarray(np.nan_to_num(steps) + self.zero_point).astype(self.dtype.numpy)

    def rounded(self, real: Array) -> Array:
        """What the nearest elements stand for, as f32."""
        scale = self.scale.astype(np.float32)
        with np.errstate(all="ignore"):
            return np.asarray(np.rint(real / scale).clip(*self.steps) * scale, np.float32)
