"""A float model that takes pictures as a camera gives them: in NHWC, and not yet normalized."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tosaspv import ops
from tosaspv.ir import Array, Graph, Input, InputError, Ints, Location, Value
from tosaspv.ir.mapping import map_nodes
from tosaspv.ir.resizable import ResizableGraph
from tosaspv.native.channels_last import transposed_at_the_boundary, with_channels_last
from tosaspv.ops.declaration import located_at
from tosaspv.passes.folding import fold

TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
Normalizations: TypeAlias = Mapping[str, tuple[ArrayLike, ArrayLike]]
"""The mean and the standard deviation, by an input's name."""

_log = logging.getLogger("tosaspv")


def images_of(graph: Graph, nhwc: bool | Iterable[str]) -> list[str]:
    """The names that `nhwc` lists, or with True those that the model transposes."""
    if isinstance(nhwc, str):
        return [nhwc]
    if isinstance(nhwc, Iterable):
        return list(nhwc)
    names = transposed_at_the_boundary(fold(graph)) if nhwc else []
    if nhwc and not names:
        _log.warning("no input or output is transposed from or to NCHW, so none is changed")
    return names


def adapted(graph: Graph, images: Collection[str], normalize: Normalizations) -> Graph:
    """With `images` in NHWC, and with the normalization of inputs as its first steps."""
    if not images and not normalize:
        return graph
    result = _normalizing(with_channels_last(graph, images), normalize, images)
    if not isinstance(graph, ResizableGraph):
        return result

    def permuted(shapes: Sequence[Ints], axes: Ints) -> list[Ints]:
        return [
            tuple(shape[axis] for axis in axes) if value.name in images else shape
            for value, shape in zip(graph.inputs, shapes, strict=True)
        ]

    def resized(shapes: Sequence[Ints]) -> Graph:
        return adapted(graph.resized(permuted(shapes, TO_NCHW)), images, normalize)

    return ResizableGraph(result, permuted(graph.patterns, TO_NHWC), resized)


def _normalizing(graph: Graph, normalize: Normalizations, images: Collection[str]) -> Graph:
    state = graph.interface.state.values()
    floats = {x.name: x for x in graph.inputs if x.dtype.is_float and x.name not in state}
    replaced: dict[Value, Value] = {}
    raw: dict[Value, Value] = {}
    for name, numbers in normalize.items():
        if name not in floats:
            known = ", ".join(map(repr, floats)) or "none"
            raise InputError(f"there is no float input {name!r} to normalize; there are {known}")
        x = raw[floats[name]] = Input(floats[name].type, name)
        mean, deviation = _by_channel(x, numbers, name in images)
        with located_at(Location(layer=f"normalized {name}")):
            replaced[floats[name]] = ops.mul(ops.sub(x, mean), 1 / deviation)
    mapped = map_nodes(graph.nodes, replaced=replaced)
    inputs = [raw.get(value, value) for value in graph.inputs]
    outputs = {name: mapped.get(value, value) for name, value in graph.outputs.items()}
    return Graph(inputs, outputs, graph.name, graph.origin, graph.interface)


def _by_channel(x: Value, numbers: Any, is_nhwc: bool) -> list[Array]:
    """The mean and the deviation, shaped to broadcast along the last axis, or else the second."""
    problem = f"the normalization of {x.name!r} must be a mean and a positive deviation"
    try:
        mean, deviation = np.broadcast_arrays(*(np.array(each, float).ravel() for each in numbers))
    except (TypeError, ValueError):
        raise InputError(f"{problem}, not {numbers!r}") from None
    if not (np.isfinite([mean, deviation]).all() and np.all(deviation > 0)):
        raise InputError(f"{problem}, not {numbers!r}")
    shape = [1] * x.rank
    if mean.size != 1:
        axes = {x.rank - 1} if is_nhwc else {x.rank - 1, min(1, x.rank - 1)}
        fitting = [axis for axis in axes if axis >= 0 and x.shape[axis] == mean.size]
        if len(fitting) != 1:
            found = f"{x.name!r} is {x.type}, and its normalization has {mean.size} channels"
            raise InputError(f"{found}, which must be the size of its last axis or its second")
        shape[fitting[0]] = mean.size
    return [mean.reshape(shape), deviation.reshape(shape)]
