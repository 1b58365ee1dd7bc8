"""Recurrent layers, unrolled. Gates are stacked in ONNX's order."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import logic
from tosaspv.decompose.math.arithmetic import add, multiply, subtract
from tosaspv.decompose.math.products import linear
from tosaspv.decompose.operands import demand
from tosaspv.ir import Value

Activation: TypeAlias = Callable[[Value], Value]
State: TypeAlias = Sequence[Value]
"""Tensors [N, H]. The first is also the step's output."""

MAX_STEPS = 2**14
"""The longest sequence that is unrolled. Each step takes about twenty operators."""


class Cell(Protocol):
    def project(self, x: Value) -> Value:
        """All that needs no state, for every step at once."""

    def step(self, projected: Value, state: State) -> State: ...


def unroll(
    cell: Cell, x: Value, state: State, lengths: Value | None = None, reverse: bool = False
) -> tuple[Value, State]:
    """The outputs [T, N, H] for `x` [T, N, I], and the last state.

    Past its length, a sequence keeps its state and gives zeros.
    """
    demand(x.rank == 3, "rank", "the input must have rank 3", input=x.type)
    statement = f"a sequence must have at most {MAX_STEPS} steps"
    demand(x.shape[0] <= MAX_STEPS, "limit", statement, steps=x.shape[0])
    steps = list(enumerate(shapes.unstack(cell.project(x), 0)))
    outputs = {}
    for time, projected in reversed(steps) if reverse else steps:
        following = cell.step(projected, state)
        if lengths is None:
            outputs[time], state = following[0], following
        else:
            is_live = logic.greater(shapes.reshape(lengths, (x.shape[1], 1)), time)
            outputs[time] = logic.where(is_live, following[0], 0)
            state = [logic.where(is_live, *pair) for pair in zip(following, state, strict=True)]
    return shapes.stack([outputs[time] for time, _ in steps], 0), state


def unchanged(x: Value) -> Value:
    return x


def _gates(stacked: Value, count: int, axis: int = -1) -> list[Value]:
    return shapes.split(stacked, [stacked.shape[axis] // count] * count, axis)


class Rnn(NamedTuple):
    weight: Value
    """[H, I]."""
    recurrence: Value
    """[H, H]."""
    bias: Value | None = None
    activation: Activation = ops.tanh

    def project(self, x: Value) -> Value:
        return linear(x, self.weight, self.bias)

    def step(self, projected: Value, state: State) -> State:
        return [self.activation(add(projected, linear(state[0], self.recurrence)))]


class Gru(NamedTuple):
    """The gates are update, reset and candidate."""

    weight: Value
    recurrence: Value
    bias: Value | None = None
    recurrent_bias: Value | None = None
    linear_before_reset: bool = False
    gate: Activation = ops.sigmoid
    candidate: Activation = ops.tanh

    def project(self, x: Value) -> Value:
        return linear(x, self.weight, self.bias)

    def step(self, projected: Value, state: State) -> State:
        (hidden,) = state
        matrices = _gates(self.recurrence, 3, 0)
        biases = _gates(self.recurrent_bias, 3) if self.recurrent_bias else [None] * 3
        inputs = _gates(projected, 3)
        update, reset = (
            self.gate(add(inputs[n], linear(hidden, matrices[n], biases[n]))) for n in (0, 1)
        )
        if self.linear_before_reset:
            recalled = multiply(reset, linear(hidden, matrices[2], biases[2]))
        else:
            recalled = linear(multiply(reset, hidden), matrices[2], biases[2])
        candidate = self.candidate(add(inputs[2], recalled))
        return [add(multiply(subtract(1, update), candidate), multiply(update, hidden))]


class Lstm(NamedTuple):
    """The gates are input, output, forget and candidate. The state is the output and the memory."""

    weight: Value
    recurrence: Value
    """[4 * H, H], or just the diagonals [4 * H]."""
    bias: Value | None = None
    peepholes: Value | None = None
    """[3 * H], by which the first three gates see the memory."""
    coupled: bool = False
    """Whether it forgets as much as it takes in."""
    gate: Activation = ops.sigmoid
    candidate: Activation = ops.tanh
    output: Activation = ops.tanh
    normalizations: Sequence[Activation] = (unchanged,) * 4
    """Of each gate's sum, before its activation."""
    clip: Activation = unchanged
    """Of the new memory."""
    projection: Activation = unchanged
    """Of the output, which may thus have another width."""

    def project(self, x: Value) -> Value:
        return linear(x, self.weight, self.bias)

    def step(self, projected: Value, state: State) -> State:
        hidden, memory = state
        if self.recurrence.rank == 1:
            recalled = multiply(shapes.concatenate([hidden] * 4, -1), self.recurrence)
        else:
            recalled = linear(hidden, self.recurrence)
        sums = _gates(add(projected, recalled), 4)

        def opened(gate: int, seen: Value) -> Value:
            total = sums[gate]
            if self.peepholes is not None:
                total = add(total, multiply(_gates(self.peepholes, 3)[gate], seen))
            return self.gate(self.normalizations[gate](total))

        taken = opened(0, memory)
        kept = subtract(1, taken) if self.coupled else opened(2, memory)
        candidate = self.candidate(self.normalizations[3](sums[3]))
        memory = self.clip(add(multiply(kept, memory), multiply(taken, candidate)))
        return [self.projection(multiply(opened(1, memory), self.output(memory))), memory]
