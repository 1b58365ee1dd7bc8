"""The i64 indices that exporters leave, as i32. TOSA 1.0 has no 64-bit integers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tosaspv import ops
from tosaspv.decompose.math import int64
from tosaspv.ir import Constant, DType, Location, TensorType, Value
from tosaspv.ir.input_shapes import Declared
from tosaspv.ops.conditions import without_repeats

_MASKING = ("SELECT", "EQUAL", "GREATER", "GREATER_EQUAL")
_SHIFTS = {
    "LOGICAL_LEFT_SHIFT": int64.shift_left,
    "LOGICAL_RIGHT_SHIFT": int64.logical_shift_right,
}


def narrow(dtype: DType) -> DType:
    return DType.INT32 if dtype is DType.INT64 else dtype


def located(location: Location, results: Sequence[Declared]) -> Location:
    """That of an operator with these results."""
    gives_int64 = any(type.dtype is DType.INT64 for type in results)
    requirement = location.requirement or (int64.FITS_INT32 if gives_int64 else None)
    return location._replace(requirement=requirement)


def as_int32(constant: Value) -> Constant:
    assert constant.known is not None
    data = without_repeats(constant.known)
    low, high = DType.INT32.range
    for extreme in (data.min(initial=0), data.max(initial=0)):
        if not low <= extreme <= high:
            raise int64.unfit_constant(int(extreme))
    held = np.broadcast_to(data.astype(np.int32), constant.shape)
    return Constant(TensorType(DType.INT32, constant.shape), held, constant.name)


def within_reach(name: str, operand: Value) -> Value:
    """An operand of operator `name`, with any bound that no i32 passes moved to the last i32.

    torch-mlir writes a clamp with one open end as a MAXIMUM and a MINIMUM with an extreme i64.
    One that fills a mask stays a fill.
    """
    if operand.dtype is not DType.INT64 or operand.known is None:
        return operand
    if name in _MASKING:
        return int64.constant(operand.known, operand.name)
    if name not in ("MAXIMUM", "MINIMUM"):
        return operand
    data, (least, most) = without_repeats(operand.known), DType.INT32.range
    bounds = np.maximum(data, least) if name == "MAXIMUM" else np.minimum(data, most)
    return Constant(operand.type, np.broadcast_to(bounds, operand.shape), operand.name)


class Narrowing:
    def __init__(self) -> None:
        self.values: set[Value] = set()
        """The i32 values that the file calls i64."""
        self._constants: dict[Value, Value] = {}

    def record(self, types: Iterable[Declared], values: Sequence[Value]) -> None:
        pairs = zip(types, values, strict=True)
        self.values.update(value for type, value in pairs if type.dtype is DType.INT64)

    def operand(self, value: Value) -> Value:
        """An i64 constant as i32. Any other value is returned as it is."""
        if value.dtype is not DType.INT64 or value.known is None:
            return value
        if value not in self._constants:
            self._constants[value] = as_int32(value)
            self.values.add(self._constants[value])
        return self._constants[value]

    def substitute(
        self,
        name: str,
        operands: Sequence[Value],
        attributes: Mapping[str, Any],
        results: Sequence[Declared],
    ) -> Value | None:
        """The result of an operator on i64, where the same one on i32 would not give it.

        None leaves the operator as it is, and so any that is malformed to the checker.
        """
        if len(results) != 1 or not operands:
            return None
        (result,), first = results, operands[0]
        is_int64, is_held = result.dtype is DType.INT64, first.dtype is DType.INT32
        stays_int32 = is_held and narrow(result.dtype) is DType.INT32
        value = None
        match name, operands:
            case "CAST", [_] if stays_int32 and (is_int64 or first in self.values):
                value = first if is_int64 else int64.to_int32(first)
            case "CAST", [_] if is_int64 and first.dtype.is_float:
                value = int64.from_float(first)
            case "CLAMP", [_] if is_int64 and is_held:
                low, high = (_bound(attributes[end], first.rank) for end in ("min_val", "max_val"))
                value = ops.minimum(ops.maximum(first, low), high)
            case "CLZ", [_] if is_int64 and is_held:
                value = int64.leading_zeros(first)
            case "ARITHMETIC_RIGHT_SHIFT", [_, second] if is_int64 and is_held:
                rounds = attributes["round"]
                value = (
                    int64.arithmetic_shift_right(first, second, rounds)
                    if _agree(first, second)
                    else None
                )
            case _, [_, second] if name in _SHIFTS and is_int64 and is_held:
                value = _SHIFTS[name](first, second) if _agree(first, second) else None
        return value if value and result.admits(value.shape) else None


def _agree(first: Value, second: Value) -> bool:
    return (first.dtype, first.rank) == (second.dtype, second.rank)


def _bound(number: int, rank: int) -> Value:
    least, most = DType.INT32.range
    return ops.const(np.full((1,) * rank, min(max(number, least), most), np.int32))
