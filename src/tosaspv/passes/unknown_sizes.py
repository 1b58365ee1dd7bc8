"""A graph whose unknown dimensions stay unknown, for an application to fix at run time.

Readers work with known sizes. So the model is made again at several, and wherever its operators
are legal TOSA, they must come out the same.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np

from tosaspv import ops
from tosaspv.ir import (
    UNKNOWN,
    Fault,
    Graph,
    GraphError,
    Input,
    Ints,
    Node,
    TosaError,
    UnsupportedError,
    Value,
)
from tosaspv.ir.mapping import map_graph
from tosaspv.ir.resizable import ResizableGraph
from tosaspv.ops.checker import require_valid
from tosaspv.ops.conditions import without_repeats
from tosaspv.ops.declaration import operator_of
from tosaspv.ops.target import Target

Dimension: TypeAlias = tuple[int, int]
"""An input's position, and an axis."""

_INCREASES = (1, 2, 3, 4, 8, 16, 32, 64)
_FACTORS = (2, 3)
"""For inputs whose sizes are in proportion."""
_ENOUGH_TRIALS = 3
_REMEDY = "`tosaspv compile --input-shape`, without --keep-unknown, writes it for one size"


def with_unknown_sizes(source: ResizableGraph) -> tuple[Graph, Graph]:
    """The graph with `UNKNOWN` in its types, which only a writer takes, and one instance of it."""
    for node in source.nodes:
        if not operator_of(node).is_tosa:
            raise _refusal(node, "it is not a TOSA operator, and needs its sizes")
    unknown = [
        (position, axis)
        for position, pattern in enumerate(source.patterns)
        for axis, size in enumerate(pattern)
        if size == UNKNOWN
    ]
    example = _example(source, unknown)
    trials: list[Graph] = []
    untried = set(unknown)
    objection: TosaError | None = None
    for group in _groups(unknown):
        if not untried.isdisjoint(group):
            found, objection = _trials(source, example, group)
            trials += found
            untried -= set(group if found else ())
    if untried:
        _require_same_when_doubled(source, example, unknown)
        position, axis = min(untried)
        subject = f"axis {axis} of input {source.inputs[position].name!r} cannot stay unknown"
        raise UnsupportedError(f"{subject}: at any other size, {objection}", remedy=_REMEDY)
    return _generalized(example, trials), example


def _example(source: ResizableGraph, unknown: Sequence[Dimension]) -> Graph:
    """A size of 1 is no fair example, since it broadcasts, and readers drop what it makes idle."""
    shapes = [value.shape for value in source.inputs]
    if ones := [(position, axis) for position, axis in unknown if shapes[position][axis] == 1]:
        with contextlib.suppress(TosaError):
            larger = source.resized(_grown(shapes, ones, 2, 0))
            require_valid(larger, Target(level="none"))
            return larger
    return source


def _groups(unknown: Sequence[Dimension]) -> Iterator[list[Dimension]]:
    """Each dimension alone and then, for those that are tied to others, more at once."""
    yield from ([dimension] for dimension in unknown)
    for axis in dict.fromkeys(axis for _, axis in unknown):
        yield [dimension for dimension in unknown if dimension[1] == axis]
    yield list(unknown)


def _grown(shapes: Sequence[Ints], group: Sequence[Dimension], times: int, plus: int) -> list[Ints]:
    return [
        tuple(
            size * times + plus if (at, axis) in group else size for axis, size in enumerate(each)
        )
        for at, each in enumerate(shapes)
    ]


def _trials(
    source: ResizableGraph, example: Graph, group: Sequence[Dimension]
) -> tuple[list[Graph], TosaError | None]:
    """The example's operators at other sizes of `group`, and why they were illegal at any."""
    trials: list[Graph] = []
    objection = None
    for growth in (*((1, plus) for plus in _INCREASES), *((times, 0) for times in _FACTORS)):
        shapes = _grown([value.shape for value in example.inputs], group, *growth)
        try:
            trial = _inferred(example, shapes)
            again = source.resized(shapes)
            require_valid(again, Target(level="none"))
        except TosaError as error:
            objection = error
            continue
        _require_same(trial, again)
        trials.append(trial)
        if len(trials) == _ENOUGH_TRIALS:
            break
    return trials, objection


