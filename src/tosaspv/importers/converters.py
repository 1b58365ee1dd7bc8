"""Running a maker's converter. It gets its own process, as a damaged file can crash it."""

import contextlib
import importlib.metadata
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from subprocess import PIPE

from tosaspv.ir import FormatError, ToolError

_LEAST_SECONDS = 60
_SECONDS_PER_MEGABYTE = 1
_LEAST_MEMORY_BYTES = 2**29
_MEMORY_PER_FILE_BYTE = 64
_THREAD_STACK_BYTES = 2**23
_MOST_CHARACTERS_SHOWN = 300


def require_extra(file: str, purpose: str, package: str, extra: str) -> Path:
    """The folder in which `package` is installed."""
    try:
        return Path(str(importlib.metadata.distribution(package).locate_file("")))
    except importlib.metadata.PackageNotFoundError:
        remedy = f"run `pip install {package}` (the `{extra}` extra)"
        raise ToolError(f"{file}: reading {purpose} needs Arm's {package}; {remedy}") from None


def converted(tool: str, command: Sequence[str], data: memoryview, file: str) -> memoryview:
    """What `command` prints when it is given `data`."""
    seconds = _LEAST_SECONDS + _SECONDS_PER_MEGABYTE * (len(data) >> 20)
    try:
        process = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    except OSError as error:
        raise ToolError(f"{file}: {tool} could not be started: {error.strerror}") from None
    with process:
        try:
            _limit_memory(process.pid, len(data))
            output, complaints = process.communicate(bytes(data), seconds)
        except subprocess.TimeoutExpired:
            raise ToolError(f"{file}: {tool} did not finish in {seconds} s") from None
        finally:
            process.kill()
    if process.returncode < 0:
        raise FormatError(f"{file}: {tool} crashed on this file, which may be damaged")
    if process.returncode:
        raise FormatError(f"{file}: {tool} could not convert it: {_first_error(complaints)}")
    return memoryview(output)


def _limit_memory(process_id: int, file_bytes: int) -> None:
    """One damaged count in a small file can make a converter allocate gigabytes."""
    if sys.platform == "linux":
        import resource

        stacks = _THREAD_STACK_BYTES * (os.cpu_count() or 1)
        most = _LEAST_MEMORY_BYTES + stacks + _MEMORY_PER_FILE_BYTE * file_bytes
        with contextlib.suppress(OSError):  # It has ended, or already has a lower limit.
            resource.prlimit(process_id, resource.RLIMIT_DATA, (most, most))


def _first_error(complaints: bytes) -> str:
    lines = complaints.decode(errors="replace").strip().splitlines() or ["it gave no reason"]
    line = next((line for line in lines if "error" in line.lower()), lines[-1])
    shown = line.removeprefix("[ERROR] ")[:_MOST_CHARACTERS_SHOWN]
    return "".join(filter(str.isprintable, shown))
