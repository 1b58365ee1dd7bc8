"""Discrete Fourier transforms along the last axis, of f32, and of any length."""

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import indexing, shapes
from tosaspv.decompose.layout.padding import pad_axis
from tosaspv.decompose.math import arithmetic, products
from tosaspv.decompose.operands import demand, demand_table, filled
from tosaspv.ir import DType, Value

_LONGEST_PRODUCT = 512
"""Up to this length a matrix product is quick enough, and it needs no extension."""


def transform(
    real: Value, imaginary: Value | None, length: int, bins: int, inverse: bool = False
) -> tuple[Value, Value]:
    """The first `bins` of the transform of a signal, once cropped or padded to `length`."""
    demand(length > 0, "size", "the length must be positive", length=length)
    real = _of_length(real, length)
    imaginary = imaginary and _of_length(imaginary, length)
    factor = 1 / length if inverse else 1
    if length > _LONGEST_PRODUCT and length.bit_count() == 1:
        parts = real, imaginary or filled(0, DType.FP32, real.shape)
        first, second = (shapes.reshape(part, (-1, 1, length)) for part in parts)
        results = ops.fft2d(first, second, inverse)
        real, imaginary = (
            arithmetic.multiply(_of_length(shapes.reshape(part, real.shape), bins), factor)
            for part in results
        )
        return real, imaginary
    return by_products(real, imaginary, bins, inverse, factor)


def by_products(
    real: Value, imaginary: Value | None, bins: int, inverse: bool, factor: float = 1
) -> tuple[Value, Value]:
    """The first `bins` of the transform, times `factor`, with constant matrices."""
    length = real.shape[-1]
    demand_table(length * bins)
    turns = np.outer(np.arange(length), np.arange(bins)) % length / length
    angles = 2 * np.pi * (turns if inverse else -turns)
    cosines, sines = ops.const(np.cos(angles) * factor), ops.const(np.sin(angles) * factor)
    x, y = products.matmul(real, cosines), products.matmul(real, sines)
    if imaginary is None:
        return x, y
    return ops.sub(x, products.matmul(imaginary, sines)), ops.add(
        y, products.matmul(imaginary, cosines)
    )


def real_signal(real: Value, imaginary: Value | None, length: int) -> Value:
    """The signal of `length` whose transform begins with these bins."""
    demand_table(length)
    bins = np.arange(real.shape[-1])
    # A bin stands for its mirror image too, unless it is its own.
    counts = ops.const(
        np.select([2 * bins > length, 2 * bins % max(length, 1) == 0], [0.0, 1.0], 2.0)
    )
    imaginary = imaginary and arithmetic.multiply(imaginary, counts)
    return transform(arithmetic.multiply(real, counts), imaginary, length, length, inverse=True)[0]


def frames(signal: Value, length: int, step: int) -> Value:
    """[..., T] as overlapping pieces, [..., count, length]."""
    fits = 0 < length <= signal.shape[-1] and step > 0
    statement = "a frame must fit in the signal, and the step must be positive"
    demand(fits, "window", statement, signal=signal.type, length=length, step=step)
    starts = range(0, signal.shape[-1] - length + 1, step)
    demand_table(len(starts) * length)
    return indexing.take(signal, ops.const(np.add.outer(starts, np.arange(length))), -1)


def _of_length(x: Value, length: int) -> Value:
    return pad_axis(x, x.rank - 1, 0, length - x.shape[-1], 0)
