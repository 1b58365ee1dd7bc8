"""The integer forms of dequantized tensors.

ONNX and PyTorch write a quantized model with floats between each dequantizing and quantizing. A
reader keeps a form beside each such tensor. When it is quantized again the form is used, and no
output depends on the floats.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tosaspv import ops
from tosaspv.decompose.math import arithmetic, casts
from tosaspv.decompose.quantized.encoding import every_element
from tosaspv.ir import Array, DType, Quantization, Value


@dataclass(frozen=True, eq=False, kw_only=True)
class Scaled(Quantization):
    """The real numbers that `integers` stand for, limited to `low` and `high`.

    The scale and the zero point are arrays of the integers' rank.
    """

    integers: Value
    low: float = -math.inf
    high: float = math.inf

    @staticmethod
    def of(integers: Value, scale: ArrayLike, zero_point: ArrayLike = 0) -> "Scaled":
        """`scale` and `zero_point` broadcast to the integers."""

        def compact(numbers: Array) -> Array:
            distinct = numbers.flat[0] if (numbers == numbers.flat[0]).all() else numbers
            return np.array(distinct, np.float64, ndmin=integers.rank)

        return Scaled(*(compact(np.asarray(it)) for it in (scale, zero_point)), integers=integers)

    @property
    def is_uniform(self) -> bool:
        return np.size(self.scale) == np.size(self.zero_point) == 1

    @property
    def is_limited(self) -> bool:
        return (self.low, self.high) != (-math.inf, math.inf)

    def is_plain(self, most_bits: int = 8) -> bool:
        """Whether it is narrow integers with one scale and zero point, and nothing else."""
        return self.is_uniform and not self.is_limited and self.integers.dtype.bits <= most_bits

    def with_integers(self, integers: Value) -> "Scaled":
        """For a uniform one whose integers have been moved, perhaps to another rank."""
        moved = Scaled.of(integers, self.scale, self.zero_point)
        return replace(moved, low=self.low, high=self.high)

    def reals(self) -> Value:
        """As f32."""
        reals = casts.cast(self.integers, DType.FP32)
        if self.zero_point.any():
            reals = arithmetic.subtract(reals, ops.const(self.zero_point, DType.FP32))
        reals = arithmetic.multiply(reals, ops.const(self.scale, DType.FP32))
        if not self.is_limited:
            return reals
        low, high = (None if math.isinf(bound) else bound for bound in (self.low, self.high))
        return arithmetic.clip(reals, low, high)


class Tabulated(NamedTuple):
    """Real numbers as a function of i8 `integers`: `reals` has its results for -128 to 127."""

    integers: Value
    reals: Array


def table_of(form: Scaled | Tabulated | None, element: DTypeLike) -> Tabulated | None:
    """A tensor of `element` as a function of one i8 tensor, if its form is one."""
    if not isinstance(form, Scaled):
        return form
    if not (form.is_uniform and form.integers.dtype is DType.INT8):
        return None
    steps = every_element(DType.INT8).astype(np.float32) - np.float32(form.zero_point.item())
    reals = np.clip(steps * np.float32(form.scale.item()), form.low, form.high)
    return Tabulated(form.integers, reals.astype(element))
