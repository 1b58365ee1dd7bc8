"""Sliding windows as frameworks state them, and as TOSA needs them."""

from collections.abc import Sequence
from typing import NamedTuple

from tosaspv.decompose.layout import shapes
from tosaspv.decompose.layout.padding import Pads, pad, pad_axis
from tosaspv.decompose.operands import demand
from tosaspv.ir import Ints, Value


class Window(NamedTuple):
    """One entry in each field for each spatial axis of an image [N, *spatial, C]."""

    kernel: Ints
    stride: Ints
    dilation: Ints
    pads: tuple[tuple[int, int], ...]

    @staticmethod
    def of(
        kernel: Sequence[int],
        stride: Sequence[int] | None = None,
        dilation: Sequence[int] | None = None,
        pads: Pads | None = None,
    ) -> "Window":
        ones = (1,) * len(kernel)
        amounts = tuple((before, after) for before, after in pads or [(0, 0)] * len(kernel))
        window = Window(tuple(kernel), tuple(stride or ones), tuple(dilation or ones), amounts)
        statement = "the kernel, stride, dilation and pads must be for the same axes"
        demand(kernel and len({*map(len, window)}) == 1, "length", statement, **window._asdict())
        is_positive = min(*window.kernel, *window.stride, *window.dilation) > 0
        statement = "the kernel, stride and dilation must be at least 1"
        demand(is_positive, "window", statement, **window._asdict())
        return window

    @property
    def extents(self) -> Ints:
        """How many elements lie from the first tap to the last."""
        pairs = zip(self.kernel, self.dilation, strict=True)
        return tuple((taps - 1) * step + 1 for taps, step in pairs)

    @property
    def flat_pads(self) -> Ints:
        return tuple(amount for pair in self.pads for amount in pair)

    def same(self, sizes: Sequence[int], extra_first: bool = False) -> "Window":
        """Padded evenly, to give one result for each stride that starts within the image."""
        pads = []
        for size, extent, stride in self._per_axis(sizes):
            total = max((size - 1) // stride * stride + extent - size, 0)
            before = total - total // 2 if extra_first else total // 2
            pads.append((before, total - before))
        return self._replace(pads=tuple(pads))

    def output_sizes(self, sizes: Sequence[int], ceil_mode: bool = False) -> Ints:
        """With `ceil_mode` a last window may overhang, unless it would start past the image."""
        counts = []
        for (size, extent, stride), (before, after) in zip(
            self._per_axis(sizes), self.pads, strict=True
        ):
            travel = before + size + after - extent
            steps = -(-travel // stride) if ceil_mode else travel // stride
            counts.append(steps if ceil_mode and steps * stride >= before + size else steps + 1)
        statement = "the kernel must fit in the padded input"
        demand(min(counts) > 0, "window", statement, input=tuple(sizes), **self._asdict())
        return tuple(counts)

    def fitted(self, sizes: Sequence[int], counts: Sequence[int]) -> "Window":
        """Padded to end where the last of `counts` windows does. A negative amount crops."""
        per_axis = zip(self._per_axis(sizes), self.pads, counts, strict=True)
        pads = tuple(
            (before, (count - 1) * stride + extent - size - before)
            for (size, extent, stride), (before, _), count in per_axis
        )
        stride = tuple(s if count > 1 else 1 for s, count in zip(self.stride, counts, strict=True))
        return self._replace(pads=pads, stride=stride)

    def planar(self) -> "Window":
        """A window along one axis as one over an image of one row."""
        if len(self.kernel) > 1:
            return self
        return Window(
            (1, *self.kernel), (1, *self.stride), (1, *self.dilation), ((0, 0), *self.pads)
        )

    def _per_axis(self, sizes: Sequence[int]) -> list[tuple[int, int, int]]:
        statement = "the input must have a spatial axis for each of the kernel's"
        found = {"spatial": tuple(sizes), "kernel": self.kernel}
        demand(len(sizes) == len(self.kernel), "rank", statement, **found)
        return list(zip(sizes, self.extents, self.stride, strict=True))


def as_planar(x: Value) -> Value:
    """[N, W, C] as [N, 1, W, C]. Other ranks stay."""
    return shapes.unsqueeze(x, 1) if x.rank == 3 else x


def without_crops(x: Value, window: Window, fill: float) -> tuple[Value, Window]:
    """Crop the image where the window's pads are negative, as TOSA's cannot be."""
    is_lost = [
        min(before, 0) + size + min(after, 0) <= 0
        for size, (before, after) in zip(x.shape[1:-1], window.pads, strict=True)
    ]
    # An axis of which the windows see nothing must be padded before it is cropped.
    now = [
        pair if lost else (min(pair[0], 0), min(pair[1], 0))
        for pair, lost in zip(window.pads, is_lost, strict=True)
    ]
    later = tuple(
        (b - b_now, a - a_now) for (b, a), (b_now, a_now) in zip(window.pads, now, strict=True)
    )
    return pad(x, [(0, 0), *now, (0, 0)], fill=fill), window._replace(pads=later)


def taps_along(x: Value, window: Window, spatial_axis: int, fill: float) -> list[Value]:
    """For each tap of a fitted window along one spatial axis, what it sees at every step."""
    axis = spatial_axis + 1
    padded = pad_axis(x, axis, *window.pads[spatial_axis], fill)
    extent, stride = window.extents[spatial_axis], window.stride[spatial_axis]
    travel = padded.shape[axis] - extent
    offsets = range(0, extent, window.dilation[spatial_axis])
    return [shapes.slice_axis(padded, axis, at, at + travel + 1, stride) for at in offsets]
