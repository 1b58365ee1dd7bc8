"""The integer and logical operations of `OpSpecConstantOp`."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from tosaspv.serializer.declarations import Scalar
from tosaspv.spirv import Op

_Operations: TypeAlias = Mapping[tuple[int, int], Callable[..., int]]
"""By opcode and number of operands."""


def _truncated_quotient(a: int, b: int) -> int:
    return -(-a // b) if (a < 0) != (b < 0) else a // b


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
