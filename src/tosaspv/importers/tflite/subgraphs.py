"""Translating a subgraph, operator by operator."""

import contextlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import int64
from tosaspv.decompose.nn.recurrent import MAX_STEPS
from tosaspv.decompose.source_checks import computing_in
from tosaspv.importers.tflite import operators as _declared  # noqa: F401
from tosaspv.importers.tflite.calls import TRANSLATIONS, Call
from tosaspv.importers.tflite.constant_data import elements_of
from tosaspv.importers.tflite.model import ABSENT, Model, Operator, Record, item
from tosaspv.importers.tflite.operators.detectors import DETECTION
from tosaspv.importers.tflite.options import require_all_read
from tosaspv.importers.tflite.state import Variables
from tosaspv.importers.tflite.tensors import TfliteTensor, dtype_of, zero_of
from tosaspv.ir import (
    NOWHERE,
    Constant,
    FormatError,
    GraphError,
    InputError,
    Location,
    TosaError,
    UnsupportedError,
    Value,
)
from tosaspv.ir.nodes import nodes_behind
from tosaspv.ops.conditions import Violation
from tosaspv.ops.declaration import located_at
from tosaspv.support.allowance import Allowance
from tosaspv.support.flatbuffer_tables import Damage
from tosaspv.support.limits import MAX_CHECKED_ELEMENTS, MAX_INLINED_OPERATIONS, MAX_NESTING

_MOST_NAMES_SHOWN = 20
_MAY_ASSIGN = frozenset({"ASSIGN_VARIABLE", "CALL_ONCE", "IF", "WHILE", "STABLEHLO_COMPOSITE"})


class Reading:
    """What the subgraphs of one file share while it is read."""

    def __init__(self, model: Model, file: str, file_bytes: int, variables: Variables) -> None:
        self.model = model
        self.file = file
        self.notes: dict[str, None] = {}
        self.inlined = self.steps = 0
        self.variables = variables
        names = {operator.name for each in model.subgraphs for operator in each.operators}
        self.effectful = _MAY_ASSIGN if "ASSIGN_VARIABLE" in names else frozenset()
        """The operators that are needed even if their results are not."""
        self._allowance = Allowance(file_bytes)
        self._constants: dict[Record, TfliteTensor] = {}

    def constant(self, record: Record) -> TfliteTensor:
        if record not in self._constants:
            dtype_of(record)
            self._constants[record] = TfliteTensor.constant(
                record, elements_of(record, self._allowance)
            )
        return self._constants[record]


