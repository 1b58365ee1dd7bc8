"""A caller's `shapes=`: the sets of input shapes that a session keeps ready."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from tosaspv.ir import UNKNOWN, Graph, InputError, Ints
from tosaspv.ir.input_shapes import Declared, FixedInputs, InputShapes
from tosaspv.ir.resizable import ResizableGraph, input_patterns

Shapes: TypeAlias = tuple[Ints, ...]
"""One for each input of a model, in the order that `ResizableGraph.resized` takes them."""


def own_shapes(graph: Graph) -> dict[str, Ints]:
    """The inputs that the graph leaves out, as empty, come last."""
    empty = graph.empty or () if isinstance(graph, ResizableGraph) else ()
    shapes = {value.name: value.shape for value in graph.inputs}
    return shapes | {each.record.name: each.shape for each in empty}


def listed_shapes(
    graph: Graph, shapes: Iterable[InputShapes] | None, state: Iterable[str]
) -> list[Shapes]:
    """Each distinct one, in the caller's order. `state` names the inputs that they must share."""
    if shapes is None:
        return []
    listed = [*shapes] if isinstance(shapes, Iterable) else []
    if not listed or not all(isinstance(each, Mapping) for each in listed):
        raise InputError(
            "shapes must be a list of what load takes as input_shapes, "
            "such as [{'ids': (1, 16)}, {'ids': (1, 64)}]"
        )
    variants = [{**own_shapes(graph), **_fixed(graph, each)} for each in listed]
    for name in state:
        if len(found := dict.fromkeys(each[name] for each in variants)) > 1:
            sizes = " and ".join(str(list(shape)) for shape in found)
            raise InputError(f"variants share the state {name!r}, and these make it {sizes}")
    return [*dict.fromkeys(tuple(each.values()) for each in variants)]


def _fixed(graph: Graph, given: InputShapes) -> Mapping[str, Ints]:
    if isinstance(graph, ResizableGraph) and graph.shapes_for:
        return graph.shapes_for(given)
    patterns = zip(graph.inputs, input_patterns(graph), strict=True)
    declared = [(value.name, Declared(value.dtype, pattern)) for value, pattern in patterns]
    try:
        return FixedInputs(declared, given).shapes
    except InputError as error:
        if any(UNKNOWN in pattern for pattern in input_patterns(graph)):
            raise
        raise InputError(error.problem, remedy="the graph has no unknown dimension") from None
