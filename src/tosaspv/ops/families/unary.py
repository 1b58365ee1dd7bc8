"""Elementwise operators of one tensor, activations included."""

import functools
import math
from collections.abc import Callable

import numpy as np

from tosaspv.ir import Array, DType, NanMode, TensorType, Value
from tosaspv.ops.conditions import expect, expect_zero_points, require_all, require_rank
from tosaspv.ops.declaration import operator
from tosaspv.ops.numerics import checked, comparable, greater_of, lesser_of, widened
from tosaspv.ops.parameters import ZERO, ConstantOperand, Scalar, derived
from tosaspv.ops.traits import ELEMENTWISE, Trait
from tosaspv.ops.type_rows import EITHER, FLOATS, INT, INT16, INTEGERS, Rows

_ACTIVATION = Rows("input output", FLOATS)
_FLOAT = Rows("input1 output", FLOATS)


def _extremes(dtype: DType) -> tuple[float, float]:
    return (-math.inf, math.inf) if dtype.is_float else dtype.range


_LOWEST = derived(lambda input: _extremes(input.dtype)[0])
_HIGHEST = derived(lambda input: _extremes(input.dtype)[1])


@operator(
    Rows("input output", {INT: "i8", INT16: "i16", **FLOATS}), traits=(*ELEMENTWISE, Trait.CHOOSES)
)
def clamp(
    input: Value,
    min_val: Scalar = _LOWEST,
    max_val: Scalar = _HIGHEST,
    nan_mode: NanMode = NanMode.PROPAGATE,
) -> TensorType:
    """Limit to a range, open at an end not given. An ignored NaN becomes `min_val`."""
    found = {"min_val": min_val, "max_val": max_val}
    is_nan = math.isnan(min_val) or math.isnan(max_val)
    if expect(not is_nan, "nan-bound", "the bounds must not be NaN", **found):
        expect(min_val <= max_val, "bounds", "min_val must not exceed max_val", **found)
        low, high = _extremes(input.dtype)
        fits = all(low <= bound <= high for bound in found.values())
        expect(fits, "value", f"the bounds must fit {input.dtype}", **found)
    return input.type


@clamp.reference
def _clamp(input: Array, min_val: float, max_val: float, nan_mode: NanMode) -> Array:
    raised = greater_of(nan_mode)(comparable(input), min_val)
    return np.asarray(lesser_of(nan_mode)(raised, max_val))


@operator(_ACTIVATION, traits=ELEMENTWISE)
def erf(input: Value) -> TensorType:
    """The Gauss error function."""
    return input.type


_ERF_SATURATES = 4.5  # Beyond this, erf is 1 to well within float32's precision.


@functools.cache
def _erf_over_x() -> Callable[[Array], Array]:
    """numpy has no erf, so fit a series to the standard library's, good to 12 digits."""
    ratio = np.vectorize(lambda x: math.erf(x) / x)
    series = np.polynomial.Chebyshev.interpolate(ratio, 30, (0, _ERF_SATURATES))
    return lambda x: np.asarray(series(x))


@erf.reference
def _erf(input: Array) -> Array:
    x = np.clip(input.astype(np.float64), -_ERF_SATURATES, _ERF_SATURATES)
    return np.asarray(x * _erf_over_x()(np.abs(x)))


@operator(_ACTIVATION, traits=ELEMENTWISE)
def sigmoid(input: Value) -> TensorType:
    """1 / (1 + exp(-x))."""
    return input.type


@operator(_ACTIVATION, traits=ELEMENTWISE)
def tanh(input: Value) -> TensorType:
    """The hyperbolic tangent."""
    return input.type


@operator(Rows("input1 output", {INT: "i32", **FLOATS}), traits=ELEMENTWISE)
def abs(input1: Value) -> TensorType:
    """The absolute value."""
    return input1.type


@operator(Rows("input1 output", INTEGERS), traits=(*ELEMENTWISE, Trait.SIGNLESS))
def bitwise_not(input1: Value) -> TensorType:
    """Invert every bit."""
    return input1.type


@operator(_FLOAT, traits=ELEMENTWISE)
def ceil(input1: Value) -> TensorType:
    """Round up."""
    return input1.type


@operator(Rows("input1 output", {INT: "i32"}), traits=ELEMENTWISE)
def clz(input1: Value) -> TensorType:
    """The number of leading zero bits."""
    return input1.type


@operator(_FLOAT, traits=ELEMENTWISE)
def cos(input1: Value) -> TensorType:
    """The cosine, of radians."""
    return input1.type


