"""Products of i8 whose zero points TOSA cannot take: one a channel, or known only when running.

The sum of `(a - p)(b - q)` is that of `ab`, less `p` times that of `b` and `q` times that of `a`,
plus `pq` for each term. Each of those sums is the same product, with ones for an operand.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tosaspv.decompose.math import arithmetic, products
from tosaspv.decompose.math.casts import cast
from tosaspv.decompose.nn import convolution
from tosaspv.decompose.operands import filled
from tosaspv.ir import DType, Value
from tosaspv.ops.windows import Window

_Product: TypeAlias = Callable[[Value, Value, int, int], Value]


def matmul(a: Value, b: Value, a_zero_point: Value, b_zero_point: Value) -> Value:
    """The zero points broadcast against the result: one a row of `a`, and one a column of `b`."""
    depth = a.shape[-1:]
    row = filled(1, DType.INT8, (1, *depth) if a.rank > 1 else depth)
    column = filled(1, DType.INT8, (*depth, 1) if b.rank > 1 else depth)
    return _centred(products.matmul, (a, row, a_zero_point), (b, column, b_zero_point))


def convolve(
    x: Value,
    weight: Value,
    bias: Value | None,
    window: Window,
    groups: int,
    input_zero_point: Value,
    weight_zero_point: Value,
    *,
    transposed: bool = False,
) -> Value:
    """As in `convolution`. The weight may have a zero point for each output channel."""
    slide = convolution.convolve_transposed if transposed else convolution.convolve

    def product(image: Value, filters: Value, *zero_points: int) -> Value:
        own_bias = bias if (image, filters) == (x, weight) else None
        return slide(image, filters, own_bias, window, groups, *zero_points)

    image = x, filled(1, DType.INT8, (1, *x.shape[1:])), input_zero_point
    filters = weight, filled(1, DType.INT8, weight.shape), weight_zero_point
    return _centred(product, image, filters)


def _centred(
    product: _Product, left: tuple[Value, Value, Value], right: tuple[Value, Value, Value]
) -> Value:
    """Each side is an operand, ones to stand in for it, and its zero point."""
    (a, a_ones, p), (b, b_ones, q) = left, right
    plain_p, plain_q = _uniform(p), _uniform(q)

    def with_b_centred(a: Value, a_zero_point: int) -> Value:
        sums = product(a, b, a_zero_point, plain_q or 0)
        return sums if plain_q is not None else _less(sums, q, product(a, b_ones, a_zero_point, 0))

    sums = with_b_centred(a, plain_p or 0)
    return sums if plain_p is not None else _less(sums, p, with_b_centred(a_ones, 0))


def _uniform(zero_point: Value) -> int | None:
    if zero_point.known is None:
        return None
    distinct = np.unique(zero_point.known)
    return int(distinct[0]) if len(distinct) == 1 else None


def _less(sums: Value, zero_point: Value, partial_sums: Value) -> Value:
    excess = arithmetic.multiply(cast(zero_point, DType.INT32), partial_sums)
    return arithmetic.subtract(sums, excess)
