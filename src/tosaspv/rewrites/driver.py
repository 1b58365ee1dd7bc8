"""Applies rules until none fires."""

from collections import Counter
from collections.abc import Sequence

from tosaspv.ir import (
    UNKNOWN,
    Fault,
    Graph,
    GraphError,
    Input,
    InputError,
    Node,
    TensorType,
    Value,
)
from tosaspv.ir.errors import raise_if_any
from tosaspv.ir.limits import MAX_FOLD_PASSES, MAX_REWRITES_PER_NODE
from tosaspv.ops.declaration import located_at, operator_of
from tosaspv.ops.target import Target
from tosaspv.rewrites.legality import Legality
from tosaspv.rewrites.log import Decision, FoldLog
from tosaspv.rewrites.declaration import BrokenGraph, Rule
from tosaspv.rewrites.worklist import Worklist

COMMON_SUBEXPRESSION = "common_subexpression"


def rewrite(
    graph: Graph, rules: Sequence[Rule], target: Target | None = None, log: FoldLog | None = None
) -> Graph:
    """Apply just these rules, earlier ones first, and refuse what is not TOSA in the end."""
    driver = _Driver(graph, rules, target)
    try:
        # One pass follows every chain of rewrites. Another is for the rules that were held back by
        # a user which has died since.
        for _ in range(MAX_FOLD_PASSES):
            before, graph = graph, driver.run_pass(graph)
            if graph is before:
                break
    finally:
        if log is not None:
            log.fired.update(driver.fired)
            log.decisions.extend(driver.decisions)
    raise_if_any(driver.refusal(node) for node in graph.nodes if not operator_of(node).is_tosa)
    return graph


class _Driver:
    """Also the `Context` that rules see."""

    def __init__(self, graph: Graph, rules: Sequence[Rule], target: Target | None) -> None:
        self.fired: Counter[str] = Counter()
        self.decisions: dict[Decision, None] = {}
        self._rules = rules
        self._rules_by_operator: dict[str, list[Rule]] = {}
        self._legality = Legality(graph, target)
        self._rewrites_left = MAX_REWRITES_PER_NODE * len(graph.nodes)
        self._reasons: list[str] = []
        self._why_left: dict[Node, list[str]] = {}

    def has_other_users(self, value: Value) -> bool:
        return self._work.has_other_users(value)

    def explain(self, reason: str) -> None:
        self._reasons.append(reason)

    def run_pass(self, graph: Graph) -> Graph:
        self._work = Worklist(graph)
        self._why_left.clear()
        while node := self._work.next():
            if twin := self._work.twins.node(node):
                self.fired[COMMON_SUBEXPRESSION] += 1
                self._work.replace(node, twin.outputs, ())
                continue
            with located_at(node.location):
                if not any(self._apply(rule, node) for rule in self._rules_for(node.op.name)):
                    self._work.twins.add(node)
        return self._work.finish()

    def refusal(self, node: Node) -> Fault:
        reasons = "; ".join(self._why_left.get(node, ())) or "no rule applies to it"
        message = f"this is not TOSA, and does not fold into TOSA: {reasons}"
        return Fault("unsupported", message, node.op.name, node.location)

    def _rules_for(self, operator: str) -> list[Rule]:
        if operator not in self._rules_by_operator:
            fitting = [r for r in self._rules if operator in r.operators or not r.operators]
            self._rules_by_operator[operator] = fitting
        return self._rules_by_operator[operator]

    def _apply(self, rule: Rule, node: Node) -> bool:
        try:
            applied = self._replace(rule, node)
        except BrokenGraph:
            raise
        except GraphError as error:
            applied = False
            fault = error.faults[0]
            self.explain(f"the new {fault.operator} would be illegal: {fault.message}")
        for reason in self._reasons:
            self.decisions[Decision(rule.name, node.op.name, node.location, applied, reason)] = None
            if not applied:
                self._why_left.setdefault(node, []).append(reason)
        self._reasons.clear()
        return applied

    def _replace(self, rule: Rule, node: Node) -> bool:
        replacement = rule(node, self)
        if replacement is None:
            return False
        values = _values_of(replacement, rule, node)
        if values == node.outputs:
            return False
        new_nodes = self._work.new_nodes(values)
        _require_no_cycle(values, new_nodes, rule, node)
        self._legality.admit(node, new_nodes)
        self._count(rule)
        for old, new in zip(node.outputs, values, strict=True):
            if not (new.name or isinstance(new, Input) or self._work.is_used(new)):
                new.name = old.name  # Nothing but the rule has seen this value.
        self._work.replace(node, values, new_nodes)
        return True

    def _count(self, rule: Rule) -> None:
        self.fired[rule.name] += 1
        self._rewrites_left -= 1
        if self._rewrites_left < 0:
            busiest = ", ".join(f"{name} {n} times" for name, n in self.fired.most_common(2))
            raise InputError(f"the rules never settle, and may be undoing each other: {busiest}")


def _values_of(replacement: object, rule: Rule, node: Node) -> tuple[Value, ...]:
    values = tuple(replacement) if isinstance(replacement, list | tuple) else (replacement,)
    if len(values) != len(node.outputs) or not all(
        isinstance(new, Value) and _refines(new.type, old.type)
        for old, new in zip(node.outputs, values, strict=True)
    ):
        wanted = ", ".join(str(old.type) for old in node.outputs)
        raise _misuse(rule, node, f"must return {wanted} or None, not {replacement!r}")
    return values


def _refines(new: TensorType, old: TensorType) -> bool:
    if new == old:
        return True
    if new.dtype is not old.dtype or new.rank != old.rank:
        return False
    return all(was in (size, UNKNOWN) for size, was in zip(new.shape, old.shape, strict=True))


def _require_no_cycle(values: Sequence[Value], new: Sequence[Node], rule: Rule, node: Node) -> None:
    used = [*values, *(operand for other in new for operand in other.inputs)]
    if any(value.producer is node for value in used):
        raise _misuse(rule, node, "used the result that it replaces")


def _misuse(rule: Rule, node: Node, complaint: str) -> InputError:
    parts = (str(node.location), node.op.name, f"rule {rule.name} {complaint}")
    return InputError(": ".join(part for part in parts if part))
