"""Fourier transforms and the arithmetic around them, on pairs of real tensors."""

import math
from collections.abc import Callable, Sequence

import torch

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import angles, elementary, fourier, logic, products, reductions
from tosaspv.decompose.math.arithmetic import add, divide, multiply, subtract
from tosaspv.decompose.math.special_functions import hypotenuse
from tosaspv.decompose.operands import common_shape
from tosaspv.importers.pytorch.aten.aggregates import axes_of
from tosaspv.importers.pytorch.aten.rearrangements import joined, padded
from tosaspv.importers.pytorch.aten_calls import number_as_tensor
from tosaspv.importers.pytorch.aten_table import on_complex
from tosaspv.importers.pytorch.torch_tensors import TorchTensor, Wanted
from tosaspv.ir import Ints, Value

_Number = TorchTensor | complex


def _parts(x: _Number) -> tuple[Value, Value]:
    real, imaginary = (x if isinstance(x, TorchTensor) else number_as_tensor(x)).parts
    return shapes.with_rank(real.value, 1), shapes.with_rank(imaginary.value, 1)


def _is_real(x: _Number) -> bool:
    return not (x.dtype.is_complex if isinstance(x, TorchTensor) else isinstance(x, complex))


def _complex(real: Value, imaginary: Value) -> TorchTensor:
    shape = common_shape(real.shape, imaginary.shape)
    return TorchTensor.of_parts(*(shapes.broadcast_to(each, shape) for each in (real, imaginary)))


@on_complex("complex")
def _of_parts(real: Value, imaginary: Value) -> TorchTensor:
    return _complex(real, imaginary)


@on_complex("polar")
def _polar(size: Value, angle: Value) -> TorchTensor:
    return _complex(multiply(size, angles.cos(angle)), multiply(size, angles.sin(angle)))


@on_complex("view_as_complex")
def _of_pairs(x: Value) -> TorchTensor:
    return _complex(*shapes.unstack(x, -1))


@on_complex("view_as_real")
def _pairs(x: TorchTensor) -> Value:
    return shapes.stack(_parts(x), -1)


@on_complex("_to_copy")
def _converted(x: TorchTensor, *, result: Wanted) -> TorchTensor | Value:
    real, imaginary = _parts(x)
    if result.dtype == torch.bool:
        return ops.logical_or(logic.not_equal(real, 0), logic.not_equal(imaginary, 0))
    return _complex(real, imaginary) if result.dtype.is_complex else real


@on_complex("_conj _conj_physical")
def _conjugate(x: TorchTensor) -> TorchTensor:
    real, imaginary = _parts(x)
    return _complex(real, ops.negate(imaginary))


@on_complex("neg")
def _negate(x: TorchTensor) -> TorchTensor:
    return _complex(*map(ops.negate, _parts(x)))


@on_complex("abs")
def _magnitude(x: TorchTensor) -> Value:
    return hypotenuse(*_parts(x))


@on_complex("angle")
def _phase(x: TorchTensor) -> Value:
    return elementary.atan2(*reversed(_parts(x)))


@on_complex("exp")
def _exponential(x: TorchTensor) -> TorchTensor:
    real, imaginary = _parts(x)
    return _polar(ops.exp(real), imaginary)


@on_complex("add")
def _add(a: TorchTensor, b: _Number) -> TorchTensor:
    return _complex(*map(add, _parts(a), _parts(b)))


@on_complex("sub")
def _subtract(a: TorchTensor, b: _Number) -> TorchTensor:
    return _complex(*map(subtract, _parts(a), _parts(b)))


def _product(times: Callable[[Value, Value], Value], x: _Number, y: _Number) -> TorchTensor:
    (a, b), (c, d) = _parts(x), _parts(y)
    if _is_real(x):
        return _complex(times(a, c), times(a, d))
    if _is_real(y):
        return _complex(times(a, c), times(b, c))
    return _complex(subtract(times(a, c), times(b, d)), add(times(a, d), times(b, c)))


@on_complex("mul")
def _multiply(x: TorchTensor, y: _Number) -> TorchTensor:
    return _product(multiply, x, y)


@on_complex("matmul mm bmm")
def _matmul(x: TorchTensor, y: TorchTensor) -> TorchTensor:
    return _product(products.matmul, x, y)


