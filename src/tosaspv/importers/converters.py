"""Running a maker's converter. It gets its own process, as a damaged file can crash it."""

import importlib.metadata
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tosaspv.ir import FormatError, ToolError

_LEAST_SECONDS = 60
_SECONDS_PER_MEGABYTE = 1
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
        run = subprocess.run(command, input=data, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise ToolError(f"{file}: {tool} did not finish in {seconds} s") from None
    except OSError as error:
        raise ToolError(f"{file}: {tool} could not be started: {error.strerror}") from None
    if run.returncode < 0:
        raise FormatError(f"{file}: {tool} crashed on this file, which may be damaged")
    if run.returncode:
        raise FormatError(f"{file}: {tool} could not convert it: {_complaint(run.stderr)}")
    return memoryview(run.stdout)


def _complaint(output: bytes) -> str:
    lines = output.decode(errors="replace").strip().splitlines() or ["it gave no reason"]
    line = next((line for line in lines if "error" in line.lower()), lines[-1])
    shown = line.removeprefix("[ERROR] ")[:_MOST_CHARACTERS_SHOWN]
    return "".join(filter(str.isprintable, shown))
