"""Elementwise operators of several tensors, which broadcast dimensions of size 1."""

import numpy as np

from tosaspv.ir import Array, DType, Ints, NanMode, Node, TensorType, Value
from tosaspv.ops.conditions import (
    expect,
    expect_single,
    require,
    require_all,
    require_within,
    stop_unless,
)
from tosaspv.ops.declaration import operator
from tosaspv.ops.numerics import checked, comparable, greater_of, is_whole, lesser_of, widened
from tosaspv.ops.parameters import ZERO, ConstantOperand
from tosaspv.ops.traits import BROADCASTING, Trait
from tosaspv.ops.type_rows import BF16, EITHER, FLOATS, FP, INT, INTEGERS, Rows

_SAME = "input1 input2 output"
_COMMUTING = (*BROADCASTING, Trait.COMMUTES)
_CHOOSING = (*BROADCASTING, Trait.CHOOSES)
_SUMMED = Rows(_SAME, {EITHER: "i32", **FLOATS})
_ordering = operator(Rows(_SAME, {INT: "i32", **FLOATS}), traits=(*_COMMUTING, Trait.CHOOSES))
_bitwise = operator(Rows(_SAME, INTEGERS), traits=(*_COMMUTING, Trait.SIGNLESS))
_logical = operator(Rows(_SAME, {EITHER: "bool"}), traits=_COMMUTING)
_logical_shift = operator(
    Rows(_SAME, {EITHER: "i8, i16, i32"}), traits=(*BROADCASTING, Trait.SHIFTS, Trait.SIGNLESS)
)
_COMPARED = Rows(
    "input1 input2 | output", {INT: "i32 bool", FP: "f16 bool, f32 bool", BF16: "bf16 bool"}
)
_comparison = operator(_COMPARED, traits=_CHOOSING)


def broadcast_shape(*operands: Value) -> Ints:
    shapes = tuple(operand.shape for operand in operands)
    if len(set(shapes)) == 1:
        return shapes[0]
    same_rank = len({len(shape) for shape in shapes}) == 1
    require(same_rank, "rank", "the operands must have one rank", shapes=shapes)
    fits = all(len({*sizes} - {1}) <= 1 for sizes in zip(*shapes, strict=True))
    require(fits, "broadcast", "sizes must be equal, or 1, in each dimension", shapes=shapes)
    return tuple(max(sizes) for sizes in zip(*shapes, strict=True))


def _broadcast(input1: Value, input2: Value) -> TensorType:
    return TensorType(input1.dtype, broadcast_shape(input1, input2))


@operator(_SUMMED, traits=_COMMUTING)
def add(input1: Value, input2: Value) -> TensorType:
    """The sum."""
    return _broadcast(input1, input2)


@operator(_SUMMED, traits=BROADCASTING)
def sub(input1: Value, input2: Value) -> TensorType:
    """The difference."""
    return _broadcast(input1, input2)


add.reference(
    lambda input1, input2, output: checked(widened(input1) + widened(input2), output.dtype)
)
sub.reference(
    lambda input1, input2, output: checked(widened(input1) - widened(input2), output.dtype)
)


@operator(
    Rows(
        "input1 input2 | output",
        {INT: "i8 i32, i16 i32", EITHER: "i32 i32", FP: "f16 f16, f32 f32", BF16: "bf16 bf16"},
    ),
    traits=_COMMUTING,
    other_types=lambda: {"shift": DType.INT8},
)
def mul(input1: Value, input2: Value, shift: ConstantOperand = ZERO) -> TensorType:
    """The product, as i32 for integers. For i32, `shift` rounds that many low bits away."""
    shape = broadcast_shape(input1, input2)
    stop_unless(
        expect(shift.dtype is DType.INT8, "type", "shift must be i8", shift=shift.type),
        expect_single("shift", shift),
    )
    return TensorType(DType.INT32 if input1.dtype.is_integer else input1.dtype, shape)


