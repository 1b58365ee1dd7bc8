"""RESIZE."""

from collections.abc import Iterator

import numpy as np

from tosaspv.ir import Array, DType, ResizeMode, TensorType, Value
from tosaspv.ops.conditions import (
    expect,
    require,
    require_at_least,
    require_length,
    require_rank,
    shape_values,
    stop_unless,
)
from tosaspv.ops.declaration import Limit, operator
from tosaspv.ops.parameters import ShapeOperand
from tosaspv.ops.type_rows import BF16, FP, INT, INT16, Rows

_MAX_SIZE = 16383
_MAX_NUMERATOR = 2048
_BILINEAR_RESULT = {DType.INT8: DType.INT32, DType.INT16: DType.INT48}
_NONE: ShapeOperand = (0, 0)  # type: ignore[assignment]


def _limits(scale: Value) -> Iterator[Limit]:
    y_n, y_d, x_n, x_d = shape_values(scale)
    yield "scale", max(y_n // y_d, x_n // x_d), "max_scale"


def _expect_sampling(axis: str, up: int, down: int, offset: int, border: int) -> bool:
    scale = (up, down)
    statement = f"the numerator of the {axis} scale must be at most {_MAX_NUMERATOR}"
    met = expect(up <= _MAX_NUMERATOR, "scale-numerator", statement, scale=scale)
    statement = f"the {axis} scale must be more than 1/16"
    met &= expect(down < 16 * up, "scale-denominator", statement, scale=scale)
    statement = f"the {axis} offset must be from -1 to under 16 times the numerator"
    met &= expect(-up <= offset < 16 * up, "offset", statement, offset=offset, scale=scale)
    statement = f"the {axis} border must be from -16 to under 1 times the numerator"
    return met & expect(-16 * up <= border < up, "border", statement, border=border, scale=scale)


def _resized(size: int, up: int, down: int, offset: int, border: int) -> int:
    steps, remainder = divmod((size - 1) * up - offset + border, down)
    found = {"size": size, "scale": (up, down), "offset": offset, "border": border}
    statement = f"heights and widths must be at most {_MAX_SIZE}"
    require(max(size, steps + 1) <= _MAX_SIZE, "image-size", statement, **found, result=steps + 1)
    statement = "the denominator must divide the scaled extent"
    require(remainder == 0, "exact-division", statement, **found)
    return steps + 1


@operator(
    Rows(
        "input | output",
        {
            INT: "i8 i8, i8 i32",
            INT16: "i16 i16, i16 i48",
            FP: "f16 f16, f32 f32",
            BF16: "bf16 bf16",
        },
    ),
    limits=_limits,
)
def resize(
    input: Value,
    scale: ShapeOperand,
    offset: ShapeOperand = _NONE,
    border: ShapeOperand = _NONE,
    mode: ResizeMode = ResizeMode.NEAREST_NEIGHBOR,
) -> TensorType:
    """Resample `input` [N, H, W, C]. `scale` is the fractions y_n, y_d, x_n, x_d.

    Output row `o` samples input row `(o * y_d + offset_y) / y_n`. A bilinear result of integers is
    wider than its input, and scaled by `y_n * x_n`.
    """
    require_rank(4, input=input)
    scales, offsets, borders = shape_values(scale), shape_values(offset), shape_values(border)
    require_length(4, scale=scales)
    require_length(2, offset=offsets, border=borders)
    require_at_least(1, scale=scales)
    sampling = (scales[::2], scales[1::2], offsets, borders)
    stop_unless(*map(_expect_sampling, "yx", *sampling))
    sizes = map(_resized, input.shape[1:3], *sampling)
    widening = _BILINEAR_RESULT if mode is ResizeMode.BILINEAR else {}
    return TensorType(
        widening.get(input.dtype, input.dtype), (input.shape[0], *sizes, input.shape[3])
    )


def nearest(count: int, up: int, down: int, offset: int) -> Array:
    """The input position nearest to each output position. It may lie outside the input."""
    before, part = np.divmod(np.arange(count) * down + offset, up)
    return np.asarray(before + (2 * part >= up))


@resize.reference
def _resize(
    input: Array, scale: Array, offset: Array, mode: ResizeMode, output: TensorType
) -> Array:
    image = input
    if mode is ResizeMode.BILINEAR:
        image = input.astype(np.float64 if output.dtype.is_float else np.int64)
    for axis, up, down, start in zip((1, 2), scale[::2], scale[1::2], offset, strict=True):
        if mode is ResizeMode.NEAREST_NEIGHBOR:
            image = image.take(nearest(output.shape[axis], up, down, start), axis, mode="clip")
            continue
        before, part = np.divmod(np.arange(output.shape[axis]) * down + start, up)
        part = part.reshape(-1, *[1] * (3 - axis))
        near, far = (image.take(before + step, axis, mode="clip") for step in (0, 1))
        image = near * (up - part) + far * part
        if output.dtype.is_float:
            image /= up
    return image
