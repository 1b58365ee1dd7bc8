"""The list of strategies: each one's declaration, its results, and how one is chosen."""

import inspect
from dataclasses import dataclass, replace

import numpy as np
import pytest
from support.kernels import run_plan
from support.problem_cases import CASES
from support.strategy_trials import Trials

from tosaspv import Graph, ops
from tosaspv.codegen import lower
from tosaspv.codegen.choosing import candidates, forcing
from tosaspv.codegen.expand.expansions import EXPANSIONS
from tosaspv.codegen.kernel.elements import INDEXED, POINTWISE
from tosaspv.codegen.planning import plan_with
from tosaspv.codegen.strategies import STRATEGIES
from tosaspv.codegen.strategies.products import examples
from tosaspv.codegen.strategies.products.factors import Layout, Terms
from tosaspv.codegen.strategies.products.staged import Staged
from tosaspv.codegen.strategies.products.winograd import Winograd
from tosaspv.codegen.strategy import Strategy
from tosaspv.codegen.trials import problems_of, trials
from tosaspv.conformance.judge import find_fault
from tosaspv.conformance.selftest.draft import Draft
from tosaspv.ir import DType
from tosaspv.ops.declaration import OPERATORS
from tosaspv.ops.reference import evaluate
from tosaspv.program.device_profile import FAMILIES


def sample_of(example):
    """Real-valued operands, and the results that the specification's bounds allow."""
    draft = Draft(has_specials=True)
    return draft.within_bounds(example(draft))


@pytest.mark.parametrize("problem_type", CASES, ids=lambda each: each.__name__)
def test_every_strategy_that_accepts_a_case_is_right(device, problem_type):
    tried = Trials(device, only_new=True)
    for seed in range(12 + 4 * len(CASES[problem_type])):
        assert not [*tried.faults(problem_type, seed)]
    assert {*tried.counts} == {each for each in STRATEGIES if each.solves is problem_type}


@pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda each: each.__name__)
def test_its_problem_has_cases_and_the_doctors_examples_reach_it(device, strategy):
    assert strategy.solves in CASES
    profiles = [device.profile.as_family(family) for family in FAMILIES]
    graphs = (sample_of(example).graph for example in strategy.examples)
    assert any(any(trials(strategy, graph, profile)) for graph in graphs for profile in profiles)


def missing_from(strategy):
    missing = [part for part in ("name", "reason", "solves") if not hasattr(strategy, part)]
    missing += [] if getattr(strategy, "examples", ()) else ["examples"]
    missing += sorted(strategy.__abstractmethods__)
    if strategy.expand is Strategy.expand and strategy.generate is Strategy.generate:
        missing.append("expand or generate")
    if "__dataclass_fields__" not in vars(strategy):
        missing.append("@dataclass(frozen=True)")
    return missing


def declared(base):
    for each in base.__subclasses__():
        if each.__module__.startswith("tosaspv."):
            yield each
            yield from declared(each)


def test_each_declaration_is_whole_and_listed():
    for strategy in declared(Strategy):
        if not (inspect.isabstract(strategy) and strategy.__subclasses__()):
            assert not missing_from(strategy), f"{strategy.__name__} lacks these"
            assert strategy in STRATEGIES, f"{strategy.__name__} is not in STRATEGIES"
    assert len({strategy.name for strategy in STRATEGIES}) == len(STRATEGIES)


def test_what_a_declaration_lacks_is_named():
    @dataclass(frozen=True)
    class Sketch(Strategy):
        name = "sketch"

    assert missing_from(Sketch) == ["reason", "solves", "examples", "cost", "expand or generate"]


def test_each_operator_has_a_way_to_a_kernel():
    covered = {*POINTWISE, *INDEXED, *EXPANSIONS, ops.scatter}
    lacking = [name for name, op in OPERATORS.items() if op.version == (1, 0) and op not in covered]
    assert not lacking, "these have neither an element function nor an expansion"


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({"depth": 8}, "a step must be one vector"),
        ({"row_lanes": 256}, "workgroup is too large"),
        ({"unrolled": 64}, "do not fit in shared memory"),
        ({"layout": Layout(Terms.BYTES)}, "its terms are four i8"),
    ],
)
def test_parameters_that_would_be_wrong_are_refused(change, refusal):
    profile = FAMILIES["nvidia"]
    [problem, *_] = problems_of(sample_of(examples.float_convolution).graph, profile)
    with pytest.raises(ValueError, match=refusal):
        forcing(replace(Staged(4, 8, 4, 8, 8, Layout(Terms.ELEMENTS)), **change), problem, profile)


