"""The user's cache folder, and the parts that `tosaspv setup` installs into it."""

import os
from pathlib import Path
from typing import NamedTuple

import platformdirs


def cache_root() -> Path:
    return platformdirs.user_cache_path("tosaspv", appauthor=False)


def kernels_root() -> Path:
    return cache_root() / "kernels"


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


SPIRV_TOOLS = Part("spirv-tools", "spirv-val and spirv-dis", ("spirv-tools >=2026.1",))
VULKAN = Part(
    "vulkan", "the Vulkan loader and lavapipe", ("libvulkan-loader >=1.4", "mesa-lavapipe >=26.2")
)
VALIDATION = Part("validation", "the Vulkan validation layer", ("vulkan-validation-layers >=1.4",))
HEADERS = Part(
    "headers", "the Vulkan and SPIR-V headers", ("libvulkan-headers >=1.4.341", "spirv-headers")
)
