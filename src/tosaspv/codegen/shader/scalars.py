"""Single values in a shader. Python's operators on them emit instructions."""

from typing import Self, TypeVar

from tosaspv.codegen.shader.emitter import Emitter
from tosaspv.spirv import Capability, Glsl, Op, PackedVectorFormat

_SIGN = -(2**31)


class Quantity:
    """Any value of a shader."""

    __slots__ = ("code", "id")

    def __init__(self, code: Emitter, id: int) -> None:
        self.code = code
        self.id = id

    @property
    def type_id(self) -> int:
        raise NotImplementedError

    def with_id(self, id: int) -> Self:
        """Another value of this type."""
        return type(self)(self.code, id)


class Scalar(Quantity):
    __slots__ = ()

    @staticmethod
    def type_in(code: Emitter) -> int:
        raise NotImplementedError

    @property
    def type_id(self) -> int:
        return self.type_in(self.code)

    @classmethod
    def constant(cls, code: Emitter, number: float) -> Self:
        return cls(code, code.module.scalar(cls.type_in(code), number))

    def like(self, other: "Self | float") -> Self:
        """`other` as a value of this kind."""
        return other if isinstance(other, Scalar) else self.constant(self.code, other)

    def __bool__(self) -> bool:
        raise TypeError("a shader's value is not known while generating it; use select or when")

    def where(self, condition: "Bool", otherwise: Self) -> Self:
        chosen = self.code.pure(Op.Select, self.type_id, condition.id, self.id, otherwise.id)
        self.code.pass_through(chosen, self.id, otherwise.id)
        return self.with_id(chosen)

    def _apply(self, opcode: int, *others: "Self | float") -> Self:
        ids = [self.like(other).id for other in others]
        return type(self)(self.code, self.code.pure(opcode, self.type_id, self.id, *ids))

    def _call(self, instruction: int, *others: "Self | float") -> Self:
        ids = [self.like(other).id for other in others]
        return type(self)(self.code, self.code.glsl(instruction, self.type_id, self.id, *ids))

    def _compare(self, opcode: int, other: "Self | float") -> "Bool":
        code = self.code
        return Bool(code, code.pure(opcode, code.bool_type, self.id, self.like(other).id))

    def _convert(self, opcode: int, kind: "type[S]") -> "S":
        return kind(self.code, self.code.pure(opcode, kind.type_in(self.code), self.id))


S = TypeVar("S", bound=Scalar)
Q = TypeVar("Q", bound=Quantity)


class Bool(Scalar):
    __slots__ = ()

    @staticmethod
    def type_in(code: Emitter) -> int:
        return code.bool_type

    def __and__(self, other: "Bool | bool") -> "Bool":
        return self if other is True else self._apply(Op.LogicalAnd, other)

    __rand__ = __and__

    def __or__(self, other: "Bool | bool") -> "Bool":
        return self if other is False else self._apply(Op.LogicalOr, other)

    def __xor__(self, other: "Bool") -> "Bool":
        return self._apply(Op.LogicalNotEqual, other)

    def __invert__(self) -> "Bool":
        return self._apply(Op.LogicalNot)

    def to_int(self) -> "Int":
        return select(self, Int.constant(self.code, 1), 0)


