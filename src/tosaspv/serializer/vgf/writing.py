"""Writing a graph's segments as a VGF, with Arm's `vgfpy`."""

import io
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

import numpy as np

from tosaspv.ir import Array, DType, ToolError
from tosaspv.serializer.constant_bits import raw_bytes
from tosaspv.serializer.vgf import file_header
from tosaspv.serializer.vgf.segments import Segments, Step, Stored, Use
from tosaspv.serializer.vgf.shaders import GLSL, SPIRV, Shader, View
from tosaspv.serializer.vulkan_formats import FORMATS
from tosaspv.serializer.writing import Module
from tosaspv.spirv.words import storable
from tosaspv.support.mapped_files import release_pages

_VULKAN_HEADER_VERSION = 341
"""The patch version of the headers that the formats' numbers were taken from."""
_NOT_SPARSE = -1


def vgf_writer(segments: Segments) -> Callable[[BinaryIO], None]:
    """A function that writes the file.

    vgfpy would hold several copies of the weights. So it encodes the file with a byte standing in
    for each constant, and the last section, which is theirs, is written from where they lie.
    """
    tables = io.BytesIO()
    if not encoder_for(segments, lambda _: b"\0").WriteTo(tables):
        raise ToolError("vgfpy could not encode the graph")
    constants = [data for module in segments.modules for data in module.constants.values()]
    return lambda file: _write(tables.getvalue(), constants, file)


def encoder_for(segments: Segments, content: Callable[[Array], bytes | memoryview]) -> Any:
    """A finished `vgfpy.Encoder`, whose first resources are the constants."""
    try:
        import vgfpy
    except ImportError:
        raise ToolError(
            "writing a .vgf needs Arm's vgfpy; "
            "run `pip install ai-ml-sdk-vgf-library` (the `vgf` extra)"
        ) from None
    return _Tables(vgfpy, segments).encode(content)


class _Tables:
    def __init__(self, vgfpy: Any, segments: Segments) -> None:
        self._vgfpy = vgfpy
        self._encoder = vgfpy.CreateEncoder(_VULKAN_HEADER_VERSION)
        self._segments = segments
        self._resources: dict[Stored, dict[View, Any]] = defaultdict(dict)

    def encode(self, content: Callable[[Array], bytes | memoryview]) -> Any:
        encoder, segments = self._encoder, self._segments
        constants = iter([self._constants(module, content) for module in segments.modules])
        inputs = [self._model_slot(each, encoder.AddInputResource) for each in segments.inputs]
        outputs = [self._model_slot(each, encoder.AddOutputResource) for each in segments.outputs]
        graphs, shaders = itertools.count(), itertools.count()
        for step in segments.steps:
            if isinstance(step.code, Shader):
                self._add_shader(f"compute_segment_{next(shaders)}", step, step.code)
            else:
                self._add_graph(f"graph_segment_{next(graphs)}", step, step.code, next(constants))
        aliased = (views for views in self._resources.values() if len(views) > 1)
        for group, views in enumerate(aliased):
            for resource in views.values():
                encoder.SetAliasGroup(resource, group)
        encoder.AddModelSequenceInputsOutputs(
            inputs, _names(segments.inputs), outputs, _names(segments.outputs)
        )
        encoder.Finish()
        return encoder

    def _constants(
        self, module: Module, content: Callable[[Array], bytes | memoryview]
    ) -> list[Any]:
        bindings = []
        for number, data in module.constants.items():
            resource = self._encoder.AddConstantResource(
                FORMATS[DType.of(data.dtype)].number, data.shape, []
            )
            constant = self._encoder.AddConstant(resource, content(data))
            bindings.append(self._vgfpy.GraphConstantBindingRef(number, constant))
        return bindings

    def _model_slot(self, tensor: Stored, add: Callable[..., Any]) -> Any:
        resource = self._resource(tensor, tensor.view or tensor.as_tensor, add)
        return self._encoder.AddBindingSlot(tensor.slot, resource)

    def _resource(self, tensor: Stored, view: View, add: Callable[..., Any]) -> Any:
        """Each view of a tensor is a resource of its own."""
        views = self._resources[tensor]
        if view not in views:
            views[view] = add(view.descriptor_type, view.format, view.shape, view.strides)
            if view.sampler:
                self._encoder.AddSamplerConfig(views[view], *view.sampler)
        return views[view]

    def _slot(self, use: Use, number: int) -> Any:
        resource = self._resource(use.tensor, use.view, self._encoder.AddIntermediateResource)
        return self._encoder.AddBindingSlot(number, resource)

    def _sets(self, step: Step) -> list[Any]:
        sets = defaultdict(list)
        for use in dict.fromkeys((*step.inputs, *step.outputs)):
            sets[use.binding.descriptor_set].append(self._slot(use, use.binding.number))
        return [self._encoder.AddDescriptorSetInfo(sets[index], index) for index in sorted(sets)]

    def _add_graph(self, name: str, step: Step, module: Module, constants: list[Any]) -> None:
        entry_point = storable(self._segments.name)
        code = self._encoder.AddModule(
            self._vgfpy.ModuleType.Graph, entry_point, entry_point, _words(module.code)
        )
        ends = (
            [self._slot(use, use.binding.number) for use in uses]
            for uses in (step.inputs, step.outputs)
        )
        self._encoder.AddSegmentInfo(code, name, self._sets(step), *ends, constants)

    def _add_shader(self, name: str, step: Step, shader: Shader) -> None:
        encoder, kinds = self._encoder, self._vgfpy.ShaderType
        source: tuple[Any, ...] = (
            (_words(shader.code),)
            if shader.language in (None, SPIRV)
            else (kinds.Glsl if shader.language == GLSL else kinds.Hlsl, shader.code)
        )
        names = storable(shader.name), storable(shader.entry_point)
        code = encoder.AddModule(self._vgfpy.ModuleType.Compute, *names, *source)
        ends = (
            [self._slot(use, use.tensor.slot) for use in uses]
            for uses in (step.inputs, step.outputs)
        )
        ranges = [encoder.AddPushConstRange(*each) for each in shader.push_constant_ranges]
        encoder.AddSegmentInfo(
            code, name, self._sets(step), *ends, [], shader.dispatch_shape, ranges
        )


def _names(tensors: Sequence[Stored]) -> list[str]:
    return [storable(tensor.record.name) for tensor in tensors]


def _words(code: bytes) -> Any:
    return np.frombuffer(code, "<u4").tolist()


def _write(tables: bytes, constants: Sequence[Array], file: BinaryIO) -> None:
    section = [file_header.CONSTANTS_HEADER.pack(file_header.CONSTANTS_MAGIC, len(constants))]
    offset = 0
    for resource, data in enumerate(constants):
        section.append(file_header.CONSTANT_ENTRY.pack(resource, _NOT_SPARSE, data.nbytes, offset))
        offset += data.nbytes + _padding(data)
    entries = b"".join(section)
    start, _ = file_header.CONSTANTS_EXTENT.unpack_from(tables, file_header.CONSTANTS_EXTENT_OFFSET)
    ahead = bytearray(tables[:start])
    size = len(entries) + offset
    file_header.CONSTANTS_EXTENT.pack_into(ahead, file_header.CONSTANTS_EXTENT_OFFSET, start, size)
    file.write(ahead + entries)
    for data in constants:
        file.write(raw_bytes(data))
        file.write(bytes(_padding(data)))
        release_pages(data)


def _padding(data: Array) -> int:
    return -data.nbytes % file_header.CONSTANT_ALIGNMENT
