"""The strings in which a module keeps its format's version, and what its caller knows.

The first gives the version. A tensor of which there is more to say has a string of its own, and the
first value of a state has as many as it needs. So has each instruction with a requirement.
"""

import base64
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tosaspv.ir import (
    Array,
    DType,
    Interface,
    InterfaceTensor,
    Location,
    Node,
    Quantization,
    State,
    TensorType,
    UnsupportedError,
)
from tosaspv.ir.input_shapes import Declared
from tosaspv.serializer.spelling import MARK, encoded_type
from tosaspv.serializer.vulkan_formats import UNSIGNED_FORMATS
from tosaspv.spirv.words import storable
from tosaspv.support.errors import Requirement
from tosaspv.support.limits import MAX_RANK

FORMAT_VERSION = 1
"""Of the marks and the constants file. Raise it only if an older release would misread them."""

_ROLES = ("input", "output")
_PART_BYTES = 3 * 2**15
"""In base 64, that is half of what an instruction holds."""
_LONGEST_NAME = 2**10
_CALLER_DTYPES = {
    dtype.name: dtype for dtype in (*map(np.dtype, "bhiqBHIQefd"), *(each.numpy for each in DType))
}


def stamp_strings(interface: Interface) -> Iterator[str]:
    yield _string({"format": FORMAT_VERSION})
    for role, records in zip(_ROLES, interface, strict=True):
        for position, record in enumerate(records):
            if details := _details(record):
                yield _string({role: position, **details})
            if record.state and record.state.first is not None:
                for number, part in enumerate(_parts(record.state.first)):
                    yield _string({"first": position, "part": number, "bytes": part})


def requirement_strings(nodes: Iterable[Node]) -> Iterator[str]:
    """`nodes` are the graph's instructions. They go by position, as a tool may renumber ids."""
    for position, node in enumerate(nodes):
        _, line, _, place, layer, requirement = node.location
        if requirement:
            place = place or (f"line {line} of its source" if line else "")
            fields = {"instruction": position, "operator": node.op.name, "requires": requirement}
            yield _string(fields | {"place": place[:_LONGEST_NAME], "layer": layer[:_LONGEST_NAME]})


def scale_strings(scales: Mapping[str, Quantization]) -> Iterator[str]:
    """Of named inner tensors. One with too many channels for an instruction is left out."""
    for name, (scale, zero_point) in scales.items():
        data = np.asarray(scale, "<f4").tobytes()
        if len(data) <= _PART_BYTES and len(name) <= _LONGEST_NAME:
            encoded = base64.b64encode(data).decode()
            yield _string({"tensor": storable(name), "scales": encoded, "zero_point": zero_point})


def _parts(first: Array) -> Iterator[str]:
    """One element stands for a tensor that it fills."""
    data = first.tobytes()
    if data == data[: first.itemsize] * first.size:
        data = data[: first.itemsize]
    for start in range(0, len(data), _PART_BYTES):
        yield base64.b64encode(data[start : start + _PART_BYTES]).decode()


def _string(fields: dict[str, Any]) -> str:
    return MARK + json.dumps(fields, separators=(",", ":"))


def _details(record: InterfaceTensor) -> dict[str, Any]:
    details: dict[str, Any] = {}
    if record.caller_dtype is not None:
        details["dtype"] = record.caller_dtype.name
    if record.quantization is not None:
        scale, zero_point = record.quantization
        details |= {"scale": float(scale), "zero_point": int(zero_point)}
    if record.aliases:
        details["aliases"] = record.aliases
    if record.has_unsigned_format:
        details["unsigned_format"] = True
    if record.is_decisive:
        details["decisive"] = True
    if record.caller_shape is not None:
        details["shape"] = record.caller_shape
    if record.state is not None:
        details["fed_by"] = storable(record.state.output)
        if record.state.first is not None:
            details["first_dtype"] = record.state.first.dtype.name
    return details