class Frame:
    """One pass through a subgraph. It is the `Scope` of that pass's calls."""

    def __init__(self, reading: Reading, number: int, depth: int = 0) -> None:
        self.subgraph = item(reading.model.subgraphs, number, "subgraph")
        self.records = self.subgraph.records
        self.tensors: dict[int, TfliteTensor] = {}
        self.variables = reading.variables
        self._reading = reading
        self._prefix = f"subgraph {number}, " if number else ""
        self._depth = depth

    def translate(
        self, inputs: Mapping[int, TfliteTensor], outputs: Sequence[int]
    ) -> list[TfliteTensor]:
        self.tensors.update(inputs)
        needed = self._needed_for(outputs)
        self._refuse_unknown(needed)
        for number, operator in needed:
            location = self._location(number, operator)
            with refusing_at(location), located_at(location), computing_in(self._element(operator)):
                self._translate(operator)
        return [self.tensor(index) for index in outputs]

    def tensor(self, index: int) -> TfliteTensor:
        if index in self.tensors:
            return self.tensors[index]
        record = self.records[index]
        if not (record.data or record.sparsity or record.lack or 0 in record.shape):
            if index in self.subgraph.inputs:
                raise InputError(f"this cut also needs the input {record.name!r}")
            raise Damage(f"tensor {record.name!r} is read, but nothing has given it a value")
        return self._reading.constant(record)

    def recalled(self, index: int, batch: int) -> Value:
        record = self.records[index]
        if index in self.tensors or not record.is_variable:
            return shapes.reshape(self.tensor(index).value, (batch, -1))
        width = record.shape[1] if len(record.shape) == 2 else math.prod(record.shape) // batch
        zeros = shapes.broadcast_to(ops.const(zero_of(record), dtype_of(record)), (batch, width))
        self.variables.initial.setdefault(record, TfliteTensor(record, zeros))
        tensor = self.variables.read(record, record)
        assert tensor
        return shapes.reshape(tensor.value, (batch, -1))

    def remember(self, index: int, value: Value) -> None:
        record = self.records[index]
        if record.is_variable:
            shape = self.tensors[index].value.shape if index in self.tensors else value.shape
            self.tensors[index] = TfliteTensor(record, shapes.reshape(value, shape))
            self.variables.assigned[record] = self.tensors[index]

    def count_steps(self, steps: int) -> None:
        self._reading.steps += steps
        if self._reading.steps > MAX_STEPS:
            raise UnsupportedError(f"the model unrolls to more than {MAX_STEPS:,} steps")

    def note(self, text: str) -> None:
        self._reading.notes[text] = None

    def run(self, subgraph: int, inputs: Sequence[TfliteTensor]) -> list[TfliteTensor]:
        inner = Frame(self._reading, subgraph, self._depth + 1)
        self._reading.inlined += 1 + len(inner.subgraph.operators) + len(inputs)
        if inner._depth > MAX_NESTING:
            raise UnsupportedError(f"its subgraphs nest more than {MAX_NESTING} deep")
        if self._reading.inlined > MAX_INLINED_OPERATIONS:
            raise UnsupportedError(f"it unrolls to over {MAX_INLINED_OPERATIONS:,} operators")
        indices = inner.subgraph.inputs
        if len(inputs) != len(indices):
            raise Damage(f"subgraph {subgraph} takes {len(indices)} inputs, not {len(inputs)}")
        given = {index: inner._as(index, each) for index, each in zip(indices, inputs, strict=True)}
        return inner.translate(given, inner.subgraph.outputs)

    def _needed_for(self, outputs: Iterable[int]) -> list[tuple[int, Operator]]:
        wanted, needed = set(outputs), []
        for number, operator in reversed(list(enumerate(self.subgraph.operators))):
            operands = [index for index in operator.operands if index != ABSENT]
            writes = {index for index in operands if self.records[index].is_variable}
            writes.update(index for index in operator.results if index not in self.tensors)
            if writes & wanted or operator.name in self._reading.effectful:
                needed.append((number, operator))
                wanted.update(operands)
        return needed[::-1]

    def _refuse_unknown(self, needed: Sequence[tuple[int, Operator]]) -> None:
        """Names every kind at once."""
        unknown = [each for each in needed if not _is_translated(each[1])]
        if not unknown:
            return
        first, *others = dict.fromkeys(_described(operator) for _, operator in unknown)
        more = ", and more" if len(others) > _MOST_NAMES_SHOWN else ""
        nor = f"; nor is {', '.join(others[:_MOST_NAMES_SHOWN])}{more}" if others else ""
        raise UnsupportedError(
            f"{self._location(*unknown[0])}: {first} is not supported{nor}",
            remedy="to leave it out, cut the model at named tensors with `inputs` and `outputs`",
        )

    def _translate(self, operator: Operator) -> None:
        require_all_read(operator.options_kind, operator.options)
        translate, moves = TRANSLATIONS[operator.name]
        is_complex = moves and Call(operator, self).result.type.is_complex
        parts = [
            Call(operator, self, part).translated_by(translate)
            for part in (False, True)
            if is_complex
        ]
        parts = parts or [Call(operator, self).translated_by(translate)]
        listed = [[part] if isinstance(part, Value) else part for part in parts]
        if len(listed[0]) != len(operator.results):
            raise Damage(f"it has {len(operator.results)} results, and must have {len(listed[0])}")
        given = [self.tensors.get(index) for index in operator.operands]
        is_constant = all(tensor is None or tensor.value.known is not None for tensor in given)
        for index, result, *imaginary in zip(operator.results, *listed, strict=True):
            if isinstance(result, Value):
                value = _worked_out(result) if is_constant else result
                result = TfliteTensor(self.records[index], value, *imaginary)
            self.tensors.setdefault(index, self._as(index, result))

    def _as(self, index: int, tensor: TfliteTensor) -> TfliteTensor:
        """The tensor in the role of another, which must have its type."""
        record = self.records[index]
        found, is_complex = tensor.narrowed.dtype, tensor.imaginary is not None
        if found is not dtype_of(record) or is_complex != record.type.is_complex:
            problem = (
                f"tensor {record.name!r} is declared {record.type.name}, but comes out {found}"
            )
            raise UnsupportedError(problem)
        if record.type.is_narrowed and tensor.value.known is None:
            self.note(f"its {record.type.name} tensors are computed as {found}, which TOSA has")
        return tensor._replace(record=record)

    def _element(self, operator: Operator) -> np.dtype[Any] | None:
        """The type in which it computes, if that has 64 bits."""
        used = [index for index in (*operator.operands, *operator.results) if index != ABSENT]
        if any(self.records[index].type.name == "float64" for index in used):
            return np.dtype(np.float64)
        gives_int64 = any(self.records[index].type.name == "int64" for index in operator.results)
        return np.dtype(np.int64) if gives_int64 else None

    def _location(self, number: int, operator: Operator) -> Location:
        name = repr(operator.name) if operator.is_custom else operator.name
        layer = self.records[operator.results[0]].name if operator.results else ""
        place = f"{self._prefix}operator {number} ({name})"
        return Location(self._reading.file, place=place, layer=layer)


@contextlib.contextmanager
def refusing_at(location: Location) -> Iterator[None]:
    """Whatever goes wrong inside becomes a `TosaError` that says where."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Violation as broken:
        raise broken.error(location=location) from None
    except GraphError as error:
        faults = [
            fault._replace(location=location) if fault.location == NOWHERE else fault
            for fault in error.faults
        ]
        raise GraphError(*faults) from None
    except TosaError as error:
        if error.problem.startswith(f"{location.file}: "):
            raise
        raise type(error)(f"{location}: {error.problem}", remedy=error.remedy) from None
    except (Damage, ArithmeticError, IndexError, ValueError) as damage:
        raise FormatError(f"{location}: truncated or damaged TFLite model: {damage}") from None


def _is_translated(operator: Operator) -> bool:
    """A custom operator may have taken a builtin one's name."""
    return operator.name in TRANSLATIONS and operator.is_custom == (operator.name == DETECTION)


def _described(operator: Operator) -> str:
    if not operator.is_custom:
        return operator.name
    return (
        f"the {'Flex' if operator.name.startswith('Flex') else 'custom'} operator {operator.name!r}"
    )


def _worked_out(value: Value) -> Value:
    """Arithmetic on shapes must be known to what follows. Anything larger is left to folding."""
    nodes = nodes_behind([value])
    sizes = (result.type.size for node in nodes for result in node.outputs)
    if not nodes or max(sizes) > MAX_CHECKED_ELEMENTS:
        return value
    elements = int64.worked_out(value)
    return value if elements is None else Constant(value.type, elements)
