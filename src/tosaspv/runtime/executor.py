"""What a session asks of a backend, and the numpy backend's answer."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Protocol, TypeAlias

import numpy as np

from tosaspv.ir import Array, Graph, Ints
from tosaspv.ops import reference


class Resident(Protocol):
    """Elements in a device's memory, which never change."""

    @property
    def shape(self) -> Ints: ...

    def read(self) -> Array: ...


Data: TypeAlias = Array | Resident
"""A tensor in the graph's own element type, on the host or on a device."""


def on_host(data: Data) -> Array:
    return data if isinstance(data, np.ndarray) else data.read()


class Executor(Protocol):
    """Runs one of a program's variants at a time. Inputs and outputs leave out those of the state.

    Variants whose states have the same types share that state.
    """

    @property
    def memory_bytes(self) -> int: ...

    def switch_to(self, key: Hashable) -> None:
        """Run the variant with this `Variant.key` from now on."""

    def drop(self, key: Hashable) -> None:
        """Free what only this variant needs."""

    def run(self, inputs: Sequence[Data]) -> list[Array]: ...

    def run_on_device(self, inputs: Sequence[Data]) -> Sequence[Data]: ...

    def copy_state(self) -> Sequence[Data]: ...

    def set_state(self, tensors: Mapping[int, Data]) -> None:
        """Replace the tensors at these positions in the state."""

    def close(self) -> None: ...


class NumpyExecutor:
    memory_bytes = 0

    def __init__(self, graph: Graph, state: Mapping[str, str]) -> None:
        self._graph = graph
        self._pairs = state
        self._state: dict[str, Array] = {}

    def switch_to(self, key: Hashable) -> None:
        assert isinstance(key, Graph)
        self._graph = key

    def drop(self, key: Hashable) -> None:
        """It holds nothing for a variant."""

    def run(self, inputs: Sequence[Data]) -> list[Array]:
        names = [value.name for value in self._graph.inputs if value.name not in self._state]
        given = dict(zip(names, map(on_host, inputs), strict=True)) | self._state
        results = reference.evaluate(self._graph, [given[x.name] for x in self._graph.inputs])
        # A result may be a view of an input, of a constant or of another result.
        outputs = {
            name: np.array(result, order="C")
            for name, result in zip(self._graph.outputs, results, strict=True)
        }
        self._state = {input: outputs.pop(output) for output, input in self._pairs.items()}
        return [*outputs.values()]

    def run_on_device(self, inputs: Sequence[Data]) -> Sequence[Data]:
        return self.run(inputs)

    def copy_state(self) -> Sequence[Data]:
        return [self._state[name].copy() for name in self._pairs.values()]

    def set_state(self, tensors: Mapping[int, Data]) -> None:
        names = [*self._pairs.values()]
        for position, data in tensors.items():
            self._state[names[position]] = on_host(data).copy()

    def close(self) -> None:
        self._state.clear()
