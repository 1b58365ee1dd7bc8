"""64-bit integers as pairs of words, since many GPUs have none of their own."""

from typing import Self

from tosaspv.codegen.shader.emitter import Emitter
from tosaspv.codegen.shader.scalars import Bool, Int, Scalar, select
from tosaspv.spirv import Op


class Long(Scalar):
    __slots__ = ()

    @staticmethod
    def type_in(code: Emitter) -> int:
        return code.module.type(Op.TypeVector, code.int_type, 2)

    @classmethod
    def constant(cls, code: Emitter, number: float) -> Self:
        return cls.join(Int.constant(code, number), Int.constant(code, int(number) >> 32))

    @classmethod
    def join(cls, low: Int, high: Int) -> Self:
        code = low.code
        return cls(code, code.pure(Op.CompositeConstruct, cls.type_in(code), low.id, high.id))

    @staticmethod
    def of(value: "Int | Long") -> "Long":
        return value if isinstance(value, Long) else Long.join(value, value >> 31)

    @staticmethod
    def product(a: Int, b: Int | int) -> "Long":
        return Long.join(*a.multiply_extended(b))

    @property
    def low(self) -> Int:
        return Int(self.code, self.code.pure(Op.CompositeExtract, self.code.int_type, self.id, 0))

    @property
    def high(self) -> Int:
        return Int(self.code, self.code.pure(Op.CompositeExtract, self.code.int_type, self.id, 1))

    def where(self, condition: Bool, otherwise: Self) -> Self:
        low, high = (
            self.low.where(condition, otherwise.low),
            self.high.where(condition, otherwise.high),
        )
        return self.join(low, high)

    def __add__(self, other: "Long") -> "Long":
        low = self.low + other.low
        return Long.join(low, self.high + other.high + low.unsigned_less(self.low).to_int())

    plus_term = __add__

    def __mul__(self, factor: Int) -> "Long":
        # The low word is multiplied as if signed, so its top bit is owed to the high word.
        low, high = self.low.multiply_extended(factor)
        return Long.join(low, high + (self.high - (self.low >> 31)) * factor)

    def plus_product(self, a: Int, b: Int) -> "Long":
        """For factors whose product fits in 32 bits."""
        return self + Long.of(a * b)

    def shift_right_rounding(self, shift: Int) -> Int:
        """The low word of `(self + 2**(shift - 1)) >> shift`, for a shift from 1 to 63."""
        return self._bits_from(shift) + (self._bits_from(shift - 1) & 1)

    def _bits_from(self, shift: Int) -> Int:
        within = shift & 31
        carried = (self.high << 1) << (31 - within)  # In two steps, since 32 is too far for one.
        joined = self.low.unsigned_shift_right(within) | carried
        return select(shift < 32, joined, self.high >> within)
