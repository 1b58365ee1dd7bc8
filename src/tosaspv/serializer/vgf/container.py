"""A VGF's tables as plain data.

Arm's decoder trusts the indices in a file, and a wrong one crashes it. So a VGF is decoded here,
where every offset and index is checked, and which needs no extra package.
"""

import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from tosaspv.ir import UNKNOWN, Array, FormatError, Ints, UnsupportedError
from tosaspv.ir.input_shapes import Declared
from tosaspv.ir.interface import Binding
from tosaspv.serializer.vgf import file_header
from tosaspv.serializer.vgf.field_numbers import GRAPH, Field
from tosaspv.serializer.vgf.shaders import LANGUAGES, SPIRV, View
from tosaspv.serializer.vulkan_formats import ANY_FORMAT, UNSIGNED_FORMATS
from tosaspv.spirv.words import WORD_MASK
from tosaspv.support.allowance import Allowance
from tosaspv.support.flatbuffer_tables import Buffer, Damage, Table
from tosaspv.support.limits import MAX_RANK

T = TypeVar("T")
Storage = tuple[str, int]
"""Equal for resources that share their memory."""
_Sets = dict[tuple[int, int], int]
"""The descriptor set of each slot, by its binding and its resource."""

_NEWEST_VERSION = (0, 5)
_BYTES_IN_A_SLOT = 256
_NO_ALIAS_GROUP = _NO_SET = -1
_ELEMENTS = {format.number: dtype for format, dtype in ANY_FORMAT.items()}
_UNSIGNED = {format.number for format in UNSIGNED_FORMATS.values()}


class Resource(NamedTuple):
    number: int
    type: Declared
    storage: Storage
    view: View

    @property
    def has_unsigned_format(self) -> bool:
        return self.view.format in _UNSIGNED


class Slot(NamedTuple):
    binding: Binding
    resource: Resource


class Code(NamedTuple):
    name: str
    entry_point: str
    language: str | None
    """None where it is left to the application."""
    data: memoryview


class Segment(NamedTuple):
    name: str
    is_graph: bool
    code: Code
    inputs: list[Slot]
    outputs: list[Slot]
    constants: dict[int, Array]
    """By GraphConstantID."""
    descriptors: list[Slot]
    """Where its code finds each resource. A shader's `inputs` have the model's numbers instead."""
    dispatch_shape: Ints
    push_constant_ranges: tuple[Ints, ...]


class Container(NamedTuple):
    segments: list[Segment]
    inputs: list[tuple[str, Slot]]
    outputs: list[tuple[str, Slot]]


def read_container(data: memoryview, file: str) -> Container:
    try:
        return _Decoder(data, file).container()
    except Damage as damage:
        raise damaged(file, str(damage)) from None


def read_codes(data: memoryview, file: str) -> list[Code]:
    """Every module, which needs nothing else in the file to be sound."""
    try:
        modules = Buffer(next(_sections(data, file))).table(0).tables(Field.ITEMS)
        allowance = Allowance(len(data))
        return [_code(module, allowance) for module in modules]
    except Damage as damage:
        raise damaged(file, str(damage)) from None


def damaged(file: str, problem: str) -> FormatError:
    return FormatError(f"{file}: the VGF is damaged: {problem}")


