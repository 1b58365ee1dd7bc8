"""The elements of a model's tensors: in its own file, or in files beside it."""

import contextlib
import math
import os
from collections.abc import Iterable
from copy import copy
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper

from tosaspv.importers.onnx.onnx_types import Element, element_of, is_packed, storage_of
from tosaspv.importers.onnx.protobuf_parsing import OWN_FILE, text
from tosaspv.importers.onnx.tensors import MOST_EVALUATED_ELEMENTS, OnnxTensor, data_of
from tosaspv.ir import Array, Constant, FormatError, Ints, TensorType, TosaError
from tosaspv.support.allowance import Allowance
from tosaspv.support.file_contents import discard, opened, span_of
from tosaspv.support.limits import MAX_RANK, MAX_TENSOR_BYTES


class _Span(NamedTuple):
    """Where a tensor's elements are."""

    location: str
    offset: int
    length: int
    element: Element


class Weights:
    """`own` is the content of the file `model`."""

    def __init__(self, model: Path, own: memoryview) -> None:
        self._model = model
        self._own = own
        self._external: dict[_Span, memoryview | TosaError] = {}
        self._flipped: dict[_Span, Array] = {}
        self._size = len(own)
        self._allowance = Allowance(self._size)

    def read_external(self, tensors: Iterable[TensorProto]) -> None:
        """Read all that any shapes may need, as the files may change. Errors wait for a use."""
        spans: dict[_Span, None] = {}
        for tensor in tensors:
            if tensor.data_location == TensorProto.EXTERNAL:
                with contextlib.suppress(TosaError, ValueError):
                    spans[_span(tensor)] = None
        paths: dict[_Span, Path] = {}
        sizes: dict[Path, int] = {}
        for span in (span for span in spans if span.location != OWN_FILE):
            try:
                path = self._confined(span.location)
                _require_within(span, sizes.setdefault(path, path.stat().st_size))
                paths[span] = path
            except FormatError as error:
                self._external[span] = error.with_traceback(None)
        Allowance(sum(sizes.values())).spend(sum(span.length for span in paths), FormatError)
        self._size += sum(sizes.values())
        for span, path in paths.items():
            with opened(path) as file:
                file.seek(span.offset)
                self._external[span] = span_of(file, span.length)

    def afresh(self) -> "Weights":
        """The same weights, with the whole allowance, for another reading."""
        weights = copy(self)
        weights._allowance = Allowance(self._size)
        return weights

    def spend(self, nbytes: int) -> None:
        """Count memory that the file makes the reader take."""
        self._allowance.spend(nbytes, FormatError)

    def tensor(self, tensor: TensorProto | SparseTensorProto) -> OnnxTensor:
        try:
            if isinstance(tensor, SparseTensorProto):
                return OnnxTensor.of(self._sparse(tensor))
            return self._unsigned(tensor) or OnnxTensor.of(self._dense(tensor))
        except (ValueError, IndexError) as error:
            raise FormatError(f"its data does not fit its type and shape: {error}") from None

    def _unsigned(self, tensor: TensorProto) -> OnnxTensor | None:
        """Large uint8 weights are kept only as the graph holds them, and not in both forms."""
        if (tensor.data_type, tensor.data_location) != (TensorProto.UINT8, TensorProto.EXTERNAL):
            return None
        span, shape = _span(tensor), _shape_of(tensor)
        if span.length <= MOST_EVALUATED_ELEMENTS:
            return None
        dtype, offset = storage_of(span.element)
        if span not in self._flipped:
            data = self._bytes(span)
            self._flipped[span] = (np.frombuffer(data, span.element) ^ offset).view(dtype.numpy)
            discard(data)
            self._external.pop(span, None)
        elements = self._flipped[span].reshape(shape)
        stored = Constant(TensorType(dtype, shape), elements, text(tensor.name))
        return OnnxTensor.stored_as(stored, span.element, is_known=True)

    def _dense(self, tensor: TensorProto) -> Array:
        """`onnx.numpy_helper` is not used, as its releases decode the small types differently."""
        element, shape = element_of(tensor.data_type), _shape_of(tensor)
        if tensor.data_location == TensorProto.EXTERNAL:
            data = self._bytes(_span(tensor))
        else:
            data = memoryview(tensor.raw_data or _from_typed_field(tensor, element))
        if not is_packed(element):
            return np.frombuffer(data, element).reshape(shape)
        self.spend(2 * len(data))
        pairs = np.frombuffer(data, np.uint8)
        nibbles: Array = np.stack([pairs & 15, pairs >> 4], -1).reshape(-1)
        return nibbles[: math.prod(shape)].view(element).reshape(shape)

    def _sparse(self, tensor: SparseTensorProto) -> Array:
        values, places = (data_of(self.tensor(each)) for each in (tensor.values, tensor.indices))
        shape = _shape_of(tensor)
        self.spend(math.prod(shape) * values.itemsize)
        dense = np.zeros(shape, values.dtype)
        if places.ndim == 1:
            dense.reshape(-1)[places] = values
        else:
            dense[tuple(places.T)] = values
        return dense

    def _bytes(self, span: _Span) -> memoryview:
        if span.location == OWN_FILE:
            return self._own[span.offset : span.offset + span.length]
        found = self._external[span]
        if isinstance(found, TosaError):
            raise found
        return found

    def _confined(self, location: str) -> Path:
        if "\0" in location:
            raise FormatError(f"its data is in {location!r}, which is not the name of a file")
        folder, relative = _real(self._model.parent), Path(os.path.normpath(location))
        outside = FormatError(f"its data is in {location!r}, which is outside the model's folder")
        if relative.anchor or ".." in relative.parts:
            raise outside
        path = _real(folder / relative)
        is_beside_the_model = path.parent == _real(self._model).parent
        if not (is_beside_the_model or any(map(path.is_relative_to, [folder, *_stores(folder)]))):
            raise outside
        if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on too long a name)
            raise FormatError(
                f"its data is in {location!r}, and there is no such file",
                remedy="keep that file beside the model",
            )
        return path


