"""Builds steps. Unlike the public builders it allows any types, as kernels do."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tosaspv import ops
from tosaspv.ir import Array, Constant, DType, Ints, Node, Op, TensorType, Value
from tosaspv.lowering.strategies import Problem, Tiling
from tosaspv.ops.declaration import Operator
from tosaspv.ops.parameters import ByName

F = TypeVar("F", bound=Callable[..., Any])
Chooser: TypeAlias = Callable[[Node, Problem], Tiling]

EXPANSIONS: dict[Op, ByName[Value | tuple[Value, ...]]] = {}


def expansion(*operators: Op) -> Callable[[F], F]:
    """The function names the arguments that it needs, and may ask for `build`, `node`, `output`."""

    def register(function: F) -> F:
        EXPANSIONS.update(dict.fromkeys(operators, ByName(function)))
        return function

    return register


def constant(values: ArrayLike, dtype: DType) -> Constant:
    data = np.asarray(values).astype(dtype.numpy, copy=False)
    return Constant(TensorType(dtype, data.shape), data)


def number(operand: Value) -> Any:
    """The one element of an operand that TOSA requires to be constant."""
    assert operand.known is not None
    return operand.known.item()


@dataclass(frozen=True)
class Builder:
    origin: Node
    origins: dict[Node, Node]
    choose: Chooser
    evaluates_constants: bool = False

    @property
    def packing(self) -> "Builder":
        """For arranging weights: constant ones are arranged now, and others on each run."""
        return replace(self, evaluates_constants=True)

    def __call__(self, op: Operator, *inputs: Value, **attributes: Any) -> Value:
        node = Node(op, inputs, attributes, op.infer(op.bind(inputs, attributes)))
        arrays = [value.known for value in inputs if value.known is not None]
        if self.evaluates_constants and len(arrays) == len(inputs):
            return Constant(node.output.type, op.evaluate(node, arrays)[0])
        self.origins[node] = self.origin
        return node.output

    def reshape(self, value: Value, shape: Ints) -> Value:
        if shape == value.shape:
            return value
        return self(ops.reshape, value, constant(shape, DType.SHAPE))

    def transpose(self, value: Value, perms: Ints) -> Value:
        return self(ops.transpose, value, perms=perms)

    def slice(self, value: Value, start: Ints, size: Ints) -> Value:
        return self(ops.slice, value, constant(start, DType.SHAPE), constant(size, DType.SHAPE))

    def cast(self, value: Value, dtype: DType) -> Value:
        return value if value.dtype is dtype else self(ops.cast, value, out_type=dtype)

    def pad(self, value: Value, before: Array, after: Array, fill: float = 0) -> Value:
        amounts = np.stack([before, after], axis=1).ravel()
        if not amounts.any():
            return value
        return self(ops.pad, value, constant(amounts, DType.SHAPE), constant([fill], value.dtype))

    def pad_to(self, value: Value, shape: Ints, fill: float = 0) -> Value:
        after = np.subtract(shape, value.shape)
        return self.pad(value, np.zeros_like(after), after, fill)

    def along_last_axis(self, vector: Value, rank: int) -> Value:
        return self.packing.reshape(vector, (*[1] * (rank - 1), vector.type.size))
