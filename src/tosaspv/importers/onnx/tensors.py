"""An ONNX tensor while it is translated: elements that are known, or a value in the graph."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tosaspv import ops
from tosaspv.decompose.layout import shapes
from tosaspv.decompose.math import arithmetic, casts, float64, int64
from tosaspv.decompose.quantized.forms import Scaled, Tabulated
from tosaspv.importers.onnx.onnx_types import Element, is_packed, name_of, storage_of
from tosaspv.ir import (
    Array,
    Constant,
    DType,
    Ints,
    Quantization,
    TensorType,
    UnsupportedError,
    Value,
)
from tosaspv.ops.conditions import without_repeats

MOST_EVALUATED_ELEMENTS = 2**16
"""Shape arithmetic is far smaller. Work on larger constants is left for folding to judge."""


class OnnxTensor:
    def __init__(
        self, element: Element, shape: Ints, data: Array | None, stored: Value | None
    ) -> None:
        self.element = element
        self.shape = shape
        self._data = data
        self._is_known_as_stored = False
        self._stored = stored
        self.name = ""
        self.form: Scaled | Tabulated | None = None
        """How floats come from integers, so that what is quantized again needs no floats."""
        self.quantizations: set[Quantization] = set()
        """What the model takes these integers to stand for. Rearranged tensors share the set."""

    @staticmethod
    def of(elements: ArrayLike, element: Element | None = None) -> "OnnxTensor":
        data = np.asarray(elements)
        data = data if element is None else converted(data, element)
        return OnnxTensor(data.dtype, data.shape, data, None)

    @staticmethod
    def stored_as(stored: Value, element: Element, is_known: bool = False) -> "OnnxTensor":
        """With `is_known`, it is an unsigned constant whose `data` is worked out on each use."""
        assert stored.dtype is storage_of(element).dtype
        tensor = OnnxTensor(element, stored.shape, None, stored)
        tensor._is_known_as_stored = is_known
        return tensor

    @staticmethod
    def holding(value: Value, element: Element) -> "OnnxTensor":
        """The numbers in `value`, converted to `element`. Integers wrap."""
        dtype, offset = storage_of(element)
        if offset:
            value = arithmetic.subtract(casts.cast(value, DType.INT32), offset)
        return OnnxTensor.stored_as(casts.cast(value, dtype), element)

    @property
    def data(self) -> Array | None:
        """The elements in ONNX's own type, if they are known. An empty tensor's are."""
        if self._is_known_as_stored:
            stored = np.asarray(self.stored.known)
            return np.asarray(stored.view(self.element) ^ storage_of(self.element).offset)
        return self._data

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def scaled(self) -> Scaled | None:
        return self.form if isinstance(self.form, Scaled) else None

    @property
    def stored(self) -> Value:
        """As `Storage` describes it. That serves to move and to compare elements."""
        if self._stored is None:
            self._stored = self._as_constant()
        return self._stored

    @property
    def value(self) -> Value:
        """The numbers themselves, so that an unsigned tensor is i32."""
        if offset := storage_of(self.element).offset:
            return ops.add(ops.cast(self.stored, DType.INT32), offset)
        return self.stored

    def rearranged(
        self,
        shape: Sequence[int],
        in_numpy: Callable[[Array], Array],
        in_graph: Callable[[Value], Value],
        *,
        is_view: bool = False,
    ) -> "OnnxTensor":
        """Some of these elements, in `shape`. `is_view` says that numpy would copy nothing."""
        if 0 in shape:
            return OnnxTensor.of(np.empty(shape, self.element))
        if self.data is not None and (is_view or are_evaluated(shape, self)):
            return OnnxTensor.of(in_numpy(self.data))
        return OnnxTensor.stored_as(in_graph(self.stored), self.element)

    def reshaped(self, shape: Sequence[int]) -> "OnnxTensor":
        data = None if self.data is None else without_repeats(self.data)
        if data is not None and data.size == 1 and self.size == math.prod(shape):
            return OnnxTensor.of(np.broadcast_to(data.reshape(()), shape))
        return self.rearranged(
            shape,
            lambda data: data.reshape(shape),
            lambda value: shapes.reshape(value, shape),
            is_view=self.data is not None and self.data.flags.c_contiguous,
        )

    def with_stored_elements(self, stored: Array) -> "OnnxTensor":
        """This tensor, once its value in the graph has been evaluated."""
        offset = storage_of(self.element).offset
        known = OnnxTensor.of(stored.astype(np.int32) + offset if offset else stored, self.element)
        known.form, known.quantizations = self.form, self.quantizations
        return known

    def _as_constant(self) -> Value:
        assert self.data is not None
        if not self.size:
            raise UnsupportedError(f"TOSA has no empty tensors, and here is {self}")
        dtype, offset = storage_of(self.element)
        if self.element == np.int64:
            return int64.constant(self.data, self.name)
        if self.element == np.float64:
            return float64.constant(self.data, self.name)
        data = self.data
        if offset:
            data = np.broadcast_to(without_repeats(data) ^ offset, self.shape).view(dtype.numpy)
        elif is_packed(self.element):
            data = converted(data, dtype.numpy)
        return Constant(TensorType(dtype, self.shape), data, self.name)

    def __str__(self) -> str:
        return f"{name_of(self.element)}{list(self.shape)}"


class Unknown(NamedTuple):
    """Stands for whatever comes from a node that was refused."""

    depends_on_data: bool
    """False if it would be a constant, were all shapes known."""


class DependsOnDataError(UnsupportedError):
    """An operand is needed when compiling. `value` is None if it comes from a refused node."""

    def __init__(self, problem: str, value: Value | None) -> None:
        super().__init__(problem)
        self.value = value

    @staticmethod
    def about(name: str, operand: "OnnxTensor | Unknown") -> "DependsOnDataError":
        problem = f"its {name} must be known when compiling, but depends on data"
        return DependsOnDataError(
            problem, operand.stored if isinstance(operand, OnnxTensor) else None
        )


Tensors: TypeAlias = list[OnnxTensor]
"""An ONNX sequence."""


def are_evaluated(shape: Sequence[int], *operands: OnnxTensor) -> bool:
    """Whether a result of `shape` is computed at once, in numpy."""
    is_small = math.prod(shape) <= MOST_EVALUATED_ELEMENTS
    return is_small and all(operand.data is not None for operand in operands)


def data_of(tensor: OnnxTensor) -> Array:
    assert tensor.data is not None
    return tensor.data


def converted(data: Array, element: Element) -> Array:
    """As `astype`, but a broadcast array stays one."""
    if data.dtype == element:
        return data
    return np.broadcast_to(without_repeats(data).astype(element), data.shape)
