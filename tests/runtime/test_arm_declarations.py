"""Our declarations of Arm's extensions, against the Khronos headers."""

import re

import cffi
import pytest

from tosaspv.runtime.vulkan import arm
from tosaspv.serializer.vulkan_formats import FORMATS, UNSIGNED_FORMATS
from tosaspv.toolchain.cache import HEADERS

STRUCTURES = re.findall(r"^} (Vk\w+);", arm.DECLARATIONS, re.MULTILINE)
FUNCTIONS = re.findall(r"\(\*(PFN_\w+)\)", arm.DECLARATIONS)
# conda-forge's headers are older than these. They are compared as soon as the headers have them.
RECENT = re.compile("TOSA|EngineOperationProperties|FPENCODING")


@pytest.fixture(scope="module")
def header():
    path = HEADERS.find("include/vulkan/vulkan_core.h")
    assert path, "the Vulkan headers are missing; run `tosaspv setup --dev`"
    text = re.sub(
        r"VK_DEFINE_\w*HANDLE\((\w+)\)\n", r"typedef struct \1_T* \1;\n", path.read_text()
    )
    return re.sub(r"VKAPI_PTR ", "", text)


@pytest.fixture(scope="module")
def numbers(header):
    found = re.findall(r"\b(VK_\w+)(?: = | +)(0x[0-9A-F]+|\d+)(?:U|ULL)?[,;\n]", header)
    return {name: int(value, 0) for name, value in found}


@pytest.fixture(scope="module")
def khronos(header, numbers):
    """The header's own declarations of those types, and of all that they mention."""
    typedefs = {}
    for match in re.finditer(r"^typedef [^;{]*(?:{[^}]*}[^;]*)?;", header, re.MULTILINE):
        name = re.search(r"\(\*(\w+)\)|(\w+);$", match[0])
        typedefs[name[1] or name[2]] = match[0]
    needed, pending = set(), [*STRUCTURES, *FUNCTIONS]
    while pending:
        name = pending.pop()
        if name in typedefs and name not in needed:
            needed.add(name)
            pending += re.findall(r"\w+", typedefs[name])
    source = "\n".join(text for name, text in typedefs.items() if name in needed)
    source = re.sub(r"(typedef enum (\w+)) {[^}]*}", r"\1 { \2_LAST = 0x7FFFFFFF }", source)
    ffi = cffi.FFI()
    ffi.cdef(re.sub(r"\[(VK_\w+)\]", lambda size: f"[{numbers[size[1]]}]", source))
    return ffi


def comparable(names, header):
    return [name for name in names if name in header or not RECENT.search(name)]


def layout(ffi, name):
    fields = ffi.typeof(name).fields
    return ffi.sizeof(name), [(key, field.offset, ffi.sizeof(field.type)) for key, field in fields]


def signature(ffi, name):
    function = ffi.typeof(name)
    arguments = [(ffi.sizeof(type), type.kind == "pointer") for type in function.args]
    return function.result.kind == "void", arguments


def test_structures_have_the_same_size_fields_and_offsets(header, khronos):
    names = comparable(STRUCTURES, header)
    assert len(names) > 20
    for name in names:
        assert layout(arm.ffi, name) == layout(khronos, name), name


def test_functions_have_the_same_arguments(header, khronos):
    names = comparable(FUNCTIONS, header)
    assert len(names) > 10
    for name in names:
        assert signature(arm.ffi, name) == signature(khronos, name), name


def test_constants_have_the_same_values(header, numbers):
    ours = vars(arm.constants) | dict([*FORMATS.values(), *UNSIGNED_FORMATS.values()])
    names = comparable(ours, header)
    assert len(names) > 30
    assert {name: ours[name] for name in names} == {name: numbers[name] for name in names}
