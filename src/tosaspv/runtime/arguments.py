"""From the arrays that a caller gives to the arrays that a graph takes."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tosaspv.ir import UNKNOWN, Array, DType, Graph, InputError, Ints, Value

Inputs: TypeAlias = Sequence[ArrayLike] | Mapping[Any, ArrayLike] | Array
"""Arrays in order, or by name or position. A graph with one input also takes the bare array."""

_NARROWER_THAN_NUMPY = (DType.INT4, DType.INT48)


def arrays_for(graph: Graph, inputs: Inputs) -> list[Array]:
    """An array for each input, in order, of its element type and of a shape that it allows."""
    patterns = graph.origin.input_patterns or [value.shape for value in graph.inputs]
    return [
        _fitted(value, pattern, given, value.name in graph.origin.int64_inputs)
        for value, pattern, given in zip(
            graph.inputs, patterns, _in_order(graph, inputs), strict=True
        )
    ]


def _in_order(graph: Graph, inputs: Inputs) -> Sequence[ArrayLike]:
    if isinstance(inputs, Mapping):
        return _by_name(graph, inputs)
    given = inputs if isinstance(inputs, Sequence) else [inputs]
    if len(given) != len(graph.inputs):
        count = len(graph.inputs)
        raise InputError(f"the graph takes {count} input(s), and got {len(given)}{_listing(graph)}")
    return given


def _by_name(graph: Graph, inputs: Mapping[Any, ArrayLike]) -> list[ArrayLike]:
    names = [value.name for value in graph.inputs]
    name_of: dict[object, str] = {name: name for name in names}
    name_of.update(enumerate(names))
    found: dict[str, ArrayLike] = {}
    for key, array in inputs.items():
        if key not in name_of:
            raise InputError(f"the graph has no input {key!r}{_listing(graph)}")
        if name_of[key] in found:
            raise InputError(f"input {name_of[key]!r} is given twice, by name and by position")
        found[name_of[key]] = array
    for name in names:
        if name not in found:
            raise InputError(f"input {name!r} is not given{_listing(graph)}")
    return [found[name] for name in names]


def _listing(graph: Graph) -> str:
    inputs = ", ".join(f"{value.name!r} {value.type}" for value in graph.inputs)
    return f"; its inputs are {inputs}" if inputs else ""


def _fitted(value: Value, pattern: Ints, given: ArrayLike, takes_int64: bool) -> Array:
    try:
        array = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"input {value.name!r} is not an array: {error}") from None
    wanted = value.dtype.numpy
    if array.dtype == wanted and array.shape == value.shape:
        if value.dtype not in _NARROWER_THAN_NUMPY:
            return array
    elif value.dtype.is_float and array.dtype == np.dtype((np.void, wanted.itemsize)):
        array = array.view(wanted)  # A .npy file keeps the small floats as raw bytes.
    native = array.dtype.newbyteorder("=")
    is_narrowed = takes_int64 and native == np.int64
    if not (native == wanted or is_narrowed) or not _allows(pattern, array.shape):
        needed = f"{'int64' if takes_int64 else wanted.name} {_format(pattern)}"
        found = f"{array.dtype.name} {_format(array.shape)}"
        raise InputError(f"input {value.name!r} needs {needed}, and got {found}")
    if is_narrowed or value.dtype in _NARROWER_THAN_NUMPY:
        _require_in_range(value, array)
    return array.astype(wanted, copy=False)


def _allows(pattern: Ints, shape: Ints) -> bool:
    return len(pattern) == len(shape) and all(
        size == wanted or (wanted == UNKNOWN and size > 0)
        for wanted, size in zip(pattern, shape, strict=True)
    )


def _format(shape: Ints) -> str:
    return f"[{', '.join('?' if size == UNKNOWN else str(size) for size in shape)}]"


def _require_in_range(value: Value, array: Array) -> None:
    least, greatest = value.dtype.range
    for extreme in (int(array.min()), int(array.max())):
        if not least <= extreme <= greatest:
            raise InputError(
                f"input {value.name!r} holds {extreme}, which does not fit {value.dtype} "
                f"({least} to {greatest})"
            )
