"""Leaves the next value of each part of the state where its input lies.

A kernel writes there itself if nothing needs the old value afterwards. Otherwise a copy at the end
does, and whatever still needs an old value by then has been given a copy of its own.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tosaspv import ops
from tosaspv.codegen.fuse.groups import Fused, copy_of
from tosaspv.codegen.kernel.elements import POINTWISE
from tosaspv.codegen.kernel.storage import elements_per_word
from tosaspv.ir import Graph, Value


class Ports(NamedTuple):
    inputs: list[Value]
    outputs: list[Value]
    state: list[Value]


class Feedback(NamedTuple):
    groups: list[Fused]
    """With the copies added."""
    overwrites: dict[Fused, Value]
    """The part of the state in whose memory each of some groups stores its root."""
    ports: Ports


def with_state_last(graph: Graph, state: Mapping[str, str]) -> Graph:
    """In this order, whatever else reads an old value comes before the kernel that replaces it."""
    if not state:
        return graph
    names = sorted(graph.outputs, key=lambda name: name in state)
    return Graph.bare(graph.inputs, {name: graph.outputs[name] for name in names})


def feed_back(graph: Graph, groups: Sequence[Fused], state: Mapping[str, str]) -> Feedback:
    """`state` maps outputs to inputs."""
    inputs = {value.name: value for value in graph.inputs}
    following = {inputs.pop(input): graph.outputs[output] for output, input in state.items()}
    outputs = [value for name, value in graph.outputs.items() if name not in state]
    sources = _Sources(groups)
    needed_at_the_end = {sources[value] for value in graph.outputs.values()}
    makers = {group.root: (position, group) for position, group in enumerate(groups)}
    for value in outputs:  # An output's memory is its own.
        makers.pop(sources[value], None)
    last_read = {
        sources[value]: position
        for position, group in enumerate(groups)
        if not group.is_alias
        for value in group.stored
    }
    savings: dict[Value, Fused] = {}

    def saved(value: Value) -> Value:
        if sources[value] in following and value not in savings:
            savings[value] = copy_of(value)
        return savings[value].root if value in savings else value

    copies = []
    overwrites: dict[Fused, Value] = {}
    for old, new in following.items():
        position, maker = makers.get(sources[new], (-1, None))
        is_free = old not in needed_at_the_end and last_read.get(old, -1) <= position
        if maker and maker not in overwrites and is_free and _may_overwrite(maker, old, sources):
            overwrites[maker] = old
        elif sources[new] is not old:
            copies.append(copy_of(saved(new)))
            overwrites[copies[-1]] = old
    ports = Ports([*inputs.values()], [*map(saved, outputs)], [*following])
    return Feedback([*groups, *savings.values(), *copies], overwrites, ports)


class _Sources(dict[Value, Value]):
    """For each value, the first that has its memory. The two differ if it is only reshaped."""

    def __init__(self, groups: Sequence[Fused]) -> None:
        for group in groups:
            if group.is_alias:
                [source] = group.stored
                self[group.root] = self[source]

    def __missing__(self, value: Value) -> Value:
        return value


def _may_overwrite(group: Fused, old: Value, sources: _Sources) -> bool:
    """Whether no invocation would read a part of `old` that another writes."""
    root = group.nodes[0]
    if root.op is ops.scatter:
        values, *others = root.inputs
        has_whole_words = values.shape[-1] % elements_per_word(values.dtype) == 0
        is_read_twice = any(sources[value] is old for value in others)
        return sources[values] is old and has_whole_words and not is_read_twice
    readers = [node for node in group.nodes if any(sources[x] is old for x in node.inputs)]
    return all(
        not (group.anchor or group.rows)
        and group.paths[node] == ()
        and (node.op in POINTWISE or node.op is ops.reshape)
        and node.output.type.size == old.type.size
        for node in readers
    )
