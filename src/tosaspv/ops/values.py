"""Builders for what a graph starts from: inputs, constants and shapes."""

from collections.abc import Sequence
from operator import index

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tosaspv.ir import Array, Constant, DType, Input, TensorType, Value
from tosaspv.ops.conditions import Violation, require, require_all, require_within, without_repeats
from tosaspv.ops.type_rows import BF16, EITHER, FP, FP8, INT4, INT16, Rows
from tosaspv.support.file_contents import can_change
from tosaspv.support.limits import MAX_RANK

_MAX_DIMENSION = DType.INT32.range[1]  # A module holds its shapes in 32 bits.

CONST_TYPES = {
    EITHER: "bool, i8, i16, i32",
    INT4: "i4",
    INT16: "i48",
    FP: "f16, f32",
    BF16: "bf16",
    **FP8,
}
CONST_ROWS = Rows("output", CONST_TYPES)


def input(name: str, shape: Sequence[int], dtype: DType | DTypeLike) -> Value:
    """A graph input. `dtype` is a `DType`, a numpy type, or a name such as "i8"."""
    try:
        require(isinstance(name, str), "value", "the name must be a string", name=name)
        type = TensorType(DType.of(dtype), integers(shape, "shape"))
        require_legal_type(type, f"input {name!r}")
    except Violation as broken:
        raise broken.error("input") from None
    return Input(type, name)


def const(values: ArrayLike, dtype: DType | DTypeLike | None = None, name: str = "") -> Value:
    """A constant tensor.

    Without `dtype`, an array keeps its type, but Python numbers, `int64` and `float64` become i32
    and f32. An array is copied, so that changing it later does not change the graph.
    """
    try:
        return constant_of(values, None if dtype is None else DType.of(dtype), name)
    except Violation as broken:
        raise broken.error("CONST") from None


def const_shape(values: Sequence[int]) -> Value:
    """A shape operand. Builders also take a plain list in its place."""
    return const(values, DType.SHAPE)


def constant_of(values: ArrayLike, dtype: DType | None, name: str = "") -> Constant:
    data = numbers(values)
    dtype = dtype or own_type(data) or (DType.FP32 if data.dtype.kind == "f" else DType.INT32)
    distinct = without_repeats(data)
    if not dtype.is_float and data.size and (data.dtype != dtype.numpy or dtype.bits in (4, 48)):
        if data.dtype.kind not in "biu":
            distinct = distinct.astype(np.float64)
            statement = f"a constant of {dtype} must hold whole numbers"
            require_all(distinct == np.rint(distinct), "value", statement, value=distinct)
        low, high = (0, 1) if dtype is DType.BOOL else dtype.range
        require_within(distinct, low, high, "value", f"a constant of {dtype}")
    with np.errstate(over="ignore"):
        converted = distinct.astype(dtype.numpy, copy=can_change(data))
    if dtype.is_float and distinct.dtype != converted.dtype:
        fits = np.isfinite(converted) | ~np.isfinite(distinct)
        require_all(fits, "value", f"a finite constant must fit {dtype}", value=distinct)
    return Constant(TensorType(dtype, data.shape), np.broadcast_to(converted, data.shape), name)


def numbers(values: object) -> Array:
    try:
        data = np.asarray(values)
    except ValueError:
        raise Violation("value", "a constant's rows must be equally long") from None
    is_numeric = data.dtype.kind in "biuf" or data.dtype in (dtype.numpy for dtype in DType)
    require(is_numeric, "value", "a tensor must be a Value or numbers", type=type(values).__name__)
    return data


def own_type(data: Array) -> DType | None:
    """An array's type, or None for the types that numpy gives to plain numbers."""
    if data.dtype.kind in "if" and data.dtype.itemsize == 8:
        return None
    require(data.dtype.kind != "u", "type", "TOSA's integer types are signed", type=data.dtype)
    return DType.of(data.dtype)


def integers(values: object, name: str) -> tuple[int, ...]:
    try:
        return tuple(index(value) for value in values)  # type: ignore[attr-defined]
    except TypeError:
        raise Violation("value", f"{name} must be a list of integers; found {values!r}") from None


def require_legal_type(type: TensorType, name: str) -> None:
    if type.dtype is DType.SHAPE:
        require(type.rank == 1, "rank", f"{name} is a shape, so it must have rank 1", type=type)
        statement = f"{name} must have at most two values for each of {MAX_RANK} dimensions"
        require(0 <= type.shape[0] <= 2 * MAX_RANK, "length", statement, values=type.shape[0])
    elif type.rank > MAX_RANK:
        require(False, "rank", f"the rank of {name} must be at most {MAX_RANK}", rank=type.rank)
    elif type.shape and not 1 <= min(type.shape) <= max(type.shape) <= _MAX_DIMENSION:
        statement = f"every dimension of {name} must be known, and from 1 to {_MAX_DIMENSION}"
        require(False, "dimension", statement, shape=type.shape)


def require_legal_value(value: Value, name: str) -> None:
    require_legal_type(value.type, name)
    # These two are stored in wider integers, so a file can overfill them.
    if value.dtype in (DType.INT4, DType.INT48) and value.known is not None:
        elements = without_repeats(value.known)
        require_within(elements, *value.dtype.range, "value", f"{name}, being {value.dtype},")
