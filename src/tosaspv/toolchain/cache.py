"""The user's cache folder, and the parts that `tosaspv setup` installs into it."""

import contextlib
import errno
import logging
import os
import shutil
import sys
import time
from pathlib import Path
from typing import NamedTuple

import platformdirs

from tosaspv.version import __version__

_MOST_UNUSED_SECONDS = 14 * 24 * 3600
"""Of another release's kernels. Two environments may each be using their own."""


def cache_root() -> Path:
    return platformdirs.user_cache_path("tosaspv", appauthor=False)


def kernels_root() -> Path:
    return cache_root() / "kernels"


def kernel_folder(device_key: str) -> Path | None:
    """Where to keep what is compiled for a device. None, with a note, if nothing can be kept."""
    folder = kernels_root() / f"{__version__}-{device_key}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    except OSError as error:
        message = "cannot write the cache %s: %s; kernels are compiled anew each time"
        logging.getLogger("tosaspv").warning(message, folder, error.strerror)
        return None
    with contextlib.suppress(OSError):
        os.utime(folder)
        for other in kernels_root().glob("[0-9]*-*"):
            is_unused = time.time() - other.stat().st_mtime > _MOST_UNUSED_SECONDS
            if is_unused and not other.name.startswith(f"{__version__}-"):
                shutil.rmtree(other, ignore_errors=True)
    return folder


class Part(NamedTuple):
    """Packages from conda-forge. Each part has its own prefix, so none holds back another."""

    name: str
    purpose: str
    packages: tuple[str, ...]

    @property
    def prefix(self) -> Path:
        return cache_root() / "packages" / self.name

    @property
    def receipt(self) -> Path:
        """Written last, so an interrupted installation has none."""
        return self.prefix / "installed.txt"

    def find(self, pattern: str) -> Path | None:
        """The installed file that matches a glob pattern, if there is one."""
        if not os.path.exists(self.receipt):  # noqa: PTH110 (Path.exists raises if unreadable)
            return None
        matches = [*self.prefix.glob(pattern), *self.prefix.glob(f"Library/{pattern}")]
        return min(matches, default=None)


def vulkan_part(platform: str) -> Part:
    packages = ("libvulkan-loader >=1.4", "mesa-lavapipe >=26.2")
    if platform == "darwin":  # Apple ships no Vulkan driver for its GPUs.
        return Part("vulkan", "the Vulkan loader, MoltenVK and lavapipe", (*packages, "moltenvk"))
    return Part("vulkan", "the Vulkan loader and lavapipe", packages)


SPIRV_TOOLS = Part("spirv-tools", "spirv-val and spirv-dis", ("spirv-tools >=2026.1",))
VULKAN = vulkan_part(sys.platform)
VALIDATION = Part("validation", "the Vulkan validation layer", ("vulkan-validation-layers >=1.4",))
C_LINTER = Part("clang-tools", "clang-tidy, for the C library", ("clang-tools >=19",))
HEADERS = Part(
    "headers", "the Vulkan and SPIR-V headers", ("libvulkan-headers >=1.4.341", "spirv-headers")
)
