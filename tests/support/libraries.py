"""Building exported C libraries, and running them under the validation layer and sanitizers."""

import os
import subprocess
from pathlib import Path

import numpy as np
from support.commands import succeeding, user_environment

from tosaspv.toolchain.cache import HEADERS, VALIDATION, VULKAN
from tosaspv.toolchain.drivers import emulation_folder

STRICT = ["-Wall", "-Wextra", "-Werror"]
SANITIZED = ["-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
LANGUAGES = {"c": ["cc", "-std=c99", "-pedantic"], "c++": ["c++", "-x", "c++", "-std=c++11"]}
_ARM_LAYERS = emulation_folder()
# The validation layer has not heard of an extension that the specification requires.
_NEWER_THAN_THE_LAYER = "VK_ARM_data_graph_instruction_set_tosa"


def succeed(words, **options):
    words = [str(word) for word in words]
    result = subprocess.run(words, capture_output=True, text=True, errors="replace", **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def export(model, folder, *options):
    succeeding("export", model, "-o", folder, *options)
    return folder


def outputs_in(folder):
    return [np.load(path) for path in sorted(folder.glob("output_*.npy"))]


def loader():
    return VULKAN.find("lib/libvulkan.so.1")


def includes(*libraries, headers=None):
    folders = [headers or HEADERS.find("include"), libraries[0] / "include"]
    return [f"-I{folder}" for folder in (*folders, libraries[0] / "program", *libraries)]


def compile_runtime(library, folder, flags, headers=None):
    """The objects that every program shares: the runtime's, and those of `host` and `npy`."""
    folder.mkdir()
    sources = [*library.glob("runtime/*.c"), library / "program/host.c", library / "program/npy.c"]
    succeed([*flags, *includes(library, headers=headers), "-c", *sources], cwd=folder)
    return sorted(folder.glob("*.o"))


def link(program, main, libraries, objects, flags, headers=None):
    tables = [source for library in libraries for source in library.glob("*_model.c")]
    # The loader is named without a search path, which would hide the system's sanitizers.
    rest = ["-x", "none", *objects, loader(), "-Wl,--allow-shlib-undefined", "-o", program]
    succeed([*flags, *includes(*libraries, headers=headers), main, *tables, *rest])
    return program


def cmake(source, build, *definitions):
    found = [f"-DVulkan_INCLUDE_DIR={HEADERS.find('include')}", f"-DVulkan_LIBRARY={loader()}"]
    strict = f"-DCMAKE_C_FLAGS={' '.join(STRICT)}"
    environment = user_environment()
    succeed(["cmake", "-S", source, "-B", build, *found, strict, *definitions], env=environment)
    succeed(["cmake", "--build", build], env=environment)
    return build


def environment(*, emulated=False, validated=True):
    """lavapipe, with or without Arm's layers."""
    libraries, manifests, layers = [VULKAN.prefix / "lib"], [], []
    if validated:
        libraries.append(VALIDATION.prefix / "lib")
        manifests.append(VALIDATION.find("share/vulkan/explicit_layer.d"))
        layers.append("VK_LAYER_KHRONOS_validation")
    if emulated:
        libraries.append(_ARM_LAYERS / "lib")
        manifests.append(_ARM_LAYERS / "share/vulkan/explicit_layer.d")
        layers += ["VK_LAYER_ML_Graph_Emulation", "VK_LAYER_ML_Tensor_Emulation"]
    return os.environ | {
        "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)),
        "VK_DRIVER_FILES": str(VULKAN.find("share/vulkan/icd.d/*.json")),
        "VK_LAYER_PATH": os.pathsep.join(map(str, manifests)),
        "VK_INSTANCE_LAYERS": os.pathsep.join(layers),
        "VK_LAYER_VALIDATE_SYNC": "1",
        "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1",
        "VK_LAYER_REPORT_FLAGS": "error,warn",
        # What a driver keeps for itself would count as leaked once it was unloaded.
        "VK_LOADER_DISABLE_DYNAMIC_LIBRARY_UNLOADING": "1",
        "LSAN_OPTIONS": f"suppressions={Path(__file__).with_name('others_leaks.txt')}"
        ":print_suppressions=0",
    }


def run(*words, **layers):
    """The finished process. The validation layer and the sanitizers must have said nothing."""
    result = subprocess.run(
        [str(word) for word in words],
        env=environment(**layers),
        capture_output=True,
        text=True,
        errors="replace",
    )
    said = result.stdout + result.stderr
    messages = [part for part in said.split("Validation ")[1:] if _NEWER_THAN_THE_LAYER not in part]
    assert not messages and "Sanitizer" not in said and "runtime error" not in said, said
    return result
