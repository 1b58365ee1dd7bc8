"""Fourier transforms and their windows. ONNX holds a complex number as a last axis of two."""

import numpy as np

from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, fourier
from tosaspv.decompose.math.casts import widened
from tosaspv.importers.onnx.onnx_types import element_of
from tosaspv.importers.onnx.operators.argument_checks import axis_in
from tosaspv.importers.onnx.operators.constants import require_writable
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.importers.onnx.translators import translates
from tosaspv.ir import Value
from tosaspv.ops.conditions import require


def _parts(x: Value) -> tuple[Value, Value | None]:
    statement = "the last axis must have a real part, or that and an imaginary one"
    require(x.rank >= 2 and x.shape[-1] in (1, 2), "operand-shape", statement, input=x.type)
    real, *imaginary = shapes.unstack(widened(x), -1)
    return real, next(iter(imaginary), None)


@translates("DFT")
def _dft(
    x: Value, length: int | None = None, axis: int = -2, *, inverse: bool, onesided: bool
) -> Value:
    axis = axis_in(x.rank, axis)
    require(axis < x.rank - 1, "axis", "the axis must not be the last", axis=axis)
    real, imaginary = _parts(shapes.move_axis(x, axis, -2))
    parts: tuple[Value, ...]
    if inverse and onesided:
        length = 2 * (x.shape[axis] - 1) if length is None else length
        parts = (fourier.real_signal(real, imaginary, length),)
    else:
        length = x.shape[axis] if length is None else length
        parts = fourier.transform(real, imaginary, length, _bins(length, onesided), inverse)
    return shapes.move_axis(shapes.stack(parts, -1), -2, axis)


@translates("STFT")
def _stft(
    signal: Value,
    step: int,
    window: Value | None = None,
    length: int | None = None,
    *,
    onesided: bool,
) -> Value:
    real, imaginary = _parts(shapes.unsqueeze(signal, 2) if signal.rank == 2 else signal)
    size = length or (window.type.size if window else real.shape[-1])

    def framed(part: Value) -> Value:
        pieces = fourier.frames(part, size, step)
        return arithmetic.multiply(pieces, widened(window)) if window else pieces

    parts = framed(real), imaginary and framed(imaginary)
    return shapes.stack(fourier.transform(*parts, size, _bins(size, onesided)), -1)


def _bins(length: int, onesided: bool) -> int:
    return length // 2 + 1 if onesided else length


def _declare_window(operator: str, *terms: float) -> None:
    """The window is a sum of cosines, with these factors."""

    @translates(operator)
    def translate(size: int, *, periodic: bool, output_datatype: int) -> OnnxTensor:
        require_writable(size)
        angles = 2 * np.pi * np.arange(size) / (size if periodic else size - 1)
        window = sum(factor * np.cos(turns * angles) for turns, factor in enumerate(terms))
        return OnnxTensor.of(window, element_of(output_datatype))


_declare_window("HannWindow", 0.5, -0.5)
_declare_window("HammingWindow", 25 / 46, -21 / 46)
_declare_window("BlackmanWindow", 0.42, -0.5, 0.08)


@translates("MelWeightMatrix")
def _mel_weight_matrix(
    bands: int, length: int, rate: int, low: float, high: float, *, output_datatype: int
) -> OnnxTensor:
    """Triangles between bins that are evenly spaced in mels."""
    require_writable((abs(length) + 2) * (abs(bands) + 2))
    lowest, highest = np.log10(1 + np.array([low, high]) / 700)
    hertz = 700 * (10 ** np.linspace(lowest, highest, bands + 2, endpoint=False) - 1)
    edges = (length + 1) * hertz // rate
    left, centre, right = edges[:-2], edges[1:-1], edges[2:]
    bins = np.arange(_bins(length, onesided=True))[:, None]
    slopes = np.where(
        bins < centre, (bins - left) / (centre - left), (right - bins) / (right - centre)
    )
    return OnnxTensor.of(np.where(bins == centre, 1, slopes.clip(0)), element_of(output_datatype))
