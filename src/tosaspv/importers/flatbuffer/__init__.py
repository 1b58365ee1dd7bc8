"""The TOSA flatbuffer format (`.tosa`)."""

from tosaspv.importers.flatbuffer.reader import read_flatbuffer

__all__ = ["read_flatbuffer"]
