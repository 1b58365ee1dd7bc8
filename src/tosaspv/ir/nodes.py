"""Values and nodes. What they compute never changes: a rewrite builds new ones."""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tosaspv.ir.interface import InterfaceTensor
from tosaspv.ir.types import DType, TensorType
from tosaspv.support.aliases import Array, Ints
from tosaspv.support.errors import NOWHERE, Location


class Signs(NamedTuple):
    """What a node does with integers that are unsigned to a caller. TOSA's own are signed."""

    takes_unsigned: bool = False
    gives_unsigned: bool = False
    sources: Sequence["Value"] = ()
    """The operands whose sign the result has."""
    is_copy: bool = False
    """The result has their very elements, and so their scale too."""


class Op:
    """What a node does. `tosaspv.ops` declares these; the IR needs little but the name."""

    name: str

    def signs(self, node: "Node") -> Signs:
        return Signs()


class Label(NamedTuple):
    """What a value is to the caller of a model. A graph that is built on it inherits this."""

    record: InterfaceTensor
    next: "Callable[[], Value | None] | None" = None
    """Of a state: a weak reference to the value that feeds it."""
    keeps: Sequence["Value"] = ()
    """Of the output of a call: the values that feed the call's state."""


class Value:
    """A tensor in a graph: an `Input`, a `Constant` or a node's `Result`. Compared by identity."""

    __slots__ = ("__weakref__", "label", "name", "type")

    def __init__(self, type: TensorType, name: str = "") -> None:
        self.type = type
        self.name = name
        self.label: Label | None = None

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

    `data` is a read-only view, often of a file's bytes, and has zero strides when one element fills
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

    def __reduce__(self) -> tuple[Any, ...]:
        return Node.result, (self.node, self.index), (None, {"label": self.label})


class Node:
    """One use of an operator.

    Making a node checks nothing, so that a reader can record an illegal graph as it is written
    and the checker can list every fault. Calling an operator checks, and infers the types.

    A node refers to its results weakly, and makes one again if nothing kept it. So a graph has no
    cycle of references, and its weights are freed as soon as it is dropped.
    """

    __slots__ = (
        "_names",
        "_results",
        "_types",
        "attributes",
        "inputs",
        "is_of_a_model",
        "location",
        "op",
    )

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
        self.is_of_a_model = False
        """A reader or a pass made it, knowing which of its operands are unsigned."""
        self._types = tuple(types)
        self._names = tuple(names)
        self._results: list[Callable[[], Result | None]] = [_no_result] * len(types)

    def result(self, index: int) -> Result:
        result = self._results[index]()
        if result is None:
            name = self._names[index] if self._names else ""
            result = Result(self._types[index], self, index, name)
            self._results[index] = weakref.ref(result)
        return result

    @property
    def output(self) -> Result:
        return self._results[0]() or self.result(0)

    @property
    def outputs(self) -> tuple[Result, ...]:
        if len(self._results) == 1:
            return (self._results[0]() or self.result(0),)
        return tuple(map(self.result, range(len(self._results))))

    def with_inputs(self, inputs: Sequence[Value], location: Location | None = None) -> "Node":
        """This node on other operands of the same types, and perhaps at another location."""
        location = location or self.location
        names = [output.name for output in self.outputs]  # A result may have been named since.
        return Node(self.op, inputs, self.attributes, self._types, location, names)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.op, self.inputs, self.attributes, self._types, self.location, self._names
        return Node, arguments, (None, {"is_of_a_model": self.is_of_a_model})

    def __repr__(self) -> str:
        return f"<Node {self.op.name} -> {', '.join(str(out.type) for out in self.outputs)}>"


def _no_result() -> None:
    return None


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