def _span(tensor: TensorProto) -> _Span:
    element, count = element_of(tensor.data_type), math.prod(_shape_of(tensor))
    nbytes = (count + 1) // 2 if is_packed(element) else count * element.itemsize
    entries = {text(entry.key): text(entry.value) for entry in tensor.external_data}
    offset, length = int(entries.get("offset", 0)), int(entries.get("length", nbytes))
    if length != nbytes:
        raise FormatError(f"its type and shape need {nbytes:,} bytes, and it has {length:,}")
    if nbytes > MAX_TENSOR_BYTES:
        raise FormatError(f"it takes {nbytes:,} bytes, and the limit is {MAX_TENSOR_BYTES:,}")
    return _Span(entries.get("location", ""), offset, length, element)


def _require_within(span: _Span, file_bytes: int) -> None:
    if not 0 <= span.offset <= file_bytes - span.length:
        raise FormatError(
            f"its data is {span.length:,} bytes from byte {span.offset:,} of {span.location!r}, "
            f"which has only {file_bytes:,}"
        )


def _from_typed_field(tensor: TensorProto, element: Element) -> bytes:
    """A type with no field of its own has its bits in one of wider integers."""
    numbers = getattr(tensor, helper.tensor_dtype_to_field(tensor.data_type))
    if element.kind == "f" and element.itemsize >= 4:
        return np.array(numbers, element).tobytes()
    wide = np.array(numbers, np.uint64 if element == np.uint64 else np.int64)
    return wide.astype(f"u{element.itemsize}").tobytes()


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links.


def _stores(folder: Path) -> list[Path]:
    """Where the files are, if the folder is one of links in Hugging Face's cache.

    That is CACHE/models--NAME/snapshots/..., with blobs/ in the model's folder or in the cache's.
    """
    return [
        holder / "blobs"
        for above in folder.parents
        if above.name == "snapshots" and "--" in above.parent.name
        for holder in (above.parent, above.parent.parent)
    ]


def _shape_of(tensor: TensorProto | SparseTensorProto) -> Ints:
    shape = tuple(tensor.dims)
    if len(shape) > MAX_RANK or min(shape, default=0) < 0:
        raise FormatError(f"it has an impossible shape, {list(shape[:MAX_RANK])}")
    return shape
