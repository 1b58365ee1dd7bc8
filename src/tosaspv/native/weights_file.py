"""The weights file: every route's constants and SPIR-V, each distinct one once.

The large constants come first, as they are. The rest is the *archive*, one raw LZMA stream of the
SPIR-V and the small constants, which are much alike from route to route.
"""

import functools
import hashlib
import lzma
import shutil
import tempfile
import zlib
from typing import BinaryIO

import numpy as np

from tosaspv.ir import Array
from tosaspv.native.compact_code import compacted
from tosaspv.program.tables import Blob

_ALIGNMENT = 16
_SMALL_BYTES = 2**14
_ROOM_FOR_CONSTANTS = 2**21
"""They unpack far more slowly than code, so the archive takes only this many bytes of them."""
_LZMA = {"id": lzma.FILTER_LZMA1, "lc": 3, "lp": 0, "pb": 0}
"""`runtime/archive.c` reads only these settings."""
_LEAST_WINDOW, _MOST_WINDOW = 2**12, 2**24


class Weights:
    """Collects blobs. The large ones go to a file, so that no route's stay in memory."""

    def __init__(self, packs_constants: bool) -> None:
        self._room = _ROOM_FOR_CONSTANTS if packs_constants else 0
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
        self._spool_checksum = 0
        self._archive = bytearray()
        self._constants: dict[bytes, Blob] = {}
        self._codes: dict[bytes, Blob] = {}

    def add(self, content: Array | bytes) -> Blob:
        if isinstance(content, bytes):
            data = memoryview(content)
        else:
            data = np.ascontiguousarray(content).reshape(-1).view(np.uint8).data
        digest = hashlib.sha256(data).digest()
        if digest not in self._constants:
            is_small = len(data) <= min(_SMALL_BYTES, self._room)
            self._room -= len(data) * is_small
            self._constants[digest] = self._archived(data) if is_small else self._spooled(data)
        return self._constants[digest]

    def add_code(self, code: bytes) -> Blob:
        digest = hashlib.sha256(code).digest()
        if digest not in self._codes:
            self._codes[digest] = self._archived(memoryview(compacted(code)))
        return self._codes[digest]

    def _archived(self, data: memoryview) -> Blob:
        blob = Blob(len(self._archive), len(data), is_archived=True)
        self._archive += data
        self._archive += bytes(-len(data) % _ALIGNMENT)
        return blob

    def _spooled(self, data: memoryview) -> Blob:
        blob = Blob(self._spool.tell(), len(data))
        for piece in (data, bytes(-len(data) % _ALIGNMENT)):
            self._spool.write(piece)
            self._spool_checksum = zlib.crc32(piece, self._spool_checksum)
        return blob

    @property
    def archived_bytes(self) -> int:
        """So far, and before they are compressed."""
        return len(self._archive)

    # What follows is for when all has been added.

    @functools.cached_property
    def _compressed(self) -> bytes:
        window = min(max(len(self._archive), _LEAST_WINDOW), _MOST_WINDOW)
        settings = _LZMA | {"dict_size": window}
        return lzma.compress(self._archive, lzma.FORMAT_RAW, filters=[settings])

    @property
    def archive_offset(self) -> int:
        return self._spool.tell()

    @property
    def size(self) -> int:
        return self.archive_offset + len(self._compressed)

    @property
    def checksum(self) -> int:
        return zlib.crc32(self._compressed, self._spool_checksum)

    def write(self, file: BinaryIO) -> None:
        self._spool.seek(0)
        shutil.copyfileobj(self._spool, file)
        file.write(self._compressed)

    def close(self) -> None:
        self._spool.close()
