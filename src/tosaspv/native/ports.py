"""The tensors that an application binds, and those that stay on the device between runs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tosaspv.ir import Array, Graph, InterfaceTensor, TensorType
from tosaspv.native.weights_file import Weights
from tosaspv.program import tables
from tosaspv.program.plan import padded
from tosaspv.support.npy import STAND_INS, stored_type

_WORD_BYTES = 4


class BoundTensor(NamedTuple):
    record: InterfaceTensor
    type: TensorType
    position: int
    """Among the graph's inputs and then its outputs."""

    def row(self) -> tables.Tensor:
        element = self.type.dtype.numpy
        source = element if self.record.caller_dtype is None else self.record.caller_dtype
        held = f"{source.str[:2]}{element.itemsize}" if self.record.is_unsigned else None
        scale, zero_point = self.record.quantization or (0, 0)
        return tables.Tensor(
            name=self.record.name,
            element=held or stored_type(element).str,
            source_element=stored_type(source).str,
            shape=self.type.shape,
            bytes=self.type.nbytes,
            padded_bytes=padded(self.type.nbytes),
            scale=float(scale),
            zero_point=int(zero_point),
            source_shape=self.record.caller_shape or self.type.shape,
            bits=self.type.dtype.bits,
            accepted=" ".join(_npy_types(self.record.accepted(self.type.dtype))),
            is_decisive=int(self.record.is_decisive),
        )


def _npy_types(dtypes: Iterable[np.dtype[Any]]) -> Iterator[str]:
    """As a file's header names them, with no byte order."""
    for dtype in dtypes:
        yield from dict.fromkeys([dtype.str[1:], *STAND_INS.get(dtype, ())])


class Ports(NamedTuple):
    inputs: list[BoundTensor]
    outputs: list[BoundTensor]
    states: list[tuple[BoundTensor, BoundTensor]]
    """Each input, with the output that feeds it."""
    first_states: list[Array]

    @staticmethod
    def of(graph: Graph) -> "Ports":
        state = graph.interface.state
        values = (*graph.inputs, *graph.outputs.values())
        tensors = [
            BoundTensor(record, values[position].type, position)
            for position, record in enumerate(graph.interface.tensors)
        ]
        inputs = _by_name(tensors[: len(graph.inputs)])
        outputs = _by_name(tensors[len(graph.inputs) :])
        states = [(inputs.pop(input), outputs.pop(output)) for output, input in state.items()]
        return Ports(
            [*inputs.values()], [*outputs.values()], states, [*graph.first_state().values()]
        )

    def state_table(self, regions: Sequence[tables.Region], weights: Weights) -> list[tables.State]:
        """For a route that keeps the state in `regions`."""
        starts = (_start(first, weights) for first in self.first_states)
        return [tables.State(region, *start) for region, start in zip(regions, starts, strict=True)]


def _start(first: Array, weights: Weights) -> tuple[int, tables.Blob]:
    """The word that fills a state, or else its bytes."""
    data = first.tobytes()
    word = (data * _WORD_BYTES if len(data) < _WORD_BYTES else data)[:_WORD_BYTES]
    if (word * (len(data) // _WORD_BYTES + 1)).startswith(data):
        return int.from_bytes(word, "little"), tables.Blob(0, 0)
    return 0, weights.add(data + bytes(-len(data) % _WORD_BYTES))


def _by_name(tensors: Iterable[BoundTensor]) -> dict[str, BoundTensor]:
    return {tensor.record.name: tensor for tensor in tensors}
