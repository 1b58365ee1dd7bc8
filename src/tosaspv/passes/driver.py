"""Applies rules until none fires."""

from collections import Counter
from collections.abc import Callable, Sequence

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
from tosaspv.ops.conditions import Undecided
from tosaspv.ops.declaration import located_at
from tosaspv.ops.target import Target
from tosaspv.passes.legality import Legality, is_tosa, is_translation
from tosaspv.passes.log import Decision, FoldLog
from tosaspv.passes.rules import BrokenGraph, Rule
from tosaspv.passes.worklist import Worklist, constant_bytes
from tosaspv.support.errors import raise_if_any
from tosaspv.support.limits import MAX_CONSTANT_GROWTH_BYTES, MAX_FOLD_PASSES, MAX_REWRITES_PER_NODE

COMMON_SUBEXPRESSION = "common_subexpression"


class Driver:
    """Rewrites one graph. It is also the `Context` that rules see."""

    def __init__(
        self,
        graph: Graph,
        target: Target | None = None,
        exact: bool = False,
        log: FoldLog | None = None,
        check: Callable[[Rule, Node, Sequence[Value]], None] | None = None,
    ) -> None:
        self._check = check
        self.illegal: dict[str, Fault] = {}
        """The last fault in a replacement of each rule."""
        self.target = target
        self.fired: Counter[str] = Counter()
        self._graph = graph
        self.exact = exact
        self.log = log or FoldLog()
        self._logged: set[Decision] = set()
        self._rewrites_left = MAX_REWRITES_PER_NODE * len(graph.nodes)
        self._most_constant_bytes = 2 * constant_bytes(graph.constants) + MAX_CONSTANT_GROWTH_BYTES
        self._reasons: list[str] = []
        self._why_left: dict[Node, list[str]] = {}

    @property
    def room(self) -> int:
        """By how many bytes the constants may still grow."""
        return self._most_constant_bytes - constant_bytes(self._graph.constants)

    def count_users(self, value: Value) -> int:
        return self._work.count_users(value)

    def has_other_users(self, value: Value) -> bool:
        return self._work.count_users(value) > 1

    def explain(self, reason: str) -> None:
        self._reasons.append(reason)

    def settle(self, rules: Sequence[Rule]) -> None:
        """Apply the rules, earlier ones first, until none fires.

        One pass follows every chain of rewrites. Another is for the rules that were held back by a
        user which has died since.
        """
        self._rules = [rule for rule in rules if not (self.exact and rule.changes_rounding)]
        self._rules_by_operator: dict[str, list[Rule]] = {}
        for _ in range(MAX_FOLD_PASSES):
            before, self._graph = self._graph, self._run_pass()
            if self._graph is before:
                return

    def resume(self, graph: Graph, rules: Sequence[Rule]) -> Graph:
        """Settle what a pass over the whole graph has made of the last result."""
        self._graph = graph
        self._rewrites_left += MAX_REWRITES_PER_NODE * len(graph.nodes)
        self.settle(rules)
        return self._graph

    def result(self) -> Graph:
        """The graph. Whatever in it is not TOSA is refused, with the reasons that rules gave."""
        raise_if_any(self._refusal(node) for node in self._graph.nodes if not is_tosa(node))
        return self._graph

    def _run_pass(self) -> Graph:
        self._work = Worklist(self._graph)
        self._legality = Legality(self._graph, self.target, self.exact)
        self._why_left.clear()
        while node := self._work.next():
            if twin := self._work.twins.node(node):
                self._count(COMMON_SUBEXPRESSION)
                self._work.replace(node, twin.outputs, ())
                continue
            with located_at(node.location):
                if not any(self._apply(rule, node) for rule in self._rules_for(node.op.name)):
                    self._work.twins.add(node)
        return self._work.finish()

    def _refusal(self, node: Node) -> Fault:
        reasons = "; ".join(dict.fromkeys(self._why_left.get(node, ["no rule applies to it"])))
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
            fault = self.illegal[rule.name] = error.faults[0]
            if fault.rule == "argument":  # No node could make this call a good one.
                problem = f"called {fault.operator} wrongly: {fault.message}"
                raise _misuse(rule, node, problem) from error
            self.explain(f"the new {fault.operator} would be illegal: {fault.message}")
        except Undecided:
            applied = False
        if self._reasons:
            self._record(rule, node, applied)
        return applied

    def _record(self, rule: Rule, node: Node, applied: bool) -> None:
        for reason in self._reasons:
            decision = Decision(rule.name, node.op.name, node.location, applied, reason)
            if decision not in self._logged:
                self._logged.add(decision)
                self.log.decisions.append(decision)
        if not (applied or is_tosa(node)):
            self._why_left.setdefault(node, []).extend(self._reasons)
        self._reasons.clear()

    def _replace(self, rule: Rule, node: Node) -> bool:
        replacement = rule(node, self)
        if replacement is None:
            return False
        values = _values_of(replacement, rule, node)
        if values == node.outputs:
            return False
        new_nodes = self._work.new_nodes(values)
        used = {*values, *(operand for new in new_nodes for operand in new.inputs)}
        if not used.isdisjoint(node.outputs):
            raise _misuse(rule, node, "used the result that it replaces")
        self._legality.require(node, new_nodes)
        grown_to = self._work.constant_bytes_with(used)
        if grown_to > self._most_constant_bytes and not is_translation(node):
            self.explain("the constants have grown as far as they may")
            return False
        if self._check:
            self._check(rule, node, values)
        self._count(rule.name)
        for old, new in zip(node.outputs, values, strict=True):
            if not (new.name or isinstance(new, Input) or self._work.is_used(new)):
                new.name = old.name  # Nothing but the rule has seen this value.
        self._work.replace(node, values, new_nodes)
        return True

    def _count(self, name: str) -> None:
        self.fired[name] += 1
        self.log.fired[name] += 1
        self._rewrites_left -= 1
        if self._rewrites_left < 0:
            busiest = ", ".join(f"{each} {n} times" for each, n in self.fired.most_common(2))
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


def _misuse(rule: Rule, node: Node, complaint: str) -> InputError:
    parts = (str(node.location), node.op.name, f"rule {rule.name} {complaint}")
    return InputError(": ".join(part for part in parts if part))