class _Decoder:
    def __init__(self, data: memoryview, file: str) -> None:
        self._file = file
        modules, sequence, resources, constants = _sections(data, file)
        self._modules = list(Buffer(modules).table(0).tables(Field.ITEMS))
        self._sequence = Buffer(sequence).table(0)
        self._resources = list(Buffer(resources).table(0).tables(Field.ITEMS))
        self._constants = list(_constants(constants))
        self._allowance = Allowance(len(data))

    def container(self) -> Container:
        tables = list(self._sequence.tables(Field.ITEMS))
        segments = [self._segment(table) for table in tables]
        sets = _sets(slot for segment in segments for slot in segment.descriptors)
        return Container(
            segments,
            self._interface("input", Field.INPUTS, Field.INPUT_NAMES, sets),
            self._interface("output", Field.OUTPUTS, Field.OUTPUT_NAMES, sets),
        )

    def _spend(self, nbytes: int) -> None:
        """For names and constants, which many tables may share but each comes to copy."""
        self._allowance.spend(nbytes, Damage)

    def _segment(self, table: Table) -> Segment:
        name, is_graph = (
            table.string(Field.SEGMENT_NAME),
            table.byte(Field.SEGMENT_TYPE) == GRAPH,
        )
        self._spend(len(name))
        module = _at(self._modules, table.int32(Field.SEGMENT_MODULE), "module")
        code = _code(module, self._allowance)
        if is_graph and code.language != SPIRV:
            raise Damage(f"segment {name!r} has no SPIR-V")
        # Before format 0.5 a constant's position in the file was also its number in the module.
        bindings = [
            (binding.int32(Field.BINDING_NUMBER), binding.int32(Field.BINDING_CONSTANT))
            for binding in table.tables(Field.SEGMENT_CONSTANT_BINDINGS)
        ] or [(index, index) for index in table.int32s(Field.SEGMENT_CONSTANTS)]
        descriptors = list(self._descriptors(table))
        sets = _sets(descriptors)
        ranges = table.tables(Field.SEGMENT_PUSH_RANGES)
        return Segment(
            name,
            is_graph,
            code,
            self._slots(table.tables(Field.SEGMENT_INPUTS), sets),
            self._slots(table.tables(Field.SEGMENT_OUTPUTS), sets),
            {number: self._constant(index) for number, index in bindings},
            descriptors,
            tuple(size & WORD_MASK for size in table.int32s(Field.SEGMENT_DISPATCH_SHAPE)[:3]),
            tuple(_words(each, Field.PUSH_RANGE_FIELDS) for each in ranges),
        )

    def _descriptors(self, segment: Table) -> Iterator[Slot]:
        for position, table in enumerate(segment.tables(Field.SEGMENT_SETS)):
            index = table.int32(Field.SET_INDEX, _NO_SET)
            descriptor_set = position if index == _NO_SET else index & WORD_MASK
            for number, resource in map(_slot_key, table.tables(Field.SET_SLOTS)):
                yield Slot(Binding(descriptor_set, number), self._resource(resource))

    def _interface(self, role: str, slots: int, names: int, sets: _Sets) -> list[tuple[str, Slot]]:
        given = dict(enumerate(self._sequence.strings(names)))
        self._spend(sum(map(len, given.values())))
        return [
            (given.get(position, f"{role}_{position}"), slot)
            for position, slot in enumerate(self._slots(self._sequence.tables(slots), sets))
        ]

    def _slots(self, tables: Iterable[Table], sets: _Sets) -> list[Slot]:
        return [
            Slot(Binding(sets.get((number, resource), 0), number), self._resource(resource))
            for number, resource in map(_slot_key, tables)
        ]

    def _resource(self, index: int) -> Resource:
        table = _at(self._resources, index, "resource")
        format = table.int32(Field.RESOURCE_FORMAT)
        if format not in _ELEMENTS:
            raise UnsupportedError(
                f"{self._file}: resource {index} has the unknown VkFormat {format}"
            )
        self._spend(_BYTES_IN_A_SLOT)
        group = table.int32(Field.RESOURCE_ALIAS_GROUP, _NO_ALIAS_GROUP)
        storage = ("resource", index) if group == _NO_ALIAS_GROUP else ("alias group", group)
        shape = _shape(table, index)
        sampler = table.table(Field.RESOURCE_SAMPLER)
        view = View(
            table.int32(Field.RESOURCE_DESCRIPTOR_TYPE),
            format,
            shape,
            _sizes(table, Field.DESCRIPTION_STRIDES)[:MAX_RANK],
            _words(sampler, Field.SAMPLER_FIELDS) if sampler else (),
        )
        return Resource(index, Declared(_ELEMENTS[format], shape), storage, view)

    def _constant(self, index: int) -> Array:
        resource, raw = _at(self._constants, index, "constant")
        self._spend(len(raw))
        type = self._resource(resource).type
        shape = type.shape or ()
        if UNKNOWN in shape or math.prod(shape) * type.dtype.numpy.itemsize != len(raw):
            raise Damage(f"constant {index} is {type}, but has {len(raw)} bytes")
        return np.require(np.frombuffer(raw, type.dtype.numpy).reshape(shape), requirements="A")


