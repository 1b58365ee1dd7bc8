"""`quantize`: checks what the caller gives, and hands it to `passes/quantize`."""

import itertools
import logging
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from threadpoolctl import threadpool_limits

from tosaspv.api.adapting import Normalizations, adapted, images_of
from tosaspv.api.chosen_interface import chosen_interface
from tosaspv.api.samples import SampleFiles, SampleReader, with_running_state
from tosaspv.ir import Graph, InputError, Ints
from tosaspv.ir.resizable import ResizableGraph
from tosaspv.ops.target import Target
from tosaspv.passes.quantize.quantizer import to_halves, to_integers
from tosaspv.passes.quantize.report import QuantizedGraph
from tosaspv.passes.quantize.request import Metric, Request
from tosaspv.passes.quantize.sample_split import Samples
from tosaspv.runtime.arguments import Inputs, require_target
from tosaspv.runtime.state import state_pairs, stateful
from tosaspv.support.progress import progress

PROFILE_OF_FORM = {"int8": "PRO-INT", "f16": "PRO-FP"}

_SPELLINGS = {"i8": "int8", "fp16": "f16", "float16": "f16"}
_log = logging.getLogger("tosaspv")


def quantize(
    graph: Graph,
    samples: Iterable[Inputs] | SampleFiles,
    target: Target | None = None,
    *,
    to: str = "int8",
    precise: Iterable[str] = (),
    goal: float | None = None,
    metric: Metric | None = None,
    budget: float | None = None,
    interface: Mapping[str, Any] | None = None,
    nhwc: bool | Iterable[str] = False,
    normalize: Normalizations | None = None,
    test_samples: Iterable[Inputs] | SampleFiles = (),
    state: Mapping[Any, Any] | None = None,
) -> QuantizedGraph:
    """A graph with no float operator, or with `to="f16"` one in f16, that meets `target`.

    Each of `samples` is what `Session.run` takes, and is read once. A few are held back to measure
    the result's `report`, unless `test_samples` are given. The layers that `precise` names get 16
    bits, or stay in f32. Others get 16 bits until each output has a signal-to-noise ratio of `goal`
    dB, by default 25, or until `metric(float_outputs, quantized_outputs, inputs)` reaches it.
    `budget` bounds the multiply-adds, as a multiple of the float graph's. A poor result or a missed
    goal is logged as a warning.

    `interface` gives inputs and outputs a type, as in "uint8", or a type, a scale and a zero point.
    `nhwc` turns the named NCHW tensors, or with True those that the model transposes. `normalize`
    gives inputs a mean and a standard deviation, which the result then applies itself.

    Both ends of each state get one scale. `state` names further pairs, as for `Session`, which the
    result keeps. Samples that leave out the state are run in order.
    """
    _require_floats(graph)
    require_target(target)
    target, to = target or Target(), form(to)
    if PROFILE_OF_FORM[to] not in target.profiles:
        raise InputError(f"a graph in {to} needs {PROFILE_OF_FORM[to]}, which the target lacks")
    if to == "f16" and (interface or budget is not None):
        raise InputError("an interface and a budget are for integers, and not for f16")
    _require_measures(goal, metric, budget)
    if not isinstance(normalize, Mapping | None):
        raise InputError(f"normalize must map inputs to a mean and a deviation, not {normalize!r}")

    graph = stateful(graph, state)
    pairs = graph.interface.state
    images = images_of(graph, nhwc)
    images += [end for pair in pairs.items() if set(pair) & set(images) for end in pair]
    graph = adapted(graph, images, normalize or {})
    chosen = chosen_interface(graph, interface, pairs)
    request = Request(target, _names(precise), goal, metric, budget, chosen, pairs)

    # The products are small and many, so on a busy machine threads mostly wait for each other.
    with threadpool_limits(1, "blas"):
        reader = SampleReader(graph, images, chosen)
        given = iter(progress(reader.read(samples, "sample"), "calibrating"))
        first = list(itertools.islice(given, 1))
        if isinstance(graph, ResizableGraph) and first:
            graph = graph.resized(_with_state_shapes(graph, reader.shapes))
            state_pairs(graph, pairs)  # The two ends must be alike at these sizes too.
        stream = Samples(
            graph,
            with_running_state(graph, itertools.chain(first, given)),
            with_running_state(graph, reader.read(test_samples, "test sample")),
            clips=to == "int8",
        )
        result = (to_halves if to == "f16" else to_integers)(graph, stream, request)
    if result.report.warning:
        _log.warning("%s", result.report.warning)
    return result


def _require_floats(graph: Graph) -> None:
    if not isinstance(graph, Graph):
        found = type(graph).__name__
        raise InputError(f"quantize needs a Graph, not a {found}; tosaspv.load reads a file")
    values = (*graph.inputs, *graph.constants, *(node.output for node in graph.nodes))
    if not any(value.dtype.is_float for value in values):
        raise InputError("the graph has no float to quantize", remedy="compile it as it is")


def _require_measures(goal: float | None, metric: Metric | None, budget: float | None) -> None:
    if goal is not None and not (isinstance(goal, Real) and -1000 < goal < 1000):
        raise InputError(f"the goal must be a number of dB, such as 30, not {goal!r}")
    if metric is not None and not callable(metric):
        raise InputError(f"the metric must be a function, not {metric!r}")
    if budget is not None and not (isinstance(budget, Real) and budget >= 1):
        raise InputError(
            "the budget is a multiple of the float model's multiply-adds, "
            f"so it must be 1 or more, such as 1.25, and not {budget!r}"
        )


def _names(precise: Iterable[str]) -> list[str]:
    is_list = isinstance(precise, Iterable) and not isinstance(precise, str)
    names: list[Any] = list(precise) if is_list else [precise]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"precise must list the names of layers, not {precise!r}")
    return names


def _with_state_shapes(graph: Graph, shapes: list[Ints]) -> list[Ints]:
    if len(shapes) == len(graph.inputs):
        return shapes
    given = iter(shapes)
    inputs = zip(graph.inputs, graph.interface.inputs, strict=True)
    return [value.shape if record.state else next(given) for value, record in inputs]


def form(name: str) -> str:
    """One of `PROFILE_OF_FORM`, however it is spelled."""
    spelled = str(name).strip().lower()
    spelled = _SPELLINGS.get(spelled, spelled)
    if spelled not in PROFILE_OF_FORM:
        raise InputError(f"cannot quantize to {name!r}; use {' or '.join(PROFILE_OF_FORM)}")
    return spelled
