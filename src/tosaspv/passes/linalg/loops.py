"""Tensors whose axes are a window reduction's loops, and the windows that slide over them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tosaspv.decompose.layout.moves import broadcast, cropped, places, reshaped, taken, transposed
from tosaspv.ir import Value
from tosaspv.ops.wide.indexing_maps import Extents, Index, Map


class Loops(NamedTuple):
    parallel: list[str]
    reduced: list[str]
    extents: Extents

    def size(self, loops: Sequence[str]) -> int:
        return math.prod(self.extents[loop] for loop in loops)

    def arranged(self, value: Value, order: Sequence[str], *axes: Sequence[str]) -> Value:
        """Rearrange elements that lie in `order`, so that each new axis runs through its loops.

        They are repeated along a loop that `order` lacks. A loop of one step may be left out.
        """
        wanted = [loop for axis in axes for loop in axis]
        present = [loop for loop in order if loop in wanted]
        permutation = [present.index(loop) for loop in wanted if loop in present]
        value = transposed(value, [self.extents[loop] for loop in present], permutation)
        shape = [self.extents[loop] if loop in present else 1 for loop in wanted]
        value = broadcast(value, shape, [self.extents[loop] for loop in wanted])
        return reshaped(value, [self.size(axis) for axis in axes])

    def as_result(self, value: Value, *axes: Sequence[str]) -> Value:
        """The window reduction's result, from a tensor whose axes run through these loops."""
        order = [loop for axis in axes for loop in axis]
        return self.arranged(value, order, *([loop] for loop in self.parallel))

    def read(self, value: Value, map: Map, *axes: Sequence[str]) -> Value:
        """The elements that `map` reads, arranged. Windows that overlap are written out."""
        starts, shape = [0] * value.rank, list(value.shape)
        gathered = []
        for axis, index in enumerate(map):
            if [factor for _, factor in index.terms] in ([], [1]):
                starts[axis], shape[axis] = index.offset, self.size(list(dict(index.terms)))
            else:
                gathered.append(axis)
        value = cropped(value, starts, shape)
        for axis in gathered:
            steps = [(self.extents[loop], factor) for loop, factor in map[axis].terms]
            value = taken(value, shape, axis, places(map[axis].offset, steps))
            shape[axis] = value.shape[1]
        return self.arranged(value, [loop for index in map for loop, _ in index.terms], *axes)


class Slide(NamedTuple):
    """An axis of an image that is read at `position * stride + tap * dilation`."""

    axis: int
    position: str
    tap: str
    stride: int
    dilation: int

    @property
    def span(self) -> str:
        """The name of a loop over all that the windows cover. No real loop can have it."""
        return f"{self.position}+{self.tap}"


def slides_of(image: Map, loops: Loops) -> list[Slide]:
    slides = []
    for axis, index in enumerate(image):
        factors = dict(index.terms)
        positions = [loop for loop in factors if loop in loops.parallel]
        taps = [loop for loop in factors if loop in loops.reduced]
        if len(positions) == len(taps) == 1 and min(factors.values()) > 0:
            position, tap = positions[0], taps[0]
            slides.append(Slide(axis, position, tap, factors[position], factors[tap]))
    return slides


def covered(
    value: Value, image: Map, loops: Loops, slides: Sequence[Slide], *axes: Sequence[str]
) -> Value:
    """As `Loops.read`, but keeping each of `slides` as its `span`, for TOSA to slide over."""
    extents, indices = dict(loops.extents), list(image)
    for slide in slides:
        low, high = image[slide.axis].reach(extents)
        extents[slide.span] = high - low + 1
        indices[slide.axis] = Index.of(slide.span)._replace(offset=low)
    return loops._replace(extents=extents).read(value, tuple(indices), *axes)


def spatial(slides: Sequence[Slide], role: str) -> list[list[str]]:
    """An axis for the `position`, `tap` or `span` of each slide, and at least two in all."""
    return [[]] * (2 - len(slides)) + [[getattr(slide, role)] for slide in slides]


def steps(slides: Sequence[Slide], role: str) -> list[int]:
    """The `stride` or `dilation` for each of the `spatial` axes."""
    return [1] * (2 - len(slides)) + [getattr(slide, role) for slide in slides]
