"""The geometry of sliding windows, which convolutions and poolings share."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tosaspv.ir import Array, Ints
from tosaspv.ops.conditions import Violation, expect_at_least, require, require_length, stop_unless
from tosaspv.support.integers import ceil_div

_BLOCK_ELEMENTS = 2**21


def _demand(holds: object, rule: str, statement: str, /, **found: object) -> None:
    """Refuse a framework's window. Its importer knows the operator and its place, and adds them."""
    if not holds:
        raise Violation(rule, statement, found).error()


class Window(NamedTuple):
    """One entry in each field for each spatial axis of an image [N, *spatial, C].

    Along an axis, result `o` at tap `k` reads element `(o * stride + k * dilation - before) / gap`,
    if that is a whole number within the image. Only a transposed convolution has gaps above 1.
    """

    kernel: Ints
    stride: Ints
    dilation: Ints
    pads: tuple[tuple[int, int], ...]
    """Before and after."""
    gaps: Ints

    @staticmethod
    def of(
        kernel: Sequence[int],
        stride: Sequence[int] | None = None,
        dilation: Sequence[int] | None = None,
        pads: Sequence[tuple[int, int]] | None = None,
    ) -> "Window":
        ones = (1,) * len(kernel)
        amounts = tuple((before, after) for before, after in pads or [(0, 0)] * len(kernel))
        window = Window(
            tuple(kernel), tuple(stride or ones), tuple(dilation or ones), amounts, ones
        )
        statement = "the kernel, stride, dilation and pads must be for the same axes"
        _demand(kernel and len({*map(len, window)}) == 1, "length", statement, **window._shown())
        is_positive = min(*window.kernel, *window.stride, *window.dilation) > 0
        statement = "the kernel, stride and dilation must be at least 1"
        _demand(is_positive, "window", statement, **window._shown())
        return window

    @staticmethod
    def stated(kernel: Ints, stride: Ints, pad: Ints, dilation: Ints | None = None) -> "Window":
        """By the attributes of a TOSA operator."""
        return Window.of(kernel, stride, dilation, [*zip(pad[::2], pad[1::2], strict=True)])

    @staticmethod
    def transposed(kernel: Ints, stride: Ints, out_pad: Ints) -> "Window":
        """By the attributes of a TRANSPOSE_CONV2D, whose taps run backwards over spread pixels."""
        plain = Window.stated(kernel, stride, out_pad)
        return plain._replace(stride=plain.gaps, dilation=(-1,) * len(kernel), gaps=plain.stride)

    @property
    def before(self) -> Ints:
        return tuple(before for before, _ in self.pads)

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
            steps = ceil_div(travel, stride) if ceil_mode else travel // stride
            counts.append(steps if ceil_mode and steps * stride >= before + size else steps + 1)
        statement = "the kernel must fit in the padded input"
        _demand(min(counts) > 0, "window", statement, input=tuple(sizes), **self._shown())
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

    def counts(
        self, sizes: Sequence[int], steps: Sequence[int], with_padding: bool = False
    ) -> list[Array]:
        """Along each axis, how many taps of each of `steps` windows fall within the image."""
        counts = []
        for axis, (before, after) in enumerate(self.pads):
            first, end = (-before, sizes[axis] + after) if with_padding else (0, sizes[axis])
            corners = np.arange(steps[axis]) * self.stride[axis] - before
            short, past = (
                np.clip(-((corners - edge) // self.dilation[axis]), 0, self.kernel[axis])
                for edge in (first, end)
            )
            counts.append(past - short)
        return counts

    def planar(self) -> "Window":
        """A window along one axis as one over an image of one row."""
        if len(self.kernel) > 1:
            return self
        return Window.of(
            (1, *self.kernel), (1, *self.stride), (1, *self.dilation), ((0, 0), *self.pads)
        )

    def along(self, axis: int) -> "Window":
        """With one tap and no padding along every other axis."""
        single = Window.of((1,) * len(self.kernel))
        fields = zip(self, single, strict=True)
        return Window._make((*rest[:axis], own[axis], *rest[axis + 1 :]) for own, rest in fields)

    def sources(self, axis: int, size: int, outputs: Array) -> tuple[Array, Array]:
        """For each of `outputs` and each tap, the input position, and whether it is a real one."""
        taps = np.arange(self.kernel[axis]) * self.dilation[axis] - self.before[axis]
        position, between = np.divmod(outputs[:, None] * self.stride[axis] + taps, self.gaps[axis])
        return position, (position >= 0) & (position < size) & (between == 0)

    def _shown(self) -> dict[str, object]:
        return {name: field for name, field in self._asdict().items() if name != "gaps"}

    def _per_axis(self, sizes: Sequence[int]) -> list[tuple[int, int, int]]:
        statement = "the input must have a spatial axis for each of the kernel's"
        found = {"spatial": tuple(sizes), "kernel": self.kernel}
        _demand(len(sizes) == len(self.kernel), "rank", statement, **found)
        return list(zip(sizes, self.extents, self.stride, strict=True))


def output_sizes(sizes: Ints, kernel: Ints, pad: Ints, stride: Ints, dilation: Ints) -> Ints:
    require_length(2 * len(sizes), pad=pad)
    require_length(len(sizes), stride=stride, dilation=dilation)
    stop_unless(expect_at_least(0, pad=pad), expect_at_least(1, stride=stride, dilation=dilation))
    travels = [
        size - 1 + pad[2 * axis] + pad[2 * axis + 1] - (kernel[axis] - 1) * dilation[axis]
        for axis, size in enumerate(sizes)
    ]
    found = {"input": sizes, "kernel": kernel, "pad": pad, "stride": stride, "dilation": dilation}
    require(min(travels) >= 0, "window", "the kernel must fit in the padded input", **found)
    if any(travel % step for travel, step in zip(travels, stride, strict=True)):
        remedy = f"as it does with pad = {_dividing_pad(pad, travels, stride)}"
        statement = f"the stride must divide the padded input less the kernel, {remedy}"
        require(False, "exact-division", statement, **found)
    return tuple(travel // step + 1 for travel, step in zip(travels, stride, strict=True))


def _dividing_pad(pad: Ints, travels: Sequence[int], stride: Ints) -> list[int]:
    """Padding that no window reaches is dropped. If that is not enough, one more window fits."""
    result = list(pad)
    for axis, (travel, step) in enumerate(zip(travels, stride, strict=True)):
        after = pad[2 * axis + 1] - travel % step
        result[2 * axis + 1] = after if after >= 0 else after + step
    return result


def windows(image: Array, window: Window, shape: Ints) -> Iterator[Array]:
    """The windows of the output pixels of `shape`, in blocks of [pixels, taps, channels]."""
    channels = image.shape[-1]
    pixels = np.concatenate([image.reshape(-1, channels), np.zeros((1, channels), image.dtype)])
    count = math.prod(shape[:-1])
    block = max(1, _BLOCK_ELEMENTS // (channels * math.prod(window.kernel)))
    for first in range(0, count, block):
        batch, *places = np.unravel_index(np.arange(first, min(first + block, count)), shape[:-1])
        source, is_real = batch[:, None], np.ones((len(batch), 1), bool)
        for axis, (size, place) in enumerate(zip(image.shape[1:-1], places, strict=True)):
            position, inside = window.sources(axis, size, place)
            source = (source[:, :, None] * size + position[:, None]).reshape(len(batch), -1)
            is_real = (is_real[:, :, None] & inside[:, None]).reshape(len(batch), -1)
        yield pixels.take(np.where(is_real, source, -1), axis=0)
