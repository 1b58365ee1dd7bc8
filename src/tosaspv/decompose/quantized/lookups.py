"""Functions of one integer, by looking them up."""

from collections.abc import Callable

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout.moves import reshaped
from tosaspv.decompose.math.exactness import with_exact_arithmetic
from tosaspv.decompose.quantized.encoding import every_element
from tosaspv.decompose.quantized.scaling import centred
from tosaspv.ir import Array, DType, Graph, Value
from tosaspv.ops.quantized_types import Encoding, Quantized
from tosaspv.ops.reference import evaluate

_FRACTION_BITS = 7
"""Of an i16 TABLE's result."""


def tabulated(x: Quantized, function: Callable[[Array], Array], result: Encoding) -> Value:
    """A real function, saturated. It is the nearest element, but interpolated from i16 to i16."""
    with np.errstate(all="ignore"):
        entries = result.encoded(function(x.encoding.decoded(every_element(x.value.dtype))))
    if x.value.dtype is result.dtype is DType.INT16:
        knots = np.append(entries[:: 2**_FRACTION_BITS], entries[-1])
        if can_interpolate(knots):
            return ops.cast(interpolated(x.value, knots), DType.INT16)
    return looked_up(x.value, entries, result.dtype)


def can_interpolate(entries: Array) -> bool:
    """TABLE needs the difference of neighbouring entries to fit i16."""
    return bool(np.abs(np.diff(entries.astype(np.int32))).max() <= DType.INT16.range[1])


def interpolated(x: Value, entries: Array) -> Value:
    """i16 among 513 entries, 128 apart, rounded to i32."""
    fine = ops.table(x, ops.const(entries, DType.INT16))
    return ops.arithmetic_right_shift(fine, _FRACTION_BITS, round=True)


def looked_up(x: Value, entries: Array, dtype: DType) -> Value:
    """The entry for each i8 or i16, of 256 or 65,536 that start with the least one's."""
    if x.dtype is dtype is DType.INT8:
        return ops.table(x, ops.const(entries, dtype))
    return gathered(entries, centred(x, x.dtype.range[0]), dtype)


def as_table(function: Callable[[Value], Value], x: Value) -> Value:
    """An elementwise function with a result of the same type: for i8, as a single TABLE."""
    if x.dtype is not DType.INT8:
        return function(x)
    entries = computed(function(ops.const(every_element(x.dtype), x.dtype)))
    return looked_up(x, entries, x.dtype)


def computed(value: Value) -> Array:
    """The elements of a value that depends on no input."""
    return evaluate(with_exact_arithmetic(Graph([], value)), [])[0]


def gathered(entries: Array, places: Value, dtype: DType) -> Value:
    """`entries.flat[places]`, for places of i32 that are within them."""
    return gathered_from(ops.const(entries.reshape(1, -1, 1), dtype), places)


def gathered_from(rows: Value, places: Value) -> Value:
    """As `gathered`, from entries [1, K, 1] that several lookups share."""
    return reshaped(ops.gather(rows, reshaped(places, (1, places.type.size))), places.shape)
