"""Writing a graph's segments as a VGF.

The format is 0.4, the newest that every client reads. In it a constant's index in the file is its
GraphConstantID, which `segments_of` has seen to.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

import numpy as np

from tosaspv.ir import Array, DType, Ints
from tosaspv.serializer.constant_bits import raw_bytes
from tosaspv.serializer.vgf import field_numbers as numbers
from tosaspv.serializer.vgf import file_header
from tosaspv.serializer.vgf.field_numbers import Field
from tosaspv.serializer.vgf.segments import Segments, Step, Stored, Use
from tosaspv.serializer.vgf.shaders import LANGUAGES, SPIRV, Shader, View
from tosaspv.serializer.vulkan_formats import FORMATS
from tosaspv.spirv.words import storable
from tosaspv.support.flatbuffer_building import Fields, flatbuffer

_VERSION = (0, 4, 3)
_VULKAN_HEADER_VERSION = 341
"""The patch version of the headers that the formats' numbers were taken from."""
_NO_DESCRIPTOR = _NOT_SPARSE = -1


def vgf_writer(segments: Segments) -> Callable[[BinaryIO], None]:
    """A function that writes the file. The weights are written from where they lie."""
    sections = list(map(flatbuffer, _Tables(segments).sections()))
    return functools.partial(_write, sections, segments)


class _Tables:
    def __init__(self, segments: Segments) -> None:
        self._segments = segments
        self._modules: list[Fields] = []
        self._resources: list[dict[int, Any]] = []
        self._views: dict[Stored, dict[View, int]] = defaultdict(dict)
        self._counts = {numbers.GRAPH: itertools.count(), numbers.COMPUTE: itertools.count()}

    def sections(self) -> tuple[Fields, Fields, Fields]:
        """The modules, the sequence, and the resources, of which the constants are the first."""
        segments = self._segments
        for data in segments.constants:
            format = FORMATS[DType.of(data.dtype)].number
            self._add_resource(View(_NO_DESCRIPTOR, format, data.shape), numbers.CONSTANT)
        sequence = {
            Field.INPUTS: [self._model_slot(each, numbers.INPUT) for each in segments.inputs],
            Field.OUTPUTS: [self._model_slot(each, numbers.OUTPUT) for each in segments.outputs],
            Field.INPUT_NAMES: [storable(each.record.name) for each in segments.inputs],
            Field.OUTPUT_NAMES: [storable(each.record.name) for each in segments.outputs],
            Field.ITEMS: list(map(self._segment, segments.steps)),
        }
        aliased = (views for views in self._views.values() if len(views) > 1)
        for group, views in enumerate(aliased):
            for resource in views.values():
                self._resources[resource][Field.RESOURCE_ALIAS_GROUP] = group
        return {Field.ITEMS: self._modules}, sequence, {Field.ITEMS: self._resources}

    def _add_resource(self, view: View, category: int) -> int:
        resource = {
            Field.RESOURCE_DESCRIPTOR_TYPE: view.descriptor_type,
            Field.RESOURCE_FORMAT: view.format,
            Field.RESOURCE_CATEGORY: np.uint8(category),
            Field.RESOURCE_DESCRIPTION: {
                Field.DESCRIPTION_SHAPE: np.array(view.shape, np.int64),
                Field.DESCRIPTION_STRIDES: np.array(view.strides, np.int64),
            },
            Field.RESOURCE_HAS_SAMPLER: bool(view.sampler),
            Field.RESOURCE_SAMPLER: dict(enumerate(view.sampler)) or None,
        }
        self._resources.append(resource)
        return len(self._resources) - 1

    def _slot(self, tensor: Stored, view: View, number: int, category: int) -> Fields:
        """Each view of a tensor is a resource of its own."""
        views = self._views[tensor]
        if view not in views:
            views[view] = self._add_resource(view, category)
        return {Field.SLOT_BINDING: number, Field.SLOT_RESOURCE: views[view]}

    def _model_slot(self, tensor: Stored, category: int) -> Fields:
        return self._slot(tensor, tensor.view or tensor.as_tensor, tensor.slot, category)

    def _slots(self, uses: Sequence[Use], by_model: bool = False) -> list[Fields]:
        """With the code's own binding numbers, or else with those of the model's list."""
        return [
            self._slot(
                tensor, view, tensor.slot if by_model else binding.number, numbers.INTERMEDIATE
            )
            for tensor, binding, view in uses
        ]

    def _sets(self, step: Step) -> list[Fields]:
        sets = defaultdict(list)
        for use in dict.fromkeys((*step.inputs, *step.outputs)):
            sets[use.binding.descriptor_set].append(use)
        return [
            {Field.SET_SLOTS: self._slots(sets[index]), Field.SET_INDEX: index}
            for index in sorted(sets)
        ]

    def _segment(self, step: Step) -> Fields:
        code = step.code
        dispatch_shape: Ints = (0, 0, 0)
        constants: Sequence[int] = ()
        ranges: Sequence[Ints] = ()
        if isinstance(code, Shader):
            type, kind = numbers.COMPUTE, "compute"
            dispatch_shape, ranges = code.dispatch_shape, code.push_constant_ranges
            module = _module(type, code.name, code.entry_point, code.language or SPIRV, code.code)
        else:
            type, kind, constants = numbers.GRAPH, "graph", list(code.constants)
            module = _module(type, self._segments.name, self._segments.name, SPIRV, code.code)
        self._modules.append(module)
        return {
            Field.SEGMENT_TYPE: np.uint8(type),
            Field.SEGMENT_NAME: f"{kind}_segment_{next(self._counts[type])}",
            Field.SEGMENT_MODULE: len(self._modules) - 1,
            Field.SEGMENT_SETS: self._sets(step),
            Field.SEGMENT_INPUTS: self._slots(step.inputs, by_model=type == numbers.COMPUTE),
            Field.SEGMENT_OUTPUTS: self._slots(step.outputs, by_model=type == numbers.COMPUTE),
            Field.SEGMENT_CONSTANTS: np.array(constants, np.uint32),
            Field.SEGMENT_DISPATCH_SHAPE: np.array(dispatch_shape, np.uint32),
            Field.SEGMENT_PUSH_RANGES: [dict(enumerate(each)) for each in ranges],
        }


