"""Limits on what is read or run. They are far above real use, and stop a hostile file early."""

MAX_RANK = 32
"""The highest rank of any TOSA level, and of a numpy 1 array."""

MAX_TENSOR_BYTES = 2**32
"""The largest tensor that is built, written or run. Checking a graph has no such limit."""

MAX_NESTING = 64
"""The deepest nesting of brackets, regions or composite constants in a file."""
