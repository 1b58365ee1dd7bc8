"""Finds and runs `spirv-val`, `spirv-dis` and `spirv-as`."""

import codecs
import contextlib
import functools
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tosaspv.ir import FormatError, ToolError
from tosaspv.toolchain.cache import SPIRV_TOOLS
from tosaspv.toolchain.processes import crash_of

OLDEST_VERSION = (2025, 4)
"""Of SPIRV-Tools: the oldest that is known to validate graph modules."""
_HEADER_BYTES = 256
_MOST_CHARACTERS_SHOWN = 300


class Tool(NamedTuple):
    path: str
    version: tuple[int, ...]
    """Empty if the program does not say."""

    def __str__(self) -> str:
        return f"{self.path} (version {_dotted(self.version) or 'unknown'})"


def spirv_val(code: bytes, environment: str = "vulkan1.3") -> str | None:
    """What `spirv-val` has against a module, or None if it accepts it.

    Raises `ToolError` when the tool is missing, too old or crashes, since that is no verdict.
    """
    result = _run("spirv-val", ["--target-env", environment], code)
    return None if result.returncode == 0 else _complaint(result)


def accepted_at_once(codes: Iterable[bytes], environment: str = "vulkan1.3") -> set[bytes]:
    """Modules that `spirv-val` accepts, found in two runs at most. Ask of the others one by one.

    Starting it takes twenty times as long as its work on a small module. Only a run that succeeds
    vouches for anything, so a release that cannot read a folder merely saves no time.
    """
    with contextlib.suppress(ToolError, OSError), tempfile.TemporaryDirectory() as folder:
        files = {Path(folder, f"{number}.spv"): code for number, code in enumerate(set(codes))}
        for file, code in files.items():
            file.write_bytes(code)
        for _ in range(2):
            result = _run("spirv-val", ["--target-env", environment], b"", folder)
            if result.returncode == 0:
                return set(files.values())
            for name in set(re.findall(r"\b\d+\.spv\b", _complaint(result))):
                if files.pop(Path(folder, name), None) is not None:
                    Path(folder, name).unlink()
    return set()


def spirv_dis(code: bytes) -> str:
    """A module as text."""
    result = _run("spirv-dis", ["--no-color"], code)
    if result.returncode != 0:
        raise ToolError(f"spirv-dis cannot read the module: {_complaint(result)}")
    return result.stdout.decode(errors="replace")


def spirv_as(text: bytes, file: str) -> bytes:
    """The module that `spirv-dis` text stands for. Ids that are numbers are kept."""
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = text.decode("utf-16", "replace").encode()
    lines = text.splitlines()  # `spirv-as` ends a comment only at a line feed.
    for number, line in enumerate(lines, 1):
        if b"\0" in line:  # `spirv-as` would silently take it for the end of the text.
            raise FormatError(f"{file}:{number}: the text has a NUL character")
    text = b"\n".join(lines)
    stated = re.search(rb"(?m)^; Version: (1\.[0-6])\s*$", text[:_HEADER_BYTES])
    version = stated[1].decode() if stated else "1.6"
    options = ["--preserve-numeric-ids", "--target-env", f"spv{version}", "-o", "-"]
    result = _run("spirv-as", options, text.removeprefix(codecs.BOM_UTF8))
    if result.returncode != 0:
        problem = "".join(filter(str.isprintable, _complaint(result)[:_MOST_CHARACTERS_SHOWN]))
        raise FormatError(f"{file}: spirv-as refused it: {problem.removeprefix('error: ')}")
    return result.stdout


def tool_path(name: str) -> str:
    """The system's copy of one of SPIRV-Tools if it is new enough, else the one set up."""
    on_path = shutil.which(name)
    if on_path and identify(on_path).version >= OLDEST_VERSION:
        return on_path
    if installed := SPIRV_TOOLS.find(f"bin/{name}") or SPIRV_TOOLS.find(f"bin/{name}.exe"):
        return str(installed)
    problem = f"{identify(on_path)} is too old" if on_path else f"{name} is not installed"
    raise ToolError(
        problem,
        remedy="run `tosaspv setup`, "
        f"or put SPIRV-Tools {_dotted(OLDEST_VERSION)} or later on the PATH",
    )


@functools.cache
def identify(path: str) -> Tool:
    try:
        banner = subprocess.run([path, "--version"], capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired):
        return Tool(path, ())
    match = re.search(rb"SPIRV-Tools v?(\d+)\.(\d+)", banner)
    return Tool(path, tuple(int(number) for number in match.groups()) if match else ())


def _run(
    name: str, options: list[str], code: bytes, source: str = "-"
) -> subprocess.CompletedProcess[bytes]:
    path = tool_path(name)
    try:
        result = subprocess.run([path, *options, source], input=code, capture_output=True)
    except OSError as error:
        raise ToolError(f"cannot run {path}: {error.strerror}") from None
    if crash := crash_of(result.returncode):
        raise ToolError(f"{name} crashed ({crash}), and gave no verdict")
    return result


def _complaint(result: subprocess.CompletedProcess[bytes]) -> str:
    text = (result.stderr or result.stdout).decode(errors="replace").strip()
    return text or f"exit status {result.returncode}"


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(str(number) for number in version)