def _module(type: int, name: str, entry_point: str, language: str, code: bytes) -> Fields:
    """One without code is a placeholder."""
    content = np.frombuffer(code, "<u4") if language == SPIRV else code
    return {
        Field.MODULE_TYPE: np.uint8(type),
        Field.MODULE_NAME: storable(name),
        Field.MODULE_ENTRY_POINT: storable(entry_point),
        Field.MODULE_CODE_TYPE: np.uint8(1 + LANGUAGES.index(language)),
        Field.MODULE_CODE: {Field.ITEMS: content} if code else None,
    }


def _write(sections: Sequence[memoryview], segments: Segments, file: BinaryIO) -> None:
    constants = segments.constants
    entries, data_bytes = _constant_entries(constants, segments.sparse_axes)
    extents, offset = [], file_header.HEADER.size
    for size in (*map(len, sections), len(entries) + data_bytes):
        extents += [offset, size]
        offset += size + _padding(size)
    magic = file_header.MAGICS[0]
    file.write(file_header.HEADER.pack(magic, _VULKAN_HEADER_VERSION, *_VERSION, *extents))
    for section in sections:
        file.write(section)
        file.write(bytes(_padding(len(section))))
    file.write(entries)
    for data in constants:
        file.write(raw_bytes(data))
        file.write(bytes(_padding(data.nbytes)))


def _constant_entries(constants: Sequence[Array], sparse_axes: dict[int, int]) -> tuple[bytes, int]:
    """The table that leads the constants, and the size of what follows it."""
    parts = [file_header.CONSTANTS_HEADER.pack(file_header.CONSTANTS_MAGIC, len(constants))]
    offset = 0
    for index, data in enumerate(constants):
        axis = sparse_axes.get(index, _NOT_SPARSE)
        parts.append(file_header.CONSTANT_ENTRY.pack(index, axis, data.nbytes, offset))
        offset += data.nbytes + _padding(data.nbytes)
    return b"".join(parts), offset


def _padding(size: int) -> int:
    return -size % file_header.ALIGNMENT
