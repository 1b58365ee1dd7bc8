"""Constant folding, and how far it may make the constants grow."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tosaspv import ops
from tosaspv.ir import Array, Constant, Graph, GraphError, Node, Value
from tosaspv.ir.mapping import copied, map_graph
from tosaspv.ops import reference
from tosaspv.ops.checker import faults_of
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.target import Target
from tosaspv.passes.matching import SMALL_CONSTANT_BYTES
from tosaspv.passes.rules import BrokenGraph, Context, Replacement, rule

CONSTANT_SUBGRAPH = "constant_subgraph"

_NO_COPY = (ops.identity, ops.reverse, ops.slice, ops.transpose)
"""Their references give views, even of an operand that is stored as one repeated element."""
_FOLDED_ONCE_TRANSLATED = ("window_reduction",)
"""Their own references are slow."""
_MOST_EXPANDED_BYTES = 2**24
"""How much memory may go on writing out operands that are stored as one repeated element."""
_MOST_EVALUATED_ELEMENTS = 2**29
"""Of all the steps of constant subgraphs. One step may take a quarter of what is left."""
_LARGEST_COPY = 2**10
"""A larger matrix is a weight, and is not stored twice."""


class Savings(NamedTuple):
    """What the constants behind a value would save, if the value itself were a constant."""

    freed: float
    """Its share of their bytes. Each user of a value has an equal share of that value's."""
    weight: int
    """The bytes of the largest weight among them."""

    @staticmethod
    def of(constant: Value) -> "Savings":
        assert constant.known is not None
        distinct = without_repeats(constant.known)
        is_weight = distinct.nbytes > _LARGEST_COPY and distinct.size not in distinct.shape
        return Savings(constant.type.nbytes, distinct.nbytes if is_weight else 0)

    @staticmethod
    def shared(operands: Iterable[tuple["Savings", int]]) -> "Savings":
        """For one user of these operands, each with its number of users."""
        operands = list(operands)
        freed = sum(savings.freed / users for savings, users in operands)
        return Savings(freed, max((savings.weight for savings, _ in operands), default=0))

    def refusal(self, nbytes: int) -> str:
        """Why constants of this size may not take the value's place, or "" if they may."""
        growth = round(nbytes - self.freed)
        if growth > _LARGEST_COPY and round(self.freed) < self.weight:
            return "a weight that has other users would be stored twice"
        return (
            f"the constants would grow by {growth} bytes" if growth > SMALL_CONSTANT_BYTES else ""
        )


def may_replace(constants: Iterable[Value], nbytes: int, context: Context) -> bool:
    """Whether one user of `constants` may have new ones of this size in their place."""
    operands = ((Savings.of(value), context.count_users(value)) for value in set(constants))
    if refusal := Savings.shared(operands).refusal(nbytes):
        context.explain(refusal)
    return not refusal


@rule()
def fold_constants(node: Node, context: Context) -> Replacement:
    """Evaluate a node whose operands are all constants.

    The numpy reference computes what a device would have.
    """
    arrays = []
    for value in node.inputs:
        if value.known is None:
            return None
        arrays.append(value.known)
    if node.op.name in _FOLDED_ONCE_TRANSLATED or not all(o.type.is_static for o in node.outputs):
        return None
    if not may_replace(node.inputs, sum(out.type.nbytes for out in node.outputs), context):
        return None
    repeated = sum(array.nbytes - without_repeats(array).nbytes for array in arrays)
    if repeated > _MOST_EXPANDED_BYTES and node.op not in _NO_COPY:
        context.explain("an operand is too large to write out")
        return None
    return _as_constants(node.outputs, lambda: operator_of(node).evaluate(node, arrays))


def _as_constants(
    values: Sequence[Value], evaluate: Callable[[], Sequence[Array]]
) -> list[Constant] | None:
    try:
        results = evaluate()
    except GraphError as error:
        if error.faults[0].rule == "unsupported":
            return None
        raise BrokenGraph(*error.faults) from None
    return [Constant(old.type, data, old.name) for old, data in zip(values, results, strict=True)]


def fold_constant_subgraphs(graph: Graph, room: int, target: Target | None) -> tuple[Graph, int]:
    """Evaluate what depends on no input and is small, however large a step on the way.

    The new constants may take `room` bytes in all, but the results of a node that `target` lacks
    are evaluated whatever their size. Also gives how many values became constants.
    """
    savings = _savings_behind(graph)
    wanted = set(graph.outputs.values())
    chosen: list[Value] = []
    for node in reversed(graph.nodes):
        results = [value for value in node.outputs if value in wanted]
        if not results:
            continue
        nbytes = sum(value.type.nbytes for value in results)
        behind = savings.get(node.output)
        is_small = behind and nbytes <= room and not behind.refusal(nbytes)
        if is_small or (behind and target and faults_of(node, target)):
            chosen += results
            room -= nbytes
        else:
            wanted.update(node.inputs)
    return _with_evaluated(graph, chosen), len(chosen)


def with_constants_for(graph: Graph, values: Iterable[Value]) -> Graph:
    """Evaluate those of `values` that are computed, but depend on no input."""
    computed = [value for value in dict.fromkeys(values) if value.producer]
    savings = _savings_behind(graph) if computed else {}
    return _with_evaluated(graph, [value for value in computed if value in savings])


def _with_evaluated(graph: Graph, chosen: Sequence[Value]) -> Graph:
    if not chosen:
        return graph
    constants = _as_constants(chosen, lambda: reference.evaluate(Graph([], chosen), []))
    assert constants is not None, "every TOSA operator has a reference"
    replaced = dict(zip(chosen, constants, strict=True))

    def convert(node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        return [
            replaced.get(old, new)
            for old, new in zip(node.outputs, copied(node, operands), strict=True)
        ]

    return map_graph(graph, convert)


def _savings_behind(graph: Graph) -> dict[Value, Savings]:
    """For each value that depends on no input, unless it would take too long to evaluate."""
    users = Counter(value for node in graph.nodes for value in set(node.inputs))
    users.update(set(graph.outputs.values()))
    savings: dict[Value, Savings] = {
        constant: Savings.of(constant) for constant in graph.constants if constant.known is not None
    }
    elements_left = _MOST_EVALUATED_ELEMENTS
    for node in graph.nodes:
        if not (all(value in savings for value in node.inputs) and operator_of(node).is_tosa):
            continue
        elements = max(value.type.size for value in (*node.inputs, *node.outputs))
        if elements <= elements_left // 4:
            elements_left -= elements
            behind = Savings.shared((savings[value], users[value]) for value in set(node.inputs))
            savings |= dict.fromkeys(node.outputs, behind)
    return savings
