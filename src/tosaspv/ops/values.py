"""Builders for what a graph starts from: inputs, constants and shapes."""

from collections.abc import Sequence
from operator import index

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tosaspv.ir import Array, Constant, DType, Fault, GraphError, Input, TensorType, Value
from tosaspv.ir.limits import MAX_RANK
from tosaspv.ops.rows import BF16, EITHER, FP, FP8, INT4, INT16, Rows
from tosaspv.ops.rules import Violation, require, require_within, without_repeats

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
        type = TensorType(DType.of(dtype), integers(shape, "shape"))
        require_legal_type(type, f"input {name!r}")
    except Violation as broken:
        raise GraphError(Fault(broken.rule, broken.message, "input")) from None
    return Input(type, name)


def const(values: ArrayLike, dtype: DType | DTypeLike | None = None, name: str = "") -> Value:
    """A constant tensor.

    Without `dtype`, an array keeps its type, but Python numbers, `int64` and `float64` become i32
    and f32. A writable array is copied, so that changing it later does not change the graph.
    """
    try:
        return constant_of(values, None if dtype is None else DType.of(dtype), name)
    except Violation as broken:
        raise GraphError(Fault(broken.rule, broken.message, "CONST")) from None


def const_shape(values: Sequence[int]) -> Value:
    """A shape operand. Builders also take a plain list in its place."""
    return const(np.array(values, np.int64), DType.SHAPE)


def constant_of(values: ArrayLike, dtype: DType | None, name: str = "") -> Constant:
    data = numbers(values)
    dtype = dtype or own_type(data) or (DType.FP32 if data.dtype.kind == "f" else DType.INT32)
    distinct = without_repeats(data)
    if not dtype.is_float and data.size and (data.dtype != dtype.numpy or dtype.bits in (4, 48)):
        whole = data.dtype.kind in "biu" or np.array_equal(distinct, np.rint(distinct))
        require(whole, "value", f"a constant of {dtype} must hold whole numbers", type=data.dtype)
        low, high = (0, 1) if dtype is DType.BOOL else dtype.range
        require_within(distinct, low, high, "value", f"a constant of {dtype}")
    with np.errstate(over="ignore"):
        converted = distinct.astype(dtype.numpy, copy=data.flags.writeable)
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
    elif type.rank > MAX_RANK:
        require(False, "rank", f"the rank of {name} must be at most {MAX_RANK}", rank=type.rank)
    elif min(type.shape, default=1) < 1:
        statement = f"every dimension of {name} must be known, and at least 1"
        require(False, "dimension", statement, shape=type.shape)
