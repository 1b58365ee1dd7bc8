"""The Vulkan layer's C, and all that it and Python must agree on."""

import json
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from tosaspv.native.features import STRUCTURES
from tosaspv.program.needs import KERNEL_FEATURES
from tosaspv.program.tosa_rules import RULES
from tosaspv.serializer.vulkan_formats import DTYPES
from tosaspv.version import __version__

LAYER_NAME = "VK_LAYER_TOSASPV_graph"
PROGRAMS_VARIABLE = "TOSASPV_LAYER_PROGRAMS"
PYTHON_VARIABLE = "TOSASPV_LAYER_PYTHON"
FAMILIES_VARIABLE = "TOSASPV_LAYER_GPU"
LENIENT_VARIABLE = "TOSASPV_LAYER_LENIENT"
REPORT_VARIABLE = "TOSASPV_LAYER_REPORT"
COMPILER_PREFIX = "TOSASPV_COMPILER_"
"""The compiler gets each variable that starts with this, under the rest of its name."""
BEST_PLAN, WHOLE_LADDER = "best", "ladder"
ILLEGAL_REPLY, UNSUPPORTED_REPLY = "illegal: ", "unsupported: "
PORT_NAME = "tensor %u, at set %u, binding %u, element %u"
"""A program's inputs and then its outputs are numbered together."""

_TEXTS = {
    "LAYER_NAME": LAYER_NAME,
    "PROGRAMS_VARIABLE": PROGRAMS_VARIABLE,
    "PYTHON_VARIABLE": PYTHON_VARIABLE,
    "LENIENT_VARIABLE": LENIENT_VARIABLE,
    "REPORT_VARIABLE": REPORT_VARIABLE,
    "COMPILER_PREFIX": COMPILER_PREFIX,
    "COMPILER_MODULE": "tosaspv.api.layer_compiler",
    "ILLEGAL_REPLY": ILLEGAL_REPLY,
    "UNSUPPORTED_REPLY": UNSUPPORTED_REPLY,
    "FAMILIES_VARIABLE": FAMILIES_VARIABLE,
    "BEST_PLAN": BEST_PLAN,
    "WHOLE_LADDER": WHOLE_LADDER,
    "PORT_NAME": PORT_NAME,
    "INSTRUCTION_SET": RULES.instruction_set,
    "EMULATION_PROFILE": RULES.emulation_profile,
}
_FOR_THE_APPLICATION = "vulkanMemoryModelDeviceScope"
"""Once `vulkanMemoryModel` is enabled, its own shaders need this to go on as before."""


def layer_files() -> dict[str, bytes]:
    """By their names. They compile together in one folder."""
    root = resources.files("tosaspv.native") / "c"
    files = (
        file for folder in ("include", "runtime", "layer") for file in (root / folder).iterdir()
    )
    sources = {file.name: file.read_bytes() for file in files}
    return dict(sorted(sources.items())) | {"layer_facts.h": "".join(_facts()).encode()}


def layer_manifest(library: Path) -> dict[str, object]:
    extensions = ("VK_ARM_data_graph", RULES.query_extension)
    layer = {
        "name": LAYER_NAME,
        "type": "INSTANCE",
        "library_path": str(library),
        "api_version": "1.3.0",
        "implementation_version": "1",
        "description": f"Data graphs on the kernels of tosaspv {__version__}",
        "device_extensions": [{"name": name, "spec_version": "1"} for name in extensions],
    }
    return {"file_format_version": "1.1.0", "layer": layer}


def _facts() -> Iterator[str]:
    homes = [
        (name, home)
        for home in STRUCTURES.values()
        for name in home.members
        if name in (*KERNEL_FEATURES, _FOR_THE_APPLICATION)
    ]
    lists = {
        "KERNEL_FEATURES": [f'{{"{name}", {of.type}, {of.members[name]}}}' for name, of in homes],
        "KERNEL_EXTENSIONS": [f'"{of.extension}"' for _, of in homes],
        "ELEMENT_BYTES_OF_FORMATS": [
            f"{{{format}, {dtype.numpy.itemsize}}}" for format, dtype in DTYPES.items()
        ],
    }
    yield "/* Written by native/layer_sources.py. */\n"
    yield from (f"#define {name} {json.dumps(text)}\n" for name, text in _TEXTS.items())
    yield from (f"#define {name} {', '.join(items)}\n" for name, items in lists.items())
