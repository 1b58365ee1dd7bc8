"""CAST and RESCALE."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tosaspv.ir import Array, DType, RoundingMode, TensorType, UnsupportedError, Value
from tosaspv.ops.conditions import (
    Violation,
    expect,
    expect_single,
    require,
    require_all,
    require_within,
    stop_unless,
)
from tosaspv.ops.declaration import operator
from tosaspv.ops.numerics import (
    checked,
    is_float,
    multiplier_and_shift,
    to_float32_rounding_to_odd,
    widened,
)
from tosaspv.ops.parameters import ZERO, ConstantOperand, ResultType, derived
from tosaspv.ops.traits import ELEMENTWISE, Trait
from tosaspv.ops.type_rows import (
    BF16,
    BF16_E4M3,
    BF16_E5M2,
    DOUBLE_ROUND,
    E4M3,
    E5M2,
    FP,
    INEXACT_ROUND,
    INT,
    INT16,
    Rows,
)
from tosaspv.ops.values import numbers

LAST_SHIFT_ROUNDED_ONCE = 31
"""DOUBLE_ROUND differs from SINGLE_ROUND only for larger shifts."""


def _pairs(sources: str, results: str) -> str:
    return ", ".join(f"{a} {b}" for a in sources.split() for b in results.split() if a != b)


def _both_ways(these: str, those: str) -> str:
    return f"{_pairs(these, those)}, {_pairs(those, these)}"


@operator(
    Rows(
        "input | output",
        {
            INT: _pairs("bool i8 i16 i32", "bool i8 i16 i32"),
            FP: _both_ways("i8 i16 i32", "f16 f32") + ", f16 f32, f32 f16",
            BF16: _both_ways("bf16", "i8 i16 i32 f32"),
            E4M3: _both_ways("fp8e4m3", "f16 f32"),
            E5M2: _both_ways("fp8e5m2", "f16 f32"),
            BF16_E4M3: _both_ways("bf16", "fp8e4m3"),
            BF16_E5M2: _both_ways("bf16", "fp8e5m2"),
        },
    ),
    traits=(*ELEMENTWISE, Trait.CONVERTS),
)
def cast(input: Value, out_type: ResultType) -> TensorType:
    """Convert to `out_type`.

    A float that becomes an integer rounds to even and saturates. A narrowed integer wraps.
    """
    return TensorType(out_type, input.shape)


@cast.reference
def _cast(input: Array, out_type: DType) -> Array:
    if is_float(input) and out_type.is_integer:
        rounded = np.rint(input.astype(np.float64))
        return np.asarray(np.clip(np.nan_to_num(rounded), *out_type.range))
    if out_type is DType.BF16 and input.dtype == np.int32:
        return to_float32_rounding_to_odd(input)
    return widened(input) if is_float(input) else input


def zero_point_of(zero_point: Array, is_unsigned: bool) -> int:
    return int(_as_unsigned(zero_point)[0] if is_unsigned else zero_point[0])


def _as_unsigned(data: Array) -> Array:
    return data.view(f"u{data.itemsize}")


def _check_zero_point(name: str, zero_point: Value, is_unsigned: bool) -> None:
    data, dtype = zero_point.known, zero_point.dtype
    if not expect_single(name, zero_point) or data is None or dtype is DType.INT8:
        return
    if is_unsigned and dtype is DType.INT16:
        value = zero_point_of(data, is_unsigned)
        statement = f"{name} must be 0 or 32768 for unsigned i16"
        expect(value in (0, 32768), "zero-point", statement, **{name: value})
    else:
        expect(data[0] == 0, "zero-point", f"{name} must be 0 for {dtype}", **{name: data[0]})


def _check_scale(multiplier: Value, shift: Value, scale32: bool, channels: int) -> None:
    wanted = DType.INT32 if scale32 else DType.INT16
    statement = f"multiplier must be {wanted} when scale32 is {scale32}"
    met = expect(multiplier.dtype is wanted, "type", statement, multiplier=multiplier.type)
    met &= expect(shift.dtype is DType.INT8, "type", "shift must be i8", shift=shift.type)
    statement = f"multiplier and shift must have shape [{channels}]"
    fits = multiplier.shape == shift.shape == (channels,)
    met &= expect(fits, "operand-shape", statement, multiplier=multiplier.type, shift=shift.type)
    stop_unless(met)


@operator(
    Rows(
        "input input_zp | output output_zp",
        {
            INT: _pairs("i8 i16 i32", "i8 i16 i32") + ", i8 i8, i16 i16, i32 i32",
            INT16: _pairs("i48", "i8 i16 i32"),
        },
    ),
    needs=lambda rounding_mode: {
        RoundingMode.DOUBLE_ROUND: DOUBLE_ROUND,
        RoundingMode.INEXACT_ROUND: INEXACT_ROUND,
    }.get(rounding_mode),
    other_types=lambda input, scale32: {
        "multiplier": DType.INT32 if scale32 and input.dtype is not DType.INT48 else DType.INT16,
        "shift": DType.INT8,
    },
    traits=ELEMENTWISE,
)
def rescale(
    input: Value,
    multiplier: ConstantOperand,
    shift: ConstantOperand,
    input_zp: ConstantOperand = ZERO,
    output_zp: ConstantOperand = ZERO,
    *,
    scale32: bool = derived(lambda multiplier: multiplier.dtype is DType.INT32),
    rounding_mode: RoundingMode = RoundingMode.SINGLE_ROUND,
    per_channel: bool = derived(lambda multiplier: multiplier.type.size > 1),
    input_unsigned: bool = False,
    output_unsigned: bool = False,
    out_type: ResultType,
) -> TensorType:
    """`(input - input_zp) * multiplier / 2**shift + output_zp`, rounded and saturated.

    `multiplier` and `shift` have one element, or one for each channel of the last dimension.
    A builder takes a real `scale` in their place.
    """
    _check_zero_point("input_zp", input_zp, input_unsigned)
    _check_zero_point("output_zp", output_zp, output_unsigned)
    is_i48 = input.dtype is DType.INT48
    expect(not (scale32 and is_i48), "scale32", "i48 must not use scale32", input=input.type)
    is_double = rounding_mode is RoundingMode.DOUBLE_ROUND
    expect(scale32 or not is_double, "rounding", "DOUBLE_ROUND needs scale32", scale32=scale32)
    found = {"input_unsigned": input_unsigned, "output_unsigned": output_unsigned}
    expect(not all(found.values()), "unsigned", "only one side may be unsigned", **found)
    is_narrow = max(input.dtype.bits, out_type.bits) <= 16
    statement = "an unsigned side needs i8 or i16 on both sides"
    types = {"input": input.dtype, "output": out_type}
    expect(is_narrow or not any(found.values()), "unsigned", statement, **types, **found)
    statement = "per_channel needs an input of rank 1 or more"
    require(input.rank or not per_channel, "rank", statement, input=input.type)
    _check_scale(multiplier, shift, scale32, input.shape[-1] if per_channel else 1)
    return TensorType(out_type, input.shape)


@rescale.shorthand
def _scale(scale: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """A real factor, or one for each channel, as the nearest multiplier and shift."""
    is_alone = not given.keys() & {"multiplier", "shift"}
    require(is_alone, "argument", "scale stands for multiplier and shift, so give it or them")
    is_i48 = getattr(given.get("input"), "dtype", None) is DType.INT48
    bits = 32 if given.get("scale32", not is_i48) else 16
    try:
        multiplier, shift = multiplier_and_shift(numbers(scale), bits)
    except UnsupportedError as error:
        raise Violation("multiplier", str(error)) from None
    return {"multiplier": multiplier.astype(f"int{bits}"), "shift": shift.astype(np.int8)}


@rescale.requires
def _multipliers(multiplier: Array) -> None:
    require_all(
        multiplier >= 0, "multiplier", "a multiplier must not be negative", value=multiplier
    )


@rescale.requires
def _shifts(shift: Array) -> None:
    require_within(shift, 2, 62, "shift", "a shift")


@rescale.reference
def _rescale(
    input: Array,
    multiplier: Array,
    shift: Array,
    input_zp: Array,
    output_zp: Array,
    scale32: bool,
    rounding_mode: RoundingMode,
    input_unsigned: bool,
    output_unsigned: bool,
    output: TensorType,
) -> Array:
    value = np.atleast_1d(_as_unsigned(input) if input_unsigned else input).astype(np.int64)
    value -= zero_point_of(input_zp, input_unsigned)
    shifts = widened(shift)
    half = 1 << (shifts - 1)
    if scale32 and max(-value.min(), value.max()) >= half.min():
        statement = "a value must lie within 2**(shift - 1) of zero"
        require_all(
            (value >= -half) & (value < half), "overflow", statement, value=value, shift=shift
        )
    if rounding_mode is RoundingMode.DOUBLE_ROUND:
        first_half = np.where(shifts > LAST_SHIFT_ROUNDED_ONCE, 1 << 30, 0)
        half = half + np.where(value >= 0, first_half, -first_half)
    value *= multiplier
    value += half
    value >>= shifts
    if not scale32:
        checked(value, DType.INT32)
    value += zero_point_of(output_zp, output_unsigned)
    checked(value, DType.INT32)
    low, high = (0, 2**output.dtype.bits - 1) if output_unsigned else output.dtype.range
    return np.asarray(np.clip(value, low, high, out=value)).reshape(output.shape)
