"""How integers stand for real numbers, and the one way in which reals are rounded to them."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tosaspv.support.aliases import Array


@dataclass(frozen=True, eq=False)
class Quantization:
    """An element `q` stands for `(q - zero_point) * scale`. It serves as the pair of those two.

    Each is a number, or an array that broadcasts against the elements. Every record that has a
    scale extends this one.
    """

    scale: Any
    zero_point: Any = 0

    def nearest(self, reals: ArrayLike, low: int, high: int) -> Array:
        """The nearest elements from `low` to `high`, as int64. NaN gives the zero point."""
        steps = np.nan_to_num(self.in_steps(reals)).astype(np.float64)
        return np.asarray(np.clip(steps + self.zero_point, low, high), np.int64)

    def in_steps(self, reals: ArrayLike) -> Array:
        """`reals / scale`, rounded with halves to even, as floats.

        They are divided in their own type, or at least f32, so ties fall as in the frameworks.
        """
        data = np.asarray(reals)
        with np.errstate(all="ignore"):
            quotients = np.divide(data, self.scale, dtype=np.result_type(data.dtype, np.float32))
        return np.asarray(np.rint(quotients))

    def decoded(self, elements: ArrayLike) -> Array:
        """As f64."""
        return np.asarray((np.asarray(elements, np.float64) - self.zero_point) * self.scale)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.scale, self.zero_point))

    def __eq__(self, other: object) -> bool:
        return self._content() == (other._content() if isinstance(other, Quantization) else other)

    def __hash__(self) -> int:
        return hash(self._content())

    def _content(self) -> tuple[object, ...]:
        parts = (getattr(self, field.name) for field in fields(self))
        return tuple(
            (it.item() if it.ndim == 0 else (it.shape, it.tobytes()))
            if isinstance(it, np.ndarray)
            else it
            for it in parts
        )