class Int(Scalar):
    """Arithmetic wraps. Order, division and `>>` are signed."""

    __slots__ = ()

    @staticmethod
    def type_in(code: Emitter) -> int:
        return code.int_type

    def __add__(self, other: "Int | int") -> "Int":
        return self if other == 0 else self._apply(Op.IAdd, other)

    def __sub__(self, other: "Int | int") -> "Int":
        return self if other == 0 else self._apply(Op.ISub, other)

    def __rsub__(self, other: int) -> "Int":
        return self.like(other) - self

    def __mul__(self, other: "Int | int") -> "Int":
        return self if other == 1 else self._apply(Op.IMul, other)

    def __neg__(self) -> "Int":
        return self._apply(Op.SNegate)

    def __abs__(self) -> "Int":
        return self._call(Glsl.SAbs)

    def __and__(self, other: "Int | int") -> "Int":
        return self._apply(Op.BitwiseAnd, other)

    def __or__(self, other: "Int | int") -> "Int":
        return self._apply(Op.BitwiseOr, other)

    def __xor__(self, other: "Int | int") -> "Int":
        return self._apply(Op.BitwiseXor, other)

    def __invert__(self) -> "Int":
        return self._apply(Op.Not)

    def __lshift__(self, other: "Int | int") -> "Int":
        return self if other == 0 else self._apply(Op.ShiftLeftLogical, other)

    def __rshift__(self, other: "Int | int") -> "Int":
        return self if other == 0 else self._apply(Op.ShiftRightArithmetic, other)

    def __lt__(self, other: "Int | int") -> Bool:
        return self._compare(Op.SLessThan, other)

    def __gt__(self, other: "Int | int") -> Bool:
        return self._compare(Op.SGreaterThan, other)

    def __ge__(self, other: "Int | int") -> Bool:
        return self._compare(Op.SGreaterThanEqual, other)

    def equals(self, other: "Int | int") -> Bool:
        return self._compare(Op.IEqual, other)

    def unsigned_less(self, other: "Int | int") -> Bool:
        return self._compare(Op.ULessThan, other)

    def unsigned_shift_right(self, other: "Int | int") -> "Int":
        return self if other == 0 else self._apply(Op.ShiftRightLogical, other)

    def unsigned_divide(self, other: "Int | int") -> "Int":
        return self._apply(Op.UDiv, other)

    def divide(self, other: "Int") -> "Int":
        """The quotient, rounded toward zero."""
        return self._apply(Op.SDiv, other)

    def min(self, other: "Int | int") -> "Int":
        return self._call(Glsl.SMin, other)

    def max(self, other: "Int | int") -> "Int":
        return self._call(Glsl.SMax, other)

    def clamp(self, low: int, high: int) -> "Int":
        return self.max(low).min(high)

    def highest_bit(self) -> "Int":
        """The position of the highest bit that is set, or -1."""
        return self._call(Glsl.FindUMsb)

    def signed_field(self, first: "Int | int", bits: int) -> "Int":
        return (self << (32 - bits - first)) >> (32 - bits)

    def unsigned_field(self, first: "Int | int", bits: int) -> "Int":
        return self.unsigned_shift_right(first) & ((1 << bits) - 1)

    def multiply_extended(self, other: "Int | int") -> "tuple[Int, Int]":
        """The low and high words of the signed product."""
        code = self.code
        pair = code.module.type(Op.TypeStruct, self.type_id, self.type_id)
        product = code.pure(Op.SMulExtended, pair, self.id, self.like(other).id)
        low, high = (code.pure(Op.CompositeExtract, self.type_id, product, half) for half in (0, 1))
        return Int(code, low), Int(code, high)

    def dot_bytes(self, other: "Int") -> "Int":
        """The dot product of two words, each taken as four signed bytes."""
        code = self.code
        code.module.require(Capability.DotProduct, Capability.DotProductInput4x8BitPacked)
        packed = PackedVectorFormat.PackedVectorFormat4x8Bit
        return Int(code, code.pure(Op.SDot, self.type_id, self.id, other.id, packed))

    def plus_term(self, term: "Int") -> "Int":
        return self + term

    def plus_product(self, a: "Int", b: "Int") -> "Int":
        return self + a * b

    def to_float(self) -> "Float":
        return self._convert(Op.ConvertSToF, Float)

    def as_float(self) -> "Float":
        return self._convert(Op.Bitcast, Float)


