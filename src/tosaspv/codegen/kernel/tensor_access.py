"""How a kernel gets each tensor that it does not compute."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tosaspv.ir import Array, DType, Graph, Ints, Node, Value
from tosaspv.ops.conditions import without_repeats

_TABLE_BYTES = 2**14
FRAME_START = -1
"""In place of an element's number, for where a tensor starts inside a larger one."""


class Pushed(NamedTuple):
    """An element of an immediate, or the start of a frame, that comes in `Dispatch.scalars[slot]`.

    Over the dispatches that share the code it runs from `least` to `most`, by multiples of `step`.
    An offset is sent as the count of those steps, so that the code still knows its alignment.
    """

    slot: int
    least: int
    most: int
    step: int
    number: int
    is_offset: bool

    @property
    def encoding(self) -> tuple[int, ...]:
        """What of it the code depends on."""
        return self[:4] if self.is_offset else self[:1]

    @property
    def word(self) -> int:
        return (self.number - self.least) // self.step if self.is_offset else self.number % 2**32


class Stretched(NamedTuple):
    """A group whose shapes have `capacity` rows, for tensors that have `length`."""

    length: int
    capacity: int
    slot: int
    """The length's place in `Dispatch.scalars`."""
    extents: Mapping[Value, Ints]
    """For each such tensor in memory, the sizes before, between and after those axes."""


def immediate(value: Value) -> Array | None:
    """The data that goes into the code: a shape, or the one element that fills a constant."""
    data = value.known
    if data is None or value.dtype is DType.SHAPE:
        return data
    distinct = without_repeats(data)
    if distinct.nbytes > _TABLE_BYTES:
        return None
    first = distinct.ravel()[:1]
    # lavapipe 26.2 gets TANH wrong once it can see that the operand is infinite.
    if value.dtype.is_float and np.isinf(first[0]):
        return None
    return first if distinct.tobytes() == first.tobytes() * distinct.size else None


def is_table(value: Value) -> bool:
    """A kernel's small constants share one buffer."""
    return value.known is not None and value.type.nbytes <= _TABLE_BYTES


def buffers_for(stored: Iterable[Value]) -> int:
    return len({None if is_table(value) else value for value in stored})


def users_in(graph: Graph) -> Mapping[Value, set[Node | None]]:
    """None stands for the caller, who uses the outputs."""
    users: defaultdict[Value, set[Node | None]] = defaultdict(set)
    for node in graph.nodes:
        for value in node.inputs:
            users[value].add(node)
    for value in graph.outputs.values():
        users[value].add(None)
    return users