class Stamp:
    """What a module's strings have said so far. One that makes no sense is ignored."""

    def __init__(self) -> None:
        self._kinds: dict[tuple[str, int], str] = {}
        self._records: dict[tuple[str, int], InterfaceTensor] = {}
        self._first_parts: dict[int, dict[int, bytes]] = defaultdict(dict)
        self._sources: dict[tuple[int, str], Location] = {}
        self.scales: dict[str, Quantization] = {}

    def read(self, text: str, file: str) -> None:
        try:
            fields = json.loads(text.removeprefix(MARK)) if text.startswith(MARK) else {}
            if "format" in fields:
                self._read_first(fields, file)
            if "first" in fields:
                part = base64.b64decode(fields["bytes"], validate=True)
                self._first_parts[int(fields["first"])][int(fields["part"])] = part
            if "tensor" in fields:
                scale = np.frombuffer(base64.b64decode(fields["scales"], validate=True), "<f4")
                self.scales[fields["tensor"]] = Quantization(scale, int(fields["zero_point"]))
            if "instruction" in fields:
                self._sources[int(fields["instruction"]), fields["operator"]] = Location(
                    file,
                    place=str(fields["place"]),
                    layer=str(fields["layer"]),
                    requirement=Requirement(*map(str, fields["requires"])),
                )
            for role in _ROLES:
                if role in fields:
                    self._records[role, int(fields[role])] = _record(fields)
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError):
            pass

    def _read_first(self, fields: dict[str, Any], file: str) -> None:
        if (version := int(fields["format"])) > FORMAT_VERSION:
            raise UnsupportedError(
                f"{file}: a later tosaspv wrote this, in format {version}; "
                f"this release reads up to format {FORMAT_VERSION}"
            )
        # The first modules have only these lists of positions, and no string for a tensor.
        for kind in ("int64", "unsigned"):
            for role in _ROLES:
                self._kinds |= {(role, int(at)): kind for at in fields.get(f"{kind}_{role}s", ())}

    def source_of(self, position: int, operator: str) -> Location | None:
        """Of the graph's instruction at this position, if it has a requirement."""
        return self._sources.get((position, operator))

    def record(self, role: str, position: int, name: str, type: Declared) -> InterfaceTensor:
        """Of an input or an output. It is plain if what it says does not fit `type`."""
        implied = {
            "int64": np.dtype(np.int64),
            "unsigned": np.dtype(f"u{type.dtype.numpy.itemsize}"),
        }
        plain = InterfaceTensor(name, implied.get(self._kinds.get((role, position), "")))
        record = self._records.get((role, position), plain)
        if not _fits(record, type):
            return InterfaceTensor(name)
        state = self._with_first(record.state, position) if role == "input" else None
        return record._replace(name=name, state=state)

    def _with_first(self, state: State | None, position: int) -> State | None:
        """Its elements are flat. If they are damaged, the caller must give the input."""
        if state is None or state.first is None:
            return state
        data = b"".join(part for _, part in sorted(self._first_parts[position].items()))
        if len(data) % state.first.itemsize:
            return None
        return State(state.output, np.frombuffer(data, state.first.dtype))


def _record(fields: dict[str, Any]) -> InterfaceTensor:
    quantization = None
    if "scale" in fields:
        quantization = Quantization(float(fields["scale"]), int(fields["zero_point"]))
    state = None
    if "fed_by" in fields:
        empty = (
            np.empty(0, _CALLER_DTYPES[fields["first_dtype"]]) if "first_dtype" in fields else None
        )
        state = State(str(fields["fed_by"]), empty)
    return InterfaceTensor(
        name="",
        state=state,
        caller_dtype=_CALLER_DTYPES[fields["dtype"]] if "dtype" in fields else None,
        quantization=quantization,
        aliases=tuple(map(str, fields.get("aliases", ()))),
        has_unsigned_format=bool(fields.get("unsigned_format")),
        is_decisive=bool(fields.get("decisive")),
        caller_shape=tuple(map(int, fields["shape"])) if "shape" in fields else None,
    )


def _fits(record: InterfaceTensor, type: Declared) -> bool:
    dtype, shape = type.dtype, record.caller_shape
    if shape is not None and (
        len(shape) > MAX_RANK
        or min(shape, default=1) < 1
        or math.prod(shape) != math.prod(type.shape or ())
    ):
        return False
    if record.is_unsigned or record.has_unsigned_format:
        return encoded_type(TensorType(dtype, ())).dtype in UNSIGNED_FORMATS
    return record.caller_dtype is None or (record.caller_dtype.kind in "ib") != dtype.is_float
