"""How far two results of one graph lie apart, and whether that is more than rounding."""

from collections.abc import Mapping
from typing import NamedTuple

import ml_dtypes
import numpy as np

from tosaspv.ir import Array, DType, Graph, Ints, Value


class Difference(NamedTuple):
    """`found` against `expected`, at the element `position` where they are furthest apart."""

    wrong: int
    """How many elements differ by more than `allowed`."""
    size: int
    largest: float
    allowed: float
    position: Ints
    found: np.generic
    expected: np.generic

    def __str__(self) -> str:
        if not self.largest:
            return "equal"
        allowance = f" (allowed {self.allowed:.3g})" if self.allowed else ""
        if not self.wrong:
            return f"within {self.largest:.3g}{allowance}"
        return (
            f"{self.wrong:,} of {self.size:,} elements differ, by up to {self.largest:.3g}"
            f"{allowance}: {self.found!s} against {self.expected!s} at {list(self.position)}"
        )


def differences(
    graph: Graph,
    found: Mapping[str, Array],
    expected: Mapping[str, Array],
    tolerance: float | None = None,
) -> dict[str, Difference]:
    """For each output that is expected. Integers must be equal, and floats within the tolerance."""
    defaults = default_tolerances(graph)
    result = {}
    for name, wanted in expected.items():
        value = graph.outputs[name]
        is_dequantized = found[name].dtype.kind == "f" and not value.dtype.is_float
        default = tolerance_of(DType.FP32) if is_dequantized else defaults.get(value, 0)
        share = default if tolerance is None else tolerance
        result[name] = difference(
            found[name], wanted, share * (is_dequantized or value.dtype.is_float)
        )
    return result


def default_tolerances(graph: Graph) -> dict[Value, float]:
    """For each result, the tolerance of the coarsest float type that was rounded to on its way."""
    tolerances: dict[Value, float] = {}
    for node in graph.nodes:
        inherited = [tolerances.get(value, 0) for value in node.inputs]
        for output in node.outputs:
            tolerances[output] = max([tolerance_of(output.dtype), *inherited])
    return tolerances


def tolerance_of(dtype: DType) -> float:
    """Half of a float's fraction bits must agree.

    TOSA bounds single operators and not networks. This is its loosest bound, that of SIN and COS.
    """
    return float(ml_dtypes.finfo(dtype.numpy).eps) ** 0.5 if dtype.is_float else 0


def difference(found: Array, expected: Array, tolerance: float) -> Difference:
    """`tolerance` is a share of the largest finite magnitude that is expected.

    A NaN or an infinity matches only its like. float64 holds every TOSA type exactly.
    """
    with np.errstate(invalid="ignore"):
        unequal = np.flatnonzero((found != expected) & ~(np.isnan(found) & np.isnan(expected)))
        gaps = found.flat[unequal].astype(np.float64) - expected.flat[unequal].astype(np.float64)
    distances = np.where(np.isnan(gaps), np.inf, np.abs(gaps))
    allowed = tolerance and tolerance * largest_finite_magnitude(expected)
    worst = int(unequal[distances.argmax()]) if unequal.size else 0
    return Difference(
        wrong=int(np.count_nonzero(distances > allowed)),
        size=expected.size,
        largest=float(distances.max(initial=0)),
        allowed=allowed,
        position=tuple(int(index) for index in np.unravel_index(worst, expected.shape)),
        found=found.flat[worst],
        expected=expected.flat[worst],
    )


def largest_finite_magnitude(array: Array) -> float:
    magnitudes = np.abs(array, dtype=np.float32)
    return float(np.max(magnitudes, where=np.isfinite(magnitudes), initial=0))
