"""Sources that go beyond TOSA 1.0, or beyond their level, as producers' files often do."""

from tosaspv.ir import Graph, GraphError, TosaError, UnsupportedError
from tosaspv.ir.resizable import resizable_like
from tosaspv.ops.checker import check
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.target import Target
from tosaspv.passes.legalize.cost_notes import cost_notes
from tosaspv.passes.legalize.legalizer import Legalizer

_REMEDY = "--legalize (legalize=True) replaces it by what TOSA 1.0 has"


def legalized_source(graph: Graph, level: str) -> Graph:
    """The graph in TOSA 1.0 at `level`, as far as that can express it. Nothing else is folded."""
    legalizer = Legalizer(Target(level=level))
    result = legalizer.run(graph)
    if result is not graph:
        result = result.with_notes(*cost_notes(legalizer.legalized, graph, result))
    return resizable_like(graph, result, lambda resized: legalized_source(resized, level))


def within_rank(graph: Graph) -> Graph:
    """A framework's graph, with its axes merged wherever it has more than level 8K allows."""
    target = Target()
    if all(value.rank <= target.max_rank for node in graph.nodes for value in node.inputs):
        return graph
    return Legalizer(target, exact=True).run(graph)


def refusal(graph: Graph, error: GraphError, level: str) -> TosaError:
    """The checker's `error` on a source, with the option as its remedy where that would help."""
    target = Target(level=level)
    found: TosaError = error
    if later := next((node for node in graph.nodes if operator_of(node).is_later_tosa), None):
        found = UnsupportedError(
            f"{later.location}: {later.op.name} is not an operator of TOSA 1.0"
        )
    if len(check(Legalizer(target).run(graph), target).faults) < len(error.faults):
        found.remedy = _REMEDY
    return found
