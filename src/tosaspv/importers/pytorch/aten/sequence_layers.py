"""Recurrent layers, of any depth and in both directions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, products
from tosaspv.decompose.nn import activations, recurrent
from tosaspv.importers.pytorch.aten_table import translates
from tosaspv.ir import UnsupportedError, Value


class _Weights(NamedTuple):
    """Of one layer in one direction."""

    input: Value
    recurrence: Value
    input_bias: Value | None
    recurrent_bias: Value | None
    projection: Value | None

    @property
    def bias(self) -> Value | None:
        if self.input_bias is None or self.recurrent_bias is None:
            return None
        return arithmetic.add(self.input_bias, self.recurrent_bias)


def _reordered(stacked: Value, order: Sequence[int]) -> Value:
    gates = shapes.split(stacked, [stacked.shape[0] // len(order)] * len(order), 0)
    return shapes.concatenate([gates[each] for each in order], 0)


def _lstm(weights: _Weights) -> recurrent.Cell:
    """PyTorch's gates are input, forget, candidate and output."""
    order, bias, projection = (0, 3, 1, 2), weights.bias, weights.projection
    matrices = _reordered(weights.input, order), _reordered(weights.recurrence, order)
    cell = recurrent.Lstm(*matrices, bias and _reordered(bias, order))
    return (
        cell._replace(projection=lambda x: products.linear(x, projection)) if projection else cell
    )


def _gru(weights: _Weights) -> recurrent.Cell:
    """PyTorch's gates are reset, update and candidate."""
    order = 1, 0, 2
    matrices = _reordered(weights.input, order), _reordered(weights.recurrence, order)
    first, second = (
        each and _reordered(each, order) for each in (weights.input_bias, weights.recurrent_bias)
    )
    return recurrent.Gru(*matrices, first, second, linear_before_reset=True)


def _plain(activation: recurrent.Activation) -> Callable[[_Weights], recurrent.Cell]:
    return lambda weights: recurrent.Rnn(
        weights.input, weights.recurrence, weights.bias, activation
    )


def _layers(cell_of: Callable[[_Weights], recurrent.Cell]) -> Callable[..., list[Value]]:
    def translator(
        x: Value,
        first_state: Value | Sequence[Value],
        parameters: Sequence[Value],
        has_biases: bool,
        layers: int,
        dropout: float,
        training: bool,
        is_bidirectional: bool,
        is_batch_first: bool,
    ) -> list[Value]:
        if dropout and training and layers > 1:
            raise UnsupportedError(
                "its dropout draws random numbers, which a TOSA graph must be given"
            )
        directions = (False, True) if is_bidirectional else (False,)
        count, waiting = len(parameters) // (layers * len(directions)), iter(parameters)
        tensors = [first_state] if isinstance(first_state, Value) else first_state
        states = zip(*(shapes.unstack(each, 0) for each in tensors), strict=True)
        x, last_states = shapes.move_axis(x, int(is_batch_first), 0), []
        for _ in range(layers):
            outputs = []
            for reverse in directions:
                own = [next(waiting) for _ in range(count)]
                biases = own[2:4] if has_biases else (None, None)
                weights = _Weights(
                    own[0], own[1], biases[0], biases[1], own[-1] if count % 2 else None
                )
                output, state = recurrent.unroll(cell_of(weights), x, next(states), reverse=reverse)
                outputs.append(output)
                last_states.append(state)
            x = shapes.concatenate(outputs, 2)
        stacked = (shapes.stack(each, 0) for each in zip(*last_states, strict=True))
        return [shapes.move_axis(x, 0, int(is_batch_first)), *stacked]

    return translator


_KINDS = {
    "lstm": _layers(_lstm),
    "gru": _layers(_gru),
    "rnn_tanh": _layers(_plain(ops.tanh)),
    "rnn_relu": _layers(_plain(activations.relu)),
}
for _kind, _translator in _KINDS.items():
    translates(f"{_kind}.input", whole=True)(_translator)


@translates("tosaspv.recurrence")
def _recurrence(
    kind: str, x: Value, state: list[Value], parameters: list[Value], *options: float
) -> list[Value]:
    return _KINDS[kind](x, state, parameters, *options)
