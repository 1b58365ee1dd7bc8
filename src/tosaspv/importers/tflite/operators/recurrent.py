"""Recurrent layers, which are unrolled."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.litert import lstm, svdf
from tosaspv.decompose.math import arithmetic, products, reductions
from tosaspv.decompose.nn import normalization, recurrent
from tosaspv.importers.tflite import options
from tosaspv.importers.tflite.calls import Call, translates
from tosaspv.importers.tflite.fused_activation import activated
from tosaspv.importers.tflite.model import ABSENT
from tosaspv.importers.tflite.tensors import encoding_of
from tosaspv.ir import DType, UnsupportedError, Value
from tosaspv.ops.quantized_types import Quantized

_NORM_EPSILON = 1e-8
_INPUT, _FORGET, _CELL, _OUTPUT = range(4)

_LstmOptions = options.LSTM | options.UnidirectionalSequenceLSTM | options.BidirectionalSequenceLSTM


class _Positions(NamedTuple):
    """Of an LSTM's operands. Each list has one for every gate."""

    weights: Sequence[int]
    recurrences: Sequence[int]
    peepholes: Sequence[int]
    biases: Sequence[int]
    projection: int
    projection_bias: int
    norms: Sequence[int]

    @staticmethod
    def starting_at(first: int, norms: Sequence[int] = (ABSENT,) * 4) -> "_Positions":
        at = range(first, first + 17)
        peepholes = at[8], at[9], ABSENT, at[10]
        return _Positions(at[:4], at[4:8], peepholes, at[11:15], at[15], at[16], norms)


_ONE_WAY = _Positions.starting_at(1, norms=range(20, 24))
_ONE_WAY_STATE = 18, 19


@translates("UNIDIRECTIONAL_SEQUENCE_LSTM")
def _sequence_lstm(call: Call) -> Value:
    """Floats, or int8 with a 16-bit cell."""
    given = call.options(options.UnidirectionalSequenceLSTM)
    return _unrolled(call, _lstm(call, given, _ONE_WAY), _ONE_WAY_STATE, given.time_major)


@translates("LSTM")
def _single_lstm(call: Call) -> Value:
    """Its full kernel, on floats, or int8 with a 16-bit cell."""
    given = call.options(options.LSTM)
    return _unrolled(call, _lstm(call, given, _ONE_WAY), _ONE_WAY_STATE)


@translates("BIDIRECTIONAL_SEQUENCE_LSTM")
def _bidirectional_lstm(call: Call) -> Sequence[Value]:
    """Floats, without an auxiliary input."""
    given = call.options(options.BidirectionalSequenceLSTM)
    cells = [_lstm(call, given, _Positions.starting_at(first)) for first in (1, 18)]
    return _both_ways(call, given, cells, [(35, 36), (37, 38)], auxiliary=39)


@translates("RNN")
def _single_rnn(call: Call) -> Value:
    """Floats."""
    return _unrolled(call, _rnn(call, call.options(options.RNN).fused_activation_function, 1), [4])


@translates("UNIDIRECTIONAL_SEQUENCE_RNN")
def _sequence_rnn(call: Call) -> Value:
    """Floats."""
    is_time_major, activation, _ = call.options(options.SequenceRNN)
    return _unrolled(call, _rnn(call, activation, 1), [4], is_time_major)


@translates("BIDIRECTIONAL_SEQUENCE_RNN")
def _bidirectional_rnn(call: Call) -> Sequence[Value]:
    """Floats, without an auxiliary input."""
    given = call.options(options.BidirectionalSequenceRNN)
    cells = [_rnn(call, given.fused_activation_function, first) for first in (1, 5)]
    return _both_ways(call, given, cells, [[4], [8]], auxiliary=9)


@translates("SVDF")
def _svdf(call: Call) -> Value:
    """Floats, or int8."""
    rank, activation, _ = call.options(options.SVDF)
    x, bias = call.value(rank=2), call.value(3) if call.has(3) else None
    memory = call.scope.recalled(call.index(4), x.shape[0])
    if call.dtype.is_float:
        memory = products.remembered(memory, products.linear(x, call.weights(1)))
        sums = reductions.total(products.filter_terms(memory, call.weights(2, rank=2), rank), 2)
        result = activated(call, arithmetic.add(sums, bias) if bias else sums, activation)
    else:  # LiteRT leaves the activation to the range of the result.
        kept = Quantized(*encoding_of(call.record(4)), value=memory)
        operands = call.quantized(0), call.quantized(1), call.quantized(2, rank=2), bias, kept
        result, memory = svdf.svdf(*operands, rank, call.encoding)
    call.scope.remember(call.index(4), memory)
    return result


