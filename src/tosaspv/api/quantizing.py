"""`quantize`: checks what the caller gives, and hands it to `quantization`."""

import itertools
import logging
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from tosaspv.api.samples import checked_samples, one_by_one, with_running_state
from tosaspv.ir import Graph, InputError, Ints
from tosaspv.ir.resizable import ResizableGraph
from tosaspv.ops.target import Target
from tosaspv.passes.quantize.quantizer import to_halves, to_integers
from tosaspv.passes.quantize.report import QuantizedGraph
from tosaspv.passes.quantize.sample_split import Samples
from tosaspv.runtime.arguments import Inputs, require_target
from tosaspv.runtime.state import state_pairs, stateful
from tosaspv.support.progress import progress

PROFILE_OF_FORM = {"int8": "PRO-INT", "f16": "PRO-FP"}
DEFAULT_GOAL = 25.0

_SPELLINGS = {"i8": "int8", "fp16": "f16", "float16": "f16"}
_log = logging.getLogger("tosaspv")


def quantize(
    graph: Graph,
    samples: Iterable[Inputs],
    target: Target | None = None,
    *,
    to: str = "int8",
    precise: Iterable[str] = (),
    goal: float = DEFAULT_GOAL,
    test_samples: Iterable[Inputs] = (),
    state: Mapping[Any, Any] | None = None,
) -> QuantizedGraph:
    """A graph with no float operator, or with `to="f16"` one in f16, that meets `target`.

    Each of `samples` is what `Session.run` takes, and is read once. A few are held back to measure
    the result's `report`, unless `test_samples` are given. The layers that `precise` names get 16
    bits, or stay in f32. Others get 16-bit activations until each output has a signal-to-noise
    ratio of `goal` dB. A poor result is logged as a warning.

    Both ends of each state get one scale. `state` names further pairs, as for `Session`, and the
    samples give those inputs too. Samples that leave out the graph's own state are run in order.
    """
    if not isinstance(graph, Graph):
        found = type(graph).__name__
        raise InputError(f"quantize needs a Graph, not a {found}; tosaspv.load reads a file")
    require_target(target)
    target, to = target or Target(), form(to)
    if PROFILE_OF_FORM[to] not in target.profiles:
        raise InputError(f"a graph in {to} needs {PROFILE_OF_FORM[to]}, which the target lacks")
    if not isinstance(goal, Real) or not -1000 < goal < 1000:
        raise InputError(f"the goal must be a number of dB, such as 30, not {goal!r}")
    names = (
        list(precise)
        if isinstance(precise, Iterable) and not isinstance(precise, str)
        else [precise]
    )
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"precise must list the names of layers, not {precise!r}")
    values = (*graph.inputs, *graph.constants, *(node.output for node in graph.nodes))
    if not any(value.dtype.is_float for value in values):
        raise InputError("the graph has no float to quantize", remedy="compile it as it is")

    if isinstance(state, Mapping) and not state:
        graph = stateful(graph, state)
    given = checked_samples(graph, progress(one_by_one(graph, samples), "calibrating"), "sample")
    first = list(itertools.islice(given, 1))
    shapes = [array.shape for sample in first for array in sample]
    if isinstance(graph, ResizableGraph) and first:
        graph = graph.resized(_with_state_shapes(graph, shapes))
    pairs = state_pairs(graph, state)
    tested = checked_samples(graph, one_by_one(graph, test_samples), "test sample", shapes)
    given, tested = (
        with_running_state(graph, each) for each in (itertools.chain(first, given), tested)
    )
    stream = Samples(graph, given, tested, clips=to == "int8")
    if to == "f16":
        result = to_halves(graph, stream, target, names)
    else:
        result = to_integers(graph, stream, target, names, goal, pairs)
    if result.report.warning:
        _log.warning("%s", result.report.warning)
    return result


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
