"""The state of one pass: which nodes wait, which values are used, and what replaced what."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence

from tosaspv.ir import Constant, Graph, Node, Result, Value
from tosaspv.ops.declaration import operator_of
from tosaspv.passes.fold.duplicates import Twins


class Worklist:
    """Hands out each live node after its operands, on their latest replacements.

    Nodes never change, so replacing a value only leaves a forwarding address, and each user is
    rebuilt when its turn comes. Uses are counted all the while: what loses its last use dies at
    once, which keeps `has_other_users` true to the graph and lets go of intermediate constants.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._waiting = list(reversed(graph.nodes))
        self._live = set(graph.nodes)
        self._uses = Counter(value for node in graph.nodes for value in set(node.inputs))
        self._uses.update(set(graph.outputs.values()))
        self._constant_bytes = constant_bytes(self._uses)
        self._forward: dict[Value, Value] = {}
        self.twins = Twins()

    def next(self) -> Node | None:
        while self._waiting:
            node = self._waiting.pop()
            if node not in self._live:
                continue
            inputs = tuple(self._latest(value) for value in node.inputs)
            if inputs == node.inputs:
                return node
            rebuilt = _on_operands(node, inputs)
            self.replace(node, rebuilt.outputs, [rebuilt])
        return None

    def finish(self) -> Graph:
        outputs = [self._latest(value) for value in self._graph.outputs.values()]
        if outputs == list(self._graph.outputs.values()):
            return self._graph
        return self._graph.with_outputs(outputs)

    def count_users(self, value: Value) -> int:
        return self._uses[value]

    def constant_bytes_with(self, values: Iterable[Value]) -> int:
        """The size of the constants in use, if these values were too. 0 if that adds none."""
        added = constant_bytes(value for value in values if value not in self._uses)
        return added and self._constant_bytes + added

    def is_used(self, value: Value) -> bool:
        return value in self._uses

    def new_nodes(self, values: Iterable[Value]) -> list[Node]:
        return new_nodes(values, self._live)

    def replace(self, node: Node, values: Sequence[Value], new_nodes: Sequence[Node]) -> None:
        """Give the uses of `node` to `values`, and queue the new nodes that compute those."""
        for new in new_nodes:
            for operand in set(new.inputs):
                self._use(operand, 1)
        self._live.update(new_nodes)
        self._waiting.extend(reversed(new_nodes))
        for old, value in zip(node.outputs, values, strict=True):
            self._redirect(old, value)
        self._remove(node)

    def _redirect(self, old: Value, new: Value) -> None:
        if old in self._uses:
            self._forward[old] = new
            self._use(new, self._uses[old])

    def _use(self, value: Value, times: int) -> None:
        if isinstance(value, Constant) and value not in self._uses:
            self._constant_bytes += value.type.nbytes
        self._uses[value] += times

    def _latest(self, value: Value) -> Value:
        while value in self._forward:
            value = self._forward[value]
        if isinstance(value, Constant) and (twin := self.twins.constant(value)) is not value:
            self._redirect(value, twin)
            return twin
        return value

    def _remove(self, node: Node) -> None:
        """Drop a node, and all that only it kept alive."""
        dead = [node]
        while dead:
            node = dead.pop()
            self._live.remove(node)
            self.twins.forget(node)
            for operand in set(node.inputs):
                value = self._release(operand)
                if value in self._uses:
                    continue
                if isinstance(value, Constant):
                    self.twins.forget(value)
                elif isinstance(value, Result) and not any(map(self.is_used, value.node.outputs)):
                    dead.append(value.node)

    def _release(self, value: Value) -> Value:
        """Take one use from a value and from each replacement of it. Returns the last."""
        while True:
            following = self._forward.get(value)
            self._uses[value] -= 1
            if not self._uses[value]:
                del self._uses[value]
                self._forward.pop(value, None)
                self._constant_bytes -= constant_bytes([value])
            if following is None:
                return value
            value = following


def new_nodes(values: Iterable[Value], old: Container[Node]) -> list[Node]:
    """The nodes behind `values` that are not among the `old`, each after its operands."""
    order: dict[Node, None] = {}
    stack = [value.node for value in values if isinstance(value, Result)]
    while stack:
        node = stack.pop()
        if node in old or node in order:
            continue
        operands = [value.node for value in node.inputs if isinstance(value, Result)]
        if missing := [n for n in operands if n not in old and n not in order]:
            stack += [node, *reversed(missing)]
        else:
            order[node] = None
    return list(order)


def constant_bytes(values: Iterable[Value]) -> int:
    return sum(value.type.nbytes for value in values if isinstance(value, Constant))


def _on_operands(node: Node, inputs: Sequence[Value]) -> Node:
    if all(new.type == old.type for new, old in zip(inputs, node.inputs, strict=True)):
        return node.with_inputs(inputs)
    # A size that was unknown has become known, and may tell more about the results.
    names = [output.name for output in node.outputs]
    return operator_of(node).build(inputs, node.attributes, node.location, names)
