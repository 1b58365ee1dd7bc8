"""The commands. Each is a module with `configure(parser)` and `execute(arguments)`."""

from tosaspv.cli.frame import convert, main

__all__ = ["convert", "main"]
