"""Tries each rewrite on random data, to name a rule that changes a result."""

import logging
from collections.abc import Iterable, Sequence

import ml_dtypes
import numpy as np

from tosaspv.ir import Array, Fault, Graph, GraphError, Node, Value
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.reference import data_of
from tosaspv.passes.legal_inputs import legal_inputs
from tosaspv.passes.rules import BrokenGraph, Rule
from tosaspv.passes.worklist import new_nodes

_SPREADS = (1, 16)
"""A run for each. Floats of the wider one also pass the ends of a ReLU6."""
_log = logging.getLogger("tosaspv")


class _Run:
    """The data of any value that depends on the graph's inputs, computed when it is asked for."""

    def __init__(self, graph: Graph, spread: int) -> None:
        self._done: set[Node] = set()
        self._data: dict[Value, Array] = {
            value: np.asarray(data * spread, data.dtype) if value.dtype.is_float else data
            for value, data in zip(graph.inputs, legal_inputs(graph, spread), strict=True)
        }

    def of(self, values: Sequence[Value]) -> list[Array]:
        for node in new_nodes(values, self._done):
            operands = [data_of(value, self._data) for value in node.inputs]
            results = operator_of(node).evaluate(node, operands)
            self._data.update(zip(node.outputs, results, strict=True))
            self._done.add(node)
        return [data_of(value, self._data) for value in values]


class RuleCheck:
    """Whole runs of the graph give the data, since a rule may rely on what lies behind a node."""

    def __init__(self, graph: Graph, exempt: Iterable[Rule]) -> None:
        self._runs = [_Run(graph, spread) for spread in _SPREADS]
        self._exempt = set(exempt)

    def __call__(self, rule: Rule, node: Node, replacement: Sequence[Value]) -> None:
        if rule in self._exempt:
            return
        is_checked = False
        for run in self._runs:
            try:
                expected = run.of(node.outputs)
            except GraphError:  # The graph itself is undefined on this data.
                continue
            is_checked = True
            if change := _change(rule, run, replacement, expected):
                message = f"rule {rule.name} changed a result: {change}"
                raise BrokenGraph(Fault("rule", message, node.op.name, node.location))
        if not is_checked:
            _log.warning("rule %s is unchecked, as the graph cannot run on random data", rule.name)


def _change(rule: Rule, run: _Run, values: Sequence[Value], expected: Sequence[Array]) -> str:
    try:
        found = run.of(values)
    except GraphError as error:
        return f"its replacement fails: {error}"
    for value, new, old in zip(values, found, expected, strict=True):
        share = float(ml_dtypes.finfo(new.dtype).eps) ** 0.5 if value.dtype.is_float else 0
        new, old = new.astype(np.float64), old.astype(np.float64)
        rounding = share * np.abs(old).max(where=np.isfinite(old), initial=0)
        with np.errstate(invalid="ignore"):
            gaps = np.nan_to_num(abs(new - old), nan=np.inf)
        gaps = np.where((new == old) | np.isnan(old), 0, gaps)
        if gaps.max() > rounding * rule.changes_rounding:
            at = np.unravel_index(gaps.argmax(), gaps.shape)
            remedy = "; if that is rounding, mark it changes_rounding=True"
            change = f"{old[at]:.9g} became {new[at]:.9g} at {[*map(int, at)]}"
            return change + (remedy if gaps.max() <= rounding else "")
    return ""
