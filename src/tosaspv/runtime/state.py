"""A caller's `state=`: which outputs of a graph are fed back as its inputs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tosaspv.ir import Graph, InputError, InterfaceTensor, TensorType
from tosaspv.runtime.arguments import position_finder


def stateful(graph: Graph, state: Mapping[Any, Any] | None) -> Graph:
    """The graph with `state_pairs` as its own state."""
    return graph if state is None else graph.with_state(state_pairs(graph, state))


def state_pairs(graph: Graph, state: Mapping[Any, Any] | None) -> dict[str, str]:
    """The name of each input by that of its output.

    `state` adds to the graph's own pairs, and may give positions and aliases. If it is empty,
    nothing is state.
    """
    own = graph.interface.state
    if state is None:
        return own
    if not isinstance(state, Mapping):
        raise InputError(f"state must map outputs to inputs, as {{'next': 'h'}}, not be {state!r}")
    find_output = _finder(graph.interface.outputs, "output")
    find_input = _finder(graph.interface.inputs, "input")
    types = {value.name: value.type for value in graph.inputs}
    pairs: dict[str, str] = {}
    fed: set[str] = set()
    for output_key, input_key in state.items():
        output, input = find_output(output_key), find_input(input_key)
        if output.name in pairs or input.name in fed:
            twice = f"output {output.name!r}" if output.name in pairs else f"input {input.name!r}"
            raise InputError(f"state names {twice} twice")
        _require_alike(output, graph.outputs[output.name].type, input, types[input.name])
        pairs[output.name] = input.name
        fed.add(input.name)
    return pairs and {output: input for output, input in own.items() if input not in fed} | pairs


def _finder(records: Sequence[InterfaceTensor], side: str) -> Callable[[object], InterfaceTensor]:
    position_of = position_finder(records)

    def find(key: object) -> InterfaceTensor:
        if (position := position_of(key)) is None:
            names = ", ".join(repr(record.name) for record in records) or "none"
            raise InputError(
                f"state maps outputs to inputs, and the graph has no {side} {key!r}; it has {names}"
            )
        return records[position]

    return find


def _require_alike(
    output: InterfaceTensor, made: TensorType, input: InterfaceTensor, taken: TensorType
) -> None:
    refusal = f"output {output.name!r} cannot be fed back as input {input.name!r}"
    if made != taken:
        raise InputError(f"{refusal}: it is {made}, and the input is {taken}")
    if output.is_unsigned != input.is_unsigned:
        raise InputError(f"{refusal}: only one of them is unsigned")
    if output.quantization and input.quantization and output.quantization != input.quantization:
        raise InputError(
            f"{refusal}: its scale and zero point are {tuple(output.quantization)}, "
            f"and the input's are {tuple(input.quantization)}"
        )
