"""The commands. Each is a module with `configure(parser)` and `execute(arguments)`."""

from tosaspv.cli.frame import main

__all__ = ["main"]