class Float(Scalar):
    """Each operation rounds once, as written. A comparison with NaN is false."""

    __slots__ = ()

    @staticmethod
    def type_in(code: Emitter) -> int:
        return code.float_type

    def _round_once(self, opcode: int, other: "Float | float") -> "Float":
        return Float(
            self.code, self.code.rounded(opcode, self.type_id, self.id, self.like(other).id)
        )

    def __add__(self, other: "Float | float") -> "Float":
        return self._round_once(Op.FAdd, other)

    def __sub__(self, other: "Float | float") -> "Float":
        return self._round_once(Op.FSub, other)

    def __mul__(self, other: "Float | float") -> "Float":
        return self._round_once(Op.FMul, other)

    def __truediv__(self, other: "Float | float") -> "Float":
        """Vulkan allows this an error of 2.5 ulp, and any result for a divisor above 2**126."""
        return self._round_once(Op.FDiv, other)

    def __rsub__(self, other: float) -> "Float":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Float":
        return self.like(other) / self

    def __neg__(self) -> "Float":
        result = (self.as_int() ^ _SIGN).as_float()
        self.code.negated(result.id, self.id)
        return result

    def __abs__(self) -> "Float":
        return (self.as_int() & ~_SIGN).as_float()

    def __lt__(self, other: "Float | float") -> Bool:
        return self._compare(Op.FOrdLessThan, other)

    def __gt__(self, other: "Float | float") -> Bool:
        return self._compare(Op.FOrdGreaterThan, other)

    def __ge__(self, other: "Float | float") -> Bool:
        return self._compare(Op.FOrdGreaterThanEqual, other)

    def equals(self, other: "Float | float") -> Bool:
        return self._compare(Op.FOrdEqual, other)

    def is_nan(self) -> Bool:
        """Decided from the bits, since a driver may assume that no float is NaN."""
        return (self.as_int() & ~_SIGN) > 0x7F800000

    def with_sign_of(self, other: "Float") -> "Float":
        return ((self.as_int() & ~_SIGN) | (other.as_int() & _SIGN)).as_float()

    def opaque(self) -> "Float":
        """The same number, of whose origin a driver may assume nothing."""
        total = self + 0.0
        self.code.protect(total.id)
        return total

    def plus_term(self, term: "Float") -> "Float":
        """A step of a sum whose terms may be added in any order."""
        return self._apply(Op.FAdd, term)

    def plus_product(self, a: "Float", b: "Float | float") -> "Float":
        """`self + a * b`, rounded once or twice as the device prefers."""
        if self.code.device.architecture.is_cpu:  # lavapipe fuses them only when told to.
            return a._call(Glsl.Fma, b, self)
        return self._apply(Op.FAdd, a._apply(Op.FMul, b))

    def times(self, factor: "Float | float") -> "Float":
        """A product that may be fused into a sum."""
        return self._apply(Op.FMul, factor)

    def any_max(self, other: "Float") -> "Float":
        """The greater, or either one if one is NaN."""
        return self._call(Glsl.FMax, other)

    def native_exp(self) -> "Float":
        """Within TOSA's bound where the result is a normal number, and undefined elsewhere."""
        return self._call(Glsl.Exp)

    def floor(self) -> "Float":
        return self._call(Glsl.Floor)

    def ceil(self) -> "Float":
        return self._call(Glsl.Ceil)

    def round_to_even(self) -> "Float":
        return self._call(Glsl.RoundEven)

    def inverse_sqrt(self) -> "Float":
        return self._call(Glsl.InverseSqrt)

    def to_int(self) -> Int:
        return self._convert(Op.ConvertFToS, Int)

    def to_half(self) -> "Half":
        return self._convert(Op.FConvert, Half)

    def as_int(self) -> Int:
        return self._convert(Op.Bitcast, Int)


class Half(Scalar):
    """An f16, on a device with `float16`."""

    __slots__ = ()

    @staticmethod
    def type_in(code: Emitter) -> int:
        return code.module.float_type(16)

    def to_float(self) -> Float:
        return self._convert(Op.FConvert, Float)


def select(condition: Bool | bool, if_true: S, if_false: S | float) -> S:
    otherwise = if_true.like(if_false)
    if isinstance(condition, bool):
        return if_true if condition else otherwise
    return if_true.where(condition, otherwise)