@mul.requires
def _product_shift(shift: Array, node: Node) -> None:
    dtype = node.inputs[0].dtype
    most = 63 if dtype is DType.INT32 else 0
    require_within(shift, 0, most, "shift", f"the shift of a product of {dtype}")


@mul.reference
def _mul(input1: Array, input2: Array, shift: Array) -> Array:
    product: Array = widened(input1) * widened(input2)
    if shift[0] == 0:
        return product
    # Halving last keeps the rounding term from overflowing 64 bits.
    doubled = product >> (int(shift[0]) - 1)
    return checked((doubled + 1) >> 1, DType.INT32)


@operator(Rows(_SAME, {EITHER: "i32"}), traits=BROADCASTING)
def intdiv(input1: Value, input2: Value) -> TensorType:
    """The quotient, rounded toward zero."""
    return _broadcast(input1, input2)


@intdiv.requires
def _divisors(input2: Array) -> None:
    require_all(input2 != 0, "division-by-zero", "a divisor must not be 0", input2=input2)


@intdiv.reference
def _intdiv(input1: Array, input2: Array) -> Array:
    dividend = widened(input1)
    return checked((dividend - np.fmod(dividend, input2)) // input2, DType.INT32)


@operator(Rows(_SAME, FLOATS), traits=BROADCASTING)
def pow(input1: Value, input2: Value) -> TensorType:
    """`input1` to the power `input2`.

    The base must be finite and not negative, unless the exponent is a constant of whole numbers.
    """
    return _broadcast(input1, input2)


@pow.strictly_requires
def _base(input1: Array) -> None:
    base = widened(input1)
    statement = "the base must be finite, and not negative"
    require_all(np.isfinite(base) & (base >= 0), "domain", statement, input1=base)


@pow.requires
def _base_of_fractional_power(input1: Array, node: Node) -> None:
    # TOSA makes no such exception, but exporters write `x ** 2` as POW whatever the sign of x.
    exponent = node.inputs[1].known
    if exponent is None or not is_whole(exponent):
        _base(input1)


@pow.requires
def _exponent(input2: Array) -> None:
    exponent = widened(input2)
    require_all(np.isfinite(exponent), "domain", "the exponent must be finite", input2=exponent)


@pow.reference
def _pow(input1: Array, input2: Array) -> Array:
    base, exponent = input1.astype(np.float64), input2.astype(np.float64)
    statement = "the exponent of 0 must be positive"
    require_all((base != 0) | (exponent > 0), "domain", statement, input1=base, input2=exponent)
    return np.asarray(base**exponent)


@_ordering
def maximum(input1: Value, input2: Value, nan_mode: NanMode = NanMode.PROPAGATE) -> TensorType:
    """The greater of the two."""
    return _broadcast(input1, input2)


@_ordering
def minimum(input1: Value, input2: Value, nan_mode: NanMode = NanMode.PROPAGATE) -> TensorType:
    """The lesser of the two."""
    return _broadcast(input1, input2)


@maximum.reference
def _maximum(input1: Array, input2: Array, nan_mode: NanMode) -> Array:
    return np.asarray(greater_of(nan_mode)(comparable(input1), comparable(input2)))


@minimum.reference
def _minimum(input1: Array, input2: Array, nan_mode: NanMode) -> Array:
    return np.asarray(lesser_of(nan_mode)(comparable(input1), comparable(input2)))


@operator(Rows(_SAME, INTEGERS), traits=(*BROADCASTING, Trait.SHIFTS))
def arithmetic_right_shift(input1: Value, input2: Value, round: bool = False) -> TensorType:
    """Shift right, keeping the sign. With `round`, a half rounds up."""
    return _broadcast(input1, input2)


@_logical_shift
def logical_left_shift(input1: Value, input2: Value) -> TensorType:
    """Shift left."""
    return _broadcast(input1, input2)


@_logical_shift
def logical_right_shift(input1: Value, input2: Value) -> TensorType:
    """Shift right, filling with zeros."""
    return _broadcast(input1, input2)


@arithmetic_right_shift.requires
@logical_left_shift.requires
@logical_right_shift.requires
def _amounts(input2: Array) -> None:
    require_within(input2, 0, 8 * input2.itemsize - 1, "shift", "a shift")


@arithmetic_right_shift.reference
def _arithmetic_right_shift(input1: Array, input2: Array, round: bool) -> Array:
    if not round:
        return np.asarray(input1 >> input2)
    amounts = widened(input2)
    return np.asarray((widened(input1) + 2**amounts // 2) >> amounts)


@logical_right_shift.reference
def _logical_right_shift(input1: Array, input2: Array) -> Array:
    unsigned = f"u{input1.itemsize}"
    return np.asarray(input1.view(unsigned) >> input2.view(unsigned))


logical_left_shift.reference(lambda input1, input2: input1 << input2)


@_bitwise
def bitwise_and(input1: Value, input2: Value) -> TensorType:
    """The bits set in both."""
    return _broadcast(input1, input2)


@_bitwise
def bitwise_or(input1: Value, input2: Value) -> TensorType:
    """The bits set in either."""
    return _broadcast(input1, input2)


@_bitwise
def bitwise_xor(input1: Value, input2: Value) -> TensorType:
    """The bits set in exactly one."""
    return _broadcast(input1, input2)


@_logical
def logical_and(input1: Value, input2: Value) -> TensorType:
    """True where both are."""
    return _broadcast(input1, input2)


@_logical
def logical_or(input1: Value, input2: Value) -> TensorType:
    """True where either is."""
    return _broadcast(input1, input2)


@_logical
def logical_xor(input1: Value, input2: Value) -> TensorType:
    """True where exactly one is."""
    return _broadcast(input1, input2)


bitwise_and.reference(lambda input1, input2: input1 & input2)
bitwise_or.reference(lambda input1, input2: input1 | input2)
bitwise_xor.reference(lambda input1, input2: input1 ^ input2)
logical_and.reference(lambda input1, input2: np.logical_and(input1, input2))
logical_or.reference(lambda input1, input2: np.logical_or(input1, input2))
logical_xor.reference(lambda input1, input2: np.logical_xor(input1, input2))


@operator(_COMPARED, traits=(*_CHOOSING, Trait.COMMUTES, Trait.SIGNLESS))
def equal(input1: Value, input2: Value) -> TensorType:
    """True where the two are equal. NaN equals nothing."""
    return TensorType(DType.BOOL, broadcast_shape(input1, input2))


@_comparison
def greater(input1: Value, input2: Value) -> TensorType:
    """True where `input1` is greater."""
    return TensorType(DType.BOOL, broadcast_shape(input1, input2))


@_comparison
def greater_equal(input1: Value, input2: Value) -> TensorType:
    """True where `input1` is greater or equal."""
    return TensorType(DType.BOOL, broadcast_shape(input1, input2))


equal.reference(lambda input1, input2: widened(input1) == widened(input2))
greater.reference(lambda input1, input2: widened(input1) > widened(input2))
greater_equal.reference(lambda input1, input2: widened(input1) >= widened(input2))


@operator(
    Rows("input2 input3 output", {EITHER: "bool", **INTEGERS, **FLOATS}),
    traits=(*_CHOOSING, Trait.SIGNLESS),
    other_types=lambda: {"input1": DType.BOOL},
)
def select(input1: Value, input2: Value, input3: Value) -> TensorType:
    """`input2` where `input1` is true, and `input3` elsewhere."""
    expect(input1.dtype is DType.BOOL, "type", "the condition must be bool", input1=input1.type)
    return TensorType(input2.dtype, broadcast_shape(input1, input2, input3))


select.reference(lambda input1, input2, input3: np.where(input1, input2, input3))
