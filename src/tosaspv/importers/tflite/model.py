"""The structure of a TFLite file. Every index in it is checked, and no weight is touched."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from tosaspv.importers.tflite.options import NEWER
from tosaspv.importers.tflite.schema import ELEMENT_TYPES, OPERATOR_NAMES, ElementType
from tosaspv.ir import UNKNOWN, Array, Ints
from tosaspv.support.flatbuffer_tables import Buffer, Damage, Table
from tosaspv.support.limits import MAX_RANK

T = TypeVar("T")

ABSENT = -1
"""In place of an optional operand."""

# Field numbers, by table.
_CODES, _SUBGRAPHS, _BUFFERS, _SIGNATURES = 1, 2, 4, 7
_SHORT_CODE, _CUSTOM_CODE, _CODE = 0, 1, 3
_TENSORS, _INPUTS, _OUTPUTS, _OPERATORS = range(4)
_SHAPE, _TYPE, _BUFFER, _NAME, _QUANTIZATION, _IS_VARIABLE, _SPARSITY, _SHAPE_SIGNATURE = range(8)
_HAS_RANK, _EXTERNAL_BUFFER = 8, 10
_SCALE, _ZERO_POINT, _DETAILS_KIND, _DETAILS, _QUANTIZED_DIMENSION = range(2, 7)
_CODE_INDEX, _OPERANDS, _RESULTS, _OPTIONS, _INTERMEDIATES, _NEWER_OPTIONS = 0, 1, 2, 4, 8, 12
_OPTIONS_KIND, _CUSTOM_OPTIONS, _NEWER_OPTIONS_KIND = 3, 5, 11
_DATA, _OFFSET, _SIZE = range(3)
_SIGNATURE_INPUTS, _SIGNATURE_OUTPUTS, _KEY, _SUBGRAPH_INDEX = 0, 1, 2, 4

_BLOCKWISE = 2


class Blocks(NamedTuple):
    """Scales for runs of `size` along the last axis. They are tensors of the same subgraph."""

    scales: int
    zero_points: int
    size: int


@dataclass(frozen=True, eq=False)
class Record:
    """What the file says of a tensor."""

    name: str
    type: ElementType
    shape: Ints
    pattern: Ints | None
    """The shape, with `UNKNOWN` where it may change. None if not even the rank is stated."""
    data: memoryview
    sparsity: Table | None
    is_variable: bool
    scales: Array
    zero_points: Array
    """As many as the scales."""
    quantized_axis: int
    blocks: Blocks | None
    lack: str
    """What it has that cannot be read, if anything."""


class Operator(NamedTuple):
    name: str
    is_custom: bool
    operands: Ints
    results: Ints
    intermediates: Ints
    options: Table | None
    options_kind: int
    """A key of `options.TABLES`."""
    custom_options: memoryview


class Subgraph(NamedTuple):
    records: list[Record]
    inputs: Ints
    outputs: Ints
    operators: list[Operator]


class Signature(NamedTuple):
    key: str
    subgraph: int
    inputs: list[tuple[str, int]]
    outputs: list[tuple[str, int]]
    """Each name with its tensor."""


class Model(NamedTuple):
    subgraphs: list[Subgraph]
    signatures: list[Signature]


def parse_model(data: memoryview) -> Model:
    """Raises `Damage`."""
    root = Buffer(data).table(0)
    buffers = [_contents(table) for table in root.tables(_BUFFERS)] or [memoryview(b"")]
    codes = [_operator_code(table) for table in root.tables(_CODES)]
    subgraphs = [_subgraph(table, buffers, codes) for table in root.tables(_SUBGRAPHS)]
    if not subgraphs:
        raise Damage("it holds no graph")
    return Model(subgraphs, [_signature(table, subgraphs) for table in root.tables(_SIGNATURES)])


def item(items: Sequence[T], index: int, noun: str) -> T:
    if not 0 <= index < len(items):
        raise Damage(f"it refers to {noun} {index}, and has {len(items)}")
    return items[index]


def _contents(buffer: Table) -> memoryview:
    """A model past 2 GB keeps its weights after the flatbuffer."""
    offset = buffer.uint64(_OFFSET)
    return buffer.buffer.span(offset, buffer.uint64(_SIZE)) if offset > 1 else buffer.bytes(_DATA)


def _operator_code(table: Table) -> tuple[str, bool]:
    number = max(table.byte(_SHORT_CODE), table.int32(_CODE))
    name = OPERATOR_NAMES.get(number, f"builtin operator {number}")
    return (table.string(_CUSTOM_CODE), True) if name == "CUSTOM" else (name, False)


def _subgraph(table: Table, buffers: list[memoryview], codes: list[tuple[str, bool]]) -> Subgraph:
    records = [_record(tensor, buffers) for tensor in table.tables(_TENSORS)]

    def tensors(owner: Table, field: int, optional: bool = False) -> Ints:
        indices = owner.int32s(field)
        for index in indices:
            if not (optional and index == ABSENT):
                item(records, index, "tensor")
        return indices

    operators = [
        Operator(
            *item(codes, operator.int32(_CODE_INDEX), "operator code"),
            tensors(operator, _OPERANDS, optional=True),
            tensors(operator, _RESULTS),
            tensors(operator, _INTERMEDIATES),
            operator.table(_OPTIONS) or operator.table(_NEWER_OPTIONS),
            operator.byte(_OPTIONS_KIND) or NEWER + operator.byte(_NEWER_OPTIONS_KIND),
            operator.bytes(_CUSTOM_OPTIONS),
        )
        for operator in table.tables(_OPERATORS)
    ]
    return Subgraph(records, tensors(table, _INPUTS), tensors(table, _OUTPUTS), operators)


def _record(tensor: Table, buffers: list[memoryview]) -> Record:
    name, shape, code = tensor.string(_NAME), tensor.int32s(_SHAPE), tensor.byte(_TYPE)
    pattern = tensor.int32s(_SHAPE_SIGNATURE) or shape
    if max(len(shape), len(pattern)) > MAX_RANK or min(shape + pattern, default=1) < UNKNOWN:
        raise Damage(f"tensor {name!r} has an impossible shape")
    type = ELEMENT_TYPES.get(code, ElementType(f"number {code}"))
    lack = "" if type.dtype else f"the type {type.name}, which TOSA lacks"
    if tensor.int32(_EXTERNAL_BUFFER):
        lack = "its data in another file"
    scales, zero_points, axis, blocks = np.empty(0, np.float32), np.empty(0, np.int64), 0, None
    if quantization := tensor.table(_QUANTIZATION):
        scales = np.frombuffer(quantization.bytes(_SCALE, 4), np.float32)
        zero_points = np.frombuffer(quantization.bytes(_ZERO_POINT, 8), np.int64)
        zero_points = np.resize(zero_points, len(scales))  # One may serve for every channel.
        axis = quantization.int32(_QUANTIZED_DIMENSION)
        if (details := quantization.table(_DETAILS)) and quantization.byte(_DETAILS_KIND):
            blocks = Blocks(*map(details.int32, range(3)))
            if quantization.byte(_DETAILS_KIND) != _BLOCKWISE:
                lack = "a custom or multi-axis quantization"
    return Record(
        name,
        type,
        shape,
        pattern if pattern or tensor.byte(_HAS_RANK) else None,
        item(buffers, tensor.int32(_BUFFER), "buffer"),
        tensor.table(_SPARSITY),
        bool(tensor.byte(_IS_VARIABLE)),
        scales,
        zero_points,
        axis,
        blocks,
        lack,
    )


def _signature(table: Table, subgraphs: list[Subgraph]) -> Signature:
    index = table.int32(_SUBGRAPH_INDEX)
    records = item(subgraphs, index, "subgraph").records
    inputs, outputs = (
        [(entry.string(0), entry.int32(1)) for entry in table.tables(side)]
        for side in (_SIGNATURE_INPUTS, _SIGNATURE_OUTPUTS)
    )
    for _, tensor in (*inputs, *outputs):
        item(records, tensor, "tensor")
    return Signature(table.string(_KEY), index, inputs, outputs)
