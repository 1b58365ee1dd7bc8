"""A model's inputs and outputs, or those of the part of it between named tensors."""

import contextlib
import difflib
import math
import reprlib
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from onnx import GraphProto, TypeProto

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import casts
from tosaspv.importers.onnx.node_records import names_of
from tosaspv.importers.onnx.onnx_types import (
    INT64,
    Element,
    element_of,
    is_float,
    is_packed,
    name_of,
    storage_of,
)
from tosaspv.importers.onnx.protobuf_parsing import text
from tosaspv.importers.onnx.tensors import OnnxTensor
from tosaspv.ir import (
    UNKNOWN,
    DType,
    FormatError,
    InputError,
    InterfaceTensor,
    Ints,
    UnsupportedError,
    Value,
)
from tosaspv.ir.input_shapes import Declared
from tosaspv.ops.target import Target
from tosaspv.support.limits import MAX_RANK

HIGHEST_RANK = Target().max_rank


def cut_names(names: Iterable[str] | str, keyword: str, known: Collection[str]) -> list[str]:
    """The tensors that the caller named in the argument `keyword`."""
    listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    for name in listed:
        if not isinstance(name, str):
            raise InputError(f"{keyword} must be the names of tensors, not {name!r}")
        if name not in known:
            close = ", ".join(map(repr, difflib.get_close_matches(name, known)))
            remedy = f"the nearest names are {close}" if close else ""
            raise InputError(
                f"{keyword} names {name!r}, and the model has no such tensor", remedy=remedy
            )
    return list(dict.fromkeys(listed))


def declaration(name: str, type: TypeProto) -> tuple[Element, Declared]:
    if not type.HasField("tensor_type"):
        raise UnsupportedError(f"input {name!r} is not a tensor, and a TOSA graph takes only those")
    try:
        element = element_of(type.tensor_type.elem_type)
        dtype = _interface_type(element)
    except UnsupportedError as error:
        raise UnsupportedError(f"input {name!r}: {error}") from None
    is_unsigned = element.kind == "u"
    if not type.tensor_type.HasField("shape"):
        return element, Declared(dtype, None, is_unsigned)
    dimensions = type.tensor_type.shape.dim
    # Some exporters write an unknown size as -1 or 0. A single inner 0 is more likely to be meant.
    shape = tuple(each.dim_value if each.dim_value > 0 else UNKNOWN for each in dimensions)
    if len(shape) > MAX_RANK:
        raise FormatError(f"input {name!r} has rank {len(shape)}, and the limit is {MAX_RANK}")
    symbols = tuple(text(each.dim_param).strip("?") for each in dimensions)
    zeros = [
        axis
        for axis, each in enumerate(dimensions)
        if each.HasField("dim_value") and not each.dim_value
    ]
    is_a_cache = len(zeros) == 1 and zeros[0] > 0 and len(shape) > 2
    return element, Declared(dtype, shape, is_unsigned, symbols, zeros[0] if is_a_cache else None)


def other_inputs(graph: GraphProto, used: Collection[str]) -> dict[str, Declared]:
    """Those that a cut or a constant leaves out, if a graph could have taken them."""
    others, weights = {}, set(names_of(graph.initializer))
    for name, value in zip(names_of(graph.input), graph.input, strict=True):
        with contextlib.suppress(UnsupportedError):
            if name not in used and name not in weights:
                _, others[name] = declaration(name, value.type)
    return others


def constant_tensor(name: str, given: Any, element: Element, declared: Declared) -> OnnxTensor:
    """The value at which the caller fixes a tensor."""
    found = f"{name!r} is {name_of(element)}"
    try:
        with np.errstate(all="ignore"):
            numbers = np.asarray(given).astype(np.float64, casting="safe")
            data = np.asarray(given).astype(element)
    except (TypeError, ValueError):
        raise InputError(f"the constant for {name!r} must be a number or an array") from None
    if not is_float(element) and not np.array_equal(data, numbers):
        raise InputError(f"{found}, which cannot hold the constant {reprlib.repr(given)}")
    if data.size == 1 and declared.shape is not None:
        data = data.reshape((1,) * len(declared.shape))
    if not declared.admits(data.shape):
        shape = f"[{', '.join(declared.spelled('?'))}]"
        raise InputError(f"{found}{shape}, so its constant cannot have shape {list(data.shape)}")
    return OnnxTensor.of(data)


def input_tensor(name: str, element: Element, shape: Ints) -> tuple[Value, OnnxTensor]:
    dtype, offset = storage_of(element)
    given = ops.input(name, _within_rank(shape), dtype)
    stored = casts.flip_top_bit(given) if offset else given
    return given, OnnxTensor.stored_as(shapes.reshape(stored, shape), element)


def output_value(name: str, result: Any) -> Value:
    if not isinstance(result, OnnxTensor):
        raise UnsupportedError(
            f"output {name!r} is not a tensor, and a TOSA graph gives only those"
        )
    try:
        _interface_type(result.element)
        stored = result.reshaped(_within_rank(result.shape)).stored
    except UnsupportedError as error:
        raise UnsupportedError(f"output {name!r}: {error}") from None
    return casts.flip_top_bit(stored) if storage_of(result.element).offset else stored


def record_of(name: str, tensor: OnnxTensor) -> InterfaceTensor:
    is_held_as_it_is = tensor.element == storage_of(tensor.element).dtype.numpy
    return InterfaceTensor(
        name,
        caller_dtype=None if is_held_as_it_is else tensor.element,
        quantization=next(iter(tensor.quantizations)) if len(tensor.quantizations) == 1 else None,
        caller_shape=tensor.shape if tensor.rank > HIGHEST_RANK else None,
    )


def _within_rank(shape: Ints) -> Ints:
    """With its last axes merged, if it has too many."""
    kept = HIGHEST_RANK - 1
    return shape if len(shape) <= HIGHEST_RANK else (*shape[:kept], math.prod(shape[kept:]))


def _interface_type(element: Element) -> DType:
    if is_packed(element):
        raise UnsupportedError(f"a TOSA graph cannot take or give {name_of(element)}")
    return DType.INT64 if element == INT64 else storage_of(element).dtype
