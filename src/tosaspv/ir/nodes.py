"""Values and nodes. None of them changes once made: a rewrite builds new ones."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tosaspv.ir.types import DType, TensorType
from tosaspv.support.aliases import Array, Ints
from tosaspv.support.errors import NOWHERE, Location


class Op:
    """What a node does. `tosaspv.ops` declares these; the IR needs only the name."""

    name: str


class Value:
    """A tensor in a graph: an `Input`, a `Constant` or a node's `Result`. Compared by identity."""

    __slots__ = ("name", "type")

    def __init__(self, type: TensorType, name: str = "") -> None:
        self.type = type
        self.name = name

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Ints:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def known(self) -> Array | None:
        """The elements, if they are known when compiling."""
        return None

    @property
    def producer(self) -> "Node | None":
        return None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name + ': ' if self.name else ''}{self.type}>"


class Input(Value):
    """A tensor that the caller gives to each run."""

    __slots__ = ()


class Constant(Value):
    """A tensor fixed when compiling.

    `data` is a read-only view, often of a mapped file, and has zero strides when one element fills
    the tensor. It is None when a module is read without its constants.
    """

    __slots__ = ("data",)

    def __init__(self, type: TensorType, data: Array | None, name: str = "") -> None:
        super().__init__(type, name)
        if data is not None and data.flags.writeable:
            data = data.view()
            data.flags.writeable = False
        self.data = data

    @property
    def known(self) -> Array | None:
        return self.data


class Result(Value):
    """Result number `index` of `node`."""

    __slots__ = ("index", "node")

    def __init__(self, type: TensorType, node: "Node", index: int, name: str = "") -> None:
        super().__init__(type, name)
        self.node = node
        self.index = index

    @property
    def producer(self) -> "Node":
        return self.node


class Node:
    """One use of an operator.

    Making a node checks nothing, so that a reader can record an illegal graph as it is written
    and the checker can list every fault. Calling an operator checks, and infers the types.
    """

    __slots__ = ("attributes", "inputs", "location", "op", "outputs")

    def __init__(
        self,
        op: Op,
        inputs: Sequence[Value],
        attributes: Mapping[str, Any],
        types: Sequence[TensorType],
        location: Location = NOWHERE,
        names: Sequence[str] = (),
    ) -> None:
        self.op = op
        self.inputs = tuple(inputs)
        self.attributes = attributes
        self.location = location
        self.outputs = tuple(
            Result(type, self, index, names[index] if names else "")
            for index, type in enumerate(types)
        )

    @property
    def output(self) -> Result:
        return self.outputs[0]

    def with_inputs(self, inputs: Sequence[Value], location: Location | None = None) -> "Node":
        """This node on other operands of the same types, and perhaps at another location."""
        types = [output.type for output in self.outputs]
        names = [output.name for output in self.outputs]
        return Node(self.op, inputs, self.attributes, types, location or self.location, names)

    def __repr__(self) -> str:
        return f"<Node {self.op.name} -> {', '.join(str(out.type) for out in self.outputs)}>"


def nodes_behind(values: Iterable[Value]) -> tuple[Node, ...]:
    """The nodes that compute `values`, each after its operands."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterable[Value]]] = [(None, iter(values))]
    while stack:
        node, operands = stack[-1]
        for operand in operands:
            if isinstance(operand, Result) and operand.node not in seen:
                seen.add(operand.node)
                stack.append((operand.node, iter(operand.node.inputs)))
                break
        else:
            stack.pop()
            if node is not None:
                order.append(node)
    return tuple(order)