def _unrolled(
    call: Call,
    cell: recurrent.Cell,
    state: Sequence[int],
    is_time_major: bool = True,
    reverse: bool = False,
) -> Value:
    """`state` holds the positions of variable tensors. An input of rank 2 is one step."""
    x = call.value()
    steps = shapes.with_rank(x if is_time_major else shapes.move_axis(x, 1, 0), 3)
    call.scope.count_steps(steps.shape[0])
    first = [call.scope.recalled(call.index(position), steps.shape[1]) for position in state]
    outputs, last = recurrent.unroll(cell, steps, first, reverse=reverse)
    for position, value in zip(state, last, strict=True):
        call.scope.remember(call.index(position), value)
    if x.rank == 2:
        return last[0]
    return outputs if is_time_major else shapes.move_axis(outputs, 0, 1)


def _both_ways(
    call: Call,
    given: options.BidirectionalSequenceLSTM | options.BidirectionalSequenceRNN,
    cells: Sequence[recurrent.Cell],
    states: Sequence[Sequence[int]],
    auxiliary: int,
) -> Sequence[Value]:
    if call.has(auxiliary):
        raise UnsupportedError("an auxiliary input is not supported")
    ways = zip(cells, states, (False, True), strict=True)
    results = [_unrolled(call, cell, state, given.time_major, back) for cell, state, back in ways]
    return [shapes.concatenate(results, -1)] if given.merge_outputs else results


def _rnn(call: Call, activation: options.Activation, first: int) -> recurrent.Cell:
    weight, recurrence, bias = map(call.weights, range(first, first + 3))
    return recurrent.Rnn(weight, recurrence, bias, lambda x: activated(call, x, activation))


def _lstm(call: Call, given: _LstmOptions, at: _Positions) -> recurrent.Cell:
    return (_real_lstm if call.dtype.is_float else _integer_lstm)(call, given, at)


def _real_lstm(call: Call, given: _LstmOptions, at: _Positions) -> recurrent.Cell:
    # Without its own weights, the input gate is the forget gate with its sum negated.
    is_coupled = not call.has(at.weights[_INPUT])
    gates = _FORGET if is_coupled else _INPUT, _OUTPUT, _FORGET, _CELL
    normalizes = call.has(at.norms[_FORGET])

    def stacked(positions: Sequence[int], count: int = 4) -> Value:
        return shapes.concatenate([call.weights(positions[gate]) for gate in gates[:count]], 0)

    def normalized(gate: int, x: Value) -> Value:
        if not normalizes:
            return x
        weight, bias = call.real(at.norms[gate]), call.real(at.biases[gate])
        return normalization.layer_norm(x, -1, weight, bias, _NORM_EPSILON)

    def projected(x: Value) -> Value:
        if not call.has(at.projection):
            return x
        bias = call.real(at.projection_bias) if call.has(at.projection_bias) else None
        return _clipped(products.linear(x, call.weights(at.projection), bias), given.proj_clip)

    def activation(x: Value) -> Value:
        return activated(call, x, given.fused_activation_function)

    normalizations = [functools.partial(normalized, gate) for gate in gates]
    negated = [lambda x: ops.negate(normalized(_FORGET, x))] if is_coupled else []
    return recurrent.Lstm(
        stacked(at.weights),
        stacked(at.recurrences),
        None if normalizes else stacked(at.biases),
        stacked(at.peepholes, 3) if call.has(at.peepholes[_OUTPUT]) else None,
        candidate=activation,
        output=activation,
        normalizations=[*negated, *normalizations[len(negated) :]],
        clip=lambda x: _clipped(x, given.cell_clip),
        projection=projected,
    )


def _clipped(x: Value, limit: float) -> Value:
    return arithmetic.clip(x, -limit, limit) if limit > 0 else x


def _integer_lstm(call: Call, given: _LstmOptions, at: _Positions) -> recurrent.Cell:
    inner = [call.scope.records[index] for index in call.operator.intermediates]
    if call.value().dtype is not DType.INT8 or len(inner) != 5 or at is not _ONE_WAY:
        raise UnsupportedError("an LSTM of integers must be one way, of int8, with a 16-bit cell")

    def optional(position: int) -> Quantized | None:
        return call.quantized(position) if call.has(position) else None

    gates = [
        lstm.Gate(
            call.quantized(at.weights[gate], rank=2),
            call.quantized(at.recurrences[gate], rank=2),
            call.value(at.biases[gate]),
            optional(at.peepholes[gate]),
            optional(at.norms[gate]),
            encoding_of(inner[gate]).scale if call.has(at.norms[gate]) else lstm.GATE_SCALE,
        )
        for gate in range(_INPUT if call.has(at.weights[_INPUT]) else _FORGET, 4)
    ]
    projection = None
    if weight := optional(at.projection):
        bias = call.value(at.projection_bias) if call.has(at.projection_bias) else None
        projection = lstm.Projection(weight, bias, given.proj_clip)
    x, output, cell = (encoding_of(call.record(position)) for position in (0, *_ONE_WAY_STATE))
    hidden = encoding_of(inner[-1])
    return lstm.IntegerLstm(
        gates, projection, given.cell_clip, input=x, cell=cell, hidden=hidden, output=output
    )
