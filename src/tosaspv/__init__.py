"""Compile TOSA graphs to SPIR-V, validate them, and run them on Vulkan.

Each name is imported on first use, so that a command loads only what it needs.
"""

import importlib
from typing import TYPE_CHECKING

from tosaspv.version import __version__

__all__ = [
    "Constant",
    "Context",
    "DType",
    "DeviceError",
    "Fault",
    "FileError",
    "FoldLog",
    "FormatError",
    "Graph",
    "GraphError",
    "InputError",
    "NanMode",
    "Node",
    "ResizeMode",
    "RoundingMode",
    "Session",
    "Target",
    "TensorType",
    "ToolError",
    "TosaError",
    "UnsupportedError",
    "Value",
    "__version__",
    "fold",
    "from_torch",
    "load",
    "ops",
    "quantize",
    "rule",
    "save",
    "to_bytes",
    "validate",
]

if TYPE_CHECKING:
    from tosaspv import ops
    from tosaspv.api.loading import load
    from tosaspv.api.pytorch import from_torch
    from tosaspv.api.quantizing import quantize
    from tosaspv.api.saving import save, to_bytes
    from tosaspv.api.validator import validate
    from tosaspv.ir import (
        Constant,
        DeviceError,
        DType,
        Fault,
        FileError,
        FormatError,
        Graph,
        GraphError,
        InputError,
        NanMode,
        Node,
        ResizeMode,
        RoundingMode,
        TensorType,
        ToolError,
        TosaError,
        UnsupportedError,
        Value,
    )
    from tosaspv.ops.target import Target
    from tosaspv.passes import Context, FoldLog, rule
    from tosaspv.passes.folding import fold
    from tosaspv.runtime.session import Session
else:
    # The names that are not listed here are those of `tosaspv.ir`.
    _HOMES = {
        "from_torch": "api.pytorch",
        "load": "api.loading",
        "quantize": "api.quantizing",
        **dict.fromkeys(["save", "to_bytes"], "api.saving"),
        "validate": "api.validator",
        "Target": "ops.target",
        "Session": "runtime.session",
        **dict.fromkeys(["Context", "FoldLog", "rule"], "passes"),
        "fold": "passes.folding",
    }

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'tosaspv' has no attribute {name!r}")
        if name == "ops":
            return importlib.import_module("tosaspv.ops")
        home = importlib.import_module(f"tosaspv.{_HOMES.get(name, 'ir')}")
        globals()[name] = getattr(home, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
