"""Chooses the layers that get 16 bits: those that remove the most noise for their price."""

from typing import NamedTuple

import numpy as np

from tosaspv.passes.quantize.rounding import Plan, Rounding
from tosaspv.passes.quantize.rounding_points import Layer, Precision
from tosaspv.passes.quantize.sensitivity import Trials

_WITHIN_3_DB, _WITHIN_HALF_A_DB = 2, 1.12


class _Step(NamedTuple):
    layer: Layer
    part: Precision
    gain: float


class Widening:
    """A `plan`, its `noise` in the trials, and the noise that each layer `costs` in it."""

    def __init__(
        self, rounding: Rounding, trials: Trials, plan: Plan, most: Precision, budget: float | None
    ) -> None:
        self._rounding, self._trials, self._most, self._budget = rounding, trials, most, budget
        self.plan, self.costs, self.noise = plan, trials.costs(plan), trials.noise(plan)
        self.is_over_budget = False
        """Whether the budget has ruled out a step."""

    def reach(self, allowed: float) -> bool:
        """Whether the noise could be brought so low. If not, it is near the least possible."""
        if self.noise > allowed and (steps := self._steps()):
            self._climb(*self._ladder(steps), allowed)
        return self.noise <= allowed

    def _steps(self) -> list[_Step]:
        """Each way to widen one layer, with the noise that it would remove."""
        rounding, plan = self._rounding, self.plan

        def can_widen(part: Precision) -> list[Layer]:
            widths = rounding.widths
            changed = [it for it, now in plan.items() if widths(it, now | part) != widths(it, now)]
            return changed if part in self._most else []

        activations, weights = can_widen(Precision.ACTIVATIONS), can_widen(Precision.WEIGHTS)
        both = [layer for layer in weights if layer in activations]
        of_weights = {layer: self.costs[layer] for layer in weights}
        of_weights |= self._trials.costs(dict.fromkeys(both, Precision.ACTIVATIONS))
        return [
            *(_Step(it, Precision.WEIGHTS, of_weights[it]) for it in weights),
            *(
                _Step(it, Precision.ACTIVATIONS, max(self.costs[it] - of_weights.get(it, 0), 0))
                for it in activations
            ),
        ]

    def _ladder(self, steps: list[_Step]) -> tuple[list[Plan], list[float]]:
        """Ever wider plans within the budget, and what each is expected to gain."""
        rounding, price = self._rounding, self._rounding.cost(self.plan)

        def worth(step: _Step) -> float:
            added = rounding.cost(rounding.raised(self.plan, [step.layer], step.part)) - price
            # Every step also costs some rescaling, which counts as an average layer.
            return step.gain / (added + 1 / len(self.plan))

        plans, gains = [self.plan], []
        for layer, part, gain in sorted(steps, key=worth, reverse=True):
            plan = rounding.raised(plans[-1], [layer], part)
            if self._budget and rounding.cost(plan) > self._budget:
                self.is_over_budget = True
            else:
                plans.append(plan)
                gains.append(gain)
        return plans[1:], gains

    def _climb(self, plans: list[Plan], gains: list[float], allowed: float) -> None:
        least, floor = self._trials.noise(plans[-1]) if plans else self.noise, self._trials.floor
        if least > allowed:
            is_steered = self._budget or self._most is Precision.FULL
            allowed = floor + (least - floor) * (_WITHIN_HALF_A_DB if is_steered else _WITHIN_3_DB)
        # Noises roughly add, so the gains tell how many more steps it will take.
        count = 0
        while self.noise > max(allowed, least) and count < len(plans):
            sums = np.cumsum(gains[count:])
            needed = sums[-1] * (self.noise - allowed) / (self.noise - least)
            count += max(int(np.searchsorted(sums, needed)) + 1, count // 4)
            self.noise = self._trials.noise(plans[count - 1]) if count < len(plans) else least
        if count:
            old, self.plan = self.plan, plans[min(count, len(plans)) - 1]
            changed = {layer: now for layer, now in self.plan.items() if now != old[layer]}
            self.costs = self.costs | self._trials.costs(changed)
