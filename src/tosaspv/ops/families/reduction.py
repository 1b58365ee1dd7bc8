"""Reductions along one axis."""

import numpy as np

from tosaspv.ir import Array, DType, NanMode, TensorType, Value
from tosaspv.ops.conditions import require_axis
from tosaspv.ops.declaration import operator
from tosaspv.ops.numerics import checked, comparable, greater_of, is_float, lesser_of
from tosaspv.ops.traits import Trait
from tosaspv.ops.type_rows import BF16, E4M3, E5M2, EITHER, FLOATS, FP, INT, INT16, INTEGERS, Rows

_BOOL = Rows("input output", {EITHER: "bool"})
_ORDERED = Rows("input output", {**INTEGERS, **FLOATS})


def _reduced(input: Value, axis: int) -> TensorType:
    require_axis(axis, input)
    return TensorType(input.dtype, (*input.shape[:axis], 1, *input.shape[axis + 1 :]))


@operator(_BOOL, traits=[Trait.REDUCES])
def reduce_all(input: Value, axis: int) -> TensorType:
    """True where every element along `axis` is. The axis stays, with size 1."""
    return _reduced(input, axis)


@operator(_BOOL, traits=[Trait.REDUCES])
def reduce_any(input: Value, axis: int) -> TensorType:
    """True where any element along `axis` is. The axis stays, with size 1."""
    return _reduced(input, axis)


@operator(_ORDERED, traits=[Trait.REDUCES, Trait.CHOOSES])
def reduce_max(input: Value, axis: int, nan_mode: NanMode = NanMode.PROPAGATE) -> TensorType:
    """The greatest element along `axis`, which stays, with size 1."""
    return _reduced(input, axis)


@operator(_ORDERED, traits=[Trait.REDUCES, Trait.CHOOSES])
def reduce_min(input: Value, axis: int, nan_mode: NanMode = NanMode.PROPAGATE) -> TensorType:
    """The least element along `axis`, which stays, with size 1."""
    return _reduced(input, axis)


@operator(Rows("input output", FLOATS), traits=[Trait.REDUCES])
def reduce_product(input: Value, axis: int) -> TensorType:
    """The product along `axis`, which stays, with size 1."""
    return _reduced(input, axis)


@operator(Rows("input output", {INT: "i32", **FLOATS}), traits=[Trait.REDUCES])
def reduce_sum(input: Value, axis: int) -> TensorType:
    """The sum along `axis`, which stays, with size 1."""
    return _reduced(input, axis)


reduce_all.reference(lambda input, axis: input.all(axis, keepdims=True))
reduce_any.reference(lambda input, axis: input.any(axis, keepdims=True))
reduce_product.reference(lambda input, axis: input.astype(np.float64).prod(axis, keepdims=True))


@reduce_max.reference
def _greatest(input: Array, axis: int, nan_mode: NanMode) -> Array:
    return np.asarray(greater_of(nan_mode).reduce(comparable(input), axis, keepdims=True))


@reduce_min.reference
def _least(input: Array, axis: int, nan_mode: NanMode) -> Array:
    return np.asarray(lesser_of(nan_mode).reduce(comparable(input), axis, keepdims=True))


@reduce_sum.reference
def _sum(input: Array, axis: int, output: TensorType) -> Array:
    if is_float(input):
        return np.asarray(input.astype(np.float64).sum(axis, keepdims=True))
    partial_sums = checked(input.cumsum(axis, dtype=np.int64), output.dtype)
    return np.asarray(partial_sums.take([-1], axis))


@operator(
    Rows(
        "input | output",
        {
            INT: "i8 i32",
            INT16: "i16 i32",
            FP: "f16 i32, f32 i32",
            BF16: "bf16 i32",
            E4M3: "fp8e4m3 i32",
            E5M2: "fp8e5m2 i32",
        },
    ),
    traits=[Trait.CHOOSES],
)
def argmax(input: Value, axis: int, nan_mode: NanMode = NanMode.PROPAGATE) -> TensorType:
    """The position of the first greatest element along `axis`, which is dropped.

    A propagated NaN is greater than any number, and an ignored one is less.
    """
    require_axis(axis, input)
    return TensorType(DType.INT32, input.shape[:axis] + input.shape[axis + 1 :])


@argmax.reference
def _argmax(input: Array, axis: int, nan_mode: NanMode) -> Array:
    values = comparable(input)
    if nan_mode is NanMode.IGNORE:
        values = values == np.fmax.reduce(values, axis, keepdims=True)
    return np.asarray(values.argmax(axis))
