"""Resizes, and sampling at places that are data."""

import math
from typing import Any

import numpy as np

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, products
from tosaspv.decompose.math.casts import widened
from tosaspv.decompose.nn import regions, resizing, sampling
from tosaspv.importers.onnx.calls import applied
from tosaspv.importers.onnx.operators.argument_checks import axes_in, require_one_of
from tosaspv.importers.onnx.operators.constants import require_writable
from tosaspv.importers.onnx.operators.windows import image_of
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.importers.onnx.translators import Floats, translates
from tosaspv.ir import DType, Ints, UnsupportedError, Value
from tosaspv.ops.conditions import require

_MODES = ("nearest", "linear", "cubic")
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
_COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
_POLICIES = {"stretch": None, "not_larger": min, "not_smaller": max}


@translates("Upsample", "Resize")
def _resize_by_scales(x: OnnxTensor, scales: Floats, *, mode: str) -> OnnxTensor:
    """Before opset 11, the nearest pixel is the next on an axis that shrinks, and else the last."""
    options: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": "asymmetric"}
    if mode == "nearest" and min(scales, default=1) < 1:
        shrunk = [min(scale, 1) for scale in scales]
        x = applied("Resize", x, scales=shrunk, nearest_mode="ceil", **options)
        scales = tuple(max(scale, 1) for scale in scales)
    return applied("Resize", x, scales=scales, nearest_mode="floor", **options)


@translates("Resize", since=11)
def _resize(
    x: OnnxTensor,
    roi: Floats = (),
    scales: Floats = (),
    sizes: Ints = (),
    *,
    mode: str,
    coordinate_transformation_mode: str,
    nearest_mode: str,
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    extrapolation_value: float = 0.0,
    antialias: bool = False,
    axes: Ints = (),
    keep_aspect_ratio_policy: str = "stretch",
) -> OnnxTensor | Value:
    require_one_of(_MODES, mode=mode)
    require_one_of(_COORDINATES, coordinate_transformation_mode=coordinate_transformation_mode)
    require_one_of(_ROUNDINGS, nearest_mode=nearest_mode)
    require_one_of(_POLICIES, keep_aspect_ratio_policy=keep_aspect_ratio_policy)
    require(bool(scales) != bool(sizes), "argument", "either scales or sizes must be given")
    axes = axes_in(x.rank, axes or range(x.rank))
    statement = "there must be a scale or a size for each axis"
    require(
        len(scales or sizes) == len(axes),
        "length",
        statement,
        scales=scales,
        sizes=sizes,
        axes=axes,
    )
    before = [x.shape[axis] for axis in axes]
    if sizes and (choose := _POLICIES[keep_aspect_ratio_policy]):
        scales = (choose(new / old for new, old in zip(sizes, before, strict=True)),) * len(axes)
        sizes = tuple(math.floor(scales[0] * old + 0.5) for old in before)
    elif scales:
        # Runtimes multiply in f32, so that 0.7 of 10 is 7.
        sizes = tuple(np.floor(np.multiply(scales, before, dtype=np.float32)).astype(int).tolist())
    require(min(sizes) > 0, "size", "each size must be positive", sizes=sizes)

    def on_every_axis(given: Any, others: Any) -> list[Any]:
        by_axis = dict(zip(axes, given, strict=True))
        return [by_axis.get(axis, other) for axis, other in enumerate(others)]

    # Corners are aligned whatever fraction of a pixel the scale would add.
    uses_scales = scales and coordinate_transformation_mode != "align_corners"
    is_cropped = coordinate_transformation_mode == "tf_crop_and_resize"
    crops = zip(roi[: len(axes)], roi[len(axes) :], strict=True)
    only_moves = mode == "nearest" and not is_cropped
    resized = resizing.resize(
        x.stored if only_moves else x.value,
        on_every_axis(sizes, x.shape),
        mode,
        coordinate_transformation_mode,
        scales=on_every_axis(scales, [1.0] * x.rank) if uses_scales else None,
        rounding=nearest_mode,
        cubic_coefficient=cubic_coeff_a,
        exclude_outside=exclude_outside,
        antialias=antialias,
        regions=on_every_axis(crops, [(0.0, 1.0)] * x.rank) if is_cropped and roi else None,
        outside=extrapolation_value,
    )
    return OnnxTensor.stored_as(resized, x.element) if only_moves else resized


@translates("GridSample")
def _grid_sample(
    x: Value, grid: Value, *, mode: str, padding_mode: str, align_corners: bool
) -> Value:
    mode = mode.removeprefix("bi")  # Before opset 20 they were "bilinear" and "bicubic".
    require_one_of(_MODES, mode=mode)
    require_one_of(("zeros", "border", "reflection"), padding_mode=padding_mode)
    sampled = sampling.grid_sample(image_of(x), grid, mode, padding_mode, align_corners)
    return shapes.channels_first(sampled)


@translates("AffineGrid")
def _affine_grid(matrices: Value, size: Ints, *, align_corners: bool) -> Value:
    sides = size[2:]
    fits = len(sides) in (2, 3) and matrices.shape == (size[0], len(sides), len(sides) + 1)
    statement = "theta must be [N, 2, 3] for an image, or [N, 3, 4] for a volume"
    require(fits and min(size) > 0, "operand-shape", statement, theta=matrices.type, size=size)
    require_writable(math.prod(sides))
    reaches = (1 if align_corners else 1 - 1 / side for side in sides)
    lines = (np.linspace(-reach, reach, side) for reach, side in zip(reaches, sides, strict=True))
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(sides)], -1)
    rows = ops.const(points.reshape(-1, len(sides) + 1), DType.FP32)
    moved = products.matmul(rows, shapes.transpose(widened(matrices), (0, 2, 1)))
    return shapes.reshape(moved, (size[0], *sides, len(sides)))


@translates("RoiAlign")
def _roi_align(
    x: Value,
    boxes: Value,
    images: Value,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Value:
    require_one_of(("avg", "max"), mode=mode)
    require_one_of(("half_pixel", "output_half_pixel"), coordinates=coordinate_transformation_mode)
    if not sampling_ratio:
        raise UnsupportedError("with sampling_ratio=0, the number of its samples depends on data")
    is_centred = coordinate_transformation_mode == "half_pixel"
    scaled = arithmetic.multiply(widened(boxes), spatial_scale)
    pooled = regions.align_regions(
        image_of(x),
        arithmetic.subtract(scaled, 0.5) if is_centred else scaled,
        images,
        (output_height, output_width),
        sampling_ratio,
        least_side=None if is_centred else 1,
        takes_greatest=mode == "max",
    )
    return shapes.channels_first(pooled)
