"""Builds steps. Unlike the public builders it allows any types, as kernels do."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.contents import Contents
from tosaspv.codegen.problem import Fusing, Problem
from tosaspv.ir import Constant, DType, Ints, Node, TensorType, Value
from tosaspv.ops.declaration import Operator
from tosaspv.program.device_profile import DeviceProfile

Origin: TypeAlias = tuple[Node, ...]
"""The TOSA nodes that a step stands for, in order. Most often there is one."""

_COMPARED_BYTES = 256


def constant(values: ArrayLike, dtype: DType) -> Constant:
    data = np.asarray(values).astype(dtype.numpy, copy=False)
    return Constant(TensorType(dtype, data.shape), data)


def filled(number: float, dtype: DType, rank: int = 1) -> Constant:
    """One element, which broadcasts."""
    return constant(np.full((1,) * rank, number), dtype)


def number(operand: Value) -> Any:
    """The one element of an operand that TOSA requires to be constant."""
    assert operand.known is not None
    return operand.known.item()


class Solver(Protocol):
    """What expansion needs of a strategy."""

    @property
    def fusing(self) -> Fusing: ...
    def weight_layout(self, problem: Any) -> Hashable: ...
    def expand(self, build: "Builder", problem: Any, operands: Sequence[Value]) -> Value: ...


class Chosen(Protocol):
    @property
    def strategy(self) -> Solver: ...


class Choosing(Protocol):
    def __call__(self, problem: Problem, origin: Origin, layout: Hashable = None) -> Chosen: ...


@dataclass(frozen=True)
class Builder:
    device: DeviceProfile
    choose: Choosing
    contents: Contents = field(default_factory=Contents)
    origin: Origin = ()
    origins: dict[Node, Origin] = field(default_factory=dict)
    before: Origin = ()
    """Earlier nodes whose work a strategy may take on, and which the tuner must time with it."""
    _is_packing: bool = False
    _packed: dict[Hashable, Value] = field(default_factory=dict)
    _solving: tuple[Problem, Chosen] | None = None

    @property
    def packing(self) -> "Builder":
        """For arranging weights: constant ones are arranged now, and others on each run.

        The same step on the same weights is made once, however many operators and variants use it.
        """
        return replace(self, _is_packing=True)

    def __call__(self, op: Operator, *inputs: Value, **attributes: Any) -> Value:
        if not self._is_packing:
            return self._step(op, inputs, attributes).output
        key = (op, *map(_identity, inputs), *attributes.items())
        if key not in self._packed:
            node = self._step(op, inputs, attributes)
            self._packed[key] = node.output
            if all(value.known is not None for value in inputs):
                made = self.contents.computed(node, lambda arrays: op.compute(node, arrays)[0])
                self._packed[key] = made
        return self._packed[key]

    def _step(self, op: Operator, inputs: Sequence[Value], attributes: dict[str, Any]) -> Node:
        node = Node(op, inputs, attributes, op.infer(op.bind(inputs, attributes)))
        self.origins[node] = self.origin
        return node

    def solve(self, problem: Problem, *operands: Value) -> Value:
        """The problem's result, by the strategy that is chosen for it.

        The first problem to use a weight decides its layout, and later ones must read that.
        """
        posers = (*self.before, *self.origin)
        choice = self.choose(problem, posers)
        weights = problem.weights_among(operands)
        if content := weights and self.contents.of(weights):
            wanted = choice.strategy.weight_layout(problem)
            content.layout = content.layout or wanted
            if wanted != content.layout:
                choice = self.choose(problem, posers, content.layout)
        inner = replace(self, _solving=(problem, choice))
        return choice.strategy.expand(inner, problem, operands)

    def anchor(self, *operands: Value, result: TensorType) -> Value:
        """Within `Strategy.expand`: the step whose kernel that strategy will `generate`."""
        assert self._solving
        problem, choice = self._solving
        fusing = choice.strategy.fusing
        operands = tuple(map(self.contents.device_packing.replayed, operands))
        return self(
            steps.anchor, *operands, problem=problem, choice=choice, fusing=fusing, result=result
        )

    def reshape(self, value: Value, shape: Ints) -> Value:
        if shape == value.shape:
            return value
        return self(ops.reshape, value, constant(shape, DType.SHAPE))

    def transpose(self, value: Value, perms: Ints) -> Value:
        if perms == tuple(range(value.rank)):
            return value
        return self(ops.transpose, value, perms=perms)

    def slice(self, value: Value, start: Ints, size: Ints) -> Value:
        if size == value.shape:
            return value
        return self(ops.slice, value, constant(start, DType.SHAPE), constant(size, DType.SHAPE))

    def cast(self, value: Value, dtype: DType) -> Value:
        return value if value.dtype is dtype else self(ops.cast, value, out_type=dtype)

    def pad(self, value: Value, before: ArrayLike, after: ArrayLike, fill: float = 0) -> Value:
        amounts = np.transpose([before, after]).ravel()
        if not amounts.any():
            return value
        return self(ops.pad, value, constant(amounts, DType.SHAPE), filled(fill, value.dtype))

    def pad_to(self, value: Value, shape: Ints, fill: float = 0, before: Ints = ()) -> Value:
        before = before or (0,) * value.rank
        after, node = np.subtract(shape, value.shape) - before, value.producer
        if shape != value.shape and node and steps.is_whole_repeat(node):
            # The smaller tensor is padded, and the larger one need never be stored.
            counts = node.attributes["counts"]
            fewer = -(np.negative([before, after]) // counts)
            start = tuple((fewer[0] * counts - before).tolist())
            source = self.pad(node.inputs[0], fewer[0], fewer[1], fill)
            return self(steps.repeat, source, counts=counts, start=start, shape=shape)
        return self.pad(value, before, after, fill)

    def along_last_axis(self, vector: Value, rank: int) -> Value:
        return self.packing.reshape(vector, (*[1] * (rank - 1), vector.type.size))


def _identity(value: Value) -> Hashable:
    """Shapes and scalars are made afresh for each step, so they are compared by their contents."""
    if value.known is not None and value.type.nbytes <= _COMPARED_BYTES:
        return value.type, value.known.tobytes()
    return value
