"""What each reduction starts from, and how it joins two elements."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tosaspv import ops
from tosaspv.codegen.kernel.elements.one_to_one import maximum, minimum
from tosaspv.codegen.kernel.storage import Element
from tosaspv.ir import DType, Ints, NanMode, Op


class Rows(NamedTuple):
    """A tensor seen as [outer, length, inner], whose rows run along `length`."""

    outer: int
    length: int
    inner: int

    @staticmethod
    def along(shape: Ints, axis: int) -> "Rows":
        return Rows(math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))


REDUCERS: dict[Op, Callable[[Element, Element, NanMode], Element]] = {
    ops.reduce_sum: lambda a, b, _: a.plus_term(b),
    ops.reduce_product: lambda a, b, _: a * b,
    ops.reduce_all: lambda a, b, _: a & b,
    ops.reduce_any: lambda a, b, _: a | b,
    ops.reduce_max: maximum,
    ops.reduce_min: minimum,
}


def neutral_element(op: Op, dtype: DType, nan_mode: NanMode | None) -> float:
    if op not in (ops.reduce_max, ops.reduce_min):
        return int(op in (ops.reduce_product, ops.reduce_all))
    if dtype.is_float and nan_mode is NanMode.IGNORE:
        return math.nan
    low, high = (-math.inf, math.inf) if dtype.is_float else dtype.range
    return low if op is ops.reduce_max else high
