"""Operators that need only their constants decided, or to be cut into passes."""

from collections.abc import Sequence

import numpy as np

from tosaspv import ops
from tosaspv.codegen import steps
from tosaspv.codegen.expand.expansions import expansion
from tosaspv.codegen.step_builder import Builder, constant, filled, number
from tosaspv.ir import DType, NanMode, Node, ResizeMode, RoundingMode, TensorType, Value
from tosaspv.ops.families.image import nearest

_MOST_JOINED = 3
"""With its result, a CONCAT then fits the four buffers that every device can bind."""
_RADIX = 4

expansion(ops.identity)(lambda input1: input1)


@expansion(ops.mul)
def _mul(build: Builder, input1: Value, input2: Value, shift: Value) -> Value:
    return build(steps.multiply, input1, input2, shift=number(shift))


@expansion(ops.rescale)
def _rescale(
    build: Builder,
    input: Value,
    multiplier: Value,
    shift: Value,
    input_zp: Value,
    output_zp: Value,
    scale32: bool,
    rounding_mode: RoundingMode,
    input_unsigned: bool,
    output_unsigned: bool,
    out_type: DType,
) -> Value:
    assert multiplier.known is not None and shift.known is not None
    scaling = steps.Scaling(
        scale32=scale32,
        rounds_twice=rounding_mode is RoundingMode.DOUBLE_ROUND and bool(shift.known.max() > 31),
        has_short_shift=bool(shift.known.min() <= 32),
        input_unsigned=input_unsigned,
        output_unsigned=output_unsigned,
    )
    shape = (*[1] * (input.rank - 1), *shift.shape)[: input.rank]
    factors = (
        constant(part.reshape(shape), DType.INT32) for part in (multiplier.known, shift.known)
    )
    zero_points = (
        filled(
            number(point) % 2**dtype.bits if is_unsigned else number(point), DType.INT32, input.rank
        )
        for point, dtype, is_unsigned in [
            (input_zp, input.dtype, input_unsigned),
            (output_zp, out_type, output_unsigned),
        ]
    )
    return build(steps.rescale, input, *factors, *zero_points, scaling=scaling, out_type=out_type)


@expansion(ops.clamp)
def _clamp(
    build: Builder, input: Value, min_val: float, max_val: float, nan_mode: NanMode
) -> Value:
    return build(
        steps.clamp,
        input,
        *(filled(bound, input.dtype, input.rank) for bound in (min_val, max_val)),
        nan_mode=nan_mode,
    )


@expansion(ops.concat)
def _concat(build: Builder, input1: Sequence[Value], axis: int) -> Value:
    parts = list(input1)
    while len(parts) > 1:
        runs = (parts[first : first + _MOST_JOINED] for first in range(0, len(parts), _MOST_JOINED))
        parts = [build(ops.concat, *run, axis=axis) if len(run) > 1 else run[0] for run in runs]
    return parts[0]


@expansion(ops.fft2d)
def _fft(
    build: Builder, input_real: Value, input_imag: Value, inverse: bool, output: TensorType
) -> tuple[Value, ...]:
    parts = (build.reshape(part, (1, *part.shape)) for part in (input_real, input_imag))
    return _transformed(build, build(ops.concat, *parts, axis=0), inverse, output)


@expansion(ops.rfft2d)
def _real_fft(build: Builder, input_real: Value, output: TensorType) -> tuple[Value, ...]:
    signal = build.pad_to(build.reshape(input_real, (1, *input_real.shape)), (2, *input_real.shape))
    return _transformed(build, signal, False, output)


def _transformed(
    build: Builder, signal: Value, inverse: bool, output: TensorType
) -> tuple[Value, ...]:
    for axis in (3, 2):
        length, done = signal.shape[axis], 1
        angles = np.arange(length) * (2 * np.pi / length) * (-1 if inverse else 1)
        # Rounding makes the zeros of the sine and cosine exact.
        table = np.round([np.cos(angles), np.sin(angles), -np.sin(angles)], 15)
        twiddles = constant(table, DType.FP32)
        while done < length:
            radix = min(_RADIX, length // done)
            signal = build(steps.fourier_pass, signal, twiddles, axis=axis, done=done, radix=radix)
            done *= radix
    parts = (build.slice(signal, (part, 0, 0, 0), (1, *output.shape)) for part in (0, 1))
    return tuple(build.reshape(part, output.shape) for part in parts)


@expansion(ops.resize)
def _resize(build: Builder, node: Node, mode: ResizeMode, output: TensorType) -> Value:
    """Most often it only repeats each pixel, which kernels can do as they load or store."""
    input, scale, offset, _ = node.inputs
    assert scale.known is not None and offset.known is not None
    counts = tuple(new // old for new, old in zip(output.shape, input.shape, strict=True))
    axes = zip(
        input.shape[1:3], output.shape[1:3], scale.known.reshape(2, 2), offset.known, strict=True
    )
    repeats = mode is ResizeMode.NEAREST_NEIGHBOR and all(
        np.array_equal(
            nearest(new, up, down, start).clip(0, old - 1), np.arange(old).repeat(new // old)
        )
        for old, new, (up, down), start in axes
    )
    if repeats:
        return build(steps.repeat, input, counts=counts, start=(0,) * 4, shape=output.shape)
    return build(ops.resize, *node.inputs, **node.attributes)
