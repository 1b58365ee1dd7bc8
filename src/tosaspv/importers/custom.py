"""TOSA's CUSTOM, in the one domain that a VGF can hold: Arm's Vulkan shaders."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from tosaspv.importers.narrowing import narrow
from tosaspv.ir import FormatError, Ints, Location, TensorType, UnsupportedError, Value
from tosaspv.ir.input_shapes import Declared
from tosaspv.ir.interface import Binding
from tosaspv.ops.opaque import custom
from tosaspv.serializer.spelling import encoded_type
from tosaspv.serializer.vgf.shaders import (
    LANGUAGES,
    SPIRV,
    TENSOR_DESCRIPTOR,
    Shader,
    ShaderPort,
    View,
)
from tosaspv.serializer.vulkan_formats import ANY_FORMAT

T = TypeVar("T")

SHADER_DOMAIN = "com.arm.VulkanCustomShader"
_WORD_LIMIT = 2**32 - 1


def _numbered(prefix: str, names: str) -> dict[str, int]:
    return {f"{prefix}_{name}": number for number, name in enumerate(names.split())}


DESCRIPTOR_TYPES = _numbered(
    "VK_DESCRIPTOR_TYPE",
    """SAMPLER COMBINED_IMAGE_SAMPLER SAMPLED_IMAGE STORAGE_IMAGE UNIFORM_TEXEL_BUFFER
    STORAGE_TEXEL_BUFFER UNIFORM_BUFFER STORAGE_BUFFER""",
) | {"VK_DESCRIPTOR_TYPE_TENSOR_ARM": TENSOR_DESCRIPTOR}
_FORMATS = {format.name: format.number for format in ANY_FORMAT}
_FILTERS = _numbered("VK_FILTER", "NEAREST LINEAR")
_ADDRESS_MODES = _numbered(
    "VK_SAMPLER_ADDRESS_MODE",
    "REPEAT MIRRORED_REPEAT CLAMP_TO_EDGE CLAMP_TO_BORDER MIRROR_CLAMP_TO_EDGE",
)
_BORDER_COLOURS = _numbered(
    "VK_BORDER_COLOR",
    """FLOAT_TRANSPARENT_BLACK INT_TRANSPARENT_BLACK FLOAT_OPAQUE_BLACK INT_OPAQUE_BLACK
    FLOAT_OPAQUE_WHITE INT_OPAQUE_WHITE""",
)
SAMPLER_FIELDS = {
    "min_filter": _FILTERS,
    "mag_filter": _FILTERS,
    "address_mode_u": _ADDRESS_MODES,
    "address_mode_v": _ADDRESS_MODES,
    "border_color": _BORDER_COLOURS,
}


def custom_results(
    name: str,
    domain: str,
    settings: str | bytes,
    operands: Sequence[Value],
    results: Sequence[Declared],
    location: Location,
) -> Sequence[Value]:
    """Add the operator. The first three are its attributes."""
    if domain != SHADER_DOMAIN:
        raise UnsupportedError(
            f"{location}: CUSTOM is not supported: TOSA.001000.1 has no instruction for custom "
            f"operators, and the model uses {name!r}; a VGF can hold those of {SHADER_DOMAIN} alone"
        )
    if not results or not all(type.is_static for type in results):
        raise UnsupportedError(f"{location}: CUSTOM needs at least one result, each with a shape")
    types = tuple(TensorType(narrow(type.dtype), type.shape or ()) for type in results)
    try:
        shader = _shader(name, json.loads(settings), [value.type for value in operands], types)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{location}: CUSTOM: in implementation_attrs: {error}") from None
    return custom.build(operands, {"body": shader}, location).outputs


def _shader(
    name: str, fields: Any, operands: Sequence[TensorType], results: tuple[TensorType, ...]
) -> Shader:
    if not isinstance(fields, dict):
        raise ValueError("it must be a JSON object")
    language, code = fields.get("shader_language"), b""
    if language is not None or fields.get("shader_code") is not None:
        language = _chosen(fields, "shader_language", {each: each for each in LANGUAGES})
        text = _field(fields, "shader_code", str)
        code = base64.b64decode(text, validate=True) if language == SPIRV else text.encode()
    if language == SPIRV and len(code) % 4:
        raise ValueError(f"shader_code has {len(code)} bytes, which are not whole words")
    sizes = _field(fields, "workgroup_sizes", list)
    if len(sizes) != 3:
        raise ValueError(f"workgroup_sizes must have 3 sizes, not {len(sizes)}")
    return Shader(
        name=name,
        entry_point=_field(fields, "entry_point", str),
        language=language,
        code=code,
        dispatch_shape=tuple(_word(size, "workgroup_sizes") for size in sizes),
        inputs=tuple(_port(fields, f"input_{at}", type) for at, type in enumerate(operands)),
        outputs=tuple(_port(fields, f"output_{at}", type) for at, type in enumerate(results)),
        results=results,
    )


def _port(fields: Mapping[str, Any], prefix: str, type: TensorType) -> ShaderPort:
    keys = f"{prefix}_descriptorset", f"{prefix}_binding"
    sampler: Ints = ()
    if f"{prefix}_sampler" in fields:
        given = _field(fields, f"{prefix}_sampler", dict)
        sampler = tuple(_chosen(given, key, names) for key, names in SAMPLER_FIELDS.items())
    view = View(
        _chosen(fields, f"{prefix}_vkdescriptortype", DESCRIPTOR_TYPES),
        _chosen(fields, f"{prefix}_vkformat", _FORMATS),
        encoded_type(type).shape,
        sampler=sampler,
    )
    return ShaderPort(Binding(*(_word(_field(fields, key, int), key) for key in keys)), view)


def _field(fields: Mapping[str, Any], key: str, kind: type[T]) -> T:
    if key not in fields:
        raise ValueError(f"{key} is missing")
    if not isinstance(found := fields[key], kind):
        raise ValueError(f"{key} must be of type {kind.__name__}, not {type(found).__name__}")
    return found


def _chosen(fields: Mapping[str, Any], key: str, known: Mapping[str, T]) -> T:
    if (name := _field(fields, key, str)) not in known:
        raise ValueError(f"{key} is {name[:80]!r}, which is unknown; one is {next(iter(known))}")
    return known[name]


def _word(number: object, key: str) -> int:
    if not isinstance(number, int) or not 0 <= number < _WORD_LIMIT:
        raise ValueError(f"{key} must be from 0 to {_WORD_LIMIT - 1:,}, not {number!r:.40}")
    return number
