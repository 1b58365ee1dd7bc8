"""A transposed convolution that wastes nothing on its gaps.

The results at one phase of the stride use only that phase's taps. So it is a plain convolution with
a set of channels for each phase, which are then interleaved.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.codegen.step_builder import Builder, constant
from tosaspv.codegen.strategies.products.examples import transposed_convolution
from tosaspv.codegen.strategies.products.problem import Product
from tosaspv.codegen.strategy import Draft, Strategy
from tosaspv.ir import DType, Ints, TensorType, Value
from tosaspv.ops.windows import Window
from tosaspv.program.device_profile import DeviceProfile


class _Phases(NamedTuple):
    """`size` neighbouring phases along one axis, which have `taps` taps each."""

    first: int
    size: int
    taps: int


def _quantized(draft: Draft) -> list[Value]:
    x, weight = draft.input((2, 4, 5, 3), DType.INT8), draft.weight((2, 3, 5, 3), DType.INT8)
    return [ops.transpose_conv2d(x, weight, [1, -2], 6, -5, (2, -2, -4, 4), (2, 3))]


@dataclass(frozen=True)
class ByPhases(Strategy[Product]):
    name = "by phases"
    reason = "most taps of a strided transposed convolution fall in its gaps"
    solves = Product
    examples = (transposed_convolution, _quantized)

    def refusals(self, problem: Product, device: DeviceProfile) -> Iterator[str]:
        if not problem.has_gaps:
            yield "it has no gaps"

    def cost(self, problem: Product, device: DeviceProfile) -> float:
        return 0

    def expand(self, build: Builder, problem: Product, operands: Sequence[Value]) -> Value:
        window = problem.geometry
        is_float = problem.input.dtype.is_float
        bands = []
        for rows in _phases(window, 0, is_float):
            parts = [
                _sums(build, problem, operands, rows, columns)
                for columns in _phases(window, 1, is_float)
            ]
            bands.append(_joined(build, parts, axis=4))
        sums = _joined(build, bands, axis=3)
        batch, height, width, *_, channels = sums.shape
        sums = build.transpose(sums, (0, 1, 3, 2, 4, 5))
        down, across = window.gaps
        image = build.reshape(sums, (batch, height * down, width * across, channels))
        return _framed(build, image, window.before, problem.result.shape)


def _phases(window: Window, axis: int, is_float: bool) -> list[_Phases]:
    """Taps added to even out the phases weigh 0, which would turn an infinite input into NaN."""
    gap = window.gaps[axis]
    taps, longer = divmod(window.kernel[axis], gap)
    if longer and is_float:
        return [_Phases(0, longer, taps + 1), _Phases(longer, gap - longer, taps)]
    return [_Phases(0, gap, taps + bool(longer))]


def _sums(
    build: Builder, problem: Product, operands: Sequence[Value], rows: _Phases, columns: _Phases
) -> Value:
    """[N, height, width, phases down, phases across, channels]."""
    input, filters, fill = operands
    pack, (down, across), channels = build.packing, problem.geometry.gaps, problem.columns
    tall, broad = (
        math.ceil(taps / gap)
        for taps, gap in zip(problem.geometry.kernel, (down, across), strict=True)
    )
    pixels = (input.shape[0], input.shape[1] + tall - 1, input.shape[2] + broad - 1)
    shape = (*pixels, rows.size, columns.size, channels)
    if not rows.taps * columns.taps:
        return constant(np.broadcast_to(np.float32(0), shape), DType.FP32)
    depth = problem.window[-1]
    weight = pack.reshape(filters, (channels, *problem.window))
    evened = (channels, tall * down, broad * across, depth)
    weight = pack.pad_to(weight, evened, problem.weight_zp)
    weight = pack.reshape(weight, (channels, tall, down, broad, across, depth))
    weight = pack.slice(
        weight,
        (0, 0, rows.first, 0, columns.first, 0),
        (channels, rows.taps, rows.size, columns.taps, columns.size, depth),
    )
    weight = pack.transpose(weight, (2, 4, 0, 1, 3, 5))
    weight = pack.reshape(weight, (1, math.prod(shape[3:]), rows.taps * columns.taps, depth))
    plain = replace(
        problem,
        filters=weight.type,
        geometry=Window.transposed((rows.taps, columns.taps), (1, 1), (0, 0, 0, 0)),
        result=TensorType(problem.result.dtype, (*pixels, weight.shape[1])),
    )
    return build.reshape(build.solve(plain, input, weight, fill), shape)


def _joined(build: Builder, parts: Sequence[Value], axis: int) -> Value:
    return build(ops.concat, *parts, axis=axis) if len(parts) > 1 else parts[0]


def _framed(build: Builder, image: Value, margins: Ints, shape: Ints) -> Value:
    """`image` moved down and right by `margins`, and cut or padded to `shape`."""
    before = (0, *margins, 0)
    after = np.subtract(shape, before) - image.shape
    padded = build.pad(image, np.maximum(before, 0), np.maximum(after, 0))
    return build.slice(padded, tuple(max(-margin, 0) for margin in before), shape)
