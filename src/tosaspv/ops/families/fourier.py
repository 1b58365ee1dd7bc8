"""Two-dimensional Fourier transforms."""

from collections.abc import Iterator

import numpy as np

from tosaspv.ir import Array, TensorType, Value
from tosaspv.ops.conditions import expect, require_rank
from tosaspv.ops.declaration import Limit, operator
from tosaspv.ops.type_rows import FFT, Rows


def _limits(input_real: Value) -> Iterator[Limit]:
    yield "height or width", max(input_real.shape[1:]), "max_kernel"


def _check_signal(input_real: Value) -> None:
    require_rank(3, input_real=input_real)
    are_powers = all(size.bit_count() == 1 for size in input_real.shape[1:])
    expect(are_powers, "power-of-two", "H and W must be powers of two", input=input_real.type)


@operator(Rows("input_real input_imag output", {FFT: "f32"}), limits=_limits)
def fft2d(
    input_real: Value, input_imag: Value, inverse: bool = False, local_bound: bool = False
) -> tuple[TensorType, TensorType]:
    """The real and imaginary parts of the transform of [N, H, W]. The inverse is not scaled."""
    _check_signal(input_real)
    found = {"input_real": input_real.type, "input_imag": input_imag.type}
    statement = "the two parts must have one shape"
    expect(input_real.shape == input_imag.shape, "operand-shape", statement, **found)
    return input_real.type, input_real.type


@fft2d.reference
def _complex(input_real: Array, input_imag: Array, inverse: bool) -> tuple[Array, Array]:
    signal = input_real.astype(np.complex128)
    signal.imag = input_imag
    spectrum = np.fft.ifft2(signal, norm="forward") if inverse else np.fft.fft2(signal)
    return spectrum.real, spectrum.imag


@operator(Rows("input_real output", {FFT: "f32"}), limits=_limits)
def rfft2d(input_real: Value, local_bound: bool = False) -> tuple[TensorType, TensorType]:
    """The real and imaginary parts, each [N, H, W / 2 + 1], of the transform of a real signal."""
    _check_signal(input_real)
    batch, height, width = input_real.shape
    half = TensorType(input_real.dtype, (batch, height, width // 2 + 1))
    return half, half


@rfft2d.reference
def _real(input_real: Array) -> tuple[Array, Array]:
    spectrum = np.fft.rfft2(input_real.astype(np.float64))
    return spectrum.real, spectrum.imag
