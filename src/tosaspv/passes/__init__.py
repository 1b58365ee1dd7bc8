"""Passes from graph to graph: a worklist driver, and the rules that it applies."""

from tosaspv.passes.log import Decision, FoldLog
from tosaspv.passes.rules import Context, Replacement, Rule, rule

__all__ = [
    "Context",
    "Decision",
    "FoldLog",
    "Replacement",
    "Rule",
    "rule",
]
