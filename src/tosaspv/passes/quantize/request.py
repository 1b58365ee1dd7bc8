"""What the caller asks of the quantizer, once it has been checked."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tosaspv.ir import Array, DType, Quantization
from tosaspv.ops.quantized_types import Encoding
from tosaspv.ops.target import Target

DEFAULT_GOAL = 25.0

Metric: TypeAlias = Callable[[dict[str, Array], dict[str, Array], dict[str, Array]], float]
"""From one sample's float outputs, quantized outputs and inputs to a score. Higher is better."""


class Chosen(NamedTuple):
    """The type that an input or output must have. Without `quantization`, calibration finds one."""

    dtype: DType
    is_unsigned: bool
    quantization: Quantization | None

    @property
    def caller_dtype(self) -> np.dtype[Any]:
        return np.dtype(f"{'u' if self.is_unsigned else 'i'}{self.dtype.bits // 8}")

    @property
    def offset(self) -> int:
        """How far the caller's elements are above the signed ones that the graph computes with."""
        return -self.dtype.range[0] if self.is_unsigned else 0

    @property
    def encoding(self) -> Encoding | None:
        if self.quantization is None:
            return None
        scale, zero_point = self.quantization
        return Encoding(np.array(scale), zero_point - self.offset, dtype=self.dtype)


class Request(NamedTuple):
    target: Target
    precise: Sequence[str]
    goal: float | None
    """None is the default goal, which is not worth 16-bit weights."""
    metric: Metric | None
    budget: float | None
    interface: Mapping[str, Chosen]
    """By the names of inputs and outputs."""
    state: Mapping[str, str]
