"""A graph's inputs, outputs and state, as `show` and `quantize` print them."""

from tosaspv.cli import terminal
from tosaspv.inspect.summary import input_types, output_types
from tosaspv.ir import Graph, InterfaceTensor
from tosaspv.ir.printing import quote


def interface_table(graph: Graph) -> str:
    inputs, outputs = input_types(graph), output_types(graph)
    taken, given, state = *graph.interface, graph.interface.state
    rows = [_interface_row("input", tensor, inputs) for tensor in taken if not tensor.state]
    rows += [_interface_row("output", each, outputs) for each in given if each.name not in state]
    rows += [_interface_row("state", tensor, inputs) for tensor in taken if tensor.state]
    return terminal.table(rows)


def _interface_row(side: str, tensor: InterfaceTensor, types: dict[str, str]) -> tuple[str, ...]:
    notes = []
    if tensor.quantization:
        scale, zero_point = tensor.quantization
        notes.append(f"scale {scale:.9g}, zero point {zero_point}")
    if tensor.binding:
        notes.append(str(tensor.binding))
    if tensor.state:
        notes.append(f"fed by output {quote(tensor.state.output)}")
    return side, quote(tensor.name), types[tensor.name], "; ".join(notes)
