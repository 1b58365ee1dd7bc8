"""Finds the Vulkan loader, and the drivers that `tosaspv setup` installed."""

import contextlib
import ctypes
import fnmatch
import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from tosaspv.ir import DeviceError
from tosaspv.toolchain.cache import VULKAN
from tosaspv.toolchain.driver_failures import DriverFailure

_LOADERS = ("lib/libvulkan.so.1", "lib/libvulkan.1.dylib", "bin/vulkan-1.dll")
_LAVAPIPES = ("lib/libvulkan_lvp.so", "lib/libvulkan_lvp.dylib", "bin/vulkan_lvp.dll")
_LAVAPIPE_MANIFEST = "share/vulkan/icd.d/lvp_icd*.json"
_SELECT = "VK_LOADER_DRIVERS_SELECT"
_DISABLE = "VK_LOADER_DRIVERS_DISABLE"
_MACOS_PREFIXES = ("/opt/homebrew", "/usr/local", "/opt/local")
"""Of Homebrew, the Vulkan SDK and MacPorts. macOS does not search them."""


def loader_path() -> Path | None:
    """The loader that was set up: it finds the system's drivers too, and is newer than most.

    None leaves it to the system's search for libraries.
    """
    candidates = [*map(VULKAN.find, _LOADERS)]
    if sys.platform == "darwin":
        prefixes = filter(None, [os.environ.get("VULKAN_SDK"), *_MACOS_PREFIXES])
        candidates += [Path(prefix, "lib/libvulkan.1.dylib") for prefix in prefixes]
    return next((path for path in candidates if path and os.access(path, os.F_OK)), None)


def lavapipe_path() -> Path | None:
    """The library that was set up, unless the loader's variables say to use other drivers."""
    if VULKAN.find(_LAVAPIPE_MANIFEST) is None or variable_hiding_lavapipe():
        return None
    return next(filter(None, map(VULKAN.find, _LAVAPIPES)), None)


def variable_hiding_lavapipe() -> str | None:
    """The loader applies these to the drivers that it finds, but not to one that it is handed."""

    def is_among(variable: str) -> bool:
        manifest = VULKAN.find(_LAVAPIPE_MANIFEST) or Path("lvp_icd.json")
        patterns = os.environ.get(variable, "").lower().split(",")
        return any(fnmatch.fnmatchcase(manifest.name.lower(), pattern) for pattern in patterns)

    for variable in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES"):
        if os.environ.get(variable):
            return variable
    if os.environ.get(_SELECT):
        return None if is_among(_SELECT) else _SELECT
    return _DISABLE if is_among(_DISABLE) else None


def remedy_for_no_device(failures: Iterable[DriverFailure]) -> str:
    steps = [each.remedy for each in failures if each.is_of_nvidia][:1]
    to_use_the_cpu = []
    if variable := variable_hiding_lavapipe():
        to_use_the_cpu.append(f"unset {variable}, which hides lavapipe")
    if VULKAN.find(_LAVAPIPE_MANIFEST) is None or not variable:
        to_use_the_cpu.append("run `tosaspv setup` to install lavapipe")
    return "; or ".join([*steps, ", and ".join(to_use_the_cpu)])


@contextlib.contextmanager
def without_lavapipe() -> Iterator[None]:
    """Have the loader pass over lavapipe. conda-forge's looks in its own prefix before /usr."""
    before = os.environ.get(_DISABLE)
    os.environ[_DISABLE] = ",".join(filter(None, [before, "lvp_icd*"]))
    try:
        yield
    finally:
        if before is None:
            del os.environ[_DISABLE]
        else:
            os.environ[_DISABLE] = before


def offer_moltenvk() -> None:
    """On macOS, have the loader find the driver for the GPU that was set up."""
    if manifest := VULKAN.find("share/vulkan/icd.d/MoltenVK_icd.json"):
        add_search_path("VK_ADD_DRIVER_FILES", manifest)


def emulation_folder() -> Path | None:
    """Where Arm's emulation layers are, if they are installed. Release 0.12 moved them."""
    package = importlib.util.find_spec("emulation_layer")
    if package is None or package.origin is None:
        return None
    folders = (Path(package.origin).with_name(name) for name in ("binaries", "deploy"))
    return next((folder for folder in folders if any(folder.rglob("VkLayer_Graph.json"))), None)


def driver_entry(library: Path) -> int:
    """Load a driver, and give the address of its `vk_icdGetInstanceProcAddr`."""
    try:
        driver = load_library(library)
    except DeviceError:
        if library.suffix != ".so":
            raise
        # numpy, or the system's drivers, may have loaded older libraries of the names it needs.
        from tosaspv.toolchain.private_copies import private_copy

        driver = load_library(private_copy(library))
    return ctypes.cast(driver.vk_icdGetInstanceProcAddr, ctypes.c_void_p).value or 0


def load_library(path: Path) -> ctypes.CDLL:
    """Load a library by its path, so that whatever asks for it by name later finds it."""
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise DeviceError(f"cannot load {path.name}: {error}") from None


def add_search_path(variable: str, path: Path) -> None:
    paths = [entry for entry in os.environ.get(variable, "").split(os.pathsep) if entry]
    if str(path) not in paths:
        os.environ[variable] = os.pathsep.join([str(path), *paths])