@on_complex("div")
def _divide(x: TorchTensor, y: _Number) -> TorchTensor:
    real, imaginary = _parts(y)
    if not _is_real(y):
        size = hypotenuse(real, imaginary)
        turn = _complex(divide(real, size), divide(ops.negate(imaginary), size))
        x, real = _multiply(x, turn), size
    return _complex(*(divide(part, real) for part in _parts(x)))


@on_complex("sum")
def _sum(x: TorchTensor, dim: Ints | None = None, _keep: bool = False) -> TorchTensor:
    return _complex(*(reductions.total(part, axes_of(dim)) for part in _parts(x)))


@on_complex("mean")
def _mean(x: TorchTensor, dim: Ints | None = None, _keep: bool = False) -> TorchTensor:
    return _complex(*(reductions.mean(part, axes_of(dim)) for part in _parts(x)))


@on_complex("where.self")
def _where(condition: Value, a: TorchTensor, b: TorchTensor) -> TorchTensor:
    return _complex(
        *(logic.where(condition, *pair) for pair in zip(_parts(a), _parts(b), strict=True))
    )


@on_complex("cat")
def _join(tensors: Sequence[TorchTensor], axis: int, *, result: Wanted) -> TorchTensor:
    real = result._replace(dtype=torch.float32)
    columns = zip(*(each.parts for each in tensors), strict=True)
    return _complex(*(joined(column, axis, result=real).value for column in columns))


@on_complex("pad")
def _pad(x: TorchTensor, amounts: Ints, mode: str, fill: complex | None) -> TorchTensor:
    fills = (fill or 0).real, (fill or 0).imag
    return _complex(
        *(
            padded(part, amounts, mode, each).value
            for part, each in zip(x.parts, fills, strict=True)
        )
    )


@on_complex("constant_pad_nd")
def _constant_pad(x: TorchTensor, amounts: Ints, fill: complex) -> TorchTensor:
    return _pad(x, amounts, "constant", fill)


def _along(
    axis: int, real: Value, imaginary: Value | None, bins: int, inverse: bool
) -> tuple[Value, Value]:
    moved = shapes.move_axis(real, axis, -1), imaginary and shapes.move_axis(imaginary, axis, -1)
    first, second = fourier.transform(*moved, real.shape[axis], bins, inverse)
    return shapes.move_axis(first, -1, axis), shapes.move_axis(second, -1, axis)


def _normalized(x: Value, normalization: int, count: int, inverse: bool) -> Value:
    """PyTorch numbers the powers of `sqrt(count)` to divide by. Our inverse has divided by two."""
    power = (2 * inverse - normalization) / 2
    return multiply(x, count**power) if power else x


def _transformed(
    x: TorchTensor, axes: Ints, normalization: int, shape: Ints, inverse: bool
) -> TorchTensor:
    real, imaginary = _parts(x)
    for step, axis in enumerate(reversed(axes)):
        is_real = step == 0 and _is_real(x)
        real, imaginary = _along(axis, real, None if is_real else imaginary, shape[axis], inverse)
    count = math.prod(x.shape[axis] for axis in axes)
    return _complex(
        *(_normalized(part, normalization, count, inverse) for part in (real, imaginary))
    )


@on_complex("_fft_r2c")
def _of_real(
    x: TorchTensor, axes: Ints, normalization: int, _onesided: bool, *, result: Wanted
) -> TorchTensor:
    return _transformed(x, axes, normalization, result.shape, inverse=False)


@on_complex("_fft_c2c")
def _of_complex(x: TorchTensor, axes: Ints, normalization: int, forward: bool) -> TorchTensor:
    return _transformed(x, axes, normalization, x.shape, inverse=not forward)


@on_complex("_fft_c2r")
def _to_real(x: TorchTensor, axes: Ints, normalization: int, length: int) -> Value:
    real, imaginary = _parts(x)
    *others, last = axes
    for axis in others:
        real, imaginary = _along(axis, real, imaginary, x.shape[axis], inverse=True)
    real, imaginary = (shapes.move_axis(part, last, -1) for part in (real, imaginary))
    signal = fourier.real_signal(real, imaginary, length)
    count = length * math.prod(x.shape[axis] for axis in others)
    return _normalized(shapes.move_axis(signal, -1, last), normalization, count, inverse=True)
