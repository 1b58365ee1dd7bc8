"""Compares a converted graph with its original."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tosaspv.ir import Array, Graph, InputError, InterfaceTensor, Value
from tosaspv.ops.quantized_types import Encoding
from tosaspv.ops.reference import evaluate
from tosaspv.passes.quantize.observing import Runner, Sample
from tosaspv.passes.quantize.report import OutputError
from tosaspv.passes.quantize.request import Metric
from tosaspv.support.likeness import likeness
from tosaspv.support.progress import progress

_LONG_ROW = 64


class Measured(NamedTuple):
    outputs: tuple[OutputError, ...]
    metric: float | None
    worst_first: list[Sample]


def measured(
    original: Graph, result: Graph, samples: Sequence[Sample], metric: Metric | None = None
) -> Measured:
    """`original` is in f32. `result` runs on the references, so integers are as on any device."""
    runner = Runner(original)
    expected = [runner.outputs(runner.started(sample), {}) for sample in samples]
    found = [_real_outputs(original, result, sample) for sample in progress(samples, "testing")]
    errors = []
    outputs = zip(result.outputs.values(), result.interface.outputs, strict=True)
    for position, (value, record) in enumerate(outputs):
        new, old = (np.stack([run[position] for run in runs]) for runs in (found, expected))
        errors.append(_error(record.name, new, old, _encoding_of(value, record)))
    scores = [
        score(metric, original, old, new, sample) if metric else _least_snr(new, old)
        for old, new, sample in zip(expected, found, samples, strict=True)
    ]
    worst_first = [samples[number] for number in np.argsort(scores, kind="stable")]
    return Measured(tuple(errors), mean_score(scores) if metric else None, worst_first)


def _least_snr(found: Sequence[Array], expected: Sequence[Array]) -> float:
    return min(likeness(*pair).snr for pair in map(without_means, found, expected))


def score(
    metric: Metric, graph: Graph, expected: Sequence[Array], found: Sequence[Array], sample: Sample
) -> float:
    """The caller's function gets copies, by name."""
    names, outputs = graph.interface.names
    arguments = [
        dict(zip(keys, map(np.array, arrays), strict=True))
        for keys, arrays in ((outputs, expected), (outputs, found), (names, sample))
    ]
    try:
        with np.errstate(all="ignore"):
            result = metric(*arguments)
    except Exception:
        if all(map(np.array_equal, found, expected)):
            return math.inf  # A ratio to an error of zero.
        raise
    number = np.asarray(result)
    if number.size != 1 or number.dtype.kind not in "biuf" or np.isnan(number).any():
        raise InputError(f"the metric must return one number for a sample, not {result!r:.80}")
    return float(number.item())


def mean_score(scores: Iterable[float]) -> float:
    """A sample that is exact counts as the best of the others, so that it cannot hide them."""
    every = list(scores)
    best = max((each for each in every if each < math.inf), default=math.inf)
    return statistics.fmean(min(each, best) for each in every)


def _encoding_of(value: Value, record: InterfaceTensor) -> Encoding | None:
    """Of an unsigned tensor, once its top bit is flipped."""
    if record.quantization is None or not value.dtype.is_integer:
        return None
    scale, zero_point = record.quantization
    return Encoding(np.array(scale), zero_point + _top_bit(value, record), dtype=value.dtype)


def _top_bit(value: Value, record: InterfaceTensor) -> int:
    return value.dtype.range[0] if record.is_unsigned else 0


def _real_outputs(original: Graph, graph: Graph, sample: Sample) -> list[Array]:
    inputs = []
    for value, record, data in zip(graph.inputs, graph.interface.inputs, sample, strict=True):
        if data.dtype.kind == "f" and (encoding := _encoding_of(value, record)):
            data = encoding.encoded(data) ^ _top_bit(value, record)
        inputs.append(data.astype(value.dtype.numpy))
    outputs = []
    for record, data in zip(graph.interface.outputs, evaluate(graph, inputs), strict=True):
        value = graph.outputs[record.name]
        if original.outputs[record.name].dtype.is_float:
            if encoding := _encoding_of(value, record):
                data = encoding.decoded(data ^ _top_bit(value, record))
            data = data.astype(np.float32)
        outputs.append(data)
    return outputs


def _error(name: str, found: Array, expected: Array, encoding: Encoding | None) -> OutputError:
    """Of arrays that have the samples along their first axis."""
    snr, cosine, largest_error = likeness(found, expected)
    if expected.dtype.kind != "f":
        return OutputError(name, snr, cosine, largest_error, snr, float(np.mean(found == expected)))
    new, old = map(np.stack, zip(*map(without_means, found, expected), strict=True))
    error = OutputError(name, snr, cosine, largest_error, likeness(new, old)[0])
    if (axis := _class_axis(name, expected.shape[1:])) is not None:
        error = error._replace(top1=float(np.mean(found.argmax(axis) == expected.argmax(axis))))
    if encoding:
        low, high = np.add(encoding.steps, (-0.5, 0.5)) * encoding.scale
        is_clipped = ((expected < low) | (expected > high)) & np.isfinite(expected)
        error = error._replace(saturated=float(is_clipped.reshape(len(expected), -1).any(1).mean()))
    return error


def _class_axis(name: str, shape: Sequence[int]) -> int | None:
    """Counted from the end, of an output that may be logits: a vector for each of a batch."""
    long_axes = [axis - len(shape) for axis, size in enumerate(shape) if size > 1]
    is_vector = len(long_axes) == 1 or (len(long_axes) == len(shape) == 2)
    return long_axes[-1] if is_vector or (long_axes and "logit" in name.lower()) else None


def without_means(found: Array, expected: Array) -> tuple[Array, Array]:
    """Each less the mean of each long row, or else of the whole, unless that leaves nothing.

    Logits and pictures are mostly an offset, beside which a ruinous error looks small.
    """
    if expected.size < _LONG_ROW or not np.isfinite(expected).all():
        return found, expected
    axis = -1 if expected.shape[-1] >= _LONG_ROW else None
    if not np.ptp(expected, axis).any():
        return found, expected
    new, old = (each - each.mean(axis, np.float64, keepdims=True) for each in (found, expected))
    return new, old
