"""The elements of a model's tensors: in its own file, in files beside it, or given by a caller."""

import math
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from tosaspv.importers.onnx.onnx_types import element_of, is_packed
from tosaspv.importers.onnx.protobuf_parsing import OWN_FILE, text
from tosaspv.ir import Array, FormatError, Ints
from tosaspv.support.allowance import Allowance
from tosaspv.support.limits import MAX_RANK, MAX_SHARING
from tosaspv.support.mapped_files import contents_of

_NO_FILE = memoryview(b"")


class Weights:
    """`own` is the content of the file `model`. A model in memory has neither."""

    def __init__(
        self,
        model: Path | None = None,
        own: memoryview = _NO_FILE,
        given: Mapping[str, Array] | None = None,
    ) -> None:
        self._model = model
        self._given = given or {}
        self._files: dict[Path, memoryview] = {}
        self._own = own
        self._allowance = Allowance(len(own) + sum(each.nbytes for each in self._given.values()))

    def afresh(self) -> "Weights":
        """The same weights, with the whole allowance, for another reading."""
        return Weights(self._model, self._own, self._given)

    def spend(self, nbytes: int) -> None:
        """Count memory that the file makes the reader take."""
        self._allowance.spend(nbytes, FormatError)

    def initializer(self, tensor: TensorProto | SparseTensorProto) -> Array:
        if isinstance(tensor, TensorProto) and tensor.name in self._given:
            return self._given[tensor.name]
        return self.array(tensor)

    def array(self, tensor: TensorProto | SparseTensorProto) -> Array:
        try:
            return self._dense(tensor) if isinstance(tensor, TensorProto) else self._sparse(tensor)
        except (ValueError, IndexError) as error:
            raise FormatError(f"its data does not fit its type and shape: {error}") from None

    def _dense(self, tensor: TensorProto) -> Array:
        element, shape = element_of(tensor.data_type), _shape_of(tensor)
        if tensor.data_location != TensorProto.EXTERNAL:
            return numpy_helper.to_array(tensor).astype(element, copy=False)
        count = math.prod(shape)
        if not is_packed(element):
            data = self._external(tensor, count * element.itemsize)
            return np.frombuffer(data, element).reshape(shape)
        self.spend(count)
        data = self._external(tensor, (count + 1) // 2)
        packed = TensorProto(data_type=tensor.data_type, dims=shape, raw_data=bytes(data))
        return numpy_helper.to_array(packed).astype(element, copy=False)

    def _sparse(self, tensor: SparseTensorProto) -> Array:
        values, places = self._dense(tensor.values), self._dense(tensor.indices)
        shape = _shape_of(tensor)
        self.spend(math.prod(shape) * values.itemsize)
        dense = np.zeros(shape, values.dtype)
        if places.ndim == 1:
            dense.reshape(-1)[places] = values
        else:
            dense[tuple(places.T)] = values
        return dense

    def _external(self, tensor: TensorProto, nbytes: int) -> memoryview:
        entries = {text(entry.key): text(entry.value) for entry in tensor.external_data}
        location = entries.get("location", OWN_FILE)
        data = self._own if location == OWN_FILE else self._contents(location)
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", nbytes))
        if length != nbytes:
            raise FormatError(f"its type and shape need {nbytes:,} bytes, and it has {length:,}")
        if not 0 <= offset <= len(data) - nbytes:
            raise FormatError(
                f"its data is {nbytes:,} bytes from byte {offset:,} of {location!r}, "
                f"which has only {len(data):,}"
            )
        return data[offset : offset + nbytes]

    def _contents(self, location: str) -> memoryview:
        path = self._confined(location)
        if path not in self._files:
            self._files[path] = contents_of(path)
            self.spend(-MAX_SHARING * len(self._files[path]))  # It is part of the model's size.
        return self._files[path]

    def _confined(self, location: str) -> Path:
        if self._model is None:
            raise FormatError(f"its data is in {location!r}, but a model in memory has no folder")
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
