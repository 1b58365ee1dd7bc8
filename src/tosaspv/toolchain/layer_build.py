"""Builds the Vulkan layer into the user's cache, beside manifests for it and for Arm's layers."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tosaspv.ir import FileError, ToolError, UnsupportedError
from tosaspv.native.layer_sources import layer_files, layer_manifest
from tosaspv.toolchain.cache import HEADERS, cache_root
from tosaspv.toolchain.drivers import emulation_folder

LIBRARY = "libVkLayer_tosaspv.so"
C_FLAGS = ("-std=gnu11", "-D_GNU_SOURCE", "-pthread", "-fPIC", "-fvisibility=hidden")
_HEADER_PROBE = "#include <vulkan/vk_layer.h>\nVkDataGraphPipelineSessionARM session;\n"
_MOST_CHARACTERS_SHOWN = 2000


def layer_root() -> Path:
    return cache_root() / "layer"


def layer_folder() -> Path:
    """Where these sources are built, with this compiler, for this copy of Arm's layers."""
    if sys.platform != "linux":
        raise UnsupportedError("the Vulkan layer is for Linux only")
    settings = repr((layer_files(), _setting("CC"), _setting("CFLAGS"), _arm_folder()))
    return layer_root() / hashlib.sha256(settings.encode()).hexdigest()[:16]


def is_built(folder: Path) -> bool:
    return os.access(folder / LIBRARY, os.R_OK)


def build_command() -> list[str]:
    """The compiler and its flags. It says which tool is missing."""
    compiler = _setting("CC") or ["cc"]
    if not shutil.which(compiler[0]):
        raise ToolError(
            f"the Vulkan layer is built with a C compiler, and there is no {compiler[0]}",
            remedy="install GCC or Clang, or name one in CC",
        )
    command = [*compiler, *C_FLAGS, "-O2", *_setting("CFLAGS")]
    if headers := HEADERS.find("include"):
        return [*command, f"-I{headers}"]
    if _run([*command, "-fsyntax-only", "-x", "c", "-"], given=_HEADER_PROBE).returncode:
        raise ToolError(
            "the Vulkan layer is built with Vulkan's headers, and none has VK_ARM_data_graph",
            remedy="run `tosaspv setup --dev`",
        )
    return command


def build_layer(folder: Path) -> None:
    """The library comes last, so other processes find a whole layer or none."""
    command, files = build_command(), layer_files()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as name:
            draft = Path(name)
            for file, content in files.items():
                (draft / file).write_bytes(content)
            sources = [file for file in files if file.endswith(".c")]
            result = _run([*command, "-shared", *sources, "-ldl", "-o", LIBRARY], draft)
            if result.returncode:
                said = result.stdout.strip()[:_MOST_CHARACTERS_SHOWN]
                raise ToolError(f"{command[0]} cannot build the Vulkan layer:\n{said}")
            manifests = {"VkLayer_tosaspv.json": layer_manifest(folder / LIBRARY)}
            for file, manifest in (manifests | _arm_manifests()).items():
                (draft / file).write_text(json.dumps(manifest, indent=2), encoding="utf-8")
                (draft / file).replace(folder / file)
            (draft / LIBRARY).replace(folder / LIBRARY)
    except OSError as error:
        raise FileError(f"cannot build the Vulkan layer in {folder}: {error.strerror}") from None


def _setting(variable: str) -> list[str]:
    return shlex.split(os.environ.get(variable, ""))


def _run(
    command: Sequence[str], folder: Path | None = None, given: str = ""
) -> subprocess.CompletedProcess[str]:
    output = subprocess.PIPE
    return subprocess.run(
        command, input=given, stdout=output, stderr=subprocess.STDOUT, errors="replace", cwd=folder
    )


def _arm_folder() -> Path:
    if folder := emulation_folder():
        return folder
    raise ToolError(
        "the Vulkan layer runs above Arm's tensor layer, which is not installed",
        remedy="run `pip install ai-ml-emulation-layer-for-vulkan` (the `emulation` extra)",
    )


def _arm_manifests() -> dict[str, dict[str, object]]:
    """Theirs give bare file names, which would need a search path for libraries."""
    folder, manifests = _arm_folder(), {}
    for path in folder.rglob("VkLayer_*.json"):
        manifests[path.name] = manifest = json.loads(path.read_bytes())
        manifest["layer"]["library_path"] = str(folder / "lib" / manifest["layer"]["library_path"])
    return manifests
