"""`fold`, and the order in which its rules are tried."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

from tosaspv.ir import Graph, InputError, Node, Value
from tosaspv.ir.labels import label_results
from tosaspv.ir.resizable import resizable_like
from tosaspv.ops import checker
from tosaspv.ops.target import Target
from tosaspv.passes.driver import Driver
from tosaspv.passes.fold import (
    absorbing,
    any_size,
    cast_chains,
    cheaper_forms,
    identities,
    layout_chains,
    powers,
    transposes,
)
from tosaspv.passes.fold.constants import CONSTANT_SUBGRAPH, fold_constant_subgraphs, fold_constants
from tosaspv.passes.fold.weight_views import with_views_shared
from tosaspv.passes.legality import is_tosa
from tosaspv.passes.log import FoldLog
from tosaspv.passes.rules import Rule

# A rule that removes a node comes before one that only moves it.
RULES: tuple[Rule, ...] = (
    fold_constants,
    *identities.RULES,
    *cheaper_forms.RULES,
    *powers.RULES,
    *layout_chains.RULES,
    *cast_chains.RULES,
    *absorbing.RULES,
    *transposes.RULES,
)
_SINGLE_ROUND_NOTE = "DOUBLE_ROUND was converted to SINGLE_ROUND, so results may change"
_log = logging.getLogger("tosaspv")


def fold(
    graph: Graph,
    *,
    target: Target | None = None,
    exact: bool = False,
    single_round: bool = False,
    rules: Sequence[Rule] = (),
    log: FoldLog | None = None,
    check: bool = False,
    keep_unknown: bool = False,
) -> Graph:
    """A smaller graph, all of it TOSA, with the same interface and results.

    What `target` lacks is replaced by an equivalent where there is one, and `origin.notes` says
    what that cost. With no target, no rewrite needs a new extension, level or rank. For a target
    without floats, the float inputs and outputs of a quantized model become its integers.
    `exact` switches off the rules that change rounding. `single_round` converts every DOUBLE_ROUND,
    which may change results. `rules` are your own, and are tried first. `log` is told what fired.
    `check` tries each rewrite on random data, and raises at the first that changes a result.
    `keep_unknown` applies only the rules that hold at every size, for `save`'s option of that name.
    """
    if not isinstance(graph, Graph):
        found = type(graph).__name__
        raise InputError(f"fold needs a Graph, not a {found}; tosaspv.load reads a file")
    if not isinstance(target, Target | None):
        raise InputError(f"the target must be a Target, not {target!r}")
    if not all(isinstance(each, Rule) for each in rules):
        raise InputError("each of the rules must be a function under @rule(...)")
    chosen = [*rules, *(any_size.among(RULES) if keep_unknown else RULES)]
    chosen += [cheaper_forms.force_single_round] if single_round else []
    driver = Driver(
        with_views_shared(_with_ends_for(graph, target)),
        target,
        exact,
        log,
        _check(graph) if check else None,
    )
    if not all(map(is_tosa, graph.nodes)):
        from tosaspv.passes import linalg

        # Translations wait, or an extension would become TOSA before its convolution saw it.
        chosen += linalg.RULES
        driver.settle(chosen)
        chosen += linalg.TRANSLATIONS
    driver.settle(chosen)
    folded = _with_subgraphs_folded(driver.result(), driver, chosen)
    if target and checker.check(folded, target).faults:
        folded = _legalized(folded, target, driver, chosen)
    if driver.fired[cheaper_forms.force_single_round.name]:
        folded = folded.with_notes(_SINGLE_ROUND_NOTE)
    for name in (each.name for each in rules):
        if (fault := driver.illegal.get(name)) and not driver.fired[name]:
            _log.warning("rule %s never fired, as its replacement is illegal: %s", name, fault)
    label_results(folded.ends)
    again = partial(
        fold,
        target=target,
        exact=exact,
        single_round=single_round,
        keep_unknown=keep_unknown,
        rules=rules,
    )
    return resizable_like(graph, folded, again)


def _with_ends_for(graph: Graph, target: Target | None) -> Graph:
    if target is None or "PRO-FP" in target.profiles:
        return graph
    from tosaspv.passes.legalize.integer_ends import with_integer_ends

    return with_integer_ends(graph)


def _check(graph: Graph) -> Callable[[Rule, Node, Sequence[Value]], None]:
    from tosaspv.passes.rule_checking import RuleCheck

    return RuleCheck(graph, exempt=[cheaper_forms.force_single_round])


def _with_subgraphs_folded(
    graph: Graph, driver: Driver, rules: Sequence[Rule], target: Target | None = None
) -> Graph:
    evaluated, count = fold_constant_subgraphs(graph, driver.room, target)
    if not count:
        return graph
    driver.log.fired[CONSTANT_SUBGRAPH] += count
    return driver.resume(evaluated, rules)


def _legalized(graph: Graph, target: Target, driver: Driver, rules: Sequence[Rule]) -> Graph:
    from tosaspv.passes.legalize.cost_notes import cost_notes
    from tosaspv.passes.legalize.legalizer import Legalizer

    legalizer = Legalizer(target, driver.exact)
    legal = legalizer.run(graph)
    if legal is graph:
        return _with_subgraphs_folded(graph, driver, rules, target)
    driver.log.fired.update(each.name for done in legalizer.legalized for each in done.applied)
    legal = _with_subgraphs_folded(driver.resume(legal, rules), driver, rules, target)
    return legal.with_notes(*cost_notes(legalizer.legalized, graph, legal))
