"""From a float graph and samples to a graph of integers, or of f16, with its report."""

import math
from collections.abc import Sequence

from tosaspv.decompose.math.estimates import without_refinements
from tosaspv.ir import Graph, InputError
from tosaspv.ops.checker import check
from tosaspv.ops.target import Target
from tosaspv.passes.folding import fold
from tosaspv.passes.quantize.calibration import Calibration
from tosaspv.passes.quantize.coverage import Coverage
from tosaspv.passes.quantize.halves import in_halves, needing_f32
from tosaspv.passes.quantize.integer.converting import integer_graph
from tosaspv.passes.quantize.measuring import measured
from tosaspv.passes.quantize.observing import Sample
from tosaspv.passes.quantize.preparing import in_f32, prepared
from tosaspv.passes.quantize.report import LayerCost, QuantizedGraph, Report
from tosaspv.passes.quantize.request import DEFAULT_GOAL, Request
from tosaspv.passes.quantize.rounding import Plan, Rounding
from tosaspv.passes.quantize.rounding_points import Precision, named, names_of
from tosaspv.passes.quantize.sample_split import Samples
from tosaspv.passes.quantize.sensitivity import Trials, noise_of
from tosaspv.passes.quantize.widening import Widening
from tosaspv.support.errors import raise_if_any
from tosaspv.support.wording import counted

_MOST_NAMES = 4
_MOST_RETRIES = 2
_MOST_OVERSHOOT = 0.5
"""A retry aims past the goal, by half of what the last result lacked, or by this."""


def as_it_is_quantized(graph: Graph) -> Graph:
    """The float graph whose nodes have integer forms, and whose layers the report names."""
    return prepared(fold(without_refinements(graph)))


def to_integers(graph: Graph, samples: Samples, request: Request) -> QuantizedGraph:
    floats = as_it_is_quantized(graph)
    rounding = Rounding(floats, request.state, request.interface)
    plan = _first_plan(rounding, request)
    coverage = Coverage(floats, samples)
    rounding.calibrate(coverage)
    coverage.gaps += rounding.misfits()
    if idle := [layer.name for layer in rounding.idle_layers()]:
        coverage.gaps.append(f"only zeros reached {_listed(idle)}, so other values may saturate")

    goal = DEFAULT_GOAL if request.goal is None else request.goal
    most = Precision.ACTIVATIONS if request.goal is None else Precision.FULL

    def widening_on(tried: Sequence[Sample], plan: Plan) -> Widening:
        trials = Trials(rounding, tried, request.metric)
        return Widening(rounding, trials, plan, most, request.budget)

    def attempt(widening: Widening) -> tuple[QuantizedGraph, Sequence[Sample]]:
        integers = integer_graph(rounding, widening.plan, "EXT-INT16" in request.target.extensions)
        # Folding and legalizing keep every bit, and the graph before them is quicker to run.
        report, worst_first = _report(floats, integers, samples, coverage, request)
        report = _with_layers(report._replace(goal=goal), rounding, widening, samples)
        return QuantizedGraph(integers, report), worst_first

    widening = widening_on(samples.kept, plan)
    is_within_reach = widening.reach(noise_of(goal))
    best, worst_first = attempt(widening)
    # The trials ran on a few samples that were calibrated on, and the tests may be harder.
    for _ in range(_MOST_RETRIES):
        shortfall, plan = goal - best.report.score, widening.plan
        if best.report.meets_goal or not is_within_reach:
            break
        widening = widening_on(worst_first, plan)
        gain = shortfall + min(shortfall / 2, _MOST_OVERSHOOT)
        is_within_reach = widening.reach(widening.noise * noise_of(gain))
        if widening.plan == plan:
            break
        wider, worst_first = attempt(widening)
        best = wider if wider.report.score - best.report.score > shortfall / 4 else best
    report = best.report._replace(limit=_limit(best.report, widening, request))
    return QuantizedGraph(_for_target(best, request.target), report)


