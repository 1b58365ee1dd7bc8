"""Folded equals unfolded, and `compute` equals `numpy`, on seeded random graphs.

For a long run: python tests/rewrites/test_random_graphs.py 20000 [--first SEED] [--compute]
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

import pytest

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))

from support.intervals import exactly
from support.random_graphs import random_case

from tosaspv.ir import TosaError
from tosaspv.ops.checker import check
from tosaspv.ops.declaration import OPERATORS
from tosaspv.ops.reference import evaluate
from tosaspv.rewrites import FoldLog, fold
from tosaspv.rewrites.folding import RULES
from tosaspv.runtime.session import Session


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


def check_compute(case, folds):
    """The intervals are around numpy's results, which `check_folding` holds to them too."""
    with Session(case.graph, backend="compute", fold=folds) as session:
        wrong = case.mismatch(session.run(case.inputs).values())
    assert not wrong, f"compute, fold={folds}: {wrong}"


def test_folded_equals_unfolded():
    log, operators = FoldLog(), Counter()
    for seed in range(1000):
        print("seed", seed)
        case = random_case(seed)
        operators.update(node.op.name for node in case.graph.nodes)
        check_folding(case, log)
    assert operators.keys() == OPERATORS.keys()
    # The rarest patterns come once or twice, and numpy's random streams may change.
    assert len({rule.name for rule in RULES} - log.fired.keys()) <= 3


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
            if arguments.compute:
                check_compute(case, folds=seed % 2 == 0)
        except (AssertionError, TosaError) as error:
            failures += 1
            print(f"seed {seed}: {error}\n{case.graph}", flush=True)
    print(f"{arguments.count - failures} of {arguments.count} graphs agree")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
