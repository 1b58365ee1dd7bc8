"""What expansion and fusion know of a piece of work, whichever strategy does it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tosaspv.ir import Ints, Value


@dataclass(frozen=True)
class Problem:
    @property
    def work(self) -> int:
        """Its multiply-adds, or like operations, beyond one for each result."""
        return 0

    def weights_among(self, operands: Sequence[Value]) -> Value | None:
        """The operand whose layout a program decides once, for all the problems that use it."""
        return None


class Fusing(NamedTuple):
    """What may share the kernel of a strategy's anchor. Other operands are read from memory."""

    channel_views: Ints = ()
    """The operands that it reads through views which keep the last axis together."""
    any_views: Ints = ()
    """The operands that it reads through any view."""
    followers: bool = True
    """Elementwise operators run on its results before they are stored."""
    computed: Ints = ()
    """The operands that it computes itself: elementwise steps on an anchor that `has_elements`."""
    has_elements: bool = False
    """`Strategy.element` gives any one of its results inside another kernel."""
