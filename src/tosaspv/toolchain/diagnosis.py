"""What this machine has of the tools, drivers and extras, and the remedy for each gap."""

import importlib.util
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tosaspv.ir import TosaError
from tosaspv.toolchain.cache import cache_root
from tosaspv.toolchain.driver_failures import DriverFailure
from tosaspv.toolchain.tools import identify, tool_path

_EXTRAS = (
    ("onnx", "onnx", "onnx", "reading .onnx files"),
    ("torch", "torch", "torch", "from_torch"),
    ("bytecode", "tosa_tools", "tosa-tools", "reading MLIR bytecode"),
    ("conformance", "tosa_tools", "tosa-tools", "generating conformance cases"),
)
_GPU_FILES = Path("/dev/dri")


class Finding(NamedTuple):
    subject: str
    ok: bool
    detail: str
    remedy: str = ""
    is_needed: bool = False
    """Without this, compiling or the compute backend does not work in full."""
    features: tuple[str, ...] = ()
    """Further lines, about a device."""


def gap(subject: str, error: TosaError, *, is_needed: bool) -> Finding:
    return Finding(subject, False, error.problem, error.remedy, is_needed)


def tools() -> Iterator[Finding]:
    for name in ("spirv-val", "spirv-dis"):
        try:
            yield Finding(name, True, str(identify(tool_path(name))), is_needed=True)
        except TosaError as error:
            yield gap(name, error, is_needed=True)


def drivers(failures: Iterable[DriverFailure]) -> Iterator[Finding]:
    """What may be hiding a GPU."""
    for each in failures:
        detail = f"{each.driver} {each.verdict}"
        yield Finding("driver", False, detail, each.remedy, features=(each.reason,))
    # Mesa's drivers report no device, and no reason, when they may not open its file.
    for file in sorted(_GPU_FILES.glob("renderD*")):
        if not os.access(file, os.R_OK | os.W_OK):
            remedy = "join the group that owns it, usually `render`, and log in again"
            yield Finding("driver", False, f"the GPU at {file} cannot be opened", remedy)


def extras() -> Iterator[Finding]:
    for extra, module, packages, purpose in _EXTRAS:
        if importlib.util.find_spec(module):
            yield Finding(f"{extra} extra", True, f"installed, for {purpose}")
        else:
            remedy = f"run `pip install {packages}`"
            yield Finding(f"{extra} extra", False, f"not installed; only for {purpose}", remedy)


def cache() -> Finding:
    root = cache_root()
    nearest = next(path for path in (root, *root.parents) if os.access(path, os.F_OK))
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        return Finding("cache", True, str(root))
    remedy = f"make {nearest} a writable folder, or set XDG_CACHE_HOME to one"
    return Finding("cache", False, f"{root} cannot be written", remedy)
