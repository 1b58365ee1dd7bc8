"""From a float graph and samples to a graph of integers, or of f16, with its report."""

from collections.abc import Mapping, Sequence

from tosaspv.decompose.math.estimates import without_refinements
from tosaspv.ir import Graph
from tosaspv.ops.checker import check
from tosaspv.ops.target import Target
from tosaspv.passes.folding import fold
from tosaspv.passes.quantize.calibration import Calibration
from tosaspv.passes.quantize.coverage import Coverage
from tosaspv.passes.quantize.halves import in_halves, needing_f32
from tosaspv.passes.quantize.integer.converting import integer_graph
from tosaspv.passes.quantize.measuring import output_errors
from tosaspv.passes.quantize.preparing import in_f32, prepared
from tosaspv.passes.quantize.report import LayerCost, QuantizedGraph, Report
from tosaspv.passes.quantize.rounding import Rounding
from tosaspv.passes.quantize.rounding_points import Precision, named, names_of
from tosaspv.passes.quantize.sample_split import Samples
from tosaspv.passes.quantize.sensitivity import Trials, widened
from tosaspv.support.errors import raise_if_any
from tosaspv.support.wording import counted

_MOST_NAMES = 4


def to_integers(
    graph: Graph,
    samples: Samples,
    target: Target,
    precise: Sequence[str],
    goal: float,
    state: Mapping[str, str],
) -> QuantizedGraph:
    floats = prepared(fold(without_refinements(graph)))
    rounding = Rounding(floats, state)
    layers = rounding.layers
    chosen = named({layer: layer.name for layer in layers}, precise)
    plan = rounding.raised(dict.fromkeys(layers, Precision.BYTES), chosen, Precision.FULL)
    coverage = Coverage(floats, samples)
    rounding.calibrate(coverage)
    if idle := [layer.name for layer in rounding.idle_layers()]:
        coverage.gaps.append(f"only zeros reached {_listed(idle)}, so other values may saturate")

    trials = Trials(rounding, samples.kept)
    costs = trials.costs(plan)
    first, plan = plan, widened(rounding, trials, plan, costs, goal)
    costs |= trials.costs({layer: plan[layer] for layer in layers if plan[layer] != first[layer]})

    has_i16 = "EXT-INT16" in target.extensions
    integers = integer_graph(rounding, plan, has_i16)
    result = _for_target(integers, target)

    total = sum(costs.values()) or 1
    ranked = [
        LayerCost(layer.name, layer.kind, 8 if plan[layer] is Precision.BYTES else 16, cost / total)
        for layer, cost in sorted(costs.items(), key=lambda item: -item[1])
    ]
    notes = []
    if names := [layer.name for layer in ranked if layer.bits > 8]:
        how = "" if has_i16 else ", which a product takes as two bytes"
        notes.append(f"16 bits{how}, in {len(names)} of {len(layers)} layers: {_listed(names)}")
    if samples.outliers:
        notes.append(f"clipped {counted(samples.outliers, 'sample')} far outside the others' range")
    # Folding and legalizing keep every bit, and the graph before them is quicker to run.
    report = _report(floats, integers, samples, coverage, notes)
    return QuantizedGraph(result, report._replace(layers=tuple(ranked)))


def to_halves(
    graph: Graph, samples: Samples, target: Target, precise: Sequence[str]
) -> QuantizedGraph:
    graph = fold(without_refinements(graph))
    floats = in_f32(graph)
    names = names_of(floats)
    chosen = named(names, precise)
    calibration = Calibration(floats, (), {})
    coverage = Coverage(floats, samples)
    calibration.observe(coverage)
    kept = dict.fromkeys([*needing_f32(floats, calibration.ranges), *chosen])
    result = _for_target(in_halves(floats, kept, graph), target)
    listed = _listed([names[node] for node in kept])
    notes = [f"f32 in {len(kept)} of {counted(len(names), 'operator')}: {listed}"] if kept else []
    return QuantizedGraph(result, _report(floats, result, samples, coverage, notes))


def _for_target(graph: Graph, target: Target) -> Graph:
    result = fold(graph, target=target, exact=True)
    raise_if_any(check(result, target).faults)
    return result


def _report(
    original: Graph, result: Graph, samples: Samples, coverage: Coverage, notes: Sequence[str]
) -> Report:
    errors = output_errors(original, result, samples.tested or samples.kept)
    gaps = list(coverage.gaps)
    if coverage.masked:
        unset = f"no sample has the mask {_listed(list(map(repr, coverage.unset_masks)))} set"
        masked = output_errors(original, result, [coverage.masked])
        gaps += [f"{unset}, and with it {it.name!r} is poor ({it})" for it in masked if it.is_poor]
    counts = samples.calibrated, len(samples.tested)
    return Report(tuple(errors), *counts, notes=tuple(notes), gaps=tuple(gaps))


def _listed(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:_MOST_NAMES] + ["..."] * (len(distinct) > _MOST_NAMES))
