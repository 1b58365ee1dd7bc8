"""Files in a cache that processes share. A damaged one counts as missing."""

import contextlib
import hashlib
import os
from pathlib import Path

from tosaspv.support.atomic import replace_file

MOST_ENTRIES = 4096
_DIGEST_BYTES = hashlib.sha256().digest_size


def read_entry(path: Path) -> bytes:
    """Nothing, if the entry is missing or damaged. Drivers trust these bytes, so we must check."""
    try:
        stored = path.read_bytes()
    except OSError:
        return b""
    with contextlib.suppress(OSError):
        os.utime(path)  # Entries go in the order of their last use.
    digest, data = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return data if hashlib.sha256(data).digest() == digest else b""


def write_entry(path: Path, data: bytes) -> None:
    """Other processes see the old entry or the new one. Raises `FileError` if it cannot be kept."""
    digest = hashlib.sha256(data).digest()
    replace_file(path, digest + data)
    # Listing a full folder costs more than writing an entry, so only one write in 64 does it.
    if digest[0] % 64 == 0:
        _drop_the_oldest(path.parent)


def _drop_the_oldest(folder: Path) -> None:
    with contextlib.suppress(OSError):  # Another process may be doing the same.
        entries = sorted(folder.iterdir(), key=lambda entry: entry.stat().st_mtime_ns)
        for entry in entries[:-MOST_ENTRIES]:
            entry.unlink(missing_ok=True)
