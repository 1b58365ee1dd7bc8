"""What the translation of an operator sees of it, and how translations are declared."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from tosaspv import ops
from tosaspv.decompose.guards import required
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, casts, logic, reductions
from tosaspv.decompose.quantized import real_values
from tosaspv.decompose.quantized.bit_fields import held_in_bits
from tosaspv.importers.tflite import tensors
from tosaspv.importers.tflite.model import ABSENT, Blocks, Operator, Record, item
from tosaspv.importers.tflite.options import Options, read_options
from tosaspv.importers.tflite.state import Variables
from tosaspv.importers.tflite.tensors import TfliteTensor
from tosaspv.ir import UNKNOWN, Array, DType, Ints, UnsupportedError, Value
from tosaspv.ops.quantized_types import Encoding, Quantized
from tosaspv.support.flatbuffer_tables import Damage

Results: TypeAlias = Value | Sequence[Value | TfliteTensor]
Translate: TypeAlias = Callable[["Call"], Results]
F = TypeVar("F", bound=Translate)

_SIGNLESS = frozenset(
    [
        "ADD",
        "ADD_N",
        "BITWISE_XOR",
        "CAST",
        "MUL",
        "REDUCE_PROD",
        "RIGHT_SHIFT",
        "SUB",
        "SUM",
        "STABLEHLO_ADD",
        "STABLEHLO_AND",
        "STABLEHLO_MULTIPLY",
        "STABLEHLO_SHIFT_LEFT",
    ]
)
"""The operators that are right on the bits of a uint32, whatever its top bit."""


class Translation(NamedTuple):
    translate: Translate
    moves: bool
    """It only moves elements, so it serves for each part of complex ones."""


TRANSLATIONS: dict[str, Translation] = {}
"""By the name of a builtin operator. A docstring is that operator's note in the manual."""


def translates(*names: str, moves: bool = False) -> Callable[[F], F]:
    def declare(translate: F) -> F:
        TRANSLATIONS.update(dict.fromkeys(names, Translation(translate, moves)))
        return translate

    return declare


class Scope(Protocol):
    """The tensors of a subgraph that is being translated."""

    records: list[Record]
    variables: Variables

    def tensor(self, index: int) -> TfliteTensor: ...

    def recalled(self, index: int, batch: int) -> Value:
        """A variable tensor, which starts as zeros, as a matrix with `batch` rows."""

    def remember(self, index: int, value: Value) -> None: ...

    def count_steps(self, steps: int) -> None:
        """Of what is about to be unrolled. All of a model's steps share one limit."""

    def note(self, text: str) -> None: ...

    def run(self, subgraph: int, inputs: Sequence[TfliteTensor]) -> list[TfliteTensor]: ...


