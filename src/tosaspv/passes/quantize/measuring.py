"""Compares a converted graph with its original."""

from collections.abc import Sequence

import numpy as np

from tosaspv.ir import Array, Graph
from tosaspv.ops.reference import evaluate
from tosaspv.passes.quantize.codes import Code
from tosaspv.passes.quantize.observing import Runner, Sample
from tosaspv.passes.quantize.report import OutputError
from tosaspv.support.likeness import likeness
from tosaspv.support.progress import progress

_LONG_ROW = 64


def output_errors(original: Graph, result: Graph, samples: Sequence[Sample]) -> list[OutputError]:
    """`original` is in f32. `result` runs on the references, so integers are as on any device."""
    runner = Runner(original)
    expected = [runner.outputs(runner.started(sample), {}) for sample in samples]
    found = [evaluate(result, _inputs(result, sample)) for sample in progress(samples, "testing")]
    errors = []
    for position, record in enumerate(result.interface.outputs):
        new, old = (np.stack([run[position] for run in runs]) for runs in (found, expected))
        if record.quantization and old.dtype.kind == "f":
            new = (new - np.float64(record.quantization.zero_point)) * record.quantization.scale
        errors.append(_error(record.name, new, old))
    return errors


def _inputs(graph: Graph, sample: Sample) -> list[Array]:
    arrays = []
    for value, record, data in zip(graph.inputs, graph.interface.inputs, sample, strict=True):
        if record.quantization and data.dtype.kind == "f":
            scale, zero_point = record.quantization
            data = Code(value.dtype, np.array(scale), zero_point).encoded(data)
        arrays.append(data.astype(value.dtype.numpy))
    return arrays


def _error(name: str, found: Array, expected: Array) -> OutputError:
    """Of arrays that have the samples along their first axis."""
    snr, cosine, largest_error = likeness(found, expected)
    if expected.dtype.kind != "f":
        return OutputError(name, snr, cosine, largest_error, snr, float(np.mean(found == expected)))
    new, old = map(np.stack, zip(*map(without_means, found, expected), strict=True))
    return OutputError(name, snr, cosine, largest_error, likeness(new, old)[0])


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
