"""Matches what a caller gives to the inputs of a graph."""

import reprlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, ValuesView
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tosaspv.ir import (
    UNKNOWN,
    Array,
    DType,
    Graph,
    InputError,
    InterfaceTensor,
    Ints,
    TensorType,
)
from tosaspv.ir.resizable import ResizableGraph, input_patterns
from tosaspv.ops.target import Target
from tosaspv.runtime.conversion import Conversion
from tosaspv.runtime.device_tensor import DeviceTensor
from tosaspv.runtime.executor import Data, on_host

Inputs: TypeAlias = Iterable[ArrayLike] | Mapping[Any, ArrayLike] | Array | DeviceTensor
"""Arrays in order, or by name or position. A graph with one input also takes the bare array."""

_UNKNOWN_TO_NUMPY = (DType.BF16, DType.FP8E4M3, DType.FP8E5M2)


class Parameter(NamedTuple):
    """An input of a graph. `pattern` is its shape, with `UNKNOWN` where any size will do."""

    record: InterfaceTensor
    conversion: Conversion
    pattern: Ints
    least_size: int = 1
    """Of an unknown dimension."""
    default: Array | None = None
    """For an input that was empty when the model was loaded, which a caller may leave out."""

    @property
    def name(self) -> str:
        return self.record.name

    def fitted(self, given: ArrayLike) -> Data:
        """`given` in the graph's element type. It stays on its device if it needs no change."""
        data = given.unconverted(self.conversion) if isinstance(given, DeviceTensor) else None
        if data is not None and _allows(self.pattern, data.shape, self.least_size):
            return data
        array, pattern = self._as_array(given), self.conversion.shape_to_caller(self.pattern)
        fits = array.shape == self.pattern or _allows(pattern, array.shape, self.least_size)
        if array.dtype not in self.conversion.accepted or not fits:
            needed = f"{self.conversion.accepted[0].name} {_format(pattern)}"
            found = f"{array.dtype.name} {_format(array.shape)}"
            problem = f"input {self.name!r} needs {needed}, and got {found}"
            raise InputError(problem, remedy=self._remedy(array))
        if pattern != self.pattern:
            array = array.reshape(self.pattern)
        return self.conversion.to_graph(array, f"input {self.name!r}")

    def _as_array(self, given: ArrayLike) -> Array:
        try:
            array = _to_numpy(given)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"input {self.name!r} is not an array: {error}") from None
        if array.dtype.kind in "OSU":
            found = reprlib.repr(given)
            raise InputError(f"input {self.name!r} is not an array of numbers: {found}")
        inside = self.conversion.dtype
        if inside in _UNKNOWN_TO_NUMPY and array.dtype == np.dtype(f"V{inside.numpy.itemsize}"):
            return array.view(inside.numpy)  # A .npy file keeps the small floats as raw bytes.
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))

    def _remedy(self, array: Array) -> str:
        if (
            array.dtype.kind == "f"
            and self.record.quantization
            and not self.conversion.quantization
        ):
            return "real_values=True, or --real-values, takes floats and applies the input's scale"
        return ""

    def __str__(self) -> str:
        return f"{self.name!r} {TensorType(self.conversion.dtype, self.pattern)}"


def _to_numpy(given: Any) -> Array:
    """PyTorch will not give numpy its small floats, which ml_dtypes knows by the same names."""
    torch = sys.modules.get("torch")  # Whoever has one of its tensors has imported it.
    if torch and isinstance(given, torch.Tensor):
        for dtype in _UNKNOWN_TO_NUMPY:
            if given.dtype == getattr(torch, dtype.numpy.name):
                return np.asarray(given.float(), dtype.numpy)
    return np.asarray(given)


def require_target(target: object) -> None:
    if not isinstance(target, Target | None):
        raise InputError(f"a target must be a tosaspv.Target, not {target!r}")


def parameters_of(graph: Graph, *, real_values: bool = False) -> list[Parameter]:
    inputs = zip(graph.inputs, graph.interface.inputs, input_patterns(graph), strict=True)
    return [
        Parameter(record, Conversion.of(value.dtype, record, real_values), pattern)
        for value, record, pattern in inputs
    ]