@operator(_FLOAT, traits=ELEMENTWISE)
def exp(input1: Value) -> TensorType:
    """e to the power of the input."""
    return input1.type


@operator(_FLOAT, traits=ELEMENTWISE)
def floor(input1: Value) -> TensorType:
    """Round down."""
    return input1.type


@operator(_FLOAT, traits=ELEMENTWISE)
def log(input1: Value) -> TensorType:
    """The natural logarithm."""
    return input1.type


@operator(Rows("input1 output", {EITHER: "bool"}), traits=ELEMENTWISE)
def logical_not(input1: Value) -> TensorType:
    """True where the input is false."""
    return input1.type


@operator(_FLOAT, traits=ELEMENTWISE)
def reciprocal(input1: Value) -> TensorType:
    """1 / x."""
    return input1.type


@operator(_FLOAT, traits=ELEMENTWISE)
def rsqrt(input1: Value) -> TensorType:
    """1 / sqrt(x)."""
    return input1.type


@operator(_FLOAT, traits=ELEMENTWISE)
def sin(input1: Value) -> TensorType:
    """The sine, of radians."""
    return input1.type


sigmoid.reference(lambda input: 1 / (1 + np.exp(-input.astype(np.float64))))
tanh.reference(lambda input: np.tanh(input.astype(np.float64)))
abs.reference(lambda input1, output: checked(np.abs(widened(input1)), output.dtype))
bitwise_not.reference(lambda input1: ~input1)
ceil.reference(lambda input1: np.ceil(widened(input1)))
clz.reference(lambda input1: np.where(input1 < 0, 0, 32 - np.frexp(input1)[1]))
cos.reference(lambda input1: np.cos(input1.astype(np.float64)))
exp.reference(lambda input1: np.exp(input1.astype(np.float64)))
floor.reference(lambda input1: np.floor(widened(input1)))
log.reference(lambda input1: np.log(input1.astype(np.float64)))
logical_not.reference(lambda input1: np.logical_not(input1))
reciprocal.reference(lambda input1: 1 / widened(input1))
rsqrt.reference(lambda input1: 1 / np.sqrt(input1.astype(np.float64)))
sin.reference(lambda input1: np.sin(input1.astype(np.float64)))


@operator(Rows("input1 input1_zp output_zp output", {**INTEGERS, **FLOATS}), traits=ELEMENTWISE)
def negate(
    input1: Value, input1_zp: ConstantOperand = ZERO, output_zp: ConstantOperand = ZERO
) -> TensorType:
    """Change the sign, about the zero points. i8 and i16 saturate."""
    expect_zero_points(input1_zp=input1_zp, output_zp=output_zp)
    return input1.type


@negate.reference
def _negate(input1: Array, input1_zp: Array, output_zp: Array, output: TensorType) -> Array:
    if output.dtype.is_float:
        return -widened(input1)
    negated = checked(int(input1_zp[0]) + int(output_zp[0]) - widened(input1), DType.INT32)
    return np.asarray(np.clip(negated, *output.dtype.range))


@operator(Rows("input1 table | output", {INT: "i8 i8", INT16: "i16 i32"}), traits=ELEMENTWISE)
def table(input1: Value, table: ConstantOperand) -> TensorType:
    """Look i8 up among 256 entries, or interpolate i16 among 513, to 7 fraction bits."""
    entries, result = (256, DType.INT8) if input1.dtype is DType.INT8 else (513, DType.INT32)
    require_rank(1, table=table)
    statement = f"a table for {input1.dtype} must have {entries} entries"
    expect(table.shape == (entries,), "table-size", statement, table=table.type)
    return TensorType(result, input1.shape)


@table.reference
def _table(input1: Array, table: Array) -> Array:
    if input1.dtype == np.int8:
        return np.asarray(table[widened(input1) + 128])
    entries = table.astype(np.int32)
    slopes = np.diff(entries)
    is_steep = (slopes < -32768) | (slopes > 32767)
    if is_steep.any():
        entry = (input1 >> 7) + 256
        statement = "neighbouring entries must differ by no more than i16 holds"
        require_all(~is_steep[entry], "table-slope", statement, difference=slopes[entry])
    results = (entries[:-1, None] << 7) + slopes[:, None] * np.arange(128, dtype=np.int32)
    # Those of negative inputs go last, where a negative index finds them.
    return np.asarray(np.roll(results.ravel(), 32768)[input1])