class Call:
    """One use of an operator. Operands go by their positions."""

    def __init__(self, operator: Operator, scope: Scope, is_imaginary: bool | None = None) -> None:
        """`is_imaginary` picks a part of complex operands, which are otherwise refused."""
        self.operator = operator
        self.name = operator.name
        self.scope = scope
        self.positions = range(len(operator.operands))
        self._is_imaginary = is_imaginary
        self._assumed: tuple[Value, str] | None = None
        """Whether a shape that depends on data is the stated one, and the statement of that."""

    @property
    def result(self) -> Record:
        return self.scope.records[item(self.operator.results, 0, "result")]

    @property
    def dtype(self) -> DType:
        """Of the result."""
        return tensors.dtype_of(self.result)

    def options(self, kind: type[Options]) -> Options:
        return read_options(kind, self.operator.options)

    def has(self, position: int) -> bool:
        return position in self.positions and self.operator.operands[position] != ABSENT

    def index(self, position: int) -> int:
        if not self.has(position):
            raise Damage(f"operand {position} is missing")
        return self.operator.operands[position]

    def record(self, position: int = 0) -> Record:
        return self.scope.records[self.index(position)]

    def tensor(self, position: int = 0) -> TfliteTensor:
        return self.scope.tensor(self.index(position))

    def value(self, position: int = 0, rank: int | None = None) -> Value:
        """The operand as the graph holds it."""
        tensor = self.tensor(position)
        if rank not in (None, tensor.value.rank):
            raise Damage(f"operand {position} is {tensor.value.type}, and must have rank {rank}")
        if tensor.imaginary is None:
            return tensor.narrowed
        if self._is_imaginary is None:
            raise UnsupportedError("it cannot take complex numbers")
        return tensor.imaginary if self._is_imaginary else tensor.value

    def number(self, position: int = 0) -> Value:
        """For plain arithmetic. An unsigned operand becomes i32, or for uint32 its own bits."""
        value = self.value(position)
        if not self.record(position).type.is_unsigned:
            return value
        bits = casts.flip_top_bit(value)
        if value.dtype is not DType.INT32:
            return casts.from_unsigned(bits)
        if self.name in _SIGNLESS:
            return bits
        statement = "a uint32 operand must be less than 2^31, as TOSA's integers are signed"
        return required(bits, ops.greater_equal(bits, 0), "overflow", statement, self.name)

    def from_number(self, value: Value) -> Value:
        """The result of plain arithmetic, as the graph holds it."""
        if not self.result.type.is_unsigned:
            return value
        return casts.flip_top_bit(casts.cast(value, self.dtype))

    def real(self, position: int = 0, rank: int | None = None) -> Value:
        """The operand's real numbers, in the result's type of float."""
        record, value = self.record(position), self.value(position, rank)
        if record.type.packed_bits and not record.type.is_unsigned:
            value = held_in_bits(value, record.type.packed_bits, is_signed=True)
        if record.blocks:
            value = self._dequantized_blocks(record.blocks, value)
        elif tensors.is_quantized(record):
            value = real_values.dequantize(value, *along_axis(record, value.shape))
        return casts.cast(value, self.dtype)

    def weights(self, position: int, rank: int | None = None) -> Value:
        """As `real`. Beside floats, old writers called weights of int8 uint8."""
        record = self.record(position)
        if record.type.name != "uint8":
            return self.real(position, rank)
        signed = casts.flip_top_bit(self.value(position, rank))
        return real_values.dequantize(signed, along_axis(record, signed.shape)[0])

    def is_quantized(self, position: int = 0) -> bool:
        """Only QUANTIZE and DEQUANTIZE look at the scale of 32-bit integers."""
        record = self.record(position)
        is_plain = record.type.dtype is DType.INT32 and not self.name.endswith("QUANTIZE")
        return tensors.is_quantized(record) and not is_plain

    def quantized(self, position: int = 0, rank: int | None = None) -> Quantized:
        encoding = tensors.encoding_of(self.record(position))
        if encoding.dtype is DType.INT32 and self.name != "QUANTIZE":
            raise UnsupportedError("it cannot take quantized 32-bit integers")
        return Quantized(encoding.scale, encoding.zero_point, value=self.value(position, rank))

    @property
    def encoding(self) -> Encoding:
        """Of the result."""
        return tensors.encoding_of(self.result)

    def known(self, position: int, role: str) -> Array:
        data = self.tensor(position).value.known
        if data is None:
            name = self.record(position).name
            raise UnsupportedError(
                f"its {role}, tensor {name!r}, must not depend on the data of an input",
                remedy="TOSA 1.0 fixes every shape when compiling",
            )
        return data

    def integers(self, position: int, role: str, count: int | None = None) -> Ints:
        data = self.known(position, role)
        if data.dtype.kind != "i" or count not in (None, data.size):
            wanted = "integers" if count is None else f"{count} integers"
            raise Damage(f"its {role} must be {wanted}, not {self.tensor(position).value.type}")
        return tuple(data.ravel().tolist())

    def integer(self, position: int, role: str) -> int:
        return self.integers(position, role, 1)[0]

    def result_shape(self, position: int, role: str, axes: slice = slice(None)) -> Ints:
        """An operand that holds these sizes of the result. The file's stand in for unknown ones."""
        stated = (self.result.pattern or ())[axes]
        if self.tensor(position).value.known is not None or min(stated, default=UNKNOWN) < 1:
            return self.integers(position, role)
        name = self.record(position).name
        statement = f"tensor {name!r} must hold the shape that the file states, {list(stated)}"
        self.scope.note(statement)
        given = shapes.reshape(self.value(position), (len(stated),))
        agrees = logic.bitwise_or(logic.equal(given, ops.const(stated)), logic.equal(given, -1))
        self._assumed = reductions.all_true(agrees), statement
        return stated

    def translated_by(self, translate: Translate) -> Results:
        results = translate(self)
        if self._assumed is None:
            return results
        holds, statement = self._assumed
        assert isinstance(results, Value)
        return required(results, holds, "shape", statement)

    def pairs(self, position: int, role: str, count: int) -> list[tuple[int, int]]:
        numbers = self.integers(position, role, 2 * count)
        return list(zip(numbers[::2], numbers[1::2], strict=True))

    def _dequantized_blocks(self, blocks: Blocks, value: Value) -> Value:
        def one_a_block(index: int) -> Value:
            item(self.scope.records, index, "tensor")
            return shapes.reshape(casts.cast(self.scope.tensor(index).value, DType.FP32), (-1, 1))

        rows = shapes.reshape(casts.cast(value, DType.FP32), (-1, blocks.size))
        if blocks.zero_points != ABSENT:
            rows = arithmetic.subtract(rows, one_a_block(blocks.zero_points))
        return shapes.reshape(arithmetic.multiply(rows, one_a_block(blocks.scales)), value.shape)


def along_axis(record: Record, shape: Ints) -> tuple[Array, Array]:
    """The scales and zero points, to broadcast against a tensor of `shape`."""
    scales, zero_points = tensors.channel_encodings(record)
    if len(scales) == 1:
        return np.asarray(scales[0]), np.asarray(zero_points[0])
    axis = record.quantized_axis if len(shape) > 1 else 0  # Old writers give a bias its filter's.
    if item(shape, axis, "axis") != len(scales):
        raise Damage(f"tensor {record.name!r} has {len(scales)} scales for {shape[axis]} channels")
    sizes = (-1,) + (1,) * (len(shape) - axis - 1)
    return scales.reshape(sizes), zero_points.reshape(sizes)
