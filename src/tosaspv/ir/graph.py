"""Values, nodes and graphs. None of them changes once made: a rewrite builds new ones."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tosaspv.ir.errors import NOWHERE, Fault, GraphError, Location
from tosaspv.ir.types import Array, DType, Ints, TensorType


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

    def with_inputs(self, inputs: Sequence[Value]) -> "Node":
        """This node on other operands of the same types."""
        types = [output.type for output in self.outputs]
        names = [output.name for output in self.outputs]
        return Node(self.op, inputs, self.attributes, types, self.location, names)

    def __repr__(self) -> str:
        return f"<Node {self.op.name} -> {', '.join(str(out.type) for out in self.outputs)}>"


@dataclass(frozen=True)
class Origin:
    """What the source file said that the nodes do not. Rewrites pass it on unchanged."""

    notes: tuple[str, ...] = ()
    """Choices made while reading, which the user should hear of."""
    int64_inputs: frozenset[str] = frozenset()
    int64_outputs: frozenset[str] = frozenset()
    """Names of tensors that are `int64` to the caller, and were narrowed to INT32 in the graph."""
    unsigned_inputs: frozenset[str] = frozenset()
    unsigned_outputs: frozenset[str] = frozenset()
    """Names of tensors that are unsigned to the caller. The graph has their bits, as signed."""
    input_patterns: tuple[Ints, ...] = ()
    """The input shapes as the source gave them, if any had an `UNKNOWN` dimension."""
    reload: Callable[[Sequence[Ints]], "Graph"] | None = None
    """Reads the source again for other input shapes that fit `input_patterns`."""


class Graph:
    """The computation of `outputs` from `inputs`.

    `outputs` maps names to values; a bare value or a list is named `output_0` and so on. `nodes`
    holds what the outputs need, each node after its operands, in an order that depends on the
    structure alone.
    """

    def __init__(
        self,
        inputs: Value | Sequence[Value],
        outputs: Value | Sequence[Value] | Mapping[str, Value],
        name: str = "main",
        origin: Origin = Origin(),
    ) -> None:
        if isinstance(outputs, Value):
            outputs = [outputs]
        if not (isinstance(inputs, Value | Iterable) and isinstance(outputs, Iterable)):
            raise _bad_interface("a graph's inputs and outputs must be tensors, or lists of them")
        if not isinstance(outputs, Mapping):
            outputs = {f"output_{index}": value for index, value in enumerate(outputs)}
        self.inputs = (inputs,) if isinstance(inputs, Value) else tuple(inputs)
        self.outputs: Mapping[str, Value] = dict(outputs)
        self.name = name
        self.origin = origin
        self._check_interface()
        self.nodes = nodes_behind(self.outputs.values())
        declared = set(self.inputs)
        for value in self._used():
            if isinstance(value, Input) and value not in declared:
                raise _bad_interface(f"input {value.name!r} is used, but is not among the inputs")

    @cached_property
    def constants(self) -> tuple[Constant, ...]:
        """Each constant once, in order of first use."""
        return tuple(dict.fromkeys(v for v in self._used() if isinstance(v, Constant)))

    def with_outputs(self, values: Iterable[Value]) -> "Graph":
        """A graph with this one's interface, whose outputs are computed as `values`.

        Its shapes are fixed, since reading the source again would give the old outputs.
        """
        outputs = dict(zip(self.outputs, values, strict=True))
        origin = replace(self.origin, input_patterns=(), reload=None)
        return Graph(self.inputs, outputs, self.name, origin)

    def _used(self) -> Iterable[Value]:
        for node in self.nodes:
            yield from node.inputs
        yield from self.outputs.values()

    def _check_interface(self) -> None:
        names: set[str] = set()
        for value in self.inputs:
            if not isinstance(value, Input):
                raise _bad_interface(f"a graph's input must come from ops.input, not be {value!r}")
            if value.name in names:
                raise _bad_interface(f"two inputs are named {value.name!r}")
            names.add(value.name)
        for label in (self.name, *names, *self.outputs):
            if not isinstance(label, str):
                raise _bad_interface(f"a name must be a string, not {label!r}")
        if not self.outputs:
            raise _bad_interface("a graph needs at least one output")
        for name, value in self.outputs.items():
            if not isinstance(value, Value):
                raise _bad_interface(f"output {name!r} is a {type(value).__name__}, not a tensor")

    def __str__(self) -> str:
        from tosaspv.ir.printing import format_graph

        return format_graph(self)

    def __repr__(self) -> str:
        return f"<Graph {self.name!r}: {len(self.nodes)} operators>"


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


def _bad_interface(message: str) -> GraphError:
    return GraphError(Fault("interface", message))
