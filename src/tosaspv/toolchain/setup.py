"""Installs tools and a driver from conda-forge into the user's cache."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import filelock

from tosaspv.ir import FileError, ToolError
from tosaspv.toolchain.cache import (
    C_LINTER,
    HEADERS,
    SPIRV_TOOLS,
    VALIDATION,
    VULKAN,
    Part,
    cache_root,
)
from tosaspv.toolchain.conda_settings import conda_forge_channel
from tosaspv.toolchain.processes import crash_of

_MOST_IDLE_SECONDS = 60


def setup(*, dev: bool = False, report: Callable[[str], None] = lambda line: None) -> None:
    """Install whatever is not yet installed. `dev` adds what the project's tests need.

    `report` is given a line about each part. Progress bars appear only on a terminal. A part that
    cannot be installed stays as it was.
    """
    parts = [SPIRV_TOOLS, VULKAN] + ([VALIDATION, HEADERS, C_LINTER] if dev else [])
    try:
        cache_root().mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(cache_root() / "setup.lock"):
            for part in parts:
                if not _is_current(part):
                    report(f"installing {part.purpose}")
                    _install(part)
                report(f"{part.purpose}: {part.prefix}")
    except OSError as error:
        raise FileError(f"cannot install into {cache_root()}: {error.strerror}") from None


def _is_current(part: Part) -> bool:
    return part.receipt.exists() and part.receipt.read_bytes() == _receipt_of(part)


def _receipt_of(part: Part) -> bytes:
    # Installed files name their prefix, so a cache that was moved must be installed again.
    return "\n".join([str(part.prefix), *part.packages]).encode(errors="surrogateescape")


def _install(part: Part) -> None:
    draft, old = (part.prefix.with_name(f".{part.name}.{role}") for role in ("draft", "old"))
    with contextlib.ExitStack() as leftovers:
        for folder in (draft, old):
            shutil.rmtree(folder, ignore_errors=True)
            leftovers.callback(shutil.rmtree, folder, ignore_errors=True)
        draft.mkdir(parents=True)
        _download_and_link(part, draft)
        _point_layers_at_their_libraries(draft, part.prefix)
        (draft / part.receipt.name).write_bytes(_receipt_of(part))
        try:
            if part.prefix.exists():
                part.prefix.rename(old)
            draft.rename(part.prefix)
        finally:
            if old.exists() and not part.prefix.exists():
                old.rename(part.prefix)


def _point_layers_at_their_libraries(draft: Path, prefix: Path) -> None:
    """A layer's manifest gives a bare file name, which is sought only in the system's folders."""
    for path in draft.glob("share/vulkan/explicit_layer.d/*.json"):
        manifest = json.loads(path.read_bytes())
        layer = manifest["layer"]
        layer["library_path"] = str(prefix / "lib" / layer["library_path"])
        path.unlink()  # It may be a hard link into the downloads.
        path.write_text(json.dumps(manifest), encoding="utf-8")


def _download_and_link(part: Part, draft: Path) -> None:
    """A slow server may take as long as it needs, but not one that sends nothing."""
    downloads, channel = cache_root() / "downloads", conda_forge_channel()
    job = {"channel": channel, "packages": part.packages}
    places = {"downloads": str(downloads), "draft": str(draft), "prefix": str(part.prefix)}
    server = "your mirror of conda-forge" if "://" in channel else channel
    refusal = f"cannot install {part.purpose} from {server}"
    remedy = "behind a firewall, name a mirror in CONDA_CHANNEL_ALIAS, or a proxy in HTTPS_PROXY"
    line = [sys.executable, "-P", str(Path(__file__).with_name("installer.py"))]
    request: bytes | None = json.dumps(job | places).encode()
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        try:
            size = _bytes_in(downloads, draft)
            while child.returncode is None:
                try:
                    said, _ = child.communicate(request, _MOST_IDLE_SECONDS)
                except subprocess.TimeoutExpired:
                    request, before, size = None, size, _bytes_in(downloads, draft)
                    if size == before:
                        problem = f"{refusal}: nothing has arrived for {_MOST_IDLE_SECONDS} s"
                        raise ToolError(problem, remedy=remedy) from None
        finally:
            child.kill()
    if child.returncode:
        reason = crash_of(child.returncode) or " ".join(said.decode(errors="replace").split())
        raise ToolError(f"{refusal}: {reason}", remedy=remedy if "://" in reason else "")


def _bytes_in(*folders: Path) -> int:
    total = 0
    for folder in folders:
        for parent, _, names in os.walk(folder):
            with contextlib.suppress(OSError):  # The installer has just moved it.
                total += sum(Path(parent, name).lstat().st_size for name in names)
    return total
