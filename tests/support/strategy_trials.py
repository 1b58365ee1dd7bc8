"""Runs every strategy that accepts a problem's seeded cases, on each family.

The tests run only the trials that show a strategy something new. To run one candidate of each
strategy on each family for every case:

    cd tests && python -m support.strategy_trials FIRST_SEED END_SEED [PROBLEM ...]
"""

import sys
from collections import Counter, defaultdict

import numpy as np
from support.kernels import run_plan
from support.problem_cases import CASES, case

from tosaspv.codegen.choosing import candidates, forcing
from tosaspv.codegen.planning import plan_with
from tosaspv.codegen.trials import problems_of
from tosaspv.program.device_profile import FAMILIES
from tosaspv.runtime.vulkan.devices import choose_device


def traits(sample, problem, candidate):
    """What a trial shows its strategy."""
    found = {("type", sample.graph.inputs[0].dtype), ("layout", getattr(candidate, "layout", None))}
    if any(np.isinf(array).any() for array in sample.inputs):
        found.add(("infinity", getattr(problem, "depth", 0) % 2))
    if window := getattr(problem, "geometry", None):
        steps = {"stride": window.stride, "dilation": window.dilation, "gaps": window.gaps}
        found |= {name for name, sizes in steps.items() if max(map(abs, sizes)) > 1}
    for name in ("weights", "join", "zeros_undefined_rows"):
        found.add((name, getattr(problem, name, None)))
    found.add(("zero point", bool(getattr(problem, "weight_zp", 0))))
    found.add(("masked", bool(getattr(problem, "masked_values", ()))))
    return found | {name for name in ("team", "splits") if getattr(candidate, name, 1) > 1}


class Trials:
    def __init__(self, device, only_new):
        self.device, self.only_new = device, only_new
        self.counts = Counter()
        self._seen = defaultdict(set)

    def faults(self, problem_type, seed):
        sample, random, tried = case(problem_type, seed), np.random.default_rng(seed), set()
        for family in random.permutation([*FAMILIES]).tolist():
            profile = self.device.profile.as_family(family)
            for problem in problems_of(sample.graph, profile):
                offered = candidates(problem, profile) if type(problem) is problem_type else ()
                for candidate in self._chosen(sample, problem, offered, family, random):
                    plan = plan_with(sample.graph, profile, forcing(candidate, problem, profile))
                    if (codes := tuple(each.code for each in plan.dispatches)) in tried:
                        continue
                    tried.add(codes)
                    self.counts[type(candidate)] += 1
                    results = run_plan(plan, self.device.masked(profile=profile), sample.inputs)
                    if fault := sample.mismatch(results):
                        yield f"seed {seed}, {family}, {candidate!r}, {problem}: {fault}"

    def _chosen(self, sample, problem, offered, family, random):
        """Of each strategy, the candidate that shows it most that is new."""
        for strategy in dict.fromkeys(map(type, offered)):
            own, seen = [each for each in offered if type(each) is strategy], self._seen[strategy]
            shuffled = [own[at] for at in random.permutation(len(own))]
            new = {each: {family, *traits(sample, problem, each)} - seen for each in shuffled}
            best = max(new, key=lambda each: len(new[each]))
            if new[best] or not self.only_new:
                seen |= new[best]
                yield best


if __name__ == "__main__":
    first, end, *names = sys.argv[1:]
    trials, failures = Trials(choose_device(), only_new=False), 0
    for seed in range(int(first), int(end)):
        for problem_type in (each for each in CASES if not names or each.__name__ in names):
            for fault in trials.faults(problem_type, seed):
                failures += 1
                print(fault, flush=True)
        print(f"after seed {seed}: {trials.counts.total()} trials, {failures} wrong", flush=True)
    sys.exit(failures > 0)
