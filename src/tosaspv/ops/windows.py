"""The geometry of sliding windows, which convolutions and poolings share."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tosaspv.ir import Array, Ints
from tosaspv.ops.conditions import expect_at_least, require, require_length, stop_unless

_BLOCK_ELEMENTS = 2**21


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


def covered(size: int, outputs: int, taps: int, stride: int, before: int) -> tuple[Array, Array]:
    """Where each window of a pooling starts and ends along one axis, without its padding."""
    corners = np.arange(outputs) * stride - before
    return np.maximum(corners, 0), np.minimum(corners + taps, size)


class Axis(NamedTuple):
    """Along this axis, output `o` at tap `k` reads `(o * stride + k * step + start) / gap`."""

    size: int
    taps: int
    stride: int
    step: int
    start: int
    gap: int = 1

    def sources(self, outputs: Array) -> tuple[Array, Array]:
        """For each of `outputs` and each tap, the input position, and whether it is a real one."""
        spread = outputs[:, None] * self.stride + np.arange(self.taps) * self.step + self.start
        position, remainder = np.divmod(spread, self.gap)
        return position, (position >= 0) & (position < self.size) & (remainder == 0)


def sliding_axes(sizes: Ints, kernel: Ints, pad: Ints, stride: Ints, dilation: Ints) -> list[Axis]:
    per_axis = zip(sizes, kernel, stride, dilation, pad[::2], strict=True)
    return [Axis(size, taps, by, step, -before) for size, taps, by, step, before in per_axis]


def transposed_axes(sizes: Ints, kernel: Ints, out_pad: Ints, stride: Ints) -> list[Axis]:
    per_axis = zip(sizes, kernel, out_pad[::2], stride, strict=True)
    return [Axis(size, taps, 1, -1, -before, gap) for size, taps, before, gap in per_axis]


def windows(image: Array, axes: Sequence[Axis], shape: Ints) -> Iterator[Array]:
    """The windows of the output pixels of `shape`, in blocks of [pixels, taps, channels]."""
    channels = image.shape[-1]
    pixels = np.concatenate([image.reshape(-1, channels), np.zeros((1, channels), image.dtype)])
    count = math.prod(shape[:-1])
    block = max(1, _BLOCK_ELEMENTS // (channels * math.prod(axis.taps for axis in axes)))
    for first in range(0, count, block):
        batch, *places = np.unravel_index(np.arange(first, min(first + block, count)), shape[:-1])
        source, is_real = batch[:, None], np.ones((len(batch), 1), bool)
        for axis, place in zip(axes, places, strict=True):
            position, inside = axis.sources(place)
            source = (source[:, :, None] * axis.size + position[:, None]).reshape(len(batch), -1)
            is_real = (is_real[:, :, None] & inside[:, None]).reshape(len(batch), -1)
        yield pixels.take(np.where(is_real, source, -1), axis=0)
