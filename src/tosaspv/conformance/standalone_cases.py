"""Cases that Arm's scenario runner runs alone, as on a phone, and what it leaves behind."""

import importlib.resources
import re
import stat
from pathlib import Path

import numpy as np

from tosaspv.api.arrays import numbered_files, numbered_files_in
from tosaspv.api.saving import module_files
from tosaspv.conformance.cases import read_array
from tosaspv.conformance.modules import CaseModule
from tosaspv.ir import Array, FileError
from tosaspv.serializer.reading import read_module
from tosaspv.support.atomic import Content, Unnamed, unnamed, write_files

SCRIPT = "run.sh"
_LOG = "runner.log"
"""Where the script keeps what the runner printed."""
_DEVICE = re.compile(r"Device: (.*?), Type:")
_DRIVER_VERSION = re.compile(r"driverVersion=(\d+)")
_ERROR = re.compile(r"ERROR: (.*)")


def write_script(root: Path) -> None:
    script = root / SCRIPT
    text = importlib.resources.files(__package__).joinpath(SCRIPT).read_bytes()
    write_files({script: Unnamed(text, lambda path: b"tosaspv conformance" in path.read_bytes())})
    script.chmod(script.stat().st_mode | stat.S_IXUSR)


def export(module: CaseModule, folder: Path) -> None:
    """Make `folder` a whole copy of the case, with nothing left of an earlier run."""
    code, path = read_module(module.path), folder / module.path.name
    was_exported = path.with_suffix(".scenario.json").exists()
    files: dict[Path, Content | None] = {}
    if folder.resolve() != module.case.folder.resolve():
        originals = filter(Path.is_file, module.case.folder.iterdir())
        files = {folder / each.name: each.read_bytes() for each in originals}
    files |= dict.fromkeys([*numbered_files_in(folder, "output"), folder / _LOG])
    files |= module_files(module.graph, code, path)
    files |= module_files(module.graph, code, path.with_suffix(".vgf"), scenario=True)
    files |= numbered_files(folder, "input", [np.atleast_1d(x) for x in module.input_arrays()])
    write_files(unnamed(files, lambda _: was_exported))


def outputs_left(module: CaseModule, folder: Path) -> list[Array]:
    """The results that the runner wrote."""
    results = []
    for position, (_, type) in enumerate(module.outputs):
        path = folder / f"output_{position}.npy"
        if not path.is_file():
            errors = _ERROR.findall(_log_in(folder))
            raise FileError(f"{path.name} is missing" + (f": {errors[-1]}" if errors else ""))
        results.append(read_array(path, type.dtype))
    return results


def device_in_log(folder: Path) -> str:
    """The device on which the runner says that it ran, or ""."""
    log = _log_in(folder)
    device, version = _DEVICE.search(log), _DRIVER_VERSION.search(log)
    return f"{device[1]}, driver version {int(version[1]):#x}" if device and version else ""


def _log_in(folder: Path) -> str:
    path = folder / _LOG
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
