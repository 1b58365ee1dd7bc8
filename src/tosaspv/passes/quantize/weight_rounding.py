"""Rounding constant weights to i8, with a scale for each output channel."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.ir import Array, DType, Ints, Node, Op
from tosaspv.ops.reference import constant_data

_LEVELS = 127
_MOST_SUMMED = 2**28 / 256
"""For the magnitudes of one channel's weights. Rounding at most doubles them, so that their
products with 8-bit operands sum to under 2**29."""
_MOST_BIAS = 2**29 - 2**24
_CHANNEL_AXES: dict[Op, int] = {ops.depthwise_conv2d: 2, ops.matmul: 1}
"""Of the weights whose output channels come last. The others have their input channels there."""


class Weights(NamedTuple):
    """A sum of products of `elements` and an operand's steps, times `scale`, is real.

    `scale` broadcasts against `elements`. `bias` is real, with one element for each channel.
    """

    elements: Array
    scale: Array
    bias: Array


class Filter:
    """The constant weight and bias of a convolution or MATMUL, whatever their layout."""

    def __init__(self, node: Node) -> None:
        self.weight = constant_data(node.inputs[1])
        self.channel_axis = _CHANNEL_AXES.get(node.op, -1)
        leads = node.op in _CHANNEL_AXES
        self.summed_axes: Ints = (0, 1) if leads else tuple(range(1, self.weight.ndim))
        bias = constant_data(node.inputs[2])  # A MATMUL has its zero point there, which is 0.
        self.bias = np.broadcast_to(np.nan_to_num(bias), node.output.shape[-1]).astype(np.float64)
        # Each result of these takes only a part of its channel's weights.
        is_batched = node.op is ops.matmul and len(self.weight) > 1
        self._sums_all = not is_batched and node.op is not ops.transpose_conv2d
        taps = (0, 1) if leads else range(1, self.weight.ndim - 1)
        is_window = self._sums_all and node.op is not ops.matmul
        self._tap_axes = [axis for axis in taps if is_window and self.weight.shape[axis] > 1]

    def along_channels(self, numbers: Array) -> Array:
        """A number, or one for each input channel, shaped to broadcast against the weight."""
        shape = [1] * self.weight.ndim
        shape[self.channel_axis] = -1
        return numbers.astype(np.float32).reshape(shape)

    @cached_property
    def gains(self) -> Array:
        """How much of the noise in each input channel reaches the results."""
        others = np.delete(np.arange(self.weight.ndim), self.channel_axis)
        return np.asarray(np.square(self.weight).sum(tuple(others), np.float64))

    def noise(self, operand_scale: Array, variance: Array) -> float:
        """What rounding the weights adds to the results, for input channels of that variance."""
        factors = operand_scale / operand_scale.max()
        folded = np.abs(self.weight) * self.along_channels(factors)
        step = folded.max(self.summed_axes, keepdims=True).astype(np.float64) / _LEVELS
        terms = step**2 / 12 * self.along_channels(variance / factors**2)
        return float(terms.mean() * self.weight.size)

    def rounded(self, operand_scale: Array, mean: Array) -> Weights:
        """For an operand with that scale. The bias cancels the error on its `mean` channels."""
        unit = float(operand_scale.max())
        steps = self.weight * self.along_channels(operand_scale / unit)
        bias = np.clip(self.bias, -unit * 2.0**100, unit * 2.0**100)  # It may be a mask.
        scale = self._scale(steps, bias / unit)
        elements = self._nearest(steps / scale).astype(np.int8)
        error = (elements * scale - steps) * self.along_channels(mean / operand_scale)
        drift = error.sum(self.summed_axes).reshape(-1) * self._sums_all
        drift = np.clip(drift, -scale.reshape(-1) * 2**23, scale.reshape(-1) * 2**23)
        return Weights(elements, scale.astype(np.float64) * unit, bias - drift * unit)

    def _nearest(self, steps: Array) -> Array:
        """Whole numbers, whose errors cancel over the taps of each kernel.

        Neighbouring pixels are alike, so the sum of a kernel's errors counts for far more than each
        does. The taps that were nearest to a half are rounded the other way, until it is least.
        """
        nearest = np.asarray(np.rint(steps))
        if not self._tap_axes:
            return nearest
        last = range(-len(self._tap_axes), 0)
        by_kernel = np.moveaxis(nearest - steps, self._tap_axes, last)
        errors = by_kernel.reshape(*by_kernel.shape[: last.start], -1)
        excess = np.rint(errors.sum(-1, keepdims=True))
        ranks = np.argsort(np.argsort(-errors * excess, kind="stable"))
        flips = (np.sign(excess) * (ranks < np.abs(excess))).reshape(by_kernel.shape)
        balanced = nearest - np.moveaxis(flips, last, self._tap_axes)
        return (
            balanced
            if np.abs(balanced).sum(self.summed_axes).max() <= 2 * _MOST_SUMMED
            else nearest
        )

    def remainder(self, first: Weights, operand_scale: Array) -> Weights:
        """Second weights, for what `first` rounded away. The two need no correction of the bias."""
        left = self.weight * self.along_channels(operand_scale) / first.scale - first.elements
        scale = self._scale(left, np.zeros_like(self.bias))
        elements = np.rint(left / scale).astype(np.int8)
        return Weights(elements, first.scale * scale, np.zeros_like(self.bias))

    def _scale(self, weight: Array, bias: Array) -> Array:
        magnitudes = np.abs(weight)
        scale = np.maximum(
            magnitudes.max(self.summed_axes, keepdims=True) / _LEVELS,
            magnitudes.sum(self.summed_axes, keepdims=True) / _MOST_SUMMED,
        )
        scale = np.maximum(scale, np.abs(bias).reshape(scale.shape) / _MOST_BIAS)
        # A channel of zeros takes any scale.
        least = max(float(scale.max()) * 2**-24, 2**-100)
        return np.asarray(np.where(scale > 0, scale, least), np.float32)


def row_scales(table: Array, dtype: DType) -> Array:
    """For an embedding table, each of whose rows is rounded to `dtype` at a scale of its own."""
    peaks = np.maximum(table.max(-1, keepdims=True), -table.min(-1, keepdims=True))
    return np.asarray(np.where(peaks > 0, peaks, peaks.max() or 1) / np.float32(dtype.range[1]))
