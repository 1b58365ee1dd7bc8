"""Graphs to SPIR-V graph modules and back. docs/formats.md describes the encoding."""

import importlib
from typing import TYPE_CHECKING

from tosaspv.serializer.writing import Module, serialize

__all__ = ["Module", "deserialize", "open_spv", "require_data", "serialize"]

if TYPE_CHECKING:
    from tosaspv.serializer.reading import deserialize, open_spv, require_data
else:

    def __getattr__(name: str) -> object:
        """The reader is imported on first use, since compiling a model does not need it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("tosaspv.serializer.reading"), name)
