"""Small things that arithmetic on quantized tensors needs everywhere."""

import numpy as np
from numpy.typing import ArrayLike

from tosaspv import ops
from tosaspv.ir import Array, DType, Value


def every_element(dtype: DType) -> Array:
    """In rising order, as int64."""
    low, high = dtype.range
    return np.arange(low, high + 1)


def round_away(real: ArrayLike) -> Array:
    """To the nearest whole number, and halves away from zero, as C's `round` does."""
    wide = np.asarray(real, np.float64)
    return np.asarray(np.trunc(wide + np.copysign(np.nextafter(0.5, 0), wide)))


def beside(x: Value, numbers: ArrayLike, dtype: DType | None = None) -> Value:
    """A constant that broadcasts against `x`, whose type it has unless `dtype` is given."""
    data = np.asarray(numbers)
    return ops.const(data.reshape((1,) * (x.rank - data.ndim) + data.shape), dtype or x.dtype)
