"""The scalar body of a window reduction."""

from collections.abc import Callable, Sequence
from typing import Self

from tosaspv.ir import Array, Constant, DType, Graph, Input, TensorType, Value
from tosaspv.ir.nodes import nodes_behind
from tosaspv.ir.printing import format_constant
from tosaspv.ops.conditions import require
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.reference import evaluate
from tosaspv.ops.wide.body_math import ARITHMETIC
from tosaspv.ops.wide.signed_casts import CASTS


class Body:
    """Casts and arithmetic, from one element of each operand and the accumulator to the next."""

    def __init__(self, arguments: Sequence[Value], result: Value) -> None:
        self.arguments = tuple(arguments)
        self.result = result
        self._graph = Graph(arguments, result)
        self.nodes = self._graph.nodes
        for node in self.nodes:
            statement = "a body holds only the casts and arithmetic of ops.wide"
            require(node.op in CASTS + ARITHMETIC, "body", statement, operator=node.op.name)

    @classmethod
    def traced(cls, function: Callable[..., Value], dtypes: Sequence[DType]) -> Self:
        """Call `function` on a scalar of each type. The last is the accumulator."""
        names = [*(f"in{position}" for position in range(len(dtypes) - 1)), "acc"]
        pairs = zip(dtypes, names, strict=True)
        arguments = [Input(TensorType(dtype, ()), name) for dtype, name in pairs]
        result = function(*arguments)
        statement = "the body must return the accumulator's next value"
        require(isinstance(result, Value), "body", statement, returned=type(result).__name__)
        return cls(arguments, result)

    @property
    def accumulator(self) -> Value:
        return self.arguments[-1]

    def evaluate(self, arrays: Sequence[Array]) -> Array:
        return evaluate(self._graph, arrays)[0]

    def apply(self, operands: Sequence[Value], up_to: Value | None = None) -> Value:
        """Build the body, or its value `up_to`, again on other scalars or on whole tensors."""
        wanted = up_to or self.result
        values = dict(zip(self.arguments, operands, strict=False))
        for node in nodes_behind([wanted]):
            inputs = [values.get(each, each) for each in node.inputs]
            again = operator_of(node).build(inputs, node.attributes, node.location)
            values[node.output] = worked_out(again.output)  # So a zero point is seen as constant.
        return values.get(wanted, wanted)

    def __str__(self) -> str:
        names = {argument: argument.name for argument in self.arguments}

        def mention(value: Value) -> str:
            return format_constant(value) if isinstance(value, Constant) else names[value]

        steps: list[str] = []
        for node in self.nodes:
            name = names[node.output] = f"t{len(steps)}"
            operands = ", ".join(map(mention, node.inputs))
            steps.append(f"{name}: {node.output.dtype} = {node.op.name}({operands})")
        return f"{{{'; '.join([*steps, f'yield {mention(self.result)}'])}}}"


def worked_out(value: Value) -> Value:
    """The constant that an operation on constant scalars gives. Any other value stays as it is."""
    node = value.producer
    assert node is not None
    arrays = [each.known for each in node.inputs if each.known is not None and each.rank == 0]
    if len(arrays) < len(node.inputs):
        return value
    return Constant(value.type, operator_of(node).evaluate(node, arrays)[0])
