"""Operators whose results are known when compiling, as all shapes are."""

import math

import numpy as np

from tosaspv.importers.onnx.onnx_types import FLOAT, INT64, element_of, is_integer
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.importers.onnx.translators import Floats, Nature, translates
from tosaspv.ir import Array, Ints
from tosaspv.ops.conditions import require
from tosaspv.support.limits import MAX_GATHERED_INDICES, MAX_RANK


def require_writable(count: float) -> None:
    statement = f"it may make a constant of at most {MAX_GATHERED_INDICES:,} elements"
    require(count <= MAX_GATHERED_INDICES, "limit", statement, elements=count)


@translates("Constant")
def _constant(
    *,
    value: OnnxTensor | None = None,
    sparse_value: OnnxTensor | None = None,
    value_int: int | None = None,
    value_ints: Ints | None = None,
    value_float: float | None = None,
    value_floats: Floats | None = None,
) -> OnnxTensor:
    given = [tensor for tensor in (value, sparse_value) if tensor is not None]
    given += [OnnxTensor.of(each, INT64) for each in (value_int, value_ints) if each is not None]
    given += [
        OnnxTensor.of(each, FLOAT) for each in (value_float, value_floats) if each is not None
    ]
    require(len(given) == 1, "argument", "it must have one value", values=len(given))
    return given[0]


@translates("Shape", nature=Nature.MEASURES)
def _shape(x: OnnxTensor, *, start: int = 0, end: int | None = None) -> OnnxTensor:
    return OnnxTensor.of(x.shape[start:end], INT64)


@translates("Size", nature=Nature.MEASURES)
def _size(x: OnnxTensor) -> OnnxTensor:
    return OnnxTensor.of(x.size, INT64)


@translates("ConstantOfShape")
def _constant_of_shape(shape: Ints, *, value: Array | None = None) -> OnnxTensor:
    require(len(shape) <= MAX_RANK, "rank", f"the rank must be at most {MAX_RANK}", rank=len(shape))
    return OnnxTensor.of(
        np.broadcast_to(np.float32(0) if value is None else value.reshape(()), shape)
    )


@translates("EyeLike", nature=Nature.MEASURES)
def _eye_like(x: OnnxTensor, *, k: int, dtype: int | None = None) -> OnnxTensor:
    require(x.rank == 2, "rank", "its input must be a matrix", input=str(x))
    require_writable(x.size)
    return OnnxTensor.of(
        np.eye(x.shape[0], x.shape[1], k, bool), x.element if dtype is None else element_of(dtype)
    )


@translates("Range", ignores=["stash_type"])
def _range(start: Array, limit: Array, delta: Array) -> OnnxTensor:
    first, end, step = start.item(), limit.item(), delta.item()
    require(step, "value", "delta must not be 0")
    count = -((first - end) // step) if is_integer(start.dtype) else math.ceil((end - first) / step)
    require_writable(count)
    return OnnxTensor.of(first + step * np.arange(max(count, 0)), start.dtype)


@translates("NonZero")
def _non_zero(mask: Array) -> OnnxTensor:
    require_writable(mask.size * mask.ndim)
    return OnnxTensor.of(np.argwhere(np.atleast_1d(mask)).T, INT64)
