"""The tensors that an application binds, and those that stay on the device between runs."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tosaspv.codegen.kernel.storage import padded
from tosaspv.ir import Graph, InterfaceTensor, TensorType
from tosaspv.native.c_source import Initializer, Tables, literal
from tosaspv.support.npy import stored_type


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
        )


class Ports(NamedTuple):
    inputs: list[BoundTensor]
    outputs: list[BoundTensor]
    states: list[tuple[BoundTensor, BoundTensor]]
    """Each input, with the output that feeds it."""

    @staticmethod
    def of(graph: Graph, state: Mapping[str, str]) -> "Ports":
        """`state` maps the names of outputs to those of the inputs that they feed."""
        values = (*graph.inputs, *graph.outputs.values())
        tensors = [
            BoundTensor(record, values[position].type, position)
            for position, record in enumerate(graph.interface.tensors)
        ]
        inputs = _by_name(tensors[: len(graph.inputs)])
        outputs = _by_name(tensors[len(graph.inputs) :])
        states = [(inputs.pop(input), outputs.pop(output)) for output, input in state.items()]
        return Ports([*inputs.values()], [*outputs.values()], states)

    @property
    def bound(self) -> list[BoundTensor]:
        """In the order in which a plan numbers them as buffers. Its own buffers follow."""
        return self.inputs + self.outputs


def _by_name(tensors: Iterable[BoundTensor]) -> dict[str, BoundTensor]:
    return {tensor.record.name: tensor for tensor in tensors}
