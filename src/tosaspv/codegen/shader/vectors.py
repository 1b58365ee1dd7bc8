"""Values of several elements: short vectors, and matrices that a subgroup holds together."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, Self

from tosaspv.codegen.shader.emitter import Emitter
from tosaspv.codegen.shader.scalars import Half, Int, Quantity, S
from tosaspv.ir import DType
from tosaspv.program.device_profile import MatrixShape
from tosaspv.spirv import (
    Capability,
    CooperativeMatrixLayout,
    CooperativeMatrixOperands,
    CooperativeMatrixUse,
    Op,
    Scope,
)

_SIGNED = (
    CooperativeMatrixOperands.MatrixASignedComponentsKHR
    | CooperativeMatrixOperands.MatrixBSignedComponentsKHR
    | CooperativeMatrixOperands.MatrixCSignedComponentsKHR
    | CooperativeMatrixOperands.MatrixResultSignedComponentsKHR
)


class Vector(Quantity, Generic[S]):
    """Two to four scalars of one `kind`."""

    __slots__ = ("kind", "length")

    def __init__(self, code: Emitter, id: int, kind: type[S], length: int) -> None:
        super().__init__(code, id)
        self.kind = kind
        self.length = length

    @staticmethod
    def of(parts: Sequence[S]) -> "Vector[S]":
        code, kind = parts[0].code, type(parts[0])
        vector = code.module.type(Op.TypeVector, kind.type_in(code), len(parts))
        id = code.pure(Op.CompositeConstruct, vector, *(part.id for part in parts))
        return Vector(code, id, kind, len(parts))

    @staticmethod
    def halves_of(word: Int) -> "Vector[Half]":
        code = word.code
        pair = code.module.type(Op.TypeVector, Half.type_in(code), 2)
        return Vector(code, code.pure(Op.Bitcast, pair, word.id), Half, 2)

    @property
    def type_id(self) -> int:
        return self.code.module.type(Op.TypeVector, self.kind.type_in(self.code), self.length)

    def with_id(self, id: int) -> Self:
        return type(self)(self.code, id, self.kind, self.length)

    def __getitem__(self, number: int) -> S:
        element = self.kind.type_in(self.code)
        return self.kind(self.code, self.code.pure(Op.CompositeExtract, element, self.id, number))

    def parts(self) -> list[S]:
        return [self[number] for number in range(self.length)]

    def plus_product(self, a: Self, b: Self) -> Self:
        """`self + a * b` of floats, rounded once or twice as the device prefers."""
        product = self.code.pure(Op.FMul, self.type_id, a.id, b.id)
        return self.with_id(self.code.pure(Op.FAdd, self.type_id, self.id, product))


class MatrixPlace(NamedTuple):
    """Where a matrix lies in an array of words."""

    pointer: int
    stride: int
    """Words from one row to the next, or from one column to the next in a right factor."""
    memory_operands: tuple[int, ...] = ()


class Matrix(Quantity):
    """One of the three matrices of a cooperative product. Every lane of a subgroup takes part."""

    __slots__ = ("shape", "use")

    def __init__(self, code: Emitter, id: int, shape: MatrixShape, use: int) -> None:
        super().__init__(code, id)
        self.shape = shape
        self.use = use

    @staticmethod
    def zeros(code: Emitter, shape: MatrixShape) -> "Matrix":
        sums = Matrix(code, 0, shape, CooperativeMatrixUse.MatrixAccumulatorKHR)
        zero = code.module.scalar(_component(code, shape.sums), 0)
        return sums.with_id(code.module.constant(Op.ConstantComposite, sums.type_id, zero))

    @staticmethod
    def left(code: Emitter, shape: MatrixShape, place: MatrixPlace) -> "Matrix":
        matrix = Matrix(code, 0, shape, CooperativeMatrixUse.MatrixAKHR)
        return matrix._loaded(place, CooperativeMatrixLayout.RowMajorKHR)

    @staticmethod
    def right(code: Emitter, shape: MatrixShape, place: MatrixPlace) -> "Matrix":
        matrix = Matrix(code, 0, shape, CooperativeMatrixUse.MatrixBKHR)
        return matrix._loaded(place, CooperativeMatrixLayout.ColumnMajorKHR)

    @property
    def type_id(self) -> int:
        rows, columns, depth, factors, sums = self.shape
        dtype, height, width = {
            CooperativeMatrixUse.MatrixAKHR: (factors, rows, depth),
            CooperativeMatrixUse.MatrixBKHR: (factors, depth, columns),
            CooperativeMatrixUse.MatrixAccumulatorKHR: (sums, rows, columns),
        }[self.use]
        module = self.code.module
        module.require(Capability.CooperativeMatrixKHR)
        numbers = map(module.uint, (Scope.Subgroup, height, width, self.use))
        return module.type(Op.TypeCooperativeMatrixKHR, _component(self.code, dtype), *numbers)

    def with_id(self, id: int) -> Self:
        return type(self)(self.code, id, self.shape, self.use)

    def plus_product(self, left: "Matrix", right: "Matrix") -> Self:
        signs = () if self.shape.sums.is_float else (_SIGNED,)
        operands = (left.id, right.id, self.id, *signs)
        return self.with_id(
            self.code.compute(Op.CooperativeMatrixMulAddKHR, self.type_id, *operands)
        )

    def store(self, place: MatrixPlace) -> None:
        operands = self._layout(place, CooperativeMatrixLayout.RowMajorKHR)
        self.code.module.do(Op.CooperativeMatrixStoreKHR, place.pointer, self.id, *operands)

    def _loaded(self, place: MatrixPlace, layout: int) -> Self:
        operands = (place.pointer, *self._layout(place, layout))
        return self.with_id(self.code.compute(Op.CooperativeMatrixLoadKHR, self.type_id, *operands))

    def _layout(self, place: MatrixPlace, layout: int) -> tuple[int, ...]:
        uint = self.code.module.uint
        return uint(layout), uint(place.stride), *place.memory_operands


def _component(code: Emitter, dtype: DType) -> int:
    module = code.module
    return module.float_type(dtype.bits) if dtype.is_float else module.int_type(dtype.bits)
