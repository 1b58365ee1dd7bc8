"""An LSTM of i8 activations and weights, whose gates and cell have 16 bits."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.litert import fixed_arrays, fixed_values
from tosaspv.decompose.litert.unary_kernels import ratio_in_f32, rescaled
from tosaspv.decompose.math import products
from tosaspv.decompose.nn.recurrent import State
from tosaspv.decompose.operands import filled
from tosaspv.decompose.quantized.encoding import every_element
from tosaspv.decompose.quantized.lookups import gathered_from
from tosaspv.decompose.quantized.scaling import centred, limited, narrowed, shifted_away
from tosaspv.ir import Array, DType, UnsupportedError, Value
from tosaspv.ops.quantized_types import Encoding, Quantized

GATE_SCALE = 2.0**-12
"""Of what goes into a gate's activation, which thus has three whole bits."""

_GATE_WHOLE_BITS = 3
_WIDE = Encoding(1, dtype=DType.INT32)
_I16 = Encoding(1, dtype=DType.INT16)


class Gate(NamedTuple):
    input_weight: Quantized
    recurrent_weight: Quantized
    bias: Value
    peephole: Quantized | None
    norm_weight: Quantized | None
    scale: float
    """Of the sums: `GATE_SCALE`, unless they are normalized."""


class Projection(NamedTuple):
    weight: Quantized
    bias: Value | None
    clip: float


class IntegerLstm:
    """A `recurrent.Cell`, whose state is its output and its cell."""

    def __init__(
        self,
        gates: Sequence[Gate],
        projection: Projection | None,
        cell_clip: float,
        *,
        input: Encoding,
        cell: Encoding,
        hidden: Encoding,
        output: Encoding,
    ) -> None:
        """The gates are input, forget, cell and output. The first may be left to the second."""
        self._gates, self._projection = gates, projection
        self._input, self._hidden, self._output = input, hidden, output
        self._cell_power = round(math.log2(cell.scale))
        if not -15 <= self._cell_power <= -9:
            raise UnsupportedError(f"its cell's scale must be 2**-15 to 2**-9, not {cell.scale:g}")
        self._cell_limit = _limit(cell_clip, cell)
        self._recurrence, self._recurrent_scales = self._stacked(
            [gate.recurrent_weight for gate in gates], output
        )

    def project(self, x: Value) -> Value:
        weight, scales = self._stacked([gate.input_weight for gate in self._gates], self._input)
        bias = None
        if not self._gates[-1].norm_weight:
            bias = shapes.concatenate([gate.bias for gate in self._gates], 0)
        return rescaled(products.linear(x, weight, bias, self._input.zero_point), scales, _I16)

    def step(self, projected: Value, state: State) -> State:
        output, cell = state
        recalled = products.linear(output, self._recurrence, None, self._output.zero_point)
        sums = ops.add(centred(projected), rescaled(recalled, self._recurrent_scales, _WIDE))
        parts = shapes.split(narrowed(sums, DType.INT16), [cell.shape[-1]] * len(self._gates), -1)
        *first, forget, candidate = (
            self._gate(gate, part, cell)
            for gate, part in zip(self._gates, parts[:-1], strict=False)
        )
        keep = _logistic(forget)
        admit = _logistic(first[0]) if first else ops.bitwise_xor(keep, 2**15 - 1)
        added = ops.mul(admit, _tanh(candidate, _GATE_WHOLE_BITS))
        kept = shifted_away(ops.mul(keep, cell), 15)
        cell = narrowed(ops.add(kept, shifted_away(added, 30 + self._cell_power)), DType.INT16)
        cell = limited(cell, -self._cell_limit, self._cell_limit)
        show = _logistic(self._gate(self._gates[-1], parts[-1], cell))
        return [self._emitted(ops.mul(show, _tanh(cell, 15 + self._cell_power))), cell]

    def _stacked(self, weights: Sequence[Quantized], x: Encoding) -> tuple[Value, Array]:
        """One matrix for all gates, and the scale of each row's sum."""
        pairs = zip(weights, self._gates, strict=True)
        scales = [ratio_in_f32([weight.scale, x.scale], [gate.scale]) for weight, gate in pairs]
        matrix = shapes.concatenate([weight.value for weight in weights], 0)
        return matrix, np.repeat(scales, weights[0].value.shape[0])

    def _gate(self, gate: Gate, sums: Value, cell: Value) -> Value:
        if gate.peephole:
            scale = ratio_in_f32([2.0**self._cell_power, gate.peephole.scale], [gate.scale])
            seen = ops.mul(cell, shapes.with_rank(gate.peephole.value, cell.rank))
            sums = narrowed(ops.add(centred(sums), rescaled(seen, scale, _WIDE)), DType.INT16)
        return _normalized(sums, gate.norm_weight, gate.bias) if gate.norm_weight else sums

    def _emitted(self, hidden: Value) -> Value:
        scale = ratio_in_f32([2.0**-30], [self._hidden.scale])
        if self._projection is None:
            return rescaled(hidden, scale, self._hidden)
        # On the way to a projection LiteRT negates this zero point, and 128 is none of TOSA's.
        weight, bias, clip = self._projection
        zero_point = self._hidden.zero_point
        mirrored = narrowed(ops.sub(rescaled(hidden, scale, _WIDE), zero_point), DType.INT8)
        offsets = products.linear(
            filled(zero_point, DType.INT8, hidden.shape[1:]), weight.value, bias
        )
        sums = products.linear(mirrored, weight.value, offsets)
        scale = ratio_in_f32([weight.scale, self._hidden.scale], [self._output.scale])
        limit = _limit(clip, self._output)
        return limited(rescaled(sums, scale, self._output), -limit, limit)