def _first_plan(rounding: Rounding, request: Request) -> Plan:
    chosen = named({layer: layer.name for layer in rounding.layers}, request.precise)
    plan = rounding.raised(dict.fromkeys(rounding.layers, Precision.BYTES), chosen, Precision.FULL)
    if request.budget and (cost := rounding.cost(plan)) > request.budget:
        raise InputError(
            f"the precise layers and the interface take {cost:.3g} times the float model's "
            f"multiply-adds, and the budget is {request.budget:g}"
        )
    return plan


def _with_layers(
    report: Report, rounding: Rounding, widening: Widening, samples: Samples
) -> Report:
    plan, total = widening.plan, sum(widening.costs.values()) or 1
    ranked = [
        LayerCost(it.name, it.kind, 8 * max(rounding.widths(it, plan[it])), cost / total)
        for it, cost in sorted(widening.costs.items(), key=lambda item: -item[1])
    ]
    wide = [layer for layer in ranked if layer.bits > 8]
    notes = []
    if names := [layer.name for layer in wide]:
        notes.append(f"16 bits in {len(names)} of {len(plan)} layers: {_listed(names)}")
    ends = [layer for layer in wide if layer.kind in ("input", "output")]
    if names := [f"{it.kind} {it.name!r}" for it in ends if it.name not in rounding.interface]:
        notes.append(f"16 bits in {_listed(names)}; interface= or --interface chooses another type")
    if samples.outliers:
        notes.append(f"clipped {counted(samples.outliers, 'sample')} far outside the others' range")
    return report._replace(layers=tuple(ranked), notes=tuple(notes), cost=rounding.cost(plan))


def _limit(report: Report, widening: Widening, request: Request) -> str:
    if report.meets_goal:
        return ""
    if widening.is_over_budget:
        return f"the budget of {request.budget:g} allows 16 bits in no more layers"
    if request.goal is None:
        remedy = "ask for a goal, and weights get 16 bits too"
        return remedy if request.metric else f"{remedy}; or give a metric that leaves out padding"
    return "more bits did not reach it"


def to_halves(graph: Graph, samples: Samples, request: Request) -> QuantizedGraph:
    graph = fold(without_refinements(graph))
    floats = in_f32(graph)
    names = names_of(floats)
    chosen = named(names, request.precise)
    calibration = Calibration(floats, (), {})
    coverage = Coverage(floats, samples)
    calibration.observe(coverage)
    kept = dict.fromkeys([*needing_f32(floats, calibration.ranges), *chosen])
    result = _for_target(in_halves(floats, kept, graph), request.target)
    listed = _listed([names[node] for node in kept])
    notes = [f"f32 in {len(kept)} of {counted(len(names), 'operator')}: {listed}"] if kept else []
    report, _ = _report(floats, result, samples, coverage, request)
    return QuantizedGraph(result, report._replace(notes=tuple(notes), goal=request.goal))


def _for_target(graph: Graph, target: Target) -> Graph:
    result = fold(graph, target=target, exact=True)
    raise_if_any(check(result, target).faults)
    return result


def _report(
    original: Graph, result: Graph, samples: Samples, coverage: Coverage, request: Request
) -> tuple[Report, Sequence[Sample]]:
    """With the samples that it was tested on, the worst first."""
    tested = samples.tested or samples.kept
    errors, metric, worst_first = measured(original, result, tested, request.metric)
    gaps = list(coverage.gaps)
    if coverage.masked:
        unset = f"no sample has the mask {_listed(list(map(repr, coverage.unset_masks)))} set"
        masked = measured(original, result, [coverage.masked]).outputs
        gaps += [f"{unset}, and with it {it.name!r} is poor ({it})" for it in masked if it.is_poor]
    # The default goal is about noise, and an integer output that is poor has its own warning.
    judged = [it.score for it in errors if it.agreement is None or request.goal is not None]
    report = Report(
        errors,
        samples.calibrated,
        len(samples.tested),
        gaps=tuple(gaps),
        score=min(judged, default=math.inf) if metric is None else metric,
        has_metric=metric is not None,
    )
    return report, worst_first


def _listed(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:_MOST_NAMES] + ["..."] * (len(distinct) > _MOST_NAMES))
