"""Graphs to SPIR-V graph modules and back. docs/formats.md describes the encoding."""

from tosaspv.serializer.reading import deserialize, read_spv, require_data
from tosaspv.serializer.writing import Module, serialize

__all__ = ["Module", "deserialize", "read_spv", "require_data", "serialize"]
