"""The variables with which a Vulkan application finds the layer, and the layer its programs."""

import contextlib
import ctypes.util
import hashlib
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from tosaspv.native import layer_sources as layer
from tosaspv.program.device_profile import SAFE_FAMILY, typical_device
from tosaspv.toolchain import drivers
from tosaspv.toolchain.cache import VULKAN
from tosaspv.toolchain.layer_build import layer_root

_ARM_LAYERS = ("VK_LAYER_ML_Graph_Emulation", "VK_LAYER_ML_Tensor_Emulation")
_MOST_UNUSED_SECONDS = 14 * 24 * 3600


def layer_variables(
    folder: Path,
    programs: Path | None = None,
    *,
    families: Sequence[str] = (),
    is_lenient: bool = False,
) -> dict[str, str]:
    """What to add to this process's environment, for the layer that is built in `folder`."""
    # The loader ignores the second if it has the first.
    search = "VK_LAYER_PATH" if os.environ.get("VK_LAYER_PATH") else "VK_ADD_LAYER_PATH"
    variables = {
        search: os.pathsep.join(dict.fromkeys([str(folder), *_listed(search)])),
        "VK_INSTANCE_LAYERS": os.pathsep.join(_layers()),
        layer.PROGRAMS_VARIABLE: str(programs.absolute() if programs else _cached_programs()),
        layer.PYTHON_VARIABLE: sys.executable,
    }
    if paths := _listed("PYTHONPATH"):
        absolute = (str(Path(path).absolute()) for path in paths)
        variables[f"{layer.COMPILER_PREFIX}PYTHONPATH"] = os.pathsep.join(absolute)
    if families:
        names = dict.fromkeys(typical_device(each).family for each in families)
        # The runtime takes the first plan that suits, and the safe one suits every device.
        variables[layer.FAMILIES_VARIABLE] = ",".join(sorted(names, key=SAFE_FAMILY.__eq__))
    if is_lenient:
        variables[layer.LENIENT_VARIABLE] = "1"
    return variables | _vulkan_that_was_set_up()


def _listed(variable: str) -> list[str]:
    return [*filter(None, os.environ.get(variable, "").split(os.pathsep))]


def _layers() -> list[str]:
    """Ours goes just above Arm's. Other layers that are asked for keep their places."""
    names = [name for name in _listed("VK_INSTANCE_LAYERS") if name != layer.LAYER_NAME]
    if _ARM_LAYERS[1] not in names:
        names = [*(name for name in names if name not in _ARM_LAYERS), *_ARM_LAYERS]
    names.insert(min(map(names.index, {*names} & {*_ARM_LAYERS})), layer.LAYER_NAME)
    return names


def _cached_programs() -> Path:
    """A folder for this compiler's programs, since two checkouts can share a version number."""
    root = layer_root() / "programs"
    for program in root.glob("*/*.program"):
        with contextlib.suppress(OSError):  # Another process may be doing the same.
            if time.time() - program.stat().st_mtime > _MOST_UNUSED_SECONDS:
                program.unlink()
                program.parent.rmdir()
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return root / hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]


def _vulkan_that_was_set_up() -> dict[str, str]:
    """Its libraries would stand in for the application's, so a system's own Vulkan is preferred."""
    if not drivers.loader_path() or (ctypes.util.find_library("vulkan") and _has_a_gpu()):
        return {}
    libraries = dict.fromkeys([*_listed("LD_LIBRARY_PATH"), str(VULKAN.prefix / "lib")])
    return {"LD_LIBRARY_PATH": os.pathsep.join(libraries)}


def _has_a_gpu() -> bool:
    from tosaspv.runtime.vulkan.devices import devices

    return any(device.kind != "CPU" for device in devices())
