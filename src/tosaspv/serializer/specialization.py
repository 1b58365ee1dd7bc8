"""The values of specialization constants, and the operations of `OpSpecConstantOp`."""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from tosaspv.ir import DType, InputError
from tosaspv.serializer.declarations import Scalar, ScalarType
from tosaspv.spirv import Op
from tosaspv.support.integers import ceil_div

Specialization: TypeAlias = Mapping[int, float]
"""Values by SpecId."""
_Operations: TypeAlias = Mapping[tuple[int, int], Callable[..., int]]
"""By opcode and number of operands."""


def _truncated_quotient(a: int, b: int) -> int:
    return ceil_div(a, b) if (a < 0) != (b < 0) else a // b


_ON_BITS: _Operations = {
    (Op.UConvert, 1): operator.pos,
    (Op.SNegate, 1): operator.neg,
    (Op.Not, 1): operator.invert,
    (Op.IAdd, 2): operator.add,
    (Op.ISub, 2): operator.sub,
    (Op.IMul, 2): operator.mul,
    (Op.UDiv, 2): operator.floordiv,
    (Op.UMod, 2): operator.mod,
    (Op.BitwiseAnd, 2): operator.and_,
    (Op.BitwiseOr, 2): operator.or_,
    (Op.BitwiseXor, 2): operator.xor,
    (Op.ShiftLeftLogical, 2): lambda a, b: a << min(b, 64),
    (Op.ShiftRightLogical, 2): operator.rshift,
    (Op.IEqual, 2): operator.eq,
    (Op.INotEqual, 2): operator.ne,
    (Op.ULessThan, 2): operator.lt,
    (Op.ULessThanEqual, 2): operator.le,
    (Op.UGreaterThan, 2): operator.gt,
    (Op.UGreaterThanEqual, 2): operator.ge,
    (Op.LogicalNot, 1): operator.not_,
    (Op.LogicalAnd, 2): operator.and_,
    (Op.LogicalOr, 2): operator.or_,
    (Op.LogicalEqual, 2): operator.eq,
    (Op.LogicalNotEqual, 2): operator.ne,
    (Op.Select, 3): lambda condition, a, b: a if condition else b,
}
_ON_SIGNED: _Operations = {
    (Op.SConvert, 1): operator.pos,
    (Op.SDiv, 2): _truncated_quotient,
    (Op.SRem, 2): lambda a, b: a - b * _truncated_quotient(a, b),
    (Op.SMod, 2): operator.mod,
    (Op.ShiftRightArithmetic, 2): operator.rshift,
    (Op.SLessThan, 2): operator.lt,
    (Op.SLessThanEqual, 2): operator.le,
    (Op.SGreaterThan, 2): operator.gt,
    (Op.SGreaterThanEqual, 2): operator.ge,
}


def require_declared(given: Specialization | None, declared: Collection[int], file: str) -> None:
    for number in given or ():
        if number not in declared:
            known = ", ".join(map(str, sorted(declared))) or "none"
            problem = f"there is no specialization constant {number!r}; the model has {known}"
            raise InputError(f"{file}: {problem}")


def pattern_of(value: object, type: ScalarType) -> int | None:
    """The bits of a caller's number, or None if it is not of this type. A float is rounded."""
    if type.dtype is DType.BOOL:
        return (
            int(value)
            if isinstance(value, int | np.integer | np.bool_) and value in (0, 1)
            else None
        )
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        return None
    if type.is_integer:
        fits = (
            isinstance(value, int | np.integer) and -(2 ** (type.bits - 1)) <= value < 2**type.bits
        )
        return int(value) if fits else None
    if type.dtype is None or (isinstance(value, int) and abs(value) > 2**128):
        return None
    with np.errstate(over="ignore"):
        return int(np.array(float(value)).astype(type.dtype.numpy).view(f"u{type.bits // 8}"))


def evaluate(opcode: int, operands: Sequence[Scalar]) -> int | None:
    """The result, not yet wrapped to its width. None if it is unknown here, or undefined."""
    key = (opcode, len(operands))
    try:
        if key in _ON_SIGNED:
            return _ON_SIGNED[key](*map(_signed, operands))
        return _ON_BITS[key](*(operand.pattern for operand in operands))
    except (KeyError, ValueError, ZeroDivisionError):
        return None


def _signed(scalar: Scalar) -> int:
    sign = 1 << (scalar.type.bits - 1)
    return (scalar.pattern ^ sign) - sign