def _limit(clip: float, encoding: Encoding) -> int:
    """The greatest magnitude. A clip of less than one step is none."""
    steps = (
        int(min(ratio_in_f32([clip], [encoding.scale]), encoding.dtype.range[1])) if clip > 0 else 0
    )
    return steps or 2**encoding.dtype.bits


def _logistic(x: Value) -> Value:
    return gathered_from(_table(is_tanh=False, whole=_GATE_WHOLE_BITS), centred(x, -(2**15)))


def _tanh(x: Value, whole: int) -> Value:
    return gathered_from(_table(is_tanh=True, whole=whole), centred(x, -(2**15)))


@functools.cache
def _table(is_tanh: bool, whole: int) -> Value:
    function = fixed_arrays.tanh if is_tanh else fixed_arrays.logistic
    return ops.const(function(every_element(DType.INT16), whole, 16)[None, :, None], DType.INT16)


def _normalized(x: Value, weight: Quantized, bias: Value) -> Value:
    wide, axis, count = centred(x), x.rank - 1, x.shape[-1]
    total = ops.reduce_sum(wide, axis)
    whole = ops.intdiv(total, count)
    fraction = ops.intdiv(ops.mul(ops.sub(total, ops.mul(whole, count)), 2**10), count)
    mean = ops.add(ops.mul(whole, 2**10), fraction)
    variance = _variance(wide, ops.abs(mean))
    least = max(1, min(int(np.float32(10000) * np.float32(weight.scale)), 2**30))
    factor = fixed_values.inverse_root(ops.select(ops.greater(variance, 0), variance, least))
    unit = fixed_values.scaled(ops.sub(ops.mul(wide, 2**10), mean), *factor)
    weights, biases = (shapes.with_rank(each, x.rank) for each in (centred(weight.value), bias))
    affine = shifted_away(ops.add(ops.mul(unit, weights), biases), 10)
    return rescaled(affine, weight.scale / GATE_SCALE, _I16, bound=2**22)


def _variance(x: Value, mean: Value) -> Value:
    """`(sum(x**2) * (2**20 // count) - mean**2) >> 20`, in digits of ten bits."""

    def digits(number: Value) -> tuple[Value, Value]:
        return ops.logical_right_shift(number, 10), ops.bitwise_and(number, 2**10 - 1)

    upper, low = digits(ops.mul(x, x))
    high, middle = digits(upper)
    whole, fraction = digits(mean)
    taken = ops.mul(fraction, fraction), ops.mul(ops.mul(whole, fraction), 2), ops.mul(whole, whole)
    carry = None
    for digit, less in zip((low, middle, high), taken, strict=True):
        place = ops.sub(ops.mul(ops.reduce_sum(digit, x.rank - 1), 2**20 // x.shape[-1]), less)
        carry = ops.add(place, ops.arithmetic_right_shift(carry, 10)) if carry else place
    assert carry
    return carry