def _require_same_when_doubled(
    source: ResizableGraph, example: Graph, unknown: Sequence[Dimension]
) -> None:
    """This finds the operator that holds a size, where a trial fails only at a later one."""
    try:
        doubled = source.resized(_grown([value.shape for value in example.inputs], unknown, 2, 0))
    except TosaError:
        return
    _require_same(example, doubled)


def _inferred(graph: Graph, shapes: Sequence[Ints]) -> Graph:
    """What a driver makes of the module for inputs of these shapes."""

    def built(node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        return operator_of(node).build(operands, node.attributes, node.location).outputs

    return map_graph(graph, built, _reshaped_inputs(graph, shapes))


def _reshaped_inputs(graph: Graph, shapes: Sequence[Ints]) -> dict[Value, Value]:
    pairs = zip(graph.inputs, shapes, strict=True)
    return {value: Input(value.type._replace(shape=shape), value.name) for value, shape in pairs}


def _require_same(graph: Graph, other: Graph) -> None:
    twins: dict[Value, Value] = dict(zip(graph.inputs, other.inputs, strict=True))

    def are_twins(value: Value, twin: Value) -> bool:
        if value.known is None or twin.known is None:
            return twins.get(value) is twin
        first, second = (
            without_repeats(x.view(f"u{x.itemsize}")) for x in (value.known, twin.known)
        )
        return value.type == twin.type and bool(np.all(first == second))

    for node, twin in zip(graph.nodes, other.nodes, strict=False):
        if (node.op, len(node.inputs)) != (twin.op, len(twin.inputs)):
            raise _refusal(node, f"at other sizes there is a {twin.op.name} in its place")
        names = [operand.name for operand in operator_of(node).operands]
        differing = [name for name, own in node.attributes.items() if own != twin.attributes[name]]
        differing += [
            names[min(position, len(names) - 1)]
            for position, pair in enumerate(zip(node.inputs, twin.inputs, strict=True))
            if not are_twins(*pair)
        ]
        if differing:
            raise _refusal(node, f"its {differing[0]} depends on them, and must be a constant")
        twins.update(zip(node.outputs, twin.outputs, strict=True))
    for name, value in graph.outputs.items():
        if not are_twins(value, other.outputs[name]):
            raise UnsupportedError(f"output {name!r} is computed differently at each size")


def _refusal(node: Node, reason: str) -> GraphError:
    message = f"the dimensions cannot stay unknown: {reason}"
    error = GraphError(Fault("unsupported", message, node.op.name, node.location))
    error.remedy = _REMEDY
    return error


def _generalized(example: Graph, trials: Sequence[Graph]) -> Graph:
    """Each size is unknown if it differs in a trial. The trials' nodes are in the same order."""
    columns = zip(*map(_values, (example, *trials)), strict=True)
    patterns = {
        values[0]: tuple(
            sizes[0] if len(set(sizes)) == 1 else UNKNOWN
            for sizes in zip(*(value.shape for value in values), strict=True)
        )
        for values in columns
    }

    def unsized(node: Node, operands: Sequence[Value]) -> Sequence[Value]:
        types = [value.type._replace(shape=patterns[value]) for value in node.outputs]
        names = [value.name for value in node.outputs]
        return Node(node.op, operands, node.attributes, types, node.location, names).outputs

    inputs = _reshaped_inputs(example, [patterns[value] for value in example.inputs])
    graph = map_graph(example, unsized, inputs)
    # The writer would copy a repeated output with a RESHAPE, which needs its sizes.
    outputs: list[Value] = []
    for value in graph.outputs.values():
        while value.producer and value.producer.op is ops.identity:
            value = value.producer.inputs[0]
        if value in outputs and not value.type.is_static:
            value = Node(
                ops.transpose, [value], {"perms": tuple(range(value.rank))}, [value.type]
            ).output
        outputs.append(value)
    return graph.with_outputs(outputs)


def _values(graph: Graph) -> list[Value]:
    return [*graph.inputs, *(value for node in graph.nodes for value in node.outputs)]
