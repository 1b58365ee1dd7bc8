"""Probes of the elementary functions, conversions and integer arithmetic."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tosaspv import ops
from tosaspv.conformance.selftest.draft import Draft, Probe
from tosaspv.ir import Array, DType, Value

_COUNT = 20_000
_FUNCTIONS: dict[str, tuple[Callable[[Value], Value], float]] = {
    "RECIPROCAL": (ops.reciprocal, 2**100),
    "RSQRT": (ops.rsqrt, 2**100),
    "LOG": (ops.log, 2**100),
    "EXP": (ops.exp, 80),
    "SIGMOID": (ops.sigmoid, 80),
    "TANH": (ops.tanh, 80),
    "ERF": (ops.erf, 80),
    "SIN": (ops.sin, 4),
    "COS": (ops.cos, 4),
    "FLOOR": (ops.floor, 2**30),
    "CEIL": (ops.ceil, 2**30),
}
"""Each with the largest magnitude at which to try it."""
_SMALL_FLOATS = (DType.FP16, DType.BF16, DType.FP8E4M3, DType.FP8E5M2)


def _floats(draft: Draft, largest: float) -> Array:
    """Every magnitude up to `largest`, and a dense sweep near zero."""
    anywhere = largest ** draft.random.uniform(-1, 1, _COUNT) * draft.random.choice([-1, 1], _COUNT)
    return np.asarray(np.append(anywhere, np.linspace(-4, 4, _COUNT)), np.float32)


def _function(function: Callable[[Value], Value], largest: float, draft: Draft) -> Sequence[Value]:
    x = _floats(draft, largest)
    if draft.has_specials:
        x = np.append(x, np.array([0, -0.0, np.inf, -np.inf, np.nan], np.float32))
    elif function in (ops.rsqrt, ops.log):
        x = np.abs(x)
    return [function(draft.given(x))]


def _power(draft: Draft) -> Sequence[Value]:
    base = np.abs(_floats(draft, 100))
    exponent = draft.random.uniform(-4, 4, base.size).astype(np.float32)
    return [ops.pow(draft.given(base), draft.given(exponent))]


def _arithmetic(dtype: DType, draft: Draft) -> Sequence[Value]:
    a, b = draft.input((_COUNT,), dtype), draft.input((_COUNT,), dtype)
    return [ops.add(a, b), ops.sub(a, b), ops.mul(a, b), ops.maximum(a, b), ops.greater(a, b)]


def _small_float(dtype: DType, draft: Draft) -> Sequence[Value]:
    wide = draft.given(_floats(draft, 60))
    return [
        ops.cast(wide, dtype),
        ops.cast(draft.given(_floats(draft, 60).astype(dtype.numpy)), "f32"),
    ]


def _integer_casts(draft: Draft) -> Sequence[Value]:
    x = draft.given(np.append(_floats(draft, 2**33), np.arange(-99, 99, dtype=np.float32) / 2))
    n = draft.given(draft.random.integers(-(2**31), 2**31, _COUNT, np.int32))
    return [*(ops.cast(x, name) for name in ("i8", "i16", "i32")), ops.cast(n, "f32")]


def _integers(draft: Draft) -> Sequence[Value]:
    a, b = (draft.given(draft.random.integers(-(2**30), 2**30, 999, np.int32)) for _ in range(2))
    divisor = draft.given(draft.random.choice(np.array([-77, -1, 1, 3, 1000], np.int32), 999))
    shift = draft.given(draft.random.integers(0, 32, 999, np.int32))
    return [
        *(ops.mul(a, b, amount) for amount in (0, 31, 33)),
        ops.intdiv(a, divisor),
        ops.clz(ops.logical_right_shift(a, shift)),
        ops.arithmetic_right_shift(a, shift, round=True),
    ]


def _rescale(rounding: str, draft: Draft) -> Sequence[Value]:
    shifts = np.arange(2, 63)
    reach = 2 ** np.minimum(shifts - 1, 31)
    x = draft.given(draft.random.integers(-reach, reach, (500, shifts.size)).astype(np.int32))
    multipliers = draft.random.integers(0, 2**31, shifts.size)
    multipliers[::3] = 2**30  # These make ties.
    return [ops.rescale(x, multipliers, shifts, rounding_mode=rounding, out_type="i32")]


def _tables(draft: Draft) -> Sequence[Value]:
    slopes = np.cumsum(draft.random.integers(-99, 100, 513)).astype(np.int16)
    return [
        ops.table(draft.input((999,), DType.INT8), draft.weight((256,), DType.INT8)),
        ops.table(draft.input((999,), DType.INT16), slopes),
    ]


PROBES: dict[str, Probe] = {
    **{name: partial(_function, *each) for name, each in _FUNCTIONS.items()},
    "POW": _power,
    **{f"arithmetic {each}": partial(_arithmetic, each) for each in (DType.FP32, DType.FP16)},
    **{f"CAST {each}": partial(_small_float, each) for each in _SMALL_FLOATS},
    "CAST integers": _integer_casts,
    "arithmetic i32": _integers,
    **{f"RESCALE {each}": partial(_rescale, each) for each in ("SINGLE_ROUND", "DOUBLE_ROUND")},
    "TABLE": _tables,
}