@pytest.mark.parametrize("shape", [(3, 5, 2, 7, 3), (2, 12, 16, 1, 1), (5, 4, 3, 3, 2)])
def test_staging_is_right_for_any_tile(device, shape):
    rows, columns, down, across, stages = shape
    sample = sample_of(examples.float_convolution)
    [problem, *_] = problems_of(sample.graph, device.profile)
    odd = Staged(rows, columns, 4, down, across, Layout(Terms.ELEMENTS), unrolled=stages)
    plan = plan_with(sample.graph, device.profile, forcing(odd, problem, device.profile))
    assert sample.mismatch(run_plan(plan, device, sample.inputs)) is None


def test_winograd_meets_the_bound_on_variance_where_nothing_cancels(device):
    random = np.random.default_rng(0)
    image = random.uniform(0.5, 1, (1, 14, 14, 16)).astype(np.float32)
    weight = random.uniform(0.5, 1, (8, 3, 3, 16)).astype(np.float32)
    x = ops.input("x", image.shape, "f32")
    graph = Graph([x], ops.conv2d(x, weight))
    windows = np.lib.stride_tricks.sliding_window_view(image.astype(float), (3, 3), (1, 2))
    exact = np.einsum("nhwcyx,oyxc->nhwo", windows, weight.astype(float))
    bounds = np.broadcast_to(image.max() * weight.sum(axis=(1, 2, 3), dtype=float), exact.shape)
    accuracy = {"mode": "DOT_PRODUCT", "dot_product_info": {"ksb": 9 * 16 + 1, "s": 0}}
    plans = [plan for _, plan in trials(Winograd, graph, device.profile)]
    assert len(plans) == 2
    for plan in plans:
        assert [each.multiply_adds for each in plan.dispatches] == [0, exact.size * 9 * 16, 0]
        [found] = run_plan(plan, device, [image])
        assert find_fault(found, exact, bounds, DType.FP32, accuracy) is None
    local = Graph([x], ops.conv2d(x, weight, local_bound=True))
    assert not [*trials(Winograd, local, device.profile)]


@pytest.mark.parametrize(
    ("family", "dtype", "image", "name"),
    [
        ("cpu", "i8", 28, "row lanes"),
        ("cpu", "f32", 28, "Winograd"),
        ("cpu", "f32", 3, "column lanes"),
        ("mali", "i8", 28, "registers (4x8x4, four i8"),
        ("mali", "f16", 28, "two f16"),
        ("adreno", "i8", 28, "four i8"),
        ("adreno", "f32", 3, "matrix by vector"),
        ("nvidia", "f32", 28, "shared memory"),
        ("nvidia", "f16", 28, "matrices"),
        ("radeon", "i8", 28, "matrices"),
    ],
)
def test_the_choice_follows_the_shape_and_the_family(family, dtype, image, name):
    x = ops.input("x", (1, image, image, 128), dtype)
    weight = np.zeros((128, 3, 3, 128), x.dtype.numpy)
    graph = Graph([x], ops.conv2d(x, weight, acc_type="i32" if dtype == "i8" else dtype))
    [problem, *_] = problems_of(graph, FAMILIES[family])
    assert name in str(candidates(problem, FAMILIES[family])[0])
    if family in ("radeon", "nvidia"):
        [heavy] = [d for d in lower(graph, FAMILIES[family]).dispatches if d.multiply_adds]
        assert np.prod(heavy.workgroups) >= 128


def test_the_tuner_keeps_the_fastest_that_is_right_and_remembers_it(tmp_path, caplog):
    graph, timed = sample_of(examples.float_convolution).graph, []

    def measure(plan, inputs):
        names = " ".join(dispatch.name for dispatch in plan.dispatches)
        timed.append(names)
        [result] = evaluate(graph, inputs)
        if "shared memory" in names:
            return 1, [result + 0.01 * np.abs(result).max()]
        return (2 if "Winograd" in names else 3), [result]

    first = lower(graph, FAMILIES["nvidia"], cache=tmp_path, measure=measure)
    assert "Winograd" in first.dispatches[0].name
    assert "timed on this device" in first.dispatches[0].reason
    assert "shared memory" in caplog.text and "wrong result" in caplog.text
    timed.clear()
    again = lower(graph, FAMILIES["nvidia"], cache=tmp_path, measure=measure)
    assert (again.dispatches, timed) == (first.dispatches, [])
