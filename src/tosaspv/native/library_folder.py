"""Which files in a library's folder an earlier export wrote, and so may be replaced.

The settings file has a checksum of each source, which also tells one that its user has edited.
"""

import re
import zlib
from collections.abc import Mapping
from pathlib import Path

from tosaspv.support.atomic import Content, Data, unnamed

_SETTINGS_FILE = "model.cmake"


def with_settings(
    folder: Path, sources: Mapping[str, bytes], settings: str, weights: Mapping[str, Data]
) -> dict[Path, Content | None]:
    """The files for `write_files`, from their paths within the folder."""
    path = folder / _SETTINGS_FILE
    earlier = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    is_a_library = earlier.startswith(settings.splitlines()[0])
    listed = re.findall(r"^# ([0-9a-f]{8}) (\S+)$", earlier, re.MULTILINE)
    checksums: dict[str, str] = {name: checksum for checksum, name in listed if is_a_library}

    def is_ours(file: Path) -> bool:
        name = file.relative_to(folder).as_posix()
        if name in checksums:
            return checksums[name] == _checksum(file.read_bytes())
        if name in weights:
            return f"{file.stem}_model.c" in checksums or (is_a_library and not checksums)
        return is_a_library and (file == path or not checksums)  # Older exports list none.

    # Those of a model that was exported here under another name stay listed.
    latest = checksums | {name: _checksum(data) for name, data in sources.items()}
    settings += "".join(f"# {latest[name]} {name}\n" for name in sorted(latest))
    files: dict[str, Data] = {**sources, **weights, _SETTINGS_FILE: settings.encode()}
    return unnamed({folder / name: data for name, data in files.items()}, is_ours)


def _checksum(source: bytes) -> str:
    """Version control may have changed the ends of its lines."""
    lines = source.replace(b"\r\n", b"\n")
    return f"{zlib.crc32(lines):08x}"
