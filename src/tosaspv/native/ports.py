"""The tensors that an application binds, and those that stay on the device between runs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tosaspv.ir import Array, Graph, InterfaceTensor, TensorType
from tosaspv.native.c_source import Initializer, Tables, literal
from tosaspv.native.weights_file import Weights
from tosaspv.program.plan import padded
from tosaspv.support.npy import STAND_INS, stored_type

_WORD_BYTES = 4


class BoundTensor(NamedTuple):
    record: InterfaceTensor
    type: TensorType
    position: int
    """Among the graph's inputs and then its outputs."""

    def row(self, tables: Tables) -> Initializer:
        """As a `tosaspv_tensor`."""
        element = self.type.dtype.numpy
        source = element if self.record.caller_dtype is None else self.record.caller_dtype
        held = f"{source.str[:2]}{element.itemsize}" if self.record.is_unsigned else None
        scale, zero_point = self.record.quantization or (0, 0)
        return (
            literal(self.record.name),
            literal(held or stored_type(element).str),
            literal(stored_type(source).str),
            *tables.counted("int64_t", "shape", self.type.shape),
            self.type.nbytes,
            padded(self.type.nbytes),
            float(scale),
            int(zero_point),
            *tables.counted("int64_t", "shape", self.record.caller_shape or self.type.shape),
            self.type.dtype.bits,
            literal(" ".join(_npy_types(self.record.accepted(self.type.dtype)))),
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

    def state_table(self, regions: Sequence[Initializer], tables: Tables, weights: Weights) -> str:
        """The `tosaspv_state`s, which a route keeps in `regions`."""
        starts = (_start(first, weights) for first in self.first_states)
        rows = [(region, *start) for region, start in zip(regions, starts, strict=True)]
        return tables.array("tosaspv_state", "states", rows)

    @property
    def bound(self) -> list[BoundTensor]:
        """In the order in which a plan numbers them as buffers. Its own buffers follow."""
        return self.inputs + self.outputs


def _start(first: Array, weights: Weights) -> tuple[int, Initializer]:
    """The word that fills a state, or else its bytes."""
    data = first.tobytes()
    word = (data * _WORD_BYTES if len(data) < _WORD_BYTES else data)[:_WORD_BYTES]
    if (word * (len(data) // _WORD_BYTES + 1)).startswith(data):
        return int.from_bytes(word, "little"), (0, 0)
    return 0, weights.add(data + bytes(-len(data) % _WORD_BYTES))


def _by_name(tensors: Iterable[BoundTensor]) -> dict[str, BoundTensor]:
    return {tensor.record.name: tensor for tensor in tensors}
