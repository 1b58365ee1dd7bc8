"""What `quantize` takes, and what a session makes of its result."""

import weakref

import numpy as np
import pytest
from support.quantizing import PLAIN, decibels, drawn, graph_of, safely_quantized, weights

import tosaspv
from tosaspv import DType, ops

GRAPH = graph_of(lambda x: ops.matmul(x, weights(1, 8, 4)), (1, 2, 8))
STACK = np.concatenate([x for (x,) in drawn(GRAPH, 6)])
WIDE = STACK.astype(np.float64)


def refilled():
    buffer = np.empty((1, 2, 8), np.float32)
    for row in STACK:
        buffer[0] = row
        yield buffer


@pytest.mark.parametrize(
    "samples",
    [STACK, STACK[:, None], {"x": STACK}, [{"x": x[None]} for x in STACK], refilled(), WIDE],
    ids=["batch", "extra axis", "mapping", "mappings", "one buffer", "float64"],
)
def test_every_form_of_samples_gives_the_same(samples):
    expected = tosaspv.quantize(GRAPH, [[x[None]] for x in STACK])
    found = tosaspv.quantize(GRAPH, samples)
    assert (str(found), found.report) == (str(expected), expected.report)


def test_samples_stream(monkeypatch):
    from tosaspv.passes.quantize.calibration import Calibration

    seen, most_alive, observe = [], 0, Calibration.observe

    def watched(samples):
        nonlocal most_alive
        for sample in samples:
            seen.append(weakref.ref(sample[0]))
            most_alive = max(most_alive, sum(each() is not None for each in seen))
            yield sample

    monkeypatch.setattr(Calibration, "observe", lambda it, samples: observe(it, watched(samples)))
    report = tosaspv.quantize(GRAPH, (STACK[[n % 6]] for n in range(200))).report
    assert report.calibrated + report.tested == 200 and most_alive <= 34


@pytest.mark.parametrize(
    ("samples", "options", "complaint"),
    [
        ([], {}, "no samples"),
        ("data.npy", {}, "must be a list"),
        ([STACK[:1], STACK[:1, :1]], {}, r"sample 1: input 'x' needs float32 \[1, 2, 8\]"),
        ([STACK[:1] * np.nan], {}, "sample 0: input 'x' holds NaN"),
        (WIDE * 1e300, {}, "sample 0: input 'x' holds .* does not fit f32"),
        (STACK, {"test_samples": [STACK]}, "test sample 0"),
        (STACK, {"precise": ["matmul"]}, "no layer.*'matmul'.*nearest are 'matmul_1'"),
        (STACK, {"precise": [3]}, "must list the names"),
        (STACK, {"to": "int4"}, "use int8 or f16"),
        (STACK, {"goal": float("nan")}, "number of dB"),
        (STACK, {"to": "f16", "target": PLAIN}, "needs PRO-FP"),
        (STACK, {"state": {"out": "x"}}, "cannot be fed back"),
    ],
)
def test_refusals(samples, options, complaint):
    with pytest.raises(tosaspv.InputError, match=complaint):
        tosaspv.quantize(GRAPH, samples, **options)


def test_a_graph_of_integers_is_refused():
    with pytest.raises(tosaspv.InputError, match="no float"):
        tosaspv.quantize(tosaspv.quantize(GRAPH, STACK), STACK)


def with_state(build, **shapes):
    inputs = {
        name: ops.input(name, shape, "i32" if name == "place" else "f32")
        for name, shape in shapes.items()
    }
    return tosaspv.Graph(
        list(inputs.values()), dict(zip(("out", "next"), build(**inputs), strict=True))
    )


def unrolled(graph, steps):
    """The results of a run of steps, and each step's inputs with its state."""
    outputs, samples = [], []
    with tosaspv.Session(graph, "numpy", state={"next": "held"}, real_values=True) as session:
        for step in steps:
            samples.append(step | session.read_state())
            outputs.append(session.run(step)["out"])
    return np.array(outputs), samples


@pytest.mark.parametrize("precise", [(), "held", "next"])
def test_a_recurrent_state_has_one_scale(precise):
    def build(x, held):
        new = ops.add(ops.tanh(ops.matmul(held, weights(1, 8, 8) / 8)), x)
        return ops.matmul(new, weights(1, 8, 4)), new

    graph = with_state(build, x=(1, 2, 8), held=(1, 2, 8))
    steps = [{"x": x[None]} for x in STACK]
    expected, samples = unrolled(graph, steps)
    options = {"state": {"next": "held"}, "precise": precise, "test_samples": samples}
    quantized = safely_quantized(graph, samples, **options)
    assert decibels(unrolled(quantized, steps)[0], expected) > 33


def test_a_cache_is_written_and_read_in_its_own_code():
    def build(x, place, held):
        cache = ops.scatter(held, place, ops.matmul(x, weights(1, 8, 8)))
        return ops.matmul(x, ops.transpose(cache, (0, 2, 1))), cache

    graph = with_state(build, x=(1, 1, 8), place=(1, 1), held=(1, 6, 8))
    steps = [{"x": x[None, :1], "place": np.int32([[n]])} for n, x in enumerate(STACK)]
    expected, samples = unrolled(graph, steps)
    quantized = safely_quantized(graph, samples, state={"next": "held"}, test_samples=samples)
    assert decibels(unrolled(quantized, steps)[0], expected) > 33
    scatter = quantized.outputs["next"].producer
    assert scatter.op is ops.scatter and scatter.inputs[0] is quantized.inputs[2]
    assert scatter.output.dtype is DType.INT8


def test_large_doubles_are_rounded():
    assert tosaspv.quantize(GRAPH, WIDE * 1e9 + 0.5).report.meets_goal
