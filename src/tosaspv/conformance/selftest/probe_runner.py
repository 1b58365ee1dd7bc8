"""Runs the probes on a device, in a process that the driver may crash or hang."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from tosaspv.codegen import lower
from tosaspv.codegen.strategies import STRATEGIES
from tosaspv.codegen.strategy import Strategy
from tosaspv.codegen.trials import trials
from tosaspv.conformance.graphs.random_samples import Sample
from tosaspv.conformance.selftest import element_probes, layer_probes
from tosaspv.conformance.selftest.draft import Draft, Probe
from tosaspv.conformance.workers import Lost, run_isolated
from tosaspv.ir import TosaError
from tosaspv.program.plan import Plan
from tosaspv.runtime.vulkan.compute import ComputeExecutor
from tosaspv.runtime.vulkan.devices import Device, choose_device

_SECONDS_EACH = 120


class Recipe(NamedTuple):
    build: Probe
    is_large: bool = False
    strategy: type[Strategy[Any]] | None = None
    """Each of its candidates is run. Otherwise, what a session would choose."""


def _recipes() -> Iterator[tuple[str, Recipe]]:
    yield from ((name, Recipe(probe)) for name, probe in element_probes.PROBES.items())
    for strategy in STRATEGIES:
        for number, example in enumerate(strategy.examples):
            yield f"{strategy.name} {number}", Recipe(example, strategy=strategy)
    yield from ((name, Recipe(probe, is_large=True)) for name, probe in layer_probes.PROBES.items())


PROBES = dict(_recipes())


class Verdict(NamedTuple):
    probe: str
    faults: list[str]
    kernels: list[str]
    """None, and no fault, if the device has no use for the probe's strategy."""
    seconds: float


def run_probes(device: str | None, gpu: str | None) -> Iterator[Verdict]:
    """One at a time, so that a lost device is blamed on the probe that lost it."""
    for name, result in run_isolated(partial(run_probe, device, gpu), PROBES, 1, _SECONDS_EACH):
        if isinstance(result, Lost):
            yield Verdict(name, [result.reason], [], result.seconds)
        else:
            yield result


def run_probe(wanted: str | None, gpu: str | None, name: str) -> Verdict:
    start, device, recipe = time.perf_counter(), choose_device(wanted).as_family(gpu), PROBES[name]
    draft = Draft(has_specials=device.profile.preserves_specials)
    judged = draft.within_tolerance if recipe.is_large else draft.within_bounds
    sample = judged(recipe.build(draft))
    faults, kernels = [], []
    for plan in _plans(recipe, sample, device):
        names = [*dict.fromkeys(dispatch.name for dispatch in plan.dispatches)]
        kernels += [name for name in names if name not in kernels]
        if fault := _fault_of(plan, sample, device):
            faults.append(f"{' and '.join(names)}: {fault}")
    return Verdict(name, faults, kernels, time.perf_counter() - start)


def _plans(recipe: Recipe, sample: Sample, device: Device) -> list[Plan]:
    if recipe.strategy is None:
        return [lower(sample.graph, device.profile)]
    plans = (plan for _, plan in trials(recipe.strategy, sample.graph, device.profile))
    return [*{tuple(each.code for each in plan.dispatches): plan for plan in plans}.values()]


def _fault_of(plan: Plan, sample: Sample, device: Device) -> str | None:
    try:
        with ComputeExecutor(plan, device) as executor:
            return sample.mismatch(executor.run(sample.inputs))
    except TosaError as error:
        return str(error)
