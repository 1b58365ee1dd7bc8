"""Graphs whose source has unknown input dimensions, and so can be made again for other sizes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tosaspv.ir import Array, DType, Graph, InterfaceTensor, Ints


class EmptyInput(NamedTuple):
    """An input of the source that a graph leaves out, and that has elements at other sizes."""

    position: int
    record: InterfaceTensor
    dtype: DType
    shape: Ints
    pattern: Ints


class ResizableGraph(Graph):
    """`graph`, with `resized`, which makes it for other input shapes that fit `patterns`.

    What is derived from it is a plain graph, since the source would not give that again.

    `empty` is None unless the source allows a size of 0. The shapes of those inputs may follow the
    others in a call of `resized`. `shapes_for` takes what `load` does as `input_shapes`, with the
    source's names for dimensions, and gives the shape of each of the source's inputs.
    """

    def __init__(
        self,
        graph: Graph,
        patterns: Sequence[Ints],
        resized: Callable[[Sequence[Ints]], Graph],
        empty: Sequence[EmptyInput] | None = None,
        shapes_for: Callable[[Mapping[Any, Any]], Mapping[str, Ints]] | None = None,
    ) -> None:
        super().__init__(graph.inputs, graph.outputs, graph.name, graph.origin, graph.interface)
        self.patterns = tuple(patterns)
        self.resized = resized
        self.empty = empty
        self.shapes_for = shapes_for

    def _for_shapes(self, shapes: Sequence[Ints]) -> Graph:
        is_own = list(shapes) == [value.shape for value in self.inputs]
        return self if is_own else self.resized(shapes)

    def with_state(
        self, pairs: Mapping[str, str], first: Mapping[str, Array | None] | None = None
    ) -> Graph:
        result = super().with_state(pairs, first)
        # The caller may change what it gave. The result has copies.
        records = [each for each in result.interface.inputs if each.name in (first or ())]
        firsts = {x.name: x.state.first for x in records if x.state}
        own = result.interface.state
        return resizable_like(self, result, lambda resized: resized.with_state(own, firsts))


def input_patterns(graph: Graph) -> tuple[Ints, ...]:
    """The shape of each input, with `UNKNOWN` where any size will do."""
    if isinstance(graph, ResizableGraph):
        return graph.patterns
    return tuple(value.shape for value in graph.inputs)


def resizable_like(source: Graph, result: Graph, again: Callable[[Graph], Graph]) -> Graph:
    """`result`, which a pass made of `source`. `again` is that pass, for the other sizes."""
    if not isinstance(source, ResizableGraph):
        return result
    resized = source.resized  # The result must not keep the source's constants alive.
    return ResizableGraph(
        result,
        source.patterns,
        lambda shapes: again(resized(shapes)),
        source.empty,
        source.shapes_for,
    )
