"""`fold`, and the order in which its rules are tried."""

from collections.abc import Sequence

from tosaspv.ir import Graph
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.target import Target
from tosaspv.rewrites.declaration import Rule
from tosaspv.rewrites.driver import rewrite
from tosaspv.rewrites.log import FoldLog

RULES: tuple[Rule, ...] = ()


def fold(
    graph: Graph,
    *,
    target: Target | None = None,
    exact: bool = False,
    single_round: bool = False,
    rules: Sequence[Rule] = (),
    log: FoldLog | None = None,
) -> Graph:
    """A smaller graph, all of it TOSA, with the same interface and results."""
    chosen = [*rules, *RULES]
    if not all(operator_of(node).is_tosa for node in graph.nodes):
        from tosaspv.rewrites import wide

        chosen += wide.RULES
    return rewrite(graph, [r for r in chosen if not (exact and r.changes_rounding)], target, log)
