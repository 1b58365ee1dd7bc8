"""The weights file: every route's constants and SPIR-V, each distinct one once."""

import hashlib
import zlib
from typing import BinaryIO

import numpy as np

from tosaspv.ir import Array
from tosaspv.program.tables import Blob

_ALIGNMENT = 16


class Weights:
    """Collects blobs in `spool`, so that no route's packed weights stay in memory."""

    def __init__(self, spool: BinaryIO) -> None:
        self._spool = spool
        self._blobs: dict[bytes, Blob] = {}
        self.size = 0
        self.checksum = 0

    def add(self, content: Array | bytes) -> Blob:
        if isinstance(content, bytes):
            data = memoryview(content)
        else:
            data = np.ascontiguousarray(content).reshape(-1).view(np.uint8).data
        digest = hashlib.sha256(data).digest()
        if digest not in self._blobs:
            self._blobs[digest] = Blob(self.size, len(data))
            for piece in (data, bytes(-len(data) % _ALIGNMENT)):
                self._spool.write(piece)
                self.size += len(piece)
                self.checksum = zlib.crc32(piece, self.checksum)
        return self._blobs[digest]
