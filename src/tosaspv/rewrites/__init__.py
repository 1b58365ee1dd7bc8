"""Folding: a worklist driver, and named rules by family."""

from tosaspv.rewrites.declaration import Context, Replacement, Rule, rule
from tosaspv.rewrites.folding import fold
from tosaspv.rewrites.log import Decision, FoldLog

__all__ = ["Context", "Decision", "FoldLog", "Replacement", "Rule", "fold", "rule"]
