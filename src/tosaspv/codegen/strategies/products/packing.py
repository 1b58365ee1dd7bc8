"""How a product's weights lie on the device. A program holds each weight in one such way."""

from typing import NamedTuple

from tosaspv.codegen.step_builder import Builder
from tosaspv.codegen.strategies.sums import centred
from tosaspv.ir import Value
from tosaspv.support.integers import ceil_div


class Panels(NamedTuple):
    """Weights in the order that a kernel reads them, so that neighbouring lanes read neighbours.

    That is [batches, blocks, steps, columns / together, lanes, together, depth]. A block has
    `columns` columns for each of `lanes`, and a step has `depth` elements.
    """

    columns: int
    lanes: int
    depth: int
    steps: int
    together: int

    @property
    def width(self) -> int:
        """The columns in a block."""
        return self.columns * self.lanes


class Packing(NamedTuple):
    """Any tile can read any packing. It is fastest on one whose sizes divide its own, or theirs."""

    channels: int
    """Each tap is padded with zeros to this many."""
    panels: Panels | None = None
    """Without them the weights stay [batches, columns, taps, channels]."""
    is_widened: bool = False
    """Narrow weights are stored as whole words."""

    def has_words_of(self, elements: int) -> bool:
        """Whether a term of this many narrow elements is always one word."""
        depth = self.panels.depth if self.panels else 0
        is_aligned = self.channels % elements == depth % elements == 0
        return elements == 1 or (is_aligned and not self.is_widened)

    def arranged(self, pack: Builder, filters: Value, zero_point: int) -> Value:
        weights = centred(pack, filters, zero_point) if zero_point else filters
        weights = pack.pad_to(weights, (*filters.shape[:3], self.channels))
        if self.panels:
            weights = _in_panels(pack, weights, self.panels)
        return centred(pack, weights, 0) if self.is_widened else weights


def _in_panels(pack: Builder, filters: Value, panels: Panels) -> Value:
    batches, columns, taps, channels = filters.shape
    blocks = ceil_div(columns, panels.width)
    matrix = pack.reshape(filters, (batches, columns, taps * channels))
    matrix = pack.pad_to(matrix, (batches, blocks * panels.width, panels.steps * panels.depth))
    runs = panels.columns // panels.together
    tiled = (batches, blocks, panels.lanes, runs, panels.together, panels.steps, panels.depth)
    return pack.transpose(pack.reshape(matrix, tiled), (0, 1, 5, 3, 2, 4, 6))