def with_empty_inputs(
    parameters: Sequence[Parameter], graph: Graph, *, real_values: bool
) -> list[Parameter]:
    """All the inputs of the graph's source, if it allows a size of 0, as of a first cache."""
    if not isinstance(graph, ResizableGraph) or graph.empty is None:
        return list(parameters)
    every = [parameter._replace(least_size=0) for parameter in parameters]
    for position, record, dtype, shape, pattern in graph.empty:
        conversion = Conversion.of(dtype, record, real_values)
        default = np.empty(shape, conversion.accepted[0])
        every.insert(position, Parameter(record, conversion, pattern, 0, default))
    return every


def arrays_for(graph: Graph, inputs: Inputs) -> list[Array]:
    """An array for each input, in order, of its element type and of a shape that it allows."""
    return [on_host(data) for data in data_for(parameters_of(graph), inputs)]


def data_for(parameters: Sequence[Parameter], inputs: Inputs) -> list[Data]:
    """A graph leaves out the inputs of its source that are empty, and a caller need not."""
    given = _by_name(parameters, inputs) if isinstance(inputs, Mapping) else listed(inputs)
    if len(given) > len(parameters):
        filled = [each for each in given if not _is_empty(each)]
        given = filled if len(filled) == len(parameters) else given
    elif len(given) < len(parameters) and len(given) == sum(p.default is None for p in parameters):
        rest = iter(given)
        given = [next(rest) if each.default is None else each.default for each in parameters]
    if len(given) != len(parameters):
        counts = f"{len(parameters)} input(s), and got {len(given)}"
        raise InputError(f"the graph takes {counts}{_listing(parameters)}")
    return [parameter.fitted(each) for parameter, each in zip(parameters, given, strict=True)]


def as_the_callers(array: Array, record: InterfaceTensor) -> Array:
    """An array of the graph's element type, in the caller's."""
    return Conversion.of(DType.of(array.dtype), record, real_values=False).to_caller(array)


def position_finder(records: Sequence[InterfaceTensor]) -> Callable[[object], int | None]:
    """From the position, the name or else an alias of a tensor, to its position."""
    numbered = [*enumerate(records)]
    positions: dict[object, int] = {
        alias: position for position, record in reversed(numbered) for alias in record.aliases
    }
    positions |= {key: position for position, record in numbered for key in (position, record.name)}
    return lambda key: positions.get(key) if isinstance(key, str | Integral) else None


def by_position(
    parameters: Sequence[Parameter], given: Mapping[Any, ArrayLike], owner: str
) -> dict[int, ArrayLike]:
    """`given` by the positions of the inputs that its keys mean. `owner` has those inputs."""
    records = [parameter.record for parameter in parameters]
    position_of = position_finder(records)
    keys: dict[int, object] = {}
    for key in given:
        position = position_of(key)
        if position is None:
            raise InputError(f"{owner} has no input {key!r}{_listing(parameters)}")
        if position in keys:
            name = records[position].name
            raise InputError(f"input {name!r} is given twice, as {keys[position]!r} and {key!r}")
        keys[position] = key
    return {position: given[key] for position, key in keys.items()}


def listed(inputs: Inputs) -> list[Any]:
    if isinstance(inputs, Sequence | ValuesView | Iterator) and not isinstance(inputs, str):
        return list(inputs)
    return [inputs]


def _by_name(parameters: Sequence[Parameter], inputs: Mapping[Any, ArrayLike]) -> list[ArrayLike]:
    if empty := [key for key, each in inputs.items() if _is_empty(each)]:
        position_of = position_finder([parameter.record for parameter in parameters])
        unknown = {key for key in empty if position_of(key) is None}
        inputs = {key: each for key, each in inputs.items() if key not in unknown}
    found = by_position(parameters, inputs, "the graph")
    for position, parameter in enumerate(parameters):
        if position not in found and parameter.default is not None:
            found[position] = parameter.default
        elif position not in found:
            raise InputError(f"input {parameter.name!r} is not given{_listing(parameters)}")
    return [found[position] for position in range(len(parameters))]


def _is_empty(given: object) -> bool:
    return 0 in getattr(given, "shape", ())


def _listing(parameters: Sequence[Parameter]) -> str:
    return f"; its inputs are {', '.join(map(str, parameters))}" if parameters else ""


def _allows(pattern: Ints, shape: Ints, least: int) -> bool:
    return len(pattern) == len(shape) and all(
        size == wanted or (wanted == UNKNOWN and size >= least)
        for wanted, size in zip(pattern, shape, strict=True)
    )


def _format(shape: Ints) -> str:
    return f"[{', '.join('?' if size == UNKNOWN else str(size) for size in shape)}]"
