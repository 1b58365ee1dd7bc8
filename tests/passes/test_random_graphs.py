"""Folded and legalized equal unfolded, and `compute` equals `numpy`, on seeded random graphs.

For a long run: python tests/passes/test_random_graphs.py 20000 [--first SEED] [--compute]
"""

import argparse
import random
import sys

import pytest

from tosaspv import ops
from tosaspv.conformance.graphs.intervals import exactly
from tosaspv.conformance.graphs.random_samples import random_case
from tosaspv.decompose.layout.shapes import reshape
from tosaspv.ir import Graph, TosaError
from tosaspv.ir.mapping import map_nodes
from tosaspv.ops.checker import check
from tosaspv.ops.declaration import OPERATORS
from tosaspv.ops.reference import evaluate
from tosaspv.ops.target import EXTENSIONS, PROFILES, Target
from tosaspv.passes import FoldLog
from tosaspv.passes.folding import RULES, fold
from tosaspv.passes.legalize.legalizer import LEGALIZATIONS
from tosaspv.runtime.session import Session

RESHAPED = {row.types["output"] for row in ops.reshape.rows}


def check_folding(case, log=None):
    unfolded = evaluate(case.graph, case.inputs)
    assert not (wrong := case.mismatch(unfolded)), f"unfolded: {wrong}"
    folded = fold(case.graph, log=log)
    assert not (wrong := case.mismatch(evaluate(folded, case.inputs))), f"folded: {wrong}"
    assert fold(folded) is folded, "folding again changed the graph"

    exact = evaluate(fold(case.graph, exact=True), case.inputs)
    for found, wanted in zip(exact, unfolded, strict=True):
        assert not exactly(wanted).misses(found).any(), "exact folding changed a bit"

    before, after = check(case.graph).requirements, check(folded)
    assert not after.faults, after.faults[0]
    if folded.nodes:
        assert set(after.requirements.extensions) <= set(before.extensions)
        assert after.requirements.max_rank <= before.max_rank


def random_target(seed):
    choose = random.Random(seed)
    profiles = choose.choice([PROFILES, PROFILES, PROFILES, "int", "fp"])
    extensions = choose.sample(EXTENSIONS, choose.choice([0, 0, 3, 6]))
    return Target(profiles, extensions, max_rank=choose.choice([2, 3, 3, 4, 4, 6]))


def check_legalizing(case, target, log=None):
    """Whether the graph was beyond the target, and then met it.

    The interface is made flat, so that any rank can be legalized.
    """

    def flat(value):
        return ops.reshape(value, [value.type.size]) if value.dtype in RESHAPED else value

    inputs = {x: ops.input(x.name, flat(x).shape, x.dtype) for x in case.graph.inputs}
    shaped = {x: reshape(given, x.shape) for x, given in inputs.items()}
    mapped = map_nodes(case.graph.nodes, replaced=shaped)
    outputs = [flat(mapped.get(y, y)) for y in case.graph.outputs.values()]
    graph = Graph(list(inputs.values()), outputs)
    arrays = [array.reshape(x.shape) for array, x in zip(case.inputs, graph.inputs, strict=True)]

    legal = fold(graph, target=target, exact=True, log=log)
    for found, wanted in zip(evaluate(legal, arrays), evaluate(graph, arrays), strict=True):
        assert not exactly(wanted).misses(found).any(), f"legalizing for {target} changed a bit"
    assert not check(legal).faults
    return bool(check(graph, target).faults) and not check(legal, target).faults


def check_compute(case, folds):
    """The intervals are around numpy's results, which `check_folding` holds to them too."""
    with Session(case.graph, backend="compute", fold=folds) as session:
        wrong = case.mismatch(session.run(case.inputs).values())
    assert not wrong, f"compute, fold={folds}: {wrong}"


def test_folded_equals_unfolded():
    """The rarest patterns come once in a thousand graphs, so it goes on until all have come."""
    log, operators = FoldLog(), set()
    for seed in range(4000):
        print("seed", seed)
        case = random_case(seed)
        operators.update(node.op.name for node in case.graph.nodes)
        check_folding(case, log)
        idle = {rule.name for rule in RULES} - log.fired.keys()
        if seed >= 1000 and not idle:
            break
    assert not idle, f"these rules never fired, so random graphs need their patterns: {idle}"
    assert not OPERATORS.keys() - operators, "no random step makes these operators"


def test_legalized_equals_unfolded():
    log = FoldLog()
    met = sum(check_legalizing(random_case(seed), random_target(seed), log) for seed in range(500))
    assert met > 70
    assert len(log.fired.keys() & {each.name for each in LEGALIZATIONS}) >= 12


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("seed", range(24))
def test_compute_equals_numpy(seed):
    check_compute(random_case(seed), folds=seed % 2 == 0)


def test_a_wrong_result_is_noticed():
    noticed = 0
    for seed in range(100):
        case = random_case(seed)
        outputs = [output.copy() for output in evaluate(case.graph, case.inputs)]
        first = outputs[0].flat[0]
        outputs[0].flat[0] = not first if first.dtype.kind == "b" else 5 if first <= 0 else -5
        noticed += case.mismatch(outputs) is not None
    assert noticed == 100


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--compute", action="store_true", help="also run on the compute backend")
    arguments = parser.parse_args()
    failures = 0
    for seed in range(arguments.first, arguments.first + arguments.count):
        case = random_case(seed)
        try:
            check_folding(case)
            check_legalizing(case, random_target(seed))
            if arguments.compute:
                check_compute(case, folds=seed % 2 == 0)
        except (AssertionError, TosaError) as error:
            failures += 1
            print(f"seed {seed}: {error}\n{case.graph}", flush=True)
    print(f"{arguments.count - failures} of {arguments.count} graphs agree")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
