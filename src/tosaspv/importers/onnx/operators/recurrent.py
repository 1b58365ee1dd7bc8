"""RNN, GRU and LSTM."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tosaspv import ops
from tosaspv.decompose.guards import required
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, logic
from tosaspv.decompose.nn import activations, recurrent
from tosaspv.decompose.nn.recurrent import Activation
from tosaspv.decompose.operands import filled
from tosaspv.importers.onnx.operators.argument_checks import require_one_of
from tosaspv.importers.onnx.translators import Floats, Nature, Strings, translates
from tosaspv.ir import Value
from tosaspv.ops.conditions import require, require_length, require_rank

LAYER = ("activation_alpha", "activation_beta", "activations", "clip", "direction", "layout")
_IS_REVERSED = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}

# Each with the defaults of the alpha and the beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Value], Floats]] = {
    "relu": (activations.relu, ()),
    "tanh": (ops.tanh, ()),
    "sigmoid": (ops.sigmoid, ()),
    "softsign": (activations.softsign, ()),
    "softplus": (activations.softplus, ()),
    "leakyrelu": (activations.leaky_relu, (0.01,)),
    "thresholdedrelu": (activations.thresholded_relu, (1.0,)),
    "elu": (activations.elu, (1.0,)),
    "hardsigmoid": (activations.hard_sigmoid, (0.2, 0.5)),
    "affine": (lambda x, alpha, beta: ops.add(ops.mul(x, alpha), beta), (1.0, 0.0)),
    "scaledtanh": (lambda x, alpha, beta: ops.mul(ops.tanh(ops.mul(x, beta)), alpha), (1.0, 1.0)),
}


class _Direction(NamedTuple):
    """One direction's share of a layer's parameters."""

    number: int
    weight: Value
    recurrence: Value
    biases: Sequence[Value]
    """For the input and for the state, or none."""
    activations: Sequence[Activation]

    @property
    def bias(self) -> Value | None:
        return arithmetic.add(*self.biases) if self.biases else None


@translates("RNN", nature=Nature.UNROLLS, passes=LAYER, ignores=["hidden_size"])
def _rnn(
    x: Value,
    weight: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    **layer: Any,
) -> tuple[Value, ...]:
    def cell(own: _Direction) -> recurrent.Cell:
        return recurrent.Rnn(own.weight, own.recurrence, own.bias, *own.activations)

    return _layer(cell, ["tanh"], x, weight, recurrence, bias, lengths, [hidden], **layer)


@translates("GRU", nature=Nature.UNROLLS, passes=LAYER, ignores=["hidden_size"])
def _gru(
    x: Value,
    weight: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    *,
    linear_before_reset: bool,
    **layer: Any,
) -> tuple[Value, ...]:
    def cell(own: _Direction) -> recurrent.Cell:
        first, second = own.biases or (None, None)
        matrices = own.weight, own.recurrence
        return recurrent.Gru(*matrices, first, second, linear_before_reset, *own.activations)

    usual = ["sigmoid", "tanh"]
    return _layer(cell, usual, x, weight, recurrence, bias, lengths, [hidden], **layer)


@translates("LSTM", nature=Nature.UNROLLS, passes=LAYER, ignores=["hidden_size"])
def lstm(
    x: Value,
    weight: Value,
    recurrence: Value,
    bias: Value | None = None,
    lengths: Value | None = None,
    hidden: Value | None = None,
    memory: Value | None = None,
    peepholes: Value | None = None,
    *,
    input_forget: bool,
    adapted: Callable[[recurrent.Cell], recurrent.Cell] = lambda cell: cell,
    **layer: Any,
) -> tuple[Value, ...]:
    def cell(own: _Direction) -> recurrent.Cell:
        seen = peepholes and shapes.unstack(peepholes, 0)[own.number]
        matrices = own.weight, own.recurrence
        gate, candidate, output = own.activations
        return adapted(
            recurrent.Lstm(*matrices, own.bias, seen, input_forget, gate, candidate, output)
        )

    usual = ["sigmoid", "tanh", "tanh"]
    return _layer(cell, usual, x, weight, recurrence, bias, lengths, [hidden, memory], **layer)


def _within(lengths: Value, steps: int) -> Value:
    fits = ops.equal(arithmetic.clip(lengths, 0, steps), lengths)
    return required(lengths, fits, "index", f"a sequence's length must be from 0 to {steps}")


def _layer(
    cell: Callable[[_Direction], recurrent.Cell],
    usual_activations: list[str],
    x: Value,
    weight: Value,
    recurrence: Value,
    bias: Value | None,
    lengths: Value | None,
    initial: Sequence[Value | None],
    *,
    direction: str,
    layout: int = 0,
    activations: Strings = (),
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    clip: float | None = None,
) -> tuple[Value, ...]:
    require_one_of(_IS_REVERSED, direction=direction)
    require_rank(3, X=x, W=weight, R=recurrence)
    count, each = len(_IS_REVERSED[direction]), len(usual_activations)
    fits = weight.shape[0] == recurrence.shape[0] == count
    statement = "W and R must have a matrix for each direction"
    require(fits, "operand-shape", statement, W=weight.type, R=recurrence.type)
    names = (activations or usual_activations * count)[: each * count]
    require_length(each * count, activations=range(len(names)))
    parameters = iter(activation_alpha), iter(activation_beta)
    # What follows a cell's first two activations is LSTM's last, whose input is not clipped.
    functions = [
        _activation(name, parameters, clip if place % each < 2 else None)
        for place, name in enumerate(names)
    ]

    x = shapes.move_axis(x, 1, 0) if layout else x
    if lengths:
        lengths = _within(lengths, x.shape[0])
    directions_axis = 1 if layout else 0
    zeros = [filled(0, x.dtype, (x.shape[1], recurrence.shape[2]))] * count
    states = [shapes.unstack(given, directions_axis) if given else zeros for given in initial]
    results = []
    for number, is_reversed in enumerate(_IS_REVERSED[direction]):
        matrices = shapes.unstack(weight, 0)[number], shapes.unstack(recurrence, 0)[number]
        biases = shapes.unstack(shapes.reshape(bias, (count, 2, -1)), 0)[number] if bias else None
        own_functions = functions[number * each : (number + 1) * each]
        own = _Direction(
            number, *matrices, shapes.unstack(biases, 0) if biases else (), own_functions
        )
        state = [given[number] for given in states]
        outputs, last = recurrent.unroll(cell(own), x, state, lengths, is_reversed)
        if lengths:  # ONNX Runtime gives zeros for an empty sequence, and not its initial state.
            has_steps = logic.greater(shapes.reshape(lengths, (-1, 1)), 0)
            last = [logic.where(has_steps, each, 0) for each in last]
        results.append([outputs, *last])
    all_outputs, *all_last = zip(*results, strict=True)
    y = shapes.stack(all_outputs, 1)
    y = shapes.move_axis(y, 2, 0) if layout else y
    return (y, *(shapes.stack(last, directions_axis) for last in all_last))


def _activation(name: str, parameters: Sequence[Iterator[float]], clip: float | None) -> Activation:
    """It takes the next alpha and the next beta, if it has use for them."""
    require_one_of(_ACTIVATIONS, activation=name.lower())
    function, defaults = _ACTIVATIONS[name.lower()]
    numbers = [next(given, default) for default, given in zip(defaults, parameters, strict=False)]
    return lambda x: function(x if clip is None else arithmetic.clip(x, -clip, clip), *numbers)
