"""Where a group's tensors lie, if not each in memory of its own. It is decided after fusion."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from tosaspv.codegen.kernel.storage import Frame
from tosaspv.ir import TensorType, Value


class Margins(NamedTuple):
    """The padding around `frame`, and the word that fills it."""

    frame: Frame
    word: int


class Site(NamedTuple):
    overwrites: Value | None = None
    """The part of the state in whose memory the root is stored."""
    frames: Mapping[Value, Frame] = MappingProxyType({})
    """For the root and what the group reads, if they lie inside larger tensors."""
    home: Value | None = None
    """The larger tensor that the root lies inside."""
    margins: Margins | None = None
    """What else of its home the group writes."""
    first_part: Value | None = None
    """If other groups write the root, each a part: the root of one of them."""

    def bytes_of(self, value: Value) -> int:
        """Those of the buffer in which the root, or a tensor that the group reads, lies."""
        found = self.frames.get(value)
        return TensorType(value.dtype, found.whole if found else value.shape).nbytes