def _code(module: Table, allowance: Allowance) -> Code:
    name, entry_point = module.string(Field.MODULE_NAME), module.string(Field.MODULE_ENTRY_POINT)
    kind, code = module.byte(Field.MODULE_CODE_TYPE), module.table(Field.MODULE_CODE)
    language, data = None, memoryview(b"")
    if kind and code is not None:
        language = _at(LANGUAGES, kind - 1, "kind of code")
        data = code.bytes(Field.ITEMS, item_bytes=4 if language == SPIRV else 1)
    allowance.spend(len(name) + len(entry_point) + len(data), Damage)
    return Code(name, entry_point, language if data else None, data)


def _words(table: Table, fields: Iterable[int]) -> Ints:
    return tuple(table.int32(field) & WORD_MASK for field in fields)


def _sets(descriptors: Iterable[Slot]) -> _Sets:
    return {
        (slot.binding.number, slot.resource.number): slot.binding.descriptor_set
        for slot in descriptors
    }


def _slot_key(slot: Table) -> tuple[int, int]:
    return slot.int32(Field.SLOT_BINDING) & WORD_MASK, slot.int32(Field.SLOT_RESOURCE)


def _sections(data: memoryview, file: str) -> Iterator[memoryview]:
    if len(data) < file_header.HEADER.size:
        raise Damage(f"it is cut short: {len(data)} bytes are less than a header")
    magic, _, major, minor, patch, *extents = file_header.HEADER.unpack_from(data)
    if magic not in file_header.MAGICS:
        raise Damage("the magic number is wrong")
    if (major, minor) > _NEWEST_VERSION:
        newest = ".".join(map(str, _NEWEST_VERSION))
        raise UnsupportedError(
            f"{file}: this is VGF {major}.{minor}.{patch}; this release reads up to {newest}"
        )
    for offset, size in zip(extents[::2], extents[1::2], strict=True):
        if offset + size > len(data):
            raise Damage(f"it is cut short: a section ends at byte {offset + size} of {len(data)}")
        yield data[offset : offset + size]


def _constants(section: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Each constant's resource and bytes."""
    if not section:
        return
    if section[: len(file_header.CONSTANTS_MAGIC)] != file_header.CONSTANTS_MAGIC:
        for table in Buffer(section).table(0).tables(Field.ITEMS):
            yield table.int32(Field.OLD_CONSTANT_RESOURCE), table.bytes(Field.OLD_CONSTANT_BYTES)
        return
    start = file_header.CONSTANTS_HEADER.size
    count = int.from_bytes(section[len(file_header.CONSTANTS_MAGIC) : start], "little")
    end = start + count * file_header.CONSTANT_ENTRY.size
    if end > len(section):
        raise Damage(f"the table of {count} constants does not fit its section")
    for resource, _, size, offset in file_header.CONSTANT_ENTRY.iter_unpack(section[start:end]):
        yield resource, section[end + offset : end + offset + size]


def _sizes(resource: Table, field: int) -> Ints:
    description = resource.table(Field.RESOURCE_DESCRIPTION)
    raw = description.bytes(field, item_bytes=8) if description else b""
    return tuple(size for (size,) in struct.iter_unpack("<q", raw[: 8 * (MAX_RANK + 1)]))


def _shape(resource: Table, index: int) -> Ints:
    shape = _sizes(resource, Field.DESCRIPTION_SHAPE)
    if len(shape) > MAX_RANK or 0 in shape:
        raise Damage(f"resource {index} has a dimension of 0, or a rank above {MAX_RANK}")
    return tuple(max(size, UNKNOWN) for size in shape)


def _at(items: Sequence[T], index: int, what: str) -> T:
    if not 0 <= index < len(items):
        raise Damage(f"it refers to {what} {index}, and has {len(items)}")
    return items[index]
